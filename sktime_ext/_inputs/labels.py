"""Columns of labels (event types, vertices, keys), read into plain arrays of numbers or text."""

import unicodedata
import warnings
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from .arrays import without_torch

UNKNOWN = -1
MOST_CLASSES = 20  # more distinct values than this are seldom the labels of classes
# numpy's text arrays give every row the width of the longest, so longer text is kept as objects.
_WIDEST_TEXT = 32


def read_labels(column: Any, what: str) -> np.ndarray:
    """Return a 1D array of numbers or of text, and refuse a missing label."""
    if isinstance(column, list | tuple):
        column = np.fromiter(column, object, len(column))  # numpy would make text of NaN
    elif not isinstance(column, np.ndarray) and nw.dependencies.is_into_series(column):
        series = nw.from_native(column, series_only=True)
        _refuse_missing(series.is_null().to_numpy(), what)
        column = series.to_numpy()
    labels = np.asarray(without_torch(column))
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
    dtypes = {column.dtype for column in columns}
    if len(set(map(_is_text, dtypes))) > 1:
        raise ValueError(f"Some sequences have text as {what} and others have numbers.")
    is_wide = any(dtype.kind == "U" and dtype.itemsize > 4 * _WIDEST_TEXT for dtype in dtypes)
    return np.concatenate(columns, dtype=object if is_wide else None)


def factorize(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each label's index among them; None is UNKNOWN."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    import pandas as pd  # it hashes objects, where numpy would sort them all

    codes, distinct = pd.factorize(labels, sort=True)
    return distinct, codes


def encode_labels(labels: np.ndarray, known: np.ndarray, what: str) -> np.ndarray:
    """Return each label's index in the sorted array `known`, or UNKNOWN, as for None."""
    if labels.dtype != object:
        return _search_labels(labels, known, what)
    distinct, codes = factorize(labels)  # hashing objects is quicker than comparing them
    return np.append(_search_labels(distinct, known, what), UNKNOWN)[codes]


def _search_labels(labels: np.ndarray, known: np.ndarray, what: str) -> np.ndarray:
    if len(labels) == 0 or len(known) == 0:
        return np.full(len(labels), UNKNOWN)
    if _is_text(labels.dtype) != _is_text(known.dtype):
        raise ValueError(
            f"The {what} are like {labels.item(0)!r}, but the model's are like "
            f"{known.item(0)!r}. Give both as text, or both as numbers."
        )
    places = np.minimum(np.searchsorted(known, labels), len(known) - 1)
    return np.where(known[places] == labels, places, UNKNOWN)


def warn_of_lookalikes(distinct: np.ndarray, what: str) -> None:
    """Warn if some of these distinct labels differ only in case, white space or Unicode form."""
    if not _is_text(distinct.dtype):
        return
    spellings: dict[str, list[str]] = {}
    for label in distinct.tolist():
        plain = unicodedata.normalize("NFKC", str(label)).casefold()
        spellings.setdefault(" ".join(plain.split()), []).append(label)
    groups = [group for group in spellings.values() if len(group) > 1]
    if groups:
        shown = "; ".join(", ".join(f"{label!r:.40}" for label in g[:4]) for g in groups[:3])
        warnings.warn(
            f"{what} has labels that differ only in case, spaces or Unicode form: {shown}. They "
            "count as different labels. To merge them, use "
            '.str.normalize("NFKC").str.strip().str.lower() on the column.',
            stacklevel=4,
        )


def _is_text(dtype: np.dtype) -> bool:
    return dtype.kind in "USO"


def _from_objects(items: list[Any], what: str) -> np.ndarray:
    kinds = set(map(type, items))
    if not kinds <= {str, int}:
        nulls = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType", "NaTType")}
        missing = [type(i) in nulls or (isinstance(i, Real) and i != i) for i in items]
        _refuse_missing(np.array(missing), what)
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in kinds):
        raise ValueError(f"Each of {what} must be one number or one text, not a collection.")
    if not any(issubclass(kind, str) for kind in kinds):
        labels = np.array(items)
        if labels.dtype != object:
            return labels
    texts = items if kinds == {str} else list(map(str, items))
    return np.array(texts, object if max(map(len, texts)) > _WIDEST_TEXT else str)


def _refuse_missing(missing: np.ndarray, what: str) -> None:
    if missing.any():
        raise ValueError(
            f"{what} has no value at row {missing.argmax()}. Drop such rows, or give them a label."
        )
