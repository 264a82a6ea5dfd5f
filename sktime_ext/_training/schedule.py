"""The size of each step: the learning rate, and the bound on the gradient."""

import math
from typing import Any

from skorch.callbacks import Callback

from .net import Net

_WARM_UP_SHARE = 0.1  # Adam's first steps are sized on too few gradients to take the peak rate
_MAX_GRADIENT_NORM = 1.0  # the usual bound for attention networks


def one_cycle(progress: float, last: float) -> float:
    """Return the share of the peak learning rate: a linear rise, then half a cosine to `last`."""
    if progress < _WARM_UP_SHARE:
        return progress / _WARM_UP_SHARE
    fall = (1 + math.cos(math.pi * (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2
    return last + (1 - last) * fall


class OneCycle(Callback):
    """Sets the learning rate before each step. It ends on the share `last` of the peak."""

    def __init__(self, last: float) -> None:
        self.last = last

    def on_batch_begin(self, net: Net, training: bool = False, **kwargs: Any) -> None:
        if training:
            rate = net.lr * one_cycle((net.step + 0.5) / net.n_steps, self.last)
            for group in net.optimizer_.param_groups:
                group["lr"] = rate


class FollowGradientSize(Callback):
    """Lets small gradients make small steps. Adam alone moves as far on cases that it knows."""

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        n_weights = sum(parameter.numel() for parameter in net.module_.parameters())
        for group in net.optimizer_.param_groups:
            group["eps"] = _MAX_GRADIENT_NORM / math.sqrt(n_weights)  # an entry of a clipped one


class ClipGradient(Callback):
    """Bounds the norm of the gradient."""

    def on_grad_computed(self, net: Net, *args: Any, **kwargs: Any) -> None:
        gradient = net.optimizer_.gradient
        gradient /= (gradient.norm() / _MAX_GRADIENT_NORM).clamp(min=1)
