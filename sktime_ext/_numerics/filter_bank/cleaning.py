"""Cases put in a common unit, without outlying readings and at a size that training has seen.

Here and in the sibling modules, `values` is (n_channels, n_samples) in float64, with the cases laid
end to end: case i is ``values[:, bounds[i]:bounds[i + 1]]``. NaN is a missing reading.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels import kernel

# Training cases are odd if they are at most this share of all, and this many times larger than the
# next. A heavy tail, as of rainfall, has no such gap.
_ODD_SHARE, _ODD_GAP = 0.02, 5.0
# A code for "no reading", such as -9999, may be in many more cases. It is not ordinary for that.
_LARGEST_REACH = 20.0
# Among fewer cases, one may well be a class of its own.
_FEWEST_CASES = 10
# In the common unit. Sums of such values stay far from the overflow of float32.
_LARGEST = 1e15


class Units(NamedTuple):
    """The common unit, in which a typical case spans -1 to 1, and the rule for outliers."""

    center: np.ndarray  # (n_channels,)
    scale: np.ndarray  # (n_channels,)
    reach: np.ndarray  # (n_channels,), the largest ordinary reading in the common unit
    # An outlier is this many times past `reach`, and this many ranges outside its own case.
    outlier_factor: float = 4.0
    # The share of a case's readings, on each side, that can be outliers.
    outlier_share: float = 0.05
    # Fewer readings say too little about their own range.
    fewest_readings: int = 5


class Sizes(NamedTuple):
    """The range of the ordinary training cases' sizes and levels, in the common unit."""

    size_range: np.ndarray  # (2,), of the root mean square of the channels' deviations
    level_range: np.ndarray  # (2, n_channels), of the channels' means
    # A case may be this many times past the range of sizes, so that a model can extrapolate.
    slack: float = 2.0


def fit_units(values: np.ndarray, bounds: np.ndarray) -> Units:
    """Return units from medians over the cases, so that a few loud or faulty ones do not count."""
    lows = np.fmin.reduceat(values, bounds[:-1], axis=1)
    highs = np.fmax.reduceat(values, bounds[:-1], axis=1)
    center, scale, reach = np.zeros(len(values)), np.ones(len(values)), np.ones(len(values))
    for channel, (low, high) in enumerate(zip(lows, highs, strict=True)):
        middles = np.sort((low / 2 + high / 2)[~np.isnan(low)])
        center[channel] = middles[len(middles) // 2] if len(middles) else 0.0
        reaches = np.maximum(high - center[channel], center[channel] - low)
        reaches = np.sort(reaches[reaches > 0])
        if len(reaches):
            scale[channel] = reaches[len(reaches) // 2]
            reach[channel] = min(_without_odd(reaches)[-1] / scale[channel], _LARGEST_REACH)
    return Units(center, scale, reach)


def _without_odd(ordered: np.ndarray) -> np.ndarray:
    """Return rising positive values without the few last ones that lie past a wide gap."""
    if len(ordered) < _FEWEST_CASES:
        return ordered
    first = len(ordered) - math.ceil(_ODD_SHARE * len(ordered))
    jumps = np.flatnonzero(ordered[first:] / _ODD_GAP > ordered[first - 1 : -1])
    return ordered[: first + jumps[0]] if len(jumps) else ordered


def rescale(values: np.ndarray, bounds: np.ndarray, units: Units) -> np.ndarray:
    """Put `values` in the common unit and turn outliers into NaN, in place.

    Returns each case's lowest and highest outlier as (n_cases, 2, n_channels), or 0 for none.
    """
    fences = units.outlier_factor * units.reach
    past_fence = _to_common_unit(values, bounds, units.center, units.scale, fences)
    outliers = np.zeros((len(bounds) - 1, 2, len(values)))
    for case, channel in np.argwhere(past_fence):
        series = values[channel, bounds[case] : bounds[case + 1]]
        outliers[case, :, channel] = _drop_outliers(series, fences[channel], units)
    return outliers


@kernel
def _to_common_unit(
    values: np.ndarray,
    bounds: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    fences: np.ndarray,
) -> np.ndarray:
    """Rescale in place, and return (n_cases, n_channels): whether a reading is past its fence."""
    past_fence = np.zeros((len(bounds) - 1, len(values)), np.bool_)
    for channel in range(len(values)):
        origin, unit, fence = center[channel], scale[channel], fences[channel]
        for case in range(len(bounds) - 1):
            x = values[channel, bounds[case] : bounds[case + 1]]
            n_past = 0
            for t in range(len(x)):
                value = (x[t] - origin) / unit
                n_past += abs(value) > fence
                x[t] = np.copysign(_LARGEST, value) if abs(value) > _LARGEST else value
            past_fence[case, channel] = n_past > 0
    return past_fence


def _drop_outliers(x: np.ndarray, fence: float, units: Units) -> tuple[float, float]:
    readings = np.sort(x[~np.isnan(x)])
    if len(readings) < units.fewest_readings:
        return 0.0, 0.0
    n_extreme = max(1, int(units.outlier_share * len(readings)))
    low, high = readings[n_extreme], readings[-1 - n_extreme]
    margin = units.outlier_factor * (high - low)
    floor, ceiling = min(low - margin, -fence), max(high + margin, fence)
    x[(x < floor) | (x > ceiling)] = np.nan
    return readings[0] * (readings[0] < floor), readings[-1] * (readings[-1] > ceiling)


def fit_sizes(means: np.ndarray, deviations: np.ndarray) -> Sizes:
    """Return the ranges, from (n_cases, n_channels) statistics that are NaN where none was read."""
    sizes = _case_sizes(deviations)
    positive = np.sort(sizes[sizes > 0])
    if len(positive) == 0:
        return Sizes(np.array([0.0, np.inf]), np.zeros((2, means.shape[1])))
    largest = _without_odd(positive)[-1]
    smallest = positive[-len(_without_odd(1 / positive[::-1]))]
    levels = means[(sizes >= smallest) & (sizes <= largest)]
    level_range = np.nan_to_num([np.fmin.reduce(levels), np.fmax.reduce(levels)])
    # Where many cases are flat, one that barely moves is like them and must not be magnified.
    many_flat = len(positive) < (1 - _ODD_SHARE) * len(sizes)
    return Sizes(np.array([0.0 if many_flat else smallest, largest]), level_range)


def resize(
    values: np.ndarray, bounds: np.ndarray, means: np.ndarray, deviations: np.ndarray, sizes: Sizes
) -> np.ndarray:
    """Bring far louder and quieter cases to the nearest ordinary size and level, in place.

    Their shape then decides what is predicted. Returns the log of each case's gain, mostly 0.
    """
    size = _case_sizes(deviations)
    has_size = size > 0
    wanted = np.zeros(len(size))
    wanted[has_size] = np.log(np.clip(size[has_size], *sizes.size_range) / size[has_size])
    # The correction sets in at `slack` and is whole at its square, so that it has no jump.
    strengths = np.clip(abs(wanted) / np.log(sizes.slack) - 1, 0, 1)
    log_gains = strengths * wanted
    for case in np.flatnonzero(strengths):
        mean = means[case]
        level = mean + strengths[case] * (np.clip(mean, *sizes.level_range) - mean)
        x = values[:, bounds[case] : bounds[case + 1]]
        x[:] = (x - mean[:, None]) * np.exp(log_gains[case]) + level[:, None]
    return log_gains


def _case_sizes(deviations: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(np.nan_to_num(deviations)).mean(axis=1))
