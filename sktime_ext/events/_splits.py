"""Cutting sequences up, for validation."""

from typing import Any

import numpy as np

from .._base import check_count
from ._containers import as_sequences
from ._sequence import EventSequence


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
        window._start, window._end = opens, closes
    windows[-1]._finished = whole._finished
    return windows
