"""The exact projection of a held signal.

The signal is ``values[k]`` between ``edges[k]`` and ``edges[k + 1]``. Summed by parts, its
coefficient n is the sum over edges of (value before - value after) * G_n(edge), where G_n is the
integral of the weighted basis function.
"""

import numpy as np
from numpy.polynomial import chebyshev

from ..kernels import inner, kernel
from ..simd.lanes import load, store
from .integrals import (
    AGE,
    FOUT,
    JUMP,
    LAGT,
    LANES,
    LEGS,
    NODE_AGE,
    NODE_JUMP,
    SUMS,
    TILE,
    add_jumps,
    make_table,
    scratch,
    sum_chebyshev,
)
from .measures import LAGUERRE_HORIZON, MEASURES, Settings

_NODES = 20  # a run of edges over which G_n turns by at most _TURN radians acts as this many
_TURN = 6.0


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
    _project_cases(*kernel_arguments(settings), values, times, bounds, starts, out)
    return out


def project_part(
    settings: Settings, edges: np.ndarray, values: np.ndarray, now: float
) -> np.ndarray:
    """Return what part of a signal adds to the state at `now`; history begins at time 0."""
    code, table, work, window = kernel_arguments(settings)
    out = np.zeros(settings.order)
    add_signal(code, table, work, edges, values, now, now if code == LEGS else window, out)
    return out


def sample_weights(settings: Settings, length: int) -> np.ndarray:
    """Return (length, order): what each of a regular series' samples adds to its final state."""
    code, table, work, window = kernel_arguments(settings)
    out = np.zeros((length, settings.order))
    _weigh_samples(code, table, work, float(length) if code == LEGS else window, out)
    return out


def kernel_arguments(settings: Settings) -> tuple[int, np.ndarray, np.ndarray, float]:
    """Return what every kernel takes first: the measure's code, table, scratch and window."""
    table, work = make_table(settings.measure, settings.order), scratch(settings.order)
    return MEASURES.index(settings.measure), table, work, settings.window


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


@inner(fastmath={"contract", "reassoc"})
def _condense(work: np.ndarray, n: int, at: int) -> None:
    """Replace n jumps by _NODES that have the same moments, stored from column `at`."""
    middle, half = (work[AGE, 0] + work[AGE, n - 1]) / 2, (work[AGE, 0] - work[AGE, n - 1]) / 2
    sum_chebyshev(work, np.int64(AGE), n, middle, 1 / half, np.int64(_NODES))
    for node in range(_NODES):
        jump = 0.0
        for m in range(_NODES):
            jump += _MOMENTS_TO_JUMPS[node, m] * work[SUMS, m]
        work[NODE_AGE, at + node] = middle + half * _NODE_X[node]
        work[NODE_JUMP, at + node] = jump


@inner()
def _load_edges(
    work: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    first: int,
    n: int,
    now: float,
    scale: float,
) -> None:
    """Store the age and the jump of n edges from `first` on; the signal is 0 beyond `values`."""
    later, before, after = edges[first + 1 :], values[first:], values[first + 1 :]
    ages, jumps, n_vectors = work[AGE, 1:], work[JUMP, 1:], min(n - 1, len(after)) // LANES
    for at in range(n_vectors):
        store(ages, at, (load(later, at) - now) * -scale)
        store(jumps, at, load(before, at) - load(after, at))
    for k in range(n_vectors * LANES, n - 1):
        ages[k] = (now - later[k]) * scale
        jumps[k] = before[k] - (after[k] if k < len(after) else 0.0)
    work[AGE, 0] = (now - edges[first]) * scale
    work[JUMP, 0] = (values[first - 1] if first else 0.0) - (before[0] if len(before) else 0.0)


@kernel(_nrt=False)  # counting references to views would cost as much as a short series
def add_signal(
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
    forgotten, high = 0, len(values) if now - edges[min(1, len(values))] >= oldest * window else 0
    while forgotten < high:
        middle = (forgotten + high) // 2
        if now - edges[middle + 1] >= oldest * window:
            forgotten = middle + 1
        else:
            high = middle
    edges, values = edges[forgotten:], values[forgotten:]
    first = n_nodes = len(values[:0])  # a literal 0 would have numba compile each callee twice
    while len(values) and first < len(edges):
        n = min(TILE, len(edges) - first)
        # Condensing pays where it saves terms of the recurrence, or calls to exp and sin.
        smooth, run = False, n if code >= LAGT or len(out) > 2 * _NODES else 0
        while run > 6 * _NODES and not smooth:
            young, old = now - edges[first + run - 1], now - edges[first]
            smooth = old < oldest * window and _is_smooth(
                code, len(out), young / window, old / window
            )
            n, run = run if smooth else n, run // 2
        _load_edges(work, edges, values, first, n, now, 1 / window)
        if now - edges[first] >= oldest * window:  # chebt would feel even a rounding error here
            work[AGE, 0] = oldest
        first += n
        if smooth:
            _condense(work, n, n_nodes)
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
    longest = 0
    for case in range(len(starts)):
        longest = max(longest, bounds[case + 1] - bounds[case])
    every_edge, kept_edges, kept = np.empty(longest + 1), np.empty(longest + 1), np.empty(longest)
    for k in range(longest + 1):
        every_edge[k] = k
    for case in range(len(starts)):
        stamps = times[bounds[case] : bounds[case + 1]]
        every_edge[0] = starts[case]
        for k in range(len(stamps)):
            every_edge[k + 1] = stamps[k]
        for channel in range(len(values)):
            edges, row = every_edge, values[channel, bounds[case] : bounds[case + 1]]
            n = _count_present(row)
            if n < len(row):
                _drop_missing(edges, row, kept_edges, kept)
                edges, row = kept_edges, kept[:n]
            span = edges[n] - edges[0] if code == LEGS else window
            add_signal(code, table, work, edges[: n + 1], row, edges[n], span, out[case, channel])


@inner()
def _count_present(values: np.ndarray) -> int:
    count = 0
    for k in range(len(values)):
        count += values[k] == values[k]
    return count


@inner()
def _drop_missing(
    edges: np.ndarray, values: np.ndarray, kept_edges: np.ndarray, kept: np.ndarray
) -> None:
    kept_edges[0], n = edges[0], np.uintp(0)
    for k in range(len(values)):  # no branch on NaN, which could not be predicted
        kept[n], kept_edges[n + np.uintp(1)] = values[k], edges[k + 1]
        n += np.uintp(values[k] == values[k])


@kernel
def _weigh_samples(
    code: int, table: np.ndarray, work: np.ndarray, window: float, out: np.ndarray
) -> None:
    edges, one = np.empty(2), np.ones(1)
    for k in range(len(out)):
        edges[0], edges[1] = k, k + 1
        add_signal(code, table, work, edges, one, float(len(out)), window, out[k])
