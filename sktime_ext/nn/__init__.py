"""Public torch modules."""
