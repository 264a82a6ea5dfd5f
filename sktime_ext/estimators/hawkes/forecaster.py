"""Running a fitted network over steps, in bounded memory."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from ..._base import check_output_size
from ..._training.batches import budget_batches
from ..._training.devices import positions_per_batch, predicting, to_tensors
from ...nn.next_event import NextEvent
from .scales import Scales
from .steps import Steps
from .vocabulary import Vocabulary
from .windows import Windows, with_floats

VALUES_PER_BATCH = 2**23

_float64_copies: WeakKeyDictionary[nn.Module, dict[torch.device, nn.Module]] = WeakKeyDictionary()


class Forecaster:
    """Asks questions of the distribution that follows each of some rows.

    The network works in units of the mean wait, and so do the questions. With `double` it runs
    in float64 where the device can, so that a sequence's companions do not even change its
    rounding.
    """

    def __init__(
        self,
        module: Any,
        device: torch.device,
        vocabulary: Vocabulary,
        scales: Scales,
        double: bool,
    ) -> None:
        self.dtype = np.float64 if double and device.type != "mps" else np.float32
        self.module: Any = _in_float64(module, device) if self.dtype == np.float64 else module
        self.device, self.vocabulary, self.scales = device, vocabulary, scales

    def ask(
        self,
        steps: Steps,
        rows: np.ndarray,
        question: Callable[..., dict[str, Tensor]],
        *,
        cost: int = 1,
        **given: Any,
    ) -> dict[str, np.ndarray]:
        """Return the named answers of ``question(states, next_event, **given)`` for sorted rows.

        `given` has one value per row. `cost` is how many values a row's answer takes to compute.
        """
        windows, given = Windows(steps, rows, self.scales), with_floats(given, self.dtype)
        results: dict[str, np.ndarray] = {}
        with predicting(self.device):
            for group in budget_batches(windows.lengths, self._events_per_batch(windows, cost)):
                members = windows.members(group)
                outputs = self.module(**to_tensors(windows.history(group, self.dtype), self.device))
                values = to_tensors({k: v[members] for k, v in given.items()}, self.device)
                for name, answer in question(*outputs, **values).items():
                    if name not in results:
                        dtype = np.float64 if answer.is_floating_point() else np.int64
                        results[name] = np.empty((len(rows), *answer.shape[1:]), dtype)
                    results[name][members] = answer.cpu().numpy()
        return results

    def ask_last(
        self, steps: Steps, question: Callable[..., Tensor], *, n_waits: int = 1, **waits: Any
    ) -> np.ndarray:
        """Return ``question(states, next_event, silence, **waits)`` after each last event.

        `waits` are in the user's unit, and the question gets them in the network's.
        """
        last = steps.last
        n_marks = self.vocabulary.n_types * self.vocabulary.n_vertices
        check_output_size(8.0 * len(last) * n_waits * n_marks, "Ask for fewer at a time.")
        waits["silence"] = steps.known_silence(last)

        def answer(
            states: Tensor, event: NextEvent, is_open: Tensor, silence: Tensor, **rest: Tensor
        ) -> dict[str, Tensor]:
            return {"": question(states, event.given_open(is_open), silence, **rest)}

        return self.ask(
            steps,
            last,
            answer,
            cost=n_waits * (n_marks + 64),
            is_open=steps.is_open[last],
            **{name: wait / self.scales.unit for name, wait in waits.items()},
        )[""]

    def event_proba(self, steps: Steps, horizons: np.ndarray, by_type: bool) -> np.ndarray:
        """Return the probability of an event within the horizon after each known silence."""
        last, marks = steps.last, "k" if by_type else ""
        proba = self.ask_last(
            steps,
            lambda _, event, silence, until: event.proba_within(silence, until, marks),
            until=steps.known_silence(last) + horizons,
        )
        proba[np.isinf(steps.wait[last])] = 0
        return proba

    def _events_per_batch(self, windows: Windows, cost: int) -> int:
        per_event = 16 * self.vocabulary.n_vertices
        per_row = max(cost, self.module.head.cost + per_event)
        rows_per_event = len(windows.rows) / windows.lengths.sum()
        # Attention's memory per event grows with the length of the windows.
        most = positions_per_batch(self.device) * min(1, 64 / windows.lengths.max())
        return int(min(most, VALUES_PER_BATCH / (per_row * rows_per_event + per_event)))


def _in_float64(module: nn.Module, device: torch.device) -> nn.Module:
    """Return a copy with the module's present weights. Building one outlasts a small forecast."""
    copies = _float64_copies.setdefault(module, {})
    with predicting(device):
        if device not in copies:
            copies[device] = deepcopy(module).to(device, torch.float64)
        for copied, weight in zip(copies[device].parameters(), module.parameters(), strict=True):
            copied.copy_(weight)
    return copies[device]
