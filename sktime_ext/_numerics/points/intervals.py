"""Quantiles around a prediction, from the held-out errors of like predictions."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

# Levels are kept at these many deviations of a Gaussian, and interpolated on that scale.
_DEVIATIONS = np.linspace(-3, 3, 25)
_MOST_BINS, _POINTS_PER_BIN = 20, 200


class Errors(NamedTuple):
    """The quantiles of the error, at several values of the prediction or of its uncertainty."""

    knots: np.ndarray  # (n_knots,), rising
    quantiles: np.ndarray  # (n_knots, n_levels)


def fit_errors(keys: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> Errors:
    """Measure the errors in equal bins of their `keys`."""
    n_bins = int(np.clip(len(keys) // _POINTS_PER_BIN, 1, _MOST_BINS))
    bins, levels = np.array_split(np.argsort(keys), n_bins), ndtr(_DEVIATIONS)
    quantiles = [
        np.quantile(errors[each], levels, weights=weights[each], method="inverted_cdf")
        for each in bins
    ]
    return Errors(np.array([np.median(keys[each]) for each in bins]), np.array(quantiles))


def error_quantiles(errors: Errors, keys: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return (n_levels, n_keys). A higher level never has a lower quantile."""
    places = np.linspace(_DEVIATIONS[0], _DEVIATIONS[-1], errors.quantiles.shape[1])
    at_knots = np.array([np.interp(ndtri(levels), places, row) for row in errors.quantiles])
    return np.array([np.interp(keys, errors.knots, column) for column in at_knots.T])


def find_limits(y: np.ndarray) -> tuple[float, float]:
    """Return the least and the most that a target can be.

    That is 0 for one that is never negative, and an extreme at which a tenth of the values stand.
    """
    low, high = y.min(), y.max()
    floor = low if np.mean(y == low) >= 0.1 else 0.0 if low >= 0 else -np.inf
    return float(floor), float(high if np.mean(y == high) >= 0.1 else np.inf)
