"""Ending the training on the BatchNorm statistics that will predict."""

from typing import Any

from skorch.callbacks import Callback
from torch import nn

from .net import Net

# Long enough for the weights, and their running mean, to adapt; by then the rate is a sixth of
# its peak, which is stable without batch statistics.
_FROZEN_SHARE = 0.25
_MOMENTUM = 0.05  # the frozen statistics are then the mean of about forty batches


class FreezeBatchNorm(Callback):
    """Normalizes by the running statistics for the last part of the run, or for all of it.

    A network trained on batch statistics can depend on them, most of all where batches differ
    in length or hold an outlier. The one that predicts would then be another network.
    """

    def __init__(self, from_start: bool) -> None:
        self.share = 1.0 if from_start else _FROZEN_SHARE

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self._layers = [m for m in net.module_.modules() if isinstance(m, nn.BatchNorm1d)]

    def on_batch_begin(self, net: Net, training: bool = False, **kwargs: Any) -> None:
        if training:
            for layer in self._layers:
                layer.training = net.step < (1 - self.share) * net.n_steps
                layer.momentum = max(_MOMENTUM, 1 / (net.step + 1))  # a plain mean at first
