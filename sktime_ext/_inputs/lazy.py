"""Dask arrays, mapped and reduced over blocks of whole cases. Dask is imported only for one."""

import math
import sys
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np


class StandIn(np.ndarray):
    """Made-up values, whose level and layout say nothing about the user's data."""


def is_dask_array(X: Any) -> bool:
    """Say whether `X` is a Dask array."""
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


def stand_in(X: Any) -> np.ndarray:
    """Return one made-up case of the shape and type of X's, so that nothing is computed.

    Its values rise along the last axis, as a channel of timestamps must.
    """
    shape = (1, *X.shape[1:])
    if any(map(math.isnan, shape)):
        raise ValueError("The size of a case in X is unknown. Call X.compute_chunk_sizes() first.")
    return np.broadcast_to(np.arange(shape[-1]).astype(X.dtype), shape).view(StandIn)


def map_cases(transform: Callable[[np.ndarray], Any], X: Any, case: Any = None) -> Any:
    """Return a lazy array of `transform` applied to blocks of whole cases.

    The result's shape and type are those for `case`, by default a `stand_in`.
    """
    from dask import delayed

    probe = np.asarray(transform(stand_in(X) if case is None else case))
    X = _whole_cases(X, probe.nbytes)
    return X.map_blocks(
        _transform_block,
        # One node that is sent to each worker once, and that a later fit cannot change.
        delayed(deepcopy(transform), traverse=False),
        probe.shape[1:],
        probe.dtype,
        chunks=(X.chunks[0], *probe.shape[1:]),
        drop_axis=range(probe.ndim, X.ndim),
        new_axis=range(X.ndim, probe.ndim),
        meta=probe[:0],
    )


def reduce_cases(
    measure: Callable[[np.ndarray, Any], Any], merge: Callable[..., Any], X: Any, weights: Any
) -> Any:
    """Compute ``measure(block, its weights)`` for each block, and merge the results in pairs.

    An empty block gives None. Only the last result leaves the workers.
    """
    import dask.array as da
    from dask import delayed

    X = _whole_cases(X, 0)
    blocks = X.to_delayed().ravel()
    shares = [weights] * len(blocks)
    if np.ndim(weights):
        weights = da.asarray(weights)
        if math.isnan(X.shape[0] + weights.size):
            raise ValueError("With sample_weight, call compute_chunk_sizes() on it and X first.")
        if weights.shape != X.shape[:1]:
            raise ValueError(f"sample_weight has shape {weights.shape}; expected {X.shape[:1]}.")
        shares = weights.rechunk(X.chunks[:1]).to_delayed()
    level = [delayed(_measure_block)(measure, *pair) for pair in zip(blocks, shares, strict=True)]
    while len(level) > 1:
        merged = [delayed(merge)(a, b) for a, b in zip(level[::2], level[1::2], strict=False)]
        level = merged + level[2 * len(merged) :]
    return level[0].compute()


def _whole_cases(X: Any, result_bytes: int) -> Any:
    """Return X in blocks of whole cases, cut where a block would grow past Dask's chunk size."""
    from dask import config
    from dask.utils import parse_bytes

    chunks: dict[int, Any] = dict.fromkeys(range(1, X.ndim), -1)
    case_bytes = math.prod(X.shape[1:]) * X.dtype.itemsize
    grows = result_bytes > case_bytes or math.prod(X.numblocks[1:]) > 1
    if grows and not math.isnan(X.shape[0]):
        most = max(1, parse_bytes(config.get("array.chunk-size")) // max(case_bytes, result_bytes))
        sizes = (min(most, n - start) for n in X.chunks[0] for start in range(0, n, most))
        chunks[0] = tuple(sizes) or (0,)
    return X.rechunk(chunks)


def _measure_block(measure: Callable[..., Any], block: np.ndarray, weights: Any) -> Any:
    return measure(block, weights) if len(block) else None


def _transform_block(
    block: np.ndarray, transform: Callable[..., Any], shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    if len(block) == 0:
        return np.empty((0, *shape), dtype)
    try:
        result = np.asarray(transform(block))
    except ValueError as error:
        error.add_note("Cases and rows are counted from the start of one block of the Dask array.")
        raise
    missing = shape[-1] - result.shape[-1]  # sequences from a block of NaN-padded cases
    widths = [(0, 0)] * (result.ndim - 1) + [(0, missing)]
    return np.pad(result, widths, constant_values=np.nan) if missing else result
