"""Training-time randomness that can be kept off torch's global generator."""

import torch
from torch import Tensor, nn


class Stochastic(nn.Module):
    """A module that draws from its `generator`, or from torch's global one while that is None."""

    generator: torch.Generator | None = None


def set_generator(module: nn.Module, generator: torch.Generator | None) -> None:
    """Make every `Stochastic` part of `module` draw from `generator`."""
    for part in module.modules():
        if isinstance(part, Stochastic):
            part.generator = generator


class Dropout(Stochastic):
    """Dropout whose mask takes eight units from each random number.

    On a CPU the ordinary mask, one number a unit, costs more than the layer that it follows.

    Parameters
    ----------
    p : float
        The share of units to drop, rounded to a multiple of 1/256.
    """

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        """Zero random units of `x` in training, and scale the others to keep the mean."""
        dropped = min(round(256 * self.p), 255)
        if not self.training or dropped == 0:
            return x
        words = x.new_empty(-(-x.numel() // 8), dtype=torch.int64)
        words.random_(-(2**63), None, generator=self.generator)
        units = words.view(torch.uint8)[: x.numel()].view(x.shape)
        # Clamping stays in bytes, which is several times faster than comparing to booleans.
        keep = units.clamp_(dropped - 1, dropped).sub_(dropped - 1)
        return x * keep.to(x.dtype).mul_(256 / (256 - dropped))

    def extra_repr(self) -> str:
        """Show the rate."""
        return f"p={self.p}"
