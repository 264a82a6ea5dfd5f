"""Columns of any distribution turned into their ranks among the training cases."""

from typing import NamedTuple

import numpy as np

from ..cleaning.readings import RESOLUTION
from ..kernels import kernel

# The ranks are interpolated between the ends of this many ranges of equal share.
_N_RANGES = 16


class Ranks(NamedTuple):
    """The distribution of each column."""

    quantiles: np.ndarray  # (n_columns, n_ranges + 1)
    resolution: float = RESOLUTION

    @property
    def medians(self) -> np.ndarray:
        return self.quantiles[:, self.quantiles.shape[1] // 2]


def fit_ranks(table: np.ndarray) -> Ranks:
    """Return evenly spaced quantiles of the columns, without their NaN."""
    counts = (~np.isnan(table)).sum(axis=0)
    places = np.linspace(0, 1, _N_RANGES + 1)[:, None] * np.maximum(counts - 1, 0)
    ordered = np.sort(table, axis=0)  # NaN goes last
    quantiles = np.take_along_axis(ordered, np.round(places).astype(np.int64), axis=0)
    return Ranks(np.ascontiguousarray(np.nan_to_num(quantiles).T))


@kernel
def rank_features(table: np.ndarray, quantiles: np.ndarray, resolution: float) -> np.ndarray:
    """Return two columns for each: its rank from -1 to 1, and the square of that.

    With the square, a linear model can tell that both extremes mean the same, as with a fever and
    with hypothermia.
    """
    n_columns, n_ranges = len(quantiles), quantiles.shape[1] - 1
    out = np.zeros((len(table), 2 * n_columns), np.float32)
    for row in range(len(table)):
        for column in range(n_columns):
            ends = quantiles[column]
            if ends[-1] - ends[0] <= resolution:
                continue
            ranges_below = 0.0
            for k in range(n_ranges):
                width = max(ends[k + 1] - ends[k], resolution)
                ranges_below += min(max((table[row, column] - ends[k]) / width, 0.0), 1.0)
            rank = 2 * ranges_below / n_ranges - 1
            out[row, 2 * column], out[row, 2 * column + 1] = rank, rank**2
    return out
