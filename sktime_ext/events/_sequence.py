"""One sequence of events, and its observation window."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from .._inputs.events.attributes import read_attributes
from .._inputs.labels import read_labels
from .._inputs.time.timestamps import TICKS_PER_SECOND, Times, read_times
from .._saved import Versioned

_TIME_FIELDS = "_stamps", "_start", "_end"


class EventSequence(Versioned):
    """The events of one customer, machine or region, and the period in which they were observed.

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
    end : time or np.inf, optional
        Nothing happened between the last event and this time. ``np.inf`` says that the sequence
        is finished, as ``finished=True`` does.
    features : mapping, DataFrame or array of shape (n_events, n_features), optional
        The events' attributes: numbers, categories or booleans, with None or NaN where one is
        missing. In a mapping, a single value is an attribute of the whole sequence.
    finished : bool, optional
        True says that no other event will ever come, and makes `end` ``np.inf``. False says that
        another will, however long the silence. Without it, either may be so.
    name : optional
        Whose events these are. Models do not learn from it.

    Attributes
    ----------
    elapsed : ndarray of shape (n_events,)
        Each event's time after the first's, as floats.
    features : dict of ndarray of shape (n_events,), or None
        Numbers and booleans as floats, and categories as text.
    window : tuple of float
        `start` and `end` on the scale of `elapsed`, with NaN for one that is not given.

    Examples
    --------
    >>> from sktime_ext.events import EventSequence
    >>> ticket = EventSequence(["2024-05-02 09:01", "2024-05-02 09:00"], ["reply", "open"])
    >>> ticket.types.tolist(), ticket.elapsed.tolist()
    (['open', 'reply'], [0.0, 60.0])
    >>> orders = EventSequence([0, 4], features={"amount": [9.5, None], "country": "PT"})
    >>> orders.features["amount"], orders.features["country"].tolist()
    (array([9.5, nan]), ['PT', 'PT'])
    """

    def __init__(
        self,
        times: Any,
        types: Any = None,
        vertices: Any = None,
        start: Any = None,
        end: Any = None,
        *,
        features: Any = None,
        finished: bool | None = None,
        name: Any = None,
    ) -> None:
        stamps = read_event_times(times, "times")
        order = np.argsort(stamps.values, kind="stable")
        self.name = name
        self.types = _read_marks(types, "types", order)
        self.vertices = _read_marks(vertices, "vertices", order)
        self.features = None if features is None else read_attributes(features, len(stamps))
        self.features = take_features(self.features, order)
        first = None if start is None else read_event_times([start], "start")
        last = None if end is None or is_infinity(end) else read_event_times([end], "end")
        self._set_times(stamps[order], first, last, read_finished(finished, is_infinity(end)))

    @classmethod
    def _from_sorted(
        cls,
        stamps: Times,
        start: Times | None,
        end: Times | None,
        finished: bool | None,
        infers_end: bool = False,
        **columns: Any,
    ) -> Self:
        """Build a sequence from times, types, vertices and features that are read and sorted."""
        sequence = cls.__new__(cls)
        vars(sequence).update(columns)
        sequence._set_times(stamps, start, end, finished, infers_end)
        return sequence

    def _set_times(
        self,
        stamps: Times,
        start: Times | None,
        end: Times | None,
        finished: bool | None = None,
        infers_end: bool = False,
    ) -> None:
        """Take sorted times, and the observation window."""
        if len(stamps) == 0:
            if start is None:
                raise ValueError("An empty sequence needs a start, for its wait to run from.")
            stamps = start[:0]
        self._stamps, self._start = stamps, start
        self._origin = self._first_time.exact(0)
        self.elapsed = stamps.since(self._origin)
        self._set_end(end, finished, infers_end)

    def _set_end(self, end: Times | None, finished: bool | None, infers_end: bool = False) -> None:
        """Close the observation window, and check it against the times.

        `infers_end` says that the user gave no ``end``, and left it to be inferred from a log.
        """
        for what, bound in [("start", self._start), ("end", end)]:
            if bound is not None:
                bound.check_like(self.time_kind, self.time_zone, what, "times")
        self._end, self._finished = None if finished else end, finished
        self._infers_end = infers_end and not finished
        self._set_window()
        opens, closes = self.window
        if closes < opens:
            raise ValueError(f"end ({self.end}) is before start ({self.start}).")
        if len(self) and closes < self.elapsed[-1]:
            raise ValueError(f"end ({self.end}) is before the last event ({self.times[-1]}).")

    def _set_window(self) -> None:
        start, end = (
            np.nan if bound is None else float(bound.since(self._origin)[0])
            for bound in (self._start, self._end)
        )
        self.window = start, np.inf if self._finished else end

    @property
    def times(self) -> np.ndarray:
        """The sorted times: numbers, timedelta64, or datetime64 (in UTC, if they had a zone)."""
        return _to_numpy(self._stamps)

    @property
    def start(self) -> Any:
        """When observation began, in the form of `times`, or None."""
        return None if self._start is None else _to_numpy(self._start)[0]

    @property
    def end(self) -> Any:
        """When observation stopped, in the form of `times`; ``np.inf`` if finished; or None."""
        if self._finished:
            return np.inf
        return None if self._end is None else _to_numpy(self._end)[0]

    @property
    def finished(self) -> bool | None:
        """True if no other event will come, False if one will, and None if that is unknown."""
        return self._finished

    @property
    def time_kind(self) -> str:
        """What the times are: "number", "datetime" or "duration"."""
        return self._stamps.kind

    @property
    def time_zone(self) -> str | None:
        """The name of the times' zone, or their UTC offsets, or None if they have neither."""
        return self._stamps.zone

    @property
    def origin(self) -> float:
        """The time from which `elapsed` counts, as a number: for datetimes, seconds since 1970."""
        return float(self._origin if self.time_kind == "number" else self._origin / 1e9)

    @property
    def _first_time(self) -> Times:
        """Times whose first is the origin."""
        return self._stamps if len(self._stamps) or self._start is None else self._start

    def wall_clock(self, zone: str | None = None) -> np.ndarray:
        """Return what a local clock shows at `start` and at each event.

        Parameters
        ----------
        zone : str, optional
            The clock's time zone, for times that have one. By default their own.

        Returns
        -------
        ndarray of shape (1 + n_events,)
            As numbers, like `origin`. The first is NaN if there is no `start`.
        """
        zone = zone or self.time_zone
        start = [np.nan] if self._start is None else self._start.wall_clock(zone).since()
        return np.concatenate([start, self._stamps.wall_clock(zone).since()])

    def head(self, n: int) -> "EventSequence":
        """Return the first `n` events (if negative, all but the last), with `start` and no `end`.

        Parameters
        ----------
        n : int
            How many events to keep.

        Returns
        -------
        EventSequence
            The history as it stood at the last of those events. Its `finished` is None, since that
            would give the future away. It shares this sequence's memory.
        """
        rows = slice(n)
        first = type(self).__new__(type(self))
        vars(first).update(vars(self), _end=None, _finished=None, _infers_end=False)
        first.window = self.window[0], np.nan
        first._stamps, first.elapsed = self._stamps[rows], self.elapsed[rows]
        first.types, first.vertices = take(self.types, rows), take(self.vertices, rows)
        first.features = take_features(self.features, rows)
        if len(first) == 0:
            first._set_times(first._stamps, self._start, None)
        return first

    def later(
        self,
        elapsed: np.ndarray,
        types: np.ndarray | None,
        vertices: np.ndarray | None,
        start: float,
        end: float,
    ) -> "EventSequence":
        """Return a sequence of other events on this one's clock, such as a simulated future.

        Parameters
        ----------
        elapsed : ndarray of shape (n_events,)
            Their sorted times, on the scale of this sequence's `elapsed`.
        types, vertices : ndarray of shape (n_events,) or None
            Their types and vertices.
        start, end : float
            Their observation window, on the same scale. `end` may be ``np.inf``, or NaN for none.

        Returns
        -------
        EventSequence
            With this sequence's name, and its features all missing.
        """
        has_end = bool(np.isfinite(end))
        stamps = self._times_at(np.concatenate([[start], elapsed, [end if has_end else start]]))
        unknown = np.full(len(elapsed), np.nan)
        return self._from_sorted(
            stamps[1:-1],
            stamps[:1],
            stamps[-1:] if has_end else None,
            finished=True if end == np.inf else None,
            types=types,
            vertices=vertices,
            features=self.features and dict.fromkeys(self.features, unknown),
            name=self.name,
        )

    def _times_at(self, elapsed: np.ndarray) -> Times:
        """Invert `elapsed`: to the microsecond or better for datetimes and durations."""
        stamps, none_missing = self._stamps, np.zeros(len(elapsed), bool)
        if stamps.kind == "number":
            return Times(self._origin + elapsed, none_missing, "number")
        ticks = max(stamps.ticks_per_unit, 10**6)
        if (abs(self.origin) + elapsed.max(initial=0)) * ticks >= 2**63:
            ticks = 10**6  # nanoseconds end in the year 2262
        values = int(self._origin) // (10**9 // ticks) + np.round(elapsed * ticks).astype(np.int64)
        # A zone that is only a list of UTC offsets has no rule for new times: use the last offset.
        zone = stamps.zone and stamps.zone.split(",")[-1]
        return Times(values, none_missing, stamps.kind, ticks, zone)

    def __len__(self) -> int:
        return len(self.elapsed)

    def __repr__(self) -> str:
        span = f" from {self.times[0]} to {self.times[-1]}" if len(self) else ""
        known = {"name": self.name, "start": self.start, "end": self.end}
        known["finished"] = None if self._finished else self._finished  # end=inf says True
        rest = "".join(f", {key}={value}" for key, value in known.items() if value is not None)
        return f"<EventSequence of {len(self)} events{span}{rest}>"

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        del state["window"]
        for name in _TIME_FIELDS:
            if (times := state[name]) is not None:
                state[name] = vars(replace(times, dtype=times.dtype.name))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in _TIME_FIELDS:
            if (fields := getattr(self, name)) is not None:
                setattr(self, name, Times(**fields | {"dtype": np.dtype(fields["dtype"])}))
        self._set_window()


def read_event_times(column: Any, what: str) -> Times:
    """Read a column of times in which none is missing."""
    refuse_times_by_type(column)
    stamps = column if isinstance(column, Times) else read_times(column, what)
    if stamps.missing.any():
        raise ValueError(
            f"{what} has a missing time (NaN, NaT or null) at row {stamps.missing.argmax()}. "
            "Drop the events whose time is unknown."
        )
    return stamps


def refuse_times_by_type(times: Any) -> None:
    """Refuse several arrays of times where one is expected."""
    is_nested = (
        isinstance(times, list | tuple | np.ndarray)
        and getattr(times, "ndim", 1) > 0
        and len(times) > 0
        and isinstance(times[0], list | tuple | np.ndarray)
        and np.ndim(times[0]) > 0
    )
    if is_nested:
        raise ValueError(
            "The times must be one column, but they are several arrays. If there is one array per "
            "type, join them: EventSequence(np.concatenate(arrays), types=np.repeat("
            "range(len(arrays)), [len(array) for array in arrays]))."
        )


def is_infinity(value: Any) -> bool:
    """Return whether an ``end`` says that a sequence is finished."""
    return isinstance(value, float | np.floating) and bool(value == np.inf)


def read_finished(finished: Any, has_infinite_end: bool) -> bool | None:
    """Return whether a sequence is finished, from its ``finished`` and its ``end``."""
    if finished is None:
        return True if has_infinite_end else None
    if not isinstance(finished, Real | np.bool_) or finished not in (0, 1):
        raise ValueError(f"finished must be True, False or None; got {finished!r:.40}.")
    if has_infinite_end and not finished:
        raise ValueError("end is np.inf, which says that it is finished, but finished is False.")
    return bool(finished)


def take(labels: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    return None if labels is None else labels[rows]


def take_features(
    features: dict[str, np.ndarray] | None, rows: slice | np.ndarray
) -> dict[str, np.ndarray] | None:
    return {name: column[rows] for name, column in features.items()} if features else None


def _read_marks(column: Any, what: str, order: np.ndarray) -> np.ndarray | None:
    if column is None:
        return None
    labels = read_labels(column, what)
    if len(labels) != len(order):
        raise ValueError(f"Got {len(order)} times but {len(labels)} {what}.")
    return labels[order]


def _to_numpy(stamps: Times) -> np.ndarray:
    if stamps.kind == "number":
        return stamps.values
    letter = "M" if stamps.kind == "datetime" else "m"
    unit = next(name for name, n in TICKS_PER_SECOND.items() if n == stamps.ticks_per_unit)
    return stamps.values.view(f"{letter}8[{unit}]")
