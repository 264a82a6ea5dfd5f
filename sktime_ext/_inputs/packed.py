"""Cases laid end to end in blocks, so that one kernel call serves many short series."""

from itertools import pairwise

import numpy as np

from .cases import Cases

BLOCK_SAMPLES = 2**17


def group_cases(sizes: np.ndarray, block: int = BLOCK_SAMPLES) -> list[slice]:
    """Cut the cases into runs of about `block` in size; a larger case has a run to itself."""
    if len(sizes) == 1:
        return [slice(0, 1)]
    ends, large = np.cumsum(sizes) // block, sizes > block
    cuts = np.flatnonzero((ends[1:] != ends[:-1]) | large[:-1]) + 1
    return [slice(*pair) for pair in pairwise([0, *cuts.tolist(), len(sizes)])]


def pack(cases: Cases, group: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return a float64 copy of a run of cases as (n_channels, n_samples), and their bounds."""
    data = cases.data[group]
    bounds = np.concatenate([[0], np.cumsum(cases.lengths[group])])
    values = np.empty((cases.n_channels, bounds[-1]))
    if isinstance(data, np.ndarray):
        values.reshape(len(values), len(data), -1)[:] = data.swapaxes(0, 1)
    else:
        np.concatenate(data, axis=1, out=values)
    return values, bounds
