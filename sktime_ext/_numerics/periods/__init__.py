"""Choosing periods, and encoding times by them."""
