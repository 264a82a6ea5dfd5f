"""The distance from a window to the nearest prototypes, in three senses.

A window is a column of `describe_windows`. Its *form* is its course without the level, its *shape*
is the form without its size, and its *texture* is how widely and how quickly it moves.
"""

from typing import Any

import numpy as np

from ..hippo.windows import DEVIATION, STEP
from ..kernels import inner, kernel
from ..simd.lanes import MAX_LANES as LANES
from ..simd.lanes import at_least, at_most, full, load, sqrt, store
from ..simd.tiles import new_tile, read_tile, write_tile

N_DISTANCES = 3
# A window's rows are its LegT coefficients, from the level on, and then these.
REST, LOG_DEVIATION, LOG_STEP = range(-3, 0)


def describe_windows(statistics: np.ndarray, size: int, quiet: np.ndarray) -> np.ndarray:
    """Return (n_channels, n_rows, n_windows) from the memory's statistics of windows of one size.

    `REST` is the deviation that the coefficients leave out. The logarithms level off at `quiet`.
    """
    order = min(size, statistics.shape[1] + DEVIATION)
    out = np.empty((len(statistics), order - REST, statistics.shape[2]), np.float32)
    out[:, :order] = statistics[:, :order]
    unexplained = np.square(statistics[:, DEVIATION])
    for row in range(1, order):
        unexplained -= np.square(out[:, row])
    out[:, REST] = np.sqrt(np.maximum(unexplained, 0))
    out[:, LOG_DEVIATION:] = np.log(statistics[:, [DEVIATION, STEP]] + quiet[:, None, None])
    return out


@kernel(fastmath={"contract"})
def prototype_distances(windows: np.ndarray, prototypes: np.ndarray, quiet: float) -> np.ndarray:
    """Return (N_DISTANCES, n_windows) for one channel. No digit depends on the other windows.

    `prototypes` is (n_parts, n_rows, n), from separate parts of the training data. A window that
    one part alone holds, as any training window is, gets its distance to the next nearest part.
    """
    n_rows, n_windows = windows.shape
    out = np.empty((N_DISTANCES, n_windows), np.float32)
    tile, nearest = new_tile(n_rows, windows), new_tile(2 * N_DISTANCES, windows)
    squares = np.square(prototypes[:, 1 : n_rows + LOG_DEVIATION]).sum(axis=1)
    gains = (1 / (np.sqrt(squares) + quiet)).astype(np.float32)
    for start in range(0, n_windows, LANES):
        read_tile(windows, start, tile)
        nearest[:] = np.inf
        for part in range(len(prototypes)):
            _search(tile, prototypes[part], squares[part], gains[part], quiet, nearest)
        for sense in range(N_DISTANCES):
            first = sqrt(at_least(load(nearest, sense), 0.0))
            second = sqrt(at_least(load(nearest, N_DISTANCES + sense), 1e-20))
            lead = second - first
            store(nearest, sense, first + lead * at_most((lead + lead) / second, 1.0))
        write_tile(nearest, start, out)
    return out


@inner(fastmath={"contract"})
def _search(
    tile: np.ndarray,
    prototypes: np.ndarray,
    squares: np.ndarray,
    gains: np.ndarray,
    quiet: float,
    nearest: np.ndarray,
) -> None:
    """Enter the least squared distances to one part among the `nearest` two of each sense."""
    n_form, square = len(prototypes) + LOG_DEVIATION, full(tile, 0.0)
    for row in range(1, n_form):
        square = square + load(tile, row) * load(tile, row)
    gain = full(tile, 1.0) / (sqrt(square) + quiet)
    twice_gain, deviation, step = gain + gain, load(tile, n_form), load(tile, n_form + 1)
    form = shape = texture = full(tile, np.inf)
    for start in range(0, prototypes.shape[1], 4):
        a = b = c = d = full(tile, 0.0)  # four sums at once keep the multipliers busy
        for row in range(1, n_form):
            x, of_row = load(tile, row), prototypes[row, start:]
            a, b, c, d = a + x * of_row[0], b + x * of_row[1], c + x * of_row[2], d + x * of_row[3]
        for offset, product in enumerate((a, b, c, d)):
            index = np.uintp(start + offset)
            scaled_square = squares[index] * gains[index] * gains[index]
            wider, quicker = deviation - prototypes[-2, index], step - prototypes[-1, index]
            form = at_most(form, product * -2.0 + squares[index])
            shape = at_most(shape, product * twice_gain * -gains[index] + scaled_square)
            texture = at_most(texture, wider * wider + quicker * quicker)
    _enter(nearest, 0, form + square)
    _enter(nearest, 1, shape + square * gain * gain)
    _enter(nearest, 2, texture)


@inner(inline="always")
def _enter(nearest: np.ndarray, sense: int, new: Any) -> None:
    first, second = load(nearest, sense), load(nearest, N_DISTANCES + sense)
    store(nearest, sense, at_most(first, new))
    store(nearest, N_DISTANCES + sense, at_most(second, at_least(first, new)))
