"""Find the periods of a target: take the strongest sinusoid, refine it, subtract it, repeat.

Only a sharp line in the spectrum goes on beyond the training span. A broad bump, which drift or
a wandering cycle makes, fits as well inside the span and is wrong outside, so it is passed over.
Times are scaled to [0, 1] here, and frequencies are in cycles over the span.
"""

from dataclasses import dataclass

import numpy as np

from .periodogram import peaks, significance, top_frequency
from .priors import DAY, YEAR, calendar_periods, first_of_each, harmonics, span_and_gap
from .sinusoids import wave

_MAX_ROUNDS = 8
_FEWEST_CYCLES = 1.5
_FEWEST_BEATS = 2.5
_TREND_SPANS = 16  # over a 16th of its period a sine is straight to within 3%
_NEIGHBOURS = np.array([-6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6])


@dataclass
class _Line:
    """A sinusoid, fitted together with a constant and a slope."""

    frequency: float
    calendar_period: float | None  # a calendar line has this exact period, on the wall clock
    coefficients: np.ndarray  # (4, n_series), of 1, t, cos and sin
    gain: float  # the sum of squares that the cos and sin explain


class _Residual:
    """The part of the targets that the lines found so far leave."""

    def __init__(self, times: np.ndarray, wall: np.ndarray, targets: np.ndarray) -> None:
        self.times, self.wall = times, wall
        self.design = np.ones((6, len(times)))  # 1, t, cos, sin, t cos, t sin
        self.design[1] = times - times.mean()
        trend = self.design[:2]
        self.trend = np.linalg.solve(trend @ trend.T, trend @ targets.T)
        self.values = targets - self.trend.T @ trend

    def powers(self, frequencies: np.ndarray, on_wall: bool = False) -> np.ndarray:
        """Return the periodogram at a few frequencies."""
        sums = [self._wave(frequency, on_wall) @ self.values.T for frequency in frequencies]
        return np.array([np.vdot(each, each) for each in sums]) * (2 / len(self.times))

    def fit(self, frequency: float, calendar_period: float | None = None) -> _Line:
        """Return the least-squares line; a free frequency is refined by Gauss-Newton steps."""
        for remaining in range(8, -1, -1):
            waves = self._wave(frequency, calendar_period is not None)
            np.multiply(waves, self.design[1], out=self.design[4:])
            gram, sums = self.design @ self.design.T, self.design @ self.values.T
            inverse = np.linalg.pinv(gram[:4, :4], rcond=1e-7, hermitian=True)
            coefficients = inverse @ sums[:4]
            # d/df of a cos + b sin is 2 pi (b t cos - a t sin); a and b adjust as f moves.
            slope = 2 * np.pi * np.array([coefficients[3], -coefficients[2]])
            curvature = gram[4:, 4:] - gram[4:, :4] @ inverse @ gram[:4, 4:]
            pull = np.vdot(slope, sums[4:] - gram[4:, :4] @ coefficients)
            step = pull / max(np.vdot(slope, curvature @ slope), 1e-300)
            if calendar_period or abs(step) < 1e-4 or not remaining:
                break
            frequency = max(frequency + np.clip(step, -0.25, 0.25), 0.5)
        trend = np.vdot(sums[:2], np.linalg.solve(gram[:2, :2], sums[:2]))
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
        return gain if gain > 25 * noise + 1e-6 * len(self.times) else 0.0

    def growth_gain(self, line: _Line) -> float:
        """Return the sum of squares that a steady change in a calendar line's strength explains."""
        sums = (self._wave(line.frequency, True) * self.design[1]) @ self.values.T
        return float(2 * np.vdot(sums, sums) / (self.design[1] @ self.design[1]))

    def noise_near(self, frequency: float) -> float:
        """Return the median power a few cycles to either side."""
        near = frequency + _NEIGHBOURS
        return float(np.median(self.powers(near[near >= 1])))

    def _wave(self, frequency: float, on_wall: bool) -> np.ndarray:
        wave(self.wall if on_wall else self.times, 1 / frequency, self.design[2], self.design[3])
        return self.design[2:4]


def learn_periods(
    elapsed: np.ndarray, wall: np.ndarray | None, targets: np.ndarray, n: int, carry_trend: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return `n` periods for targets of shape (n_series, n_times), the strongest first.

    Times start at 0. `wall` is the wall clock in seconds, or None if there is no calendar. With
    `carry_trend`, a steady rise or fall gets one period far longer than the span. The second
    result marks the periods that are calendar harmonics.
    """
    span, gap = span_and_gap(elapsed)
    calendar = spare = np.empty(0)
    if wall is not None:
        spare, shown = calendar_periods(wall, max(n, 128))
        calendar = _calendar_to_try(spare[shown], span)
    periodic: list[float] = []
    found, fill, on_wall = np.empty(0), np.empty(0), np.empty(0, bool)
    if span > 4 * gap and targets.any():
        clock = elapsed if wall is None else wall
        residual = _Residual(elapsed / span, clock / span, targets)
        top = top_frequency(residual.times, gap / span)
        lines = _pursue(residual, top, span, calendar, n)
        rise = residual.trend_gain(lines)
        twins = _twins(residual, span, lines) if rise else []
        lines += _fill(residual, top, span, calendar, lines) + twins
        periodic = [span / line.frequency for line in lines]
        lines += [_Line(1 / _TREND_SPANS, None, np.empty(0), rise)] * bool(rise and carry_trend)
        lines = sorted(lines, key=lambda line: -line.gain)[:n]
        found = np.array([line.calendar_period or span / line.frequency for line in lines])
        on_wall = np.array([line.calendar_period is not None for line in lines], bool)
    if wall is None and periodic:  # short periods, which cannot take up drift and repeat it
        fill = np.geomspace(2 * gap, max(*periodic, 4 * gap), 2 * n + 1)[1:]
    elif wall is None:  # y has no period, and a Fourier series over the span can fit any shape
        fill = span / np.arange(1, 2 * n + 1)
    periods = np.r_[found, spare, fill]
    kept = first_of_each(periods)[:n]
    return periods[kept], np.r_[on_wall, np.ones(len(spare), bool), np.zeros(len(fill), bool)][kept]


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


def _pursue(
    residual: _Residual, top: float, span: float, calendar: np.ndarray, n: int
) -> list[_Line]:
    """Return the lines that stand out from the noise, and take them out of `residual`."""
    covariance = residual.values @ residual.values.T
    negligible = 1e-9 * covariance.trace() + 1e-20 * len(residual.times)
    if covariance.trace() <= negligible:
        return []
    n_series = covariance.trace() ** 2 / np.vdot(covariance, covariance)
    sharpness = significance(2e-3, n_series, len(_NEIGHBOURS))
    lines: list[_Line] = []
    for _ in range(_MAX_ROUNDS):
        n_before = len(lines)
        for power, frequency, period in _candidates(residual, top, span, calendar, n_series, n):
            gains = sorted(line.gain for line in lines)
            if power < (gains[-n] if len(gains) >= n else negligible):
                break
            if residual.powers(np.array([frequency]), period is not None)[0] < power / 2:
                continue  # an alias or side lobe of a line that has just been taken out
            line = residual.fit(frequency, period)
            residual.add(line, -1)
            noise = residual.noise_near(line.frequency)
            residual.add(line, +1)
            line = _on_calendar(residual, line, span, calendar, noise)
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
    residual: _Residual, top: float, span: float, calendar: np.ndarray, n_series: float, n: int
) -> list[tuple[float, float, float | None]]:
    """Return (power, frequency, calendar period or None) of the lines to try, strongest first."""
    found: list[tuple[float, float, float | None]] = [
        (*peak, None) for peak in peaks(residual.times, residual.values, top, n_series, 2 * n + 16)
    ]
    # Summer time splits a line of the wall clock into several peaks, each weaker than it.
    if found and not np.array_equal(residual.wall, residual.times):
        powers = residual.powers(span / calendar, on_wall=True)
        lines = zip(powers, span / calendar, calendar, strict=True)
        found += [line for line in lines if line[0] >= found[-1][0]]
    return sorted(found, key=lambda line: -line[0])


def _on_calendar(
    residual: _Residual, line: _Line, span: float, calendar: np.ndarray, noise: float
) -> _Line:
    """Return the nearest calendar line if it fits about as well, and otherwise `line`."""
    distances = np.abs(span / calendar - line.frequency)
    if distances.min(initial=1) >= 0.5:
        return line
    period = calendar[distances.argmin()]
    exact = residual.fit(span / period, period)
    return exact if exact.gain > line.gain - 10 * noise else line


def _fill(
    residual: _Residual, top: float, span: float, calendar: np.ndarray, lines: list[_Line]
) -> list[_Line]:
    """Return lines too weak to find, but worth a try: the calendar's, and harmonics of `lines`.

    These frequencies are fixed beforehand, so they fit far less noise than the next peaks would.
    """
    free = [span / line.frequency for line in lines if line.calendar_period is None]
    overtones = harmonics(np.array(free[:8]), 24)[0][:96] if free else np.empty(0)
    extra: list[_Line] = []
    for periods, on_wall in ((calendar, True), (overtones[overtones >= span / top], False)):
        for period, power in zip(periods, residual.powers(span / periods, on_wall), strict=True):
            line = _Line(span / period, period if on_wall else None, np.empty(0), power)
            if _is_new(line, lines + extra):
                extra.append(line)
    return extra


def _twins(residual: _Residual, span: float, lines: list[_Line]) -> list[_Line]:
    """Return a near twin of each calendar line. Their slow beat lets a cycle grow with a trend."""
    twins = []
    for line in lines:
        if line.calendar_period and line.frequency > 8:
            frequency = line.frequency + 1 / _TREND_SPANS
            twins.append(
                _Line(frequency, span / frequency, np.empty(0), residual.growth_gain(line))
            )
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
