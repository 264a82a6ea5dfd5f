"""Running a fitted network over steps, in bounded memory, and simulating from it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._training.batches import budget_batches
from .._training.devices import to_tensors
from ..nn.next_event import NextEvent
from ._hawkes_data import Steps
from ._hawkes_windows import Windows

_EVENTS_A_BATCH = {"cpu": 2048, "cuda": 2**16}  # the CPU's stay in its cache
_VALUES_A_BATCH = 2**23
_ROWS_A_SIMULATION = 2**20

Question = Callable[..., Sequence[Tensor]]


class Forecaster:
    """Asks questions of the distribution that follows each of some rows.

    The network works in units of the mean wait, and so do the questions. With `double` it
    runs in float64 where the device can, so that a sequence's companions do not even move its
    rounding.
    """

    def __init__(
        self,
        module: nn.Module,
        device: torch.device,
        max_history: int,
        unit: float,
        resolution: float,
        n_types: int,
        n_vertices: int,
        double: bool,
    ) -> None:
        self.dtype = np.float64 if double and device.type != "mps" else np.float32
        self.module: Any = deepcopy(module).double() if self.dtype == np.float64 else module
        self.device, self.max_history = device, max_history
        self.unit, self.resolution = unit, resolution
        self.n_types, self.n_vertices = n_types, n_vertices

    def windows(self, steps: Steps, rows: np.ndarray) -> Windows:
        return Windows(steps, rows, self.max_history, self.unit, self.resolution)

    @torch.inference_mode()
    def ask(
        self, windows: Windows, question: Question, *, cost: int = 1, **given: np.ndarray
    ) -> list[np.ndarray]:
        """Return the answers to ``question(states, next_event, **given)``, one a row.

        `given` has one value a row. `cost` is how many values a row's answer takes to compute.
        """
        cost = max(cost, self.module.head.cost + 16 * self.n_vertices)
        rows_an_event = len(windows.rows) / windows.lengths.sum()
        most = _EVENTS_A_BATCH.get(self.device.type, 2**14) * min(1, 64 / windows.lengths.max())
        budget = int(min(most, _VALUES_A_BATCH / (cost * rows_an_event + 16 * self.n_vertices)))
        given = {k: v.astype(self.dtype) if v.dtype.kind == "f" else v for k, v in given.items()}
        results: list[np.ndarray] = []
        for group in budget_batches(windows.lengths, budget):
            members = windows.members(group)
            outputs = self.module(**to_tensors(windows.history(group, self.dtype), self.device))
            values = to_tensors({k: v[members] for k, v in given.items()}, self.device)
            answers = [answer.cpu().numpy() for answer in question(*outputs, **values)]
            results = results or [
                np.empty((len(windows.rows), *a.shape[1:]), np.promote_types(a.dtype, np.int64))
                for a in answers
            ]
            for result, answer in zip(results, answers, strict=True):
                result[members] = answer
        return results

    def simulate(
        self, steps: Steps, periods: np.ndarray, uniforms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Turn uniforms (n_sequences, n_samples, n_events, 2) into waits and flat marks."""
        n_sequences, n_samples, n_events, _ = uniforms.shape
        rows_a_sample = len(steps.wait) + n_sequences * n_events if n_events > 1 else n_sequences
        size = min(_ROWS_A_SIMULATION // rows_a_sample, _VALUES_A_BATCH // self._draw_cost)
        parts = np.array_split(uniforms, -(-n_samples // max(size, 1)), axis=1)
        waits, marks = zip(*(self._continue(steps, periods, part) for part in parts), strict=True)
        return np.concatenate(waits, axis=1), np.concatenate(marks, axis=1)

    @property
    def _draw_cost(self) -> int:
        return 64 + self.n_types * self.n_vertices

    def _continue(
        self, steps: Steps, periods: np.ndarray, uniforms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_samples, n_events = uniforms.shape[1:3]
        last = steps.last
        drawn = [self._draw(steps, last, steps.known_silence(last), uniforms[:, :, 0])]
        if n_events > 1:
            steps, rows = steps.with_room(n_samples, n_events - 1)
        for event in range(1, n_events):
            # The network has only ever read waits as the clock records them.
            wait = np.round(drawn[-1][0].ravel() / self.resolution) * self.resolution
            steps.wait[rows] = wait
            rows = rows + 1
            steps.types[rows], steps.vertices[rows] = divmod(drawn[-1][1].ravel(), self.n_vertices)
            steps.phases[rows] = (steps.phases[rows - 1] + wait[:, None] / periods) % 1
            levels = uniforms[:, :, event].reshape(-1, 1, 2)
            drawn.append(self._draw(steps, rows, np.zeros(len(rows)), levels))
        waits, marks = (
            np.stack([part.reshape(-1, n_samples) for part in parts], axis=-1)
            for parts in zip(*drawn, strict=True)
        )
        return waits, marks

    def _draw(
        self, steps: Steps, rows: np.ndarray, silence: np.ndarray, uniforms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cost = uniforms.shape[1] * self._draw_cost
        given = {"silence": silence / self.unit, "uniforms": uniforms}
        waits, marks = self.ask(self.windows(steps, rows), _invert, cost=cost, **given)
        return waits * self.unit, marks


def _invert(_: Tensor, next_event: NextEvent, silence: Tensor, uniforms: Tensor) -> list[Tensor]:
    """Draw waits, and then their marks, by inverting the distribution functions."""
    waits = next_event.quantiles(uniforms[..., 0], silence)
    below = next_event.mark_proba_at(waits, "kv").flatten(2).cumsum(-1)
    return [waits, (below[..., :-1] < uniforms[..., 1:]).sum(-1)]
