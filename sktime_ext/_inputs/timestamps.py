"""The path by which event sequences of format 1 name their times."""

from .time.timestamps import Times

__all__ = ["Times"]
