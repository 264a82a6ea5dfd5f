"""Days that stand out, which sinusoids cannot single out: holidays, month ends and the like.

A day is a number of days since 1970-01-01, on the wall clock.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

_MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_WEEKDAY_NAMES = "Mon Tue Wed Thu Fri Sat Sun".split()  # noqa: SIM905
_FEWEST_DAYS = 85  # three months
_FEWEST_REPEATS = 3
_MOST_RULES = 24
_THRESHOLD = 4.8  # standard errors; noise passes it for one of the 900 rules in 1 of 700 fits
_SMALLEST_EFFECT = 0.15  # of the target's standard deviation
# A day is compared with this many on each side, and a holiday's effect can reach as far.
_REACH = 7


class Rule(NamedTuple):
    """The days on which a field of the date has some value."""

    field: str
    value: int

    def name(self) -> str:
        """Return a name such as "last_business_day", "day_15" or "Dec_25"."""
        if self.field == "date":
            return f"{_MONTH_NAMES[self.value // 32]}_{self.value % 32}"
        if self.field in ("weekday_of_month", "weekday_of_year"):
            month, week, weekday = self.value // 35, self.value % 35 // 7, self.value % 7
            name = f"{_WEEKDAY_NAMES[weekday]}_{week + 1}"
            return f"{_MONTH_NAMES[month]}_{name}" if self.field == "weekday_of_year" else name
        if self.field.startswith("holiday"):
            offset = self.value - _REACH
            return f"{self.field}_{'plus' if offset > 0 else 'minus'}_{abs(offset)}"
        if self.field.startswith("last"):
            return self.field if self.value == 1 else f"{self.field}_minus_{self.value - 1}"
        return f"{self.field}_{self.value}"


def date_fields(
    days: np.ndarray, listed: Mapping[str, np.ndarray], holidays: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the fields that rules can test, in order of preference; -1 matches no rule."""
    dates = days.astype("M8[D]")
    months = dates.astype("M8[M]")
    first, next_first = months.astype("M8[D]"), (months + 1).astype("M8[D]")
    month, day = months.astype(np.int64) % 12, (dates - first).astype(np.int64) + 1
    days_left = (next_first - dates).astype(np.int64)
    week = np.busdaycalendar(holidays=holidays.astype("M8[D]"))
    is_business = np.is_busday(dates, busdaycal=week)
    business_day = np.busday_count(first, dates, busdaycal=week) + 1
    business_left = np.busday_count(dates, next_first, busdaycal=week)
    weekday_of_month = 7 * ((day - 1) // 7) + weekdays(days)
    ends_quarter = month % 3 == 2
    return {
        "day": day,
        "last_day": np.where(days_left <= 5, days_left, -1),
        "business_day": np.where(is_business, business_day, -1),
        "last_business_day": np.where(is_business & (business_left <= 5), business_left, -1),
        "last_day_of_quarter": np.where(ends_quarter & (days_left == 1), 1, -1),
        "last_business_day_of_quarter": np.where(
            ends_quarter & is_business & (business_left == 1), 1, -1
        ),
        "weekday_of_month": weekday_of_month,
        "date": 32 * month + day,
        "weekday_of_year": 35 * month + weekday_of_month,
    } | {name: _offsets(days, some) for name, some in listed.items() if name.startswith("holiday")}


def _offsets(days: np.ndarray, holidays: np.ndarray) -> np.ndarray:
    """Return `_REACH` plus the days since the nearest holiday, or -1 if that is further off."""
    if len(holidays) == 0:
        return np.full(len(days), -1)
    offsets = days - holidays[np.searchsorted((holidays[1:] + holidays[:-1]) / 2, days)]
    return np.where(abs(offsets) <= _REACH, offsets + _REACH, -1)


def is_special(days: np.ndarray, stands_out: np.ndarray, holidays: list[np.ndarray]) -> np.ndarray:
    """Mark the rows on holidays, and on a day of the calendar that `stands_out` in most years."""
    distinct, day_of = np.unique(days, return_inverse=True)
    every = np.concatenate([np.arange(0), *holidays])
    special, has_one = np.isin(distinct, every), np.bincount(day_of, stands_out) > 0
    for values in date_fields(distinct, {}, every).values():
        counts = np.bincount(values + 1, has_one)
        special |= ((counts > 1) & (counts > np.bincount(values + 1) / 2))[values + 1]
    return special[day_of]


def weekdays(days: np.ndarray) -> np.ndarray:
    """Return 0 for Monday to 6 for Sunday."""
    return (days + 3) % 7


def holiday_days(holidays: Mapping[str, np.ndarray], step: int) -> dict[str, np.ndarray]:
    """Return the days that each holiday column marks, for rows that are `step` days apart.

    `holidays` has the days of each name; the name "" stands for none.
    """
    every = np.unique(np.concatenate(list(holidays.values())))
    named = {f"holiday_{name}": days for name, days in holidays.items() if name}

    def within(days: np.ndarray, first: int, last: int) -> np.ndarray:
        return np.unique(np.add.outer(days, np.arange(first, last + 1)))

    if step > 1:  # a row of a week or a month may be stamped with its first day or with its last
        columns = {}
        for name, days in ({"holiday": every} | named).items():
            columns[f"{name}_ahead"] = within(days, 1 - step, 0)
            columns[f"{name}_behind"] = within(days, 0, step - 1)
        return columns
    before, after = np.setdiff1d(every - 1, every), np.setdiff1d(every + 1, every)
    return {
        "holiday": every,
        "holiday_on_weekday": every[weekdays(every) < 5],
        "holiday_on_saturday": every[weekdays(every) == 5],
        "before_holiday": before,
        "after_holiday": after,
        # A Monday or a Friday between a holiday and the weekend.
        "bridge_day": np.union1d(before[weekdays(before) == 0], after[weekdays(after) == 4]),
    } | named


def mark_days(
    days: np.ndarray, listed: Mapping[str, np.ndarray], rules: list[Rule], holidays: np.ndarray
) -> np.ndarray:
    """Return booleans of shape (n_days, n_columns): one column per list, then one per rule."""
    marks = np.empty((len(days), len(listed) + len(rules)), bool)
    for column, some in enumerate(listed.values()):
        marks[:, column] = np.searchsorted(some, days) < np.searchsorted(some, days, "right")
    if rules:
        fields = date_fields(days, listed, holidays)
        marks[:, len(listed) :] = np.transpose([fields[field] == value for field, value in rules])
    return marks


def find_rules(
    days: np.ndarray, means: np.ndarray, listed: Mapping[str, np.ndarray], holidays: np.ndarray
) -> tuple[list[Rule], np.ndarray]:
    """Return the rules whose days stand out, and the effect of all marked days on each series.

    `days` are distinct and sorted, `means` has shape (n_series, n_days), and the `listed` days
    have their columns in any case.
    """
    effects = np.zeros(means.shape)
    if len(days) < _FEWEST_DAYS or np.median(np.diff(days)) > 2:
        return [], effects
    fields, known = date_fields(days, listed, holidays), mark_days(days, listed, [], holidays)
    rules: list[Rule] = []
    for series, effect in zip(means, effects, strict=True):
        spikes = _spikes(days, series)
        while True:
            marks = np.column_stack([known, *(fields[field] == value for field, value in rules)])
            design = np.column_stack([marks, np.ones(len(days))])
            sizes = np.linalg.lstsq(design.T @ design, design.T @ spikes, rcond=1e-10)[0]
            rule = _best_rule(fields, spikes - design @ sizes, _SMALLEST_EFFECT * series.std())
            if rule is None or len(rules) == _MOST_RULES:
                break
            rules.append(rule)
        effect[:] = marks @ sizes[:-1]
    return rules, effects


def _spikes(days: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return how far each day is from the days around it, once weekdays are allowed for."""
    around = np.clip(
        np.arange(len(days))[:, None] + np.r_[-_REACH:0, 1 : _REACH + 1], 0, len(days) - 1
    )
    weekday = weekdays(days)
    adjusted = series.copy()
    for baseline in (np.mean, np.median):  # the mean is unbiased while the weekdays still differ
        spikes = adjusted - baseline(adjusted[around], axis=1)
        for each in np.unique(weekday):
            adjusted[weekday == each] -= np.median(spikes[weekday == each])
    return adjusted - np.median(adjusted[around], axis=1)


def _best_rule(fields: dict[str, np.ndarray], rest: np.ndarray, smallest: float) -> Rule | None:
    """Return the rule that explains most of `rest`, among those with a consistent effect."""
    best, best_gain, noise = None, 0.0, rest.var()
    for field, values in fields.items():
        counts = np.bincount(values + 1)
        means = np.bincount(values + 1, rest) / np.maximum(counts, 1)
        gains = counts * means**2
        # One outlier makes its group's own variance large, and so cannot pass for a rule.
        variances = (np.bincount(values + 1, rest**2) - gains) / np.maximum(counts - 1, 1)
        passes = gains > _THRESHOLD**2 * np.maximum(variances, noise)
        passes &= (counts >= _FEWEST_REPEATS) & (np.abs(means) > smallest)
        gains = np.where(passes, gains, 0)[1:]
        if gains.max(initial=0) > best_gain * (1 + 1e-9):
            best, best_gain = Rule(field, int(gains.argmax())), gains.max()
    return best
