"""Weighted ridge regression whose penalty is chosen by exact leave-one-out error.

All matrix products go through SciPy's BLAS, which the eigendecomposition needs. NumPy's wheels
carry a second BLAS, and the idle threads of one made the other ten times slower on two cores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigh
from scipy.special import softmax

from .kernels import kernel
from .threads import map_blocks

# Relative to the mean squared length of a standardized row. The least is still far above the
# rounding error of float32.
_PENALTIES = np.logspace(-3, 2.5, 12)
# Standardized features are clipped here, so that no one feature of an odd case decides its result.
_CLIP = 4.0
# Features are of order 1, so a column that varies less holds only rounding error.
_LEAST_DEVIATION = 1e-6
# Rows are handled in blocks that stay in the cache, or that keep a matrix product efficient.
_BLOCK_VALUES = 2**17
_PRODUCT_ROWS = 4096


class Ridge(NamedTuple):
    """A model of targets with mean 0: ``coef @ clip((row - mean) * gain) + intercept``."""

    mean: np.ndarray  # (n_features,), float32
    gain: np.ndarray  # (n_features,), float32
    clip: float
    coef: np.ndarray  # (n_targets, n_features), float32
    intercept: np.ndarray  # (n_targets,)


class _Solution(NamedTuple):
    """Ridge regression on one table, for each of several penalties."""

    free_shares: np.ndarray  # (n_rows, n_penalties): 1 less the leverage
    residuals: Callable[[int], np.ndarray]  # a penalty's index -> (n_rows, n_targets)
    # (n_penalties, n_targets) weights -> that mean of the coefficients, (n_targets, n_features)
    coef: Callable[[np.ndarray], np.ndarray]


def fit_ridge(
    table: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    scored: np.ndarray,
    shared_penalty: bool,
    n_threads: int | None,
) -> tuple[Ridge, np.ndarray]:
    """Return the model, and what it predicts for each row when fitted without that row.

    `table` is float32 and is overwritten. `weights` have mean 1, and `targets` (n_rows, n_targets)
    have a weighted mean of 0. The rows in the mask `scored` choose the penalty: for all
    targets together if `shared_penalty`, and otherwise for each. The leave-one-out predictions are
    relative to the mean of the other rows, which would give the left-out target away.
    """
    mean, gain, offset = _standardize(table, weights, n_threads)
    n_rows, root = len(table), np.sqrt(weights)[:, None]
    n_varying = np.count_nonzero(gain)
    if n_varying == 0:
        coef = np.zeros((targets.shape[1], table.shape[1]), np.float32)
        return Ridge(mean, gain, _CLIP, coef, np.zeros(len(coef))), np.zeros(targets.shape)

    solve = _solve_by_rows if n_rows <= table.shape[1] else _solve_by_columns
    solution = solve(table, (targets * root).astype(np.float32), weights, _PENALTIES * n_varying)

    def errors(index: int) -> np.ndarray:
        return solution.residuals(index) / np.maximum(solution.free_shares[:, [index]], 1e-12)

    losses = np.array([np.square(errors(i)[scored]).sum(axis=0) for i in range(len(_PENALTIES))])
    if shared_penalty:
        losses[:] = losses.sum(axis=1, keepdims=True)
    mix = _weigh_penalties(losses, int(scored.sum()))
    mixed_errors = sum(errors(i) * shares for i, shares in enumerate(mix) if shares.any())

    coef = np.ascontiguousarray(solution.coef(mix))
    mean_of_others = -targets * (weights / np.maximum(n_rows - weights, 1e-12))[:, None]
    model = Ridge(mean, gain, _CLIP, coef, -(coef * offset).sum(axis=1, dtype=np.float64))
    return model, targets - mixed_errors / root - mean_of_others


def _weigh_penalties(losses: np.ndarray, n_rows: int) -> np.ndarray:
    """Weigh each penalty by the Gaussian likelihood of its leave-one-out errors.

    With few rows the best penalty is uncertain, and a mean of the good ones is steadier.
    """
    log_likelihoods = -n_rows / 2 * np.log(np.maximum(losses, 1e-30), dtype=np.float64)
    return softmax(log_likelihoods, axis=0)


def _standardize(
    table: np.ndarray, weights: np.ndarray, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardize, clip, center again and weight the rows, in place.

    Returns the columns' means and gains, and their means after clipping.
    """
    step = max(16, _BLOCK_VALUES // table.shape[1])
    # At most 16 runs of blocks, so that their partial sums take little memory.
    run = step * -(-len(table) // (16 * step))
    shares = (weights / len(table)).astype(np.float32)

    def column_means(update: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        def total(first: int) -> np.ndarray:
            result = np.zeros(table.shape[1])
            for start in range(first, min(first + run, len(table)), step):
                rows = slice(start, start + step)
                result += np.einsum("i,ij->j", shares[rows], update(table[rows]))
            return result

        totals = map_blocks(total, range(0, len(table), run), n_threads)
        return np.sum(totals, axis=0).astype(np.float32)

    def scale_and_clip(block: np.ndarray) -> np.ndarray:
        block -= mean
        block *= gain
        return np.clip(block, -_CLIP, _CLIP, out=block)

    # From the first row, so that a constant column has no deviation from rounding.
    mean = table[0] + column_means(lambda block: block - table[0])
    deviation = np.sqrt(column_means(lambda block: np.square(block - mean)))
    gain = (deviation > _LEAST_DEVIATION) / np.maximum(deviation, _LEAST_DEVIATION)
    offset = column_means(scale_and_clip)
    table -= offset
    if (weights != 1).any():
        table *= np.sqrt(weights, dtype=np.float32)[:, None]
    return mean, gain, offset


def _solve_by_rows(
    table: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> _Solution:
    """Solve from the Gram matrix of the rows."""
    gram = blas.ssyrk(1.0, table.T, trans=1, lower=1)
    # The intercept's direction has eigenvalue 0 and no penalty. Raising that eigenvalue gives it
    # a small known share of the leverage; taking away a large one would lose digits.
    constant = np.sqrt(weights / len(table), dtype=np.float32)
    raised = np.trace(gram)
    eigenvalues, vectors = _eigh(blas.ssyr(raised, constant, a=gram, lower=1, overwrite_a=1))
    rotated = _multiply(vectors.T, targets)
    kept = (penalties / (eigenvalues[:, None] + penalties)).astype(np.float32)
    free_shares = _multiply(np.square(vectors), kept)
    free_shares -= np.outer(constant**2, penalties / (raised + penalties))

    def residuals(index: int) -> np.ndarray:
        return _multiply(vectors, rotated * kept[:, index, None])

    def coef(mix: np.ndarray) -> np.ndarray:
        inverses = _multiply(kept, (mix / penalties[:, None]).astype(np.float32))
        return _multiply(_multiply(vectors, rotated * inverses).T, table)

    return _Solution(free_shares, residuals, coef)


def _solve_by_columns(
    table: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> _Solution:
    """Solve from the covariance of the columns, in time and memory linear in the rows."""
    eigenvalues, vectors = _eigh(blas.ssyrk(1.0, table.T, lower=1))
    inverses = (1 / (eigenvalues[:, None] + penalties)).astype(np.float32)
    free_shares = np.empty((len(table), len(penalties)))
    for start in range(0, len(table), _PRODUCT_ROWS):
        rows = slice(start, start + _PRODUCT_ROWS)
        table[rows] = _multiply(table[rows], vectors)
        leverages = _multiply(np.square(table[rows]), inverses) + weights[rows, None] / len(table)
        free_shares[rows] = 1 - leverages
    rotated = _multiply(table.T, targets)

    def residuals(index: int) -> np.ndarray:
        return targets - _multiply(table, rotated * inverses[:, index, None])

    def coef(mix: np.ndarray) -> np.ndarray:
        return _multiply(vectors, rotated * _multiply(inverses, mix.astype(np.float32))).T

    return _Solution(free_shares, residuals, coef)


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``a @ b`` in float32, without copying a matrix that is contiguous in either order."""
    # BLAS reads Fortran order, in which the result is the product of the transposes, swapped.
    (a_stored, a_flip), (b_stored, b_flip) = (
        (matrix.T, 0) if matrix.flags.c_contiguous else (matrix, 1) for matrix in (a, b)
    )
    return blas.sgemm(1.0, b_stored, a_stored, trans_a=b_flip, trans_b=a_flip).T


def _eigh(lower_triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    eigenvalues, vectors = eigh(lower_triangle, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(eigenvalues, 0), vectors


def predict_ridge(model: Ridge, table: np.ndarray) -> np.ndarray:
    """Return (n_rows, n_targets). Unlike with BLAS, no digit depends on the other rows."""
    products = _products(table, model.mean, model.gain, np.float32(model.clip), model.coef)
    return products + model.intercept


@kernel(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _products(
    table: np.ndarray, mean: np.ndarray, gain: np.ndarray, clip: float, coef: np.ndarray
) -> np.ndarray:
    out = np.empty((len(table), len(coef)))
    row = np.empty(len(mean), np.float32)
    for i in range(len(table)):
        for j in range(len(row)):
            row[j] = min(max((table[i, j] - mean[j]) * gain[j], -clip), clip)
        for target in range(len(coef)):
            total = np.float32(0)
            for j in range(len(row)):
                total += coef[target, j] * row[j]
            out[i, target] = total
    return out
