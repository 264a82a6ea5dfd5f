"""The targets that the time encoder learns from, and the outliers among them and their times."""

from numbers import Number
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..._numerics.cleaning.outliers import fences, find_outliers
from ..._numerics.periods.calendar import DAY
from ..._numerics.periods.days import is_special
from ..._numerics.periods.steps import running_median
from ..arrays import without_torch
from ..labels import MOST_CLASSES
from .timestamps import Times, missing_objects

_MOST_SERIES = 8  # the principal components of all outputs that the search looks at


def read_time_targets(y: Any, n_rows: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each output as float64 or as text, and the mask of the rows where all are known."""
    y = y.toarray() if issparse(y) else np.asarray(without_torch(y))
    if y.ndim not in (1, 2) or len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has shape {y.shape}.")
    columns = y.reshape(n_rows, -1).T
    if y.dtype == object:
        known = ~np.any([missing_objects(column) for column in columns], axis=0)
    else:
        known = (columns == columns).all(axis=0)
    if not known.any():
        raise ValueError("y has no value that is not missing.")
    return [_as_values(np.where(known, c, c[known.argmax()])) for c in columns], known


def _as_values(column: np.ndarray) -> np.ndarray:
    is_text = column.dtype.kind in "USTO" and not isinstance(column[0], Number | np.bool_)
    values = column.astype(str if is_text else np.float64)
    if not is_text and np.isinf(values).any():
        raise ValueError("y contains infinity.")
    return values


def outlying_rows(
    times: Times, outputs: list[np.ndarray], holidays: list[np.ndarray]
) -> np.ndarray:
    """Mark the rows whose time or target is far from all others, with nothing to explain it.

    A target is explained by a like one in the next row, by a holiday, or by the same day of the
    other years.
    """
    is_ignored = find_outliers(times.values)
    for output in (each for each in outputs if each.dtype.kind == "f"):
        low, high = fences(output)
        for is_far in filter(np.any, [output < low, output > high]):
            order = np.argsort(times.values, kind="stable")
            padded = np.r_[False, is_far[order], False]
            is_explained = (padded[:-2] | padded[2:])[np.argsort(order)]
            if times.kind == "datetime":
                days = (times.wall_clock(times.zone).since() // DAY).astype(np.int64)
                is_explained |= is_special(days, is_far, holidays)
            is_ignored |= is_far & ~is_explained
    return is_ignored


def target_series(times: Times, outputs: list[np.ndarray]) -> np.ndarray:
    """Return the outputs as a few centered series, (n_series, n_rows). Text becomes indicators."""
    series = np.vstack([_as_series(times, output) for output in outputs])
    if len(series) > _MOST_SERIES:
        series = np.linalg.eigh(series @ series.T)[1][:, -_MOST_SERIES:].T @ series
    return series


def _as_series(times: Times, values: np.ndarray) -> np.ndarray:
    """Return one output as rows whose variances sum to 1, or to 0 if it is constant."""
    if values.dtype.kind == "U":
        classes, counts = np.unique(values, return_counts=True)
        rows = (values == classes[np.argsort(-counts)[:MOST_CLASSES], None]).astype(float)
    else:
        low, high = fences(values)
        if low > -np.inf or high < np.inf:
            # Short bursts saturate, or they would hide the periods. Lasting levels do not.
            order = np.argsort(times.values, kind="stable")
            levels = running_median(values[order])[np.argsort(order)]
            values = values.clip(np.minimum(low, levels), np.maximum(high, levels))
        rows = (values - values.min())[None] / (np.ptp(values) or 1)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / (np.sqrt(rows.var(axis=1).sum()) or 1)
