"""Weighted moments of rows, measured block by block and merged in float64."""

from typing import NamedTuple

import numpy as np

from ..blocks import SAMPLE_ROWS
from . import gram
from .row_blocks import centred_blocks, map_parts

MAX_DENSE_COLUMNS = 20_000
WIDE = 256  # with more columns than this and than rows, a factor is smaller than the products
_DOUBLE_EPS = float(np.finfo(np.float64).eps)


class Moments(NamedTuple):
    """What whitening needs to know of some rows: their `products`, or if wide a `root` of those.

    `products` is the sum of w z z' over the rows, with u = x - mean and z = (u, squares, 1). The
    `n_squares` are for Ledoit and Wolf's fourth moments: none, |u|^2, or each u_i^2.
    """

    weight: float
    mean: np.ndarray  # (d,)
    eps: float  # the precision of the input's type
    n_squares: int
    products: np.ndarray | None = None  # (d + n_squares + 1,) squared
    root: np.ndarray | None = None  # (n, d + n_squares + 1), with n < d; root' root is the products

    @property
    def variances(self) -> np.ndarray:
        """Each column's variance, or 0 if that is only the rounding error of float64."""
        d = len(self.mean)
        if self.root is None:
            squares = products_of(self).diagonal()[:d]
        else:
            squares = np.einsum("ij,ij->j", self.root[:, :d], self.root[:, :d])
        if not np.isfinite(squares).all():
            raise ValueError("X has values too large to square in float64.")
        variances = squares.clip(0) / (self.weight - 1 if self.weight > 1 else self.weight)
        return np.where(np.sqrt(variances) > 2 * _DOUBLE_EPS * np.abs(self.mean), variances, 0)


def measure(
    X: np.ndarray, weights: np.ndarray | None, n_squares: int, n_threads: int | None
) -> Moments | None:
    """Return the moments of the rows of X, or None if they have no weight.

    NaN or infinity in X makes the mean non-finite.
    """
    n, d = X.shape
    weight = float(n if weights is None else weights.sum())
    if weight == 0:
        return None
    eps = float(np.finfo(X.dtype if X.dtype.kind == "f" and X.itemsize < 8 else float).eps)
    with np.errstate(all="ignore"):
        if n < d and d > WIDE:
            mean, root = _central_root(X, np.ones(n) if weights is None else weights, n_squares)
            return Moments(weight, mean, eps, n_squares, root=root)
        mean, products = _central_products(X, weights, n_squares, n_threads)
    return Moments(weight, mean, eps, n_squares, products)


def merge(a: Moments | None, b: Moments | None) -> Moments | None:
    """Return the moments of two sets of rows together."""
    if a is None or b is None:
        return a or b
    weight, eps = a.weight + b.weight, max(a.eps, b.eps)
    mean = a.mean + (b.mean - a.mean) * (b.weight / weight)
    if a.root is not None and b.root is not None and len(a.root) + len(b.root) < len(mean):
        root = np.vstack([a.root, b.root])
        _move(root[: len(a.root)].T, mean - a.mean)
        _move(root[len(a.root) :].T, mean - b.mean)
        return Moments(weight, mean, eps, a.n_squares, root=root)
    products = _moved(products_of(a), mean - a.mean) + _moved(products_of(b), mean - b.mean)
    return Moments(weight, mean, eps, a.n_squares, products)


def diagonalise(moments: Moments) -> None:
    """Rotate a root in place, so that its rows are the principal axes of the correlation.

    It then says no more of the rows that were measured than their products do.
    """
    root = moments.root
    if root is None:
        return
    d, step = len(moments.mean), 4096  # columns at a time, so that no second root is made
    inverse = reciprocal(np.sqrt(moments.variances))
    overlaps = np.zeros((len(root), len(root)))
    for start in range(0, d, step):
        block = root[:, start : min(start + step, d)] * inverse[start : start + step]
        overlaps += block @ block.T
    rotation = np.ascontiguousarray(np.linalg.eigh(overlaps)[1].T[::-1])
    for start in range(0, root.shape[1], step):
        root[:, start : start + step] = rotation @ root[:, start : start + step]


def products_of(moments: Moments) -> np.ndarray:
    """Return the products about the mean, multiplying out a root."""
    if moments.root is None:
        assert moments.products is not None
        return moments.products
    check_dense_size(len(moments.mean))
    return moments.root.T @ moments.root


def check_dense_size(d: int) -> None:
    """Refuse a d x d matrix past the size limit."""
    if d > MAX_DENSE_COLUMNS:
        raise ValueError(
            f"A full covariance matrix is limited to {MAX_DENSE_COLUMNS:,} columns; X has {d:,}. "
            "Wider data can be whitened only if it has fewer rows than columns. If shrinkage is "
            "then a number or 'auto', use a ZCA method, or n_components below the number of rows."
        )


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Return 1 / values, and 0 where they are 0."""
    return 1 / np.where(values > 0, values, np.inf)


def _central_root(
    X: np.ndarray, weights: np.ndarray, n_squares: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, and a root of the products about it."""
    n, d = X.shape
    root, first = np.ones((n, d + n_squares + 1)), X[weights.argmax()]
    centred = np.subtract(X, first, out=root[:, :d], dtype=float)
    shift = np.einsum("i,ij->j", weights / weights.sum(), centred)
    centred -= shift
    _fill_squares(root, d)
    root *= np.sqrt(weights)[:, None]
    return first + shift, root


def _central_products(
    X: np.ndarray, weights: np.ndarray | None, n_squares: int, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the products about it, from one pass about a sample's mean."""
    n, d = X.shape
    if weights is None:
        sample = X[:: 1 + n // SAMPLE_ROWS]
    else:
        levels = np.cumsum(weights)
        sample = X[
            np.searchsorted(levels, levels[-1] * (np.arange(SAMPLE_ROWS) + 0.5) / SAMPLE_ROWS)
        ]
    centre = sample.mean(axis=0, dtype=float)
    if n > 4096:
        offsets = np.abs(centre) / sample.std(axis=0, dtype=float)
        if np.linalg.norm(offsets) * offsets.max() < 2:  # centered enough for BLAS to read X itself
            centre[:] = 0

    def sum_rows(centre: np.ndarray, rows: slice) -> np.ndarray:
        some = None if weights is None else weights[rows]
        return _products(X[rows], some, centre, n_squares, n_threads)

    def centred(centre: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step = (centre + products[-1, :d] / products[-1, -1]) - centre
        return centre + step, _moved(products, step)

    # float32 products take half the time. The first rows show whether they are precise enough.
    if X.dtype == np.float32 and n_squares == 0 and n > max(8 * d, 4096):
        single, n_first = centre.astype(np.float32), 3 * d + 64
        products = sum_rows(single, slice(n_first))
        if _float32_resolves(products[:d, :d]):
            products += sum_rows(single, slice(n_first, n))
            mean, products = centred(single, products)
            if _float32_resolves(products[:d, :d]):
                return mean, products
    return centred(centre, sum_rows(centre, slice(n)))


def _float32_resolves(scatter: np.ndarray) -> bool:
    """Say whether every direction's variance is far above the rounding of float32 sums."""
    spread = np.sqrt(scatter.diagonal())
    if not (np.isfinite(spread).all() and spread.min() > 1e-12):
        return False
    correlation = scatter * (1 / spread)
    correlation *= (1 / spread)[:, None]
    largest_row = np.sqrt(np.einsum("ij,ij->i", correlation, correlation).max())
    # Rounding moves an eigenvalue by about 2e-7 of that, so the output stays white to 1e-3.
    correlation.flat[:: len(spread) + 1] -= 2e-4 * largest_row
    try:
        np.linalg.cholesky(correlation.T)  # LAPACK's own order, which spares a transposing copy
    except np.linalg.LinAlgError:
        return False
    return True


def _products(
    X: np.ndarray,
    weights: np.ndarray | None,
    centre: np.ndarray,
    n_squares: int,
    n_threads: int | None,
) -> np.ndarray:
    """Return the products about `centre`: each block's in the centre's type, summed in float64."""
    d = X.shape[1]
    check_dense_size(d)
    if weights is None and centre.dtype == np.float32 and gram.is_worthwhile(X):
        return gram.centred_gram(X, centre, n_threads)

    def sum_part(part: slice) -> np.ndarray:
        total = np.zeros((d + n_squares + 1,) * 2)
        with np.errstate(all="ignore"):
            for rows, z in centred_blocks(X[part], centre, n_squares):
                _fill_squares(z, d)
                roots = np.ones(len(z), z.dtype)
                if weights is not None:
                    roots = np.sqrt(weights[part][rows]).astype(z.dtype)
                    z = z * roots[:, None]
                if z.shape[1] == len(total):
                    total += z.T @ z
                else:  # a block with no column of ones
                    total[:-1, :-1] += z.T @ z
                    total[-1] += np.append(roots @ z, np.square(roots).sum(dtype=float))
        total[:, -1] = total[-1]
        return total

    first, *others = map_parts(sum_part, X.shape, n_threads)
    return sum(others, first)


def _fill_squares(z: np.ndarray, d: int) -> None:
    if z.shape[1] > d + 1:
        z[:, d:-1] = _pooled(z[:, :d].T ** 2, z.shape[1] - d - 1).T


def _moved(products: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the products about a center that is `step` further on."""
    products = products.copy()
    _move(products, step)
    _move(products.T, step)
    return products


def _move(z: np.ndarray, step: np.ndarray) -> None:
    """Move the center of z, which runs along the first axis, in place.

    The new z is linear in the old: u - step, and u^2 - 2 step u + step^2.
    """
    u, squares, one = z[: len(step)], z[len(step) : -1], z[-1]
    step = step[:, None]
    if len(squares):
        squares += _pooled(step * (step * one - 2 * u), len(squares))
    u -= np.multiply(step, one, out=np.empty_like(u))  # in u's order, which is much quicker


def _pooled(squares: np.ndarray, n_squares: int) -> np.ndarray:
    return squares.sum(axis=0, keepdims=True) if n_squares == 1 else squares
