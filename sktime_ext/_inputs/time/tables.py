"""Tables whose columns are times."""

from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from ..arrays import as_array, is_tensor
from ..rows import check_columns
from .timestamps import Times, missing_objects, read_times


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
