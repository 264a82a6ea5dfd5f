"""Legendre coefficients of a signal that is constant within equal cells."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre


@cache
def cell_weights(n_cells: int, order: int) -> np.ndarray:
    """Return the (order, n_cells) matrix that takes the cells' values to their coefficients.

    Over a sliding window these are the HiPPO-LegT state, and over a whole case the LegS state.
    """
    edges = np.linspace(-1, 1, n_cells + 1)
    antiderivatives = legendre.legval(edges, legendre.legint(np.eye(order)))
    return np.diff(antiderivatives) * np.sqrt(2 * np.arange(order) + 1)[:, None] / 2
