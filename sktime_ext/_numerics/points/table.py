"""The table that the models of time points read: a row per feature, and a column per point.

Its rows are the statistics of each channel's windows behind a point, and the latest samples; then
the same ahead of it; then what depends on the recording's start. The slow factors count as further
channels.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..cleaning.gaps import hold_readings, last_readings
from ..hippo.windows import DEVIATION, READ, Memory, advance, empty_memory
from .channels import (
    Recordings,
    Scale,
    apply_scale,
    fit_factors,
    fit_scale,
    mix_factors,
    neighbours,
)

Layout = dict[str, Any]

_ORDER = 3  # level, slope and bend; more did no better at any size
# Deviations and steps are read on a log scale, down to this share of a channel's deviation.
_QUIET = 0.02
# Single samples, of all channels together. They give a dead time, which a window would blur.
_MOST_LAGS = 192
_FIRST_POINTS = 32  # their mean is a machine's own level, with a sixth of a reading's noise


class Rows(NamedTuple):
    """What each row of the table is."""

    size: np.ndarray  # of its window; 0 for those about the recording's start
    is_factor: np.ndarray
    is_linear: np.ndarray  # in the readings
    is_lag: np.ndarray


def fit_layout(
    recordings: Recordings,
    sizes: np.ndarray,
    *,
    ahead: bool,
    from_start: bool = False,
    with_lags: bool = False,
) -> Layout:
    """Return all that the table depends on. With `from_start` it has the age and first levels."""
    pairs = neighbours(recordings)
    scale = fit_scale(pairs[0], recordings)
    scaled = np.array([apply_scale(each, scale) for each in pairs], np.float64)
    factors = fit_factors(scaled)
    whole = scaled[0][:, ~np.isnan(scaled[0][factors.any(axis=0)]).any(axis=0)]
    return {
        "scale": scale._asdict(),
        "factors": factors,
        "factor_scale": fit_scale(factors @ np.nan_to_num(whole))._asdict()
        if len(factors)
        else None,
        "sizes": sizes,
        "order": _ORDER,
        "quiet": _QUIET,
        "ahead": ahead,
        "n_lags": int(min(sizes[-1] - 1, _MOST_LAGS // len(pairs[0]))) * with_lags,
        "n_first": _FIRST_POINTS * from_start,
        "oldest": max(recording.shape[1] for recording in recordings),
    }


def describe_rows(layout: Layout) -> Rows:
    """Return the kind of each row."""
    n_given, sizes, order = layout["factors"].shape[1], layout["sizes"], layout["order"]
    is_factor = np.arange(n_given + len(layout["factors"])) >= n_given
    grids = np.meshgrid(is_factor, sizes, np.arange(order - DEVIATION), indexing="ij")
    factor, size, statistic = (grid.ravel() for grid in grids)
    of_windows = size, factor, statistic < order, np.zeros(len(size), bool)
    ages = np.tile(np.arange(layout["n_lags"], 0, -1), n_given)
    of_lags = ages + 1, ages < 0, ages > 0, ages > 0
    parts: list[tuple[np.ndarray, ...]] = [of_windows, of_lags] * (1 + layout["ahead"])
    if layout["n_first"]:
        # The age comes twice: among the channels' rows, and among the factors'.
        factor = np.r_[is_factor.repeat(len(sizes) + 1), False, True]
        parts.append((np.zeros(len(factor), int), factor, *np.zeros((2, len(factor)), bool)))
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Reader(NamedTuple):
    """Makes the table of the windows behind, from one recording's samples as they come."""

    memory: Memory
    recent: np.ndarray  # (n_given_channels, n_lags), with gaps held
    first_sums: np.ndarray  # of each channel's first points so far

    @classmethod
    def at_start(cls, layout: Layout) -> "Reader":
        n_channels = sum(layout["factors"].shape)
        memory = empty_memory(n_channels, layout["order"], layout["sizes"][-1])
        recent = np.zeros((layout["factors"].shape[1], layout["n_lags"]), np.float32)
        return cls(memory, recent, np.zeros(n_channels))

    def read(self, layout: Layout, chunk: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Take in the next samples, and return the table's columns for these of its `points`."""
        latest, n_seen = self.memory.latest, int(self.memory.n_seen[0])
        values = apply_scale(chunk, Scale(**layout["scale"]))
        parts = [self._lags(values, points)] if layout["n_lags"] else []
        if len(layout["factors"]):
            mixed = mix_factors(values, latest, layout["factors"])
            values = np.concatenate([values, apply_scale(mixed, Scale(**layout["factor_scale"]))])
        first_levels = self._first_levels(values, layout["n_first"], n_seen + points)
        windows = advance(self.memory, values, layout["sizes"], points)
        spreads = windows[:, :, DEVIATION:READ]
        np.log(np.add(spreads, layout["quiet"], out=spreads), out=spreads)
        parts.insert(0, windows)
        if first_levels is not None:
            age = (np.minimum(n_seen + points, layout["oldest"]) / layout["oldest"])[None]
            parts += [np.concatenate([windows[:, :, 0] - first_levels, first_levels], 1), age, age]
        tables = [part.reshape(prod(part.shape[:-1]), len(points)) for part in parts]
        return np.concatenate(tables, dtype=np.float32) if len(tables) > 1 else tables[0]

    def _lags(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the samples before each point, as (n_channels, n_lags, n_points)."""
        held, n_lags = hold_readings(values, self.memory.latest), self.recent.shape[1]
        if self.memory.n_seen[0] == 0 and held.size:
            self.recent[:] = held[:, :1]
        line = np.concatenate([self.recent, held], axis=1)
        self.recent[:] = line[:, -n_lags:]
        return line.take(points + np.arange(n_lags)[:, None], axis=1)

    def _first_levels(
        self, values: np.ndarray, n_first: int, ages: np.ndarray
    ) -> np.ndarray | None:
        """Return the mean of the first points up to each age, as (n_channels, 1, n_ages)."""
        if not n_first:
            return None
        n_seen = min(int(self.memory.n_seen[0]), n_first)
        held = hold_readings(values[:, : n_first - n_seen].copy(), self.memory.latest)
        sums = np.concatenate([self.first_sums[:, None], held], axis=1).cumsum(axis=1)
        self.first_sums[:] = sums[:, -1]
        counts = np.minimum(ages + 1, n_first)
        return (sums[:, counts - n_seen] / counts).astype(np.float32)[:, None]


def table_at(layout: Layout, recording: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the columns of sorted `points`, from only the samples that their windows reach."""
    behind = _read_behind(layout, recording, points)
    if not layout["ahead"]:
        return behind
    mirrored = recording.shape[1] - 1 - points[::-1]
    ahead = _read_behind(layout | {"n_first": 0}, recording[:, ::-1], mirrored)[:, ::-1]
    return np.concatenate([behind[: len(ahead)], ahead, behind[len(ahead) :]])


def _read_behind(layout: Layout, recording: np.ndarray, points: np.ndarray) -> np.ndarray:
    reader, start = Reader.at_start(layout), points[0] - layout["sizes"][-1]
    if start <= layout["n_first"]:
        return reader.read(layout, recording[:, : points[-1] + 1], points)
    reader.read(layout, recording[:, : layout["n_first"]], points[:0])
    latest = apply_scale(last_readings(recording[:, :start]), Scale(**layout["scale"]))[:, 0]
    reader.memory.latest[: len(latest)], reader.memory.n_seen[0] = latest, start
    return reader.read(layout, recording[:, start : points[-1] + 1], points - start)
