"""Gaps filled by interpolation, or from a like stretch of the same case.

Interpolation follows the curve that the training cases share, if there is one. But it is smoother
than a noisy series and blind to a fast oscillation, and the filters would take that for a feature.
Such a series gets copies of its own readings instead (hot-deck imputation).
"""

from typing import NamedTuple

import numpy as np

from ..kernels import inner, kernel

# The shared curve is used if it explains this much of the cases' curvature, as in spectra and
# daily profiles. Where cases are not aligned, their mean would only add noise.
_LEAST_EXPLAINED = 0.25
# Stretches that match equally well, up to rounding, must rank the same in any unit.
_TIE = 1e-9


class Copying(NamedTuple):
    """When a gap is copied from a like stretch. A model saves these with its other state."""

    # A shorter series has too few stretches to choose from, and a longer gap is seldom matched by
    # a stretch that has no gap itself.
    shortest_case: int = 64
    longest_gap: int = 8
    # Stretches are compared on `context` samples on each side of the gap, and sought up to `reach`
    # away. Accuracy is the same from 4 to 6 samples, and from 64 to 128.
    context: int = 4
    reach: int = 128
    # Both fills are tried on about `n_trials` known readings. In pure noise, a copy is root 2 times
    # as far off as the mean, and it is still the better fill.
    n_trials: int = 256
    tolerated_error: float = 1.5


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


def interpolate_gaps(values: np.ndarray, bounds: np.ndarray) -> None:
    """Fill gaps in place with lines alone, which are flat beyond the first and last reading."""
    fill_gaps(values, bounds, np.zeros((len(values), 1)), Copying(shortest_case=values.size + 1))


@kernel
def hold_readings(values: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """Return `values` with the last reading in each gap, for a model that cannot wait for the next.

    `latest` holds the readings before these; where that is NaN, a gap gets 0.
    """
    held = np.empty_like(values)
    for channel in range(len(values)):
        reading = 0 if np.isnan(latest[channel]) else latest[channel]
        for t in range(values.shape[1]):
            reading = reading if np.isnan(values[channel, t]) else values[channel, t]
            held[channel, t] = reading
    return held


def last_readings(values: np.ndarray) -> np.ndarray:
    """Return each channel's last reading as (n_channels, 1), or NaN if it has none."""
    out = np.full((len(values), 1), np.nan)
    for channel, row in enumerate(values):
        size = 1
        while size < 2 * len(row) and np.isnan(out[channel, 0]):  # gaps are seldom long
            readings = row[-size:][~np.isnan(row[-size:])]
            out[channel], size = readings[-1] if len(readings) else np.nan, 2 * size
    return out


def fill_gaps(values: np.ndarray, bounds: np.ndarray, curves: np.ndarray, rule: Copying) -> None:
    """Fill gaps in place. A channel that a case never read becomes 0, the training center."""
    if np.isnan(values).any():  # which spares data without gaps the kernel's compilation
        _fill_cases(values, bounds, curves, rule)


@kernel
def _fill_cases(values: np.ndarray, bounds: np.ndarray, curves: np.ndarray, rule: Copying) -> None:
    given = np.empty(values.shape[1])
    for channel in range(len(values)):
        for case in range(len(bounds) - 1):
            x, curve = values[channel, bounds[case] : bounds[case + 1]], curves[channel]
            read, n_missing = given[: len(x)], 0
            for t in range(len(x)):
                read[t] = x[t]
                n_missing += np.isnan(x[t])
            if n_missing:
                gain = _gain(x, curve)
                _interpolate(x, curve, gain)
                if len(x) >= rule.shortest_case and _copies_suit(read, x, curve, gain, rule):
                    _copy_stretches(read, x, rule)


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
def _interpolate(x: np.ndarray, curve: np.ndarray, gain: float) -> None:
    """Fill with `gain` times the curve, and a line for what that leaves."""
    previous, before = -1, 0.0  # the last reading so far, and its residual from the curve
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


@inner
def _copies_suit(
    read: np.ndarray, filled: np.ndarray, curve: np.ndarray, gain: float, rule: Copying
) -> bool:
    """Say whether copies would restore known readings nearly as well as interpolation."""
    line_error = copy_error = 0.0
    # An odd step visits both phases of an alternating signal.
    odd_step = max(1, len(read) // rule.n_trials) | 1
    for t in range(1, len(read) - 1, odd_step):
        bend = _bend(read, t)
        if np.isnan(bend):
            continue
        shift = _best_match(read, filled, t - 1, t + 1, rule)
        if shift == 0:
            return False
        line_error += abs(bend - gain * (2 * _at(curve, t) - _at(curve, t - 1) - _at(curve, t + 1)))
        copy_error += abs(bend - _bend(read, t + shift))
    return copy_error < rule.tolerated_error * line_error


@inner
def _bend(x: np.ndarray, t: int) -> float:
    return 2 * x[t] - x[t - 1] - x[t + 1]


@inner
def _copy_stretches(read: np.ndarray, filled: np.ndarray, rule: Copying) -> None:
    """Replace each short gap by its best match, tilted to meet the readings at both ends."""
    start = -1
    for end in range(len(read)):
        if np.isnan(read[end]):
            continue
        is_short_gap = start >= 0 and 0 < end - start - 1 <= rule.longest_gap
        shift = _best_match(read, filled, start, end, rule) if is_short_gap else 0
        if shift:
            before, after = read[start] - read[start + shift], read[end] - read[end + shift]
            for t in range(start + 1, end):
                tilt = before + (after - before) * (t - start) / (end - start)
                filled[t] = read[t + shift] + tilt
        start = end


@inner
def _best_match(read: np.ndarray, filled: np.ndarray, start: int, end: int, rule: Copying) -> int:
    """Return the shift to the gapless stretch most like the one between two readings, or 0."""
    last, best_shift, least = len(read) - 1, 0, np.inf
    for shift in range(max(-rule.reach, -start), min(rule.reach, last - end) + 1):
        total = 0.0
        for t in range(start, end + 1):
            total += read[t + shift]
        if shift == 0 or np.isnan(total):
            continue
        offset = (read[start] - read[start + shift] + read[end] - read[end + shift]) / 2
        distance = 0.0
        for step in range(rule.context):
            for t in (start - step, end + step):
                if 0 <= t <= last and not np.isnan(read[t]):
                    distance += (read[t] - filled[min(max(t + shift, 0), last)] - offset) ** 2
        if distance < least - _TIE:
            best_shift, least = shift, distance
    return best_shift
