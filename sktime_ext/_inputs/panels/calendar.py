"""The seasons of a panel, and the time encoder's calendar at its positions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._numerics.periods import calendar
from ..._numerics.periods.calendar import DAY, WEEK, YEAR, Clocks
from ..._numerics.periods.column import Encoding
from ..._numerics.periods.sinusoids import make_waves
from .axis import Axis

LONGEST_SEASON = 2016  # steps: a week of five minutes
_LONGER_THAN_DAYS = 1.5 * DAY
_N_HARMONICS = 4  # of each season, for the network
_FEWEST_YEARS = 1.9  # to tell a yearly cycle from a trend


def calendar_seasons(axis: Axis) -> list[int]:
    """Return the lengths, in steps, of the two longest cycles of the calendar that fit a profile.

    A year of days does not: it has no whole number of weeks. Its harmonics are known columns.
    """
    if axis.kind != "datetime":
        return []
    if axis.seconds > _LONGER_THAN_DAYS:
        return [n for n in [round(YEAR / axis.seconds)] if n > 1]
    lengths = [cycle / axis.seconds for cycle in (60, 3600, DAY, WEEK)]
    if not axis.is_open.all():
        days = axis.wall_seconds(np.arange(n_open := axis.is_open.sum())) // DAY % 7
        lengths = [n_open / len(np.unique(days)), n_open]
    whole = {round(n) for n in lengths if abs(n - round(n)) < 0.01 and 1.5 < n <= LONGEST_SEASON}
    return sorted(whole)[-2:]


class Calendar(NamedTuple):
    """What the time alone says of a row."""

    axis: Axis
    seasons: np.ndarray
    encoding: Encoding | None  # the year's harmonics, holidays, and days that stand out

    def phases(self, positions: np.ndarray) -> np.ndarray:
        """Return the place of each position in each season, (n, n_seasons)."""
        phases, axis = positions[:, None] % self.seasons, self.axis
        if axis.zone is not None and axis.clock == "elapsed":  # people keep to the wall clock
            since = axis.wall_seconds(positions) - axis.wall_seconds(np.zeros(1, np.int64))
            by_clock = np.rint(since / axis.seconds).astype(np.int64)[:, None] % self.seasons
        elif axis.clock == "wall" and self.has_year_season:  # 52 weeks would drift off the year
            share = axis.wall_seconds(positions) % YEAR / YEAR
            by_clock = (share[:, None] * self.seasons).astype(np.int64)
        else:
            return phases
        return np.where(np.isin(self.seasons, calendar_seasons(axis)), by_clock, phases)

    def features(self, positions: np.ndarray) -> np.ndarray:
        """Return the first harmonics of each season and of the year, and the marked days."""
        distinct, places = np.unique(positions, return_inverse=True)
        # Many harmonics of the year would tell a network the date, and so what happened on it.
        year = np.arange(self.n_waves).reshape(2, -1)[:, :2].ravel()
        columns = self.columns(distinct)
        tables = [columns[:, year], columns[:, self.n_waves :]]
        for season, phase in zip(self.seasons, self.phases(distinct).T, strict=True):
            harmonics = np.arange(1, min(_N_HARMONICS, season // 2) + 1)
            angles = 2 * np.pi * np.outer(phase, harmonics) / season
            tables += [np.cos(angles), np.sin(angles)]
        return np.hstack(tables, dtype=np.float32)[places]

    def columns(self, positions: np.ndarray) -> np.ndarray:
        """Return the encoding of `positions`, (n, n_columns)."""
        encoding = self.encoding
        out = np.zeros((len(positions), encoding.width if encoding else 0))
        if encoding and out.size:
            wall = self.axis.wall_seconds(positions) - (encoding.calendar_origin or 0)
            encoding.apply(encoding.clocks(wall, wall), out, 0, 1)
            out[:, : self.n_waves] *= np.sqrt(self.n_waves / 2)
        return out

    @property
    def has_year_season(self) -> bool:
        """Whether the calendar's season is the year."""
        return self.axis.kind == "datetime" and self.axis.seconds > _LONGER_THAN_DAYS

    @property
    def n_waves(self) -> int:
        """The number of cosines and sines that `columns` starts with."""
        return 2 * len(self.encoding.waves.periods) if self.encoding else 0

    def to_state(self) -> dict[str, Any]:
        """Return the calendar as arrays and plain values."""
        encoding = self.encoding and self.encoding.to_state()
        return {"axis": self.axis._asdict(), "seasons": self.seasons, "encoding": encoding}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Calendar":
        """Return the calendar that `to_state` gave."""
        encoding = state["encoding"] and Encoding.from_state(state["encoding"])
        return cls(Axis(**state["axis"]), state["seasons"], encoding)


def fit_encoding(
    axis: Axis, positions: np.ndarray, typical: np.ndarray, holidays: Mapping[str, np.ndarray]
) -> Encoding | None:
    """Return the encoding of sorted `positions`, at which the series are typically `typical`."""
    if axis.kind != "datetime":
        if holidays:
            raise ValueError("holidays needs a column of datetimes, and X has none.")
        return None
    seconds = axis.wall_seconds(positions)
    wall = seconds - seconds[0]
    encoding = Encoding(float(wall[-1]) or 1.0, float(seconds[0]))
    encoding = encoding.with_days(wall, holidays, typical[None])[0]
    if axis.clock == "months" or wall[-1] < _FEWEST_YEARS * YEAR:
        return encoding
    clocks = Clocks(wall, wall, calendar.month_clock(wall, seconds[0]))
    # Down to two weeks, or the break at the year's end would pass for a new level. Forecasts of
    # hours gain nothing from harmonics shorter than a month.
    periods = calendar.year_periods(clocks, 12 if axis.is_within_days else 26)
    waves = make_waves(periods, calendar.clocks_of_harmonics(periods), clocks)
    return encoding.with_waves(waves)
