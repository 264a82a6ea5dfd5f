"""The encoding of one column of times: how it is fitted, named and applied."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .calendar import DAY, MONTHS, YEAR, Clocks, month_clock, to_month_grid
from .days import Rule, find_rules, holiday_days, mark_days
from .level import FEWEST_BINS, N_BINS, Level
from .search import fill_periods, learn_periods
from .sinusoids import Waves, encode, make_waves
from .trend import Trend, fit_trend

# A trend is fitted on at most this many rows and leading periods, which bounds its cost.
_TREND_ROWS = 20_000
_TREND_PERIODS = 64
_SLOW = 4 / N_BINS  # spans; the level can follow a cycle that is this long
_HOLIDAY_HARMONICS = DAY / np.arange(1, 4)


def _no_days() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Encoding:
    """A column's features, in order: cosines, sines, marked days, holidays' cycles, trends."""

    span: float  # of the training times
    calendar_origin: float | None  # epoch seconds of time 0 on the wall clock, if it has a calendar
    waves: Waves = field(default_factory=lambda: Waves(np.empty(0), _no_days(), np.empty(0)))
    holidays: np.ndarray = field(default_factory=_no_days)  # which are no business days
    listed: dict[str, np.ndarray] = field(default_factory=dict)  # the days of each holiday column
    rules: list[Rule] = field(default_factory=list)
    holiday_waves: list[int] = field(default_factory=list)  # features repeated for holidays alone
    trends: list[Trend] = field(default_factory=list)
    linear: bool = False  # whether the last feature runs from 0 to 1 over the span
    outliers: np.ndarray = field(default_factory=lambda: np.empty(0))  # among the training times
    months: list[int] = field(default_factory=list)  # the `month_grid` of the training times

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Return the encoding that `to_state` gave."""
        trends = [
            Trend(each["level"] and Level(**each["level"]), each["base"], each["growth"])
            for each in state["trends"]
        ]
        rules = [Rule(**rule) for rule in state["rules"]]
        return cls(**{**state, "waves": Waves(**state["waves"]), "rules": rules, "trends": trends})

    def to_state(self) -> dict[str, Any]:
        """Return the encoding as arrays and plain values."""
        trends = [
            each._asdict() | {"level": each.level and each.level._asdict()} for each in self.trends
        ]
        rules = [rule._asdict() for rule in self.rules]
        return vars(self) | {"waves": self.waves._asdict(), "rules": rules, "trends": trends}

    @property
    def width(self) -> int:
        """The number of features."""
        n_trends = sum(len(trend.names()) for trend in self.trends) + self.linear
        n_days = len(self.listed) + len(self.rules) + len(self.holiday_waves)
        return 2 * len(self.waves.periods) + n_days + n_trends

    def names(self, period_names: list[str]) -> list[str]:
        """Return the features' names."""
        names = [f"{wave}_{period}" for wave in ("cos", "sin") for period in period_names]
        names += [*self.listed, *(rule.name() for rule in self.rules)]
        names += [f"holiday_{names[index]}" for index in self.holiday_waves]
        names += [name for trend in self.trends for name in trend.names()]
        return numbered(names + ["trend"] * self.linear)

    def clocks(self, elapsed: np.ndarray, wall: np.ndarray) -> Clocks:
        """Return the times on every clock that the waves read."""
        if self.calendar_origin is not None and self.months:
            seconds = np.nan_to_num(wall) + self.calendar_origin
            shift = to_month_grid(seconds, *self.months) - seconds
            elapsed, wall = elapsed + shift, wall + shift
        if self.calendar_origin is None or MONTHS not in self.waves.clocks.tolist():
            return Clocks(elapsed, wall, wall)
        return Clocks(elapsed, wall, month_clock(wall, self.calendar_origin))

    def apply(self, times: Clocks, out: np.ndarray, first: int, n_threads: int | None) -> None:
        """Write the features into the columns of `out` from `first`."""
        encode(times, self.waves, out, first, n_threads)
        features, n_periods = out[:, first : first + self.width], len(self.waves.periods)
        column = 2 * n_periods
        if column == features.shape[1]:
            return
        if self.listed or self.rules:
            marks = self._marks(np.nan_to_num(times.wall))
            features[:, column : column + marks.shape[1]] = marks
            column += marks.shape[1]
            for index in self.holiday_waves:
                features[:, column] = marks[:, 0] * features[:, index] * np.sqrt(n_periods)
                column += 1
        share = times.elapsed / self.span
        # One row with a trend far out of range would decide the next model's slope.
        share[np.isin(times.elapsed, self.outliers)] = 0.5
        for trend in self.trends:
            level = np.zeros(len(share)) if trend.level is None else trend.level.at(share)
            for values in trend.columns(level, features):
                features[:, column] = values
                column += 1
        if self.linear:
            features[:, column] = share
        features[np.isnan(share)] = np.nan

    def with_days(
        self, wall: np.ndarray, holidays: Mapping[str, np.ndarray], targets: np.ndarray | None
    ) -> tuple[Self, np.ndarray | float]:
        """Add columns for the holidays, and for the days on which `targets` stand out.

        The second result is the effect of those days on `targets`.
        """
        days, day_of = np.unique(self._days(wall), return_inverse=True)
        listed, every = {}, _no_days()
        if holidays:
            every = np.unique(np.concatenate(list(holidays.values())))
            step = int(np.median(np.diff(days))) if len(days) > 1 else 1
            listed = holiday_days(holidays, step if step <= 31 else 1)
            # A column that is constant in training carries no information. The first always stays.
            marks = mark_days(days, listed, [], every)
            varies = np.r_[True, np.ptp(marks[:, 1:].astype(int), axis=0) > 0]
            listed = {name: listed[name] for name, kept in zip(listed, varies, strict=True) if kept}
        if targets is None:
            return replace(self, holidays=every, listed=listed), 0.0
        means = np.array([np.bincount(day_of, row) for row in targets]) / np.bincount(day_of)
        rules, effects = find_rules(days, means, listed, every)
        return replace(self, holidays=every, listed=listed, rules=rules), effects[:, day_of]

    def with_waves(self, waves: Waves) -> Self:
        """Set the sinusoids. A holiday gets a daily cycle of its own, where there is one."""
        if "holiday" not in self.listed:
            return replace(self, waves=waves)
        cosines = np.flatnonzero(np.isin(waves.periods, _HOLIDAY_HARMONICS))
        repeated = np.r_[cosines, cosines + len(waves.periods)].tolist()
        return replace(self, waves=waves, holiday_waves=repeated)

    def with_learned(
        self,
        times: Clocks,
        targets: np.ndarray,
        effects: Any,
        n: int,
        trend: bool | str,
        knows_steps: bool = False,
    ) -> Self:
        """Set up to `n` sinusoids from the periods of `targets`; "auto" adds their trends too.

        `effects` are the parts of the targets that are known not to be periodic.
        """
        # The calendar has no cycle shorter than a second.
        has_calendar = self.calendar_origin is not None and self.span >= 1
        periodic = targets - effects
        found = learn_periods(times, periodic, n, has_calendar=has_calendar, trend=trend)
        uses_calendar = found.clocks.any()
        learned = found if uses_calendar else fill_periods(found, times.elapsed, n, any_shape=False)
        waves = make_waves(learned.periods, learned.clocks, times if uses_calendar else None)
        fitted = self.with_waves(waves)
        if trend == "auto":
            fitted, steps = fitted.with_trends(times, targets, learned.is_significant)
            # They may have been fitted as periods, or have hidden some.
            if steps.any() and not knows_steps:
                return self.with_learned(times, targets, effects + steps, n, trend, True)
        if uses_calendar or fitted.trends:
            return fitted
        learned = fill_periods(found, times.elapsed, n, any_shape=True)
        return self.with_waves(make_waves(learned.periods, learned.clocks))

    def with_trends(
        self, times: Clocks, targets: np.ndarray, is_significant: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Add the columns that carry the trend of each of `targets`, and return its steps too.

        `is_significant` marks the periods that are known to be in the targets.
        """
        rows, shares = np.argsort(times.elapsed), times.elapsed / self.span
        all_steps = np.zeros(targets.shape)
        if len(rows) < FEWEST_BINS:
            return self, all_steps
        if len(rows) > _TREND_ROWS:  # at random, since every k-th row could miss a cycle's phases
            rng = np.random.default_rng(0)
            chosen = rng.choice(len(rows), _TREND_ROWS, replace=False)
            rows = rows[np.union1d(chosen, range(len(rows) - N_BINS, len(rows)))]  # and the latest
        times, n_periods = times.take(rows), len(self.waves.periods)
        kept = np.arange(min(n_periods, _TREND_PERIODS))
        leading = replace(self, waves=Waves(*(each[kept] for each in self.waves)), holiday_waves=[])
        features = np.empty((len(rows), leading.width))
        leading.apply(times, features, 0, 1)
        n_marks = leading.width - 2 * len(kept)
        doubtful = ~is_significant[kept] & (leading.waves.periods > _SLOW * self.span)
        doubtful = np.r_[doubtful, doubtful, np.zeros(n_marks, bool)]
        # Where the features of `leading` lie among all, and how much larger they are.
        places = np.r_[kept, n_periods + kept, 2 * n_periods + np.arange(n_marks)]
        features[:, : 2 * len(kept)] *= np.sqrt(len(kept) / n_periods)
        trends = []
        year = np.inf if self.calendar_origin is None else YEAR / self.span
        for target, out in zip(targets, all_steps, strict=True):
            trend, steps = fit_trend(shares[rows], target[rows], features, doubtful, year)
            out[:] = steps.at(shares)
            if trend.base is not None:
                weights = np.zeros((2, 2 * n_periods + n_marks))
                weights[:, places] = trend.base, trend.growth
                trend = Trend(trend.level, *weights)
            trends += [trend] * bool(trend.names())
        return replace(self, trends=trends), all_steps

    def _days(self, wall: np.ndarray) -> np.ndarray:
        first_day, start = divmod(self.calendar_origin or 0.0, DAY)
        # The microsecond keeps a rounded midnight on its own day.
        return np.floor((wall + start + 5e-7) / DAY).astype(np.int64) + int(first_day)

    def _marks(self, wall: np.ndarray) -> np.ndarray:
        days, day_of = np.unique(self._days(wall), return_inverse=True)
        return mark_days(days, self.listed, self.rules, self.holidays)[day_of]


def numbered(names: list[str]) -> list[str]:
    """Return the names, with "_2", "_3" and so on after repeats."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return distinct
