"""Quantiles at fixed levels: their calibration, the levels between them, and their mean."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

# The levels, in deviations of a Gaussian. Between and beyond them, quantiles are linear in those.
_DEVIATIONS = ndtri(0.9) / 2 * np.arange(-4, 5)
LEVELS = ndtr(_DEVIATIONS)
_TENTH, MEDIAN, _NINTH_TENTH = 2, 4, 6
LEVEL_WEIGHTS = np.array([1, 1, 1, 1, 3, 1, 1, 1, 1]) / 11  # in the loss
_MEAN_DEVIATIONS = np.linspace(-4, 4, 65)
_SHARPNESS = 100  # a trust whose held-out loss is 1% higher is e times less likely
_PRIOR_TIMES = 10  # held-out times' worth of belief in the intervals as they are


class Calibration(NamedTuple):
    """How a network's quantiles are mixed with a Gaussian's and widened, and give a mean."""

    trust: float = 0.0  # the network's share
    stretch: float = 1.0
    # Few quantiles lie above the floor where demand is rare, so their mean is off by this share.
    sparse_excess: float = 0.0

    def quantiles(
        self, learned: np.ndarray, spreads: np.ndarray, familiarity: Any = 1.0
    ) -> np.ndarray:
        """Return the quantiles of errors whose mean absolute size is expected to be `spreads`.

        `familiarity` is a factor on the trust, for each row.
        """
        gaussian = spreads[:, None] * _DEVIATIONS * np.sqrt(np.pi / 2)
        trust = self.trust * np.reshape(familiarity, (-1, 1))
        mixed = trust * learned + (1 - trust) * gaussian
        medians = mixed[:, MEDIAN, None]
        return medians + self.stretch * (mixed - medians)

    def means(self, quantiles: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Return the means of errors that have these quantiles, and never lie below `floors`."""
        means = mean_of(quantiles, floors)
        return means + self.sparse_excess * _sparse_part(quantiles, means, floors)


def fit_calibration(
    learned: np.ndarray,
    spreads: np.ndarray,
    errors: np.ndarray,
    floors: np.ndarray,
    n_times: int,
    horizon: int,
) -> Calibration:
    """Return the calibration that suits held-out `errors`, which fell at `n_times` times."""
    if n_times == 0:
        return Calibration()
    trusts = np.linspace(0, 1, 21)
    mixes = (Calibration(each).quantiles(learned, spreads) for each in trusts)
    losses = np.array([_pinball(np.maximum(each, floors[:, None]), errors) for each in mixes])
    # A mean and not the best: where the loss is flat, half of each is the safest.
    excess = (losses - losses.min()) / max(losses.min(), 1e-9)
    trust = float(np.average(trusts, weights=np.exp(-_SHARPNESS * excess)))

    quantiles = Calibration(trust).quantiles(learned, spreads)
    ends, medians = quantiles[:, [_TENTH, _NINTH_TENTH]], quantiles[:, MEDIAN, None]
    ratios = ((errors[:, None] - medians) / (ends - medians))[ends > floors[:, None]]
    evidence = n_times * len(ratios) / ends.size
    needed = max(np.quantile(ratios, 0.9), 0.1) if len(ratios) else 1
    stretch = needed ** (evidence / (evidence + _PRIOR_TIMES))
    # The errors within one horizon go together. A spread that few of them show is itself unsure,
    # as Student's t allows for.
    stretch *= stdtrit(max(n_times / horizon, 1), 0.9) / ndtri(0.9)
    widened = Calibration(trust, float(stretch))

    quantiles = widened.quantiles(learned, spreads)
    means = mean_of(quantiles, floors)
    parts = _sparse_part(quantiles, means, floors)
    if not (is_sparse := parts > 0).any():
        return widened
    # The weights keep a wide forecast from deciding. They must not depend on what came next.
    weights = 1 / (1 + (quantiles[:, -1] - floors)[is_sparse].clip(0))
    weights /= weights.mean()
    missed = weights @ (errors - means)[is_sparse]
    excess = missed / (weights @ parts[is_sparse] + _PRIOR_TIMES * len(errors) / n_times)
    return widened._replace(sparse_excess=float(np.clip(excess, -0.5, 1)))


def _sparse_part(quantiles: np.ndarray, means: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return each mean's height above its floor, in full if the median lies at the floor."""
    shares = (quantiles[:, : MEDIAN + 1] <= floors[:, None]).mean(axis=1)
    return np.where(shares > 0, means - floors, 0) * shares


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
