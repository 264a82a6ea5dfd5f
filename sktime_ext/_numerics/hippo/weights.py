"""On a regular series every memory is linear: a matrix of weights, or a bank of filters."""

from functools import lru_cache

import numpy as np

from ..stft.fir import FirFilters
from .measures import Settings
from .projection import sample_weights
from .steps import step_frames, unit_step

MAX_WEIGHTS = 2**22
_NEGLIGIBLE = 1e-15


@lru_cache(maxsize=4)
def final_weights(settings: Settings, length: int) -> np.ndarray:
    """Return (n, order): what each of the last n <= `length` samples adds to the final state."""
    if settings.is_exact:
        return sample_weights(settings, int(np.ceil(min(length, settings.reach))))
    # What is left of a past of ones after k zeros. A sample is the difference of two such pasts.
    left = _fade_legs(settings, length) if settings.measure == "legs" else _fade(settings, length)
    return np.ascontiguousarray((left[:-1] - left[1:])[::-1])


def state_filters(settings: Settings, length: int) -> FirFilters:
    """Return the filters that give each state of a series of `length`; not for legs."""
    rounded = 1 << (length - 1).bit_length()
    if min(rounded, settings.reach) * settings.order <= MAX_WEIGHTS:
        return _cached_filters(settings, rounded)
    return FirFilters(final_weights.__wrapped__(settings, length), length)


def fits(settings: Settings, length: int) -> bool:
    """Say whether the weights for `length` are few enough to keep."""
    most = MAX_WEIGHTS // settings.order
    if min(length, settings.reach) <= most:
        return True
    fades = not settings.is_exact and settings.measure != "legs"
    return fades and len(final_weights(settings, most)) < most


@lru_cache(maxsize=8)
def _cached_filters(settings: Settings, length: int) -> FirFilters:
    return FirFilters(final_weights(settings, length), length)


def _fade(settings: Settings, length: int) -> np.ndarray:
    left, power = np.eye(1, settings.order), unit_step(settings).T
    while len(left) <= length and np.abs(left[-1]).max() > _NEGLIGIBLE:
        left, power = np.vstack([left, left @ power]), power @ power
    return left[: min(length, np.flatnonzero(np.abs(left).max(axis=1) > _NEGLIGIBLE)[-1] + 1) + 1]


def _fade_legs(settings: Settings, length: int) -> np.ndarray:
    """The steps are functions of one matrix and commute, so they may be taken last to first."""
    times, counts = np.arange(length, 0, -1.0), np.arange(length)
    one = np.eye(1, settings.order)[0]
    left = step_frames(settings, one, times[1:], np.ones(length - 1), np.zeros(length - 1), counts)
    return np.vstack([left.T, 0 * one])
