"""What the sequences of one log share: their kind of time, their zone and the log's end."""

from collections import Counter
from typing import Any

import numpy as np

from .._inputs.time.timestamps import Times
from ._sequence import EventSequence


def shared_clock(sequences: list[EventSequence]) -> tuple[str, str | None]:
    """Return the kind of the times, and the zone whose wall clock the periods follow."""
    kind, zone = sequences[0].time_kind, sequences[0].time_zone
    check_clocks(sequences, kind, zone, "sequence 0")
    zones = {part for sequence in sequences for part in (sequence.time_zone or "").split(",")}
    only_offsets = all(name.startswith(("+", "-", "UTC")) for name in zones)  # summer and winter
    return kind, ",".join(sorted(zones)) if only_offsets else zone


def check_clocks(sequences: list[EventSequence], kind: str, zone: str | None, other: str) -> None:
    """Refuse times that cannot be compared with those of `kind` and `zone`, seen at `other`."""
    for index, sequence in enumerate(sequences):
        own_kind: Any = sequence.time_kind
        if own_kind != kind or (sequence.time_zone is None) != (zone is None):
            one = Times(np.zeros(1), np.zeros(1, bool), own_kind, zone=sequence.time_zone)
            one.check_like(kind, zone, f"Sequence {index}", other)


def export_time(sequences: list[EventSequence]) -> float | None:
    """Return the commonest ``end`` of dated sequences, in nanoseconds from 1970, or None.

    The latest would not do: a sequence with a mistyped year has an end of its own.
    """
    ends = Counter(s._end.exact(0) for s in sequences if s._end and s.time_kind == "datetime")
    return max(ends, key=lambda end: (ends[end], end), default=None)


def extend_ends(sequences: list[EventSequence], export: float | None) -> list[EventSequence]:
    """Return the sequences, with `export` in place of each earlier ``end`` that was inferred.

    ``to_sequences`` infers it from the rows that it is given. In a part of a log, such as the
    customers who have lapsed, the last row may be long before the export.
    """
    if export is None:
        return sequences
    ticks = 10**9 if abs(export) < 2**63 else 10**6  # nanoseconds end in the year 2262
    values = np.array([export // (10**9 // ticks)])
    extended = list(sequences)
    for index, sequence in enumerate(sequences):
        if sequence._infers_end and sequence.time_kind == "datetime":
            known = (sequence._end or sequence._stamps).exact(-1)
            if known < export and not (sequence._start and sequence._start.exact(0) > export):
                zone = sequence.time_zone and "UTC"
                end = Times(values, np.zeros(1, bool), "datetime", ticks, zone)
                extended[index] = sequence.head(len(sequence))
                extended[index]._set_end(end, sequence.finished, infers_end=True)
    return extended
