"""A season that no calendar gives, found in the series themselves."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import detrend

_FEWEST_CYCLES = 3
_LEAST_RISE = 0.3  # of the correlation, from the trough before a season to its peak
_NEARLY = 0.9  # a season's multiples rise as far as it does, give or take noise


def find_season(series: Sequence[np.ndarray], known: Sequence[int], longest: int) -> list[int]:
    """Return the lag at which the series repeat, if there is one and no `known` season has it."""
    n = max(map(len, series))
    longest = min(longest, n // _FEWEST_CYCLES)
    if longest < 3:
        return []
    sums, counts = np.zeros(longest + 2), np.zeros(longest + 2)
    for y in series:
        is_read = ~np.isnan(y)
        if is_read.sum() < 2 * _FEWEST_CYCLES or np.ptp(y[is_read]) == 0:
            continue
        rest = np.interp(np.arange(len(y)), np.flatnonzero(is_read), y[is_read])
        rest = detrend(rest / abs(rest).max()) * is_read
        if rest.std() > 1e-9:
            sums += _correlate(rest / rest[is_read].std(), n)[: longest + 2]
            counts += _correlate(is_read, n)[: longest + 2]
    correlations = sums / np.maximum(counts, 1)
    # What a wandering level adds falls with the lag, so the rise from the last trough is counted.
    lags = np.arange(2, longest + 1)
    troughs = np.array([correlations[lag // 2 : lag].min() for lag in lags])
    rises = np.minimum(correlations[lags] - troughs, 2 * correlations[lags])
    is_peak = correlations[lags] >= np.maximum(correlations[lags - 1], correlations[lags + 1])
    rises = np.where(is_peak & (rises > _LEAST_RISE + 3 / np.sqrt(counts[lags].clip(1))), rises, 0)
    lag = int(lags[(rises >= _NEARLY * rises.max()).argmax()])
    is_known = any(min(season % lag, lag % season, -lag % season) <= lag // 50 for season in known)
    return [lag] if rises.any() and not is_known else []


def _correlate(values: np.ndarray, n: int) -> np.ndarray:
    return np.fft.irfft(abs(np.fft.rfft(values, 2 * n)) ** 2)
