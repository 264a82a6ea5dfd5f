"""Periods that need no target: quantiles of a spectrum, ladders and harmonics."""

from typing import Any

import numpy as np
from scipy.special import ndtri


def quantile_periods(spectrum: Any, n: int, length_scale: float) -> np.ndarray:
    """Return 2 pi / w, for the quantiles (k + 1/2) / n of |w| under a spectrum."""
    levels = (np.arange(n) + 0.5) / n
    if spectrum == "gaussian":
        quantiles = ndtri((1 + levels) / 2)
    elif spectrum == "cauchy":
        quantiles = np.tan(np.pi * levels / 2)
    else:  # any distribution: bisect P(|w| <= q) = level, inside the central interval of that mass
        low = np.zeros(n)
        quantiles = np.abs(spectrum.ppf([(1 - levels) / 2, (1 + levels) / 2])).max(axis=0)
        for _ in range(60):
            middle = (low + quantiles) / 2
            below = spectrum.cdf(middle) - spectrum.cdf(-middle) < levels
            low, quantiles = np.where(below, middle, low), np.where(below, quantiles, middle)
    return 2 * np.pi * length_scale / np.maximum(quantiles, 1e-100)


def span_and_gap(times: np.ndarray) -> tuple[float, float]:
    """Return the range of the times and the median gap between distinct ones; 1 for one time."""
    distinct = np.unique(times)
    if len(distinct) == 1:
        return 1.0, 1.0
    return float(distinct[-1] - distinct[0]), float(np.median(np.diff(distinct)))


def geometric_periods(times: np.ndarray, n: int) -> np.ndarray:
    """Return a ladder whose half-periods run from the span down to the resolution."""
    span, gap = span_and_gap(times)
    return 2 * np.geomspace(span, gap, n)


def harmonics(cycles: np.ndarray, n_harmonics: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct periods cycle / k, by rising k, and the index of each one's cycle."""
    periods = (cycles / np.arange(1, n_harmonics + 1)[:, None]).ravel()
    kept = first_of_each(periods)
    return periods[kept], kept % len(cycles)


def first_of_each(periods: np.ndarray) -> np.ndarray:
    """Return the rising indices that leave out every period equal to an earlier one."""
    if len(periods) == 0:
        return np.empty(0, np.intp)
    order = np.argsort(periods)
    starts = np.flatnonzero(np.r_[True, np.diff(np.log(periods[order])) > 1e-12])
    return np.sort(np.minimum.reduceat(order, starts))
