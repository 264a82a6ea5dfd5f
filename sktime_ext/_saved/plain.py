"""Parameter values in forms that every way of saving can load again."""

import datetime as dt
from typing import Any

import numpy as np


def plain_durations(value: Any) -> Any:
    """Return a length of time, or a collection of them, without pandas or polars objects.

    skops saves pandas' Timedelta, Series and Index, but cannot load them.
    """
    if isinstance(value, dt.timedelta):
        return value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value
    if isinstance(value, tuple):
        return tuple(map(plain_durations, value))
    if isinstance(value, list) or (hasattr(value, "__array__") and np.ndim(value) == 1):
        return [plain_durations(item) for item in value]
    return value
