"""Event sequences: when things happened, of what type, and where."""

import json
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from ._base import check_count
from ._inputs.labels import read_labels
from ._inputs.timestamps import Times, read_times

__all__ = ["EventSequence", "hold_out_last", "read_easytpp", "to_sequences", "to_windows"]

_TICK_NAMES = {1: "s", 10**3: "ms", 10**6: "us", 10**9: "ns"}


class EventSequence:
    """The events of one customer, machine or region, and when they were being watched for.

    Parameters
    ----------
    times : array-like of shape (n_events,)
        Numbers in any unit, or datetimes, ISO text or durations, whose unit is the second.
        Events are sorted by time, and tied ones keep their order.
    types : array-like of shape (n_events,), optional
        What each event was: numbers or text.
    vertices : array-like of shape (n_events,), optional
        Where each event was: numbers or text.
    start : time, optional
        Events before it are context and are not scored. Without it, only the first event is.
    end : time, optional
        Nothing happened between the last event and this time.
    name : optional
        Whose events these are. Models do not read it.

    Attributes
    ----------
    elapsed : ndarray of shape (n_events,)
        Each event's time after the first's, as floats.

    Examples
    --------
    >>> from sktime_ext.events import EventSequence
    >>> ticket = EventSequence(["2024-05-02 09:01", "2024-05-02 09:00"], ["reply", "open"])
    >>> ticket.types.tolist(), ticket.elapsed.tolist()
    (['open', 'reply'], [0.0, 60.0])
    """

    def __init__(
        self,
        times: Any,
        types: Any = None,
        vertices: Any = None,
        start: Any = None,
        end: Any = None,
        *,
        name: Any = None,
    ) -> None:
        stamps = _read_complete(times, "times")
        order = np.argsort(stamps.values, kind="stable")
        marks = []
        for what, column in [("types", types), ("vertices", vertices)]:
            labels = None if column is None else read_labels(column, what)
            if labels is not None and len(labels) != len(stamps):
                raise ValueError(f"Got {len(stamps)} times but {len(labels)} {what}.")
            marks.append(None if labels is None else labels[order])
        first, last = (
            None if bound is None else _read_complete([bound], what)
            for what, bound in [("start", start), ("end", end)]
        )
        self._set(stamps[order], marks[0], marks[1], first, last, name)

    def _set(
        self,
        stamps: Times,
        types: np.ndarray | None,
        vertices: np.ndarray | None,
        start: Times | None,
        end: Times | None,
        name: Any,
    ) -> "EventSequence":
        """Take columns that are read and sorted, and check the window against them."""
        if len(stamps) == 0:
            if start is None:
                raise ValueError("An empty sequence needs a start, for its wait to run from.")
            stamps = start[:0]
        self._stamps, self._start, self._end = stamps, start, end
        self.types, self.vertices, self.name = types, vertices, name
        self._origin = (stamps if len(stamps) or start is None else start).exact(0)
        self.elapsed = stamps.since(self._origin)
        for what, bound in [("start", start), ("end", end)]:
            if bound is not None:
                bound.check_like(stamps.kind, stamps.zone, what, "times")
        opens, closes = self._window
        if closes < opens:
            raise ValueError(f"end ({self.end}) is before start ({self.start}).")
        if len(stamps) and closes < self.elapsed[-1]:
            raise ValueError(f"end ({self.end}) is before the last event ({self.times[-1]}).")
        return self

    @property
    def times(self) -> np.ndarray:
        """The sorted times: numbers, timedelta64, or datetime64 (in UTC, if they had a zone)."""
        return _to_numpy(self._stamps)

    @property
    def start(self) -> Any:
        """When watching began, in the form of `times`, or None."""
        return None if self._start is None else _to_numpy(self._start)[0]

    @property
    def end(self) -> Any:
        """When watching stopped, in the form of `times`, or None."""
        return None if self._end is None else _to_numpy(self._end)[0]

    @property
    def _window(self) -> tuple[float, float]:
        """Start and end on the scale of `elapsed`, or NaN."""
        start, end = (
            np.nan if bound is None else bound.since(self._origin)[0]
            for bound in (self._start, self._end)
        )
        return start, end

    def head(self, n: int) -> "EventSequence":
        """Return the first `n` events (if negative, all but the last), with `start` and no `end`.

        Parameters
        ----------
        n : int
            How many events to keep.

        Returns
        -------
        EventSequence
            The history as it stood at the last of those events.
        """
        first = copy(self)
        first._stamps, first.elapsed, first._end = self._stamps[:n], self.elapsed[:n], None
        first.types, first.vertices = _take(self.types, slice(n)), _take(self.vertices, slice(n))
        if len(first) == 0:
            first._set(first._stamps, first.types, first.vertices, self._start, None, self.name)
        return first

    def __len__(self) -> int:
        return len(self.elapsed)

    def __repr__(self) -> str:
        span = f" from {self.times[0]} to {self.times[-1]}" if len(self) else ""
        known = {"name": self.name, "start": self.start, "end": self.end}
        rest = "".join(f", {key}={value}" for key, value in known.items() if value is not None)
        return f"<EventSequence of {len(self)} events{span}{rest}>"


def to_sequences(
    table: Any,
    time: str = "time",
    sequence: str | None = None,
    type: str | None = None,
    vertex: str | None = None,
    *,
    start: Any = None,
    end: Any = None,
) -> list[EventSequence]:
    """Split a log with one event a row into sequences.

    Parameters
    ----------
    table : pandas or polars DataFrame
        The log, in any order. Rows that are wholly empty are skipped.
    time : str, default="time"
        The column of times.
    sequence : str, optional
        The column that says whose event it is. Without it the log is one sequence.
    type, vertex : str, optional
        The columns of event types and of places.
    start, end : time or str, optional
        Each sequence's observation window: one time for all, or the name of a column.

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
    """
    frame = nw.from_native(table, eager_only=True)
    filled = ~np.all([frame.get_column(c).is_null().to_numpy() for c in frame.columns], axis=0)
    if not filled.any():
        raise ValueError("The table has no events.")
    frame = frame if filled.all() else frame[np.flatnonzero(filled)]

    def read(reader: Any, column: str) -> Any:
        if column not in frame.columns:
            raise ValueError(f"The table has no column {column!r}; it has {frame.columns}.")
        return reader(frame.get_column(column).to_native(), f"Column {column!r}")

    def read_bound(bound: Any, what: str) -> Times | None:
        if isinstance(bound, str) and (bound in frame.columns or not bound[:1].isdigit()):
            return read(read_times, bound)
        return None if bound is None else _read_complete([bound], what)[np.zeros(len(frame), int)]

    stamps = read(_read_complete, time)
    keys, types, vertices = (
        None if column is None else read(read_labels, column) for column in (sequence, type, vertex)
    )
    starts, ends = read_bound(start, "start"), read_bound(end, "end")
    names, owner = np.unique(np.zeros(len(frame)) if keys is None else keys, return_inverse=True)
    groups = np.split(np.lexsort((stamps.values, owner)), np.cumsum(np.bincount(owner))[:-1])
    sequences = []
    for name, rows in zip([None] if keys is None else names.tolist(), groups, strict=True):
        columns = stamps[rows], _take(types, rows), _take(vertices, rows)
        try:
            window = _one_time(starts, rows, "start"), _one_time(ends, rows, "end")
            sequences.append(EventSequence.__new__(EventSequence)._set(*columns, *window, name))
        except ValueError as error:
            raise ValueError(f"Sequence {name!r}: {error}") from None
    return sequences


def hold_out_last(X: Any) -> tuple[list[EventSequence], np.ndarray]:
    """Take each sequence's last event away, and make the wait for it the target.

    Parameters
    ----------
    X : list of sequences
        A sequence with no scored event, such as a lone event with no ``start``, is left out.

    Returns
    -------
    X : list of EventSequence
        The histories, with no ``end``.
    y : ndarray of shape (n_sequences,)
        The wait after each history's last event.

    Examples
    --------
    >>> from sktime_ext.events import hold_out_last
    >>> hold_out_last([[0.0, 1.0, 3.5], [2.0, 3.0]])[1]
    array([2.5, 1. ])
    """
    histories, waits = [], []
    for sequence in as_sequences(X):
        start, elapsed = sequence._window[0], sequence.elapsed
        if len(elapsed) == 0 or elapsed[-1] < start or (len(elapsed) == 1 and np.isnan(start)):
            continue
        histories.append(sequence.head(-1))
        waits.append(elapsed[-1] - (elapsed[-2] if len(elapsed) > 1 else start))
    return histories, np.array(waits)


def to_windows(sequence: Any, n: int) -> list[EventSequence]:
    """Cut one long sequence into `n` observation windows of equal duration, for TimeSeriesSplit.

    Each window keeps all earlier events as context, without a copy, and holds no later one. The
    windows' log-likelihoods add up to the whole sequence's, if its first event is context.

    Parameters
    ----------
    sequence : EventSequence or array-like of times
        The sequence to cut.
    n : int
        The number of windows.

    Returns
    -------
    list of EventSequence
        The windows, oldest first.

    Examples
    --------
    >>> from sktime_ext.events import to_windows
    >>> to_windows([0.0, 1.0, 5.0, 8.0], 2)
    [<EventSequence of 2 events from 0.0 to 1.0, end=4.0>,
     <EventSequence of 4 events from 0.0 to 8.0, start=4.0>]
    """
    check_count(n, "n")
    (whole,) = as_sequences([sequence])
    known = np.concatenate([whole.elapsed[:1], whole.elapsed[-1:], whole._window])
    start, end = whole._window
    start, end = np.nanmin(known) if np.isnan(start) else start, np.nanmax(known)
    if not start < end:
        raise ValueError("The sequence lasts no time, so it cannot be cut into windows.")
    cuts = _times_at(whole, np.linspace(start, end, n + 1)[1:-1])
    counts = [*np.searchsorted(whole.elapsed, cuts.since(whole._origin)), len(whole)]
    edges = [whole._start, *(cuts[i : i + 1] for i in range(n - 1)), whole._end]
    windows = [whole.head(count) for count in counts]
    for window, opens, closes in zip(windows, edges, edges[1:], strict=False):
        window._start, window._end = opens, closes
    return windows


def read_easytpp(path: str | PathLike[str]) -> list[EventSequence]:
    """Read one split of an EasyTPP data set.

    Parameters
    ----------
    path : str or path
        A JSON list of records, or one record a line. A record has the lists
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
    except ValueError as error:
        raise ValueError(f"{path} is not a list or lines of JSON in UTF-8: {error}") from None
    if not records:
        raise ValueError(f"{path} has no sequences.")
    sequences = []
    for index, record in enumerate(records):
        if not isinstance(record, dict) or {"time_since_start", "type_event"} - set(record):
            raise ValueError(f"{path}: record {index} needs time_since_start and type_event.")
        try:
            times, types = record["time_since_start"], record["type_event"]
            sequences.append(EventSequence(times, types, name=record.get("seq_idx", index)))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: record {index}: {error}") from None
    return sequences


def as_sequences(X: Any) -> list[EventSequence]:
    """Read a list of sequences or of arrays of times, or the rows of a NaN-padded 2D array."""
    if isinstance(X, EventSequence):
        raise ValueError("X is a list of sequences; pass a single one as [sequence].")
    if is_table(X):
        as_is = getattr(getattr(X, "dtype", None), "kind", "f") in "Mm"
        X = X if as_is else check_array(X, ensure_all_finite=False)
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
    columns = getattr(X, "columns", None)
    columns = getattr(getattr(X, "dtype", None), "names", None) if columns is None else columns
    if columns is not None and any(isinstance(column, str) for column in columns):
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
    stamps = read_times(times, "times")
    return EventSequence(stamps[: len(np.trim_zeros(~stamps.missing, "b"))])


def _read_complete(column: Any, what: str) -> Times:
    stamps = column if isinstance(column, Times) else read_times(column, what)
    if stamps.missing.any():
        raise ValueError(
            f"{what} has a missing time (NaN, NaT or null) at row {stamps.missing.argmax()}. "
            "Drop the events whose time is unknown."
        )
    return stamps


def _one_time(column: Times | None, rows: np.ndarray, what: str) -> Times | None:
    """Return the one value that a column has in these rows, if it has any."""
    if column is None or len(given := rows[~column.missing[rows]]) == 0:
        return None
    if np.ptp(column.values[given]):
        raise ValueError(f"{what} differs between its rows.")
    return column[given[:1]]


def _times_at(sequence: EventSequence, elapsed: np.ndarray) -> Times:
    """Invert `elapsed`: to the microsecond or better for datetimes and durations."""
    stamps, origin, present = sequence._stamps, sequence._origin, np.zeros(len(elapsed), bool)
    if stamps.kind == "number":
        return Times(origin + elapsed, present, "number")
    ticks = max(stamps.ticks_per_unit, 10**6)
    values = int(origin) // (10**9 // ticks) + np.round(elapsed * ticks).astype(np.int64)
    return Times(values, present, stamps.kind, ticks, stamps.zone and "UTC")


def _take(labels: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    return None if labels is None else labels[rows]


def _to_numpy(stamps: Times) -> np.ndarray:
    if stamps.kind == "number":
        return stamps.values
    letter = "M" if stamps.kind == "datetime" else "m"
    return stamps.values.view(f"{letter}8[{_TICK_NAMES[stamps.ticks_per_unit]}]")
