"""Tables of rows, and series seen as tables with one row a time point."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .arrays import as_array, is_plain_table, is_tensor
from .cases import Cases
from .frames import column_labels, frame_numbers, is_frame, is_nested, list_items
from .plausibility import mark_as_own

_TABLE_VALUES = 2**19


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


def case_tables(
    cases: Cases, weights: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield tables that cover the cases' time points, with the weight of each row's case."""
    for group in _groups(cases):
        repeated = None if weights is None else np.repeat(weights[group], cases.lengths[group])
        yield _table(cases, group), repeated


def map_channels(function: Callable[[np.ndarray], np.ndarray], cases: Cases, X: Any) -> Any:
    """Apply a function of rows to each time point of `cases`, which were read from `X`."""
    out: Any = [None] * len(cases) if cases.container == "list" else None
    for group in _groups(cases):
        result = function(_table(cases, group)).astype(cases.dtype, copy=False).T
        lengths = cases.lengths[group]
        if out is None:
            out = np.empty((len(cases), len(result), cases.width), cases.dtype)
        if isinstance(cases.data, np.ndarray):
            out[group, :, : lengths[0]] = result.reshape(len(result), -1, lengths[0]).swapaxes(0, 1)
            out[group, :, lengths[0] :] = np.nan
            continue
        for index, case in enumerate(np.split(result, lengths.cumsum()[:-1], 1), group.start):
            if cases.container == "list":
                out[index] = case.copy()
            else:
                out[index, :, : case.shape[1]], out[index, :, case.shape[1] :] = case, np.nan
    if isinstance(X, list | tuple) and not is_frame(X[0]) and np.ndim(X[0]) == 1:
        return [case[0] for case in out]
    return out[:, 0] if cases.container == "table" else mark_as_own(out)


def _has_fitted_columns(fitted: dict[str, Any], X: Any) -> bool:
    names = fitted.get("feature_names_in_")
    if not is_frame(X):
        unnamed = isinstance(X, np.ndarray)
    elif names is not None:
        return column_labels(X) == names.tolist()
    else:
        unnamed = is_pandas_dataframe(X) and X.columns.dtype.kind in "iu"
    return unnamed and names is None and X.shape[1:] == (fitted.get("n_features_in_"),)


def _groups(cases: Cases) -> Iterator[slice]:
    """Yield runs of short cases that are worth copying into one table, and long cases alone."""
    sizes = cases.lengths * cases.n_channels
    labels = sizes.cumsum() // _TABLE_VALUES
    starts = np.flatnonzero(np.r_[True, (np.diff(labels) > 0) | (sizes[:-1] > _TABLE_VALUES)])
    return map(slice, starts.tolist(), [*starts[1:].tolist(), len(cases)])


def _table(cases: Cases, group: slice) -> np.ndarray:
    data = cases.data[group]
    if isinstance(data, np.ndarray):
        return data.swapaxes(0, 1).reshape(cases.n_channels, -1).T
    return data[0].T if len(data) == 1 else np.concatenate(data, axis=1).T
