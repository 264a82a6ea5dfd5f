"""The regular time grid on which the rows of a long table are put."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics.grids.cells import is_on_grid, place_rows, time_ranges
from .timestamps import Times, describe_period, read_period

_DAY = 86_400
_MONTH = read_period("1month", "datetime")
# How far from its grid point a time may lie, in steps. At 30 Hz, whole milliseconds are 2% off.
_JITTER = 0.03
# Any whole numbers lie on a grid of step 1. It is not their own if they typically skip more cells.
_MAX_TYPICAL_GAP = 10
_SAMPLE_ROWS = 2**16  # from which the step is guessed, before all rows are held to it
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


def place_on_grid(times: Times, every: Any, layout: Layout, what: str) -> Grid:
    """Put rows in cells of length `every`, from each case's first time. None finds the step."""
    if every is None:
        return _own_grid(times, layout, what)
    step = read_period(every, times.kind, "every")
    n_months = round(step / _MONTH)
    if times.kind == "datetime" and n_months and np.isclose(step, n_months * _MONTH, 1e-9):
        times, step = _months(times), n_months
    elif step % _DAY == 0:  # a local day has 23 or 25 hours when the clocks change
        times = times.wall_clock(times.zone)
    return _place(times, step * times.ticks_per_unit, None, layout, what)[0]


def _own_grid(times: Times, layout: Layout, what: str) -> Grid:
    """Return the grid of the shortest gap within a case, if all times lie on it."""
    faults = []
    for clock in _clocks(times):
        for rows in _samples(layout):
            gaps = _gaps(clock, layout.cases, rows)
            if len(gaps) == 0 and not isinstance(rows, slice):
                continue
            shortest = gaps.min() if len(gaps) else 1.0
            multiples = np.rint(gaps / shortest)
            if len(gaps) and np.median(multiples) > _MAX_TYPICAL_GAP:
                typical, least = (_length(gap, clock) for gap in (np.median(gaps), shortest))
                fault = f"its times are typically {typical} apart, but some only {least}"
                continue
            # The mean over all gaps has far less rounding error than the shortest.
            step = gaps.sum() / multiples.sum() if len(gaps) else shortest
            grid, error, row = _place(clock, step, 0.5, layout, what)
            if error <= _JITTER:
                return grid
            fault = (
                f"the shortest gap is {_length(shortest, clock)}, but the time of "
                f"{layout.name_case(layout.cases[row])} at row {row} lies between two such steps"
            )
        faults.append(fault)
    raise ValueError(
        f"{what} is on no regular grid: {faults[0]}. Pass every= to average the readings in cells "
        "of that length, or time=None to take the rows in their order."
    )


def _clocks(times: Times) -> Iterator[Times]:
    """Yield the ways of counting time in which a grid could be regular."""
    if times.kind != "datetime":
        yield times
        return
    head = times[:_SAMPLE_ROWS]
    if _is_monthly(head[~head.missing]) and _is_monthly(times[~times.missing]):
        yield _months(times)
    yield times
    if times.zone is not None:
        yield times.wall_clock(times.zone)


def _is_monthly(times: Times) -> bool:
    """Say whether all times are at one hour of one day of the month, or of its last day."""
    ticks = times.wall_clock(times.zone).values
    if len(ticks) == 0 or np.ptp(ticks % (_DAY * times.ticks_per_unit)) > 0:
        return False
    days = _days(times)
    months = days.astype("M8[M]")
    return any(np.ptp((days - edge).astype(np.int64)) == 0 for edge in (months, months + 1))


def _days(times: Times) -> np.ndarray:
    return (times.wall_clock(times.zone).values // (_DAY * times.ticks_per_unit)).astype("M8[D]")


def _months(times: Times) -> Times:
    numbers = _days(times).astype("M8[M]").astype(np.int64)
    return replace(times, values=numbers, kind="number", ticks_per_unit=1, zone=None, offsets=None)


def _samples(layout: Layout) -> Iterator[Any]:
    """Yield the rows of the first few cases, and then all rows: sorting those is slow."""
    n_rows = len(layout.cases)
    if n_rows > _SAMPLE_ROWS:
        n_cases = max(1, layout.n_cases * _SAMPLE_ROWS // n_rows)
        yield np.flatnonzero(layout.cases < n_cases)[:_SAMPLE_ROWS]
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
) -> tuple[Grid, float, int]:
    """Return the grid, and the largest distance of a time from its grid point with its row.

    `slack` is in steps: 0.5 takes the nearest grid point, and None the one at or before the time.
    """
    if is_on_grid(layout.cases, times.values, float(step)):
        numbers = np.arange(layout.n_cases + 1, dtype=layout.cases.dtype)
        bounds = np.searchsorted(layout.cases, numbers)
        n_bytes = float(bounds[-1]) * layout.cell_bytes
        if np.diff(bounds).all() and n_bytes <= _ALWAYS_ALLOWED_BYTES:
            return Grid(None, bounds), 0.0, 0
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
            f"{layout.name_case(longest)}, which is {lengths[longest]:,.0f} steps. Pass a larger "
            "every=, or check that case for a wrong time."
        )
    bounds = np.concatenate([[0], np.cumsum(lengths.astype(np.int64))])
    cells = np.empty(len(layout.cases), np.int32 if bounds[-1] < 2**31 else np.int64)
    error, row = place_rows(layout.cases, times.values, first, bounds, float(step), slack, cells)
    return Grid(cells, bounds), error, row


def _length(ticks: float, times: Times) -> str:
    return describe_period(ticks / times.ticks_per_unit, times.kind)
