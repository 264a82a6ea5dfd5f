"""Periods that need no target: quantiles of a spectrum, ladders and harmonics."""

from typing import Any

import numpy as np
from scipy.special import ndtri

DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY

# A cycle, the rank of its first harmonic, the rank that each further one adds, and the most taken.
# A week's harmonics are cheap: they are how the shape of the day can differ between weekdays.
_CALENDAR = [
    (DAY, 1.0, 1.0, np.inf),
    (WEEK, 1.1, 0.4, np.inf),
    (YEAR, 1.2, 2.5, 12),
    (3600.0, 6.0, 6.0, np.inf),
    (60.0, 12.0, 12.0, np.inf),
    (1.0, 24.0, 24.0, np.inf),
]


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


def is_calendar_cycle(seconds: np.ndarray) -> np.ndarray:
    """Mark whole numbers of days or of months, and whole fractions of a day."""
    ratios = np.array([seconds / DAY, DAY / seconds, seconds / (YEAR / 12)])
    return np.asarray(np.isclose(ratios, np.rint(ratios), rtol=1e-9, atol=0).any(axis=0))


def calendar_periods(wall: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `n` calendar harmonics in seconds, and a mask of those that the times can show.

    These come first: the times span their cycle and take enough distinct phases in it.
    """
    span = np.ptp(wall)
    periods, ranks, shown = [], [], []
    for cycle, first, step, most in _CALENDAR:
        k = np.arange(1, min(n, most) + 1)
        n_phases = len(np.unique(np.round(wall % cycle, 6))) if span >= 0.9 * cycle else 0
        periods.append(cycle / k)
        shown.append(2 * k <= n_phases)
        # A part of a year would pass for a trend, and then turn round.
        ranks.append(
            np.where(shown[-1], 0, np.inf if cycle == YEAR else 1e9) + first + step * (k - 1)
        )
    order = np.argsort(np.concatenate(ranks), kind="stable")
    order = order[first_of_each(np.concatenate(periods)[order])[:n]]
    return np.concatenate(periods)[order], np.concatenate(shown)[order]


def first_of_each(periods: np.ndarray) -> np.ndarray:
    """Return the rising indices that leave out every period equal to an earlier one."""
    order = np.argsort(periods)
    starts = np.flatnonzero(np.r_[True, np.diff(np.log(periods[order])) > 1e-12])
    return np.sort(np.minimum.reduceat(order, starts))
