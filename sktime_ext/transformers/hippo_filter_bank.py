"""Series of any length turned into a wide table, by random filters of HiPPO-LegT windows."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import check_count, check_output_size, draw_seed
from .._inputs.lazy import is_dask_array, map_cases
from .._inputs.series.cases import Cases
from .._inputs.series.collections import read_series
from .._numerics.filter_bank.bank import TABLES, column_names, count_columns, count_summaries
from ._featurizer import SeriesFeaturizer, channel_names
from ._filter_features import (
    MAX_FEATURES,
    count_features,
    fit_features,
    fit_on_sample,
    map_features,
    sample_cases,
)


class HiPPOFilterBank(SeriesFeaturizer):
    """Turn series of any length into a wide table, for a linear model.

    It slides HiPPO-LegT windows of many sizes along each case, mixes their coefficients into
    random filters, and pools the responses. The last columns summarize each channel: its level,
    size, ends, gaps and HiPPO-LegS coefficients. NaN inside a case is a missing value.

    Parameters
    ----------
    n_features : int or "auto", default="auto"
        The number of columns. "auto" is 14,000 for up to 2,200 training cases, and falls
        smoothly for more. It leaves room for the summaries of every channel.
    random_state : int, RandomState or None, default=None
        Seeds the filters, and the choice of the cases that they are fitted on.
    n_threads : int or None, default=None
        Threads that share the cases. None follows the process's BLAS and OpenMP limits.

    Attributes
    ----------
    n_features_out_ : int
        The number of columns.
    bank_ : dict
        The filters, their thresholds and the channels' units, as plain arrays.
    n_channels_in_ : int
        The number of channels seen in `fit`.
    channel_names_in_ : ndarray of str
        The names of those channels, if they had any.
    n_features_in_ : int
        The number of time points, after a fit on a 2D table.
    feature_names_in_ : ndarray of str
        The column names of that table, if it had any.

    See Also
    --------
    HiPPOClassifier : A ridge classifier on these features.
    HiPPORegressor : A ridge regressor on these features.
    HiPPOFeaturizer : A few coefficients per channel, also online.

    Notes
    -----
    The columns have different scales. Standardize them before a penalized model.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOFilterBank
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(2, length)) for length in (80, 45, 120)]
    >>> HiPPOFilterBank(n_features=1000, random_state=0).fit_transform(X).shape
    (3, 1000)
    """

    def __init__(
        self, n_features: int | str = "auto", random_state: Any = None, n_threads: int | None = None
    ) -> None:
        self.n_features = n_features
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the filters, and place their thresholds on a sample of the cases.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. 2D input has one channel, and a list may hold unequal lengths. Of a Dask
            array, only the sample is fetched.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        with self._fitting():
            self._fit(X)
        return self

    def transform(self, X: Any) -> Any:
        """Compute the features of each case.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. A Dask array gives a lazy result.

        Returns
        -------
        Z : ndarray of shape (n_cases, n_features_out)
            In float32 if `X` is, and otherwise in float64. Either way the precision is float32's.
        """
        check_is_fitted(self)
        if is_dask_array(X):
            return map_cases(self.transform, X)
        return self._transform(read_series(self, X, reset=False, allow_nan=True))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform, reading the data once.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. 2D input has one channel, and a list may hold unequal lengths.
        y : None
            Ignored.

        Returns
        -------
        Z : ndarray of shape (n_cases, n_features_out)
            As from :meth:`transform`.
        """
        if is_dask_array(X):
            return self.fit(X).transform(X)
        with self._fitting():
            return self._transform(self._fit(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the channels or, after a fit on a 2D table, of its columns.

        Returns
        -------
        feature_names_out : ndarray of str
            Names such as ``ch0_diff_w40_f17_share2`` and ``ch0_mean_rank``.
        """
        channels = channel_names(self, input_features)
        return np.array(column_names(self.bank_, channels), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any) -> Cases:
        check_count(self.n_features, "n_features", at_most=MAX_FEATURES, or_=["auto"])
        check_count(self.n_threads, "n_threads", or_=[None])
        seed = draw_seed(self.random_state)
        if is_dask_array(X):
            cases = read_series(self, _fetch_sample(X, seed), reset=True, allow_nan=True)
            self.bank_ = fit_on_sample(cases, self._count_columns(len(X)), seed)
        else:
            cases = read_series(self, X, reset=True, allow_nan=True)
            self.bank_ = fit_features(cases, self._count_columns(len(cases)), seed)
        self.n_features_out_ = count_columns(self.bank_)
        return cases

    def _count_columns(self, n_cases: int) -> int:
        count = count_features(self.n_features, n_cases)
        room_for_all = 4 * count_summaries(self.n_channels_in_)  # they take at most a quarter
        return max(count, room_for_all) if self.n_features == "auto" else count

    def _transform(self, cases: Cases) -> np.ndarray:
        n_bytes = len(cases) * self.n_features_out_ * cases.dtype.itemsize
        check_output_size(n_bytes, "Lower n_features, or pass a Dask array.")
        out = np.empty((len(cases), self.n_features_out_), cases.dtype)

        def write(rows: slice, tables: dict[str, np.ndarray]) -> None:
            np.concatenate([tables[name] for name in TABLES], axis=1, out=out[rows])

        map_features(self.bank_, cases, write, self.n_threads)
        return out


def _fetch_sample(X: Any, seed: int) -> np.ndarray:
    """Compute the cases of a Dask array that a fit in memory would use, in the same order."""
    if any(map(math.isnan, X.shape)):
        raise ValueError("The shape of X is unknown. Call X.compute_chunk_sizes() first.")
    chosen = sample_cases(len(X), max(1, math.prod(X.shape[1:])), seed)
    # Dask reads sorted indices without moving rows between workers.
    return X[np.sort(chosen)].compute()[np.argsort(np.argsort(chosen))]
