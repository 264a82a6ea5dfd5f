"""Wild values, such as a sentinel of -999 or a date in 1970, which must not decide a fit."""

import numpy as np

_FEWEST_VALUES = 12  # with fewer there is no telling which are the odd ones


def fences(values: np.ndarray, reach: float) -> tuple[float, float]:
    """Return the bounds beyond which a value is wild.

    The outer 1% at either end may be wild. Going outward, they are so from the first gap that is
    wider than `reach` times the range of all the others. A heavy tail has no such gap.
    """
    n = len(values)
    if n < _FEWEST_VALUES:
        return -np.inf, np.inf
    k = 1 + n // 100
    ends = np.partition(values, [k, n - 1 - k])
    low, high = np.sort(ends[: k + 1])[::-1], np.sort(ends[n - 1 - k :])
    widest_gap = reach * (high[0] - low[0])
    if widest_gap == 0:  # nearly all values are the same, so the others are all that y has to say
        return -np.inf, np.inf
    return -_fence(-low, widest_gap), _fence(high, widest_gap)


def is_stray(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """Mark the values beyond `bounds`, if they are too few to be a pattern of their own."""
    beyond = (values < bounds[0]) | (values > bounds[1])
    return beyond & (beyond.sum() <= 2 + len(values) // 500)


def _fence(rising: np.ndarray, widest_gap: float) -> float:
    jumps = np.flatnonzero(np.diff(rising) > widest_gap)
    return float(rising[jumps[0]] + widest_gap) if len(jumps) else np.inf
