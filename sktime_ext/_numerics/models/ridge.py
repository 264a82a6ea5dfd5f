"""Weighted ridge regression whose penalty is chosen by the exact error on held-out rows or folds.

All matrix products go through SciPy's BLAS, which the eigendecomposition needs. NumPy's wheels
carry a second BLAS, and the idle threads of one made the other ten times slower on two cores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, eigh, get_blas_funcs, get_lapack_funcs
from scipy.special import softmax

from ..blocks import BLOCK_ROWS
from ..kernels import kernel
from .folds import Fold, training_means

# Relative to the mean squared length of a standardized row. The greatest leaves only the mean of
# thousands of near copies.
_PENALTIES = {"float32": np.logspace(-3, 3.5, 14), "float64": np.logspace(-8, 4, 25)}
# Standardized features are clipped here, so that no one feature of a case decides its result.
CLIP = 4.0
# Features are of order 1, so a column that varies less holds only rounding error.
_LEAST_DEVIATION = 1e-6


class Ridge(NamedTuple):
    """A model of targets with mean 0: ``coef @ clip((row - mean) * gain) + intercept``."""

    mean: np.ndarray  # (n_features,), in the type of the table
    gain: np.ndarray  # (n_features,), in the type of the table
    clip: float
    coef: np.ndarray  # (n_targets, n_features), in the type of the table
    intercept: np.ndarray  # (n_targets,)


class _Solution(NamedTuple):
    """Ridge regression on one table, for each of several penalties."""

    free_shares: np.ndarray  # (n_rows, n_penalties): 1 less the leverage
    residuals: np.ndarray  # (n_penalties, n_rows, n_targets)
    # Rows and their (n_penalties, n, n_targets) residuals -> their errors, when all are left out
    errors_without: Callable[[np.ndarray, np.ndarray], np.ndarray]
    # (n_penalties, n_targets) weights -> that mean of the coefficients, (n_targets, n_features)
    coef: Callable[[np.ndarray], np.ndarray]


class Rows(NamedTuple):
    """How the rows of a table count, and how they are held out."""

    weights: np.ndarray  # with mean 1
    folds: list[Fold]  # a row that none of them judges is held out alone
    evidence: np.ndarray  # the number of independent cases that each held-out error is worth


def fit_ridge(
    table: np.ndarray,
    targets: np.ndarray,
    rows: Rows,
    shared_penalty: bool = False,
    clip: float = CLIP,
    free: slice = slice(0),
) -> tuple[Ridge, np.ndarray]:
    """Return the model, and what it predicts for each row when fitted without that row's fold.

    `table` is overwritten. `targets` is (n_rows, n_targets). They choose the penalty together if
    `shared_penalty`, and otherwise each its own. The columns `free` are hardly penalized.
    """
    weights, root = rows.weights, np.sqrt(rows.weights)[:, None]
    mean, gain, offset = _standardize(table, weights, table.dtype.type(clip))
    for scaled in (table.T, gain, offset):
        scaled[free] *= 100
    usual = np.average(targets, axis=0, weights=weights)
    if not gain.any():
        coef = np.zeros((len(usual), len(mean)), table.dtype)
        return Ridge(mean, gain, clip, coef, usual), training_means(targets, weights, rows.folds)

    # The decomposition's rounding error grows with the rows, and a penalty must stay above it.
    least = 16 * np.finfo(table.dtype).eps * len(table)
    penalties = np.unique(_PENALTIES[table.dtype.name].clip(least)) * np.count_nonzero(gain)
    solve = _solve_by_rows if len(table) <= table.shape[1] else _solve_by_columns
    solution = solve(table, ((targets - usual) * root).astype(table.dtype), weights, penalties)
    residuals = solution.residuals
    errors = residuals / np.maximum(solution.free_shares.T[..., None], 1e-12).astype(table.dtype)
    for fold in rows.folds:
        of_fold = solution.errors_without(fold.left_out, residuals[:, fold.left_out])
        errors[:, fold.judged] = of_fold[:, : len(fold.judged)]
    errors /= root

    losses = np.einsum("pik,pik,i->pk", errors, errors, rows.evidence)
    if shared_penalty:
        losses[:] = losses.sum(axis=1, keepdims=True)
    mix = _weigh_penalties(losses, rows.evidence.sum())
    coef = np.ascontiguousarray(solution.coef(mix))
    model = Ridge(mean, gain, clip, coef, usual - (coef * offset).sum(axis=1, dtype=np.float64))
    return model, targets - np.einsum("pik,pk->ik", errors, mix)


def _weigh_penalties(losses: np.ndarray, n_rows: float) -> np.ndarray:
    """Weigh each penalty by the Gaussian likelihood of its held-out errors.

    With few rows the best penalty is uncertain, and a mean of the good ones is steadier.
    """
    log_likelihoods = -n_rows / 2 * np.log(np.maximum(losses, 1e-30), dtype=np.float64)
    return softmax(log_likelihoods, axis=0)


@kernel(fastmath={"nnan", "nsz"})
def _standardize(
    table: np.ndarray, weights: np.ndarray, clip: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardize, clip, center again and weight the rows, in place.

    Returns the columns' means and gains, and their means after clipping.
    """
    n_rows, n_columns = table.shape
    shift, squares, offset = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
    for i in range(n_rows):
        share = weights[i] / n_rows
        for j in range(n_columns):
            change = np.float64(table[i, j]) - table[0, j]  # so that a constant stays exact
            shift[j] += share * change
            squares[j] += share * change * change
    mean, gain = np.empty_like(table[0]), np.empty_like(table[0])
    for j in range(n_columns):
        deviation = np.sqrt(abs(squares[j] - shift[j] ** 2))
        mean[j] = table[0, j] + shift[j]
        gain[j] = 1 / deviation if deviation > _LEAST_DEVIATION else 0.0
    for i in range(n_rows):
        share = weights[i] / n_rows
        for j in range(n_columns):
            table[i, j] = min(max((table[i, j] - mean[j]) * gain[j], -clip), clip)
            offset[j] += share * table[i, j]
    for i in range(n_rows):
        root = np.sqrt(weights[i])
        for j in range(n_columns):
            table[i, j] = (table[i, j] - offset[j]) * root
    return mean, gain, offset


def _solve_by_rows(
    table: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> _Solution:
    """Solve from the Gram matrix of the rows."""
    gram = _gram(table)
    # The intercept's direction has eigenvalue 0 and no penalty. Raising that eigenvalue gives it
    # a small known share of the leverage; taking away a large one would lose digits.
    constant = np.sqrt(weights / len(table), dtype=table.dtype)
    raised = np.trace(gram)
    add_outer = get_blas_funcs("syr", [gram])
    eigenvalues, vectors = _eigh(add_outer(raised, constant, a=gram, lower=1, overwrite_a=1))
    rotated = _multiply(vectors.T, targets)
    kept = (penalties / (eigenvalues[:, None] + penalties)).astype(table.dtype)
    free_shares = _multiply(np.square(vectors), kept)
    free_shares -= np.outer(constant**2, penalties / (raised + penalties))
    residuals = _multiply_each(vectors, rotated * kept.T[..., None])

    def errors_without(rows: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        part, intercept = vectors[rows], np.outer(constant[rows], constant[rows])
        blocks = (
            _gram(part * np.sqrt(shares)) - intercept * (penalty / (raised + penalty))
            for shares, penalty in zip(kept.T, penalties, strict=True)
        )
        return np.stack([_solve(*pair) for pair in zip(blocks, residuals, strict=True)])

    def coef(mix: np.ndarray) -> np.ndarray:
        inverses = _multiply(kept, (mix / penalties[:, None]).astype(table.dtype))
        return _multiply(_multiply(vectors, rotated * inverses).T, table)

    return _Solution(free_shares, residuals, errors_without, coef)


def _solve_by_columns(
    table: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> _Solution:
    """Solve from the covariance of the columns, in time and memory linear in the rows."""
    eigenvalues, vectors = _eigh(_gram(table.T))
    inverses = (1 / (eigenvalues[:, None] + penalties)).astype(table.dtype)
    free_shares = np.empty((len(table), len(penalties)))
    for start in range(0, len(table), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        table[rows] = _multiply(table[rows], vectors)
        leverages = _multiply(np.square(table[rows]), inverses) + weights[rows, None] / len(table)
        free_shares[rows] = 1 - leverages
    rotated = _multiply(table.T, targets)
    residuals = targets - _multiply_each(table, rotated * inverses.T[..., None])

    def errors_without(rows: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Solve with I - H on these rows; by Woodbury's identity if they are many."""
        part = np.column_stack([table[rows], np.sqrt(weights[rows]).astype(table.dtype)])
        scales = np.vstack([inverses, np.full(len(penalties), 1 / len(table))])
        scales = np.sqrt(scales.T[..., None]).astype(table.dtype)
        identity = np.eye(min(part.shape), dtype=table.dtype, order="F")
        if len(rows) <= part.shape[1]:
            blocks = (identity - _gram(part * scale.T) for scale in scales)
            return np.stack(list(map(_solve, blocks, residuals)))
        products = _gram(part.T)
        blocks = (identity - products * scale * scale.T for scale in scales)
        changes = np.stack(list(map(_solve, blocks, scales * _multiply_each(part.T, residuals))))
        return residuals + _multiply_each(part, scales * changes)

    def coef(mix: np.ndarray) -> np.ndarray:
        return _multiply(vectors, rotated * _multiply(inverses, mix.astype(table.dtype))).T

    return _Solution(free_shares, residuals, errors_without, coef)


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``a @ b``, without copying a matrix that is contiguous in either order."""
    # BLAS reads Fortran order, in which the result is the product of the transposes, swapped.
    (a_stored, a_flip), (b_stored, b_flip) = (
        (matrix.T, 0) if matrix.flags.c_contiguous else (matrix, 1) for matrix in (a, b)
    )
    return get_blas_funcs("gemm", [a])(1.0, b_stored, a_stored, trans_a=b_flip, trans_b=a_flip).T


def _multiply_each(a: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return ``a @ matrices``, in one pass over `a`."""
    n_matrices, n_rows, n_columns = matrices.shape
    side_by_side = matrices.transpose(0, 2, 1).reshape(-1, n_rows)
    products = _multiply(side_by_side, a.T).reshape(n_matrices, n_columns, len(a))
    return np.ascontiguousarray(products.transpose(0, 2, 1))


def _gram(rows: np.ndarray) -> np.ndarray:
    """Return the lower triangle of ``rows @ rows.T``."""
    stored, flip = (rows.T, 1) if rows.flags.c_contiguous else (rows, 0)
    return get_blas_funcs("syrk", [rows])(1.0, stored, trans=flip, lower=1)


def _solve(lower_triangle: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve a positive definite system. Where rounding has made it indefinite, errors are huge."""
    factor, info = get_lapack_funcs("potrf", [right])(lower_triangle, lower=1, overwrite_a=1)
    return (
        np.full_like(right, 1e6) if info else cho_solve((factor, True), right, check_finite=False)
    )


def _eigh(lower_triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    eigenvalues, vectors = eigh(lower_triangle, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(eigenvalues, 0), vectors


def predict_ridge(model: Ridge, table: np.ndarray) -> np.ndarray:
    """Return (n_rows, n_targets). Unlike with BLAS, no digit depends on the other rows."""
    products = _products(table, model.mean, model.gain, table.dtype.type(model.clip), model.coef)
    return products + model.intercept


@kernel(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _products(
    table: np.ndarray, mean: np.ndarray, gain: np.ndarray, clip: float, coef: np.ndarray
) -> np.ndarray:
    out = np.empty((len(table), len(coef)))
    row = np.empty_like(mean)
    for i in range(len(table)):
        for j in range(len(row)):
            row[j] = min(max((table[i, j] - mean[j]) * gain[j], -clip), clip)
        for target in range(len(coef)):
            total = coef.dtype.type(0)
            for j in range(len(row)):
                total += coef[target, j] * row[j]
            out[i, target] = total
    return out
