"""The LegT memories of windows of 1, 2, 4, ... samples at each time point, in batch or stream.

A window is two of half its size, so its exact coefficients follow from theirs by one matrix. That
costs the same for any size, and no rounding error outlives the window that it arose in.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from ..kernels import inner, kernel
from .measures import basis

# After a window's coefficients: its deviation, its mean absolute step and its share of readings.
DEVIATION, STEP, READ = range(-3, 0)
_TILE = 256  # time points whose statistics stay in the first-level cache


class Memory(NamedTuple):
    """The recent past of one series. Before its start, a channel stood at its first value."""

    # (n_channels, n_statistics, largest - 1). For each size w below the largest, the statistics of
    # its last w windows, as a ring from place w - 1.
    halves: np.ndarray
    latest: np.ndarray  # (n_channels,): the last reading, which a gap holds; NaN before the first
    n_seen: np.ndarray  # (1,)


def empty_memory(n_channels: int, order: int, largest: int) -> Memory:
    """Return the memory of a series that has not begun. `largest` is a power of two."""
    halves = np.zeros((n_channels, order - DEVIATION, largest - 1), np.float32)
    return Memory(halves, np.full(n_channels, np.nan, np.float32), np.zeros(1, np.int64))


def advance(
    memory: Memory, values: np.ndarray, sizes: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Take in (n_channels, n) float32 `values`, and return the windows that end at sorted `points`.

    The result is (n_channels, n_sizes, n_statistics, n_points). `sizes` are rising powers of two.
    """
    n_channels, n_statistics, _ = memory.halves.shape
    out = np.empty((n_channels, len(sizes), n_statistics, len(points)), np.float32)
    _advance(*memory, values, _doubling(n_statistics + DEVIATION), sizes, points, out)
    return out


@cache
def _doubling(order: int) -> np.ndarray:
    """Return the triangular matrix that takes the later half's coefficients to the whole window's.

    The earlier half is its mirror image, so its matrix has the signs (-1) ** (row + column).
    """
    nodes, weights = leggauss(order)
    age = (nodes + 1) / 2
    matrix = (basis("legt", order, age / 2).T * weights / 4) @ basis("legt", order, age)
    return np.tril(matrix).astype(np.float32)


@kernel
def _advance(
    halves: np.ndarray,
    latest: np.ndarray,
    n_seen: np.ndarray,
    values: np.ndarray,
    doubling: np.ndarray,
    sizes: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    n_statistics, n_values = halves.shape[1], values.shape[1]
    later = np.empty((n_statistics, min(_TILE, n_values)), np.float32)
    earlier = np.empty_like(later)
    last_point = 0
    for start in range(0, n_values, _TILE):
        n, first_point = min(_TILE, n_values - start), last_point
        while last_point < len(points) and points[last_point] < start + n:
            last_point += 1
        for channel in range(len(values)):
            rings = halves[channel]
            latest[channel] = _read(values[channel, start : start + n], latest[channel], later)
            if n_seen[0] + start == 0:
                for place in range(rings.shape[1]):
                    rings[0, place], rings[READ, place] = later[0, 0], later[READ, 0]
            size = 1
            for index in range(len(sizes)):
                while size < sizes[index]:
                    for k in range(n_statistics):
                        ring = rings[k, size - 1 : 2 * size - 1]
                        _delay(ring, n_seen[0] + start, later[k, :n], earlier[k])
                    _join(doubling, earlier, later, n)
                    size *= 2
                _write(later, points, first_point, last_point, start, out[channel, index])
    n_seen[0] += n_values


@inner
def _read(x: np.ndarray, latest: float, statistics: np.ndarray) -> float:
    """Write the statistics of windows of one sample, and return the last reading."""
    for k in range(len(statistics)):
        for t in range(len(x)):
            statistics[k, t] = 0
    for t in range(len(x)):
        if not np.isnan(x[t]):
            statistics[STEP, t] = 0 if np.isnan(latest) else abs(x[t] - latest)
            statistics[READ, t], latest = 1, x[t]
        statistics[0, t] = 0 if np.isnan(latest) else latest
    return latest


@inner
def _delay(ring: np.ndarray, time: int, new: np.ndarray, delayed: np.ndarray) -> None:
    """Pass `new` values, from this `time` on, through a delay as long as the `ring`."""
    done, n_held = 0, min(len(new), len(ring))
    while done < n_held:
        done += _copy(ring[(time + done) & (len(ring) - 1) :], delayed[done:n_held])
    _copy(new, delayed[len(ring) : len(new)])
    done = max(0, len(new) - len(ring))
    while done < len(new):
        done += _copy(new[done:], ring[(time + done) & (len(ring) - 1) :])


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> int:
    """Copy as many values as both arrays hold, and return that number."""
    n = min(len(source), len(target))
    for i in range(n):
        target[i] = source[i]
    return n


@inner
def _join(doubling: np.ndarray, earlier: np.ndarray, later: np.ndarray, n: int) -> None:
    """Replace the statistics of the `later` halves by those of the whole windows."""
    half = np.float32(0.5)
    for k in (DEVIATION, STEP, READ):  # the deviation is held as a variance
        a, b = earlier[k], later[k]
        for t in range(n):
            b[t] = half * (a[t] + b[t])
    variance, a, b = later[DEVIATION], earlier[0], later[0]
    for t in range(n):
        variance[t] += (half * (a[t] - b[t])) ** 2
    for row in range(len(doubling) - 1, -1, -1):  # downward, as each reads only the lower ones
        whole, a, weight = later[row], earlier[row], doubling[row, row]
        for t in range(n):
            whole[t] = weight * (whole[t] + a[t])
        for column in range(row):
            a, b, weight = earlier[column], later[column], doubling[row, column]
            sign = np.float32(1 - 2 * ((row + column) % 2))
            for t in range(n):
                whole[t] += weight * (b[t] + sign * a[t])


@inner
def _write(
    statistics: np.ndarray, points: np.ndarray, first: int, last: int, start: int, out: np.ndarray
) -> None:
    for k in range(len(statistics)):
        row, target = statistics[k], out[k, first:last]
        if last - first == len(row):  # every point
            _copy(row, target)
        else:
            for i in range(last - first):
                target[i] = row[np.uintp(points[first + i] - start)]
    deviation, step, read = out[DEVIATION, first:last], out[STEP, first:last], out[READ, first:last]
    for i in range(last - first):
        deviation[i] = np.sqrt(deviation[i])
        step[i] = step[i] / read[i] if read[i] > 0 else 0
