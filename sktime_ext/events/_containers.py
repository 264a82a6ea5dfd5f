"""The containers that an estimator accepts as a list of event sequences."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._inputs.arrays import without_torch
from .._inputs.labels import join_labels
from .._inputs.time.timestamps import read_times
from ._sequence import EventSequence, refuse_times_by_type, take


def as_sequences(X: Any) -> list[EventSequence]:
    """Read a list of sequences or of arrays of times, or the rows of a NaN-padded 2D array."""
    X = _only_column(X)
    if isinstance(X, EventSequence):
        raise ValueError("X is a list of sequences; pass a single one as [sequence].")
    if is_table(X):
        if isinstance(X, np.ndarray) and X.ndim == 3:
            refuse_times_by_type(X)
        holds_dates = getattr(getattr(X, "dtype", None), "kind", "f") in "Mm"
        X = X if holds_dates else check_array(without_torch(X), ensure_all_finite=False)
    sequences = []
    for index, item in enumerate(X):
        try:
            is_read = isinstance(item, EventSequence)
            sequences.append(item if is_read else _from_padded(item))
        except ValueError as error:
            raise ValueError(f"Sequence {index}: {error}") from None
    if not sequences:
        raise ValueError("X has no sequences.")
    return sequences


def read_sequences(X: Any, estimator: BaseEstimator, *, reset: bool) -> list[EventSequence]:
    """Do `as_sequences`, and record or check the width of a 2D array as scikit-learn asks."""
    sequences = as_sequences(X)
    if is_table(X):
        try:
            table = np.asarray(without_torch(X))
            validate_data(estimator, table, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise ValueError(f"{error} Pass list(X) for rows of another width.") from None
    return sequences


def is_table(X: Any) -> bool:
    """Tell rows of times from a container of sequences, and refuse what looks like a log."""
    X = _only_column(X)
    if nw.dependencies.is_into_dataframe(X):
        columns = nw.from_native(X).columns
    else:
        columns = getattr(getattr(X, "dtype", None), "names", None) or ()
    if any(isinstance(column, str) for column in columns):
        raise ValueError(
            "X is a table with named columns, but one sample is one whole event sequence. Turn a "
            "log into sequences with sktime_ext.events.to_sequences(table, time=..., "
            "sequence=..., type=...). If each row is one sequence's times, pass X.to_numpy()."
        )
    if len(getattr(X, "shape", ())) == 1 and len(X):
        X = [next(iter(X))]
    if isinstance(X, list | tuple):
        if X and (isinstance(X[0], str) or not hasattr(X[0], "__len__")):
            raise ValueError(
                "X is a list of sequences, but got single times. Reshape your data: pass one "
                "sequence as [times]."
            )
        return False
    return True


def join_marks(
    sequences: list[EventSequence], what: str, skipped: np.ndarray | None = None
) -> np.ndarray | None:
    """Return all the "types" or "vertices", less each sequence's first `skipped`, or None."""
    columns = [getattr(sequence, what) for sequence in sequences]
    lacks = [c is None and len(s) > 0 for c, s in zip(columns, sequences, strict=True)]
    if all(column is None for column in columns) and any(lacks):
        return None
    if any(lacks):
        raise ValueError(f"Sequence {lacks.index(True)} has no {what}, but others have.")
    if skipped is not None:
        columns = [take(c, slice(skip, None)) for c, skip in zip(columns, skipped, strict=True)]
    return join_labels([column for column in columns if column is not None], what)


def _only_column(X: Any) -> Any:
    """Return the sequences of a table of one such column, as a ColumnTransformer passes it."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2 or shape[0] == 0 or shape[1] != 1:
        return X
    if nw.dependencies.is_into_dataframe(X):
        column = nw.from_native(X, eager_only=True)[:, 0].to_list()
    else:
        column = X[:, 0].tolist() if isinstance(X, np.ndarray) else [None]
    return column if isinstance(column[0], EventSequence) else X


def _from_padded(times: Any) -> EventSequence:
    if getattr(times, "columns", None) is not None:
        raise ValueError("it is a table; convert it with sktime_ext.events.to_sequences.")
    refuse_times_by_type(times)
    stamps = read_times(times, "times")
    return EventSequence(stamps[: len(np.trim_zeros(~stamps.missing, "b"))])
