"""Sums of jump * G_n(age) over many points, G_n being the integral of a weighted basis function.

Each G_n follows from a three-term recurrence, which runs on many points at once.
"""

from functools import lru_cache

import numpy as np

from ..kernels import inner
from ..simd.lanes import DOUBLE_LANES as LANES
from ..simd.lanes import VECTOR_BYTES, full, load, store
from .measures import MEASURES, legendre_to_chebyshev

LEGS, LEGT, LAGT, CHEBT, FOUT = range(len(MEASURES))
TILE = 1024  # points in the first-level cache at a time
_BATCH = 4 * LANES  # points in registers: enough to hide the latency of a multiplication

# The rows of the scratch space.
AGE, JUMP, NODE_AGE, NODE_JUMP, X, BEFORE, CURRENT, SUMS, PARTS = range(9)


def scratch(order: int) -> np.ndarray:
    """Return the space that the sums work in, with every row at the start of a cache line."""
    width = max(TILE, LANES * (order + 64)) + _BATCH + LANES
    buffer = np.empty((PARTS + 1) * width + LANES)
    skip = -buffer.ctypes.data % VECTOR_BYTES // 8
    return buffer[skip : skip - LANES].reshape(-1, width)


@lru_cache(maxsize=8)
def legendre_integrals(order: int) -> np.ndarray:
    """Return (order + 1, order) Chebyshev coefficients of G_n, in x = 1 - 2 age.

    G_0 = P_1 / 2 and G_n = (P_(n+1) - P_(n-1)) / (2 sqrt(2n + 1)).
    """
    r = np.sqrt(2 * np.arange(order + 1) + 1)
    P = legendre_to_chebyshev(order + 1) / r
    P[1:] *= np.sqrt(2)
    G = P[:, 1:].copy()
    G[:, 1:] -= P[:, :-2]
    G[0] = 0.0  # jumps sum to zero, so constants do not count
    return G / (2 * r[:-1])


@lru_cache(maxsize=8)
def make_table(measure: str, order: int) -> np.ndarray:
    """Return the constants of a measure's sums."""
    if measure in ("legs", "legt"):  # a row for each vector of outputs
        G = np.pad(legendre_integrals(order), [(0, 1), (0, -order % LANES)])
        return np.ascontiguousarray(np.hsplit(G, G.shape[1] // LANES)).reshape(-1, len(G) * LANES)
    m = np.arange(order + 2.0)
    return np.array([-1 / (m + 1), (2 * m + 1) / (m + 1), m / (m + 1)])  # Laguerre's recurrence


@inner(forceinline=True)
def _pad(work: np.ndarray, n: int, n_terms: int) -> int:
    """Clear the sums, fill the last batch of points with zeros, and return the batches' vectors."""
    zero = full(work, 0)
    for m in range(n_terms + 1):
        store(work[PARTS], m, zero)
    for row in range(X, CURRENT + 1):
        for k in range(4):
            store(work[row, n:], k, zero)
    return -(-n // _BATCH) * 4


@inner(forceinline=True)
def _load_batch(row: np.ndarray, at: int) -> tuple:
    return load(row, at), load(row, at + 1), load(row, at + 2), load(row, at + 3)


@inner(forceinline=True)
def _accumulate(parts: np.ndarray, m: int, p: tuple) -> None:
    store(parts, m, load(parts, m) + ((p[0] + p[1]) + (p[2] + p[3])))


@inner(forceinline=True, fastmath={"reassoc"})
def _add_up_lanes(work: np.ndarray, n_terms: int) -> None:
    for m in range(n_terms + 1):
        total = 0.0
        for lane in range(LANES):
            total += work[PARTS, np.uintp(m * LANES + lane)]
        work[SUMS, m] = total


@inner()
def run_harmonics(work: np.ndarray, n: int, n_terms: int) -> None:
    """Run p[m + 1] = X p[m] - p[m - 1] from BEFORE and CURRENT at n points.

    Vector m of PARTS gets the sum of p[m] over the points in each lane.
    """
    for at in range(0, _pad(work, n, n_terms), 4):
        x = _load_batch(work[X], at)
        q, p = _load_batch(work[BEFORE], at), _load_batch(work[CURRENT], at)
        for m in range(0, n_terms, 2):
            _accumulate(work[PARTS], m, p)
            q = x[0] * p[0] - q[0], x[1] * p[1] - q[1], x[2] * p[2] - q[2], x[3] * p[3] - q[3]
            _accumulate(work[PARTS], m + 1, q)
            p = x[0] * q[0] - p[0], x[1] * q[1] - p[1], x[2] * q[2] - p[2], x[3] * q[3] - p[3]


@inner(forceinline=True)
def _sum_harmonics(work: np.ndarray, n: int, n_terms: int) -> None:
    run_harmonics(work, n, n_terms)
    _add_up_lanes(work, n_terms)


@inner()
def sum_chebyshev(
    work: np.ndarray, row: int, n: int, middle: float, slope: float, n_terms: int
) -> None:
    """Sum jump * T_m((age - middle) * slope), for n ages in `row` and jumps in the next."""
    for at in range(-(-n // LANES)):
        x, jump = (load(work[row], at) - middle) * slope, load(work[row + 1], at)
        store(work[X], at, x + x)
        store(work[BEFORE], at, x * jump)
        store(work[CURRENT], at, jump)
    _sum_harmonics(work, n, n_terms)


@inner()
def _add_legendre(table: np.ndarray, work: np.ndarray, row: int, n: int, out: np.ndarray) -> None:
    """Chebyshev's recurrence takes half the multiplications of Legendre's; `table` converts."""
    sum_chebyshev(work, row, n, 0.5, -2.0, len(out) + 1)
    for block in range(len(table)):
        even = odd = full(work, 0)
        for m in range(0, min((block + 1) * LANES, len(out)) + 1, 2):
            even = even + load(table[block], m) * work[SUMS, np.uintp(m)]
            odd = odd + load(table[block], m + 1) * work[SUMS, np.uintp(m + 1)]
        store(work[X], block, even + odd)
    for k in range(len(out)):
        out[k] += work[X, k]


@inner()
def _add_laguerre(table: np.ndarray, work: np.ndarray, row: int, n: int, out: np.ndarray) -> None:
    """G_n = exp(-age) (L_n - L_(n-1))."""
    for i in range(n):
        work[X, i], work[CURRENT, i] = work[row, i], work[row + 1, i] * np.exp(-work[row, i])
    _pad(work, n, len(out))
    for at in range(0, -(-n // LANES), 2):
        x0, x1, q0, q1 = load(work[X], at), load(work[X], at + 1), full(work, 0), full(work, 0)
        p0, p1 = load(work[CURRENT], at), load(work[CURRENT], at + 1)
        for m in range(len(out)):
            store(work[PARTS], m, load(work[PARTS], m) + ((p0 - q0) + (p1 - q1)))
            a, b, c = table[0, m], table[1, m], table[2, m]
            q0, p0, q1, p1 = p0, (x0 * a + b) * p0 - q0 * c, p1, (x1 * a + b) * p1 - q1 * c
    _add_up_lanes(work, len(out))
    for k in range(len(out)):
        out[k] += work[SUMS, k]


@inner()
def _add_chebyshev(work: np.ndarray, row: int, n: int, out: np.ndarray) -> None:
    """G_0 = -angle / pi and G_n = -sqrt(2) sin(n angle) / (n pi), at cos(angle) = 1 - 2 age."""
    for i in range(n):
        age, jump = work[row, i], work[row + 1, i]
        cosine, sine = 1 - 2 * age, 2 * np.sqrt(age * (1 - age))
        work[X, i], work[BEFORE, i], work[CURRENT, i] = 2 * cosine, 0.0, jump * sine
        out[0] -= jump * np.arctan2(sine, cosine) / np.pi
    _sum_harmonics(work, n, len(out) - 1)
    for k in range(1, len(out)):
        out[k] -= work[SUMS, k - 1] * np.sqrt(2) / (k * np.pi)


@inner()
def _add_fourier(work: np.ndarray, row: int, n: int, out: np.ndarray) -> None:
    """G_0 = -age; then -sin and -cos of 2 pi k age, over sqrt(2) pi k."""
    for i in range(n):
        age, jump = work[row, i], work[row + 1, i]
        work[X, i], work[BEFORE, i] = 2 * np.cos(2 * np.pi * age), 0.0
        work[CURRENT, i] = jump * np.sin(2 * np.pi * age)
        out[0] -= jump * age
    for first in range(1, 3):
        _sum_harmonics(work, n, len(out) // 2)
        for k, position in enumerate(range(first, len(out), 2)):
            out[position] -= work[SUMS, k] / (np.sqrt(2) * np.pi * (k + 1))
        for i in range(n):
            work[BEFORE, i], work[CURRENT, i] = work[row + 1, i], work[row + 1, i] * work[X, i] / 2


@inner()
def add_jumps(
    code: int, table: np.ndarray, work: np.ndarray, row: int, n: int, out: np.ndarray
) -> None:
    """Add the sum of jump * G(age), for n ages in `row` of `work` and jumps in the next."""
    if code == LAGT:
        _add_laguerre(table, work, row, n, out)
    elif code == CHEBT:
        _add_chebyshev(work, row, n, out)
    elif code == FOUT:
        _add_fourier(work, row, n, out)
    else:
        _add_legendre(table, work, row, n, out)
