"""The calendar's cycles, and the three clocks that a period can follow.

Elapsed time runs evenly. The wall clock jumps with summer time. The month clock is the wall clock
stretched so that every month has the mean length, which makes months and years exact periods.
"""

from typing import NamedTuple

import numpy as np

from ..kernels import kernel
from .priors import first_of_each, harmonics

DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
MONTH = YEAR / 12

ELAPSED, WALL, MONTHS = range(3)

# The Gregorian calendar repeats every 400 years.
_MONTH_STARTS = np.arange(4801).astype("M8[M]").astype("M8[s]").astype(np.float64)
# A grid resolves periods of two steps. The slack is for months, whose lengths differ.
_FEWEST_STEPS = 1.9
_FEWEST_GAPS = 5  # fewer do not show that there is a grid
_YEAR_HARMONICS = 12  # down to a month


class Clocks(NamedTuple):
    """The same times on each clock, counted from the first training time."""

    elapsed: np.ndarray
    wall: np.ndarray
    months: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Clocks":
        """Return some of the times."""
        return Clocks(self.elapsed[rows], self.wall[rows], self.months[rows])


class _Cycle(NamedTuple):
    length: float
    first_rank: float  # harmonics are taken in order of rank
    rank_step: float  # what each further harmonic adds
    most: float  # harmonics


# A week's harmonics are cheap: they are how the shape of the day can differ between weekdays.
_CYCLES = [
    _Cycle(DAY, 1.0, 1.0, np.inf),
    _Cycle(WEEK, 1.1, 0.4, np.inf),
    _Cycle(YEAR, 1.2, 2.5, _YEAR_HARMONICS),
    _Cycle(3600.0, 6.0, 6.0, np.inf),
    _Cycle(60.0, 12.0, 12.0, np.inf),
    _Cycle(1.0, 24.0, 24.0, np.inf),
]
_MONTH_CYCLE = _Cycle(MONTH, 12.5, 4.0, 15)


def month_clock(wall: np.ndarray, origin: float) -> np.ndarray:
    """Return the month clock of times `wall` seconds after `origin`, which is in epoch seconds."""
    shifts = np.empty(len(wall) + 1)
    _month_shifts(np.concatenate([wall, [0.0]]) + origin, _MONTH_STARTS, shifts)
    return wall + (shifts[:-1] - shifts[-1])


def month_grid(seconds: np.ndarray) -> list[int]:
    """Describe times that are all at the start, or all on the last day, of their months.

    The result is the first month since 1970, the months per step, and the seconds from a month's
    start to its time, which count back from the next start for last days. It is empty otherwise.
    """
    for stamps in (seconds[:_FEWEST_GAPS], seconds):  # most times fail on the first few
        months = (stamps + DAY).astype("M8[s]").astype("M8[M]")
        offsets = stamps - months.astype("M8[s]").astype(np.float64)
        if np.ptp(offsets) > 0 or offsets[0] >= DAY:
            return []
    numbers = np.unique(months.astype(np.int64))
    if len(numbers) <= _FEWEST_GAPS:
        return []
    return [int(numbers[0]), int(np.gcd.reduce(np.diff(numbers))), int(offsets[0])]


def to_month_grid(seconds: np.ndarray, first: int, step: int, offset: int) -> np.ndarray:
    """Return the time of a `month_grid` that stands for the month or quarter of each time."""
    months = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)
    months += (first - months) % -step + step * (offset < 0)
    return months.astype("M8[M]").astype("M8[s]").astype(np.float64) + offset


def given_periods(
    cycles: np.ndarray, n_each: int, n_in_all: int | None, times: Clocks, *, on_calendar: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct harmonics of `cycles`, and the clock of each.

    With `n_in_all`, there are at most that many, and none that only repeats a lower one on `times`.
    """
    periods, source = harmonics(cycles, n_each)
    if n_in_all is not None:
        resolved = (periods >= shortest_period(times.wall)) | np.isin(periods, cycles)
        periods, source = periods[resolved][:n_in_all], source[resolved][:n_in_all]
    on_wall = _is_whole(cycles / DAY) | _is_whole(DAY / cycles)
    clocks = np.where(_is_whole(cycles / MONTH), MONTHS, np.where(on_wall, WALL, ELAPSED))
    return periods, np.where(on_calendar, clocks[source], ELAPSED)


def clocks_of_harmonics(seconds: np.ndarray) -> np.ndarray:
    """Return the clock of each harmonic of the calendar."""
    return np.where((seconds > DAY) & _is_whole(YEAR / seconds), MONTHS, WALL)


def is_month_harmonic(seconds: np.ndarray) -> np.ndarray:
    """Mark the month and its harmonics."""
    return (seconds > DAY) & _is_whole(MONTH / seconds)


def calendar_periods(clocks: Clocks, n: int, *, with_month: bool) -> np.ndarray:
    """Return up to `n` harmonics of the calendar that the times resolve, by usefulness."""
    shortest = shortest_period(clocks.wall)
    periods, ranks = [], []
    for cycle in _CYCLES + [_MONTH_CYCLE] * with_month:
        resolved = _resolved(clocks, cycle.length, min(n, cycle.most), shortest)
        periods.append(resolved)
        ranks.append(cycle.first_rank + cycle.rank_step * np.arange(len(resolved)))
    ranked = np.concatenate(periods)[np.argsort(np.concatenate(ranks), kind="stable")]
    return ranked[first_of_each(ranked)[:n]]


def default_periods(clocks: Clocks, n: int) -> np.ndarray:
    """Return up to `n` calendar periods for times that come without a target; perhaps none."""
    periods = calendar_periods(clocks, n, with_month=True)
    # The next longer cycle tells apart times that the shorter ones confuse.
    longer = [cycle for cycle in (60.0, 3600.0, DAY, WEEK) if 0.9 * cycle > np.ptp(clocks.wall)]
    periods = np.r_[periods, longer[:1]] if len(periods) else periods
    return periods[first_of_each(periods)[:n]]


def year_periods(clocks: Clocks, n_harmonics: int) -> np.ndarray:
    """Return the year and its first harmonics, as far as the times resolve."""
    return _resolved(clocks, YEAR, n_harmonics, shortest_period(clocks.wall))


def fine_periods(clocks: Clocks) -> np.ndarray:
    """Return the month's harmonics and the year's up to the 52nd, as far as the times resolve."""
    shortest = shortest_period(clocks.wall)
    return np.r_[_resolved(clocks, MONTH, 15, shortest), _resolved(clocks, YEAR, 52, shortest)]


def shortest_period(times: np.ndarray) -> float:
    """Return the shortest period that times on or near a grid resolve, and 0 for other times."""
    gaps = np.diff(np.unique(times))
    if len(gaps) < _FEWEST_GAPS:
        return 0.0
    ranks = len(gaps) // 10, len(gaps) // 2
    small, median = np.partition(gaps, ranks)[list(ranks)]
    return _FEWEST_STEPS * float(median) if small > median / 2 else 0.0


@kernel
def _month_shifts(seconds: np.ndarray, starts: np.ndarray, shifts: np.ndarray) -> None:
    """Fill in how far the month clock is ahead of the wall clock at each epoch second."""
    for row in range(len(seconds)):
        time = seconds[row] - np.floor(seconds[row] / starts[-1]) * starts[-1]
        if not 0 <= time < starts[-1]:  # a missing time
            time = 0.0
        month = min(int(time / MONTH), len(starts) - 2)  # right to within one
        month += int(time >= starts[month + 1]) - int(time < starts[month])
        share = (time - starts[month]) / (starts[month + 1] - starts[month])
        shifts[row] = (month + share) * MONTH - time


def _resolved(clocks: Clocks, cycle: float, most: float, shortest: float) -> np.ndarray:
    times = clocks.months if cycle >= MONTH else clocks.wall
    # Part of a cycle would be fitted as a trend, and then reverse in the forecast.
    if cycle < shortest or np.ptp(times) + shortest / 2 < 0.9 * cycle:
        return np.empty(0)
    for some in (times[:1024], times):  # the first few usually have phases enough
        phases = np.round(some % cycle, 3 if cycle >= MONTH else 6)
        n_phases = len(np.unique(np.where(phases < cycle, phases, 0)))
        if n_phases >= 2 * most:
            break
    periods = cycle / np.arange(1, min(most, n_phases // 2) + 1)
    return periods[periods >= shortest]


def _is_whole(ratios: np.ndarray) -> np.ndarray:
    return np.abs(ratios - np.rint(ratios)) <= 1e-9 * ratios
