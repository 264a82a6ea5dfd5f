"""The axis of time that all series of a panel share, on which each time is a whole number."""

from typing import Any, NamedTuple

import numpy as np

from ..._numerics.blocks import SMALL_BLOCK
from ..._numerics.periods.calendar import DAY, MONTH, WEEK
from ..series.time_grid import JITTER, Layout, find_grid, month_numbers
from ..time.timestamps import Times, describe_period
from ..time.zones import utc_offsets

_LEAST_JITTER = 0.005  # in steps: how far off a time may be where all others are exact
_MOST_ROWS = 0.85  # the share that sets the grid; the others are then named as off it
_CHANCE = 1e-3  # that a time of the week has no row by accident, below which it counts as closed
_MOST_SLOTS = 7 * 24 * 60  # of a week that is searched for closed times


class Axis(NamedTuple):
    """A *slot* counts steps from the origin, and a *position* counts the slots that are open.

    A series lies a constant `offset` after the slots, in steps: its weeks may start on any day.
    """

    kind: str
    zone: str | None
    ticks_per_unit: int
    clock: str  # "elapsed", "wall" or "months"
    origin: int | float  # on that clock, in ticks or months
    step: float  # likewise
    jitter: float  # in steps
    month_day: int  # ticks from a month's start to its time; if negative, from the next start
    is_open: np.ndarray  # at each slot of a week; one True if nothing is closed

    @property
    def seconds(self) -> float:
        """The length of a step, or its mean length, in the unit of the times."""
        return self.step * MONTH if self.clock == "months" else self.step / self.ticks_per_unit

    @property
    def is_within_days(self) -> bool:
        """Whether a day has several steps."""
        return self.kind == "datetime" and self.seconds < DAY

    def describe(self) -> str:
        """Return the step as text."""
        if self.clock == "months":
            return f"{self.step:g} month(s)"
        closed = (
            "" if self.is_open.all() else ", without the times of the week that never had a row"
        )
        return describe_period(self.seconds, self.kind) + closed

    def steps(self, times: Times) -> np.ndarray:
        """Return the number of steps from the origin to each time."""
        if self.clock == "elapsed":
            return times.since(self._exact_origin()) / self.seconds
        local = times.wall_clock(self.zone)
        if self.clock == "wall":
            return local.since(self._exact_origin()) / self.seconds
        months = month_numbers(local).values
        late = local.since() - self._month_ticks(months) / self.ticks_per_unit
        return (months - self.origin + late / MONTH) / self.step

    def offsets(self, steps: np.ndarray) -> np.ndarray:
        """Return the offsets of the series whose first times are `steps` from the origin."""
        if self.clock == "months":
            return np.rint(steps * self.step) % self.step / self.step
        offsets = steps - np.floor(steps + self.jitter)
        return np.where(abs(offsets) <= self.jitter, 0, offsets)

    def positions(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions that are `steps` after the offsets, and mark those off the grid."""
        slots = np.rint(steps).astype(np.int64)
        is_off = abs(steps - slots) > self.jitter
        if self.is_open.all():
            return slots, is_off
        weeks, slots = np.divmod(slots, len(self.is_open))
        ranks = np.cumsum(self.is_open) - 1
        return weeks * (ranks[-1] + 1) + ranks[slots], is_off | ~self.is_open[slots]

    def _ticks(self, positions: np.ndarray, offsets: Any) -> np.ndarray:
        """Return the times of `positions` on the axis's clock; months are on the wall clock."""
        weeks, ranks = np.divmod(positions, self.is_open.sum())
        slots = weeks * len(self.is_open) + np.flatnonzero(self.is_open)[ranks]
        if isinstance(self.origin, float):
            return self.origin + (slots + offsets) * self.step
        whole = int(self.step)  # apart from the rest, since float64 cannot hold nanoseconds
        rest = np.rint(slots * (self.step - whole) + offsets * self.step).astype(np.int64)
        ticks = self.origin + slots * whole + rest
        return self._month_ticks(ticks) if self.clock == "months" else ticks

    def wall_seconds(self, positions: np.ndarray) -> np.ndarray:
        """Return what the wall clock shows at `positions`, in seconds since 1970."""
        return self.values(positions, 0.0, local=True).astype(np.int64) / self.ticks_per_unit

    def values(self, positions: np.ndarray, offsets: Any, *, local: bool = False) -> np.ndarray:
        """Return the times of `positions`. Aware ones are in UTC, or on the `local` wall clock."""
        ticks = self._ticks(positions, offsets)
        if self.kind == "number":
            return ticks
        if self.zone is not None and self.clock == "elapsed" and local:
            ticks = ticks + self._utc_offsets(ticks)
        elif self.zone is not None and self.clock != "elapsed" and not local:
            ticks = ticks - self._utc_offsets(ticks - self._utc_offsets(ticks))
        unit = {1: "s", 10**3: "ms", 10**6: "us", 10**9: "ns"}[self.ticks_per_unit]
        return ticks.astype(f"{'M' if self.kind == 'datetime' else 'm'}8[{unit}]")

    def _utc_offsets(self, ticks: np.ndarray) -> np.ndarray:
        assert self.zone is not None
        offsets = utc_offsets(ticks.ravel() // self.ticks_per_unit, self.zone)
        return offsets.reshape(ticks.shape) * self.ticks_per_unit

    def _exact_origin(self) -> int | float:
        return self.origin if self.kind == "number" else self.origin * 10**9 // self.ticks_per_unit

    def _month_ticks(self, months: np.ndarray) -> np.ndarray:
        starts = (months + (self.month_day < 0)).astype("M8[M]").astype("M8[s]").astype(np.int64)
        return starts * self.ticks_per_unit + self.month_day


def find_axis(times: Times, layout: Layout, first_rows: np.ndarray, what: str) -> Axis:
    """Return the axis of a table. `first_rows` has a row of each series."""
    if "," in (times.zone or ""):
        raise ValueError(
            f"{what} has the UTC offsets {times.zone} and no named zone, so the clock at later "
            "times is unknown. Convert it to one zone, such as 'Europe/Paris'."
        )
    if len(first_rows) == len(times):
        raise ValueError(f"{what} shows no step: no series has two rows.")
    some = np.flatnonzero(layout.cases <= layout.n_cases * SMALL_BLOCK // len(times))
    local = times.wall_clock(times.zone)
    month_day = _month_day(local[some]) if times.kind == "datetime" else None
    _, step, on_clock, _, _ = find_grid(
        times if month_day is None else month_numbers(local), layout, what
    )
    step = _commonest_step(on_clock.values[some], layout.cases[some], step)
    axis = Axis(
        times.kind,
        times.zone,
        times.ticks_per_unit,
        "elapsed",
        0,
        step,
        JITTER,
        0,
        np.ones(1, bool),
    )
    if month_day is not None:
        axis = axis._replace(clock="months", step=float(round(step)), month_day=month_day)
    elif times.kind != "datetime":
        axis = axis._replace(origin=times.values.min().item())
    else:
        on_wall = axis._replace(clock="wall", origin=local.values.min().item())
        is_open = _open_slots(on_wall, local, layout.cases, first_rows)
        # Days and opening hours keep to the wall clock when it changes; other hours do not.
        if axis.seconds > DAY * (1 - JITTER) or not is_open.all() or on_clock.zone != times.zone:
            axis = on_wall._replace(is_open=is_open)
        else:
            axis = axis._replace(origin=times.values.min().item())
    steps = axis.steps(times[some]) - axis.steps(times[first_rows])[layout.cases[some]]
    usual = np.quantile(abs(steps - np.rint(steps)), 0.9)
    return axis._replace(jitter=float(np.clip(10 * usual, _LEAST_JITTER, JITTER)))


def _commonest_step(ticks: np.ndarray, cases: np.ndarray, step: float) -> float:
    """Return the exact step of most gaps. A wrong time would move the mean, or halve the step."""
    order = np.lexsort((ticks, cases))
    gaps = np.diff(ticks[order])[np.diff(cases[order]) == 0]
    gaps = np.sort(gaps[gaps > step / 2])
    for gap in gaps[[len(gaps) // 2, len(gaps) // 20]] if len(gaps) else ():
        if np.mean(gaps % gap == 0) > _MOST_ROWS:
            return float(gap)
    return step


def _month_day(local: Times) -> int | None:
    """Return the ticks from the start or the end of the month that most times have, if any."""
    months = month_numbers(local).values
    edges = [(months + k).astype("M8[M]").astype("M8[s]").astype(np.int64) for k in (0, 1)]
    after, before = (local.values - edge * local.ticks_per_unit for edge in edges)
    is_last_day = np.median(before) >= -DAY * local.ticks_per_unit
    for ticks in (before, after) if is_last_day else (after, before):
        usual = np.sort(ticks)[len(ticks) // 2]
        if np.mean(ticks == usual) > _MOST_ROWS:
            return int(usual)
    return None


def _open_slots(axis: Axis, local: Times, cases: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """Mark the slots of the week that have rows, if the others cannot be empty by chance."""
    n_slots, always = round(WEEK / axis.seconds), np.ones(1, bool)
    if not 1 < n_slots <= _MOST_SLOTS or not np.isclose(n_slots * axis.seconds, WEEK):
        return always
    steps = axis.steps(local)
    slots = np.rint(steps - axis.offsets(steps[first_rows])[cases]).astype(np.int64)
    is_open = np.bincount(slots % n_slots, minlength=n_slots) > 0
    if is_open.all():
        return always
    # The slots that any series has, against those that the open times of the span hold.
    n_seen, n_weeks = len(np.unique(slots)), (np.ptp(slots) + 1) // n_slots
    n_held = np.count_nonzero(is_open[np.arange(slots.min(), slots.max() + 1) % n_slots])
    missing = (n_held - n_seen + 1) / (n_held + 2)
    return is_open if n_weeks > 1 and n_slots * missing**n_weeks < _CHANCE else always
