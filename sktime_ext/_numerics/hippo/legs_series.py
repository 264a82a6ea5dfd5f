"""Every exact legs state of a series, in O(order) per sample.

While a sample f holds, z = c - f e_0 obeys z' = A z in log time, so a step of size h multiplies z
by exp(A h). Late in a series h is small, and a few terms of Taylor's series are exact to rounding.
A product with A is one running sum. Each SIMD lane steps through its own part of a long series, or
through its own short one.
"""

from typing import Any

import numpy as np

from ..blocks import SMALL_BLOCK
from ..kernels import inner, kernel
from ..simd.lanes import DOUBLE_LANES as LANES
from ..simd.lanes import aligned_empty, full, load, store

# Of order**2 * h. Up to here the terms grow at most 1,000-fold before they shrink.
MAX_STEP = 32.0
_TOLERANCE = 1e-17  # of the first term that is left out
_TILE = 8  # steps whose states are written out together, as whole cache lines
_MAX_PARTS_PER_SAMPLE = 4  # with more, projecting each frame is quicker


def steps_per_lane(n_steps: int) -> int:
    """Return the length of the LANES equal parts that cover `n_steps`."""
    return -(-n_steps // (LANES * _TILE)) * _TILE


def step_in_lanes(
    starts: np.ndarray, sizes: np.ndarray, values: np.ndarray, n_spare: int
) -> np.ndarray:
    """Return `n_spare` columns to be filled, and then the state after each step of log time.

    `starts` is (order, LANES): the state before each part of `steps_per_lane` steps.
    """
    order, length = len(starts), steps_per_lane(len(sizes))
    padded = np.zeros((2, LANES * length))
    padded[:, : len(sizes)] = sizes, values
    by_step = padded.reshape(2, LANES, length).transpose(0, 2, 1).reshape(2, -1)
    out, roots = np.empty((order, n_spare + LANES * length)), np.sqrt(2.0 * np.arange(order) + 1)
    _step_in_lanes(starts.ravel(), by_step[0], by_step[1], roots, out)
    return out[:, : n_spare + len(sizes)]


def step_rows(rows: np.ndarray, out: np.ndarray) -> bool:
    """Fill (n_rows, order, length) `out` with every state of regular series, if that is quick.

    An early step that is too long is taken in equal parts.
    """
    n_rows, order, length = out.shape
    # A long series fills the lanes by itself.
    if n_rows < LANES // 2 or length == 1 or length * order > SMALL_BLOCK:
        return False
    sizes = np.log1p(1 / np.arange(1.0, length))
    n_parts = np.ceil(sizes * order**2 / MAX_STEP).astype(np.intp)
    if n_parts.sum() > _MAX_PARTS_PER_SAMPLE * length:
        return False
    ends, starts = n_parts.cumsum(), np.zeros((order, LANES))
    lanes = np.zeros((2, LANES, steps_per_lane(LANES * ends[-1])))
    lanes[0, :, : ends[-1]] = np.repeat(sizes / n_parts, n_parts)
    for first in range(0, n_rows, LANES):
        block, result = rows[first : first + LANES], out[first : first + LANES]
        starts[0, : len(block)] = block[:, 0]  # one sample is a constant
        lanes[1, : len(block), : ends[-1]] = np.repeat(block[:, 1:], n_parts, axis=1)
        states = step_in_lanes(starts, lanes[0].ravel(), lanes[1].ravel(), 0)
        result[:, :, 0] = starts.T[: len(block)]
        result[:, :, 1:] = (
            states.reshape(order, LANES, -1).take(ends - 1, 2).swapaxes(0, 1)[: len(block)]
        )
    return True


@inner()
def _count_terms(size: float, order: int) -> int:
    """Return an even number of terms that is enough, from a bound on the ratio of each two."""
    term, k = 1.0, 0
    while term > _TOLERANCE:
        k += 1
        term *= size * order * (order / k + 1) / k
    return max(2, k // 2 * 2)


@inner(forceinline=True)
def _two_terms(
    z: np.ndarray, source: np.ndarray, target: np.ndarray, roots: np.ndarray, h: Any, k: int
) -> None:
    """Take two steps of Horner's rule, w = z + (h / k) A w. Together they keep the CPU busy."""
    first, second = h * (-1 / k), h * (-1 / (k - 1))
    first_sum = second_sum = full(z, 0)
    for n in range(len(roots)):
        root, base, w = roots[n], load(z, n), load(source, n)
        middle = base + first * (first_sum * root + w * (n + 1.0))
        store(target, n, base + second * (second_sum * root + middle * (n + 1.0)))
        first_sum, second_sum = first_sum + w * root, second_sum + middle * root


@kernel
def _step_in_lanes(
    starts: np.ndarray, sizes: np.ndarray, values: np.ndarray, roots: np.ndarray, out: np.ndarray
) -> None:
    order, width, length = len(roots), len(starts), len(sizes) // LANES
    z, work = aligned_empty(width, starts), aligned_empty(width, starts)
    tile = aligned_empty(width * _TILE, starts)
    for i in range(width):
        z[i] = starts[i]
    for first in range(0, length, _TILE):
        largest = 0.0
        for i in range(first * LANES, (first + _TILE) * LANES):
            largest = max(largest, sizes[i])
        n_terms = _count_terms(largest, order)
        for step in range(_TILE):
            h, value = load(sizes, first + step), load(values, first + step)
            store(z, 0, load(z, 0) - value)
            for k in range(n_terms, 0, -2):
                _two_terms(z, z if k == n_terms else work, z if k == 2 else work, roots, h, k)
            store(z, 0, load(z, 0) + value)
            for n in range(order):
                store(tile, n * _TILE + step, load(z, n))
        _write_tile(tile, out, out.shape[1] - len(sizes) + first, length)


@inner()
def _write_tile(tile: np.ndarray, out: np.ndarray, first: int, length: int) -> None:
    for n in range(len(out)):
        for lane in range(LANES):
            for step in range(_TILE):
                value = tile[np.uintp((n * _TILE + step) * LANES + lane)]
                out[n, np.uintp(first + lane * length + step)] = value
