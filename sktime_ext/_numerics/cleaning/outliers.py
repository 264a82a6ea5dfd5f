"""The one rule for outliers, such as a code of -999 or a date in 1970.

It only says which values are far from all others. A caller leaves those out if nothing explains
them, and reports that with `report_outliers`.
"""

import numpy as np

from ..blocks import SAMPLE_ROWS

FEWEST_VALUES = 12  # fewer values do not show which are outliers
GAP = 4.0  # in ranges of the other values; under one lognormal sample in 50 has so wide a gap


def find_outliers(values: np.ndarray) -> np.ndarray:
    """Mark the values that are far from all others."""
    low, high = fences(values)
    return (values < low) | (values > high)


def fences(values: np.ndarray) -> tuple[float, float]:
    """Return the bounds beyond which a value is far from all others.

    The outer 1% at either end can be. Going outward, they are so from the first gap that is wider
    than `GAP` times the range of the values inside it, or more where they have a heavy tail.
    """
    n = len(values)
    if n < FEWEST_VALUES:
        return -np.inf, np.inf
    n_outer, tenth = 1 + n // 100, n // 10
    ordered = np.sort(values).astype(np.float64, copy=False)
    whole, middle = (ordered[-1 - k] - ordered[k] for k in (n_outer, tenth))
    if middle == 0:  # nearly all values are equal, so the others carry all the information
        return -np.inf, np.inf
    # The two ranges of a Gaussian are as 1.8 to 1. A heavier tail leaves wide gaps by itself.
    factor = GAP * max(1.0, whole / middle / 1.8) ** 1.5
    low, high = -ordered[n_outer::-1], ordered[-1 - n_outer :]
    return -_fence(low, whole, factor), _fence(high, whole, factor)


def find_large(sizes: np.ndarray) -> np.ndarray:
    """Mark the distances or durations that are far above all others, as measured from 0."""
    return find_outliers(np.r_[sizes, -sizes])[: len(sizes)] & (len(sizes) >= FEWEST_VALUES)


def find_outlying_rows(X: np.ndarray) -> np.ndarray:
    """Mark the rows that are far from all others in some column, whatever the columns' units."""
    sample = X[:: 1 + len(X) // SAMPLE_ROWS].astype(np.float64)
    low, median, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0)
    gains = 1 / np.where(high > low, high - low, np.inf)
    blocks = np.array_split(X, 1 + len(X) // SAMPLE_ROWS)
    return find_large(np.concatenate([(abs(rows - median) * gains).max(axis=1) for rows in blocks]))


def _fence(rising: np.ndarray, inner_range: float, factor: float) -> float:
    reach = rising + factor * (inner_range + rising - rising[0])
    jumps = np.flatnonzero(rising[1:] > reach[:-1])
    return float(reach[jumps[0]]) if len(jumps) else np.inf
