"""2D tables of numbers, and the check of their columns against those of the fit."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .arrays import as_array, is_plain_table, is_tensor
from .frames import column_labels, frame_numbers, is_frame, is_nested, list_items


def holds_series(X: Any) -> bool:
    """Say whether `X` is a collection of series; a list of equally long vectors is a table."""
    if is_plain_table(X):
        return False
    if not (items := list_items(X)):
        return len(getattr(X, "shape", ())) > 2 or is_nested(X)
    rank = 2 if is_frame(items[0]) else np.ndim(items[0])
    return rank > 1 or (rank == 1 and len(set(map(len, items))) > 1)


def read_rows(
    estimator: BaseEstimator | None, X: Any, *, reset: bool, advice: str = ""
) -> np.ndarray:
    """Return a 2D array of numbers, in place where possible and not scanned for NaN.

    The estimator's width and column names are recorded (`reset`) or checked. The error for a
    column that does not hold numbers ends with `advice`.
    """
    named = is_frame(X)
    if named:
        rows = frame_numbers(X, "X", advice)
    elif is_tensor(X) or np.ma.isMaskedArray(X):
        rows = as_array(X)
    elif items := list_items(X):
        rows = as_array([as_array(item) for item in items] if is_tensor(items[0]) else items)
    else:
        rows = X
    if not is_plain_table(rows):
        rows = as_array(check_array(rows, ensure_all_finite=False, input_name="X"))
    if estimator is not None:
        check_columns(estimator, X if named else rows, reset=reset)
    return rows


def check_columns(estimator: BaseEstimator, X: Any, *, reset: bool) -> None:
    """Record (`reset`) or check the width and the column names of a table."""
    # With nothing to refuse, validate_data would still take longer than a small transform.
    if reset or not _has_fitted_columns(vars(estimator), X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)


def _has_fitted_columns(fitted: dict[str, Any], X: Any) -> bool:
    names = fitted.get("feature_names_in_")
    if not is_frame(X):
        unnamed = isinstance(X, np.ndarray)
    elif names is not None:
        return column_labels(X) == names.tolist()
    else:
        unnamed = is_pandas_dataframe(X) and X.columns.dtype.kind in "iu"
    return unnamed and names is None and X.shape[1:] == (fitted.get("n_features_in_"),)
