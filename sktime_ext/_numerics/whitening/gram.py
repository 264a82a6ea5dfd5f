"""The products of centered float32 rows, on our own threads.

BLAS needs X centered beforehand, and its threads share X'X badly. This kernel centers rows on their
way into the cache, and gives each thread rows of its own.
"""

import numpy as np

from ..kernels import inner, kernel
from ..simd.lanes import MAX_LANES, full, load, store
from ..threads import map_blocks

_TILE = 6  # rows of the result at a time: as many sums as 16 registers of 256 bits can hold
# Rows of X. A panel then fits the first-level cache, and an odd count spreads over its sets.
_BLOCK = 383
_PART = 2**13  # rows per task, which outweighs making and adding a d x d total
# Wider blocks leave the second-level cache, and smaller jobs are quicker than loading the kernel.
_WIDTHS = range(64, 1025)
_FEWEST_PRODUCTS = 2**31


def is_worthwhile(X: np.ndarray) -> bool:
    """Say whether `centred_gram` is the quicker way for X."""
    n, d = X.shape
    is_large = d in _WIDTHS and n * d**2 >= _FEWEST_PRODUCTS
    return is_large and X.dtype == np.float32 and X.flags.c_contiguous


def centred_gram(X: np.ndarray, centre: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Return z'z in float64, where each row of z is a row of X less `centre`, and then a 1."""
    n, d = X.shape
    width = MAX_LANES * ((d + _TILE) // MAX_LANES + 1)  # with room for the last tile
    n_parts = min(16, -(-n // _PART))
    X = np.asarray(X).view()
    X.flags.writeable = False  # one compiled version then serves memory maps too

    def sum_part(part: int) -> np.ndarray:
        total, block = np.zeros((width, width)), _aligned_zeros(_BLOCK * width)
        rows = X[n * part // n_parts : n * (part + 1) // n_parts]
        _add_products(rows, centre, block, _aligned_zeros(_TILE * MAX_LANES), total)
        return total

    first, *others = map_blocks(sum_part, range(n_parts), n_threads)
    for other in others:
        first += other
    products = first[: d + 1, : d + 1]
    products[:d, d], products[d, d] = first[-1, :d], n
    return np.where(np.tri(d + 1, dtype=bool), products.T, products)


def _aligned_zeros(size: int) -> np.ndarray:
    spare = np.zeros(size + MAX_LANES, np.float32)
    start = -(spare.ctypes.data // spare.itemsize) % MAX_LANES
    return spare[start : start + size]


@inner
def _start_of(column: int) -> int:
    """Return where a column starts in a block, which is panels of one vector per row."""
    return column // MAX_LANES * _BLOCK * MAX_LANES + column % MAX_LANES


@inner
def _tile(block: np.ndarray, n_rows: int, top: int, panel: int, out: np.ndarray) -> None:
    """Sum the products of six columns from `top` with one panel of columns."""
    c0, c1, c2 = block[_start_of(top) :], block[_start_of(top + 1) :], block[_start_of(top + 2) :]
    c3, c4 = block[_start_of(top + 3) :], block[_start_of(top + 4) :]
    c5 = block[_start_of(top + 5) :]
    s0 = s1 = s2 = s3 = s4 = s5 = full(block, 0)
    for row in range(n_rows):
        right, at = load(block, panel * _BLOCK + row), np.uint64(row * MAX_LANES)
        s0, s1, s2 = s0 + right * c0[at], s1 + right * c1[at], s2 + right * c2[at]
        s3, s4, s5 = s3 + right * c3[at], s4 + right * c4[at], s5 + right * c5[at]
    for index, sums in enumerate((s0, s1, s2, s3, s4, s5)):
        store(out, index, sums)


@inner(forceinline=True)
def _accumulate(tile: np.ndarray, n_rows: int, total: np.ndarray, top: int, left: int) -> None:
    for row in range(n_rows):
        for lane in range(MAX_LANES):
            total[np.uint64(top + row), np.uint64(left + lane)] += tile[row * MAX_LANES + lane]


@kernel
def _add_products(
    X: np.ndarray, centre: np.ndarray, block: np.ndarray, tile: np.ndarray, total: np.ndarray
) -> None:
    """Add the centred rows' products to `total`'s upper triangle, and their sum to its last row."""
    d = X.shape[1]
    n_whole = d // MAX_LANES
    for start in range(0, len(X), _BLOCK):
        n_rows = min(_BLOCK, len(X) - start)
        for row in range(n_rows):
            source = X[start + row]
            for panel in range(n_whole):
                store(block, panel * _BLOCK + row, load(source, panel) - load(centre, panel))
            for column in range(n_whole * MAX_LANES, d):
                block[_start_of(column) + row * MAX_LANES] = source[column] - centre[column]
        for panel in range(-(-d // MAX_LANES)):
            left = panel * MAX_LANES
            for top in range(0, min(left + MAX_LANES, d), _TILE):
                _tile(block, n_rows, top, panel, tile)
                _accumulate(tile, _TILE, total, top, left)
            sums = full(block, 0)
            for row in range(n_rows):
                sums = sums + load(block, panel * _BLOCK + row)
            store(tile, 0, sums)
            _accumulate(tile, 1, total, len(total) - 1, left)
