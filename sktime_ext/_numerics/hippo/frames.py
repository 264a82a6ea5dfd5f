"""The exact projection after each of many samples.

A windowed measure reads its window anew. legs and lagt start from an anchor: a recent state, which
stands for everything before it.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from ..kernels import inner, kernel
from ..simd.lanes import full, load, store
from .integrals import (
    AGE,
    BEFORE,
    CURRENT,
    JUMP,
    LAGT,
    LANES,
    LEGS,
    NODE_AGE,
    PARTS,
    X,
    add_jumps,
    legendre_integrals,
    run_harmonics,
)
from .legs_series import MAX_STEP, step_in_lanes, steps_per_lane
from .measures import LAGUERRE_HORIZON, Settings
from .projection import add_signal, kernel_arguments

_REANCHOR = 8  # samples after which the latest state becomes the anchor
_MAX_NEW = 48  # samples since the anchor, up to which legs takes a frame in each SIMD lane
_MIN_STEPPED = 512  # with fewer samples, setting up `legs_series` takes longer than it saves


def project_frames(
    settings: Settings, state: np.ndarray, edges: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return (order, n_frames) states, after each of `counts` samples; history begins at time 0.

    For legs and lagt, `state` stands for all that came before ``edges[0]``.
    """
    is_dense = len(counts) >= _MIN_STEPPED and counts[-1] - counts[0] <= 2 * len(counts)
    if settings.measure != "legs" or not is_dense:
        return _project_each(settings, state, edges, values, counts)
    with np.errstate(divide="ignore", invalid="ignore"):  # the step from time 0 is infinite
        sizes = np.log1p(np.diff(edges) / edges[:-1])[: counts[-1]]
    too_long = np.flatnonzero(~(sizes * settings.order**2 <= MAX_STEP))
    first = too_long[-1] + 1 if len(too_long) else 0
    n_steps, n_early = counts[-1] - first, int(counts.searchsorted(first, "right"))
    if n_steps < _MIN_STEPPED:
        return _project_each(settings, state, edges, values, counts)
    part_starts = np.minimum(first + steps_per_lane(n_steps) * np.arange(LANES), counts[-1])
    early = _project_each(settings, state, edges, values, np.append(counts[:n_early], part_starts))
    states = step_in_lanes(early[:, n_early:], sizes[first:], values[first : counts[-1]], n_early)
    states[:, :n_early] = early[:, :n_early]
    wanted = np.append(np.arange(n_early), counts[n_early:] - (first + 1) + n_early)
    return states if np.array_equal(wanted, np.arange(states.shape[1])) else states[:, wanted]


def _project_each(
    settings: Settings, state: np.ndarray, edges: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    out = np.zeros((len(counts), settings.order))
    ages, to_jumps = _equivalent_jumps(settings.order if settings.measure == "legs" else 1)
    _project_frames(*kernel_arguments(settings), ages, to_jumps, state, edges, values, counts, out)
    return out.T


@lru_cache(maxsize=8)
def _equivalent_jumps(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return order + 1 ages, and the matrix from a legs state to jumps there that have it.

    These jumps weigh every polynomial up to that degree as the history did, so they can stand for
    it at any later time.
    """
    x = chebyshev.chebpts1(order + 1)
    conditions = np.c_[chebyshev.chebvander(x, order) @ legendre_integrals(order), np.ones_like(x)]
    return (1 - x) / 2, np.ascontiguousarray(np.linalg.inv(conditions.T)[:, :-1])


@inner(fastmath={"contract", "reassoc"})
def _to_jumps(matrix: np.ndarray, state: np.ndarray, jumps: np.ndarray) -> None:
    for i in range(len(jumps)):
        total = 0.0
        for n in range(len(state)):
            total += matrix[i, n] * state[n]
        jumps[i] = total


@inner()
def _add_shrunk(
    table: np.ndarray,
    work: np.ndarray,
    ages: np.ndarray,
    jumps: np.ndarray,
    share: float,
    out: np.ndarray,
) -> None:
    """Add a legs history, given as jumps, that is now the oldest `share` of the whole."""
    for i in range(len(ages)):
        work[AGE, i], work[JUMP, i] = 1 - share * (1 - ages[i]), jumps[i]
    add_jumps(np.int64(LEGS), table, work, np.int64(AGE), len(ages), out)


@inner()
def _add_delayed(
    table: np.ndarray, work: np.ndarray, state: np.ndarray, age: float, out: np.ndarray
) -> None:
    """Add a lagt state that has aged: its convolution with G(age), by Laguerre's addition rule."""
    work[AGE, 0], work[JUMP, 0] = min(age, LAGUERRE_HORIZON), 1.0
    fade = work[NODE_AGE, : len(out)]
    fade[:] = 0.0
    add_jumps(np.int64(LAGT), table, work, np.int64(AGE), np.int64(1), fade)
    for k in range(len(out)):
        tail, coefficient = out[k:], state[k]
        for n in range(len(tail)):
            tail[n] += coefficient * fade[n]


@inner()
def _legs_in_lanes(
    table: np.ndarray,
    work: np.ndarray,
    ages: np.ndarray,
    jumps: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    anchor: int,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the states after LANES `counts` at once, from the anchor's jumps and the new edges."""
    n_old, n_points = len(ages), len(ages) + counts[-1] - anchor + 1
    for lane in range(LANES):
        work[AGE, lane] = 2 / edges[counts[lane]]
        for k in range(anchor, counts[-1] + 1):
            before = values[k - 1] if anchor < k <= counts[lane] else 0.0
            after = values[k] if k < counts[lane] else 0.0
            work[CURRENT, (n_old + k - anchor) * LANES + lane] = before - after
    for i in range(n_points):
        if i < n_old:
            store(work[CURRENT], i, full(work, jumps[i]))
        time = edges[anchor] * (1 - ages[i]) if i < n_old else edges[anchor + i - n_old]
        x = load(work[AGE], 0) * time - 1.0
        store(work[X], i, x + x)
        store(work[BEFORE], i, x * load(work[CURRENT], i))
    run_harmonics(work, n_points * LANES, out.shape[1] + 1)
    for n in range(out.shape[1]):
        column, total = table[n // LANES, n % LANES :], full(work, 0)
        for m in range((n + 1) % 2, n + 2, 2):  # G_n has the parity of n + 1
            total = total + load(work[PARTS], m) * column[np.uintp(m * LANES)]
        store(work[X], 0, total)
        for lane in range(LANES):
            out[lane, n] = work[X, lane]


@kernel
def _project_frames(
    code: int,
    table: np.ndarray,
    work: np.ndarray,
    window: float,
    ages: np.ndarray,
    to_jumps: np.ndarray,
    state: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    anchor = frame = len(values[:0])  # a literal 0 would have numba compile each callee twice
    jumps, moved = np.empty(len(ages)), True
    while frame < len(counts):
        if code == LEGS and moved:
            _to_jumps(to_jumps, state, jumps)
        now, result, group = edges[counts[frame]], out[frame], counts[frame : frame + LANES]
        if code == LEGS and now > 0 and len(group) == LANES and group[-1] - anchor <= _MAX_NEW:
            _legs_in_lanes(table, work, ages, jumps, edges, values, anchor, group, out[frame:])
            frame += LANES
        else:
            if code == LEGS:
                _add_shrunk(table, work, ages, jumps, edges[anchor] / now if now else 0.0, result)
            elif code == LAGT:
                _add_delayed(table, work, state, (now - edges[anchor]) / window, result)
            stop, span = counts[frame], now if code == LEGS else window
            add_signal(
                code, table, work, edges[anchor : stop + 1], values[anchor:stop], now, span, result
            )
            frame += 1
        moved = code in (LEGS, LAGT) and counts[frame - 1] - anchor >= _REANCHOR
        if moved:
            anchor, state = counts[frame - 1], out[frame - 1]
