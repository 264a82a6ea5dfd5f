"""Early stopping on the validation loss."""

from copy import deepcopy
from typing import Any

from skorch.callbacks import Callback
from torch import Tensor

from .net import Net


class KeepBestEpoch(Callback):
    """Stops after `patience` epochs without a lower validation loss, and restores the best."""

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def initialize(self) -> "KeepBestEpoch":
        self.best_weights_: dict[str, Tensor] = {}
        return self

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        improved = net.history[-self.patience :, "valid_loss_best"]
        if improved[-1]:
            self.best_weights_ = deepcopy(net.module_.state_dict())
        net.stopped = not any(improved)

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        if self.best_weights_:
            net.module_.load_state_dict(self.best_weights_)
