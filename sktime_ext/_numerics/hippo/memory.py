"""One channel's memory, advanced a chunk at a time."""

from typing import NamedTuple

import numpy as np

from .frames import project_frames
from .measures import WINDOWED, Settings
from .steps import has_diverged, step_frames
from .weights import state_filters

_MAX_HELD = 128  # samples that legs and lagt hold back, so that rounding does not build up by step
_FILTER_COST = 60  # of one filtered value, in samples projected one by one


class Past(NamedTuple):
    """A channel's history, which began at time 0."""

    state: np.ndarray  # at edges[0]; an exact windowed memory has no use for it
    edges: np.ndarray  # of the held samples, one more than they
    values: np.ndarray  # held since edges[0]
    peak: float  # the largest magnitude so far; only Euler's rule tracks it


def empty_past(order: int) -> Past:
    """Return the past of a channel that has not begun."""
    return Past(np.zeros(order), np.zeros(1), np.zeros(0), 0.0)


def advance(
    settings: Settings,
    past: Past,
    times: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    *,
    regular: bool,
) -> tuple[np.ndarray, Past]:
    """Return the (order, n_frames) states after each of `counts` new samples, and the new past.

    The samples end at `times`, which are whole numbers if `regular`. NaN is a missing sample.
    Raises FloatingPointError if Euler's rule diverges.
    """
    present = ~np.isnan(values)
    if not present.all():
        counts = np.concatenate([[0], np.cumsum(present)])[counts]
        times, values = times[present], values[present]
    counts = counts + len(past.values)
    edges, values = np.concatenate([past.edges, times]), np.concatenate([past.values, values])
    if not settings.is_exact:
        return _advance_by_steps(settings, past, edges, values, counts)
    if settings.measure in WINDOWED:
        return _advance_window(settings, past.state, edges, values, counts, regular)
    frames = project_frames(settings, past.state, edges, values, counts)
    if len(values) <= _MAX_HELD:
        return frames, Past(past.state, edges, values, 0.0)
    state = project_frames(settings, past.state, edges, values, np.array([len(values)]))[:, 0]
    return frames, Past(state, edges[-1:].copy(), np.zeros(0), 0.0)


def _advance_by_steps(
    settings: Settings, past: Past, edges: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, Past]:
    counts = np.append(counts, len(values))
    states = step_frames(settings, past.state, edges[:-1], np.diff(edges), values, counts)
    frames, peak = states[:, :-1], 0.0
    if settings.discretization == "euler":
        peak = float(np.abs(values).max(initial=past.peak))
        if has_diverged(frames, peak):
            raise FloatingPointError
    return frames, Past(states[:, -1].copy(), edges[-1:].copy(), np.zeros(0), peak)


def _advance_window(
    settings: Settings,
    zeros: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    regular: bool,
) -> tuple[np.ndarray, Past]:
    n_taps = int(np.ceil(min(settings.window, edges[-1])))
    origin = max(0.0, edges[counts[0]] - n_taps) if len(counts) else 0.0
    length = int(edges[-1] - origin)
    cost = _FILTER_COST * (1 if n_taps < 2**14 else 10)  # long filters leave the cache
    if regular and 0 < (length + n_taps) * cost < len(counts) * (n_taps + cost):
        held = np.repeat(values, np.diff(np.maximum(edges, origin)).astype(np.intp))
        states = np.zeros((1, settings.order, length + 1))  # with the state before any sample
        ends = (edges[counts] - origin).astype(np.intp)
        state_filters(settings, length + 1).apply(
            np.append(0, held)[None], ends[0], length + 1, states
        )
        frames = states[0].take(ends, axis=1)
    else:
        frames = project_frames(settings, zeros, edges, values, counts)
    first = max(0, int(np.searchsorted(edges, edges[-1] - settings.window, "left")) - 1)
    return frames, Past(zeros, edges[first:].copy(), values[first:].copy(), 0.0)
