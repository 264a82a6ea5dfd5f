"""The whole network behind ConformerClassifier and ConformerRegressor."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...nn.conformer import ConformerEncoder
from ...nn.packing import Lengths
from ...nn.pooling import SequencePooling
from ...nn.subsampling import ConvSubsampling


class SeriesNetwork(nn.Module):
    """Standardised series in; logits or standardised targets out."""

    step_scale: Tensor

    def __init__(
        self,
        n_channels: int,
        n_outputs: int,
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
        self.subsampling = ConvSubsampling(2 * n_channels + 1, d_model, subsampling, dropout)
        self.encoder = ConformerEncoder(d_model, n_layers, n_heads, kernel_size, dropout)
        self.pooling = SequencePooling(d_model, pooling)
        self.duration = nn.Parameter(torch.randn(self.pooling.n_features) / 4)
        self.head = nn.Linear(self.pooling.n_features, n_outputs)

    def embed(self, x: Tensor, lengths: Lengths, duration: Tensor) -> Tensor:
        """Return the pooled vector of each case of ``(n_cases, n_timepoints, n_channels)``.

        Beside the channels the network reads their differences, in which smooth series keep
        their detail, and the position, which relative attention loses. The duration joins after
        the last BatchNorm, which would take it out of a batch of like lengths.
        """
        steps = F.pad(x.diff(dim=1), (0, 0, 1, 0)) / self.step_scale
        time = torch.arange(x.shape[1], device=x.device)[:, None]
        position = (2 * time + 1) / lengths.tensor.to(x)[:, None, None] - 1
        frames, lengths = self.subsampling(torch.cat([x, steps, position], 2), lengths)
        pooled = self.pooling(self.encoder(frames, lengths), lengths)
        return pooled + duration[:, None] * self.duration

    def forward(self, x: Tensor, lengths: Lengths, duration: Tensor) -> Tensor:
        return self.head(self.embed(x, lengths, duration))
