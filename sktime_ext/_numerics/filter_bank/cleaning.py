"""Cases put in a common unit, with outliers dropped and gaps filled.

`values` is always (n_channels, n_samples) in float64, with the cases laid end to end: case i is
``values[:, bounds[i]:bounds[i + 1]]``. NaN is a missing reading.
"""

from typing import NamedTuple

import numpy as np

from ..kernels import inner, kernel

# An outlier lies this many ranges outside both the typical training case and the rest of its own
# case. Real spikes, such as a cloudburst or an appliance that starts, stay within that.
_OUTLIER_RANGES = 10.0
# The share of a case's readings, on each side, that can be outliers.
_OUTLIER_SHARE = 0.05
# Fewer readings say too little about their own range.
_FEWEST_READINGS = 5
# In the common unit. Sums of such values stay far from the overflow of float32.
_LARGEST = 1e15


class Units(NamedTuple):
    """The common unit, in which a typical case spans -1 to 1, and the rule for outliers."""

    center: np.ndarray  # (n_channels,)
    scale: np.ndarray  # (n_channels,)
    outlier_ranges: float = _OUTLIER_RANGES
    outlier_share: float = _OUTLIER_SHARE
    fewest_readings: int = _FEWEST_READINGS

    @property
    def fence(self) -> float:
        """The size, in the common unit, past which a reading may be an outlier."""
        return 1 + 2 * self.outlier_ranges


def fit_units(values: np.ndarray, bounds: np.ndarray) -> Units:
    """Return units from medians over the cases, so that a few loud or faulty ones do not count."""
    lows = np.fmin.reduceat(values, bounds[:-1], axis=1)
    highs = np.fmax.reduceat(values, bounds[:-1], axis=1)
    center = _row_medians(lows / 2 + highs / 2, default=0.0)
    reach = np.maximum(highs - center[:, None], center[:, None] - lows)
    return Units(center, _row_medians(np.where(reach > 0, reach, np.nan), default=1.0))


def _row_medians(table: np.ndarray, default: float) -> np.ndarray:
    counts = (~np.isnan(table)).sum(axis=1)
    ordered = np.sort(table, axis=1)  # NaN goes last
    return np.where(counts > 0, ordered[np.arange(len(table)), counts // 2], default)


def rescale(values: np.ndarray, bounds: np.ndarray, units: Units) -> np.ndarray:
    """Put `values` in the common unit and turn outliers into NaN, in place.

    Returns each case's lowest and highest outlier as (n_cases, 2, n_channels), or 0 for none.
    """
    past_fence = _to_common_unit(values, bounds, units.center, units.scale, units.fence)
    outliers = np.zeros((len(bounds) - 1, 2, len(values)))
    for case, channel in np.argwhere(past_fence):
        series = values[channel, bounds[case] : bounds[case + 1]]
        outliers[case, :, channel] = _drop_outliers(series, units)
    return outliers


@kernel
def _to_common_unit(
    values: np.ndarray, bounds: np.ndarray, center: np.ndarray, scale: np.ndarray, fence: float
) -> np.ndarray:
    """Rescale in place, and return (n_cases, n_channels): whether a reading is past the fence."""
    past_fence = np.zeros((len(bounds) - 1, len(values)), np.bool_)
    for channel in range(len(values)):
        for case in range(len(bounds) - 1):
            x = values[channel, bounds[case] : bounds[case + 1]]
            n_past = 0
            for t in range(len(x)):
                value = (x[t] - center[channel]) / scale[channel]
                n_past += abs(value) > fence
                x[t] = np.copysign(_LARGEST, value) if abs(value) > _LARGEST else value
            past_fence[case, channel] = n_past > 0
    return past_fence


def _drop_outliers(x: np.ndarray, units: Units) -> tuple[float, float]:
    readings = np.sort(x[~np.isnan(x)])
    if len(readings) < units.fewest_readings:
        return 0.0, 0.0
    n_extreme = max(1, int(units.outlier_share * len(readings)))
    low, high = readings[n_extreme], readings[-1 - n_extreme]
    margin = units.outlier_ranges * max(high - low, 2.0)
    floor, ceiling = min(low - margin, -units.fence), max(high + margin, units.fence)
    x[(x < floor) | (x > ceiling)] = np.nan
    return readings[0] * (readings[0] < floor), readings[-1] * (readings[-1] > ceiling)


@kernel
def fill_gaps(values: np.ndarray, bounds: np.ndarray) -> None:
    """Fill gaps in place: with a line between readings, and with the nearest one at the ends.

    A channel that a case never read becomes 0, the center of the training cases.
    """
    for channel in range(len(values)):
        for case in range(len(bounds) - 1):
            _fill_series(values[channel, bounds[case] : bounds[case + 1]])


@inner
def _fill_series(x: np.ndarray) -> None:
    previous = -1  # the last reading so far
    for t in range(len(x)):
        if np.isnan(x[t]):
            continue
        if t > previous + 1:
            start = x[previous] if previous >= 0 else x[t]
            slope = (x[t] - start) / (t - previous)
            for gap in range(previous + 1, t):
                x[gap] = start + slope * (gap - previous)
        previous = t
    for gap in range(previous + 1, len(x)):
        x[gap] = x[previous] if previous >= 0 else 0.0
