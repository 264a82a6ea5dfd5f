"""The columns that carry a target's trend, and the cycles that grow with it."""

from typing import NamedTuple

import numpy as np

from .level import Level, fit_level

# With this sum of squares, Ridge's default penalty shrinks a column's weight by 0.1%.
_SUM_OF_SQUARES = 1000
# With fewer rows that penalty shrinks the weights of 32 cosines and sines by over 6%.
_FEW_ROWS = 1000
_SPIKE = 10  # standard deviations; real series have heavy tails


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
    times: np.ndarray, target: np.ndarray, features: np.ndarray, is_doubtful: np.ndarray
) -> Trend:
    """Split a target into a level and cycles, at sorted times in [0, 1].

    `features` are periodic. `is_doubtful` marks the slow ones that drift could pass for.
    """
    sure = features[:, ~is_doubtful]
    smooth = np.polynomial.legendre.legvander(2 * times - 1, 3 if len(times) > 24 else 1)
    weights = _least_squares(np.hstack([smooth, sure]), target)
    rough_level = _standardised(smooth @ weights[: smooth.shape[1]])
    base, growth = _fit_cycles(sure, target - smooth @ weights[: smooth.shape[1]], rough_level)
    rest = _without_spikes(target - sure @ base - rough_level * (sure @ growth))
    seasons = features[:, is_doubtful]
    level = fit_level(times, rest, seasons / (np.abs(seasons).max(initial=0) or 1))
    if level is None and len(times) >= _FEW_ROWS:
        return Trend(None, None, None)

    heights = np.zeros(len(times)) if level is None else level.at(times)
    scale = np.sqrt(max(1, _SUM_OF_SQUARES / len(times)))
    base, growth = _fit_cycles(features, target - heights, _standardised(heights))
    if level is not None:
        values = (level.values - heights.mean()) * (scale / (heights.std() or 1))
        level = level._replace(values=values)
    cycles = features @ base + _standardised(heights) * (features @ growth)
    is_shrunk = len(times) < _FEW_ROWS and cycles.var() > 0.5 * (target - heights).var()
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
    # All cycles grow at one rate, if that is clear of the noise.
    grown = level * shape
    size = grown @ grown + 1e-300
    rate = grown @ unexplained / size
    is_clear = rate**2 * size > 9 * unexplained.var() + 1e-9 * rest.var()
    rate = rate if is_clear else 0.0
    if rate:
        base = _least_squares(centred * (1 + rate * level)[:, None], rest - rest.mean())
    return base, rate * base


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """Replace lone values that are far from both of their neighbours."""
    padded = np.pad(values, 2, "reflect")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)
    noise = np.quantile(np.abs(np.diff(values)), 0.9) / 2.33  # the deviation, for normal noise
    return np.where(np.abs(values - medians) > _SPIKE * noise, medians, values)


def _least_squares(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    gram = design.T @ design
    gram.flat[:: len(gram) + 1] += 1e-9 * gram.diagonal().max() + 1e-300  # columns may repeat
    return np.linalg.solve(gram, design.T @ target)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)
