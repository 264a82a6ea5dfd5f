"""The convolutional front end, which turns samples into fewer, wider frames."""

from collections.abc import Sequence
from math import isqrt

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
    factor : int
        Samples a frame. A case of n samples gives ``ceil(n / factor)`` frames.
    dropout : float, default=0.0
        Dropout rate of the output.
    """

    def __init__(self, n_channels: int, d_model: int, factor: int, dropout: float = 0.0) -> None:
        super().__init__()
        pooling = _largest_divisor(factor, MAX_POOLING)
        stride, last = factor // pooling, _largest_divisor(pooling, isqrt(pooling))
        # With many channels, a short filter already has enough weights to tell shapes apart.
        reach = max(4 if n_channels <= 32 else 1, 2 * stride * (stride > 1))
        self.stages = nn.ModuleList(
            [
                _Stage(n_channels, d_model, reach, stride, pooling // last),
                _Stage(d_model, d_model, 2, 1, last),
            ]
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


class _Stage(nn.Module):
    def __init__(self, n_in: int, n_out: int, reach: int, stride: int, pooling: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(n_in, n_out, 2 * reach + 1, stride, reach, bias=False)
        self.norm = FrameBatchNorm(n_out)
        self.pooling = pooling

    def forward(self, x: Tensor, lengths: Lengths) -> tuple[Tensor, Lengths]:
        x = convolve(self.conv, x)
        packing = Packing(x, lengths.divide(self.conv.stride[0]))
        x = packing.unpack(self.norm(packing.pack(x)).relu_())
        if self.pooling > 1:  # zero padding never wins a maximum of rectified values
            x = F.max_pool2d(x[:, None].permute(0, 3, 1, 2), (1, self.pooling), ceil_mode=True)
            x = x.permute(0, 2, 3, 1).squeeze(1)
        return x, packing.lengths.divide(self.pooling)


def _largest_divisor(n: int, at_most: int) -> int:
    return max(k for k in range(1, at_most + 1) if n % k == 0)
