"""Passes over a table that centre one cache-sized block of rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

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
    """Yield rows and one reused buffer: ``X[rows] - centre``, then `n_spare` unset columns.

    Where that is X as it stands, the blocks are views of X, so they are never to be written
    unless there are spare columns.
    """
    n, d = X.shape
    step = _block_rows(d)
    if not (n_spare or centre.any()) and X.dtype == centre.dtype and X.itemsize in X.strides:
        step *= 12  # with no buffer to keep in the cache, longer products are quicker
        yield from ((slice(k, k + step), X[k : k + step]) for k in range(0, n, step))
        return
    by_column = d < _NARROW or abs(X.strides[0]) < abs(X.strides[1])
    buffer = np.empty((min(n, step), d + n_spare), centre.dtype, "F" if by_column else "C")
    for start in range(0, n, step):
        block = buffer[: n - start]
        rows = slice(start, start + len(block))
        np.subtract(X[rows], centre, out=block[:, :d], order="F" if by_column else "C")
        yield rows, block


def affine(
    X: np.ndarray,
    matrix: np.ndarray,
    centre: np.ndarray,
    dtype: np.dtype,
    n_threads: int | None,
) -> np.ndarray:
    """Return ``(X - centre) @ matrix`` in `dtype`, with no centred copy of X."""
    matrix = matrix.astype(dtype, copy=False)
    if X.size <= _BLOCK_VALUES:
        with np.errstate(invalid="ignore", over="ignore"):
            return (X - centre).astype(dtype, copy=False) @ matrix
    # A small centre costs no digits if it is taken off afterwards, and that is quicker.
    small = np.einsum("i,ij,ij->j", centre**2, matrix, matrix).max() < 100
    rounded = np.zeros(len(centre), dtype) if small else centre.astype(dtype)
    bias = (rounded - centre).astype(dtype) @ matrix
    out = np.empty((len(X), matrix.shape[1]), dtype)

    def fill(part: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            for rows, block in centred_blocks(X[part], rounded):
                result = np.matmul(block, matrix, out=out[part][rows])
                if np.abs(bias).max() > 8 * np.finfo(dtype).eps:
                    result += bias

    map_parts(fill, X.shape, n_threads)
    return out


def _block_rows(d: int) -> int:
    """Return enough rows that a block's product outweighs handling a d x d matrix."""
    return _BLOCK_VALUES // d if d < _NARROW else 4096
