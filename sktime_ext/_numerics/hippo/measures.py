"""The five measures: their bases and their differential equations.

A point of the past is given by its age: the time since then, over the window (for ``legs``, over
the whole history).
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, laguerre, legendre

MEASURES = ("legs", "legt", "lagt", "chebt", "fout")
WINDOWED = ("legt", "chebt", "fout")
# The share of a step that each rule takes implicitly.
IMPLICIT_SHARE = {"euler": 0.0, "bilinear": 0.5, "backward_euler": 1.0}
DISCRETIZATIONS = ("exact", "zoh", *IMPLICIT_SHARE)
# exp(-age) * L_n(age) is at most exp(-age / 2), which is lost in rounding from here on.
LAGUERRE_HORIZON = 80.0


class Settings(NamedTuple):
    """What defines a memory."""

    measure: str
    order: int
    window: float
    discretization: str

    @property
    def is_exact(self) -> bool:
        """Whether the result is the projection, which solves the equations of legs and lagt."""
        solved = self.discretization == "zoh" and self.measure not in WINDOWED
        return solved or self.discretization == "exact"

    @property
    def reach(self) -> float:
        """How far into the past a sample still counts."""
        if self.measure == "legs" or not self.is_exact:
            return np.inf
        return self.window * (LAGUERRE_HORIZON if self.measure == "lagt" else 1.0)


def basis(measure: str, order: int, age: np.ndarray) -> np.ndarray:
    """Return the orthonormal functions at each age, as (n_ages, order)."""
    n = np.arange(order)
    if measure == "lagt":
        return laguerre.lagvander(age, order - 1)
    if measure in ("legs", "legt"):
        return legendre.legvander(1 - 2 * age, order - 1) * np.sqrt(2 * n + 1)
    norm = np.where(n == 0, 1.0, np.sqrt(2))
    if measure == "chebt":
        return chebyshev.chebvander(1 - 2 * age, order - 1) * norm
    phase = np.outer(1 - age, _fourier_frequencies(order))
    return np.where((n % 2 == 1) | (n == 0), np.cos(phase), np.sin(phase)) * norm


def transition(measure: str, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return A and B of c' = A c + B f, with time in windows (for legs, in log time).

    Always B = -A[:, 0]: a constant f holds the state at (f, 0, 0, ...).
    """
    n = np.arange(order)
    r = np.sqrt(2 * n + 1)
    if measure == "legs":
        A = -np.tril(np.outer(r, r), -1) - np.diag(n + 1.0)
    elif measure == "legt":
        A = -np.outer(r, r) * (-1.0) ** np.maximum(n - n[:, None], 0)
    elif measure == "lagt":
        A = -np.tri(order)
    elif measure == "chebt":
        change = legendre_to_chebyshev(order)
        A = change @ transition("legt", order)[0] @ np.linalg.inv(change)
    else:
        A = _fourier_transition(order)
    return A, -A[:, 0]


def legendre_to_chebyshev(order: int) -> np.ndarray:
    """Return the matrix that takes a polynomial's legt coefficients to its chebt coefficients."""
    age = (1 - chebyshev.chebpts1(order)) / 2
    return np.triu(basis("chebt", order, age).T @ basis("legt", order, age) / order)


def _fourier_frequencies(order: int) -> np.ndarray:
    return 2 * np.pi * (np.arange(1, order + 1) // 2)


def _fourier_transition(order: int) -> np.ndarray:
    # At the window's ends a Fourier series gives the mean of the entering and the leaving value,
    # so the leaving one is taken to be 2 * ends @ c - f.
    ends = basis("fout", order, np.ones(1))[0]
    A = -2 * np.outer(ends, ends)
    frequency = _fourier_frequencies(order)
    cosines = np.arange(1, order - 1, 2)
    A[cosines, cosines + 1] += frequency[cosines]
    A[cosines + 1, cosines] -= frequency[cosines]
    if order % 2 == 0:
        # The last cosine has no sine to turn into, and would pass for a second mean. So it fades
        # at its own frequency, and is left out of the leaving value.
        A[:, -1] = 0.0
        A[-1, -1] = -frequency[-1]
    return A
