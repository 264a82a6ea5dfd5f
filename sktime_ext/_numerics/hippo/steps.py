"""Steps of any size along c' = A c + B f.

Since B = -A e_0, a held value f only moves the origin: z = c - f e_0 obeys z' = A z.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import expm

from ..kernels import inner, kernel
from .measures import IMPLICIT_SHARE, Settings, legendre_to_chebyshev, transition

_MAX_GROWTH = 4.0  # the equations never enlarge a state, so a step that does is diverging
_TAYLOR_TERMS = 9  # exact to rounding where |A| h is under _TAYLOR_RADIUS
_TAYLOR_RADIUS = 0.1


def step_frames(
    settings: Settings,
    state: np.ndarray,
    starts: np.ndarray,
    gaps: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Return (order, n_frames) states, after each of `counts` steps; history begins at time 0."""
    measure, order, window, discretization = settings
    out = np.empty((len(counts), order))
    if discretization == "zoh":
        A, unit = _finest_step(measure, order, window)
        n_levels = int(gaps.max(initial=unit) / unit).bit_length()
        doublings, lengths = (
            _doublings(measure, order, window, n_levels),
            2.0 ** np.arange(n_levels),
        )
        _hold(A, doublings, lengths, state, gaps / unit, values, counts, out)
        return out.T
    share = IMPLICIT_SHARE[discretization]
    with np.errstate(divide="ignore", invalid="ignore"):  # legs starts with an infinite step
        sizes = gaps / (starts + share * gaps if measure == "legs" else window)
    if measure == "legs":
        sizes[starts == 0] = np.inf
    sizes[gaps == 0] = 0.0
    if measure != "chebt":
        _step(_pencil(measure, order), share, state, sizes, values, counts, out)
        return out.T
    change, back = _changes_of_basis(order)
    _step(_pencil("legt", order), share, back @ state, sizes, values, counts, out)
    return change @ out.T


@lru_cache(maxsize=8)
def unit_step(settings: Settings) -> np.ndarray:
    """Return the matrix that advances z by one unit of time, for any measure but legs."""
    A = transition(settings.measure, settings.order)[0] / settings.window
    if settings.discretization not in IMPLICIT_SHARE:
        return expm(A)
    share, identity = IMPLICIT_SHARE[settings.discretization], np.eye(settings.order)
    return np.linalg.solve(identity - share * A, identity + (1 - share) * A)


def euler_diverges(measure: str, order: int, window: float) -> bool:
    """Say whether unit Euler steps enlarge some state, for good or on the way to rest.

    Eigenvalues would not tell: lagt's are all 1 - 1 / window.
    """
    power = unit_step(Settings(measure.replace("chebt", "legt"), order, window, "euler"))
    while 0.5 < (norm := np.linalg.norm(power, 2)) <= _MAX_GROWTH and window > 2**-20:
        power, window = power @ power, window / 2
    return bool(norm > _MAX_GROWTH)


def has_diverged(frames: np.ndarray, peak: float) -> bool:
    """Say whether states are far larger than any projection of values up to `peak` can be."""
    return not np.hypot.reduce(frames, axis=0, initial=0).max(initial=0) <= _MAX_GROWTH * peak


@lru_cache(maxsize=8)
def _changes_of_basis(order: int) -> tuple[np.ndarray, np.ndarray]:
    change = legendre_to_chebyshev(order)
    return change, np.linalg.inv(change)


@lru_cache(maxsize=8)
def _pencil(measure: str, order: int) -> np.ndarray:
    """Write P A = Q - u v' with P and Q tridiagonal, so that a step takes O(order).

    The rows are P's lower, main and upper diagonal, then Q's, then u and v.
    """
    A, B = transition(measure, order)
    u = v = np.zeros(order)
    if measure == "fout":
        P, u, v = np.eye(order), B, -A[0] / 2
    elif measure == "legt":
        P = np.linalg.inv(A)
    else:
        P = (np.eye(order) - np.eye(order, k=-1)) / B
    Q = np.eye(order) if measure == "legt" else P @ A + np.outer(u, v)
    bands = [np.diag(np.pad(M, 1)[1:-1], k + 1) for M in (P, Q) for k in (-1, 0, 1)]
    return np.array([*bands, u, v])


@inner(fastmath={"contract"})
def _solve_step(
    pencil: np.ndarray, share: float, h: float, z: np.ndarray, work: np.ndarray
) -> None:
    """Add to z[1:-1] the d of (I - share h A) d = h A z, by Thomas and Sherman-Morrison."""
    P, Q, u, v, order = pencil[:3], pencil[3:6], pencil[6], pencil[7], len(z) - 2
    implicit, vz = share * h, 0.0
    for n in range(order):
        vz += v[n] * z[n + 1]
    upper = d = q = 0.0  # d and q solve the tridiagonal part for the right side and for u
    for n in range(order):
        lower = P[0, n] - implicit * Q[0, n]
        pivot = 1 / (P[1, n] - implicit * Q[1, n] - lower * upper)
        right = h * (Q[0, n] * z[n] + Q[1, n] * z[n + 1] + Q[2, n] * z[n + 2] - u[n] * vz)
        upper = (P[2, n] - implicit * Q[2, n]) * pivot
        d, q = (right - lower * d) * pivot, (u[n] - lower * q) * pivot
        work[0, n], work[1, n], work[2, n] = upper, d, q
    d = q = vd = vq = 0.0
    for n in range(order - 1, -1, -1):
        d, q = work[1, n] - work[0, n] * d, work[2, n] - work[0, n] * q
        work[1, n], work[2, n] = d, q
        vd, vq = vd + v[n] * d, vq + v[n] * q
    correction = implicit * vd / (1 + implicit * vq)
    for n in range(order):
        z[n + 1] += work[1, n] - correction * work[2, n]


@kernel(fastmath={"contract"})
def _step(
    pencil: np.ndarray,
    share: float,
    state: np.ndarray,
    sizes: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    order = len(state)
    z, work = np.zeros(order + 2), np.empty((3, order))
    for n in range(order):
        z[n + 1] = state[n]
    for frame, count in enumerate(counts):
        for k in range(counts[frame - 1] if frame else 0, count):
            if sizes[k] == np.inf:
                z[1] = values[k]
            elif sizes[k] > 0:
                z[1] -= values[k]
                _solve_step(pencil, share, sizes[k], z, work)
                z[1] += values[k]
        for n in range(order):
            out[frame, n] = z[n + 1]


@lru_cache(maxsize=8)
def _finest_step(measure: str, order: int, window: float) -> tuple[np.ndarray, float]:
    """Return A times a step that is short enough for Taylor's series, and that power of two."""
    A = transition(measure, order)[0] / window
    unit = 2.0 ** np.floor(np.log2(_TAYLOR_RADIUS / np.linalg.norm(A)))
    return A * unit, unit


@lru_cache(maxsize=4)
def _doublings(measure: str, order: int, window: float, n_levels: int) -> np.ndarray:
    """Return exp(A h) - I for h of 1, 2, 4, ... finest steps; without I, no digits are lost."""
    A = _finest_step(measure, order, window)[0]
    levels = np.zeros((n_levels, order, order))
    for term in range(_TAYLOR_TERMS, 0, -1):
        levels[0] = (A + A @ levels[0]) / term
    for level in range(1, n_levels):
        levels[level] = 2 * levels[level - 1] + levels[level - 1] @ levels[level - 1]
    return levels


@inner(fastmath={"contract", "reassoc"})
def _add_product(
    base: np.ndarray, factor: float, matrix: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(len(out)):
            total += matrix[i, j] * vector[j]
        out[i] = base[i] + factor * total


@kernel
def _hold(
    A: np.ndarray,
    doublings: np.ndarray,
    lengths: np.ndarray,
    state: np.ndarray,
    sizes: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Take z to exp(A size) z: by the binary digits of the size, and a series for its fraction."""
    z, term, spare = state.copy(), state.copy(), state.copy()
    for frame, count in enumerate(counts):
        for k in range(counts[frame - 1] if frame else 0, count):
            z[0] -= values[k]
            size = sizes[k]
            for level in range(len(doublings) - 1, -1, -1):
                if size >= lengths[level]:
                    _add_product(z, 1.0, doublings[level], z, spare)
                    z, spare, size = spare, z, size - lengths[level]
            if size > 0:
                _add_product(z, size / _TAYLOR_TERMS, A, z, term)
                for power in range(_TAYLOR_TERMS - 1, 0, -1):
                    _add_product(z, size / power, A, term, spare)
                    term, spare = spare, term
                z, term = term, z
            z[0] += values[k]
        for n in range(len(z)):
            out[frame, n] = z[n]
