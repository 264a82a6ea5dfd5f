"""Moments of rows, and the whitening maps that follow from them."""
