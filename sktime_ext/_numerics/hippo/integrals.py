"""Sums of jump * G_n(age) over many points, G_n being the integral of a weighted basis function.

Each G_n follows from a three-term recurrence, which runs on all points at once.
"""

from functools import lru_cache

import numpy as np

from ..fft import inner
from .measures import MEASURES

LEGS, LEGT, LAGT, CHEBT, FOUT = range(len(MEASURES))
TILE = 1024  # points in the first-level cache at a time
_LANES = 16  # points are padded to a multiple of this, so that no scalar loop is left over

# The rows of the recurrence table, and of the scratch space.
SLOPE, OFFSET, SCALE, TWOS, ZEROS = range(5)
AGE, JUMP, X, BEFORE, CURRENT, SUMS, NODE_AGE, NODE_JUMP = range(8)


def scratch(order: int) -> np.ndarray:
    """Return the space that the sums work in."""
    return np.empty((8, max(TILE, order) + 2 * _LANES))


@lru_cache(maxsize=32)
def recurrence(measure: str, order: int) -> np.ndarray:
    """Tabulate p[m + 1] = (slope * x + offset) * p[m] - p[m - 1], for P_m or L_m over a scale.

    The scale saves a multiplication. The last two rows are the recurrence of sines and cosines.
    """
    m = np.arange(order + 32.0)
    scale = np.ones(len(m) + 1)
    for k in range(1, len(m)):
        scale[k + 1] = scale[k - 1] * k / (k + 1)
    ratio = scale[:-1] / scale[1:] / (m + 1)
    slope, offset = (-1, 2 * m + 1) if measure == "lagt" else (2 * m + 1, 0)
    return np.array([slope * ratio, offset * ratio, scale[:-1], 0 * m + 2, 0 * m])


@inner(fastmath={"contract", "reassoc", "nsz"})
def sum_recurrence(table: np.ndarray, row: int, work: np.ndarray, n: int, n_terms: int) -> None:
    """Run the recurrence in `row` from BEFORE and CURRENT at n points; sum each term over them."""
    x, before, current, sums = work[X], work[BEFORE], work[CURRENT], work[SUMS]
    a, b = table[row], table[row + 1]
    padded = -(-n // _LANES) * _LANES
    for i in range(n, padded):
        x[i] = before[i] = current[i] = 0.0
    for m in range(0, n_terms, 4):  # four terms a pass, or loads and stores would set the pace
        a0, a1, a2, a3 = a[m], a[m + 1], a[m + 2], a[m + 3]
        b0, b1, b2, b3 = b[m], b[m + 1], b[m + 2], b[m + 3]
        s0 = s1 = s2 = s3 = 0.0
        for i in range(padded):
            p0 = current[i]
            p1 = (a0 * x[i] + b0) * p0 - before[i]
            p2 = (a1 * x[i] + b1) * p1 - p0
            p3 = (a2 * x[i] + b2) * p2 - p1
            current[i] = (a3 * x[i] + b3) * p3 - p2
            before[i] = p3
            s0 += p0
            s1 += p1
            s2 += p2
            s3 += p3
        sums[m], sums[m + 1], sums[m + 2], sums[m + 3] = s0, s1, s2, s3


@inner()
def _add_legendre(
    table: np.ndarray, work: np.ndarray, age: np.ndarray, jump: np.ndarray, out: np.ndarray
) -> None:
    """G_n = (P_(n+1) - P_(n-1)) / (2 sqrt(2n + 1)), at x = 1 - 2 age."""
    for i in range(len(age)):
        work[X, i], work[BEFORE, i], work[CURRENT, i] = 1 - 2 * age[i], 0.0, jump[i]
    sum_recurrence(table, np.int64(SLOPE), work, len(age), len(out) + 1)
    sums, scale = work[SUMS], table[SCALE]
    out[0] += sums[1] / 2
    for n in range(len(out) - 1):
        out[n + 1] += (sums[n + 2] * scale[n + 2] - sums[n] * scale[n]) / (2 * np.sqrt(2 * n + 3))


@inner()
def _add_laguerre(
    table: np.ndarray, work: np.ndarray, age: np.ndarray, jump: np.ndarray, out: np.ndarray
) -> None:
    """G_n = exp(-age) (L_n - L_(n-1))."""
    for i in range(len(age)):
        work[X, i], work[BEFORE, i], work[CURRENT, i] = age[i], 0.0, jump[i] * np.exp(-age[i])
    sum_recurrence(table, np.int64(SLOPE), work, len(age), len(out))
    sums, scale = work[SUMS], table[SCALE]
    out[0] += sums[0]
    for n in range(len(out) - 1):
        out[n + 1] += sums[n + 1] * scale[n + 1] - sums[n] * scale[n]


@inner()
def _add_chebyshev(
    table: np.ndarray, work: np.ndarray, age: np.ndarray, jump: np.ndarray, out: np.ndarray
) -> None:
    """G_0 = -angle / pi and G_n = -sqrt(2) sin(n angle) / (n pi), at cos(angle) = 1 - 2 age."""
    for i in range(len(age)):
        cosine, sine = 1 - 2 * age[i], 2 * np.sqrt(age[i] * (1 - age[i]))
        work[X, i], work[BEFORE, i], work[CURRENT, i] = cosine, 0.0, jump[i] * sine
        out[0] -= jump[i] * np.arctan2(sine, cosine) / np.pi
    sum_recurrence(table, np.int64(TWOS), work, len(age), len(out) - 1)
    for n in range(1, len(out)):
        out[n] -= work[SUMS, n - 1] * np.sqrt(2) / (n * np.pi)


@inner()
def _add_fourier(
    table: np.ndarray, work: np.ndarray, age: np.ndarray, jump: np.ndarray, out: np.ndarray
) -> None:
    """G_0 = -age; then -sin and -cos of 2 pi k age, over sqrt(2) pi k."""
    for i in range(len(age)):
        work[X, i], work[BEFORE, i] = np.cos(2 * np.pi * age[i]), 0.0
        work[CURRENT, i] = jump[i] * np.sin(2 * np.pi * age[i])
        out[0] -= jump[i] * age[i]
    for first in range(1, 3):
        sum_recurrence(table, np.int64(TWOS), work, len(age), len(out) // 2)
        for k, n in enumerate(range(first, len(out), 2)):
            out[n] -= work[SUMS, k] / (np.sqrt(2) * np.pi * (k + 1))
        for i in range(len(age)):
            work[BEFORE, i], work[CURRENT, i] = jump[i], jump[i] * work[X, i]


@inner()
def add_jumps(
    code: int, table: np.ndarray, work: np.ndarray, row: int, n: int, out: np.ndarray
) -> None:
    """Add the sum of jump * G(age), for n ages in `row` of `work` and jumps in the next."""
    age, jump = work[row, :n], work[row + 1, :n]
    if code == LAGT:
        _add_laguerre(table, work, age, jump, out)
    elif code == CHEBT:
        _add_chebyshev(table, work, age, jump, out)
    elif code == FOUT:
        _add_fourier(table, work, age, jump, out)
    else:
        _add_legendre(table, work, age, jump, out)
