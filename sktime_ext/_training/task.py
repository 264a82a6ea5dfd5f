"""What a network is trained to do: its batches, its loss, and what scorers compare."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from ..nn.dropout import Stochastic


class Batch(NamedTuple):
    """The items of one step. Arrays become tensors when it moves to a device."""

    inputs: dict[str, Any]  # the arguments of the module's `forward`
    targets: dict[str, Any]  # what the task compares the outputs with
    size: float  # its weight in the mean loss of an epoch


class TrainingData(Protocol):
    """What an estimator trains on. It must be picklable, for a checkpoint to recognize it."""

    def __len__(self) -> int:
        """Return the number of items."""

    def batch(self, indices: np.ndarray) -> Batch:
        """Return these items, as arrays."""


class Task(Stochastic):
    """The criterion of a `Net`. Its buffers are checkpointed; trained weights go in the module."""

    n_classes: int | None = None  # if set, `predict` gives probabilities
    scores_by_loss = False  # whether the net's `score` is minus the loss, not accuracy or R²

    def augment(self, batch: Batch) -> Batch:
        """Return a training batch with distorted inputs, and the targets that go with them."""
        return batch

    def forward(self, outputs: Any, targets: dict[str, Any], module: nn.Module) -> Tensor:
        """Return the mean loss of the `module`'s outputs. It runs outside autocast."""
        raise NotImplementedError

    def truth(self, targets: dict[str, Any]) -> Tensor:
        """Return the ``y_true`` of scoring callbacks."""
        return targets["y"]

    def predict(self, outputs: Any, targets: dict[str, Any]) -> Tensor:
        """Return the ``y_pred`` of scoring callbacks, with one row for each of `truth`."""
        return outputs.float()

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the classes that these probabilities stand for."""
        return probabilities.argmax(axis=1)
