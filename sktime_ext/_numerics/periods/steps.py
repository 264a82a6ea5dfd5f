"""Levels that jump from one row to the next and stay, which a smooth level cannot follow."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

ROWS = 7  # on each side of a step. Their median ignores a spike of three, and a weekly cycle.
_MOST_STEPS = 8  # more are a pattern, and no single changes
_THRESHOLD = 6.0  # standard errors, which noise with a heavy tail seldom reaches


class Steps(NamedTuple):
    """Where a level jumps, and by how much."""

    knots: np.ndarray  # for each step, the last time before it and the first after it
    values: np.ndarray  # the sum of the steps so far, at each knot

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return that sum."""
        return np.interp(times, *self) if len(self.knots) else np.zeros(len(times))


def running_median(values: np.ndarray) -> np.ndarray:
    """Return the median of the `ROWS` around each value."""
    return median_filter(values, ROWS, mode="mirror")


def find_steps(times: np.ndarray, values: np.ndarray, year: float) -> Steps:
    """Return the steps of values without cycles, at sorted times.

    A step is twice as high as any other change, and does not recur after a `year`.
    """
    rows = np.arange(0)
    if len(values) >= 4 * ROWS:
        medians, half = running_median(values), ROWS // 2
        changes = medians[ROWS + half : -half] - medians[half : -ROWS - half]
        changes -= np.median(changes)  # a steady slope
        # The medians are level across a step's middle, and the single change places it.
        sizes = abs(changes + np.diff(medians)[ROWS - 1 : 1 - ROWS] / 2)
        peaks = np.flatnonzero(sizes == maximum_filter1d(sizes, 2 * ROWS - 1))
        peaks = peaks[np.argsort(-abs(changes[peaks]))][: _MOST_STEPS + 1]
        heights = np.r_[abs(changes[peaks]), 0]
        least = _THRESHOLD * np.quantile(abs(changes), 0.68) + 1e-6 * np.ptp(values)
        stands_out = ((heights[:-1] > 2 * heights[1:]) & (heights[:-1] > least))[:_MOST_STEPS]
        peaks = peaks[: stands_out.nonzero()[0].max(initial=-1) + 1]
        years = abs(times[peaks + ROWS, None] - times[peaks + ROWS]) / year
        recurs = (years > 0.5) & (abs(years - years.round()) < 1 / 52)
        recurs &= changes[peaks, None] * changes[peaks] > 0
        rows = np.sort(peaks[~recurs.any(axis=1)]) + ROWS
    edges, reach = np.r_[0, rows, len(values)], 3 * ROWS
    jumps = [
        np.median(values[row:end][:reach]) - np.median(values[start:row][-reach:])
        for start, row, end in zip(edges, rows, edges[2:], strict=False)
    ]
    knots = np.column_stack([times[rows - 1], times[rows]]).ravel()
    return Steps(knots, np.cumsum([0.0, *jumps]).repeat(2)[1:-1])
