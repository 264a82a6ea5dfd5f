"""Weighted moments of rows, measured block by block and merged in float64."""

from typing import NamedTuple

import numpy as np

from .row_blocks import centred_blocks, map_parts

MAX_DENSE_COLUMNS = 20_000
_WIDE = 256  # with more columns than this and than rows, the rows are the smaller summary
_SAMPLE = 256


class Moments(NamedTuple):
    """What whitening needs to know of some rows: their `products`, or if wide the `rows`.

    `products` is the sum of w z z' over the rows, with u = x - mean and z = (u, squares, 1). The
    `n_squares` are for Ledoit and Wolf's fourth moments: none, |u|^2, or each u_i^2.
    """

    weight: float
    mean: np.ndarray  # (d,)
    eps: float  # the precision of the input's type
    n_squares: int
    products: np.ndarray | None = None  # (d + n_squares + 1,) squared
    rows: np.ndarray | None = None  # (n, d), with n < d
    weights: np.ndarray | None = None  # (n,)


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
        if n < d and d > _WIDE:
            weights = np.ones(n) if weights is None else weights.copy()
            mean = X[0] + np.einsum("i,ij->j", weights / weight, np.subtract(X, X[0], dtype=float))
            return Moments(weight, mean, eps, n_squares, rows=X.copy(), weights=weights)
        mean, products = _central_products(X, weights, n_squares, n_threads)
    return Moments(weight, mean, eps, n_squares, products)


def merge(a: Moments | None, b: Moments | None) -> Moments | None:
    """Return the moments of two sets of rows together."""
    if a is None or b is None:
        return a or b
    weight, eps = a.weight + b.weight, max(a.eps, b.eps)
    mean = a.mean + (b.mean - a.mean) * (b.weight / weight)
    if a.rows is not None and b.rows is not None and len(a.rows) + len(b.rows) < len(mean):
        rows, weights = np.vstack([a.rows, b.rows]), np.r_[a.weights, b.weights]
        return Moments(weight, mean, eps, a.n_squares, rows=rows, weights=weights)
    products = _moved(products_of(a), mean - a.mean) + _moved(products_of(b), mean - b.mean)
    return Moments(weight, mean, eps, a.n_squares, products)


def products_of(moments: Moments) -> np.ndarray:
    """Return the products about the mean, forming them if the rows were kept."""
    if moments.rows is None:
        assert moments.products is not None
        return moments.products
    return _products(moments.rows, moments.weights, moments.mean, moments.n_squares, None)


def check_dense_size(d: int) -> None:
    """Refuse a d x d matrix past the size limit."""
    if d > MAX_DENSE_COLUMNS:
        raise ValueError(
            f"A full covariance matrix is limited to {MAX_DENSE_COLUMNS:,} columns; X has {d:,}. "
            "Wider data needs fewer rows than columns, and with shrinkage either a ZCA method or "
            "n_components below the number of rows."
        )


def _central_products(
    X: np.ndarray, weights: np.ndarray | None, n_squares: int, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the products about it, from one pass about a sample's mean."""
    n, d = X.shape
    if weights is None:
        sample = X[:: 1 + n // _SAMPLE]
    else:
        levels = np.cumsum(weights)
        sample = X[np.searchsorted(levels, levels[-1] * (np.arange(_SAMPLE) + 0.5) / _SAMPLE)]
    centre = sample.mean(axis=0, dtype=float)
    if n > 4096:
        offsets = np.abs(centre) / sample.std(axis=0, dtype=float)
        if np.linalg.norm(offsets) * offsets.max() < 2:  # centred enough for BLAS to read X itself
            centre[:] = 0

    def about(centre: np.ndarray, stop: int) -> tuple[np.ndarray, np.ndarray]:
        some = None if weights is None else weights[:stop]
        products = _products(X[:stop], some, centre, n_squares, n_threads)
        step = (centre + products[-1, :d] / products[-1, -1]) - centre
        return centre + step, _moved(products, step)

    # float32 products take half the time. The first rows show early if they will not do.
    if X.dtype == np.float32 and n_squares == 0 and n > max(8 * d, 4096):
        single = centre.astype(np.float32)
        if _float32_resolves(about(single, 3 * d + 64)[1][:d, :d]):
            mean, products = about(single, n)
            if _float32_resolves(products[:d, :d]):
                return mean, products
    return about(centre, n)


def _float32_resolves(scatter: np.ndarray) -> bool:
    """Say whether every direction's variance is far above the rounding of float32 sums."""
    spread = np.sqrt(scatter.diagonal())
    if not (np.isfinite(spread).all() and spread.min() > 1e-12):
        return False
    correlation = scatter / spread / spread[:, None]
    correlation.flat[:: len(spread) + 1] -= 2e-4 * np.linalg.norm(correlation, axis=1).max()
    try:
        np.linalg.cholesky(correlation)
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

    def sum_part(part: slice) -> np.ndarray:
        total = np.zeros((d + n_squares + 1,) * 2)
        with np.errstate(all="ignore"):
            for rows, z in centred_blocks(X[part], centre, n_squares):
                if n_squares:
                    z[:, d:] = _pooled(z[:, :d].T ** 2, n_squares).T
                roots = np.ones(len(z), z.dtype)
                if weights is not None:
                    roots = np.sqrt(weights[part][rows]).astype(z.dtype)
                    z = z * roots[:, None]
                total[:-1, :-1] += z.T @ z
                total[-1] += np.append(roots @ z, np.square(roots).sum(dtype=float))
        total[:, -1] = total[-1]
        return total

    first, *others = map_parts(sum_part, X.shape, n_threads)
    return sum(others, first)


def _moved(products: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the products about a centre that is `step` further on.

    The new z is linear in the old: u - step, and u^2 - 2 step u + step^2.
    """
    d, step, products = len(step), step[:, None], products.copy()
    for side in (products, products.T):
        u, squares, one = side[:d], side[d:-1], side[-1]
        if len(squares):
            squares += _pooled(step * (step * one - 2 * u), len(squares))
        u -= step * one
    return products


def _pooled(squares: np.ndarray, n_squares: int) -> np.ndarray:
    return squares.sum(axis=0, keepdims=True) if n_squares == 1 else squares
