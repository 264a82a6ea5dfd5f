"""Random distortions of series, whose strength can follow the training error."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .dropout import Stochastic

# Standard deviations at full strength: of log speeds and gains, of shares of a case's length,
# and otherwise in units of the standardized channels.
_SPREAD = {
    "speed": 0.3,
    "fine_speed": 0.2,
    "ends": 0.07,
    "gain": 0.15,
    "envelope": 0.15,
    "drift": 0.1,
    "mixing": 0.2,
    "bands": 0.06,
    "level": 1.0,
    "tilt": 0.3,
    "floor": 1.5,
}
_QUIET, _HISS = 3.3, 0.2  # the lowest noise floor under a spectrogram's peak, and its grain
_MAX_MIXED_CHANNELS = 16  # up to a few sensors of three axes each
# More channels than that are separate measurements, in which a network can memorize any case.
# This share of them is zeroed at full strength.
_DROPPED_CHANNELS = 0.4
_STEERING_RATE = 0.01  # per step, so that the strength follows the last hundred or so


class Augmentation(Stochastic):
    """Warps time, and changes gains and levels, of standardized series in training.

    Parameters
    ----------
    n_channels : int
        Width of the input.
    n_levels : int
        Number of rows of `levels`.
    ordered : bool, default=False
        Whether neighboring channels are neighboring bands, whose axis may be stretched.

    Attributes
    ----------
    strength : Tensor of shape ()
        From 0, no change, to 1.
    limit : float
        The most strength that `steer` reaches.
    levels : Tensor of shape (n_levels, n_channels)
        Harmless offsets of the channels; each case gets a random combination of them.
    """

    strength: Tensor
    levels: Tensor

    def __init__(self, n_channels: int, n_levels: int, ordered: bool = False) -> None:
        super().__init__()
        self.ordered, self.limit = ordered, 1.0
        self.register_buffer("strength", torch.tensor(0.5))
        self.register_buffer("levels", torch.zeros(n_levels, n_channels))

    @torch.no_grad()
    def steer(self, error: Tensor, target: float) -> None:
        """Grow weaker while the training `error` is above `target`, and stronger while below.

        A distortion that erases the label leaves an error that no training removes.
        """
        self.strength.add_((1 - error / target).clamp(min=-2), alpha=_STEERING_RATE)
        self.strength.clamp_(0, self.limit)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Distort ``(n_cases, n_timepoints, n_channels)``; what follows `lengths` is undefined."""
        return self.distort(x, lengths)[0]

    @torch.no_grad()
    def distort(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the same, and the fractional place in the old case that each time point shows."""
        n_cases, n_timepoints, n_channels = x.shape
        # Some cases are barely changed, so that undistorted ones stay the most likely.
        size = 2 * self.strength * x.new_empty(n_cases, 1, 1).uniform_(generator=self.generator)

        def noise(name: str, *shape: int) -> Tensor:
            draws = x.new_empty(n_cases, *shape).normal_(0, _SPREAD[name], generator=self.generator)
            return draws * size

        last = (lengths - 1)[:, None]
        steps = torch.arange(n_timepoints, device=x.device)
        time = (steps / last.clamp(min=1)).clamp_(max=1)
        log_speed = _smooth(noise("speed", 1, 5), 12) + noise("fine_speed", 1, 12)
        warp = F.pad(log_speed.softmax(2).cumsum(2), (1, 0)).mT
        start, end = noise("ends", 2, 1).split(1, 1)
        warp = start + warp * (1 + end - start)
        places = _curve(warp, time)[..., 0].clamp_(0, 1) * last
        x = read_at(x, places)
        if self.ordered:
            bands = torch.arange(n_channels, device=x.device) * (1 + noise("bands", 1, 1)[:, 0])
            x = read_at(x.mT, bands.clamp_(0, n_channels - 1)).mT
            floor = x.mean(2, keepdim=True).amax(1, keepdim=True) - _QUIET
            floor = floor + noise("floor", 1, 1).abs()
            floor = floor + _smooth(noise("floor", 1, 4) / 4, n_channels)
            hiss = x.new_empty(x.shape[1:]).normal_(0, _HISS, generator=self.generator)
            x = x.lerp(torch.maximum(x, floor + hiss), (4 * size).clamp(max=1)) + _smooth(
                noise("tilt", 1, 8), n_channels
            )

        mean = ((steps <= last).to(x) / lengths[:, None])[:, None] @ x
        x = x - mean
        if 1 < n_channels <= _MAX_MIXED_CHANNELS:
            x = x + x @ noise("mixing", n_channels, n_channels) / n_channels**0.5
        n_curves = 1 if self.ordered else n_channels
        log_gain = noise("gain", 1, 1) + noise("envelope", 5, n_curves)
        level = mean + noise("level", 1, len(self.levels)) @ self.levels
        offset = level + noise("drift", 4, n_curves)
        x = torch.addcmul(_curve(offset, time), x, _curve(log_gain.exp(), time))
        if n_channels > _MAX_MIXED_CHANNELS and not self.ordered:
            chance = x.new_empty(n_cases, 1, n_channels).uniform_(generator=self.generator)
            x = x * (chance >= _DROPPED_CHANNELS * size)
        return x, places


def _smooth(knots: Tensor, size: int) -> Tensor:
    return F.interpolate(knots, size, mode="linear", align_corners=True)


def _curve(knots: Tensor, time: Tensor) -> Tensor:
    """Return at `time` in [0, 1] the broken line through evenly spaced `knots`."""
    return read_at(knots, time * (knots.shape[1] - 1))


def read_at(x: Tensor, positions: Tensor) -> Tensor:
    """Interpolate ``(n_cases, n_rows, width)`` at fractional rows ``(n_cases, n_positions)``."""
    n_cases, n_rows, width = x.shape
    first = torch.arange(0, n_cases * n_rows, n_rows, device=x.device)[:, None]
    rows = x.reshape(-1, width)
    below, above = (
        rows.index_select(0, (first + index.long()).flatten()).view(n_cases, -1, width)
        for index in (positions, positions.ceil())
    )
    return below.lerp_(above, positions.frac()[..., None].to(x))
