"""The containers that an estimator accepts as a list of event sequences."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from .._inputs.arrays import without_torch
from .._inputs.time.timestamps import read_times
from ._sequence import EventSequence, refuse_times_by_type


def as_sequences(X: Any) -> list[EventSequence]:
    """Read a list of sequences or of arrays of times, or the rows of a NaN-padded 2D array."""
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


def is_table(X: Any) -> bool:
    """Tell rows of times from a container of sequences, and refuse what looks like a log."""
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


def _from_padded(times: Any) -> EventSequence:
    if getattr(times, "columns", None) is not None:
        raise ValueError("it is a table; convert it with sktime_ext.events.to_sequences.")
    refuse_times_by_type(times)
    stamps = read_times(times, "times")
    return EventSequence(stamps[: len(np.trim_zeros(~stamps.missing, "b"))])
