"""Cutting sequences up: for back-tests, for outcome models and for validation."""

from typing import Any

import numpy as np

from .._base import check_count
from .._inputs.time.timestamps import Times
from ._containers import as_sequences
from ._sequence import EventSequence, read_event_times, take, take_features


def cut_at(X: Any, time: Any) -> tuple[list[EventSequence], list[EventSequence]]:
    """Return the sequences as they stood at one time, and what came after, for a back-test.

    Parameters
    ----------
    X : list of sequences
        On one clock. Those that began after `time` are in neither list.
    time : time
        Events at this very time are past.

    Returns
    -------
    past : list of EventSequence
        Their ``end`` is `time`, unless they had finished by then or have an earlier one. If a
        sequence's ``finished`` is known and it has later events, it was open.
    future : list of EventSequence
        ``future[i]`` has the later events of ``past[i]``, which may be none, and starts at `time`.

    Examples
    --------
    >>> from sktime_ext.events import EventSequence, cut_at
    >>> past, future = cut_at([EventSequence([0, 2, 7], finished=True)], 5)
    >>> past, future[0].times
    ([<EventSequence of 2 events from 0 to 2, end=5, finished=False>], array([7]))
    """
    when, pairs = read_event_times([time], "time"), []
    for index, sequence in enumerate(as_sequences(X)):
        when.check_like(sequence.time_kind, sequence.time_zone, "time", f"sequence {index}")
        if pair := _cut(sequence, when):
            pairs.append(pair)
    if not pairs:
        raise ValueError(f"No sequence had begun by {time}.")
    return [past for past, _ in pairs], [future for _, future in pairs]


def prefixes(X: Any, max_length: int | None = None) -> tuple[list[EventSequence], np.ndarray]:
    """Return every history of each sequence, from one event on, to train on running cases.

    The prefixes share their sequence's memory. They have no ``end``, and no ``finished``.

    Parameters
    ----------
    X : list of sequences
        An empty sequence has no prefix.
    max_length : int, optional
        The most events in a prefix.

    Returns
    -------
    prefixes : list of EventSequence
        Sequence after sequence, from the shortest.
    case : ndarray of shape (n_prefixes,)
        The position in `X` of each one's sequence. ``y[case]`` gives the prefixes' labels, and
        ``groups=case`` keeps a case within one fold.

    Examples
    --------
    >>> from sktime_ext.events import prefixes
    >>> histories, case = prefixes([[0.0, 1.0, 3.5], [2.0]], max_length=2)
    >>> [len(history) for history in histories], case
    ([1, 2, 1], array([0, 0, 1]))
    """
    check_count(max_length, "max_length", or_=[None])
    sequences = as_sequences(X)
    counts = [min(len(sequence), max_length or len(sequence)) for sequence in sequences]
    heads = [
        s.head(n + 1) for s, count in zip(sequences, counts, strict=True) for n in range(count)
    ]
    return heads, np.repeat(np.arange(len(counts)), counts)


def hold_out_last(X: Any) -> tuple[list[EventSequence], np.ndarray]:
    """Remove each sequence's last event, and make the wait for it the target.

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
        start, elapsed = sequence.window[0], sequence.elapsed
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
        The sequence to cut. A finished one is cut up to its last event.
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
    known = np.concatenate([whole.elapsed[:1], whole.elapsed[-1:], whole.window])
    known = known[np.isfinite(known)]
    start, end = known.min() if whole.start is None else whole.window[0], known.max()
    if not start < end:
        raise ValueError("The sequence lasts no time, so it cannot be cut into windows.")
    cuts = whole._times_at(np.linspace(start, end, n + 1)[1:-1])
    counts = [*np.searchsorted(whole.elapsed, cuts.since(whole._origin)), len(whole)]
    edges = [whole._start, *(cuts[i : i + 1] for i in range(n - 1)), whole._end]
    windows = [whole.head(count) for count in counts]
    for window, opens, closes in zip(windows, edges, edges[1:], strict=False):
        window._start = opens
        window._set_end(closes, None)
    windows[-1]._set_end(whole._end, whole.finished, whole._infers_end)
    return windows


def _cut(whole: EventSequence, time: Times) -> tuple[EventSequence, EventSequence] | None:
    """Return the past and the future, or None for a sequence that began after `time`."""
    (now,), (start, end) = time.since(whole._origin), whole.window
    n_past = int(np.searchsorted(whole.elapsed, now, side="right"))
    if n_past == 0 and not start <= now:
        return None
    past, rows = whole.head(n_past), slice(n_past, None)
    if start > now:  # all of the past is context
        past._start = time
    known_until = whole._end if end < now else time
    was_open = whole.finished is not None and n_past < len(whole)
    past._set_end(
        known_until, False if was_open else whole.finished, whole._infers_end and end < now
    )
    future = EventSequence._from_sorted(
        whole._stamps[rows],
        whole._start if start > now else known_until,
        whole._end,
        whole.finished,
        types=take(whole.types, rows),
        vertices=take(whole.vertices, rows),
        features=take_features(whole.features, rows),
        name=whole.name,
    )
    return past, future
