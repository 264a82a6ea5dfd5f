"""The windows of an event table that the network reads, a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._training.task import Batch, Task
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

    def __len__(self) -> int:
        return len(self.windows.lengths)

    def batch(self, indices: np.ndarray) -> Batch:
        """Return these windows' events, and what followed each."""
        windows = self.windows
        rows = windows.rows[windows.members(indices)]
        usual_terms = len(indices) * len(windows.rows) / len(self)
        targets = windows.targets(rows, np.float32) | {"usual_terms": usual_terms}
        return Batch(windows.history(indices, np.float32), targets, len(rows))


class HawkesTask(Task):
    """The negative log-likelihood per term, with the priors. Scorers see the observed waits."""

    scores_by_loss = True

    def __init__(self, weight_penalty: float, graph_penalty: float) -> None:
        super().__init__()
        self.weight_penalty, self.graph_penalty = weight_penalty, graph_penalty

    def forward(self, outputs: Any, targets: dict[str, Any], module: Any) -> Tensor:
        _, next_event = outputs
        targets = dict(targets)
        usual_terms = targets.pop("usual_terms")
        terms = module.log_likelihood(next_event, **targets)
        if not self.training:
            return -terms.mean()
        weights = torch.cat([p.flatten() for p in module.parameters() if p.ndim > 1])
        loss = -terms.sum() / usual_terms + self.weight_penalty * weights.square().sum()
        if module.graph is not None and module.graph.has_edges:
            loss = loss + self.graph_penalty * module.graph.penalty()
        return loss

    def truth(self, targets: dict[str, Any]) -> Tensor:
        return (targets["wait"] + targets["width"] / 2)[targets["observed"]]

    def predict(self, outputs: Any, targets: dict[str, Any]) -> Tensor:
        _, next_event = outputs
        silence = targets.get("silence", torch.zeros_like(targets["wait"]))
        return next_event.mean(silence)[targets["observed"]]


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
