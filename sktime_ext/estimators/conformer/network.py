"""The Conformer backbone, and its heads for whole cases and for time points."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...nn.conformer import ConformerEncoder
from ...nn.packing import Lengths
from ...nn.pooling import SequencePooling
from ...nn.subsampling import ConvSubsampling


class Backbone(nn.Module):
    """Turns the parts of a `Scaled` batch into frames of width `d_model`.

    Beside the values it reads their differences, in which smooth series keep their detail. With
    `reads_position` it also reads the place in the case, which relative attention loses.
    """

    step_scale: Tensor

    def __init__(
        self,
        *,
        n_values: int,
        n_gaps: int,
        n_statistics: int,
        reads_position: bool,
        front_end: list[dict[str, int]],
        d_model: int,
        n_layers: int,
        n_heads: int,
        kernel_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.reads_position = reads_position
        self.register_buffer("step_scale", torch.ones(n_values))
        n_inputs = 2 * n_values + n_gaps + reads_position
        self.subsampling = ConvSubsampling(n_inputs, d_model, front_end, dropout)
        self.statistics = nn.Linear(n_statistics, d_model, bias=False) if n_statistics else None
        self.encoder = ConformerEncoder(d_model, n_layers, n_heads, kernel_size, dropout)

    def encode(
        self, values: Tensor, gaps: Tensor, statistics: Tensor, lengths: Lengths
    ) -> tuple[Tensor, Lengths]:
        """Return ``(n_cases, n_frames, d_model)``, and each case's number of frames."""
        steps = F.pad(values.diff(dim=1), (0, 0, 1, 0)) / self.step_scale
        columns = [values, steps, gaps]
        if self.reads_position:
            time = torch.arange(values.shape[1], device=values.device)[:, None]
            columns.append((2 * time + 1) / lengths.tensor.to(values)[:, None, None] - 1)
        frames, lengths = self.subsampling(torch.cat(columns, 2), lengths)
        if self.statistics is not None:
            frames = frames + self.statistics(statistics)[:, None]
        return self.encoder(frames, lengths), lengths


class SeriesNetwork(Backbone):
    """Gives logits or standardized targets for each case."""

    def __init__(self, *, n_outputs: int, pooling: str, **backbone: Any) -> None:
        super().__init__(reads_position=True, **backbone)
        self.pooling = SequencePooling(backbone["d_model"], pooling)
        self.duration = nn.Parameter(torch.randn(self.pooling.n_features) / 4)
        self.head = nn.Linear(self.pooling.n_features, n_outputs)

    def embed(self, duration: Tensor, **inputs: Any) -> Tensor:
        """Return the pooled vector of each case.

        The duration joins after the last BatchNorm, which would take it out of a batch of like
        lengths.
        """
        return self.pooling(*self.encode(**inputs)) + duration[:, None] * self.duration

    def forward(self, **inputs: Any) -> Tensor:
        return self.head(self.embed(**inputs))


class SegmentNetwork(Backbone):
    """Gives logits ``(n_cases, n_timepoints, n_classes)``, interpolated between the frames."""

    def __init__(self, *, n_outputs: int, **backbone: Any) -> None:
        super().__init__(reads_position=False, **backbone)
        self.head = nn.Linear(backbone["d_model"], n_outputs)

    def forward(self, duration: Tensor, **inputs: Any) -> Tensor:
        frames, counts = self.encode(**inputs)
        logits = self.head(frames)
        if (valid := counts.mask(frames.shape[1])) is not None:
            # Interpolation would mix padding into a case's last points, so its last frame is
            # repeated there.
            last = logits.take_along_dim((counts.tensor - 1)[:, None, None], 1)
            logits = logits.where(valid[..., None], last)
        by_point = F.interpolate(logits.mT, scale_factor=self.subsampling.factor, mode="linear")
        return by_point.mT[:, : inputs["values"].shape[1]]
