"""The exact projection of a held signal.

The signal is ``values[k]`` between ``edges[k]`` and ``edges[k + 1]``. Summed by parts, its
coefficient n is the sum over edges of (value before - value after) * G_n(edge), where G_n is the
integral of the weighted basis function.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ..fft import inner
from ..threads import kernel
from .integrals import (
    AGE,
    BEFORE,
    CURRENT,
    FOUT,
    JUMP,
    LAGT,
    LEGS,
    NODE_AGE,
    NODE_JUMP,
    SCALE,
    SLOPE,
    SUMS,
    TILE,
    TWOS,
    X,
    add_jumps,
    recurrence,
    scratch,
    sum_recurrence,
)
from .measures import LAGUERRE_HORIZON, MEASURES, Settings, basis

_NODES = 20  # a run of edges over which G_n turns by at most _TURN radians acts as this many
_TURN = 6.0
_REANCHOR = 16  # samples after which a sequence starts again from its latest state

_NODE_X = chebyshev.chebpts1(_NODES)
_MOMENTS_TO_JUMPS = np.linalg.inv(chebyshev.chebvander(_NODE_X, _NODES - 1).T)


def project_cases(
    settings: Settings,
    values: np.ndarray,
    times: np.ndarray | None,
    bounds: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Return (n_cases, n_channels, order) final states of cases laid end to end.

    Case i is ``values[:, bounds[i] : bounds[i + 1]]``, with NaN for missing samples. Its history
    begins at ``starts[i]``, and its samples end at `times`, or else at 1, 2, 3, ...
    """
    out = np.zeros((len(starts), len(values), settings.order))
    times = np.empty(0) if times is None else times
    _project_cases(*_arguments(settings), values, times, bounds, starts, out)
    return out


def project_part(
    settings: Settings, edges: np.ndarray, values: np.ndarray, now: float
) -> np.ndarray:
    """Return what part of a signal adds to the state at `now`; history begins at time 0."""
    code, table, work, window = _arguments(settings)
    out = np.zeros(settings.order)
    _add_signal(code, table, work, edges, values, now, now if code == LEGS else window, out)
    return out


def project_frames(
    settings: Settings, state: np.ndarray, edges: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return (order, n_frames) states, after each of `counts` samples; history begins at time 0.

    For legs and lagt, `state` stands for all that came before ``edges[0]``.
    """
    out = np.zeros((len(counts), settings.order))
    nodes, to_masses = _gauss_rule(settings.order if settings.measure == "legs" else 1)
    _project_frames(*_arguments(settings), nodes, to_masses, state, edges, values, counts, out)
    return out.T


def sample_weights(settings: Settings, length: int) -> np.ndarray:
    """Return (length, order): what each of a regular series' samples adds to its final state."""
    code, table, work, window = _arguments(settings)
    out = np.zeros((length, settings.order))
    _weigh_samples(code, table, work, float(length) if code == LEGS else window, out)
    return out


def _arguments(settings: Settings) -> tuple[int, np.ndarray, np.ndarray, float]:
    table, work = recurrence(settings.measure, settings.order), scratch(settings.order)
    return MEASURES.index(settings.measure), table, work, settings.window


@lru_cache(maxsize=8)
def _gauss_rule(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ages, and the matrix from a legs state to point masses there with the same moments."""
    ages = (1 - legendre.leggauss(order)[0]) / 2
    return ages, np.ascontiguousarray(np.linalg.inv(basis("legs", order, ages).T))


@inner()
def _is_smooth(code: int, order: int, young: float, old: float) -> bool:
    """Say whether every G_n is, to rounding, a polynomial of degree _NODES - 1 on these ages."""
    width = old - young
    if code == FOUT:
        return 0 < np.pi * order * width < _TURN
    # The local frequency is highest at the end nearer the basis' edge, where chebt is singular.
    margin = young if code == LAGT else young * (1 - old)
    if code == LAGT:
        return 0 < width < margin and width * (np.sqrt(order / margin) + 1) < _TURN
    return 0 < width < margin and width * order < _TURN * np.sqrt(margin)


@inner()
def _condense(table: np.ndarray, work: np.ndarray, n: int, at: int) -> None:
    """Replace n jumps by _NODES that have the same moments, stored from column `at`."""
    middle, half = (work[AGE, 0] + work[AGE, n - 1]) / 2, (work[AGE, 0] - work[AGE, n - 1]) / 2
    per_half = 1 / half
    for i in range(n):
        x = (work[AGE, i] - middle) * per_half
        work[X, i], work[BEFORE, i], work[CURRENT, i] = x, x * work[JUMP, i], work[JUMP, i]
    sum_recurrence(table, np.int64(TWOS), work, n, np.int64(_NODES))
    for node in range(_NODES):
        jump = 0.0
        for m in range(_NODES):
            jump += _MOMENTS_TO_JUMPS[node, m] * work[SUMS, m]
        work[NODE_AGE, at + node] = middle + half * _NODE_X[node]
        work[NODE_JUMP, at + node] = jump


@inner()
def _load_jumps(
    work: np.ndarray, edges: np.ndarray, values: np.ndarray, first: int, n: int, now: float
) -> None:
    """Store the lag and the jump of n edges from `first` on; the signal is 0 beyond `values`."""
    run, before, after = edges[first:], values[max(first - 1, 0) :], values[first:]
    skip = int(first == 0)
    jump = work[JUMP, skip:]
    work[JUMP, 0] = 0.0
    for i in range(n - skip):
        jump[i] = before[i]
    for i in range(min(n, len(after))):
        work[JUMP, i] -= after[i]
    for i in range(n):
        work[AGE, i] = now - run[i]


@kernel
def _add_signal(
    code: int,
    table: np.ndarray,
    work: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    now: float,
    window: float,
    out: np.ndarray,
) -> None:
    """Add to `out` the projection of a held signal, as seen at `now`."""
    oldest = LAGUERRE_HORIZON if code == LAGT else 1.0
    forgotten, high = 0, len(values)
    while forgotten < high:
        middle = (forgotten + high) // 2
        if now - edges[middle + 1] >= oldest * window:
            forgotten = middle + 1
        else:
            high = middle
    edges, values = edges[forgotten:], values[forgotten:]
    first = n_nodes = 0
    while len(values) and first < len(edges):
        n = min(TILE, len(edges) - first)
        # Condensing pays where it saves terms of the recurrence, or calls to exp and sin.
        smooth, run = False, n if code >= LAGT or len(out) > 1.5 * _NODES else 0
        while run > 6 * _NODES and not smooth:
            young, old = now - edges[first + run - 1], now - edges[first]
            smooth = old < oldest * window and _is_smooth(
                code, len(out), young / window, old / window
            )
            n, run = run if smooth else n, run // 2
        _load_jumps(work, edges, values, first, n, now)
        for i in range(n):
            work[AGE, i] = min(work[AGE, i] / window, oldest)
        first += n
        if smooth:
            _condense(table, work, n, n_nodes)
            n_nodes += _NODES
        else:
            add_jumps(code, table, work, np.int64(AGE), n, out)
        if n_nodes and (first == len(edges) or n_nodes + _NODES > TILE):
            add_jumps(code, table, work, np.int64(NODE_AGE), n_nodes, out)
            n_nodes = 0


@kernel
def _project_cases(
    code: int,
    table: np.ndarray,
    work: np.ndarray,
    window: float,
    values: np.ndarray,
    times: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    edges, held = np.empty(values.shape[1] + 1), np.empty(values.shape[1])
    for case in range(len(starts)):
        edges[0] = starts[case]
        stamps = times[bounds[case] : bounds[case + 1]]
        for channel in range(len(values)):
            row, n = values[channel, bounds[case] : bounds[case + 1]], 0
            for k in range(len(row)):  # no branch on NaN, which could not be predicted
                held[n], edges[n + 1] = row[k], stamps[k] if len(times) else k + 1.0
                n += row[k] == row[k]
            span = edges[n] - edges[0] if code == LEGS else window
            _add_signal(
                code, table, work, edges[: n + 1], held[:n], edges[n], span, out[case, channel]
            )


@kernel
def _weigh_samples(
    code: int, table: np.ndarray, work: np.ndarray, window: float, out: np.ndarray
) -> None:
    edges, one = np.empty(2), np.ones(1)
    for k in range(len(out)):
        edges[0], edges[1] = k, k + 1
        _add_signal(code, table, work, edges, one, float(len(out)), window, out[k])


@inner()
def _add_shrunk(
    table: np.ndarray,
    work: np.ndarray,
    ages: np.ndarray,
    masses: np.ndarray,
    share: float,
    out: np.ndarray,
) -> None:
    """Add a legs history, given as point masses, that is now the oldest `share` of the whole."""
    for i in range(len(ages)):
        work[X, i], work[BEFORE, i] = 2 * share * (1 - ages[i]) - 1, 0.0
        work[CURRENT, i] = share * masses[i]
    sum_recurrence(table, np.int64(SLOPE), work, len(ages), len(out))
    for n in range(len(out)):
        out[n] += work[SUMS, n] * table[SCALE, n] * np.sqrt(2 * n + 1)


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


@kernel
def _project_frames(
    code: int,
    table: np.ndarray,
    work: np.ndarray,
    window: float,
    ages: np.ndarray,
    to_masses: np.ndarray,
    state: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    anchor, masses = 0, np.empty(len(ages))
    stale = True
    for frame, count in enumerate(counts):
        now, result = edges[count], out[frame]
        if code == LEGS and now > 0:
            for i in range(len(ages) if stale else 0):
                mass = 0.0
                for n in range(len(ages)):
                    mass += to_masses[i, n] * state[n]
                masses[i] = mass
            _add_shrunk(table, work, ages, masses, edges[anchor] / now, result)
        elif code == LAGT:
            _add_delayed(table, work, state, (now - edges[anchor]) / window, result)
        span = now if code == LEGS else window
        _add_signal(
            code, table, work, edges[anchor : count + 1], values[anchor:count], now, span, result
        )
        stale = code in (LEGS, LAGT) and count - anchor >= _REANCHOR - 1
        if stale:
            anchor, state = count, result
