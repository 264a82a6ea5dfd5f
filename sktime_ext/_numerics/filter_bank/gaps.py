"""Gaps filled by interpolation, along the curve that the training cases share if there is one."""

import numpy as np

from ..kernels import inner, kernel

# The shared curve is used if it explains this much of the cases' curvature, as in spectra and
# daily profiles. Where cases are not aligned, their mean would only add noise.
_LEAST_EXPLAINED = 0.25


def fit_shared_curves(values: np.ndarray, bounds: np.ndarray, length: int) -> np.ndarray:
    """Return each channel's mean course over the first `length` time points, or 0 for none.

    The result is (n_channels, length), or (n_channels, 1) if no channel has such a curve.
    """
    cases = np.full((len(bounds) - 1, len(values), length), np.nan, np.float32)
    for case, start, end in zip(cases, bounds[:-1], bounds[1:], strict=True):
        case[:, : end - start] = values[:, start : min(end, start + length)]
    steps = np.diff(cases)
    bends = np.diff(steps)
    # The product of two halves' means estimates the square of the true mean without their noise.
    explained = (_mean_case(bends[::2]) * _mean_case(bends[1::2])).sum(axis=1)
    is_shared = explained > _LEAST_EXPLAINED * _mean_case(np.square(bends)).sum(axis=1)
    curves = np.zeros((len(values), length if is_shared.any() else 1))
    if is_shared.any():
        curves[is_shared, 1:] = np.cumsum(_mean_case(steps[:, is_shared]), axis=1)
    return curves


def _mean_case(cases: np.ndarray) -> np.ndarray:
    is_read = ~np.isnan(cases)
    return np.where(is_read, cases, 0).sum(axis=0) / np.maximum(is_read.sum(axis=0), 1)


@kernel
def fill_gaps(values: np.ndarray, bounds: np.ndarray, curves: np.ndarray) -> None:
    """Fill gaps in place, with a multiple of the shared curve and a line for what that leaves.

    A channel that a case never read becomes 0, the center of the training cases.
    """
    for channel in range(len(values)):
        for case in range(len(bounds) - 1):
            x = values[channel, bounds[case] : bounds[case + 1]]
            n_missing = 0
            for t in range(len(x)):
                n_missing += np.isnan(x[t])
            if n_missing:
                _fill_series(x, curves[channel])


@inner
def _at(curve: np.ndarray, t: int) -> float:
    return curve[min(t, len(curve) - 1)]


@inner
def _gain(x: np.ndarray, curve: np.ndarray) -> float:
    """Return the multiple of `curve` that best fits the steps from one reading to the next."""
    product = square = 0.0
    previous = -1
    for t in range(len(x)):
        if not np.isnan(x[t]):
            if previous >= 0:
                step = _at(curve, t) - _at(curve, previous)
                product += step * (x[t] - x[previous])
                square += step * step
            previous = t
    return max(product / square, 0.0) if square > 0 else 0.0


@inner
def _fill_series(x: np.ndarray, curve: np.ndarray) -> None:
    gain = _gain(x, curve)
    previous, before = -1, 0.0  # the last reading so far, and what the curve leaves of it
    for t in range(len(x)):
        if np.isnan(x[t]):
            continue
        after = x[t] - gain * _at(curve, t)
        before = before if previous >= 0 else after
        for gap in range(previous + 1, t):
            line = before + (after - before) * (gap - previous) / (t - previous)
            x[gap] = line + gain * _at(curve, gap)
        previous, before = t, after
    for gap in range(previous + 1, len(x)):
        x[gap] = before + gain * _at(curve, gap)
