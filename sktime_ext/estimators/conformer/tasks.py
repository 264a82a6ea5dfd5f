"""The losses of the Conformers, and what augmentation does to their inputs and targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..._inputs.series.targets import UNLABELLED
from ..._training.task import Batch, Task
from ...nn.augmentation import Augmentation, read_at

# A few exact numbers identify a training case, and a network would learn those instead of the
# shape. So at full strength its statistics get this many deviations of noise, and this share
# of the cases get another case's.
_STATISTICS_NOISE = 1.5
_STATISTICS_SWAPS = 0.25
_TOLERATED_ERROR = 0.1  # the share of wrong training labels that augmentation may cause


class Distortion(nn.Module):
    """Applies `augmentation` to all the parts of a batch.

    With `steered` it weakens while the training error stays up. The rows of `harmless` are
    changes of the statistics that say nothing of the target.
    """

    harmless: Tensor

    def __init__(self, augmentation: Augmentation, harmless: np.ndarray, steered: bool) -> None:
        super().__init__()
        self.augmentation, self.steered = augmentation, steered
        self.register_buffer("harmless", torch.tensor(harmless, dtype=torch.float32))

    def forward(self, inputs: dict[str, Any]) -> tuple[dict[str, Any], Tensor]:
        """Return the new inputs, and the place in the old case that each time point shows."""
        values, gaps, duration = inputs["values"], inputs["gaps"], inputs["duration"]
        lengths, augmentation = inputs["lengths"].tensor.to(values), self.augmentation
        values, places = augmentation.distort(values, lengths)
        noise = values.new_empty(len(values), 1 + len(self.harmless))
        noise = noise.normal_(generator=augmentation.generator) * augmentation.strength
        statistics = inputs["statistics"] + _STATISTICS_NOISE * noise[:, 1:] @ self.harmless
        chance = values.new_empty(len(values), 1).uniform_(generator=augmentation.generator)
        swapped = chance < _STATISTICS_SWAPS * augmentation.strength
        changed = {
            "values": values,
            "gaps": read_at(gaps, places) if gaps.shape[2] else gaps,
            "statistics": torch.where(swapped, statistics.roll(1, 0), statistics),
            "duration": duration + noise[:, 0] * (duration != 0) / 2,
        }
        return inputs | changed, places


class SeriesTask(Task):
    """A weighted mean of the cases' losses."""

    def __init__(self, distortion: Distortion | None, n_classes: int | None = None) -> None:
        super().__init__()
        self.distortion, self.n_classes = distortion, n_classes

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return each case's loss, and its error."""
        raise NotImplementedError

    def augment(self, batch: Batch) -> Batch:
        if self.distortion is None:
            return batch
        inputs, places = self.distortion(batch.inputs)
        return Batch(inputs, self.follow_warp(batch.targets, places, inputs), batch.size)

    def follow_warp(
        self, targets: dict[str, Any], places: Tensor, inputs: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the targets of cases whose time points now show `places`."""
        return targets

    def forward(self, outputs: Tensor, targets: dict[str, Any], module: nn.Module) -> Tensor:
        losses, errors = self.losses(outputs.float(), targets["y"])
        if self.training and self.distortion is not None and self.distortion.steered:
            error = (targets["weight"] * errors).mean()
            self.distortion.augmentation.steer(error, _TOLERATED_ERROR)
        return (targets["weight"] * losses).mean()


class Classification(SeriesTask):
    """Cross-entropy of class indices."""

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return F.cross_entropy(outputs, y, reduction="none"), outputs.argmax(1) != y

    def predict(self, outputs: Tensor, targets: dict[str, Any]) -> Tensor:
        return outputs.float().softmax(-1)


class Multilabel(SeriesTask):
    """Binary cross-entropy of each column of an indicator matrix."""

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        losses = F.binary_cross_entropy_with_logits(outputs, y.float(), reduction="none")
        return losses.mean(1), ((outputs > 0) != y).float().mean(1)

    def predict(self, outputs: Tensor, targets: dict[str, Any]) -> Tensor:
        return outputs.float().sigmoid()

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities > 0.5


class Regression(SeriesTask):
    """Squared error of standardized targets."""

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        errors = (outputs - y).square().mean(1)
        return errors, errors


class Segmentation(Classification):
    """Cross-entropy of a class index per time point. Its weights are per time point too."""

    def losses(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return super().losses(outputs.mT, y)

    def follow_warp(
        self, targets: dict[str, Any], places: Tensor, inputs: dict[str, Any]
    ) -> dict[str, Any]:
        nearest = places.round().long()
        y, weight = targets["y"].gather(1, nearest), targets["weight"].gather(1, nearest)
        if (valid := inputs["lengths"].mask(y.shape[1])) is not None:
            y, weight = y.where(valid, UNLABELLED), weight * valid
        return {"y": y, "weight": weight}

    def truth(self, targets: dict[str, Any]) -> Tensor:
        return targets["y"][targets["y"] != UNLABELLED]

    def predict(self, outputs: Tensor, targets: dict[str, Any]) -> Tensor:
        return super().predict(outputs[targets["y"] != UNLABELLED], targets)
