"""Numbers in any array type, as a numpy array."""

from typing import Any

import numpy as np


def as_array(values: Any, what: str = "X") -> np.ndarray:
    """Return real numbers as an array, with no copy where numpy can read them in place.

    Masked and null values become NaN. Errors call the values `what`.
    """
    values = without_torch(values)
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(result_dtype(values.dtype)), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = _from_objects(array)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} has type {array.dtype}.")
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{what} must hold numbers; got type {array.dtype}.")
    return array


def without_torch(values: Any) -> Any:
    """Return a tensor of any device as an array, and anything else as it is."""
    if not is_tensor(values):
        return values
    values = values.detach().cpu()
    return (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy()


def result_dtype(dtype: np.dtype) -> np.dtype:
    """Return float32 for floats that fit it, and float64 for all else."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def is_tensor(values: Any) -> bool:
    """Say whether `values` is a torch tensor, without importing torch."""
    return hasattr(type(values), "detach")


def is_plain_table(X: Any) -> bool:
    """Say whether `X` is a 2D numpy array of numbers, which needs no conversion."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _from_objects(array: np.ndarray) -> np.ndarray:
    try:
        return array.astype(np.float64)
    except TypeError:  # numpy reads None as NaN, but not pandas' NA
        import pandas as pd

        return np.where(pd.isna(array), np.nan, array).astype(np.float64)


def read_levels(q: Any) -> np.ndarray:
    """Return the levels of quantiles as a 1D array."""
    levels = np.atleast_1d(np.asarray(without_torch(q), float))
    if levels.ndim != 1 or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"q must be levels strictly between 0 and 1; got {q!r}.")
    return levels
