"""Quantiles at fixed levels: their calibration, the levels between them, and their mean."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

# The levels, in deviations of a Gaussian. Between and beyond them, quantiles are linear in those.
_DEVIATIONS = ndtri(0.9) / 2 * np.arange(-4, 5)
LEVELS = ndtr(_DEVIATIONS)
_TENTH, MEDIAN, _NINTH_TENTH = 2, 4, 6
LEVEL_WEIGHTS = np.array([1, 1, 1, 1, 3, 1, 1, 1, 1]) / 11  # in the loss
_MEAN_DEVIATIONS = np.linspace(-4, 4, 65)
_SHARPNESS = 100  # a trust whose held-out loss is 1% higher is e times less likely
_PRIOR_TIMES = 10  # held-out times' worth of belief in the intervals as they are


class Calibration(NamedTuple):
    """How a network's quantiles are mixed with a Gaussian's, and then widened."""

    trust: float  # the network's share
    stretch: float

    def apply(self, learned: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """Return the quantiles of errors whose mean absolute size is expected to be `spreads`."""
        mixed = self.trust * learned + (1 - self.trust) * gaussian_quantiles(spreads)
        medians = mixed[:, MEDIAN, None]
        return medians + self.stretch * (mixed - medians)


def gaussian_quantiles(spreads: np.ndarray) -> np.ndarray:
    """Return the quantiles of Gaussians around 0, from their mean absolute values."""
    return spreads[:, None] * _DEVIATIONS * np.sqrt(np.pi / 2)


def fit_calibration(
    learned: np.ndarray, spreads: np.ndarray, errors: np.ndarray, n_times: int
) -> Calibration:
    """Return the calibration that suits held-out `errors`, which fell at `n_times` times."""
    if n_times == 0:
        return Calibration(0.0, 1.0)
    trusts = np.linspace(0, 1, 21)
    losses = np.array(
        [_pinball(Calibration(each, 1).apply(learned, spreads), errors) for each in trusts]
    )
    # A mean and not the best: where the loss is flat, half of each is the safest.
    trust = float(np.average(trusts, weights=np.exp(-_SHARPNESS * (losses / losses.min() - 1))))
    quantiles = Calibration(trust, 1).apply(learned, spreads)
    rest, around = errors - quantiles[:, MEDIAN], quantiles - quantiles[:, MEDIAN, None]
    needed = np.quantile(rest / np.where(rest < 0, around[:, _TENTH], around[:, _NINTH_TENTH]), 0.8)
    return Calibration(trust, float(max(needed, 0.1) ** (n_times / (n_times + _PRIOR_TIMES))))


def at_levels(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return (n_rows, n_levels). A higher level never has a lower quantile."""
    return _at_deviations(quantiles, ndtri(levels))


def mean_of(quantiles: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return the mean of each row's distribution, whose values below its floor count as that."""
    weights = np.exp(-(_MEAN_DEVIATIONS**2) / 2)
    values = np.maximum(_at_deviations(quantiles, _MEAN_DEVIATIONS), floors[:, None])
    return (values * (weights / weights.sum())).sum(axis=1)


def _at_deviations(quantiles: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    below = np.clip(np.searchsorted(_DEVIATIONS, deviations, "right") - 1, 0, len(_DEVIATIONS) - 2)
    share = (deviations - _DEVIATIONS[below]) / (_DEVIATIONS[below + 1] - _DEVIATIONS[below])
    quantiles = np.maximum.accumulate(quantiles, axis=1)  # against rounding, as is the minimum
    low, high = quantiles[:, below], quantiles[:, below + 1]
    return np.minimum(low + share * (high - low), np.where(share <= 1, high, np.inf))


def _pinball(quantiles: np.ndarray, y: np.ndarray) -> float:
    errors = y[:, None] - quantiles
    return float(np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=0) @ LEVEL_WEIGHTS)
