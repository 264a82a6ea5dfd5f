"""Linear maps that put two kinds of embedding in one basis, and retrieval between them."""
