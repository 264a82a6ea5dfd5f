"""The windows of an event table that the network reads, a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._hawkes_data import Steps, window_start

_LONGEST_LAG = 1e3  # in mean gaps; a longer one would cost the later lags their precision


@dataclass
class Windows:
    """The stretches of `steps` that give the states at `rows` (sorted)."""

    steps: Steps
    rows: np.ndarray
    max_history: int
    unit: float
    resolution: float

    def __post_init__(self) -> None:
        position = self.steps.position[self.rows]
        first = self.rows - position + window_start(position, self.max_history)
        self._begin = np.flatnonzero(np.diff(first, prepend=-1))
        self._count = np.diff(self._begin, append=len(first))
        self._first = first[self._begin]
        self.lengths = self.rows[self._begin + self._count - 1] - self._first + 1

    def members(self, indices: np.ndarray) -> np.ndarray:
        """Return the places in `rows` that these windows give, window after window."""
        return _ranges(self._begin[indices], self._count[indices])

    def history(self, indices: np.ndarray, dtype: Any) -> dict[str, np.ndarray]:
        """Return the network's inputs, in which short windows share a row."""
        steps, first, lengths = self.steps, self._first[indices], self.lengths[indices]
        length, starts = lengths.max(), _pack(lengths)
        events = np.zeros((starts.max() // length + 1, length), int)
        events.flat[_ranges(starts, lengths)] = _ranges(first, lengths)
        follows = np.zeros(events.shape, bool)
        follows.flat[_ranges(starts + 1, lengths - 1)] = True
        gaps = np.where(follows, steps.wait[events - 1], 0) / self.unit
        times = np.minimum(gaps, _LONGEST_LAG).cumsum(axis=1)
        times -= np.maximum.accumulate(times * ~follows, axis=1)
        gaps = np.where(follows, np.maximum(gaps, self.resolution / self.unit / 4), -1)
        shift = np.repeat(starts - first, self._count[indices])
        return {
            "times": times.astype(dtype),
            "gaps": gaps.astype(dtype),
            "types": steps.types[events],
            "vertices": steps.vertices[events],
            "phases": steps.phases[events].astype(dtype),
            "rows": self.rows[self.members(indices)] + shift,
        }

    def targets(self, rows: np.ndarray, dtype: Any) -> dict[str, Any]:
        """Return what followed `rows`. A recorded wait stands for all those that round to it."""
        steps = self.steps
        wait, silence, observed = steps.wait[rows], steps.silence[rows], steps.observed[rows]
        below = np.minimum(self.resolution / 2, wait - silence)
        types, vertices = steps.next_marks(rows)
        targets = {
            "wait": ((wait - below * observed) / self.unit).astype(dtype),
            "width": ((below + self.resolution / 2) / self.unit).astype(dtype),
            "observed": observed,
            "next_types": types,
            "next_vertices": vertices,
        }
        if silence.any():
            targets["silence"] = (silence / self.unit).astype(dtype)
        return targets


@dataclass
class TrainingWindows:
    """Windows in batches that are fair samples of the likelihood.

    A window's length tells of its waits, so batches of like lengths would bias the rates, and so
    would a mean over each batch's own number of terms.
    """

    windows: Windows
    penalties: dict[str, float]

    @property
    def lengths(self) -> np.ndarray:
        return np.ones_like(self.windows.lengths)

    def batch(self, indices: np.ndarray) -> dict[str, Any]:
        """Return the arguments of the network's loss."""
        windows = self.windows
        history = windows.history(indices, np.float32)
        targets = windows.targets(windows.rows[windows.members(indices)], np.float32)
        usual_terms = len(indices) * len(windows.rows) / len(windows.lengths)
        return history | targets | self.penalties | {"usual_terms": usual_terms}


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return each ``range(start, start + count)``, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _pack(lengths: np.ndarray) -> np.ndarray:
    """Return flat starts that fill rows as long as the longest item, with no item split."""
    starts, width, end = np.empty_like(lengths), int(lengths.max()), 0
    order = np.argsort(-lengths, kind="stable")
    for index, length in zip(order, lengths[order].tolist(), strict=True):
        end += -end % width if end % width + length > width else 0
        starts[index], end = end, end + length
    return starts
