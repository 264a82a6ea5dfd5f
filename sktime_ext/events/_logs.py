"""Event logs, as tables or files, read into sequences."""

import json
import warnings
from collections.abc import Iterable
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np

from .._inputs.events.attributes import read_attribute
from .._inputs.events.finished import finished_by_column, finished_by_type
from .._inputs.labels import factorize, read_labels, warn_of_lookalikes
from .._inputs.time.timestamps import Times, read_times
from .._numerics.cleaning.outliers import find_large
from ._sequence import (
    EventSequence,
    is_infinity,
    read_event_times,
    read_finished,
    take,
    take_features,
)

_HARMLESS_SILENCE = 0.1  # as a share of the log's duration


def to_sequences(
    table: Any,
    time: str = "time",
    sequence: str | None = None,
    type: str | None = None,
    vertex: str | None = None,
    *,
    features: Any = None,
    start: Any = None,
    end: Any = "auto",
    finished: Any = None,
) -> list[EventSequence]:
    """Split a log with one row per event into sequences.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table
        The log, in any order. Rows that are wholly empty are skipped.
    time : str, default="time"
        The column of times.
    sequence : str, optional
        The column that says whose event it is. Without it the log is one sequence.
    type, vertex : str, optional
        The columns of event types and of places.
    features : list of str, optional
        Columns of attributes: numbers, categories or booleans, which may have gaps. Give numeric
        codes a categorical or text type, or they are read as amounts.
    start : time or str, optional
        When observation began: one time for all sequences, or the name of a column.
    end : time, str, np.inf or None, default="auto"
        When observation stopped, likewise. ``np.inf`` says that the sequences are finished, and
        None that nothing is known after each last event. "auto" is the log's last time if it has
        several sequences of datetimes, and otherwise None. A fitted model never takes an "auto"
        end to be earlier than the end of its training log.
    finished : str, list or bool, optional
        Which sequences are finished, and so have ``end=np.inf``. The others are open: another
        event will come. It is the name of a boolean column, which may turn true at a sequence's
        end; or a list of the types that close a sequence if they come last; or one value for all.

    Returns
    -------
    list of EventSequence
        In the sorted order of their keys, each with its key as ``name``.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_ext.events import to_sequences
    >>> log = pd.DataFrame({"user": ["b", "a", "b"], "hour": [4.0, 2.0, 1.5]})
    >>> to_sequences(log, time="hour", sequence="user", end=24)
    [<EventSequence of 1 events from 2.0 to 2.0, name=a, end=24>,
     <EventSequence of 2 events from 1.5 to 4.0, name=b, end=24>]
    >>> log["step"] = ["close", "open", "open"]
    >>> [s.finished for s in to_sequences(log, "hour", "user", "step", finished=["close"])]
    [False, True]
    """
    frame = _without_empty_rows(nw.from_native(table, eager_only=True))
    stamps = read_event_times(*_column(frame, time))
    names, owner = [None], np.zeros(len(frame), int)
    if sequence is not None:
        keys, owner = _read_labels(frame, sequence)
        names = keys.tolist()
    types, vertices = (
        None if name is None else np.take(*_read_labels(frame, name)) for name in (type, vertex)
    )
    feature_names = (
        [] if features is None else [features] if isinstance(features, str) else features
    )
    attributes = {str(name): read_attribute(*_column(frame, name)) for name in feature_names}
    starts = _read_bounds(frame, start, "start")
    is_auto = isinstance(end, str) and end == "auto" and end not in frame.columns
    if is_auto:
        is_infinite = np.zeros(len(frame), bool)
        ends = _log_ends(stamps, owner, names) if stamps.kind == "datetime" and names[1:] else None
    else:
        ends, is_infinite = _read_ends(frame, end)

    order = np.lexsort((stamps.values, owner))
    states: list[Any]
    if isinstance(finished, str):
        if finished not in frame.columns and types is not None and finished in types.tolist():
            raise ValueError(
                f"The table has no column {finished!r}. For the type, pass finished={[finished]}."
            )
        states = finished_by_column(*_column(frame, finished), stamps, owner, order, names)
    elif isinstance(finished, Iterable):
        states = finished_by_type(finished, types, stamps, owner, order)
    else:
        states = [finished] * len(names)
    sequences = []
    cuts = pairwise([0, *np.bincount(owner).cumsum().tolist()])
    are_infinite = (np.bincount(owner, is_infinite) > 0).tolist()
    for name, (begin, stop), state, infinite in zip(names, cuts, states, are_infinite, strict=True):
        rows = order[begin:stop]
        try:
            first, last = _one_time(starts, rows, "start"), _one_time(ends, rows, "end")
            if infinite and last is not None:
                raise ValueError("end differs between its rows.")
            columns: dict[str, Any] = {
                "types": take(types, rows),
                "vertices": take(vertices, rows),
                "features": take_features(attributes, rows),
                "name": name,
            }
            window = first, last, read_finished(state, infinite), is_auto
            sequences.append(EventSequence._from_sorted(stamps[rows], *window, **columns))
        except ValueError as error:
            raise ValueError(f"Sequence {name!r}: {error}") from None
    return sequences


def read_easytpp(path: str | PathLike[str]) -> list[EventSequence]:
    """Read one split of an EasyTPP data set.

    Parameters
    ----------
    path : str or path
        A JSON list of records, or one record per line. A record has the lists
        ``time_since_start`` and ``type_event``. The older pickle files are not read, since
        loading one can run code.

    Returns
    -------
    list of EventSequence
        In the file's order. As in EasyTPP, each first event is context.
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig").strip()
        lines = filter(str.strip, text.split("\n"))
        records = json.loads(text) if text.startswith("[") else list(map(json.loads, lines))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a list or lines of JSON in UTF-8: {error}") from None
    if not records:
        raise ValueError(f"{path} has no sequences.")
    sequences = []
    for index, record in enumerate(records):
        fields = record if isinstance(record, dict) else {}
        times, types = fields.get("time_since_start"), fields.get("type_event")
        if not (isinstance(times, list) and isinstance(types, list)):
            raise ValueError(
                f"{path}: record {index} needs the lists time_since_start and type_event."
            )
        if wrong := [item for item in times if item.__class__ not in (int, float, str)]:
            raise ValueError(f"{path}: record {index} has {wrong[0]!r:.40} as a time.")
        try:
            sequences.append(EventSequence(times, types, name=fields.get("seq_idx", index)))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{path}: record {index}: {error}") from None
    return sequences


def _without_empty_rows(frame: Any) -> Any:
    empty = np.all([frame.get_column(c).is_null().to_numpy() for c in frame.columns], axis=0)
    if empty.all():
        raise ValueError("The table has no events.")
    return frame[np.flatnonzero(~empty)] if empty.any() else frame


def _column(frame: Any, name: str) -> tuple[Any, str]:
    """Return a column, and what errors call it."""
    if name not in frame.columns:
        raise ValueError(f"The table has no column {name!r}; it has {frame.columns}.")
    return frame.get_column(name).to_native(), f"Column {name!r}"


def _read_labels(frame: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's sorted distinct labels, and each row's index among them."""
    column, what = _column(frame, name)
    distinct, codes = factorize(read_labels(column, what))
    warn_of_lookalikes(distinct, what)
    return distinct, codes


def _names_a_column(frame: Any, bound: Any) -> bool:
    return isinstance(bound, str) and (bound in frame.columns or not bound[:1].isdigit())


def _read_bounds(frame: Any, bound: Any, what: str) -> Times | None:
    """Return each row's start or end, from one time or from the name of a column."""
    if _names_a_column(frame, bound):
        return read_times(*_column(frame, bound))
    return None if bound is None else read_event_times([bound], what)[np.zeros(len(frame), int)]


def _read_ends(frame: Any, end: Any) -> tuple[Times | None, np.ndarray]:
    """Return each row's finite end, and whether it has an infinite one instead."""
    finished = np.full(len(frame), is_infinity(end))
    if finished.any():
        return None, finished
    if _names_a_column(frame, end):
        column, what = _column(frame, end)
        series = frame.get_column(end)
        if series.dtype.is_float() or series.dtype == nw.Object:
            items = np.fromiter(series.to_list(), object, len(series))
            finished = np.fromiter(map(is_infinity, items), bool, len(items))
            column = np.where(finished, None, items) if finished.any() else column  # type: ignore[call-overload]
        return read_times(column, what), finished
    return _read_bounds(frame, end, "end"), finished


def _log_ends(stamps: Times, owner: np.ndarray, names: list[Any]) -> Times:
    """Return the log's last time for each row, unless that is an outlier far after all others.

    One mistyped year would otherwise tell the model that every sequence had long been silent.
    """
    times, rows = np.unique(stamps.values, return_index=True)
    last_rows = np.full(len(names), rows[-1])
    pauses = np.diff(times.astype(np.float64))[len(times) // 2 :]  # an outlier may also be early
    is_long = find_large(pauses)
    is_long &= pauses > _HARMLESS_SILENCE * 2 * pauses[~is_long].sum()
    is_long[: -3 - len(times) // 100] = False  # a pause that many events follow is real
    if is_long.any():
        last_ordinary = rows[-1 - len(pauses) + is_long.argmax()]
        last_rows[:] = last_ordinary
        late = np.flatnonzero(stamps.values > stamps.values[last_ordinary])
        late = late[np.argsort(stamps.values[late])]
        last_rows[owner[late]] = late
        warnings.warn(
            f"Sequence {names[owner[late[-1]]]!r} has an outlier at row {late[-1]}: a time far "
            "later than the rest of the log. It is not taken as the end of the other sequences. "
            "Correct it, or pass end= to say when the log ends.",
            stacklevel=3,
        )
    return stamps[last_rows[owner]]


def _one_time(column: Times | None, rows: np.ndarray, what: str) -> Times | None:
    """Return the one value that a column has in these rows, if it has any."""
    if column is None or len(given := rows[~column.missing[rows]]) == 0:
        return None
    if (column.values[given] != column.values[given[0]]).any():
        raise ValueError(f"{what} differs between its rows.")
    return column[given[:1]]
