"""Users' containers in, one internal form out."""
