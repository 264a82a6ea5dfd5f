"""What the network is trained on, and its loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._training.task import Batch, Task
from .windows import Windows

_EVENTS_PER_BATCH = 128, 1024  # the fewest and the most; between them, a 32nd of the log
_AUTO_EPOCHS = 30
_MOST_AUTO_STEPS = 4000  # about a minute on a CPU


@dataclass
class TrainingWindows:
    """Windows in batches that are fair samples of the likelihood.

    A window's length depends on its waits, so batches of like lengths would bias the rates, and
    so would a mean over each batch's own number of terms.
    """

    windows: Windows

    def __len__(self) -> int:
        return len(self.windows.lengths)

    def batch(self, indices: np.ndarray) -> Batch:
        """Return these windows' events, and what followed each."""
        windows = self.windows
        rows = windows.rows[windows.members(indices)]
        usual_terms = len(indices) * len(windows.rows) / len(self)
        targets = {**windows.targets(rows, np.float32), "usual_terms": usual_terms}
        return Batch(windows.history(indices, np.float32), targets, len(rows))

    def auto_batch_size(self) -> int:
        """Return the number of windows that holds a good number of events for one step."""
        n_terms = len(self.windows.rows)
        return max(1, round(np.clip(n_terms / 32, *_EVENTS_PER_BATCH) * len(self) / n_terms))

    def auto_steps(self, batch_size: int) -> int:
        """Return the number of steps to train for."""
        return min(_AUTO_EPOCHS * -(-len(self) // batch_size), _MOST_AUTO_STEPS)


class HawkesTask(Task):
    """The negative log-likelihood per term, with the priors. Scorers see the observed waits."""

    scores_by_loss = True

    def __init__(self, weight_penalty: float, graph_penalty: float) -> None:
        super().__init__()
        self.weight_penalty, self.graph_penalty = weight_penalty, graph_penalty

    def forward(self, outputs: Any, targets: dict[str, Any], module: Any) -> Tensor:
        _, next_event = outputs
        return module.objective(next_event, self.weight_penalty, self.graph_penalty, **targets)

    def truth(self, targets: dict[str, Any]) -> Tensor:
        return (targets["wait"] + targets["width"] / 2)[targets["observed"]]

    def predict(self, outputs: Any, targets: dict[str, Any]) -> Tensor:
        _, next_event = outputs
        silence = targets.get("silence", torch.zeros_like(targets["wait"]))
        return next_event.mean(silence)[targets["observed"]]
