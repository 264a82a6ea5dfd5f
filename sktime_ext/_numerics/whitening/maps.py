"""Whitening maps from moments, after Kessy, Lewin and Strimmer (2018).

Every method takes centered rows to unit-variance principal scores, and then rotates the scores.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .moments import WIDE, Moments, check_dense_size, products_of, reciprocal
from .shrinkage import ENOUGH_ROWS, few_rows, ledoit_wolf

# Correlation eigenvalues below this share of the largest are rounding error of the arithmetic.
_NULL_SHARE = 1e-13
# The share of a float32 column's variance that can be rounding error from computing it.
_SINGLE_ERROR = 2e-11
_MOST_MULTIPLIED_OUT = 4096  # with more columns, few-rows shrinkage keeps the covariance in factors
_EIGH_SHARE = 1e-8  # eigh finds eigenvalues down to this share of the largest to eight digits


class Spectrum(NamedTuple):
    """The directions in which data varies, by falling variance."""

    axes: np.ndarray  # (d, r), orthonormal
    variances: np.ndarray  # (r,)
    duals: np.ndarray | None = None  # (d, r): rows to unit scores, where the axes would lose digits
    rest: float = 0.0  # the variance that shrinkage gives every other direction


class Whitening(NamedTuple):
    """A whitening map in factors, none larger than d x r."""

    axes: np.ndarray
    variances: np.ndarray
    duals: np.ndarray | None
    rest: float
    scale: np.ndarray  # (d,): what each column is divided by first; infinite if it is dropped
    n_outputs: int
    slots: np.ndarray | None = None  # (r,): the outputs that the scores fill; None for ZCA
    rotation: np.ndarray | None = None  # (r, r), of the scores, for Cholesky

    def whiten(self, centred: np.ndarray) -> np.ndarray:
        """Return the whitened rows."""
        u = centred / self.scale
        if self.rest:
            return self._power(u, -0.5)
        if self.duals is None:
            return self._rotate(u @ self.axes / np.sqrt(self.variances))
        return self._rotate(u @ self.duals)

    def colour(self, white: np.ndarray) -> np.ndarray:
        """Return the centered rows that whiten to `white`."""
        scale = np.nan_to_num(self.scale, posinf=0)
        if self.rest:
            return self._power(white, 0.5) * scale
        scores = white @ self.axes if self.slots is None else white[:, self.slots]
        scores = scores if self.rotation is None else scores @ self.rotation.T
        return scores * np.sqrt(self.variances) @ self.axes.T * scale

    def matrix(self) -> np.ndarray:
        """Return the (d, n_outputs) matrix of `whiten`."""
        if self.rest:
            return self.whiten(np.eye(len(self.scale)))
        duals = self.axes / np.sqrt(self.variances) if self.duals is None else self.duals
        return self._rotate(duals / self.scale[:, None])

    def _rotate(self, scores: np.ndarray) -> np.ndarray:
        if self.slots is None:
            return scores @ self.axes.T
        white = np.zeros((len(scores), self.n_outputs))
        white[:, self.slots] = scores if self.rotation is None else scores @ self.rotation
        return white

    def _power(self, rows: np.ndarray, power: float) -> np.ndarray:
        """Multiply by a power of the shrunk covariance, which is low-rank plus rest * I."""
        gains = self.variances**power - self.rest**power
        return rows @ self.axes * gains @ self.axes.T + rows * self.rest**power


def solve(
    moments: Moments, method: str, n_components: float | None, shrinkage: float | str
) -> tuple[Whitening, float]:
    """Return the whitening map and the shrinkage that it uses. A root must be diagonalised."""
    standardise, n = method.endswith("-cor"), moments.weight
    if shrinkage != "few-rows":
        spectrum, scale, share = _shrunk_spectrum(moments, standardise, shrinkage)
        return _whitening(spectrum, scale, method, n_components), share
    n_varying = np.count_nonzero(moments.variances)
    has_enough = n >= ENOUGH_ROWS * n_varying or n_varying == 1
    if has_enough or n_components is not None:
        unshrunk, share = solve(moments, method, n_components, 0.0)
        # A few leading directions need only a few rows.
        if has_enough or n >= ENOUGH_ROWS * len(unshrunk.variances):
            return unshrunk, share
    d = len(moments.mean)
    if d > WIDE and (d > 2 * n or (moments.root is not None and d > _MOST_MULTIPLIED_OUT)):
        # In mixed units the shrunk covariance has low-rank factors only after standardizing, and
        # only ZCA can whiten the directions that the rows do not span without listing them.
        spectrum, scale, share = _shrunk_spectrum(moments, True, shrinkage)
        if "zca" not in method or _count_kept(spectrum, n_components) < d:
            spectrum = spectrum._replace(rest=0.0)
    else:
        spectrum, scale, share = _few_rows_spectrum(moments, standardise)
    return _whitening(spectrum, scale, method, n_components), share


def _whitening(
    spectrum: Spectrum, scale: np.ndarray, method: str, n_components: float | None
) -> Whitening:
    d, is_pca = len(scale), method.startswith("pca")
    n_kept = _count_kept(spectrum, n_components)
    if spectrum.rest and n_kept > len(spectrum.variances) and (n_kept < d or "zca" not in method):
        spectrum = _completed(spectrum, np.isfinite(scale))
    axes, variances = spectrum.axes[:, :n_kept], spectrum.variances[:n_kept]
    duals = None if spectrum.duals is None else spectrum.duals[:, :n_kept]
    rest = spectrum.rest if n_kept == d else 0.0
    slots = rotation = None
    if is_pca:
        signs = np.array([_sign(axis) for axis in axes.T])
        axes, duals = axes * signs, None if duals is None else duals * signs
        slots = np.arange(len(variances))
    elif method == "cholesky":
        slots, rotation = _to_triangle(axes / np.sqrt(variances) if duals is None else duals)
    n_outputs = n_kept if is_pca else d
    return Whitening(axes, variances, duals, rest, scale, n_outputs, slots, rotation)


def _shrunk_spectrum(
    moments: Moments, standardise: bool, shrinkage: float | str
) -> tuple[Spectrum, np.ndarray, float]:
    """Return the spectrum of the scaled columns, their scales, and the shrinkage."""
    n, d = moments.weight, len(moments.mean)
    variance, noise, scale, factor = _scaled_columns(moments, standardise)
    if moments.root is None:
        covariance = _covariance(moments, factor)
        spectrum = _dense_spectrum(covariance, np.sqrt(variance), noise)
    else:
        spectrum = _wide_spectrum(moments, factor, np.sqrt(variance), noise)

    n_targets = max(1, int(np.count_nonzero(variance))) if standardise else d
    inflation = 1.0
    if shrinkage == "few-rows":
        shrinkage, inflation = few_rows(spectrum.variances, n, n_targets)
    elif shrinkage == "auto":
        pooling = factor**2 if standardise else np.ones(1)
        if moments.root is None:
            fourth = pooling @ products_of(moments)[d:-1, d:-1] @ pooling
        else:
            fourth = np.square(moments.root[:, d:-1] @ pooling).sum()
        bias = (n - 1) / n
        norm2 = np.square(spectrum.variances * bias).sum()
        shrinkage = ledoit_wolf(n, n_targets, variance.sum() * bias, norm2, fourth / n)
    share = float(shrinkage)
    rest = inflation * share * variance.sum() / n_targets
    if rest:
        variances = inflation * (1 - share) * spectrum.variances + rest
        spectrum = Spectrum(spectrum.axes, variances, rest=rest * (len(variances) < n_targets))
    return spectrum, scale, share


def _few_rows_spectrum(moments: Moments, standardise: bool) -> tuple[Spectrum, np.ndarray, float]:
    """Do as `_shrunk_spectrum`, but shrink toward the covariance's own diagonal."""
    variance, _, scale, factor = _scaled_columns(moments, standardise)
    covariance, inverse = _covariance(moments, factor), reciprocal(np.sqrt(variance))
    values = np.linalg.eigvalsh(covariance * inverse * inverse[:, None])
    null = max(_NULL_SHARE * values[-1], moments.eps**2)
    n_varying = int(np.count_nonzero(variance))
    share, inflation = few_rows(values[values > null], moments.weight, n_varying)
    covariance *= (1 - share) * inflation
    np.fill_diagonal(covariance, variance * inflation)
    spread = np.sqrt(variance * inflation)
    return _dense_spectrum(covariance, spread, np.zeros(len(spread))), scale, share


def _scaled_columns(moments: Moments, standardise: bool) -> tuple[np.ndarray, ...]:
    """Return each column's variance and rounding noise after scaling, its scale, and 1 / that.

    The last is 0 for a constant column.
    """
    variance, eps, mean = moments.variances, moments.eps, np.abs(moments.mean)
    # Rounding to steps of this size adds a variance of step^2 / 12. Allow four times as much.
    step = np.ldexp(eps, np.frexp(mean + 2 * np.sqrt(variance))[1] - 1)
    noise = step**2 / 3 + (2 * eps) ** 2 * (variance + np.minimum(mean, 4 * np.sqrt(variance)) ** 2)
    noise += _SINGLE_ERROR * variance * (eps > 1e-10)
    noise = np.minimum(noise, variance / 4)  # a column that varies is never taken for noise
    live = variance > 0
    scale = np.where(live, np.sqrt(variance), np.inf) if standardise else np.ones(len(mean))
    factor = live / scale
    return variance * factor**2, noise * factor**2, scale, factor


def _covariance(moments: Moments, factor: np.ndarray) -> np.ndarray:
    d = len(factor)
    covariance = products_of(moments)[:d, :d] * (factor / (moments.weight - 1))
    covariance *= factor[:, None]
    return covariance


def _completed(spectrum: Spectrum, live: np.ndarray) -> Spectrum:
    """Return the spectrum with axes for the directions that only shrinkage gives variance."""
    d, rank = spectrum.axes.shape
    check_dense_size(d)
    others = np.zeros((d, live.sum() - rank))
    others[live] = np.linalg.qr(spectrum.axes[live], mode="complete")[0][:, rank:]
    others[np.abs(others) < 1e-12] = 0
    others = others @ _to_triangle(others)[1]  # any basis would do; this one is reproducible
    variances = np.r_[spectrum.variances, np.full(others.shape[1], spectrum.rest)]
    return Spectrum(np.hstack([spectrum.axes, others]), variances)


def _dense_spectrum(covariance: np.ndarray, spread: np.ndarray, noise: np.ndarray) -> Spectrum:
    if spread.all():
        variances, axes = _eigh(covariance)
        if variances[-1] > max(_EIGH_SHARE * variances[0], noise.max()):
            return Spectrum(axes, variances)
    inverse = reciprocal(spread)
    values, vectors = _eigh(covariance * inverse * inverse[:, None])
    root = vectors * np.sqrt(np.abs(values))
    return _from_correlation(root, values, spread, noise)


def _wide_spectrum(
    moments: Moments, factor: np.ndarray, spread: np.ndarray, noise: np.ndarray
) -> Spectrum:
    """Return the spectrum from a root whose standardized rows are orthogonal."""
    assert moments.root is not None
    weights = factor * reciprocal(spread) / np.sqrt(moments.weight - 1)
    root = moments.root[:, : len(factor)] * weights
    return _from_correlation(root.T, np.einsum("ij,ij->i", root, root), spread, noise)


def _from_correlation(
    root: np.ndarray, values: np.ndarray, spread: np.ndarray, noise: np.ndarray
) -> Spectrum:
    """Return the covariance's spectrum, with its rank judged on the correlation root root'.

    The columns of `root` are orthogonal with squared lengths `values`. It is overwritten.
    """
    inverse = reciprocal(spread)
    noise_along = np.einsum("ij,ij,i->j", root, root, noise * inverse**2)
    kept = (values > _NULL_SHARE * values[0]) & (values**2 > noise_along)
    rank = int(kept.sum())
    root, values = root[:, :rank] if kept[:rank].all() else root[:, kept], values[kept]
    root *= spread[:, None]
    variances, turn = _eigh(root.T @ root)
    if rank == 0 or variances[-1] > _EIGH_SHARE * variances[0]:
        return Spectrum(root @ (turn / np.sqrt(variances)), variances)

    axes, deviations, turn = _svd(root, graded=spread.max() * inverse.max() > 100)
    axes[spread == 0] = 0
    # These whiten whatever the error of the SVD, since it only rotates them.
    duals = (root * inverse[:, None] ** 2 / values) @ turn
    # The axes alone keep ZCA symmetric and drop null directions at right angles. But a null
    # direction among large columns can leak their rounding error into a small column's axis.
    direct = axes / deviations
    quiet = np.abs(direct * spread[:, None]).max() < 100 * np.abs(duals * spread[:, None]).max()
    white = np.allclose(root.T @ direct, turn, rtol=0, atol=1e-9)
    return Spectrum(axes, deviations**2, None if quiet and white else duals)


def _svd(matrix: np.ndarray, graded: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return U, s and V. Jacobi's slower method keeps small s accurate if row sizes differ."""
    if not graded:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        return left, values, right.T
    values, left, right, work, _, info = lapack.dgejsv(matrix, joba=2, jobu=0, jobv=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("The singular value decomposition did not converge.")
    return left, values * (work[0] / work[1]), right


def _count_kept(spectrum: Spectrum, n_components: float | None) -> int:
    d, rank = spectrum.axes.shape
    if n_components is None or isinstance(n_components, Integral):
        return int(n_components or d)
    total = np.cumsum(np.r_[spectrum.variances, np.full(d - rank, spectrum.rest)])
    return int(np.searchsorted(total, n_components * total[-1])) + 1


def _to_triangle(whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pivot rows, and the rotation that makes a d x r matrix lower triangular."""
    d, rank = whitening.shape
    pivots = list(range(d))
    if rank < d:  # Gram-Schmidt, passing over each row that the earlier ones span
        pivots, basis = [], np.zeros((rank, rank))
        for index in np.flatnonzero(whitening.any(axis=1)).tolist():
            row, known = whitening[index] / np.linalg.norm(whitening[index]), basis[: len(pivots)]
            for _ in range(2):
                row = row - known @ row @ known
            if (length := np.linalg.norm(row)) > 1e-6:
                basis[len(pivots)] = row / length
                pivots.append(index)
                if len(pivots) == rank:
                    break
        spare = np.setdiff1d(np.arange(d), pivots)[::-1][: rank - len(pivots)]
        pivots = sorted([*pivots, *spare.tolist()])
    rotation, triangle = np.linalg.qr(whitening[pivots].T)
    return np.array(pivots, int), rotation * np.where(triangle.diagonal() < 0, -1, 1)


def _sign(axis: np.ndarray) -> float:
    """Return the sign of the largest entry, or of the first of those that tie for it."""
    size = np.abs(axis)
    return np.sign(axis[np.argmax(size > 0.9999 * size.max())])


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix.T)  # LAPACK's own order, which spares a slow copy
    return values[::-1].copy(), np.ascontiguousarray(vectors[:, ::-1])
