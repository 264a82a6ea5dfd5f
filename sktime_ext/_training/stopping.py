"""Early stopping on the validation loss."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from skorch.callbacks import Callback
from skorch.history import History
from torch import Tensor

from .net import Net

_FULL_GAP_CASES = 10  # with this few held-out cases, all of the gap counts against an epoch
_STANDARD_ERRORS = 0.5  # of its gain, which an epoch must show to replace the first

EpochScore = Callable[[History], float]  # of the last epoch; lower is better


def validation_loss(history: History) -> float:
    """Score the last epoch by its validation loss alone."""
    return history[-1, "valid_loss"]


def cautious_squared_error(history: History, n_cases: int) -> float:
    """Score the last epoch by its squared error on `n_cases`, which may be few.

    Among many epochs, one that has memorized noise will suit a few cases by luck. So the gap to
    the training loss counts against an epoch, and so does the uncertainty of its gain.
    """
    valid, train = history[-1, ("valid_loss", "train_loss")]
    gap = min(1, _FULL_GAP_CASES / n_cases) * max(valid - train, 0)
    # The fall in the training loss is about the variance of the predictions.
    explained = max(history[0, "train_loss"] - train, 0)
    standard_error = 2 * math.sqrt(explained * valid / n_cases)
    return valid + gap + _STANDARD_ERRORS * standard_error


class KeepBestEpoch(Callback):
    """Stops after `patience` epochs without a better `score`, and restores the best."""

    def __init__(self, patience: int, score: EpochScore) -> None:
        self.patience, self.score = patience, score

    def initialize(self) -> "KeepBestEpoch":
        self.best_weights_: dict[str, Tensor] = {}
        self.best_score_, self.best_epoch_ = math.inf, 0
        return self

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        score = self.score(net.history)
        if score < self.best_score_:
            self.best_weights_ = deepcopy(net.module_.state_dict())
            self.best_score_, self.best_epoch_ = score, len(net.history)
        net.stopped = len(net.history) - self.best_epoch_ >= self.patience

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        if self.best_weights_:
            net.module_.load_state_dict(self.best_weights_)
