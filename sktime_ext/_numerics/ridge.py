"""Weighted ridge regression whose penalty is chosen by exact leave-one-out error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from .kernels import kernel
from .threads import map_blocks

# Relative to the mean squared length of a standardized row. The least is still far above the
# rounding error of float32.
_PENALTIES = np.logspace(-3, 2.5, 12)
# Standardized features are clipped here, so that no one feature of an odd case decides its result.
_CLIP = 5.0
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
    """Ridge regression on one table, for any penalty."""

    # penalty -> the residuals (n_rows, n_targets), and 1 - leverage (n_rows,)
    residuals: Callable[[float], tuple[np.ndarray, np.ndarray]]
    # a penalty for each target -> (n_targets, n_features)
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
    have a weighted mean of 0. The rows in the mask `scored` choose the penalty: one for all
    targets if `shared_penalty`, and otherwise one for each. The leave-one-out predictions are
    relative to the mean of the other rows, which would give the left-out target away.
    """
    mean, gain, offset = _standardize(table, weights, n_threads)
    n_rows, root = len(table), np.sqrt(weights)[:, None]
    n_varying = np.count_nonzero(gain)
    if n_varying == 0:
        coef = np.zeros((targets.shape[1], table.shape[1]), np.float32)
        return Ridge(mean, gain, _CLIP, coef, np.zeros(len(coef))), np.zeros(targets.shape)

    solve = _solve_by_rows if n_rows <= table.shape[1] else _solve_by_columns
    solution = solve(table, (targets * root).astype(np.float32), weights)
    least_error = np.full(targets.shape[1], np.inf)
    penalties, errors = np.empty(targets.shape[1]), np.zeros(targets.shape)
    for penalty in _PENALTIES * n_varying:
        residuals, free_share = solution.residuals(penalty)
        left_out = residuals / np.maximum(free_share, 1e-12)[:, None]
        error = scored @ np.square(left_out)
        is_better = (error.sum() if shared_penalty else error) < least_error
        least_error[is_better] = error.sum() if shared_penalty else error[is_better]
        penalties[is_better] = penalty
        errors[:, is_better] = left_out[:, is_better]

    coef = np.ascontiguousarray(solution.coef(penalties), np.float32)
    mean_of_others = -targets * (weights / np.maximum(n_rows - weights, 1e-12))[:, None]
    model = Ridge(mean, gain, _CLIP, coef, -(coef @ offset).astype(np.float64))
    return model, targets - errors / root - mean_of_others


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


def _solve_by_rows(table: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> _Solution:
    """Solve from the Gram matrix of the rows."""
    gram = table @ table.T
    # The intercept's direction has eigenvalue 0 and no penalty. Raising that eigenvalue gives it
    # a small known share of the leverage; taking away a large one would lose digits.
    constant = np.sqrt(weights / len(table), dtype=np.float32)
    raised = np.trace(gram)
    gram += np.outer(raised * constant, constant)
    eigenvalues, vectors = _eigh(gram)
    rotated, squares = vectors.T @ targets, np.square(vectors)

    def residuals(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        left = (penalty / (eigenvalues + penalty)).astype(np.float32)
        free_share = squares @ left - constant**2 * (penalty / (raised + penalty))
        return vectors @ (rotated * left[:, None]), free_share

    def coef(penalties: np.ndarray) -> np.ndarray:
        shrunk = (rotated / (eigenvalues[:, None] + penalties)).astype(np.float32)
        return (vectors @ shrunk).T @ table

    return _Solution(residuals, coef)


def _solve_by_columns(table: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> _Solution:
    """Solve from the covariance of the columns, in time and memory linear in the rows."""
    eigenvalues, vectors = _eigh(table.T @ table)
    blocks = [table[start : start + _PRODUCT_ROWS] for start in range(0, len(table), _PRODUCT_ROWS)]
    for block in blocks:
        block[:] = block @ vectors
    rotated = table.T @ targets

    def shrink(penalties: np.ndarray | float) -> np.ndarray:
        return (rotated / (eigenvalues[:, None] + penalties)).astype(np.float32)

    def residuals(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        inverse = (1 / (eigenvalues + penalty)).astype(np.float32)
        leverage = np.concatenate([np.square(block) @ inverse for block in blocks])
        return targets - table @ shrink(penalty), 1 - leverage - weights / len(table)

    return _Solution(residuals, lambda penalties: (vectors @ shrink(penalties)).T)


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # The transpose is in LAPACK's order, which saves a copy.
    eigenvalues, vectors = eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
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
