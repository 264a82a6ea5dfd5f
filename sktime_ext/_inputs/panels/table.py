"""A long table's columns in their roles, and its rows at their places among the series."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from ..._numerics.blocks import LARGE_BLOCK
from ..arrays import as_array
from ..frames import as_frame, column_numbers, is_frame
from ..series.long_table import cell, number_rows
from ..series.readings import read_table
from ..time.timestamps import Times, read_times
from .axis import Axis


class Table(NamedTuple):
    """The keys and times of a long table."""

    frame: nw.DataFrame
    time: Any  # the name of the column
    times: Times
    series: np.ndarray  # (n_rows,), numbered in order of first appearance
    first_rows: np.ndarray  # (n_series,)
    keys: list[tuple[Any, ...]]  # of each series

    def name_series(self, index: int) -> str:
        """Return the words for a series in an error."""
        key = self.keys[index]
        return f"series {key if len(key) > 1 else key[0]!r}" if key else "the series"

    def name_row(self, row: Any) -> str:
        """Return the words for a row in an error."""
        time = cell(self.frame.get_column(self.time), row)
        return f"row {row} ({self.name_series(self.series[row])} at {time})"


class Placed(NamedTuple):
    """A table's rows on the axis of time."""

    table: Table
    numbers: np.ndarray  # (n_series,): among the series that a model knows, or -1
    offsets: np.ndarray  # (n_series,)
    positions: np.ndarray  # (n_rows,)
    covariates: np.ndarray  # (n_rows, n_covariates)
    covariate_names: list[Any]


def as_table(X: Any, needed: Sequence[Any], time: Any) -> tuple[nw.DataFrame, Any]:
    """Return X with the `needed` columns, and the name of its column of times.

    For `time` None that is the only column of datetimes, or else a pandas index of them.
    """
    if not (is_frame(X) or nw.dependencies.is_polars_lazyframe(X)):
        import pandas as pd

        X = X.to_frame() if hasattr(X, "to_frame") else pd.DataFrame(X).infer_objects()
    if nw.dependencies.is_pandas_dataframe(X) and time not in X:
        X, time = _find_pandas_time(X, needed, time)
    frame = read_table(X, [*needed, *([] if time is None else [time])])
    if time is None:
        found = [name for name, kind in frame.schema.items() if kind in (nw.Datetime, nw.Date)]
        found = [name for name in found or frame.columns if name not in needed]
        if len(found) != 1:
            raise ValueError(
                "X needs exactly one column of datetimes, or else time= to name its column of "
                f"times. That could be any of {found[:20]}."
            )
        time = found[0]
    return frame, time


def _find_pandas_time(X: Any, needed: Sequence[Any], time: Any) -> tuple[Any, Any]:
    """Look for times that only pandas has: periods, and an index. One without a name is "time"."""

    def with_times(kinds: Any) -> list[Any]:
        return [
            name
            for name, kind in kinds
            if name not in needed and (kind.kind == "M" or str(kind).startswith("period"))
        ]

    levels = [(name, X.index.get_level_values(k).dtype) for k, name in enumerate(X.index.names)]
    found = (with_times(X.dtypes.items()) if time is None else []) or with_times(levels)
    if found == [None] and time in (None, "time"):
        return X.rename_axis([name or "time" for name in X.index.names]), "time"
    return X, found[0] if time is None and len(found) == 1 else time


def read_keys_and_times(
    frame: nw.DataFrame, time: Any, keys: Sequence[Any], *, check: bool
) -> Table:
    """Number the series of a table, and refuse a row without a key or a time."""
    times = read_times(frame.get_column(time).to_native(), f"Column {time!r}", check=check)
    if times.missing.any():
        raise ValueError(f"Column {time!r} has no time at row {times.missing.argmax()}.")
    if not keys:
        return Table(frame, time, times, np.zeros(len(frame), np.int32), np.zeros(1, int), [()])
    columns = [frame.get_column(name) for name in keys]
    series, first_rows = number_rows(columns)
    if series.min() < 0:
        raise ValueError(f"Row {series.argmin()} has no {' or no '.join(map(repr, keys))}.")
    labels = list(zip(*(column[first_rows].to_list() for column in columns), strict=True))
    return Table(frame, time, times, series, first_rows, labels)


def place_rows(table: Table, axis: Axis, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each row, and the series' `offsets` with NaN filled in."""
    what = f"Column {table.time!r}"
    table.times.check_like(axis.kind, axis.zone, what)
    own = axis.offsets(axis.steps(table.times[table.first_rows]))
    offsets, positions = np.where(np.isnan(offsets), own, offsets), np.empty(len(table.times), int)
    for start in range(0, len(positions), LARGE_BLOCK):
        rows = slice(start, start + LARGE_BLOCK)
        steps = axis.steps(table.times[rows]) - offsets[table.series[rows]]
        positions[rows], is_off = axis.positions(steps)
        if is_off.any():
            raise ValueError(
                f"{what} is on no regular grid: {table.name_row(start + int(is_off.argmax()))} "
                f"lies between two steps of {axis.describe()}. Correct its time, or round all "
                "times to one step and sum or average the rows of each."
            )
    return positions, offsets


def read_target(y: Any, n_rows: int) -> np.ndarray:
    """Return y as float64, with NaN where it is missing."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_frame(y) and len((frame := as_frame(y, "y")).columns) == 1:
        y = frame.get_column(frame.columns[0]).to_native()
    is_series = nw.dependencies.is_into_series(y)
    values = (
        column_numbers(nw.from_native(y, series_only=True), "y") if is_series else as_array(y, "y")
    )
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"X has {n_rows} rows, but y has shape {values.shape}.")
    if np.isinf(values).any():
        raise ValueError(f"y is infinite at row {np.isinf(values).argmax()}.")
    return values.astype(np.float64, copy=False).ravel()
