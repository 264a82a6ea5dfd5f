"""Pure functions and compiled kernels on arrays."""
