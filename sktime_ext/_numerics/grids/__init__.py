"""Rows of a long table onto regular time grids, and windows along them."""
