"""Early stopping on the validation loss."""

import math
from copy import deepcopy
from typing import Any

from skorch.callbacks import Callback
from torch import Tensor

from .net import Net


class KeepBestEpoch(Callback):
    """Stops after `patience` epochs without a better one, and restores the best.

    An epoch's score is its validation loss, plus `gap_penalty` times the amount by which that
    exceeds its training loss.
    """

    def __init__(self, patience: int, gap_penalty: float) -> None:
        self.patience, self.gap_penalty = patience, gap_penalty

    def initialize(self) -> "KeepBestEpoch":
        self.best_weights_: dict[str, Tensor] = {}
        self.best_score_, self.best_epoch_ = math.inf, 0
        return self

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        valid, train = net.history[-1, ("valid_loss", "train_loss")]
        score = valid + self.gap_penalty * max(valid - train, 0)
        if score < self.best_score_:
            self.best_weights_ = deepcopy(net.module_.state_dict())
            self.best_score_, self.best_epoch_ = score, len(net.history)
        net.stopped = len(net.history) - self.best_epoch_ >= self.patience

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        if self.best_weights_:
            net.module_.load_state_dict(self.best_weights_)
