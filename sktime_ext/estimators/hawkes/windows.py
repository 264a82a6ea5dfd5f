"""The windows of an event table that the network reads, a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .scales import Scales
from .steps import Steps, ranges, window_start


@dataclass
class Windows:
    """The stretches of `steps` that give the states at `rows` (sorted)."""

    steps: Steps
    rows: np.ndarray
    scales: Scales

    def __post_init__(self) -> None:
        position = self.steps.position[self.rows]
        first = self.rows - position + window_start(position, self.scales.max_history)
        self._begin = np.flatnonzero(np.diff(first, prepend=-1))
        self._count = np.diff(self._begin, append=len(first))
        self._first = first[self._begin]
        self.lengths = self.rows[self._begin + self._count - 1] - self._first + 1

    def members(self, indices: np.ndarray) -> np.ndarray:
        """Return the indices into `rows` that these windows give, window after window."""
        return ranges(self._begin[indices], self._count[indices])

    def history(self, indices: np.ndarray, dtype: Any) -> dict[str, np.ndarray]:
        """Return the network's inputs, in which short windows share a row."""
        steps, first, lengths = self.steps, self._first[indices], self.lengths[indices]
        length, starts = lengths.max(), _pack(lengths)
        events = np.zeros((starts.max() // length + 1, length), int)
        events.flat[ranges(starts, lengths)] = ranges(first, lengths)
        follows = np.zeros(events.shape, bool)
        follows.flat[ranges(starts + 1, lengths - 1)] = True
        waits = np.where(follows, steps.wait[events - 1], 0)
        times = self.scales.lags(waits).cumsum(axis=1)
        times -= np.maximum.accumulate(times * ~follows, axis=1)  # each window starts at zero
        shift = np.repeat(starts - first, self._count[indices])
        inputs = {
            "times": times,
            "gaps": self.scales.gaps(waits, follows),
            "types": steps.types[events],
            "vertices": steps.vertices[events],
            "phases": steps.phases[events],
            "rows": self.rows[self.members(indices)] + shift,
            **{name: column[events] for name, column in steps.attributes.items()},
        }
        return with_floats(inputs, dtype)

    def targets(self, rows: np.ndarray, dtype: Any) -> dict[str, np.ndarray]:
        """Return what followed `rows`. A recorded wait stands for all those that round to it."""
        steps, unit, half_tick = self.steps, self.scales.unit, self.scales.resolution / 2
        wait, silence, observed = steps.wait[rows], steps.silence[rows], steps.observed[rows]
        below = np.minimum(half_tick, wait - silence)
        types, vertices = steps.next_marks(rows)
        targets = {
            "wait": (wait - below * observed) / unit,
            "width": (below + half_tick) / unit,
            "observed": observed,
            "next_types": types,
            "next_vertices": vertices,
        }
        if silence.any():
            targets["silence"] = silence / unit
        if steps.is_open[rows].any():
            targets["is_open"] = steps.is_open[rows]
        return with_floats(targets, dtype)


def with_floats(arrays: dict[str, np.ndarray], dtype: Any) -> dict[str, np.ndarray]:
    """Return the arrays, with those of floats in `dtype`."""
    return {k: v.astype(dtype, copy=False) if v.dtype.kind == "f" else v for k, v in arrays.items()}


def _pack(lengths: np.ndarray) -> np.ndarray:
    """Return flat starts that fill rows as long as the longest item, with no item split."""
    starts, width, end = np.empty_like(lengths), int(lengths.max()), 0
    order = np.argsort(-lengths, kind="stable")
    for index, length in zip(order, lengths[order].tolist(), strict=True):
        crosses_row = end % width + length > width
        if crosses_row:
            end = (end // width + 1) * width
        starts[index], end = end, end + length
    return starts
