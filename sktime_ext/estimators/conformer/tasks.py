"""The losses of the Conformers, and how augmentation follows each."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..._training.task import Batch, Task
from ...nn.augmentation import Augmentation


class SeriesTask(Task):
    """A weighted loss of series that are distorted in training.

    With `steered`, the distortions weaken while the training error is above `tolerated_error`.
    """

    tolerated_error: float

    def __init__(self, augmentation: Augmentation | None, steered: bool) -> None:
        super().__init__()
        self.augmentation, self.steered = augmentation, steered

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return each case's loss, and its error."""
        raise NotImplementedError

    def augment(self, batch: Batch) -> Batch:
        if self.augmentation is None:
            return batch
        x, lengths, duration = (batch.inputs[name] for name in ("x", "lengths", "duration"))
        x = self.augmentation(x, lengths.tensor.to(x))
        jitter = torch.empty_like(duration).normal_(generator=self.generator)
        duration = duration + jitter * self.augmentation.strength * (duration != 0) / 2
        return batch._replace(inputs=batch.inputs | {"x": x, "duration": duration})

    def forward(self, outputs: Tensor, targets: dict[str, Any], module: nn.Module) -> Tensor:
        losses, errors = self.losses(outputs.float(), targets["y"])
        if self.training and self.steered and self.augmentation is not None:
            self.augmentation.steer((targets["weight"] * errors).mean(), self.tolerated_error)
        return (targets["weight"] * losses).mean()


class Classification(SeriesTask):
    """Cross-entropy of class indices."""

    tolerated_error = 0.05  # a share of the labels

    def __init__(self, augmentation: Augmentation | None, steered: bool, n_classes: int) -> None:
        super().__init__(augmentation, steered)
        self.n_classes = n_classes

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return F.cross_entropy(outputs, y, reduction="none"), outputs.argmax(1) != y

    def predict(self, outputs: Tensor, targets: dict[str, Any]) -> Tensor:
        return outputs.float().softmax(1)


class Regression(SeriesTask):
    """Squared error of standardised targets."""

    tolerated_error = 0.02  # a share of the variance

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        errors = (outputs - y).square().mean(1)
        return errors, errors
