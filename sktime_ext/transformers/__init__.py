"""The transformers and their streams. None of them needs torch."""
