"""Series and their targets, from any container or from a long table."""
