"""The slowly moving level of a series, and how far its slope can be continued.

The series is averaged in bins, and modelled as a Gaussian process: a constant, perhaps a steady
slope, a random walk, a slope that itself drifts, passing disturbances, and noise (the structural
model of Harvey 1989). Models on a grid of their variances are averaged by likelihood. So a straight
line is continued, and a random walk stays where it ended. Times are scaled to [0, 1].
"""

from itertools import product
from typing import NamedTuple

import numpy as np

N_BINS = 63  # the cost grows as its cube
FEWEST_BINS = 6
_SLOPE_MEMORY = 0.5  # spans; a drifting slope returns to the steady one over this time
_DISTURBANCE_MEMORY = 1.5 / N_BINS
# Variances, with a bin's noise as 1. The walk's is over the span.
_WALKS = 0, 3, 15, 75, 400, 1e4
_SLOPE_DRIFTS = 0, 1e2, 2e3, 4e4, 1e6
_DISTURBANCES = 0, 1, 10
_SEASONS = 1e-9, 0.3, 10, 300
_VAGUE = 1e12
_MODELS_AT_ONCE = 6  # their matrices stay in the cache
# A steady slope improves forecasts from about 2.5 standard errors.
_SLOPE_PENALTY = 3.0
_FUTURE = 1 + np.geomspace(1 / N_BINS, 4, 17)


class Level(NamedTuple):
    """A piecewise linear curve, which goes on straight beyond its first and last knot."""

    knots: np.ndarray
    values: np.ndarray
    has_slope: bool  # if not, the curve levels off after the training span

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the curve's values."""
        knots, values = self.knots, self.values
        curve = np.interp(times, knots, values)
        for end, inner, beyond in ((0, 1, times < knots[0]), (-1, -2, times > knots[-1])):
            slope = (values[end] - values[inner]) / (knots[end] - knots[inner])
            curve[beyond] += slope * (times[beyond] - knots[end])
        return curve


def fit_level(times: np.ndarray, values: np.ndarray, seasons: np.ndarray) -> Level | None:
    """Return the level of `values`, or None if it stays constant.

    `seasons`, of shape (n_times, k), holds slow cycles that may be in the values. They compete
    with the level, and are no part of it.
    """
    bins = np.unique(np.minimum(times * N_BINS, N_BINS - 1).astype(int), return_inverse=True)[1]
    counts = np.bincount(bins)
    if len(counts) < FEWEST_BINS:
        return None
    columns = [np.ones(len(times)), times, *seasons.T, values - values.mean()]
    binned = np.transpose([np.bincount(bins, column) / counts for column in columns])
    # A shortcut: the bins' means vary no more than noise would make them.
    if counts @ binned[:, -1] ** 2 <= 1.3 * len(counts) * values.var() and counts.mean() > 8:
        return None
    centres = binned[:, 1]
    kernels = _kernels(centres, centres)
    # A walk's mean over a bin varies less than its value at one time.
    spreads = np.sqrt(np.bincount(bins, (times - centres[bins]) ** 2) / counts)
    gaps = np.diff(centres, prepend=0, append=np.inf)  # a quarter of them keeps it definite
    kernels[0] -= np.diag(np.minimum(spreads / 3**0.5, np.minimum(gaps[:-1], gaps[1:]) / 4))
    noise = np.diag(np.sqrt(counts.mean() / counts))  # the root, as neighbours' noise is correlated

    variances = np.array(list(product(_WALKS, _SLOPE_DRIFTS, _DISTURBANCES)))
    white, log_dets = _whiten(binned, variances, kernels, noise)
    evidence, coefficients = _regress(white, log_dets)

    weights = np.exp(evidence - evidence.max())  # (steady slope or not, season, variances)
    moves = variances[:, :2].any(axis=1)
    if weights[0][:, ~moves].mean() > 0.1 * weights.mean():
        return None
    has_slope = weights[0][:, variances[:, 1] == 0].mean() < 0.5 * weights.mean()
    if not has_slope:
        weights[1], weights[:, :, variances[:, 1] > 0] = 0, 0
    weights = np.where(weights > 0.01 * weights.max(), weights, 0)
    weights /= weights.sum()

    knots = np.unique(np.r_[0, centres, 1, _FUTURE])
    mixed = np.einsum("abc,abck->ck", weights, coefficients)
    used = weights.any(axis=(0, 1))
    rests = np.outer(weights.sum(axis=(0, 1)), binned[:, -1]) - mixed @ binned[:, :-1].T
    covariances = np.einsum("vk,kij->vij", variances[used], kernels) + noise
    duals = variances[used].T @ np.linalg.solve(covariances, rests[used, :, None])[..., 0]
    constant, slope = mixed.sum(axis=0)[:2]
    curve = constant + slope * knots + np.einsum("kij,kj->i", _kernels(knots, centres), duals)
    # Before the training span, only the steady slope goes on.
    return Level(np.r_[-1, knots], np.r_[curve[0] - slope, curve] + values.mean(), bool(has_slope))


def _kernels(s: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return the covariances of a random walk, of a drifting slope's sum, and of disturbances."""
    s, memory = s[:, None], _SLOPE_MEMORY
    earlier, lag = np.minimum(s, t), np.abs(s - t)
    decays = np.exp(-s / memory) + np.exp(-t / memory) - np.exp(-lag / memory) - 1
    drift = 2 * memory * earlier + memory**2 * decays
    return np.array([earlier, drift, np.exp(-lag / _DISTURBANCE_MEMORY)])


def _whiten(
    columns: np.ndarray, variances: np.ndarray, kernels: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return inv(L) @ columns for each model's Cholesky factor L, and its log-determinant.

    numpy has no triangular solver, and SciPy's would wake a second BLAS's threads. But the factor
    of a covariance that is bordered by the columns ends in just these rows.
    """
    n, k = columns.shape
    corner = _VAGUE * (1 + np.vdot(columns, columns)) * np.eye(k)  # keeps the whole definite
    fixed = np.block([[noise, columns], [columns.T, corner]])
    parts = np.pad(kernels, [(0, 0), (0, k), (0, k)]).reshape(len(kernels), -1)
    white, diagonals = np.empty((len(variances), k, n)), np.empty((len(variances), n))
    for start in range(0, len(variances), _MODELS_AT_ONCE):
        some = slice(start, start + _MODELS_AT_ONCE)
        bordered = (variances[some] @ parts).reshape(-1, *fixed.shape)
        bordered += fixed
        roots = np.linalg.cholesky(bordered.mT)  # LAPACK's own order, which spares a slow copy
        white[some], diagonals[some] = roots[:, n:, :n], roots.diagonal(axis1=1, axis2=2)[:, :n]
    return white.swapaxes(1, 2), 2 * np.log(diagonals).sum(axis=1)


def _regress(white: np.ndarray, log_dets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-likelihood and the coefficients of each model.

    `white` has shape (n_variances, n_bins, k): a constant, the time, the seasons and the values,
    with each model's correlation taken out. The results start with the axes (2, n_seasons,
    n_variances), where the first is without and with a steady slope.
    """
    n_bins, n_seasons = white.shape[1], white.shape[2] - 3
    gram = white.swapaxes(1, 2) @ white
    season_variances = np.array(_SEASONS if n_seasons else _SEASONS[:1])
    precision = np.zeros((2, len(season_variances), 1, n_seasons + 2))
    precision[0, ..., 1] = _VAGUE
    precision[..., 2:] = 1 / season_variances[:, None, None]
    normal = gram[:, :-1, :-1] + precision[..., None] * np.eye(n_seasons + 2)
    coefficients = np.linalg.solve(normal, gram[:, :-1, -1:])[..., 0]
    residuals = white[..., -1] - (white[..., :-1] @ coefficients[..., None])[..., 0]
    squares = (residuals**2).sum(axis=-1) + (precision * coefficients**2).sum(axis=-1)
    squares += 1e-12 * gram[:, -1, -1].max() + 1e-300  # for values that a model fits exactly
    # The constant and the seasons are integrated out. The slope gets a fixed penalty.
    others = np.r_[0, 2 : n_seasons + 2]
    volumes = np.linalg.slogdet(normal[0][..., others[:, None], others])[1]
    volumes += n_seasons * np.log(season_variances)[:, None]
    evidence = -((n_bins - 1) * np.log(squares) + log_dets + volumes) / 2
    evidence[1] -= _SLOPE_PENALTY
    return evidence, coefficients
