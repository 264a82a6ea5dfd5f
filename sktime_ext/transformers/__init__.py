"""The four transformers. None of them needs torch."""
