"""Find the periods of a target: take the strongest sinusoid, refine it, subtract it, repeat.

Only a sharp line in the spectrum goes on beyond the training span. A broad bump, which drift or
a wandering cycle makes, fits as well inside the span and is wrong outside, so it is passed over.
Times are scaled to [0, 1] here, and frequencies are in cycles over the span.
"""

from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from .calendar import (
    DAY,
    ELAPSED,
    MONTH,
    WALL,
    YEAR,
    Clocks,
    calendar_periods,
    clocks_of_harmonics,
    fine_periods,
    is_month_harmonic,
)
from .periodogram import peaks, significance, top_frequency
from .priors import first_of_each, harmonics, span_and_gap
from .sinusoids import wave

_MAX_ROUNDS = 8
_FEWEST_CYCLES = 1.5  # a slower wave cannot be told from a bend in the trend
_FEWEST_BEATS = 2.5  # see `_is_new`
_CLOSE_TO_SEASON = 0.12  # cycles over the span, which costs a line 5% of its power
_CALENDAR_SIZE = 128  # harmonics; enough for a week's, in hourly data
_TREND_SPANS = 16  # over a 16th of its period a sine is straight to within 3%
_LEAST_GAIN = 0.04  # in noise variances: a step of a fifth of the frequency's standard error
_RIDGE = np.diag([0, 0, 1e-8, 1e-8])  # for a cosine or sine that is constant on a grid
_NEIGHBOURS = np.array([-6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6])


class Learned(NamedTuple):
    """Periods, the strongest first."""

    periods: np.ndarray
    clocks: np.ndarray  # the clock that each follows
    is_significant: np.ndarray  # which stood out from the noise; the others are only candidates


class _Candidate(NamedTuple):
    power: float
    frequency: float
    calendar_period: float | None


@dataclass
class _Line:
    """A sinusoid, fitted together with a constant and a slope."""

    frequency: float
    calendar_period: float | None  # a calendar line has this exact period, on its own clock
    coefficients: np.ndarray  # (4, n_series), of 1, t, cos and sin
    gain: float  # the sum of squares that the cos and sin explain
    twin_of: float | None = None  # the calendar period whose clock a twin follows


class _Residual:
    """The part of the targets that the lines found so far leave."""

    def __init__(self, clocks: Clocks, targets: np.ndarray, span: float) -> None:
        self.clocks, self.span = [clock / span for clock in clocks], span
        self.times = times = self.clocks[ELAPSED]
        self._clock_of: dict[float, int] = {}  # by calendar frequency
        self.design = np.ones((6, len(times)))  # 1, t, cos, sin, t cos, t sin
        self.design[1] = times - times.mean()
        trend = self.design[:2]
        self.trend = np.linalg.solve(trend @ trend.T, trend @ targets.T)
        self.values = targets - self.trend.T @ trend

    def powers(self, frequencies: np.ndarray, on_calendar: bool = False) -> np.ndarray:
        """Return the periodogram at a few frequencies."""
        sums = np.empty((len(frequencies), 2, len(self.values)))
        for each, frequency in zip(sums, frequencies.tolist(), strict=True):
            np.matmul(self._wave(frequency, on_calendar), self.values.T, out=each)
        return np.square(sums).sum(axis=(1, 2)) * (2 / len(self.times))

    def fit(self, frequency: float, calendar_period: float | None = None) -> _Line:
        """Return the least-squares line; a free frequency is refined by Gauss-Newton steps."""
        total, ridge = np.vdot(self.values, self.values), _RIDGE * len(self.times)
        for remaining in range(8, -1, -1):
            waves = self._wave(frequency, calendar_period is not None)
            np.multiply(waves, self.design[1], out=self.design[4:])
            gram, sums = self.design @ self.design.T, self.design @ self.values.T
            inverse = np.linalg.inv(gram[:4, :4] + ridge)
            coefficients = inverse @ sums[:4]
            if calendar_period or not remaining:
                break
            # d/df of a cos + b sin is 2 pi (b t cos - a t sin); a and b adjust as f moves.
            slope = 2 * np.pi * np.array([coefficients[3], -coefficients[2]])
            curvature = gram[4:, 4:] - gram[4:, :4] @ inverse @ gram[:4, 4:]
            pull = np.vdot(slope, sums[4:] - gram[4:, :4] @ coefficients)
            step = pull / max(np.vdot(slope, curvature @ slope), 1e-300)
            noise = (total - np.vdot(coefficients, sums[:4])) / len(self.times)
            if abs(step) < 1e-4 or pull * step < _LEAST_GAIN * noise:
                break
            frequency = max(frequency + min(max(step, -0.25), 0.25), 0.5)
        trend = np.vdot(sums[:2], sums[:2] / gram.diagonal()[:2, None])  # 1 and t are orthogonal
        return _Line(
            frequency, calendar_period, coefficients, np.vdot(coefficients, sums[:4]) - trend
        )

    def add(self, line: _Line, sign: float) -> None:
        """Put a line back (+1) or take it out (-1)."""
        self._wave(line.frequency, line.calendar_period is not None)
        self.values += sign * line.coefficients.T @ self.design[:4]

    def trend_gain(self, lines: list[_Line]) -> float:
        """Return the sum of squares that the slope explains, or 0 if noise explains as much."""
        slope = self.trend[1] + sum(line.coefficients[1] for line in lines)
        gain = float(slope @ slope * (self.design[1] @ self.design[1]))
        noise = np.vdot(self.values, self.values) / len(self.times)
        # Five standard errors, and more than rounding.
        return gain if gain > 25 * noise + 1e-6 * len(self.times) else 0.0

    def growth_gain(self, line: _Line) -> float:
        """Return the sum of squares that a steady change in a calendar line's strength explains."""
        sums = (self._wave(line.frequency, True) * self.design[1]) @ self.values.T
        return float(2 * np.vdot(sums, sums) / (self.design[1] @ self.design[1]))

    def noise_near(self, frequency: float) -> float:
        """Return the median power a few cycles to either side."""
        near = frequency + _NEIGHBOURS
        near = near[near >= 1]
        powers = self.powers(near)
        # A slow line has few neighbors below it, where drift is strongest: as 1 / frequency^2.
        return max(median(powers.tolist()), median((powers * (near / frequency) ** 2).tolist()))

    def _wave(self, frequency: float, on_calendar: bool) -> np.ndarray:
        if on_calendar and frequency not in self._clock_of:
            self._clock_of[frequency] = int(clocks_of_harmonics(np.array(self.span / frequency)))
        clock = self._clock_of[frequency] if on_calendar else ELAPSED
        wave(self.clocks[clock], 1 / frequency, self.design[2], self.design[3])
        return self.design[2:4]


def learn_periods(
    times: Clocks, targets: np.ndarray, n: int, *, has_calendar: bool, trend: bool | str
) -> Learned:
    """Return up to `n` periods for targets of shape (n_series, n_times). There may be none.

    Unless `trend` is "auto", where other columns do these jobs, twin periods let a cycle grow; and
    if it is False, one period far longer than the span carries a steady rise or fall.
    """
    span, gap = span_and_gap(times.elapsed)
    spare = fine = np.empty(0)
    if has_calendar:
        spare = calendar_periods(times, max(n, _CALENDAR_SIZE), with_month=False)
        fine = fine_periods(times)
    lines: list[_Line] = []
    significant: list[_Line] = []
    if span > 4 * gap and targets.any():
        residual = _Residual(times, targets, span)
        top = top_frequency(residual.times, gap / span)
        likely = _calendar_to_try(spare, span)
        significant = _pursue(residual, top, likely, np.r_[likely, fine], n)
        found = np.array([line.calendar_period or 1.0 for line in significant])
        spare = _without_idle_seasons(residual, spare, found)
        if is_month_harmonic(found).any():
            likely = np.r_[likely, fine[is_month_harmonic(fine)]]
        lines = significant + _weak_lines(residual, top, likely, significant)
        if trend != "auto" and (rise := residual.trend_gain(significant)):
            lines += _twins(residual, significant)
            lines += [] if trend else [_Line(1 / _TREND_SPANS, None, np.empty(0), rise)]
        lines = sorted(lines, key=lambda line: -line.gain)[:n]
    periods = np.r_[[line.calendar_period or span / line.frequency for line in lines], spare]
    exact = np.r_[[line.twin_of or line.calendar_period or np.nan for line in lines], spare]
    clocks = np.where(np.isnan(exact), ELAPSED, clocks_of_harmonics(exact))
    is_significant = np.isin(
        periods, [line.calendar_period or span / line.frequency for line in significant]
    )
    kept = first_of_each(periods)[:n]
    return Learned(periods[kept], clocks[kept], is_significant[kept])


def fill_periods(learned: Learned, elapsed: np.ndarray, n: int, *, any_shape: bool) -> Learned:
    """Return `n` periods, for times that have no calendar to draw on.

    If y has no period and `any_shape`, the rest is a Fourier series over the span. Otherwise they
    are short periods, which cannot take up drift and repeat it.
    """
    span, gap = span_and_gap(elapsed)
    periodic = learned.periods[learned.periods <= span]
    if any_shape and len(periodic) == 0:
        fill = span / np.arange(1, 2 * n + 1)
    else:
        fill = np.geomspace(2 * gap, periodic.max(initial=4 * gap), 2 * n + 1)[1:]
    periods = np.r_[learned.periods, fill]
    kept = first_of_each(periods)[:n]
    clocks = np.r_[learned.clocks, np.full(len(fill), ELAPSED)]
    is_significant = np.r_[learned.is_significant, np.zeros(len(fill), bool)]
    return Learned(periods[kept], clocks[kept], is_significant[kept])


def _calendar_to_try(periods: np.ndarray, span: float) -> np.ndarray:
    """Return the calendar periods that are taken on weak evidence."""
    # A year's high harmonics would mostly fit the weather, as would all but the first until there
    # is a second year. A real one is found as a peak.
    shortest = YEAR / 3 if span > 1.9 * YEAR else YEAR
    periods = periods[(periods >= shortest) | (periods <= YEAR / 52)]
    if span < 1.4 * YEAR:
        return periods
    daily = periods[np.isin(periods, DAY / np.arange(1, 4))]  # whose strength follows the season
    return np.r_[periods, 1 / np.add.outer(1 / daily, [-1 / YEAR, 1 / YEAR]).ravel()]


def _without_idle_seasons(residual: _Residual, spare: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Drop the year's harmonics past the third, if together they hold no more than noise."""
    is_high = (spare < YEAR / 3.5) & (spare > YEAR / 13)
    if not is_high.any() or np.isin(found, spare[is_high]).any():
        return spare
    frequencies = residual.span / spare[is_high]
    between = frequencies - residual.span / YEAR / 2
    is_idle = residual.powers(frequencies, True).sum() < 2 * residual.powers(between).sum()
    return spare[~is_high] if is_idle else spare


def _pursue(
    residual: _Residual, top: float, likely: np.ndarray, calendar: np.ndarray, n: int
) -> list[_Line]:
    """Return the lines that stand out from the noise, and take them out of `residual`.

    The periods `likely` are tried in any case. A peak near one of `calendar` may take that period.
    """
    covariance = residual.values @ residual.values.T
    negligible = 1e-9 * covariance.trace() + 1e-20 * len(residual.times)
    if covariance.trace() <= negligible:
        return []
    n_series = covariance.trace() ** 2 / np.vdot(covariance, covariance)
    sharpness = significance(2e-3, n_series, len(_NEIGHBOURS))
    seasons = calendar[calendar > MONTH]
    lines: list[_Line] = []
    for _ in range(_MAX_ROUNDS):
        n_before = len(lines)
        for power, frequency, period in _candidates(residual, top, likely, n_series, n):
            gains = sorted(line.gain for line in lines)
            if power < (gains[-n] if len(gains) >= n else negligible):
                break
            if residual.powers(np.array([frequency]), period is not None)[0] < power / 2:
                continue  # an alias or side lobe of a line that has just been taken out
            # A peak this close to a harmonic of the year would take its period after refining too.
            near = seasons[np.abs(residual.span / seasons - frequency) < _CLOSE_TO_SEASON]
            if len(near):
                frequency, period = residual.span / near[0], near[0]
            line = residual.fit(frequency, period)
            residual.add(line, -1)
            noise = residual.noise_near(line.frequency)
            residual.add(line, +1)
            line = _on_calendar(residual, line, calendar, noise)
            in_range = line.calendar_period or _FEWEST_CYCLES <= line.frequency <= top + 0.25
            if in_range and line.gain > sharpness * noise and _is_new(line, lines):
                residual.add(line, -1)
                lines.append(line)
        if len(lines) == n_before:
            break
        for index, line in enumerate(lines):  # each was fitted with the weaker ones still in
            residual.add(line, +1)
            lines[index] = residual.fit(line.frequency, line.calendar_period)
            residual.add(lines[index], -1)
    return lines


def _candidates(
    residual: _Residual, top: float, calendar: np.ndarray, n_series: float, n: int
) -> list[_Candidate]:
    """Return the lines to try, the strongest first."""
    highest = peaks(residual.times, residual.values, top, n_series, 2 * n + 16)
    found = [_Candidate(power, frequency, None) for power, frequency in highest]
    # Summer time splits a line of the wall clock into several peaks, each weaker than it.
    if found and not np.array_equal(residual.clocks[WALL], residual.times):
        frequencies = residual.span / calendar
        lines = map(_Candidate, residual.powers(frequencies, True), frequencies, calendar)
        found += [line for line in lines if line.power >= found[-1].power]
    return sorted(found, key=lambda line: -line.power)


def _on_calendar(residual: _Residual, line: _Line, calendar: np.ndarray, noise: float) -> _Line:
    """Return the nearest calendar line if it fits about as well, and otherwise `line`."""
    distances = np.abs(residual.span / calendar - line.frequency)
    if distances.min(initial=1) >= 0.5:
        return line
    period = calendar[distances.argmin()]
    exact = residual.fit(residual.span / period, period)
    # Seasons come a little earlier or later over the years, but do not go on shifting.
    slack = 0.1 * line.gain if period > MONTH else 0.0
    return exact if exact.gain > line.gain - 10 * noise - slack else line


def _weak_lines(
    residual: _Residual, top: float, calendar: np.ndarray, lines: list[_Line]
) -> list[_Line]:
    """Return lines too weak to find, but worth a try: the calendar's, and harmonics of `lines`.

    These frequencies are fixed beforehand, so they fit far less noise than the next peaks would.
    """
    span = residual.span
    free = [span / line.frequency for line in lines if line.calendar_period is None]
    overtones = harmonics(np.array(free[:8]), 24)[0][:96] if free else np.empty(0)
    extra: list[_Line] = []
    for periods, on_calendar in ((calendar, True), (overtones[overtones >= span / top], False)):
        powers = residual.powers(span / periods, on_calendar)
        for period, power in zip(periods.tolist(), powers.tolist(), strict=True):
            line = _Line(span / period, period if on_calendar else None, np.empty(0), power)
            if _is_new(line, lines + extra):
                extra.append(line)
    return extra


def _twins(residual: _Residual, lines: list[_Line]) -> list[_Line]:
    """Return a near twin of each calendar line. Their slow beat lets a cycle grow with a trend."""
    twins = []
    for line in lines:
        if line.calendar_period and line.frequency > 8:
            frequency = line.frequency + 1 / _TREND_SPANS
            period = residual.span / frequency
            gain = residual.growth_gain(line)
            twins.append(_Line(frequency, period, np.empty(0), gain, line.calendar_period))
    return twins


def _is_new(line: _Line, lines: list[_Line]) -> bool:
    """Say whether the span is long enough to tell a line from each of the others.

    A free line close to a calendar line is a slow change in that line's strength. It is trusted
    to repeat only once the span holds a few of their beats.
    """
    for other in lines:
        beside_calendar = other.calendar_period and not line.calendar_period
        if abs(line.frequency - other.frequency) < (_FEWEST_BEATS if beside_calendar else 0.7):
            return False
    return True
