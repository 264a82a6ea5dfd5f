"""Tables whose columns are times, and the targets that their periods are learned from."""

from numbers import Number, Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._numerics.outliers import fences, is_stray
from .arrays import as_array, is_tensor
from .rows import check_columns
from .timestamps import Times, missing_objects, read_times

_MOST_CLASSES = 12
_MOST_SERIES = 8  # more are reduced to their principal components, which bounds the search's cost
_WILD_TARGET = 2  # a gap of this many times the range of the other values
_WILD_TIME = 1  # likewise; times have no heavy tails


def read_time_columns(estimator: BaseEstimator, X: Any, *, reset: bool) -> dict[str, Times]:
    """Return each column under its name for errors; record or check the width and the names."""
    names: Any = None
    if isinstance(X, np.ndarray):
        columns = list(_as_table(X).T)
    elif nw.dependencies.is_pandas_dataframe(X):
        columns, names = [column for _, column in X.items()], X
    elif nw.dependencies.is_into_dataframe(X):
        columns = [column.to_native() for column in nw.from_native(X).iter_columns()]
        names = X
    elif nw.dependencies.is_into_series(X) or nw.dependencies.is_pandas_index(X):
        name = getattr(X, "name", None)
        columns, names = [X], X[:0].to_frame() if name and isinstance(name, str) else None
    else:
        columns = list(_as_table(X).T)
    if not columns or len(columns[0]) == 0:
        raise ValueError("X has no rows or no columns; at least one of each is required.")
    names = np.empty((0, len(columns))) if names is None else names
    check_columns(estimator, names, reset=reset)
    labels = getattr(estimator, "feature_names_in_", range(len(columns)))
    whats = [f"Column {label!r} of X" for label in labels]
    pairs = zip(whats, columns, strict=True)
    return {what: read_times(column, what, check=reset) for what, column in pairs}


def _as_table(X: Any) -> np.ndarray:
    if isinstance(X, list | tuple):
        # As they are, for `read_times` to judge. numpy is slow to find that a list is flat.
        flat = len(X) and np.ndim(X[0]) == 0
        X = np.fromiter(X, object, len(X)) if flat else np.array(X, object)
    elif is_tensor(X):
        X = as_array(X)
    elif not issparse(X):
        X = X if np.ma.isMaskedArray(X) else np.asarray(X)
    if X.ndim == 1 and X.dtype.kind in "MmOUST":
        first = next(iter(X[~missing_objects(X)] if X.dtype == object else ()), None)
        if not isinstance(first, Real) or isinstance(first, np.timedelta64):
            return X[:, None]
    if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.size):
        check_array(X, dtype=None, ensure_all_finite=False, input_name="X")  # for its errors
    return X


def without_strays(times: Times, usable: np.ndarray) -> tuple[np.ndarray, Times]:
    """Return the mask `usable` without the few times that lie far from all others, and those."""
    known = times if usable.all() else times[usable]
    values = known.values.astype(np.float64, copy=False)
    stray = np.zeros(len(times), bool)
    stray[usable] = is_stray(values, fences(values, _WILD_TIME))
    return usable & ~stray, times[np.flatnonzero(stray)]


def read_targets(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return y as a few centred series, (n_series, n_known), and the mask of rows where known.

    Classes become indicators. Whole numbers count as classes if there are few of them. A stray
    wild value counts as unknown.
    """
    y = as_array(y) if is_tensor(y) else y.toarray() if issparse(y) else np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has shape {y.shape}.")
    columns: Any = y.reshape(n_rows, -1).T
    if y.dtype == object:
        known = ~np.any([missing_objects(column) for column in columns], axis=0)
    else:
        known = (columns == columns).all(axis=0)
    if not known.any():
        raise ValueError("y has no value that is not missing.")
    columns = [_as_values(column[known]) for column in columns]
    usable = np.ones(known.sum(), bool)
    for index, column in enumerate(columns):
        if column.dtype.kind == "f":
            bounds = fences(column, _WILD_TARGET)
            usable &= ~is_stray(column, bounds)
            columns[index] = np.clip(column, *bounds)
    known[known] = usable
    series = np.vstack([_as_series(column[usable]) for column in columns])
    if len(series) > _MOST_SERIES:
        series = np.linalg.eigh(series @ series.T)[1][:, -_MOST_SERIES:].T @ series
    return series, known


def _as_values(column: np.ndarray) -> np.ndarray:
    """Return one output as float64, or as text if it holds labels."""
    is_text = column.dtype.kind in "USTO" and not isinstance(column[0], Number | np.bool_)
    values = column.astype(str if is_text else np.float64)
    if not is_text and np.isinf(values).any():
        raise ValueError("y contains infinity.")
    return values


def _as_series(values: np.ndarray) -> np.ndarray:
    """Return one output as rows whose variances sum to 1, or to 0 if it is constant."""
    is_text = values.dtype.kind == "U"
    classes, counts = np.unique(values, return_counts=True)
    if is_text or (2 < len(classes) <= _MOST_CLASSES and (classes % 1 == 0).all()):
        rows = (values == classes[np.argsort(-counts)[: 2 * _MOST_CLASSES], None]).astype(float)
    else:
        rows = (values - classes[0])[None] / (np.ptp(classes) or 1)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / (np.sqrt(rows.var(axis=1).sum()) or 1)
