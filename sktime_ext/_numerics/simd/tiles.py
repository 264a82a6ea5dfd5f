"""A tile holds one SIMD vector of time points from each row of a table."""

import numpy as np

from ..kernels import inner, kernel
from .lanes import MAX_LANES as LANES
from .lanes import aligned_empty, load, store


@kernel
def new_tile(n_rows: int, like: np.ndarray) -> np.ndarray:
    """Return room for one SIMD vector of time points from each row."""
    tile = aligned_empty(n_rows * LANES, like)
    tile[:] = 0
    return tile


@inner
def read_tile(table: np.ndarray, start: int, tile: np.ndarray) -> None:
    """Copy the time points from `start` on, as many as fit."""
    n = min(LANES, table.shape[1] - start)
    for row in range(len(table)):
        if n == LANES:
            store(tile, row, load(table[row, start:], 0))
        else:
            for lane in range(n):
                tile[row * LANES + lane] = table[row, start + lane]


@inner
def write_tile(tile: np.ndarray, start: int, table: np.ndarray) -> None:
    """Undo `read_tile`."""
    for row in range(len(table)):
        for lane in range(min(LANES, table.shape[1] - start)):
            table[row, start + lane] = tile[row * LANES + lane]
