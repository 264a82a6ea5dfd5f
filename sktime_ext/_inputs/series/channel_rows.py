"""Series seen as tables, with one row per time point and one column per channel."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..._numerics.blocks import SMALL_BLOCK
from ..frames import is_frame
from .cases import Cases
from .packed import group_cases


def case_tables(
    cases: Cases, weights: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield tables that cover the cases' time points, with the weight of each row's case."""
    sizes = cases.lengths * cases.n_channels
    # Each table's moments are merged with the others', at a cost that grows as channels squared.
    for group in group_cases(sizes, 4 * max(SMALL_BLOCK, cases.n_channels**2)):
        repeated = None if weights is None else np.repeat(weights[group], cases.lengths[group])
        yield _table(cases, group), repeated


def map_channels(function: Callable[[np.ndarray], np.ndarray], cases: Cases, X: Any) -> Any:
    """Apply a function of rows to each time point of `cases`, which were read from `X`."""
    groups = group_cases(cases.lengths * cases.n_channels)
    results = ((group, function(_table(cases, group)).T) for group in groups)
    if cases.container != "list":
        out = _as_array(results, cases)
        return out[:, 0] if cases.container == "table" else out
    views = []
    for group, result in results:
        views += _split(result.astype(cases.dtype, copy=False), cases.lengths[group])
    if isinstance(X, list | tuple) and not is_frame(X[0]) and np.ndim(X[0]) == 1:
        return [case[0] for case in views]
    return views


def _split(result: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return [result[:, start:stop] for start, stop in pairwise([0, *lengths.cumsum().tolist()])]


def _as_array(results: Iterator[tuple[slice, np.ndarray]], cases: Cases) -> np.ndarray:
    """Return each group's (n_channels, n_samples) result in one NaN-padded 3D array."""
    out: Any = None
    for group, result in results:
        out = np.empty((len(cases), len(result), cases.width), cases.dtype) if out is None else out
        lengths = cases.lengths[group]
        if isinstance(cases.data, np.ndarray):
            out[group, :, : lengths[0]] = result.reshape(len(result), -1, lengths[0]).swapaxes(0, 1)
            out[group, :, lengths[0] :] = np.nan
            continue
        for case, values in zip(out[group], _split(result, lengths), strict=True):
            case[:, : values.shape[1]], case[:, values.shape[1] :] = values, np.nan
    return out


def _table(cases: Cases, group: slice) -> np.ndarray:
    data = cases.data[group]
    if isinstance(data, np.ndarray):
        return data.swapaxes(0, 1).reshape(cases.n_channels, -1).T
    return data[0].T if len(data) == 1 else np.concatenate(data, axis=1).T
