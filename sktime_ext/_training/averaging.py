"""The running mean of the weights, which is what gets validated, saved and used."""

from typing import Any

import torch
from skorch.callbacks import Callback
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from .net import Net

_INTERVAL = 4  # neighboring steps are too alike to be worth averaging each


class WeightAveraging(Callback):
    """Keeps an exponential mean of the weights over the share `span` of all steps.

    From the end of an epoch's training steps to the start of the next epoch, the module holds
    the mean. So whatever a callback scores, saves or restores is what was validated.
    """

    def __init__(self, span: float) -> None:
        self.span = span

    def initialize(self) -> "WeightAveraging":
        self.mean_: list[Tensor] = []
        self.set_aside_: list[Tensor] = []  # the trained weights, while the module holds the mean
        return self

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self._weights = [t for t in net.module_.state_dict().values() if t.is_floating_point()]

    def on_epoch_begin(self, net: Net, **kwargs: Any) -> None:
        if not self.mean_:  # only now, since a callback may load weights as training begins
            self.mean_ = [weight.clone() for weight in self._weights]
        for weight, mean, trained in zip(self._weights, self.mean_, self.set_aside_, strict=False):
            untouched = weight == mean  # a value that a callback has set stays
            mean.copy_(weight)
            weight.copy_(torch.where(untouched, trained, weight))
        self.set_aside_ = []

    def on_batch_begin(self, net: Net, training: bool = False, **kwargs: Any) -> None:
        if not training:
            self.use_mean()

    def on_batch_end(self, net: Net, training: bool = False, **kwargs: Any) -> None:
        # Early on the mean spans less, so that it does not hold on to the initial weights.
        n_steps = max(1, min(self.span * net.n_steps, net.step / 3))
        interval = _INTERVAL if n_steps >= 2 * _INTERVAL else 1
        if training and net.step % interval == 0:
            get_ema_multi_avg_fn(1 - interval / n_steps)(self.mean_, self._weights, None)

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        if net.watched:
            self.use_mean()

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self.use_mean()

    def use_mean(self) -> None:
        """Put the mean into the module until the next epoch begins."""
        if self.mean_ and not self.set_aside_:
            self.set_aside_ = [weight.clone() for weight in self._weights]
            for weight, mean in zip(self._weights, self.mean_, strict=True):
                weight.copy_(mean)
