"""The effects of known columns: a regression whose errors have a level, a trend and a season.

One filter takes those three out of y and of each column alike. So none of them absorbs an effect,
and a column that only drifts with the trend gets none.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels import kernel

_LEVEL_RATES = 1.0, 0.4, 0.1, 0.02
# A fast level takes up slow effects, such as the year's, which a far forecast needs. So a rate that
# is ten times as high must leave a quarter less error to be chosen.
_RATE_PENALTY = 0.125
_SEASON_RATE = 0.05
_HUBER = 4.0  # mean absolute errors, beyond which an error counts less
_N_ROUNDS, _N_SPARSE_ROUNDS = 3, 20
_TINY = 1e-12  # as a variance of values that are about 1


class Sample(NamedTuple):
    """Series that lie end to end."""

    y: np.ndarray  # (n,): about 1 in size; NaN if missing
    columns: np.ndarray  # (n, n_columns)
    phases: np.ndarray  # (n,): of the season
    bounds: np.ndarray


class Effects(NamedTuple):
    """What all series share."""

    means: np.ndarray  # (n_columns,)
    deviations: np.ndarray  # between series
    rate: float  # of the filter's level


def fit_effects(sample: Sample) -> Effects:
    """Return the mean effect of each column, and how much it differs between series."""
    n_columns = sample.columns.shape[1]
    fits = []
    for rate in _LEVEL_RATES:
        y, columns, series = _innovations(sample, rate)
        if len(y) < 3 or n_columns == 0:
            return Effects(np.zeros(n_columns), np.zeros(n_columns), rate)
        means, _, _ = _regress(y, columns, series, 1)
        errors = _by_series(abs(y - columns @ means), series) + _TINY
        fits.append((np.log(errors).mean() + _RATE_PENALTY * np.log(rate), rate))
    y, columns, series = _innovations(sample, rate := min(fits)[1])
    means, weights, rest = _regress(y, columns, series, _N_ROUNDS)
    curvatures = np.array([np.bincount(series, weights * each**2) for each in columns.T])
    pulls = np.array([np.bincount(series, weights * each * rest) for each in columns.T])
    # The method of moments, less two standard errors so that noise alone gives no variance.
    total = (curvatures**2).sum(axis=1) + _TINY
    excess = (pulls**2 - curvatures).sum(axis=1) - 2 * np.sqrt(2 * total)
    return Effects(means, np.sqrt(np.maximum(excess, 0) / total), rate)


def own_effects(sample: Sample, effects: Effects) -> np.ndarray:
    """Return (n_series, n_columns): each series' effects, shrunk toward the means."""
    out, varies = np.tile(effects.means, (len(sample.bounds) - 1, 1)), effects.deviations > 0
    if not varies.any():
        return out
    rest = sample.y - sample.columns @ effects.means
    scaled = sample.columns[:, varies] * effects.deviations[varies]
    y, columns, series = _innovations(sample._replace(y=rest, columns=scaled), effects.rate)
    for own, (a, b) in zip(
        out, pairwise(np.searchsorted(series, range(len(out) + 1))), strict=True
    ):
        if b > a:
            x, noise = columns[a:b], np.mean(y[a:b] ** 2) + _TINY
            change = np.linalg.solve(x.T @ x + noise * np.eye(x.shape[1]), y[a:b] @ x)
            own[varies] += effects.deviations[varies] * change
    return out


def _regress(
    y: np.ndarray, columns: np.ndarray, series: np.ndarray, n_rounds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the coefficients of a Huber regression, the precision of each row, and the errors."""
    rest, coefficients = y, np.zeros(columns.shape[1])
    for _ in range(n_rounds):
        weights = _precisions(rest, series)
        weighted = columns.T * weights
        coefficients = _sparse_solve(weighted @ columns, weighted @ y)
        rest = y - columns @ coefficients
    return coefficients, _precisions(rest, series), rest


def _precisions(errors: np.ndarray, series: np.ndarray) -> np.ndarray:
    # A tenth of the panel's error is added, or a series that never changes would outweigh all.
    sizes = _by_series(abs(errors), series) + 0.1 * abs(errors).mean() + np.sqrt(_TINY)
    return 2 / np.pi / (sizes * np.maximum(sizes, abs(errors) / _HUBER))


def _by_series(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    return np.bincount(series, values)[series] / np.bincount(series)[series]


def _sparse_solve(gram: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Shrink each coefficient by its standard error (sparse Bayesian learning; Tipping 2001)."""
    deviations = np.ones(len(pull))
    for _ in range(_N_SPARSE_ROUNDS):
        precision = gram * np.outer(deviations, deviations)
        # The second term keeps the matrix invertible where columns repeat and fit exactly.
        posterior = np.linalg.inv(precision + np.diag(1 + 1e-10 * precision.diagonal()))
        coefficients = deviations * (posterior @ (deviations * pull))
        deviations = abs(coefficients) / np.sqrt(np.maximum(1 - posterior.diagonal(), 1e-6))
        deviations = np.minimum(deviations, 1)
    return coefficients


def _innovations(sample: Sample, rate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the filtered y and columns, and the series of each of their rows."""
    table = np.column_stack([np.zeros(len(sample.y)), sample.y, sample.columns])
    series = np.empty(len(table), np.int64)
    n = _filter(table, sample.phases, sample.bounds, rate, series)
    return table[:n, 1], table[:n, 2:], series[:n]


@kernel
def _filter(
    table: np.ndarray, phases: np.ndarray, bounds: np.ndarray, rate: float, series: np.ndarray
) -> int:
    """Move the filtered rows to the top of the table, and return their number.

    Column 0 becomes the time. What the filter leaves of it is the shape of a trend, which is then
    projected out of the other columns.
    """
    width, season, n = table.shape[1], phases.max() + 1, 0
    for index in range(len(bounds) - 1):
        profile, counts = np.zeros((season, width)), np.zeros(season)
        level, along, first, n_read = np.zeros(width), np.zeros(width), n, 0
        for row in range(bounds[index], bounds[index + 1]):
            if np.isnan(table[row, 1]):
                continue
            table[row, 0], phase = row - bounds[index], phases[row]
            counts[phase] += 1
            n_read += counts[phase] > 1
            for k in range(width):
                change = table[row, k] - profile[phase, k]
                profile[phase, k] += max(1 / counts[phase], _SEASON_RATE * (season > 1)) * change
                if counts[phase] > 1:
                    table[n, k] = change - level[k]
                    level[k] += max(1 / n_read, rate) * table[n, k]
                    along[k] += table[n, 0] * table[n, k]
            if counts[phase] > 1:
                series[n], n = index, n + 1
        for row in range(first, n):
            for k in range(1, width):
                table[row, k] -= table[row, 0] * along[k] / along[0]
    return n
