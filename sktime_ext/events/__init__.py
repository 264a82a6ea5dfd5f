"""Event sequences: when things happened, of what type, where, and with what attributes."""

from ._containers import as_sequences as as_sequences
from ._containers import is_table as is_table
from ._logs import read_easytpp, to_sequences
from ._sequence import EventSequence
from ._splits import hold_out_last, to_windows

__all__ = ["EventSequence", "hold_out_last", "read_easytpp", "to_sequences", "to_windows"]

EventSequence.__module__ = __name__  # the path that saved sequences name
