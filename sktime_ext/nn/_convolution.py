"""Convolution and normalization of ``(n_cases, n_frames, width)``, with no transposed copy."""

from torch import Tensor, nn
from torch.nn import functional as F


class FrameBatchNorm(nn.BatchNorm1d):
    """BatchNorm of packed frames. A lone frame has no variance, and gets the running one."""

    def forward(self, input: Tensor) -> Tensor:
        """Normalize ``(n_frames, width)``."""
        statistics = self.running_mean, self.running_var
        training = self.training and len(input) > 1
        momentum = self.momentum or 0.0
        return F.batch_norm(
            input, *statistics, self.weight, self.bias, training, momentum, self.eps
        )


def convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """Apply `conv`, which has no bias and pads by half its odd length, along the frames."""
    image = x[:, None].permute(0, 3, 1, 2)  # the channels-last layout, which is the fast one
    stride, padding = (1, conv.stride[0]), (0, conv.kernel_size[0] // 2)
    image = F.conv2d(image, conv.weight[:, :, None], None, stride, padding, 1, conv.groups)
    return image.permute(0, 2, 3, 1).squeeze(1)
