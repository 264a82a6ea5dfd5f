"""Summaries of each channel of a case: its level, size, ends, gaps and HiPPO-LegS coefficients.

Pooled filters say what shapes occur. These say where, and at what level, which is most of what
sparse records and static attributes hold.
"""

import numpy as np

from ..kernels import inner, kernel

# Of the readings that exist. Those up to "max" are NaN for a channel that was never read.
READINGS = (
    *("mean", "last", "deviation", "change", "recent", "trend", "first", "min", "max"),
    *("share_read", "last_read", "first_read", "mean_time_read"),
)
_N_READINGS = len(READINGS)
_N_OF_VALUES = READINGS.index("share_read")
# "recent" is a mean whose weights fall by e over this share of the case.
RECENT_SHARE = 0.25


@kernel
def summarize_readings(values: np.ndarray, bounds: np.ndarray, recent_share: float) -> np.ndarray:
    """Return the `READINGS` of cases with gaps, as (n_cases, n_summaries, n_channels)."""
    out = np.empty((len(bounds) - 1, _N_READINGS, len(values)))
    for case in range(len(bounds) - 1):
        for channel in range(len(values)):
            x = values[channel, bounds[case] : bounds[case + 1]]
            _summarize(x, recent_share, out[case, :, channel])
    return out


@inner
def _summarize(x: np.ndarray, recent_share: float, out: np.ndarray) -> None:
    count, first, last = 0, len(x), -1
    total = total_time = change = recent = recent_weight = 0.0
    low, high = np.inf, -np.inf
    weight, growth = 1.0, np.exp(1 / (recent_share * len(x)))
    for t in range(len(x)):
        weight *= growth
        if np.isnan(x[t]):
            continue
        first = min(first, t)
        change += abs(x[t] - x[last]) if count else 0.0
        count, last = count + 1, t
        # From the first reading, so that a constant has no deviation from rounding.
        total += x[t] - x[first]
        recent += weight * (x[t] - x[first])
        recent_weight += weight
        total_time += t + 0.5
        low, high = min(low, x[t]), max(high, x[t])
    mean_time = total_time / count if count else len(x) / 2
    for index, samples in enumerate((1.0 * count, last + 1.0, 1.0 * first, mean_time)):
        out[_N_OF_VALUES + index] = samples / len(x)
    if count == 0:
        for index in range(_N_OF_VALUES):
            out[index] = np.nan
        return
    mean = x[first] + total / count
    squares = covariance = 0.0
    for t in range(first, last + 1):
        if not np.isnan(x[t]):
            squares += (x[t] - mean) ** 2
            covariance += (x[t] - mean) * (t + 0.5 - mean_time)
    deviation, trend = np.sqrt(squares / count), covariance / (count * len(x))
    recent = x[first] + recent / recent_weight
    change /= max(count - 1, 1)
    for index, value in enumerate(
        (mean, x[last], deviation, change, recent, trend, x[first], low, high)
    ):
        out[index] = value


@kernel
def cell_means(values: np.ndarray, bounds: np.ndarray, n_cells: int) -> np.ndarray:
    """Return cases without gaps averaged over equal cells, as (n_cases, n_channels, n_cells)."""
    out = np.empty((len(bounds) - 1, len(values), n_cells))
    for case in range(len(bounds) - 1):
        for channel in range(len(values)):
            x = values[channel, bounds[case] : bounds[case + 1]]
            for cell in range(n_cells):
                start, end = cell * len(x) / n_cells, (cell + 1) * len(x) / n_cells
                out[case, channel, cell] = _mean_between(x, start, end)
    return out


def legs_coefficients(values: np.ndarray, bounds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (n_cases, order, n_channels) for cases without gaps; `weights` is (n_cells, order).

    Each case is first averaged over equal cells, so the cost per sample does not grow with order.
    """
    # Unlike with BLAS, no digit depends on the other cases.
    return np.einsum("nck,ko->noc", cell_means(values, bounds, len(weights)), weights)


@inner
def _mean_between(x: np.ndarray, start: float, end: float) -> float:
    """Return the mean over an interval of time, where sample t lasts from t to t + 1."""
    total = 0.0
    for t in range(int(start), min(int(np.ceil(end)), len(x))):
        total += x[t] * (min(t + 1.0, end) - max(1.0 * t, start))
    return total / (end - start)
