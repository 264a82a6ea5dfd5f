"""The regular time grid on which the rows of a long table are put."""

import datetime as dt
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._numerics.blocks import SMALL_BLOCK
from ..._numerics.grids.cells import is_on_grid, place_rows, time_ranges
from ..._numerics.periods.calendar import DAY, MONTH
from ..time.timestamps import Times, describe_period, read_period

# How far from its grid point a time may lie, in steps. At 104 Hz, whole milliseconds are 10% off.
JITTER = 0.15
_MOST_OFF_GRID = 0.02  # as a share of the rows; with more, the grid is finer or there is none
# Any whole numbers lie on a grid of step 1. It is not their own if they typically skip more cells.
_MAX_TYPICAL_GAP = 10
_ALWAYS_ALLOWED_BYTES = 2**32
_MAX_BYTES_PER_READING = 128  # past the size above: a grid may be 16 times its readings


class Grid(NamedTuple):
    """Where each row goes. The cells of all cases lie end to end."""

    cells: np.ndarray | None  # (n_rows,), -1 for a row that is left out; None if row i is cell i
    bounds: np.ndarray  # (n_cases + 1,)


class Layout(NamedTuple):
    """What is known of the table beside its times."""

    cases: np.ndarray  # (n_rows,) each row's case; -1 for a row that is left out
    n_cases: int
    cell_bytes: int  # of all channels
    n_readings: int
    name_case: Callable[[int], str]
    # What the user can do about times on no grid, and about a grid that is too large.
    if_irregular: str = (
        "Pass every= to average the readings in cells of that length, or time=None to take the "
        "rows in their order."
    )
    if_large: str = "Pass a larger every=, or check that case for a wrong time."


class OwnGrid(NamedTuple):
    """The grid that the times themselves lie on."""

    grid: Grid
    step: float  # in ticks of the clock
    clock: Times  # the times as given, on the wall clock, or as numbers of months
    n_off: int  # times between two steps
    fault: str  # names the first of them


def place_on_grid(times: Times, every: Any, layout: Layout, what: str) -> Grid:
    """Put rows in cells of length `every`, from each case's first time. None finds the step."""
    if every is None:
        found = find_grid(times, layout, what)
        if found.n_off:
            warnings.warn(
                f"{what} has {found.n_off} time(s) off its grid: {found.fault}. Each counts toward "
                "the mean at the nearest step. Pass every= to choose the step.",
                stacklevel=3,
            )
        return found.grid
    times, step = _on_clock(times, every)
    # A sample that comes a little early belongs to the cell that it was meant for.
    gap = _sampling_gap(_gaps(times, layout.cases, next(_samples(layout))))
    ratio = max(gap / step, step / gap) if gap else 1.5
    slack = min(gap / step, 1) / 2 if abs(ratio / round(ratio) - 1) < 0.02 else None
    return _place(times, step, slack, layout, what)[0]


def _on_clock(times: Times, every: Any) -> tuple[Times, float]:
    """Return the times on a clock on which `every` has one length, and that length in ticks."""
    import pandas as pd

    if isinstance(every, str) and times.kind != "number":
        with suppress(ValueError):  # pandas has no name for "1 month" or "2 days"
            every = pd.tseries.frequencies.to_offset(every)
    if isinstance(every, pd.offsets.Day):
        every = dt.timedelta(every.n)
    elif isinstance(every, pd.offsets.Tick):
        return times, read_period(pd.Timedelta(every), times.kind, "every") * times.ticks_per_unit
    if isinstance(every, pd.offsets.BaseOffset):
        if times.kind != "datetime" or every.n < 1 or type(every) is pd.DateOffset:
            raise ValueError(
                f'every={every!r} must be a positive frequency, such as "MS", on datetimes.'
            )
        return _periods(times, every.base), every.n
    step = read_period(every, times.kind, "every")
    n_months = round(step / MONTH)
    if times.kind == "datetime" and n_months and np.isclose(step, n_months * MONTH, 1e-9):
        return month_numbers(times), n_months
    if step % DAY == 0:  # a local day has 23 or 25 hours when the clocks change
        times = times.wall_clock(times.zone)
    return times, step * times.ticks_per_unit


def _periods(times: Times, offset: Any) -> Times:
    """Return the number of the bin that pandas' ``resample`` puts each time in."""
    import pandas as pd

    seconds = times.wall_clock(times.zone).values[~times.missing] // times.ticks_per_unit
    distinct, places = np.unique(seconds, return_inverse=True)
    counts = pd.Series(0, distinct.astype("M8[s]")).resample(offset).size().to_numpy()
    numbers = np.zeros(len(times), np.int64)
    numbers[~times.missing] = np.arange(len(counts)).repeat(counts)[places]
    return Times(numbers, times.missing, "number")


def _sampling_gap(gaps: np.ndarray) -> float:
    """Return the mean gap of a sampling clock that most gaps follow, or else 0."""
    if len(gaps) < _MAX_TYPICAL_GAP:
        return 0.0
    usual = gaps[abs(gaps / np.median(gaps) - 1) < 1 / 3]
    return float(usual.mean()) if len(usual) > len(gaps) / 2 else 0.0


def find_grid(times: Times, layout: Layout, what: str) -> OwnGrid:
    """Return the coarsest grid that nearly all times lie on."""
    faults = []
    for clock, rows, rank in product(_clocks(times), _samples(layout), (0.1, 0)):
        gaps = _gaps(clock, layout.cases, rows)
        if len(gaps) == 0 and not isinstance(rows, slice):
            continue
        gaps = gaps if len(gaps) else np.ones(1)
        short = np.quantile(gaps, rank, method="lower")
        short = gaps[(gaps >= 0.7 * short) & (gaps < 1.4 * short)].mean()  # without their jitter
        multiples = np.rint(gaps / short)
        if np.median(multiples) > _MAX_TYPICAL_GAP:
            typical, least = (_length(gap, clock) for gap in (float(np.median(gaps)), short))
            faults.append(f"its times are typically {typical} apart, but some only {least}")
            continue
        # The mean over all whole gaps has far less rounding error than that of the short ones.
        is_whole = (abs(gaps / short - multiples) < 0.4) & (multiples > 0)
        step = gaps[is_whole].sum() / multiples[is_whole].sum()
        grid, n_off, row = _place(clock, step, 0.5, layout, what)
        off = f"the time of {layout.name_case(layout.cases[row])} at row {row}" if n_off else ""
        fault = f"{off} lies between two steps of {_length(step, clock)}"
        if n_off <= _MOST_OFF_GRID * len(times):
            return OwnGrid(grid, float(step), clock, n_off, fault)
        faults.append(fault)
    raise ValueError(f"{what} is on no regular grid: {faults[0]}. {layout.if_irregular}")


def _clocks(times: Times) -> Iterator[Times]:
    """Yield the ways of counting time in which a grid could be regular."""
    if times.kind != "datetime":
        yield times
        return
    head = times[:SMALL_BLOCK]
    if _is_monthly(head[~head.missing]) and _is_monthly(times[~times.missing]):
        yield month_numbers(times)
    yield times
    if times.zone is not None:
        yield times.wall_clock(times.zone)


def _is_monthly(times: Times) -> bool:
    """Say whether all times are at one hour of one day of the month, or of its last day."""
    ticks = times.wall_clock(times.zone).values
    if len(ticks) == 0 or np.ptp(ticks % (int(DAY) * times.ticks_per_unit)) > 0:
        return False
    days = _days(times)
    months = days.astype("M8[M]")
    return any(np.ptp((days - edge).astype(np.int64)) == 0 for edge in (months, months + 1))


def _days(times: Times) -> np.ndarray:
    return (times.wall_clock(times.zone).values // (int(DAY) * times.ticks_per_unit)).astype(
        "M8[D]"
    )


def month_numbers(times: Times) -> Times:
    """Return the months since 1970 that datetimes lie in, on their wall clock."""
    numbers = _days(times).astype("M8[M]").astype(np.int64)
    return replace(times, values=numbers, kind="number", ticks_per_unit=1, zone=None, offsets=None)


def _samples(layout: Layout) -> Iterator[Any]:
    """Yield the rows of the first few cases, and then all rows: sorting those is slow."""
    n_rows = len(layout.cases)
    if n_rows > SMALL_BLOCK:
        n_cases = max(1, layout.n_cases * SMALL_BLOCK // n_rows)
        yield np.flatnonzero(layout.cases < n_cases)[:SMALL_BLOCK]
    yield slice(None)


def _gaps(times: Times, cases: np.ndarray, rows: Any) -> np.ndarray:
    """Return the gaps between the distinct times of each case, in ticks."""
    cases, values = cases[rows], times.values[rows]
    cases, values = cases[cases >= 0], values[cases >= 0]
    order = np.lexsort((values, cases))
    gaps = np.diff(values[order])[np.diff(cases[order]) == 0]
    return gaps[gaps > _rounding(times, values)].astype(np.float64)


def _rounding(times: Times, values: np.ndarray) -> float:
    """Return how far apart two computations of the same time may be, such as 3 * 0.1 and 0.3."""
    if values.dtype.kind != "f":
        return 0.0
    return float(np.abs(values).max(initial=0) * np.finfo(times.dtype).eps)


def _place(
    times: Times, step: float, slack: float | None, layout: Layout, what: str
) -> tuple[Grid, int, int]:
    """Return the grid, the number of times that lie off it, and the row of the first.

    `slack` is in steps: 0.5 takes the nearest grid point, and None the one at or before the time.
    """
    if is_on_grid(layout.cases, times.values, float(step)):
        numbers = np.arange(layout.n_cases + 1, dtype=layout.cases.dtype)
        bounds = np.searchsorted(layout.cases, numbers)
        n_bytes = float(bounds[-1]) * layout.cell_bytes
        if np.diff(bounds).all() and n_bytes <= _ALWAYS_ALLOWED_BYTES:
            return Grid(None, bounds), 0, 0
    limits: Any = (np.finfo if times.values.dtype.kind == "f" else np.iinfo)(times.values.dtype)
    first = np.full(layout.n_cases, limits.max, times.values.dtype)
    last = np.full(layout.n_cases, limits.min, times.values.dtype)
    time_ranges(layout.cases, times.values, first, last)
    has_no_times = first > last
    first[has_no_times] = last[has_no_times] = 0
    if slack is None:
        slack = min(0.5, 1e-9 + 2 * _rounding(times, np.r_[first, last]) / step)
    spans = last - first
    spans = np.where(spans < 0, np.inf, spans)  # the difference overflowed
    lengths = np.floor(spans / step + slack) + 1
    n_bytes = lengths.sum() * layout.cell_bytes
    if n_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_BYTES_PER_READING * layout.n_readings):
        longest = int(lengths.argmax())
        raise ValueError(
            f"A grid of step {_length(step, times)} would take {n_bytes / 2**30:,.0f} GiB of "
            f"memory, nearly all of it NaN. {what} spans {_length(spans[longest], times)} in "
            f"{layout.name_case(longest)}, which is {lengths[longest]:,.0f} steps. "
            + layout.if_large
        )
    bounds = np.concatenate([[0], np.cumsum(lengths.astype(np.int64))])
    cells = np.empty(len(layout.cases), np.int32 if bounds[-1] < 2**31 else np.int64)
    given = layout.cases, times.values, first, bounds
    n_off, row = place_rows(*given, float(step), slack, JITTER, cells)
    return Grid(cells, bounds), n_off, row


def _length(ticks: float, times: Times) -> str:
    return describe_period(ticks / times.ticks_per_unit, times.kind)
