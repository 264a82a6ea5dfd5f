"""Dask arrays, recognised and mapped over without importing Dask."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def is_dask_array(X: Any) -> bool:
    """Say whether `X` is a Dask array."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def map_cases(transform: Callable[[np.ndarray], Any], X: Any) -> Any:
    """Return a lazy array of `transform` applied to blocks of whole cases."""
    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    probe = np.asarray(transform(np.zeros((1, *X.shape[1:]), X.dtype)))
    blocks = X.map_blocks(
        _transform_block,
        transform,
        probe,
        chunks=(X.chunks[0], *probe.shape[1:]),
        drop_axis=range(probe.ndim, X.ndim),
        new_axis=range(X.ndim, probe.ndim),
        meta=probe[:0],
    )
    return blocks


def _transform_block(block: np.ndarray, transform: Callable[..., Any], probe: np.ndarray) -> Any:
    result = np.asarray(transform(block)) if len(block) else probe[:0]
    missing = probe.shape[-1] - result.shape[-1]  # sequences from a block of NaN-padded cases
    widths = [(0, 0)] * (result.ndim - 1) + [(0, missing)]
    return np.pad(result, widths, constant_values=np.nan) if missing else result
