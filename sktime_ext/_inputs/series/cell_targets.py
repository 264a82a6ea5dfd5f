"""A long table's column of targets, as an array for each case."""

from typing import Any

import narwhals as nw
import numpy as np

from .time_grid import Grid


def cell_targets(column: nw.Series, grid: Grid, times: np.ndarray) -> nw.Series:
    """Return a column with each case's array: the latest target in each cell, or NaN or None."""
    import pandas as pd

    values = column.to_numpy()
    rows = np.flatnonzero(~pd.isna(values))
    rows = rows[np.argsort(times[rows], kind="stable")]
    cells = rows if grid.cells is None else grid.cells[rows]
    if (cells < 0).any():
        raise ValueError(
            f"Row {rows[cells.argmin()]} has a target in {column.name!r}, but no case or no time. "
            "Fill it in or drop the row."
        )
    latest = np.full(grid.bounds[-1], -1)
    np.maximum.at(latest, cells, np.arange(len(rows)))
    targets = values[np.r_[rows, 0][latest]]
    if (latest < 0).any():
        is_numeric = values.dtype.kind in "fiu"
        targets = targets.astype(float if is_numeric else object)
        targets[latest < 0] = np.nan if is_numeric else None
    arrays = np.split(targets, grid.bounds[1:-1])
    library: Any = column.implementation
    if library.is_pandas():
        return nw.from_native(pd.Series(arrays, name=column.name), series_only=True)
    return nw.new_series(column.name, [each.tolist() for each in arrays], backend=library)
