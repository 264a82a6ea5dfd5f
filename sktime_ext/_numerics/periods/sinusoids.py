"""Cosines and sines of times over periods, with the phase reduced exactly."""

from math import factorial
from typing import NamedTuple

import numpy as np

from ..blocks import SMALL_BLOCK
from ..kernels import kernel
from ..threads import map_blocks
from .calendar import MONTHS, WALL, Clocks

# Taylor coefficients in x^2, highest first, of cos(x) and sin(x) / x: good to 1e-15 at pi / 2.
_COS = tuple((-1) ** k / factorial(2 * k) for k in range(10, -1, -1))
_SIN = tuple((-1) ** k / factorial(2 * k + 1) for k in range(9, -1, -1))


class Waves(NamedTuple):
    """Sinusoids: each one's period, the clock that it reads, and its phase in turns at time 0."""

    periods: np.ndarray
    clocks: np.ndarray
    phases: np.ndarray


@kernel(fastmath={"contract"}, forceinline=True)
def _cos_sin(time: float, period: float, frequency: float, phase: float) -> tuple[float, float]:
    """Return cos and sin of 2 pi (time / period + phase), with no branch, so loops vectorise."""
    # One fused multiply-add takes off the whole periods without rounding them.
    turns = (time - np.rint(time * frequency) * period) * frequency + phase
    half = np.pi * (turns - np.rint(turns))
    square, cos, sin = half * half, 0.0, 0.0
    for coefficient in _COS:
        cos = cos * square + coefficient
    for coefficient in _SIN:
        sin = sin * square + coefficient
    sin *= half
    return 1 - 2 * sin * sin, 2 * sin * cos


@kernel(fastmath={"contract"})
def _encode_rows(
    elapsed: np.ndarray,
    wall: np.ndarray,
    months: np.ndarray,
    periods: np.ndarray,
    clocks: np.ndarray,
    phases: np.ndarray,
    out: np.ndarray,
    first: int,
) -> None:
    n = len(periods)
    frequencies, scale = 1 / periods, 1 / np.sqrt(n)
    for row in range(len(elapsed)):
        cosines, sines = out[row, first : first + n], out[row, first + n : first + 2 * n]
        elapsed_time, wall_time, month_time = elapsed[row], wall[row], months[row]
        for k in range(n):
            time = wall_time if clocks[k] == WALL else elapsed_time
            time = month_time if clocks[k] == MONTHS else time
            cos, sin = _cos_sin(time, periods[k], frequencies[k], phases[k])
            cosines[k], sines[k] = scale * cos, scale * sin


@kernel(fastmath={"contract"})
def wave(times: np.ndarray, period: float, cosines: np.ndarray, sines: np.ndarray) -> None:
    """Fill `cosines` and `sines` for one period."""
    frequency = 1 / period
    for row in range(len(times)):
        cosines[row], sines[row] = _cos_sin(times[row], period, frequency, 0.0)


def encode(times: Clocks, waves: Waves, out: np.ndarray, first: int, n_threads: int | None) -> None:
    """Write [cos, sin] / sqrt(n_periods) into the columns of `out` from `first`."""
    waves = Waves(*(array.copy() for array in waves))  # a loaded model's may be read-only
    step = max(1, SMALL_BLOCK // max(1, len(waves.periods)))

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        _encode_rows(*times.take(rows), *waves, out[rows], first)

    map_blocks(fill, range(0, len(out), step), n_threads)


def make_waves(periods: np.ndarray, clocks: np.ndarray, times: Clocks | None = None) -> Waves:
    """Return sinusoids that start at phase 0, unless `times` would then leave a sine constant.

    That happens at a period of two steps of a grid, which meets the sine only at its zeros. Such a
    sinusoid is shifted so that its cosine and its sine vary equally.
    """
    phases = np.zeros(len(periods))
    if times is not None and len(times.elapsed) > 2:
        cosines, sines = np.empty((2, len(times.elapsed)))
        for clock in np.unique(clocks).tolist():
            shortest = np.where(clocks == clock, periods, np.inf).argmin()
            wave(times[clock], periods[shortest], cosines, sines)
            phases[shortest] = 1 / 8 if sines @ sines < 0.05 * len(sines) else 0
    return Waves(periods, clocks.astype(np.int64), phases)
