"""The numbers of a long table, and their means on a time grid."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from ..._base import check_output_size
from ..._numerics.grids.cells import average_cells, copy_finite, rank_rows
from ..arrays import result_dtype
from ..frames import as_frame, column_numbers, is_frame
from ..time.timestamps import Times, read_times
from .long_table import check_spelling, number_rows
from .time_grid import Grid, Layout


class Readings(NamedTuple):
    """The numbers of a long table."""

    names: list[Any]  # of the channels
    columns: list[nw.Series]  # one per channel, or one for all channels
    channels: np.ndarray | None  # with one column for all: each row's channel, or -1 for none


def as_list(names: Any) -> list[Any]:
    """Return one column name or several as a list."""
    return [names] if isinstance(names, str) or not np.iterable(names) else list(names)


def read_table(table: Any, needed: list[Any]) -> nw.DataFrame:
    """Return the table with the `needed` columns, which in pandas may be levels of the index."""
    if nw.dependencies.is_polars_lazyframe(table):
        table = table.collect()
    if not is_frame(table):
        raise TypeError(f"table must be a pandas or polars DataFrame; got {type(table).__name__}.")
    if nw.dependencies.is_pandas_dataframe(table):
        levels = [name for name in table.index.names if name in needed and name not in table]
        table = table.reset_index(levels) if levels else table
    frame = as_frame(table, "The table")
    for name in needed:
        if name not in frame.columns:
            raise ValueError(f"The table has no column {name!r}.{_hint(name, frame.columns)}")
    if len(frame) == 0:
        raise ValueError("The table has no rows.")
    return frame


def _hint(name: Any, choices: list[Any]) -> str:
    close = get_close_matches(str(name), list(map(str, choices)), n=1)
    return f" Did you mean {close[0]!r}?" if close else f" It has {choices[:20]}."


def _chosen_channels(channels: Any, available: list[Any]) -> list[Any]:
    names = available if channels is None else as_list(channels)
    if len(set(names)) < len(names):
        raise ValueError(f"channels must name each channel once; got {names}.")
    if not set(names) & set(available):
        hint = _hint(names[0], available) if names else ""
        raise ValueError(f"The table has none of the channels, or none is left to read.{hint}")
    return names


def readings_by_column(frame: nw.DataFrame, channels: Any, roles: list[Any]) -> Readings:
    """Read a table with a column per channel. Columns with other `roles` are none by default."""
    others = [name for name in frame.columns if name not in roles]
    names = _chosen_channels(channels, others if channels is None else frame.columns)
    return Readings(names, [frame.get_column(n) for n in names if n in frame.columns], None)


def readings_by_row(variable: nw.Series, value: nw.Series, channels: Any) -> Readings:
    """Read a table with a row per reading."""
    codes, first_rows = number_rows([variable])
    if (row := first_reading(Readings([], [value], None), codes < 0)) is not None:
        raise ValueError(f"Row {row} has a value, but no {variable.name!r}. Fill it in or drop it.")
    found = [str(name) for name in plain_labels(variable[first_rows].to_list())]
    channels = None if channels is None else [str(name) for name in as_list(channels)]
    names = _chosen_channels(channels, sorted(set(found)))
    check_spelling([*found, *names], variable.name)
    positions = {name: position for position, name in enumerate(names)}
    lookup = np.array([positions.get(name, -1) for name in found] + [-1], np.int32)
    return Readings(names, [value], lookup[codes])


def plain_labels(labels: list[Any]) -> list[Any]:
    """Undo what an empty row does to a column of integers, which is to make floats of them."""
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in labels]


def first_reading(readings: Readings, among: np.ndarray) -> int | None:
    """Return the first of the marked rows that holds a reading, or None."""
    if not among.any():
        return None
    rows = np.flatnonzero(among if readings.channels is None else among & (readings.channels >= 0))
    present = np.zeros(len(rows), bool)
    for column in readings.columns:
        part = column[rows]
        absent = part.is_null().to_numpy()
        present |= ~(np.isnan(part.to_numpy()) if part.dtype.is_float() else absent)
    return int(rows[present.argmax()]) if present.any() else None


def grid_dtype(readings: Readings) -> np.dtype:
    """Return float32 if all readings are, and else float64."""
    single = all(column.dtype == nw.Float32 for column in readings.columns)
    return np.dtype(np.float32 if single else np.float64)


def row_numbers(layout: Layout, readings: Readings) -> Times:
    """Return as each row's time its position in its case, or in its channel of that case."""
    groups, n_groups = layout.cases.astype(np.int64), layout.n_cases
    if readings.channels is not None:
        used = (groups >= 0) & (readings.channels >= 0)
        groups = np.where(used, groups * len(readings.names) + readings.channels, -1)
        n_groups *= len(readings.names)
        check_output_size(n_groups * 8, "Choose fewer channels.")
    return read_times(rank_rows(groups, n_groups))


def averaging_jobs(
    readings: Readings, grid: Grid, means: np.ndarray, name_row: Callable[[int], str]
) -> list[Callable[[], None]]:
    """Return functions that together fill the (n_channels, n_cells) `means`, in any order."""
    if readings.channels is not None:
        in_channel = np.arange(grid.bounds[-1]) if grid.cells is None else grid.cells
        cells = readings.channels * grid.bounds[-1]
        cells += in_channel
        cells[(in_channel < 0) | (readings.channels < 0)] = -1
        column = readings.columns[0]
        values = column_numbers(column, "the table", "", name_row)
        return [partial(_average, column.name, values, cells, means.reshape(-1), name_row)]
    advice = "If it is no channel, list it in keep or leave it out of channels."
    by_name = {c.name: column_numbers(c, "the table", advice, name_row) for c in readings.columns}
    return [
        partial(_average, name, by_name[name], grid.cells, out, name_row)
        if name in by_name
        else partial(out.fill, np.nan)
        for name, out in zip(readings.names, means, strict=True)
    ]


def _average(
    name: str,
    values: np.ndarray,
    cells: np.ndarray | None,
    out: np.ndarray,
    name_row: Callable[[int], str],
) -> None:
    values = values.astype(result_dtype(values.dtype), copy=False)
    if cells is None:
        row = copy_finite(values, out)
    else:
        row = average_cells(cells, values, out, np.zeros(len(out), np.uint32))
    if row >= 0:
        raise ValueError(f"Column {name!r} is infinite in {name_row(row)}, at row {row}.")
