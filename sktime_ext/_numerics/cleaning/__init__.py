"""Units, limits, gaps and outliers: the one treatment that all estimators give them."""
