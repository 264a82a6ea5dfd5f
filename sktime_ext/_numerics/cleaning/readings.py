"""Cases in a common unit, and the limits at which a model's view of them saturates.

Here and in the filter bank, `values` is (n_channels, n_samples) in float64, with the cases laid end
to end: case i is ``values[:, bounds[i]:bounds[i + 1]]``. NaN is a missing reading. Each channel is
treated by itself, and what a limit holds back is returned, to become a feature.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels import kernel
from .outliers import FEWEST_VALUES

LARGEST = 1e15  # in the common unit; sums of such values stay far from float32's overflow
RESOLUTION = 1e-5  # in that unit; a smaller difference is rounding, which no model may magnify
FEW_CASES = 64  # enough to measure a quartile over cases
_OUTER_CASES = 0.01  # the share, at each end, that does not count toward a range


class Units(NamedTuple):
    """The common unit, in which a typical case spans -1 to 1, and the limit on single readings.

    A channel's body is the range of its readings in one case, without the outer few. A reading
    saturates once it is outside the body by both `margin` and `n_bodies` times the body's width.
    """

    center: np.ndarray  # (n_channels,)
    scale: np.ndarray  # (n_channels,)
    margin: np.ndarray  # (n_channels,), in the common unit
    n_bodies: float = 1.0  # five deviations of Gaussian noise
    outer_share: float = 0.05  # of the readings, at each end


class Ranges(NamedTuple):
    """The levels and sizes of the training cases, each as (2, n_channels), in the common unit."""

    level: np.ndarray
    size: np.ndarray


def fit_units(values: np.ndarray, bounds: np.ndarray) -> Units:
    """Return units from medians over cases in random order, so that no faulty case counts."""
    lows = np.fmin.reduceat(values, bounds[:-1], axis=1).T
    highs = np.fmax.reduceat(values, bounds[:-1], axis=1).T
    center = quantile(lows / 2 + highs / 2, 0.5)
    scale = quantile(_positive(np.maximum(highs - center, center - lows)), 0.5, default=1.0)
    units = Units(center, scale, np.ones(len(values)))
    few = bounds[: FEW_CASES + 1]
    if np.ptp(np.diff(few)) == 0:  # all at once
        rows = values[:, : few[-1]].reshape(-1, few[1])
        low, high = _body(rows, units.outer_share).reshape(2, len(values), -1).mT
    else:
        low, high = np.stack(
            [_body(values[:, a:b], units.outer_share) for a, b in pairwise(few)], 1
        )
    peaks = np.maximum(highs[: len(high)] - high, low - lows[: len(low)]) / scale
    # Four times a high peak leaves room for a heavy tail, as of rainfall. A code may be in a fifth
    # of the cases, as one reading is in many overlapping windows.
    return units._replace(margin=4 * quantile(_positive(peaks), 0.75, default=1.0))


def to_common_unit(values: np.ndarray, bounds: np.ndarray, units: Units) -> np.ndarray:
    """Rescale `values` and saturate single readings, in place.

    Returns how far the lowest and highest readings were past their limit, or 0, as
    (n_cases, 2, n_channels).
    """
    has_peak = _rescale(values, bounds, *units[:3], units.outer_share)
    excess = np.zeros((len(bounds) - 1, 2, len(values)))
    for case, channel in np.argwhere(has_peak):
        x = values[channel, bounds[case] : bounds[case + 1]]
        (low,), (high,) = _body(x[None], units.outer_share)
        margin = max(units.margin[channel], units.n_bodies * (high - low))
        saturated = x.clip(low - margin, high + margin)
        excess[case, :, channel] = np.nanmin(x - saturated), np.nanmax(x - saturated)
        x[:] = saturated
    return excess


@kernel
def _rescale(
    values: np.ndarray,
    bounds: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    margin: np.ndarray,
    outer_share: float,
) -> np.ndarray:
    """Rescale in place, and mark the (case, channel) whose extremes are `margin` from the body."""
    has_peak = np.zeros((len(bounds) - 1, len(values)), np.bool_)
    for channel in range(len(values)):
        for case in range(len(bounds) - 1):
            x = values[channel, bounds[case] : bounds[case + 1]]
            low, high = np.inf, -np.inf
            for t in range(len(x)):
                value = (x[t] - center[channel]) / scale[channel]
                x[t] = np.copysign(LARGEST, value) if abs(value) > LARGEST else value
                low, high = x[t] if x[t] < low else low, x[t] if x[t] > high else high
            n_low = n_high = 0
            for t in range(len(x)):
                n_low += x[t] < low + margin[channel]
                n_high += x[t] > high - margin[channel]
            is_wide = high - low > margin[channel]
            has_peak[case, channel] = is_wide and min(n_low, n_high) <= max(1, outer_share * len(x))
    return has_peak


def _body(case: np.ndarray, outer_share: float) -> np.ndarray:
    """Return the low and the high end of each channel's body, as (2, n_channels)."""
    ordered, last = np.sort(case, axis=1), (~np.isnan(case)).sum(axis=1) - 1  # NaN goes last
    n_outer = np.minimum(np.maximum(outer_share * (last + 1), 1), last // 2).astype(int)
    return ordered[np.arange(len(case)), np.array([n_outer, last - n_outer])]


@kernel
def levels_and_sizes(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the means and the deviations as (2, n_cases, n_channels); NaN if never read."""
    out = np.empty((2, len(bounds) - 1, len(values)))
    for channel in range(len(values)):
        for case in range(len(bounds) - 1):
            first, count, total, squares = np.nan, 0, 0.0, 0.0
            for value in values[channel, bounds[case] : bounds[case + 1]]:
                if not np.isnan(value):
                    first = value if count == 0 else first  # so that a constant stays exact
                    count, total = count + 1, total + (value - first)
                    squares += (value - first) ** 2
            out[0, case, channel] = first + total / count
            out[1, case, channel] = np.sqrt(abs(squares / count - (total / count) ** 2))
    return out


def fit_ranges(means: np.ndarray, deviations: np.ndarray) -> Ranges:
    """Return the ranges of these (n_cases, n_channels) statistics, which are NaN if never read."""
    level = trimmed_range(means, _OUTER_CASES)
    smallest, largest = trimmed_range(np.log(_positive(deviations)), _OUTER_CASES)
    # Each range is widened by half, since new cases spread further than the trimmed sample.
    widen = np.array([[1.25, -0.25], [-0.25, 1.25]])
    size = np.exp(widen @ [smallest, largest])
    # Where many cases are flat, one that barely moves is like them and is not magnified.
    size[0, trimmed_range(deviations, _OUTER_CASES)[0] == 0] = 0
    return Ranges(widen @ level, size)


def bound_cases(
    values: np.ndarray, bounds: np.ndarray, moments: np.ndarray, to: Ranges
) -> np.ndarray:
    """Saturate each channel's level and size at the training range, in place. Its shape stays.

    `moments` come from `levels_and_sizes`. Returns the shift of each level and the log of each
    gain, mostly 0, as (2, n_cases, n_channels).
    """
    means, deviations = moments
    gains = np.nan_to_num(deviations.clip(*to.size) / _positive(deviations), nan=1.0)
    shifts = np.nan_to_num(means.clip(*to.level) - means)
    for case in np.flatnonzero(((gains != 1) | (shifts != 0)).any(axis=1)):
        x, mean = values[:, bounds[case] : bounds[case + 1]], np.nan_to_num(means[case, :, None])
        x += (x - mean) * (gains[case, :, None] - 1) + shifts[case, :, None]
    return np.array([shifts, np.log(gains)])


def trimmed_range(table: np.ndarray, share: float) -> np.ndarray:
    """Return each column's range without this `share` of its rows, or one row, at each end."""
    outer = max(share, 1 / (len(table) - 1)) if len(table) >= FEWEST_VALUES else 0.0
    return np.array([quantile(table, outer), quantile(table, 1 - outer)])


def quantile(table: np.ndarray, q: float, default: float = 0.0) -> np.ndarray:
    """Return each column's nearest value to a quantile without its NaN, or else `default`."""
    ordered, count = np.sort(table, axis=0), (~np.isnan(table)).sum(axis=0)
    place = (q * np.maximum(count - 1, 0) + 0.5).astype(int)
    return np.where(count > 0, ordered[place, np.arange(len(place))], default)


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)
