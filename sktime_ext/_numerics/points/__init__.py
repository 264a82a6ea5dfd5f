"""Models of a label or a number at every time point, on the memory of `hippo.windows`."""
