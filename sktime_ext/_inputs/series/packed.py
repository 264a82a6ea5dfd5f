"""Cases laid end to end in blocks, so that one kernel call serves many short series."""

from itertools import pairwise

import numpy as np

from ..._numerics.blocks import SMALL_BLOCK
from .cases import Cases, Series


def group_cases(sizes: np.ndarray, block: int = SMALL_BLOCK) -> list[slice]:
    """Cut the cases into runs of about `block` in size; a larger case has a run to itself."""
    if len(sizes) == 1 or sizes.sum() <= block:
        return [slice(0, len(sizes))]
    ends, large = np.cumsum(sizes) // block, sizes > block
    cuts = np.flatnonzero((ends[1:] != ends[:-1]) | large[:-1]) + 1
    return [slice(*pair) for pair in pairwise([0, *cuts.tolist(), len(sizes)])]


def pack(cases: Cases, group: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return a float64 copy of a run of cases as (n_channels, n_samples), and their bounds."""
    return pack_series(cases.data[group])


def pack_series(data: Series) -> tuple[np.ndarray, np.ndarray]:
    """The same for a 3D array, or a list of (n_channels, n_timepoints) arrays."""
    if isinstance(data, np.ndarray):
        values = np.array(data.swapaxes(0, 1), np.float64, order="C").reshape(data.shape[1], -1)
        return values, np.arange(len(data) + 1) * data.shape[2]
    bounds = np.cumsum([0, *(case.shape[1] for case in data)])
    return np.concatenate(data, axis=1, out=np.empty((len(data[0]), bounds[-1]))), bounds
