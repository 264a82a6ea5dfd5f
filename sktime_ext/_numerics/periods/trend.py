"""The columns that carry a target's trend, and the cycles that grow with it."""

from typing import NamedTuple

import numpy as np

from .level import Level, fit_level
from .steps import Steps, find_steps, running_median

# Ridge's default penalty shrinks the weight of a column with this sum of squares by 0.1%. With
# fewer rows than this, it shrinks the weights of 32 cosines and sines by over 6%.
_AMPLE_ROWS = 1000


class Trend(NamedTuple):
    """One target's trend: a level, and cycles of ``features @ (base + growth * level)``."""

    level: Level | None
    base: np.ndarray | None
    growth: np.ndarray | None

    def names(self) -> list[str]:
        """Return the name of each column."""
        names = ["cycles"] * (self.base is not None)
        if self.level is not None:
            names.append("trend" if self.level.has_slope else "level")
        return names

    def columns(self, level: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
        """Return the columns, given the level's values and the periodic features."""
        columns = [level] * (self.level is not None)
        if self.base is None or self.growth is None:
            return columns
        shapes = features[:, : len(self.base)] @ np.transpose([self.base, self.growth])
        return [shapes[:, 0] + level * shapes[:, 1], *columns]


def fit_trend(
    times: np.ndarray,
    target: np.ndarray,
    features: np.ndarray,
    is_doubtful: np.ndarray,
    year: float,
) -> tuple[Trend, Steps]:
    """Split a target into a level and cycles, at sorted times in [0, 1]. The level has the steps.

    `features` are periodic. `is_doubtful` marks the slow ones that drift could pass for.
    """
    sure, seasons = features[:, ~is_doubtful], features[:, is_doubtful]
    rest = _without_cycles(times, target, sure, np.zeros(len(times)))
    steps = find_steps(times, rest, year)
    if len(steps.knots):  # the cycles have taken up a part of them
        steps = find_steps(times, _without_cycles(times, target, sure, steps.at(times)), year)
        rest = _without_cycles(times, target, sure, steps.at(times)) - steps.at(times)
    # Spikes saturate at twice a large step between rows, so that the level follows none. On a
    # straight line, that is how far the last value is from its running median.
    medians, reach = running_median(rest), 2 * np.quantile(abs(np.diff(rest)), 0.9)
    rest = rest.clip(medians - reach, medians + reach)
    level = fit_level(times, rest, seasons / (np.abs(seasons).max(initial=0) or 1))
    if len(steps.knots):
        smooth = level or Level(np.array([-1.0, 0, 1, 2]), np.zeros(4), False)
        knots = np.union1d(smooth.knots, steps.knots)
        level = Level(knots, smooth.at(knots) + steps.at(knots), smooth.has_slope)
    return _with_cycles(level, times, target, features), steps


def _without_cycles(
    times: np.ndarray, target: np.ndarray, features: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Take out the cycles, which are fitted beside a polynomial and these steps."""
    smooth = np.polynomial.legendre.legvander(2 * times - 1, 3 if len(times) > 24 else 1)
    smooth = np.column_stack([smooth, steps])
    level = smooth @ _least_squares(np.hstack([smooth, features]), target)[: smooth.shape[1]]
    base, growth = _fit_cycles(features, target - level, _standardised(level))
    return target - features @ base - _standardised(level) * (features @ growth)


def _with_cycles(
    level: Level | None, times: np.ndarray, target: np.ndarray, features: np.ndarray
) -> Trend:
    """Scale the level, and add a column of cycles if they grow with it or the rows are few."""
    if level is None and len(times) >= _AMPLE_ROWS:
        return Trend(None, None, None)
    heights = np.zeros(len(times)) if level is None else level.at(times)
    scale = np.sqrt(max(1, _AMPLE_ROWS / len(times)))
    base, growth = _fit_cycles(features, target - heights, _standardised(heights))
    if level is not None:
        values = (level.values - heights.mean()) * (scale / (heights.std() or 1))
        level = level._replace(values=values)
    cycles = features @ base + _standardised(heights) * (features @ growth)
    is_shrunk = len(times) < _AMPLE_ROWS and cycles.var() > 0.5 * (target - heights).var()
    if cycles.var() < 1e-12 * target.var() or not (growth.any() or is_shrunk):
        return Trend(level, None, None)
    return Trend(level, base * scale / cycles.std(), growth / cycles.std())


def _fit_cycles(
    features: np.ndarray, rest: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features' weights at the mean level, and their change per unit of `level`."""
    n, k = features.shape
    if k == 0 or n < 2 * k:
        return np.zeros(k), np.zeros(k)
    centred = features - features.mean(axis=0)
    base = _least_squares(centred, rest - rest.mean())
    shape = centred @ base
    unexplained = rest - rest.mean() - shape
    # All cycles grow at one rate, if that is statistically significant.
    grown = level * shape
    size = grown @ grown + 1e-300
    rate = grown @ unexplained / size
    is_clear = rate**2 * size > 9 * unexplained.var() + 1e-9 * rest.var()
    rate = rate if is_clear else 0.0
    if rate:
        base = _least_squares(centred * (1 + rate * level)[:, None], rest - rest.mean())
    return base, rate * base


def _least_squares(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    gram = design.T @ design
    gram.flat[:: len(gram) + 1] += 1e-9 * gram.diagonal().max() + 1e-300  # columns may repeat
    return np.linalg.solve(gram, design.T @ target)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)
