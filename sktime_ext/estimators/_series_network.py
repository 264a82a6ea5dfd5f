"""The whole network behind ConformerClassifier and ConformerRegressor, with its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..nn.augmentation import Augmentation
from ..nn.conformer import ConformerEncoder
from ..nn.pooling import SequencePooling
from ..nn.subsampling import ConvSubsampling
from ._series_data import N_LEVELS

# The training errors that augment="auto" allows: a share of the labels, and of the variance.
_TOLERATED_MISTAKES = 0.05
_TOLERATED_SQUARED_ERROR = 0.02


class SeriesNetwork(nn.Module):
    """Standardised series in; logits or standardised targets out."""

    step_scale: Tensor

    def __init__(
        self,
        n_channels: int,
        n_outputs: int,
        ordered: bool,
        subsampling: int,
        d_model: int,
        n_layers: int,
        n_heads: int,
        kernel_size: int,
        pooling: str,
        dropout: float,
    ) -> None:
        super().__init__()
        self.register_buffer("step_scale", torch.ones(n_channels))
        self.augmentation = Augmentation(n_channels, N_LEVELS, ordered)
        self.subsampling = ConvSubsampling(2 * n_channels + 1, d_model, subsampling, dropout)
        self.encoder = ConformerEncoder(d_model, n_layers, n_heads, kernel_size, dropout)
        self.pooling = SequencePooling(d_model, pooling)
        self.duration = nn.Parameter(torch.randn(self.pooling.n_features) / 4)
        self.head = nn.Linear(self.pooling.n_features, n_outputs)

    def embed(self, x: Tensor, lengths: list[int], duration: Tensor) -> Tensor:
        """Return the pooled vector of each case of ``(n_cases, n_timepoints, n_channels)``.

        Beside the channels the network reads their differences, in which smooth series keep
        their detail, and the position, which relative attention loses. The duration joins after
        the last BatchNorm, which would take it out of a batch of like lengths.
        """
        steps = F.pad(x.diff(dim=1), (0, 0, 1, 0)) / self.step_scale
        time = torch.arange(x.shape[1], device=x.device)[:, None]
        position = (2 * time + 1) / x.new_tensor(lengths)[:, None, None] - 1
        frames, lengths = self.subsampling(torch.cat([x, steps, position], 2), lengths)
        pooled = self.pooling(self.encoder(frames, lengths), lengths)
        return pooled + duration[:, None] * self.duration

    def forward(self, x: Tensor, lengths: list[int], duration: Tensor) -> Tensor:
        return self.head(self.embed(x, lengths, duration))

    def loss(
        self,
        x: Tensor,
        lengths: list[int],
        duration: Tensor,
        y: Tensor,
        weight: Tensor,
        augment: bool | str,
    ) -> tuple[Tensor, int, Tensor]:
        """Return the batch's mean loss, its size and the outputs. Integer `y` are classes."""
        if self.training and augment:
            if augment != "auto":
                self.augmentation.strength.fill_(1)
            with torch.autocast(x.device.type, enabled=False):
                x = self.augmentation(x, x.new_tensor(lengths))
                jitter = torch.empty_like(duration).normal_(generator=self.augmentation.generator)
                duration = duration + jitter * self.augmentation.strength * (duration != 0) / 2
        outputs = self(x, lengths, duration).float()
        if y.is_floating_point():
            losses = errors = (outputs - y).square().mean(1)
            tolerated = _TOLERATED_SQUARED_ERROR
        else:
            losses = F.cross_entropy(outputs, y, reduction="none")
            errors, tolerated = outputs.argmax(1) != y, _TOLERATED_MISTAKES
        if self.training and augment == "auto":
            self.augmentation.steer((weight * errors).mean(), tolerated)
        return (weight * losses).mean(), len(y), outputs
