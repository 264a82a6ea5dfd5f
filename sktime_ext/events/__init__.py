"""Event sequences: when things happened, of what type, where, and with what attributes."""

from ._clocks import check_clocks as check_clocks
from ._clocks import export_time as export_time
from ._clocks import extend_ends as extend_ends
from ._clocks import shared_clock as shared_clock
from ._containers import as_sequences as as_sequences
from ._containers import is_table as is_table
from ._containers import join_marks as join_marks
from ._containers import read_sequences as read_sequences
from ._logs import read_easytpp, to_sequences
from ._sequence import EventSequence
from ._splits import cut_at, hold_out_last, prefixes, to_windows

__all__ = [
    "EventSequence",
    "cut_at",
    "hold_out_last",
    "prefixes",
    "read_easytpp",
    "to_sequences",
    "to_windows",
]

EventSequence.__module__ = __name__  # the path that saved sequences name
