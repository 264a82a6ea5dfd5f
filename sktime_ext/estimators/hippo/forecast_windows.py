"""The windows that the forecaster's network learns from: some steps after one origin each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import loguniform

from ..._inputs.panels.history import Cells, History
from .forecast_reader import Reader, Rows

_RECENT = 0.15  # a window that is older by this share of its series is drawn half as often
_N_FOLDS, _MOST_BLOCKS = 8, 100  # of a series' times; each member holds out one fold
# A panel whose levels never jumped would teach the network that every jump is noise. So some
# windows come again with a jump before their origin. More of them cost accuracy on real panels.
_WINDOWS_PER_JUMP = 16
_JUMP_AGES = 4, 24  # steps; a younger one may be a spike, and the smoothers follow an older one
_JUMP_FACTORS = 1.7, 3.0  # up or down; smaller ones would teach it to follow noise
_JUMP_HISTORY = 256  # steps that are copied, which bounds the time


class Drawn(NamedTuple):
    """The rows of some windows, a window after another."""

    histories: list[History]  # those that were given, and then a copy for each jump
    sources: np.ndarray  # (n_histories,): which of the given ones each is, or is a copy of
    rows: Rows
    targets: np.ndarray  # (n_rows,): the cells to forecast


def draw_windows(
    histories: Sequence[History],
    cells: Cells,
    reader: Reader,
    n_steps: int,
    n_most: int,
    rng: np.random.Generator,
) -> Drawn:
    """Return up to `n_most` windows of `n_steps` rows, and then some of them after a jump."""
    origins, targets = _draw_cells(cells, reader.horizon, n_steps, n_most, rng)
    series = cells.series[origins]
    origins = origins - cells.bounds[series]

    # A change that is some hours old mostly passes, and the smoothers follow one that is days old.
    n_jumps = 0 if reader.calendar.axis.is_within_days else len(origins) // _WINDOWS_PER_JUMP
    chosen = rng.choice(len(origins), n_jumps, replace=False)
    ages = loguniform(*_JUMP_AGES).rvs(n_jumps, rng).astype(np.int64)
    has_level_before = origins[chosen] > 3 * ages
    chosen, ages = chosen[has_level_before], ages[has_level_before]
    factors = loguniform(*_JUMP_FACTORS).rvs(len(chosen), rng) ** rng.choice([-1, 1], len(chosen))
    copies = [
        _with_jump(histories[series[window]], origins[window], age, factor)
        for window, age, factor in zip(chosen, ages, factors, strict=True)
    ]

    sources = np.r_[np.arange(len(histories)), series[chosen]]
    series = np.r_[series, len(histories) + np.arange(len(copies))]
    origins = np.r_[origins, np.minimum(origins[chosen], _JUMP_HISTORY)]
    targets = np.vstack([targets, targets[chosen]]).ravel()
    known = cells.positions[targets], cells.covariates[targets]
    rows = Rows(series.repeat(n_steps), origins.repeat(n_steps), *known)
    return Drawn([*histories, *copies], sources, rows, targets)


def time_folds(cells: Cells, targets: np.ndarray, horizon: int) -> np.ndarray:
    """Return the fold of each target. Blocks of time take turns, from the end of each series."""
    series = cells.series[targets]
    lengths = np.diff(cells.bounds)[series]
    blocks = np.minimum(np.maximum(horizon, lengths / _MOST_BLOCKS), lengths / 4)
    return (cells.bounds[series + 1] - 1 - targets) // blocks % _N_FOLDS


def _draw_cells(
    cells: Cells, horizon: int, n_steps: int, n_most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of the origins (n_windows,) and of the targets (n_windows, n_steps)."""
    read = np.flatnonzero(~np.isnan(cells.y))
    series = cells.series[read]
    ages = read[np.searchsorted(series, series, "right") - 1] - read
    reach = np.minimum(ages, horizon)
    chances = np.cumsum(reach / (_RECENT + ages / np.diff(cells.bounds)[series]))
    n_windows = min(n_most, -(-2 * reach.sum() // n_steps))
    # Evenly through the chances, and through the steps: that leaves less to luck.
    drawn = np.searchsorted(chances, chances[-1] * _spaced(rng.random(1), n_windows))
    steps = 1 + _spaced(rng.random((n_windows, 1)), n_steps) * reach[drawn, None]
    return read[drawn], read[drawn, None] + steps.astype(np.int64)


def _spaced(starts: np.ndarray, n: int) -> np.ndarray:
    return (np.arange(n) + starts) / n


def _with_jump(history: History, origin: int, age: int, factor: float) -> History:
    """Return the cells up to `origin`, with the older ones scaled. What follows stays real."""
    first = max(origin - _JUMP_HISTORY, 0)
    y = history.y[first : origin + 1].copy()
    y[:-age] *= factor
    covariates = history.covariates[first : origin + 1]
    return history._replace(start=history.start + first, y=y, covariates=covariates)
