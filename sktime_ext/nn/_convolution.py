"""Convolution and normalisation of ``(n_cases, n_frames, width)``, with no transposed copy."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MAX_WINDOWED_SIZE = 2**22


class FrameBatchNorm(nn.BatchNorm1d):
    """BatchNorm of packed frames. A lone frame has no variance, and gets the running one."""

    def forward(self, input: Tensor) -> Tensor:
        """Normalise ``(n_frames, width)``."""
        statistics = self.running_mean, self.running_var
        training = self.training and len(input) > 1
        momentum = self.momentum or 0.0
        return F.batch_norm(
            input, *statistics, self.weight, self.bias, training, momentum, self.eps
        )


def convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """Apply `conv`, which has no bias and pads by half its odd length, along the frames."""
    depthwise = conv.groups == conv.out_channels == conv.in_channels and conv.stride[0] == 1
    small = x.numel() * conv.kernel_size[0] <= _MAX_WINDOWED_SIZE
    if depthwise and small and x.is_cpu and x.dtype == conv.weight.dtype:
        return _Depthwise.apply(x, conv.weight)
    return _convolve(x, conv.weight, conv.stride[0])


def _convolve(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    image = x[:, None].permute(0, 3, 1, 2)  # the channels-last layout, which is the fast one
    groups, padding = x.shape[2] // weight.shape[1], (0, weight.shape[2] // 2)
    image = F.conv2d(image, weight[:, :, None], None, (1, stride), padding, 1, groups)
    return image.permute(0, 2, 3, 1).squeeze(1)


class _Depthwise(torch.autograd.Function):
    """On a CPU, torch's own gradient of this convolution takes ten times the forward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        reach = weight.shape[2] // 2
        shifted = F.pad(x, (0, 0, reach, reach)).unfold(1, x.shape[1], 1).mT
        by_tap = (shifted * gradient[:, None]).sum((0, 2))
        return _convolve(gradient.to(x.dtype), weight.flip(2)), by_tap.T[:, None]
