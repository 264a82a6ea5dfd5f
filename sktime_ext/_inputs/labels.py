"""Columns of labels (event types, vertices, keys), read into plain arrays of numbers or text."""

from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

UNKNOWN = -1


def read_labels(column: Any, what: str) -> np.ndarray:
    """Return a 1D array of numbers or of text, and refuse a missing label."""
    if isinstance(column, list | tuple):
        column = np.fromiter(column, object, len(column))  # numpy would make text of NaN
    elif not isinstance(column, np.ndarray) and nw.dependencies.is_into_series(column):
        series = nw.from_native(column, series_only=True)
        _refuse_missing(series.is_null().to_numpy(), what)
        column = series.to_numpy()
    labels = np.asarray(column)
    if labels.ndim != 1:
        raise ValueError(f"{what} must be one column of labels; got shape {labels.shape}.")
    if labels.dtype.kind in "OT":
        labels = _from_objects(labels.tolist(), what)
    if labels.dtype.kind in "fMm":
        _refuse_missing(np.isnan(labels), what)
    # Whole numbers come as floats from a table that had an empty row.
    if labels.dtype.kind == "f" and (abs(labels) < 2**53).all() and not (labels % 1).any():
        return labels.astype(np.int64)
    return labels


def join_labels(columns: list[np.ndarray], what: str) -> np.ndarray:
    """Concatenate labels, but not numbers with text, where 1 and "1" would be confused."""
    columns = [column for column in columns if len(column)] or [np.empty(0, int)]
    if len({_is_text(column) for column in columns}) > 1:
        raise ValueError(f"Some sequences have text as {what} and others have numbers.")
    return np.concatenate(columns)


def encode_labels(labels: np.ndarray, known: np.ndarray, what: str) -> np.ndarray:
    """Return each label's place in the sorted array `known`, or UNKNOWN."""
    if len(labels) == 0:
        return np.empty(0, np.int64)
    if _is_text(labels) != _is_text(known):
        raise ValueError(
            f"The {what} are like {labels[0].item()!r}, but the model's are like "
            f"{known[0].item()!r}. Give both as text, or both as numbers."
        )
    places = np.minimum(np.searchsorted(known, labels), len(known) - 1)
    return np.where(known[places] == labels, places, UNKNOWN)


def _is_text(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "US"


def _from_objects(items: list[Any], what: str) -> np.ndarray:
    kinds = set(map(type, items))
    if not kinds <= {str, int}:
        missing = [item is None or (isinstance(item, Real) and item != item) for item in items]
        _refuse_missing(np.array(missing), what)
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in kinds):
        raise ValueError(f"Each of {what} must be one number or one text, not a collection.")
    labels = np.array(items)
    return labels.astype(str) if labels.dtype == object else labels


def _refuse_missing(missing: np.ndarray, what: str) -> None:
    if missing.any():
        raise ValueError(
            f"{what} has no value at row {missing.argmax()}. Drop such rows, or give them a label."
        )
