"""What the network reads of a series up to an origin: bounded numbers in the series' own unit."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..hippo.windows import DEVIATION, STEP, advance, empty_memory
from ..kernels import kernel
from .smoothing import Smoothed

_ORDER = 3  # a window's mean, slope and curvature
_N_LAGS = 6
_FAST, _SLOW = 0.25, 0.04  # the rates of the fading means
_UNIT_POINTS = 512  # that the unit is a mean of
_FEWEST_POINTS = 4  # to tell how much a series moves; with fewer, its size stands in
_LEAST_SIZE = 0.01  # in units; smaller errors are told apart no further


class Origins(NamedTuple):
    """The series as they stood at some origins."""

    features: np.ndarray  # (n_origins, n_features)
    units: np.ndarray  # the mean absolute change over a season; 0 for a series that never changed
    errors: np.ndarray  # the size of the error to expect one step ahead, in units


def describe_origins(
    smoothed: Smoothed, bounds: np.ndarray, origins: np.ndarray, seasons: np.ndarray, horizon: int
) -> Origins:
    """Return the features at rising `origins`. None reads anything after its origin."""
    y, errors = smoothed.values, smoothed.errors
    starts = bounds[:-1].repeat(np.diff(bounds))

    def fading(values: np.ndarray, rate: float) -> np.ndarray:
        return _fading_means(values, rate, bounds, origins)

    def since(is_marked: np.ndarray) -> np.ndarray:
        latest = np.maximum.accumulate(np.where(is_marked, np.arange(len(y)), starts))
        return np.log1p(np.minimum(origins - latest[origins], _UNIT_POINTS))

    by_season = [
        np.where(np.isnan(y), np.nan, _changes(smoothed.plain, bounds, lag))
        for lag in [1, *seasons]
    ]
    seasonal = by_season[min(1, len(seasons))]
    counts = np.cumsum(np.r_[0, ~np.isnan(y)])
    counts = np.minimum(counts[origins + 1] - counts[starts[origins]], _UNIT_POINTS)
    sizes = [fading(each, rate) for each in (abs(errors), abs(y)) for rate in (_FAST, _SLOW)]
    sizes.append(fading(np.where(y == 0, np.nan, abs(y)), _FAST))
    units = fading(abs(np.where(np.isnan(seasonal), by_season[0], seasonal)), 1 / _UNIT_POINTS)
    units += 0.1 * sizes[3] * np.maximum(_FEWEST_POINTS - counts, 0)
    divisors = np.where(units > 0, units, np.inf)

    largest = np.clip(np.log2(max(2 * seasons.max(initial=1), 8 * horizon)), 4, 9)
    windows, lags = _memories(
        smoothed.adjusted, bounds, origins, 2 ** np.arange(2, int(largest) + 1)
    )
    windows[:, :, 0] -= lags[:, :1]
    latest = np.maximum(origins[:, None] - np.arange(_N_LAGS), starts[origins, None])
    signed = [windows[:, :, :DEVIATION].reshape(len(origins), -1), np.diff(lags), errors[latest]]
    for season, each in zip(seasons, by_season[1:], strict=True):
        signed += [each[origins], fading(each, 2 / (season + 1))]
    positive = [windows[:, :, DEVIATION], windows[:, :, STEP], smoothed.least_errors, *sizes]
    features = [
        np.arcsinh(in_units(np.nan_to_num(np.column_stack(signed)), divisors)),
        np.log(in_units(np.column_stack(positive), divisors) + _LEAST_SIZE),
        fading(np.isnan(y) * 1.0, _FAST),
        np.log(counts),
        fading(np.where(np.isnan(y), np.nan, y == 0), _SLOW),
        since(abs(y) > 0),
    ]
    # A run of lucky forecasts does not make the next one certain.
    expected = np.where(counts < _FEWEST_POINTS, 1, 0.1 + 0.9 * sizes[1] / divisors)
    return Origins(np.column_stack(features).astype(np.float32), units, expected)


def recent_effects(
    plain: np.ndarray,
    added: np.ndarray,
    bounds: np.ndarray,
    origins: np.ndarray,
    units: np.ndarray,
    seasons: np.ndarray,
    rate: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fading means of y less its effects and of the effects, and the slope between them.

    A slope of 0.5 says that the effects have lately been half as large again as was fitted.
    """
    lag, scales = seasons[0] if len(seasons) else 1, np.where(units > 0, units, np.inf)
    rest, effect = _changes(plain, bounds, lag), _changes(added, bounds, lag)
    means = (
        _fading_means(each, rate, bounds, origins)
        for each in (plain, added, rest * effect, effect**2)
    )
    level, usual, products, squares = means
    return level, usual, products / (squares + 0.1 * scales**2)


def in_units(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the rows of `values` over their `units`, within float32's range."""
    return (values / units[:, None]).clip(-1e9, 1e9).astype(np.float32)


def _changes(values: np.ndarray, bounds: np.ndarray, lag: int) -> np.ndarray:
    """Return each value less the one `lag` cells before it in its series, or else NaN."""
    earlier = np.arange(len(values)) - lag
    is_within = earlier >= bounds[:-1].repeat(np.diff(bounds))
    return np.where(is_within, values - values.take(earlier, mode="clip"), np.nan)


def _memories(
    y: np.ndarray, bounds: np.ndarray, origins: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the LegT windows that end at each origin, and its latest values, less the first."""
    windows = np.empty((len(origins), len(sizes), _ORDER - DEVIATION))
    lags = np.empty((len(origins), _N_LAGS + 1))
    for start, (a, b) in zip(bounds[:-1], pairwise(np.searchsorted(origins, bounds)), strict=True):
        if a == b:
            continue
        start += np.isnan(y[start : origins[a] + 1]).argmin()
        values, points = y[start : origins[b - 1] + 1] - y[start], origins[a:b] - start
        # A power of two brings any size into the range of float32, and changes no digit.
        scale = 2.0 ** np.frexp(abs(values).max())[1]
        memory = empty_memory(1, _ORDER, sizes[-1])
        found = advance(memory, (values / scale).astype(np.float32)[None], sizes, points)
        windows[a:b] = found[0].transpose(2, 0, 1)
        windows[a:b] *= scale
        lags[a:b] = values[np.maximum(points[:, None] - np.arange(_N_LAGS + 1), 0)]
    return windows, lags


@kernel
def _fading_means(
    values: np.ndarray, rate: float, bounds: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    """Return at each origin the fading mean of its series' values that are not NaN, or else 0."""
    out, origin = np.empty(len(origins)), 0
    for series in range(len(bounds) - 1):
        mean, n = 0.0, 0
        for cell in range(bounds[series], bounds[series + 1]):
            if not np.isnan(values[cell]):
                n += 1
                mean += max(1 / n, rate) * (values[cell] - mean)
            if origin < len(origins) and origins[origin] == cell:
                out[origin], origin = mean, origin + 1
    return out
