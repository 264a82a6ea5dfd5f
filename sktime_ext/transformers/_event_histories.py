"""Sequences laid end to end, with the events that prefixes share held once."""

import numpy as np

from .._inputs.events.columns import join_columns, read_columns
from .._inputs.labels import UNKNOWN
from .._numerics.event_summaries import count_labels, summarise_numbers
from ..events import EventSequence, join_marks

SUMMARIES = "last", "mean", "min", "max", "sum", "count"


class Histories:
    """Summarizes each sequence at its ``end``, or without a finite one at its last event.

    The prefixes of one sequence are all read in one pass through the longest of them, which is
    in `wholes`. Methods take one value for each event of `wholes`.
    """

    def __init__(self, sequences: list[EventSequence]) -> None:
        lengths = np.array([len(sequence.elapsed) for sequence in sequences])
        group = _group_prefixes(sequences)
        by_length = np.lexsort((lengths, group))
        self._longest = by_length[np.bincount(group).cumsum() - 1]
        self.wholes = [sequences[index] for index in self._longest]
        sizes = lengths[self._longest]
        self._features = {i: sequences[i].features for i in self._longest[sizes > 0].tolist()}
        offsets = sizes.cumsum() - sizes
        self.owner, self.first = np.repeat(np.arange(len(sizes)), sizes), offsets.repeat(sizes)
        self.times = np.concatenate([whole.elapsed for whole in self.wholes])
        self._rows = by_length[lengths[by_length] > 0]
        self._events = (offsets[group] + lengths - 1)[self._rows]

        start, end = np.array([sequence.window for sequence in sequences]).T
        last = np.zeros(len(sequences))
        last[self._rows] = self.times[self._events]
        self._now = np.fmax(np.fmax(last, start), np.where(np.isinf(end), np.nan, end))
        self.age = self._now - np.fmin(start, 0)

    def __len__(self) -> int:
        return len(self.age)

    def marks(self, what: str) -> np.ndarray | None:
        """Return the events' "types" or "vertices", or None if they have none."""
        return join_marks(self.wholes, what)

    def attribute(self, name: str, categorical: bool | None = None) -> np.ndarray:
        """Return an attribute's value at each event."""
        return join_columns(read_columns(self._features, name), name, categorical)

    def count(
        self, codes: np.ndarray, scales: np.ndarray, normalize: bool, out: np.ndarray
    ) -> None:
        """Write each label's recency, count and fading counts into zeros (n_sequences, n_columns).

        The recency of a label that has not occurred is the age, or with `normalize`, 0. Without
        `scales`, a label has only its count.
        """
        if len(scales):
            by_label = out.reshape(len(self), -1, 2 + len(scales))
            lags, counts = by_label[..., 0], by_label[..., 1:]
        else:
            lags, counts = out[:, :0], out[..., None]
        if not normalize:
            lags[:] = self.age[:, None]
        reading = self._events, self._rows, self._now
        count_labels(self.times, codes, self.first, scales, *reading, normalize, lags, counts)

    def summarise(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Return the `SUMMARIES` of the known values. Without any, `fill` stands in for one."""
        out = np.tile([fill, fill, fill, fill, 0.0, 0.0], (len(self), 1))
        summarise_numbers(values, self.first, self._events, self._rows, out)
        return out

    def mark_latest(self, codes: np.ndarray, out: np.ndarray) -> None:
        """Mark the latest of the codes, NaN aside, in zeros (n_sequences, n_labels)."""
        latest = self.summarise(codes.astype(float), UNKNOWN)[:, 0].astype(np.int64)
        rows = np.flatnonzero(latest != UNKNOWN)
        out[rows, latest[rows]] = 1


def _group_prefixes(sequences: list[EventSequence]) -> np.ndarray:
    """Number the sequences so that those whose columns are views of the same arrays are alike.

    Only `EventSequence.head` makes views of ``elapsed``, so these are prefixes of one sequence.
    """
    if all(sequence.elapsed.base is None for sequence in sequences):
        return np.arange(len(sequences))
    groups: dict[tuple[int, ...], int] = {}
    numbers = []
    for sequence in sequences:
        columns = [sequence.types, sequence.vertices, *(sequence.features or {}).values()]
        key = id(_memory(sequence.elapsed)), *map(id, map(_memory, columns))
        numbers.append(groups.setdefault(key, len(groups)))
    return np.array(numbers)


def _memory(column: np.ndarray | None) -> object:
    return column if column is None or column.base is None else column.base
