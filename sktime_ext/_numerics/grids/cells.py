"""Single passes over the rows of a long table, which may be in any order.

Row i belongs to case ``cases[i]``. The cells of all cases lie end to end, and a row whose case or
cell is negative is skipped.
"""

import numpy as np

from ..kernels import kernel


@kernel
def is_on_grid(cases: np.ndarray, times: np.ndarray, step: float) -> bool:
    """Say whether the cases follow one another, each with its times exactly `step` apart."""
    for row in range(1, len(cases)):
        if cases[row] == cases[row - 1]:
            if times[row] - times[row - 1] != step:
                return False
        elif cases[row] < cases[row - 1]:
            return False
    return cases[0] >= 0


@kernel
def copy_finite(values: np.ndarray, out: np.ndarray) -> int:
    """Do what `average_cells` does, for rows that are their own cells."""
    any_infinite = False
    for row in range(len(values)):
        out[row] = values[row]
        any_infinite |= abs(values[row]) == np.inf
    if any_infinite:
        for row in range(len(values)):
            if np.isinf(values[row]):
                return row
    return -1


@kernel
def time_ranges(cases: np.ndarray, times: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
    """Lower `first` and raise `last` to each case's earliest and latest time."""
    for row in range(len(cases)):
        case = cases[row]
        if case >= 0:
            if times[row] < first[case]:
                first[case] = times[row]
            if times[row] > last[case]:
                last[case] = times[row]


@kernel
def place_rows(
    cases: np.ndarray,
    times: np.ndarray,
    first: np.ndarray,
    bounds: np.ndarray,
    step: float,
    slack: float,
    jitter: float,
    cells: np.ndarray,
) -> tuple[int, int]:
    """Put each row in cell ``floor(position + slack)`` of its case; the position is in steps.

    Returns how many rows are further than `jitter` from the start of their cell, and the first.
    """
    n_off = first_off = 0
    for row in range(len(cases)):
        case = cases[row]
        if case < 0:
            cells[row] = -1
            continue
        position = (times[row] - first[case]) / step
        cell = np.int64(position + slack)
        cells[row] = min(bounds[case] + cell, bounds[case + 1] - 1)
        if abs(position - cell) > jitter:
            n_off, first_off = n_off + 1, first_off if n_off else row
    return n_off, first_off


@kernel
def rank_rows(groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return how many earlier rows are in each row's group."""
    seen, ranks = np.zeros(n_groups, np.int64), np.zeros(len(groups), np.int64)
    for row in range(len(groups)):
        if groups[row] >= 0:
            ranks[row] = seen[groups[row]]
            seen[groups[row]] += 1
    return ranks


@kernel
def average_cells(
    cells: np.ndarray, values: np.ndarray, means: np.ndarray, repeats: np.ndarray
) -> int:
    """Write each cell's mean value, or NaN, to `means`. `repeats` is scratch space, all 0.

    Returns the first row that holds infinity, or -1.
    """
    means[:] = np.nan
    for row in range(len(cells)):
        cell, value = cells[row], values[row]
        if cell < 0 or np.isnan(value):
            continue
        if np.isinf(value):
            return row
        if np.isnan(means[cell]):
            means[cell] = value
        else:  # only here is `repeats` touched, so it mostly takes no memory
            repeats[cell] += 1
            count = repeats[cell] + 1.0
            means[cell] += value / count - means[cell] / count
    return -1


@kernel
def commonest_labels(codes: np.ndarray, n_labels: int, length: int, step: int) -> np.ndarray:
    """Return the commonest code in each window, the least of them in a tie."""
    winners = np.empty(max(0, (len(codes) - length) // step + 1), np.int64)
    counts, low, high = np.zeros(n_labels, np.int64), 0, 0  # of codes[low:high]
    for window in range(len(winners)):
        start = window * step
        for point in range(high, start + length):
            counts[codes[point]] += 1
        for point in range(low, start):
            counts[codes[point]] -= 1
        low, high = start, start + length
        winners[window] = counts.argmax()
    return winners
