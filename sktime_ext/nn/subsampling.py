"""The convolutional front end, which turns samples into fewer, wider frames."""

from collections.abc import Sequence
from math import isqrt, prod

from torch import Tensor, nn
from torch.nn import functional as F

from ._convolution import FrameBatchNorm, convolve
from .dropout import Dropout
from .packing import Lengths, Packing

MAX_POOLING = 16


class ConvSubsampling(nn.Module):
    """Two stages of convolution, BatchNorm, ReLU and pooling, then a projection.

    Pooling after the nonlinearity keeps fine detail as its strength, where a stride would alias
    it. What exceeds 16 of the factor is a stride of the first filters, which grow to match.

    Parameters
    ----------
    n_channels : int
        Width of the input.
    d_model : int
        Width of the output.
    factor : int or list of dict
        Samples per frame. A case of n samples gives ``ceil(n / factor)`` frames. A list gives
        each stage's ``reach`` (half its filter length), ``stride`` and ``pooling`` instead.
    dropout : float, default=0.0
        Dropout rate of the output.
    """

    def __init__(
        self,
        n_channels: int,
        d_model: int,
        factor: int | list[dict[str, int]],
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        stages = factor if isinstance(factor, list) else plan_stages(n_channels, factor)
        self.factor = prod(stage["stride"] * stage["pooling"] for stage in stages)
        self.stages = nn.ModuleList(
            _Stage(d_model if index else n_channels, d_model, **stage)
            for index, stage in enumerate(stages)
        )
        self.out = nn.Sequential(nn.Linear(d_model, d_model), Dropout(dropout))

    def forward(
        self, x: Tensor, lengths: Sequence[int] | Tensor | None = None
    ) -> tuple[Tensor, Lengths]:
        """Map ``(n_cases, n_timepoints, n_channels)`` to frames, and give their numbers."""
        counts = Lengths.of(x, lengths)
        if (valid := counts.mask(x.shape[1])) is not None:
            x = x.where(valid[..., None], 0)
        for stage in self.stages:
            x, counts = stage(x, counts)
        return self.out(x), counts


def plan_stages(n_channels: int, factor: int) -> list[dict[str, int]]:
    """Share a subsampling factor between a stride and the two stages' pooling."""
    pooling = _largest_divisor(factor, MAX_POOLING)
    stride, last = factor // pooling, _largest_divisor(pooling, isqrt(pooling))
    # With many channels, a short filter already has enough weights to tell shapes apart.
    reach = max(4 if n_channels <= 32 else 1, 2 * stride * (stride > 1))
    return [
        {"reach": reach, "stride": stride, "pooling": pooling // last},
        {"reach": 2, "stride": 1, "pooling": last},
    ]


class _Stage(nn.Module):
    def __init__(self, n_in: int, n_out: int, reach: int, stride: int, pooling: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(n_in, n_out, 2 * reach + 1, stride, reach, bias=False)
        self.norm = FrameBatchNorm(n_out)
        self.pooling = pooling

    def forward(self, x: Tensor, lengths: Lengths) -> tuple[Tensor, Lengths]:
        x = convolve(self.conv, x)
        packing = Packing(x, lengths.divide(self.conv.stride[0]))
        x = packing.unpack(self.norm(packing.pack(x)))
        if self.pooling > 1:
            x = F.max_pool2d(x[:, None].permute(0, 3, 1, 2), (1, self.pooling), ceil_mode=True)
            x = x.permute(0, 2, 3, 1).squeeze(1)
        # Rectifying last gives the same for less work, and hides the zeros of the padding.
        return x.relu(), packing.lengths.divide(self.pooling)


def _largest_divisor(n: int, at_most: int) -> int:
    return max(k for k in range(1, at_most + 1) if n % k == 0)
