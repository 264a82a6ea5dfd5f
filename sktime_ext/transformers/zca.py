"""ZCA, PCA and Cholesky whitening of tables and of the channels of series."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import starmap
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, check_choice, check_count, check_output_size, report_outliers
from .._inputs.arrays import result_dtype
from .._inputs.frames import column_labels, is_frame
from .._inputs.lazy import is_dask_array, map_cases, reduce_cases, stand_in
from .._inputs.rows import holds_series, read_rows
from .._inputs.series.cases import Cases, check_values
from .._inputs.series.channel_rows import case_tables, map_channels
from .._inputs.series.collections import read_cases, read_series
from .._inputs.weights import read_weights
from .._numerics.cleaning.outliers import find_outlying_rows
from .._numerics.whitening.maps import Whitening, solve
from .._numerics.whitening.moments import MAX_DENSE_COLUMNS, Moments, diagonalise, measure, merge
from .._numerics.whitening.row_blocks import affine, by_blocks, product_plus
from ._featurizer import check_input_features, refuse_frame_output

METHODS = ("zca", "pca", "cholesky", "zca-cor", "pca-cor")
Measured = tuple[Moments | None, np.ndarray]  # of some rows, with the mask of their outliers


class ZCAWhitener(TransformerMixin, Estimator):
    """Decorrelate columns, or the channels of series, and give each unit variance.

    A 2D array, a DataFrame or a list of equally long vectors is a table of rows. A 3D array or a
    list of ``(n_channels, n_timepoints)`` arrays is whitened across channels, each time point
    being a row. A Dask array is fitted on its workers and transformed lazily.

    Parameters
    ----------
    method : {"zca", "pca", "cholesky", "zca-cor", "pca-cor"}, default="zca"
        Which of the whitening matrices to use. "zca" stays closest to the input, "pca" sorts
        directions by variance, and "cholesky" is triangular. The "-cor" methods standardize the
        columns first, so that the result does not depend on their units.
    n_components : int, float or None, default=None
        Keep only the leading directions: this many, or the fewest that hold this share of the
        variance. The PCA methods then return that many columns; the others keep the input's.
    shrinkage : "few-rows", "auto", float or None, default="few-rows"
        "few-rows" shrinks the correlations toward zero if there are fewer than four rows per
        column, as far as new rows need to come out with a variance near 1. A number is the share
        in [0, 1] by which the covariance is shrunk toward a multiple of the identity, and "auto"
        is Ledoit and Wolf's estimate of that share. None never shrinks.
    n_threads : int or None, default=None
        Threads that share the blocks of rows. None follows the process's BLAS and OpenMP limits.
        A matrix product always runs on as many as BLAS allows.
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few rows that are far from all others and would
        decide the variance of a column.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of the training rows.
    whitening_ : ndarray of shape (n_outputs, n_features)
        The matrix W: `transform` gives ``(X - mean_) @ whitening_.T``. With wide data it is
        formed from low-rank factors each time it is read.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each kept direction, after standardizing and shrinkage.
    n_components_ : int
        The number of directions kept. Null directions are not counted.
    shrinkage_ : float
        The shrinkage used.
    n_samples_seen_ : float
        The number of rows seen, or the sum of their weights.
    ignored_ : ndarray of int
        The rows that the last call left out as outliers. In series these are time points, counted
        through all cases.
    n_features_in_ : int
        The number of columns, after a fit on a table.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if the table had names that are all strings.
    n_channels_in_ : int
        The number of channels, after a fit on series.
    channel_names_in_ : ndarray of shape (n_channels,)
        Their names, if the series had any.

    See Also
    --------
    sklearn.decomposition.PCA : Principal components, optionally whitened.

    Notes
    -----
    With covariance :math:`\\Sigma = U \\Lambda U^T` (divisor n - 1), the output is
    :math:`W (x - \\mu)`, where :math:`W = U \\Lambda^{-1/2} U^T` for "zca",
    :math:`W = \\Lambda^{-1/2} U^T` for "pca", and :math:`W = L^T` with
    :math:`L L^T = \\Sigma^{-1}` for "cholesky" (Kessy, Lewin and Strimmer 2018). A direction whose
    variance is no more than rounding error maps to zero.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import ZCAWhitener
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) @ [[2.0, 1.0], [0.0, 0.1]] + 1e6
    >>> Z = ZCAWhitener().fit_transform(X)
    >>> np.allclose(np.cov(Z.T), np.eye(2))
    True
    """

    def __init__(
        self,
        method: str = "zca",
        n_components: int | float | None = None,
        shrinkage: float | str | None = "few-rows",
        n_threads: int | None = None,
        ignore_outliers: bool = True,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.n_threads = n_threads
        self.ignore_outliers = ignore_outliers

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the mean and the whitening matrix, in one pass and with no copy of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), series, or Dask array
            The training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row or case counts. The sum must exceed 1.

        Returns
        -------
        self : object
            The fitted whitener.
        """
        with self._fitting():
            self._update(X, sample_weight)
            self._check_enough_seen()
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add more data, with the same result as one `fit` on all of it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), series, or Dask array
            More training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row or case counts.

        Returns
        -------
        self : object
            The fitted whitener.
        """
        with self._fitting(resume=True):
            self._update(X, sample_weight)
        return self

    def transform(self, X: Any) -> Any:
        """Whiten X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), series, or Dask array
            Data of the kind seen at fit.

        Returns
        -------
        Z : ndarray, list or Dask array
            The whitened data: float32 for float32 input, and otherwise float64.
        """
        self._check_enough_seen()
        if is_dask_array(X):
            return map_cases(self.transform, X)
        data = self._read(X, reset=False)
        if not isinstance(data, Cases):
            return self._whiten(data)
        refuse_frame_output(self)
        with _naming_the_case(data):
            return map_channels(partial(self._whiten, by_column=True), data, X)

    def inverse_transform(self, X: Any) -> Any:
        """Map whitened data back. What lay along dropped directions does not return.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_outputs), series, or Dask array
            Whitened data.

        Returns
        -------
        X_original : ndarray, list or Dask array
            The data in the original space.
        """
        self._check_enough_seen()
        if is_dask_array(X):
            return map_cases(self.inverse_transform, X)
        if hasattr(self, "n_channels_in_"):
            names = None if self._is_rotated_ else getattr(self, "channel_names_in_", None)
            cases = read_cases(X, names=None if names is None else names.tolist())
            colour = self._colouring(int(cases.lengths.sum()), cases.n_channels, cases.dtype)
            return map_channels(colour, cases, X)
        if is_frame(X) and hasattr(self, "feature_names_in_"):
            _check_order(column_labels(X), self.get_feature_names_out().tolist())
        Z = read_rows(None, X, reset=False)
        assert_all_finite(Z, input_name="X")
        return self._colouring(len(Z), Z.shape[1], result_dtype(Z.dtype))(Z)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output's column names: the input's, except under the PCA methods.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's column names, if not those seen at fit.

        Returns
        -------
        feature_names_out : ndarray of str objects
            One name per column.
        """
        self._check_enough_seen()
        check_input_features(self, input_features)
        if self._is_rotated_:
            return np.array([f"zcawhitener{k}" for k in range(self._n_outputs_)], object)
        if input_features is None:
            unnamed = [f"x{k}" for k in range(self._n_outputs_)]
            input_features = getattr(self, "channel_names_in_", unnamed)
        return np.array(getattr(self, "feature_names_in_", input_features), object)

    @property
    def whitening_(self) -> np.ndarray:
        """The whitening matrix, of shape (n_outputs, n_features)."""
        check_is_fitted(self, "n_components_")
        if self._matrix_ is not None:
            return self._matrix_.T
        d = len(self.mean_)
        if self._n_outputs_ * d > MAX_DENSE_COLUMNS**2:
            raise AttributeError(
                f"whitening_ would be {self._n_outputs_:,} x {d:,}; it is kept in factors. "
                "Apply it with transform."
            )
        return Whitening(**self._factors_).matrix().T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_parameters(self) -> None:
        check_choice(self.method, "method", METHODS)
        check_count(self.n_threads, "n_threads", or_=(None,))
        if isinstance(self.n_components, Real) and not isinstance(self.n_components, Integral):
            if not 0 < self.n_components <= 1:
                raise ValueError(f"n_components={self.n_components} is not a share in (0, 1].")
        else:
            check_count(self.n_components, "n_components", or_=(None,))
        share = self.shrinkage
        is_share = isinstance(share, Real) and 0 <= share <= 1
        if not is_share and share not in (None, "auto", "few-rows"):
            raise ValueError(
                f"shrinkage must be 'few-rows', 'auto', a share in [0, 1] or None; got {share!r}."
            )

    def _check_enough_seen(self) -> None:
        if not hasattr(self, "n_samples_seen_"):  # the check itself takes longer than one row
            check_is_fitted(self, "n_samples_seen_")
        if self.n_samples_seen_ <= 1 + 1e-6:  # weights scaled to sum to 1 may round upward
            raise ValueError(
                "A covariance needs more than 1 sample. sample_weight counts repeats, so it must "
                f"sum to more than 1 and cannot be all zero; got {self.n_samples_seen_:g}."
            )

    def _read(self, X: Any, *, reset: bool) -> np.ndarray | Cases:
        series = holds_series(X)
        if hasattr(self, "n_channels_in_") or (series and reset):
            return read_series(self, X, reset=reset, scan=False)
        if series:
            raise ValueError(
                f"X holds series, but ZCAWhitener was fitted on a table of {self.n_features_in_} "
                "columns. Pass a 2D table, or fit on series."
            )
        return read_rows(self, X, reset=reset)

    def _n_squares(self, d: int) -> int:
        return 0 if self.shrinkage != "auto" else d if self.method.endswith("-cor") else 1

    def _measure(self, data: np.ndarray | Cases, sample_weight: Any) -> Measured:
        weights = read_weights(sample_weight, len(data), allow_all_zero=True)
        if not isinstance(data, Cases):
            return self._measure_table(data, weights)
        with _naming_the_case(data):
            return reduce(_join, starmap(self._measure_table, case_tables(data, weights)))

    def _measure_table(self, X: np.ndarray, weights: np.ndarray | None) -> Measured:
        n_squares = self._n_squares(X.shape[1])
        moments = measure(X, weights, n_squares, self.n_threads)
        if moments is None or not np.isfinite(moments.mean).all():
            assert_all_finite(X, input_name="X")
        elif self.ignore_outliers and _is_inflated(X, moments):
            weights = np.ones(len(X)) if weights is None else weights
            if (is_outlier := find_outlying_rows(X) & (weights > 0)).any():
                return measure(X, weights * ~is_outlier, n_squares, self.n_threads), is_outlier
        return moments, np.zeros(len(X), bool)

    def _measure_block(self, block: np.ndarray, sample_weight: Any) -> Measured:
        return self._measure(clone(self)._read(block, reset=True), sample_weight)

    def _update(self, X: Any, sample_weight: Any) -> None:
        self._check_parameters()
        first = not hasattr(self, "n_samples_seen_")
        lazy = is_dask_array(X)
        data = self._read(stand_in(X) if lazy else X, reset=first)
        d = data.n_channels if isinstance(data, Cases) else data.shape[1]
        if isinstance(self.n_components, Integral) and self.n_components > d:
            raise ValueError(f"n_components={self.n_components}, but X has only {d} feature(s).")
        seen = Moments(**self._moments_) if hasattr(self, "_moments_") else None
        if seen is not None and seen.n_squares != self._n_squares(d):
            raise ValueError("shrinkage='auto' must be set, with its method, from the first call.")
        if lazy:
            measured = reduce_cases(clone(self)._measure_block, _join, X, sample_weight)
        else:
            measured = self._measure(data, sample_weight)
        new, is_outlier = measured or (None, np.zeros(0, bool))
        self.ignored_ = report_outliers(is_outlier, "X", "row {}".format)
        moments = merge(seen, new)
        self.n_samples_seen_ = moments.weight if moments else 0.0
        if moments is None:
            return
        if new is not None:  # otherwise these are the saved moments, which are not to be written
            diagonalise(moments)
        self._moments_: dict[str, Any] = moments._asdict()
        self.mean_ = moments.mean
        if moments.weight <= 1:
            return
        factors, self.shrinkage_ = solve(
            moments, self.method, self.n_components, self.shrinkage or 0.0
        )
        self.explained_variance_ = factors.variances
        self.n_components_ = len(factors.variances)
        self._n_outputs_ = factors.n_outputs
        self._is_rotated_ = self.method.startswith("pca")
        self._factors_ = factors._asdict()
        dtype = np.float32 if moments.eps > 1e-10 else np.float64
        is_dense = moments.root is None or len(factors.variances) > len(moments.root)
        self._matrix_ = factors.matrix().astype(dtype) if is_dense else None

    def _whiten(self, X: np.ndarray, by_column: bool = False) -> np.ndarray:
        dtype = result_dtype(X.dtype)
        if self._matrix_ is None:
            whiten = Whitening(**self._factors_).whiten
            assert_all_finite(X, input_name="X")
            return by_blocks(lambda rows: whiten(rows - self.mean_), X, self._n_outputs_, dtype)
        Z = affine(X, self._matrix_, self.mean_, dtype, self.n_threads, by_column=by_column)
        if not np.isfinite(Z[:, 0]).all():  # NaN or infinity anywhere in a row reaches all of it
            assert_all_finite(X, input_name="X")
        return Z

    def _colouring(self, n_rows: int, width: int, dtype: np.dtype) -> Callable[..., np.ndarray]:
        """Return the function that maps whitened rows of this number and type back."""
        if width != self._n_outputs_:
            raise ValueError(
                f"X has {width} features or channels, but the whitened data has {self._n_outputs_}."
            )
        d, colour = len(self.mean_), Whitening(**self._factors_).colour
        check_output_size(n_rows * d * dtype.itemsize, "Invert fewer rows at a time.")
        if n_rows < d:  # too few rows to pay for multiplying the factors out
            return partial(by_blocks, lambda rows: colour(rows) + self.mean_, width=d, dtype=dtype)
        matrix = colour(np.eye(width)).astype(dtype, copy=False)
        return partial(product_plus, matrix=matrix, offset=self.mean_.astype(dtype))


def _join(a: Any, b: Any) -> Any:
    """Join two `Measured`, either of which is None for an empty block."""
    return (merge(a[0], b[0]), np.r_[a[1], b[1]]) if a and b else a or b


def _is_inflated(X: np.ndarray, moments: Moments) -> bool:
    """Say whether some column's deviation exceeds the range of a few rows, as outliers make it.

    That spares clean data a second pass.
    """
    if moments.products is None or len(X) < 32:
        return False
    sample = np.sort(X[:: len(X) // 32][:32].astype(np.float64), axis=0)
    usual = sample[-2] - sample[1]
    deviations = np.sqrt(abs(moments.products.diagonal()[: X.shape[1]]) / moments.weight)
    return bool(((usual > 0) & (deviations > usual)).any())


@contextmanager
def _naming_the_case(cases: Cases) -> Iterator[None]:
    """Turn an error about NaN or infinity in a table into one that names the case."""
    try:
        yield
    except ValueError:
        check_values(cases)
        raise


def _check_order(given: list[Any], expected: list[str]) -> None:
    if given != expected and set(given) == set(expected):
        raise ValueError(
            "X has the whitened columns in another order. Pass them in the order of "
            "get_feature_names_out()."
        )
