"""Passes over a table that center one cache-sized block of rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..blocks import BLOCK_ROWS, SMALL_BLOCK
from ..threads import count_threads, map_blocks

_BLOCK_VALUES = 2**16
_NARROW = 16  # below this width BLAS uses one thread, and numpy's loop along a row is too short


def map_parts(
    function: Callable[[slice], Any], shape: tuple[int, ...], n_threads: int | None
) -> list[Any]:
    """Apply `function` to a few ranges of rows, which do not depend on the thread count."""
    n, d = shape
    n_parts = max(1, min(16, 2**20 // d**2, n // (8 * _block_rows(d))))
    parts = [slice(n * k // n_parts, n * (k + 1) // n_parts) for k in range(n_parts)]
    if n_parts > 1 and d >= _NARROW:  # each product already runs on all of BLAS's threads
        n_threads = max(1, count_threads(n_threads) // count_threads(None))
    return map_blocks(function, parts, n_threads)


def centred_blocks(
    X: np.ndarray, centre: np.ndarray, n_spare: int = 0
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield rows and one reused buffer: ``X[rows] - centre``, `n_spare` unset columns, and ones.

    The ones let a matrix product also sum the rows, or add a bias. Where there is nothing to
    subtract, the blocks are instead views of X, with no further columns, and never to be written.
    """
    n, d = X.shape
    step = _block_rows(d)
    if not (n_spare or centre.any()) and X.dtype == centre.dtype and X.itemsize in X.strides:
        step *= 12  # with no buffer to keep in the cache, longer products are quicker
        yield from ((slice(k, k + step), X[k : k + step]) for k in range(0, n, step))
        return
    order: Any = "F" if d < _NARROW or abs(X.strides[0]) < abs(X.strides[1]) else "C"
    buffer = np.empty((min(n, step), d + n_spare + 1), centre.dtype, order)
    buffer[:, -1] = 1
    for start in range(0, n, step):
        block = buffer[: n - start]
        rows = slice(start, start + len(block))
        np.subtract(X[rows], centre, out=block[:, :d], order=order)
        yield rows, block


def affine(
    X: np.ndarray,
    matrix: np.ndarray,
    centre: np.ndarray,
    dtype: np.dtype,
    n_threads: int | None,
    *,
    by_column: bool = False,
) -> np.ndarray:
    """Return ``(X - centre) @ matrix`` in `dtype`, with no centered copy of a large X.

    `by_column` lays the result out in Fortran order.
    """
    matrix = matrix.astype(dtype, copy=False)
    if X.size <= SMALL_BLOCK:  # a centered copy is cheaper than setting up blocks
        with np.errstate(invalid="ignore", over="ignore"):
            centred = (X - centre).astype(dtype, copy=False)
            return (matrix.T @ centred.T).T if by_column else centred @ matrix
    # A small center costs no digits if it is taken off afterwards, and that is quicker.
    small = np.einsum("i,ij,ij->j", centre**2, matrix, matrix).max() < 100
    rounded = np.zeros(len(centre), dtype) if small else centre.astype(dtype)
    bias = (rounded - centre).astype(dtype) @ matrix
    with_bias = np.vstack([matrix, bias])
    out = np.empty((len(X), matrix.shape[1]), dtype, "F" if by_column else "C")

    def fill(part: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            for rows, block in centred_blocks(X[part], rounded):
                result = np.matmul(block, with_bias[: block.shape[1]], out=out[part][rows])
                if block.shape[1] == len(matrix) and np.abs(bias).max() > 8 * np.finfo(dtype).eps:
                    result += bias

    map_parts(fill, X.shape, n_threads)
    return out


def product_plus(X: np.ndarray, matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return ``X @ matrix + offset``, laid out by row or by column as X is."""
    result = (matrix.T @ X.T).T if X.flags.f_contiguous else X @ matrix
    result += offset
    return result


def by_blocks(
    function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, width: int, dtype: np.dtype
) -> np.ndarray:
    """Apply a float64 function that gives `width` columns to a few wide rows at a time."""
    out = np.empty((len(X), width), dtype)
    step = max(32, 2**21 // max(width, X.shape[1]))
    for start in range(0, len(X), step):
        out[start : start + step] = function(X[start : start + step])
    return out


def _block_rows(d: int) -> int:
    """Return enough rows that a block's product outweighs handling a d x d matrix."""
    return _BLOCK_VALUES // d if d < _NARROW else BLOCK_ROWS
