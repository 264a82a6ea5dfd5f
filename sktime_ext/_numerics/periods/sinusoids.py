"""Cosines and sines of times over periods, with the phase reduced exactly."""

from math import factorial

import numpy as np

from ..kernels import kernel
from ..threads import map_blocks

# Taylor coefficients in x^2, highest first, of cos(x) and sin(x) / x: good to 1e-15 at pi / 2.
_COS = tuple((-1) ** k / factorial(2 * k) for k in range(10, -1, -1))
_SIN = tuple((-1) ** k / factorial(2 * k + 1) for k in range(9, -1, -1))
_BLOCK_VALUES = 2**19


@kernel(fastmath={"contract"}, forceinline=True)
def _cos_sin(time: float, period: float, frequency: float) -> tuple[float, float]:
    """Return cos and sin of 2 pi time / period, with no branch, so that loops vectorise."""
    # One fused multiply-add takes off the whole periods without rounding them.
    turns = (time - np.rint(time * frequency) * period) * frequency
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
    periods: np.ndarray,
    on_wall: np.ndarray,
    out: np.ndarray,
    first: int,
) -> None:
    n = len(periods)
    frequencies, scale = 1 / periods, 1 / np.sqrt(n)
    for row in range(len(elapsed)):
        cosines, sines = out[row, first : first + n], out[row, first + n : first + 2 * n]
        time, wall_time = elapsed[row], wall[row]
        for k in range(n):
            cos, sin = _cos_sin(wall_time if on_wall[k] else time, periods[k], frequencies[k])
            cosines[k], sines[k] = scale * cos, scale * sin


@kernel(fastmath={"contract"})
def wave(times: np.ndarray, period: float, cosines: np.ndarray, sines: np.ndarray) -> None:
    """Fill `cosines` and `sines` for one period."""
    frequency = 1 / period
    for row in range(len(times)):
        cosines[row], sines[row] = _cos_sin(times[row], period, frequency)


def encode(
    elapsed: np.ndarray,
    wall: np.ndarray,
    periods: np.ndarray,
    on_wall: np.ndarray,
    out: np.ndarray,
    first: int,
    n_threads: int | None,
) -> None:
    """Write [cos, sin] / sqrt(n_periods) into the columns of `out` from `first`.

    The periods that `on_wall` marks read the times `wall`, and the others `elapsed`.
    """
    periods, on_wall = periods.copy(), on_wall.copy()  # a loaded model's may be read-only
    step = max(1, _BLOCK_VALUES // len(periods))

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        _encode_rows(elapsed[rows], wall[rows], periods, on_wall, out[rows], first)

    map_blocks(fill, range(0, len(out), step), n_threads)
