"""Long tables and long recordings: made into cases, and split by date."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, pairwise
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.model_selection import BaseCrossValidator

from ._base import check_choice, check_count, check_output_size
from ._inputs.frames import is_frame, is_nested, list_items
from ._inputs.panels.table import as_table, read_keys_and_times, read_target
from ._inputs.series.cell_targets import cell_targets
from ._inputs.series.collections import read_cases
from ._inputs.series.long_table import cell, check_spelling, number_rows, rows_of_constant
from ._inputs.series.plausibility import warn_of_row_numbers
from ._inputs.series.readings import (
    as_list,
    averaging_jobs,
    first_reading,
    grid_dtype,
    read_table,
    readings_by_column,
    readings_by_row,
    row_numbers,
)
from ._inputs.series.targets import read_point_targets
from ._inputs.series.time_grid import Layout, place_on_grid
from ._inputs.series.window_labels import LABELS, warn_of_counts, window_labels
from ._inputs.time.timestamps import read_period, read_times
from ._numerics.blocks import SMALL_BLOCK
from ._numerics.threads import map_blocks

__all__ = ["RollingSplit", "sliding_windows", "to_cases"]

_MOST_REPEATS = 1.5  # readings per cell; with fewer, repeats are occasional
_VIEW_BYTES = 1000  # roughly what a window's Python object takes, as a DataFrame


def to_cases(
    table: Any,
    *,
    case: str | Sequence[str],
    time: str | None = None,
    keep: Any = (),
    channels: Any = None,
    variable: str | None = None,
    value: str | None = None,
    every: Any = None,
    target: str | None = None,
) -> tuple[list[Any], Any]:
    """Split a long table into one regularly sampled series per case.

    Rows may come in any order. Each cell of the time grid holds the mean of its readings, or NaN
    if it has none. Empty rows are ignored.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table
        One row per time point or, with `variable` and `value`, one row per reading.
    case : str or list of str
        The column or columns that identify a case.
    time : str, default=None
        The column of times: numbers, datetimes, durations or ISO 8601 text. None takes each
        case's rows in the order of the table.
    keep : str or list of str, default=()
        Columns with one value per case, such as its label or group.
    channels : list of str, default=None
        The channels, in order. Every case gets all of them, with NaN for any that the table
        lacks. None takes all other columns, or the sorted values of `variable`.
    variable : str, default=None
        The column that names the channel of each reading.
    value : str, default=None
        The column that holds each reading.
    every : float, str, timedelta or pandas offset, default=None
        The step of the grid, which starts at each case's first time. It is in the unit of `time`;
        for datetimes, it is seconds or a pandas frequency such as ``"15min"``, ``"B"`` or ``"MS"``.
        None takes the times' own step, and refuses times that lie on no grid.
    target : str, default=None
        A column with a label or a number for each time point, for the segmenters and
        :class:`~sktime_ext.HiPPOPointRegressor`. It is no channel.

    Returns
    -------
    X : list of DataFrame
        The cases in order of first appearance, with a row per time step and a column per channel.
    info : DataFrame
        One row per case, with the `case` and `keep` columns. The `target` column holds each
        case's array: the last target in each cell, and NaN or None where there is none.

    See Also
    --------
    sliding_windows : Cut long recordings into cases.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_ext.series import to_cases
    >>> table = pd.DataFrame({
    ...     "engine": ["b", "b", "b", "a"],
    ...     "second": [0, 10, 30, 0],
    ...     "temp": [20.0, 21.0, 25.0, 19.0],
    ...     "failed": [True, True, True, False],
    ... })
    >>> X, info = to_cases(table, case="engine", time="second", keep="failed")
    >>> X[0]["temp"].tolist()
    [20.0, 21.0, nan, 25.0]
    >>> info
      engine  failed
    0      b    True
    1      a   False
    """
    if (variable is None) != (value is None):
        raise ValueError("Pass both variable and value for a row per reading, or neither.")
    if every is not None and time is None:
        raise ValueError("every is a step in time, so it needs the column of times: pass time=.")
    keys, keep = as_list(case), [name for name in as_list(keep) if name not in as_list(case)]
    if not keys:
        raise ValueError("case must name at least one column.")
    roles = [*keys, *keep, *(name for name in (time, variable, value, target) if name is not None)]
    if target is not None and roles.count(target) > 1:
        raise ValueError(f"Column {target!r} is the target, so it can have no other role.")
    frame = read_table(table, roles)
    key_columns = [frame.get_column(name) for name in keys]
    cases, first_rows = number_rows(key_columns)

    def name_case(index: int) -> str:
        key = tuple(cell(column, first_rows[index]) for column in key_columns)
        return f"case {key if len(key) > 1 else key[0]!r}"

    if variable is None or value is None:
        readings = readings_by_column(frame, channels, roles)
    else:
        readings = readings_by_row(frame.get_column(variable), frame.get_column(value), channels)
    warn_of_row_numbers(readings.names if channels is None else [])
    if (row := first_reading(readings, cases < 0)) is not None:
        raise ValueError(f"Row {row} has readings, but no {case!r}. Fill it in or drop the row.")
    if len(first_rows) == 0:
        raise ValueError("The table has only empty rows.")
    distinct_keys = [column[first_rows] for column in key_columns]
    for column in distinct_keys:
        check_spelling(column.to_list(), column.name)

    cell_bytes = len(readings.names) * grid_dtype(readings).itemsize
    n_readings = len(frame) * len(readings.columns)
    layout = Layout(cases, len(first_rows), cell_bytes, n_readings, name_case)
    what = f"Column {time!r}"
    if time is None:
        times = row_numbers(layout, readings)
    else:
        times = read_times(frame.get_column(time).to_native(), what)
    if (row := first_reading(readings, times.missing)) is not None:
        raise ValueError(
            f"{what} has no time at row {row}, where {name_case(cases[row])} has a reading. Fill "
            "it in or drop the row; a static attribute can take the case's first time."
        )
    if times.missing.any():
        layout = layout._replace(cases=np.where(times.missing, np.int32(-1), cases))
    grid = place_on_grid(times, 1 if time is None else every, layout, what)
    means = np.empty((len(readings.names), grid.bounds[-1]), grid_dtype(readings))
    in_use = True if readings.channels is None else readings.channels >= 0
    n_used = np.count_nonzero((layout.cases >= 0) & in_use) * len(readings.columns)
    if every is None and n_used > _MOST_REPEATS * means.size:
        warnings.warn(
            f"{what} has only {means.shape[1]:,} time steps for {len(frame):,} rows, so readings "
            "are averaged. If the stamps are coarser than the sampling, pass time=None to take the "
            "rows in their order. Pass every= if the means are what you want.",
            stacklevel=2,
        )
    jobs = averaging_jobs(readings, grid, means, lambda row: name_case(cases[row]))
    kept = {}

    def read_kept() -> None:
        for column in map(frame.get_column, keep):
            kept[column.name] = column[rows_of_constant(column, cases, first_rows, name_case)]

    if target is not None:
        kept[target] = cell_targets(frame.get_column(target), grid, times.values)
    X = _make_frames(frame, [*jobs, read_kept], means, grid.bounds, readings.names)
    return X, _info_table([*distinct_keys, *kept.values()])


def sliding_windows(
    recordings: Any, y: Any = None, *, length: int, step: int | None = None, label: str = "auto"
) -> tuple[list[Any], np.ndarray | None, np.ndarray]:
    """Cut recordings into windows of one length, which are views and not copies.

    No window spans two recordings. Time points after a recording's last whole window are left
    out, so a recording shorter than `length` gives none. A window with no reading at all, or
    whose label is NaN, is left out with a warning.

    Parameters
    ----------
    recordings : array-like of shape (n_recordings, n_channels, n_timepoints), or list
        The recordings, in any container that the series estimators take.
    y : list of array-like, default=None
        For each recording, one label or number per time point, or a single one.
    length : int
        Time points per window.
    step : int, default=None
        Time points from one window's start to the next. None is `length`.
    label : {"auto", "commonest", "last", "mean", "max", "center"}, default="auto"
        What a window takes from its values of `y`. "auto" is the last of floats, and otherwise the
        commonest; in a tie, the one that sorts first.

    Returns
    -------
    windows : list
        Read-only arrays of shape (n_channels, length), or DataFrames if the recordings were.
    labels : ndarray of shape (n_windows,) or None
        Each window's label. None without `y`.
    groups : ndarray of shape (n_windows,)
        The number of each window's recording, for :class:`~sklearn.model_selection.GroupKFold`.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.series import sliding_windows
    >>> recordings = [np.zeros((3, 7)), np.zeros((3, 4))]
    >>> y = [list("aaabbbb"), list("cccc")]
    >>> windows, labels, groups = sliding_windows(recordings, y, length=3, step=2)
    >>> windows[0].shape, labels.tolist(), groups.tolist()
    ((3, 3), ['a', 'b', 'b', 'c'], [0, 0, 0, 1])
    """
    step = length if step is None else step
    check_count(length, "length", at_most=2**62)
    check_count(step, "step", at_most=2**62)
    check_choice(label, "label", LABELS)
    if _is_one_recording(recordings):
        raise ValueError(
            "recordings is one table whose index holds times, so its rows are time points and not "
            "recordings. Pass it in a list, [recording], and likewise [y]."
        )
    cases = read_cases(recordings, allow_nan=True)
    starts = [range(0, n - length + 1, step) for n in cases.lengths.tolist()]
    counts = list(map(len, starts))
    if not any(counts):
        raise ValueError(
            f"length={length} exceeds every recording: the longest has {cases.lengths.max()} time "
            "points. Pass a list of recordings, each (n_channels, n_timepoints) or a DataFrame."
        )
    check_output_size(sum(counts) * _VIEW_BYTES, "Raise step.")
    windows, has_reading = [], []
    for given, values, firsts in zip(list_items(recordings) or cases, cases, starts, strict=True):
        if is_frame(given):
            rows = getattr(given, "iloc", given)
            windows += [rows[first : first + length] for first in firsts]
        else:
            view = np.broadcast_to(values, values.shape)  # read-only, as windows may overlap
            windows += [view[:, first : first + length] for first in firsts]
        n_read = np.r_[0, np.cumsum(~np.isnan(values).all(axis=0))]
        has_reading.append(n_read[length::step] > n_read[:-length:step])
    is_kept, labels = np.concatenate(has_reading), None
    if y is not None:
        targets = read_point_targets(y, cases, allow_single=True)
        if label == "auto":
            warn_of_counts(targets)
            label = "last" if any(row.dtype.kind == "f" for row in targets) else "commonest"
        parts = [window_labels(row, i, length, step, label) for i, row in enumerate(targets)]
        labels = np.concatenate(parts)
        is_kept &= labels == labels
        labels = labels[is_kept]
    if not is_kept.all():
        message = f"{(~is_kept).sum()} window(s) have no reading or no label, and are left out."
        warnings.warn(message, stacklevel=2)
    return list(compress(windows, is_kept)), labels, np.arange(len(cases)).repeat(counts)[is_kept]


class RollingSplit(BaseCrossValidator):
    """Split a long table by date: each test set is the `horizon` after its training set.

    The last test set ends with the table, and each earlier one ends where the next begins. All
    series are cut at the same time, so none is trained on what came after another's test rows.

    Parameters
    ----------
    time : str or None
        The column of times. None takes the only one of datetimes.
    horizon : int, float, str or timedelta
        The length of a test set. An integer counts the table's distinct times. Anything else is a
        length of time, such as ``"28D"`` or ``"3 months"``.
    n_splits : int, default=3
        The number of test sets.

    See Also
    --------
    sklearn.model_selection.TimeSeriesSplit : Splits by row, for one series in the order of time.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_ext.series import RollingSplit
    >>> table = pd.DataFrame({"store": list("aaaabbb"), "week": [1, 2, 3, 4, 2, 3, 4]})
    >>> for train, test in RollingSplit("week", 1, n_splits=2).split(table):
    ...     print(train, test)
    [0 1 4] [2 5]
    [0 1 2 4 5] [3 6]
    """

    def __init__(self, time: Any, horizon: Any, n_splits: int = 3) -> None:
        check_count(n_splits, "n_splits")
        if isinstance(horizon, Integral):
            check_count(horizon, "horizon")
        self.time, self.horizon, self.n_splits = time, horizon, n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training rows and the test rows, earliest split first.

        Parameters
        ----------
        X : pandas or polars DataFrame
            The table, with its rows in any order.
        y : array-like of shape (n_rows,), default=None
            If given, rows where it is missing are in no test set, since they cannot be scored.
        groups : None
            Ignored.

        Yields
        ------
        train, test : ndarray of int
            Positions of rows.
        """
        frame, time = as_table(X, [], self.time)
        times = read_keys_and_times(frame, time, [], check=True).times
        is_scored = (
            np.ones(len(frame), bool) if y is None else ~np.isnan(read_target(y, len(frame)))
        )
        local = times.wall_clock(times.zone)  # on which every day is as long
        clock = times if isinstance(self.horizon, Integral) else local
        elapsed = clock.since(clock.earliest())
        distinct, counts = np.unique(elapsed[is_scored]), np.arange(self.n_splits, -1, -1)
        if isinstance(self.horizon, Integral):
            cuts = np.r_[-1, distinct][np.maximum(len(distinct) - counts * int(self.horizon), 0)]
        else:
            length = read_period(self.horizon, times.kind, "horizon")
            # Halfway between two times, so that the unequal lengths of months do not matter.
            slack = min(length, np.diff(distinct).min(initial=np.inf)) / 2
            cuts = distinct.max(initial=0) - counts * length + slack
        for cut, end in pairwise(cuts):
            train, test = elapsed <= cut, (elapsed > cut) & (elapsed <= end) & is_scored
            if not ((train & is_scored).any() and test.any()):
                raise ValueError(
                    f"{self!r} leaves a {'training' if test.any() else 'test'} set empty: column "
                    f"{time!r} has {len(distinct)} distinct times. Lower horizon or n_splits."
                )
            yield np.flatnonzero(train), np.flatnonzero(test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`.

        Parameters
        ----------
        X, y, groups : None
            Ignored.

        Returns
        -------
        int
            The number of test sets.
        """
        return self.n_splits


def _is_one_recording(X: Any) -> bool:
    is_pandas = nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X)
    has_times = is_pandas and (X.index.dtype.kind in "Mm" or hasattr(X.index, "freq"))
    return has_times and list_items(X) is None and not is_nested(X)


def _info_table(columns: list[nw.Series]) -> Any:
    frames = [nw.maybe_reset_index(column.to_frame()) for column in columns]
    return nw.concat(frames, how="horizontal").to_native()


def _make_frames(
    like: nw.DataFrame,
    jobs: list[Callable[[], Any]],
    means: np.ndarray,
    bounds: np.ndarray,
    names: list[Any],
) -> list[Any]:
    """Run the `jobs` that fill `means`, and return each case's cells as a DataFrame."""
    n_threads = None if len(like) > SMALL_BLOCK else 1
    library: Any = like.implementation
    if library.is_pandas():
        # Making the views takes as long as the averaging, and need not wait for it.
        jobs = [partial(_pandas_views, means, bounds, names), *jobs]
        return map_blocks(lambda job: job(), jobs, n_threads)[0]
    map_blocks(lambda job: job(), jobs, n_threads)
    whole = nw.from_dict(dict(zip(names, means, strict=True)), backend=library).to_native()
    return [whole[start:stop] for start, stop in pairwise(bounds.tolist())]


def _pandas_views(means: np.ndarray, bounds: np.ndarray, names: list[Any]) -> list[Any]:
    import pandas as pd

    columns, rows = pd.Index(names), means.T
    indexes = {length: pd.RangeIndex(length) for length in np.unique(np.diff(bounds)).tolist()}
    return [
        pd.DataFrame(rows[start:stop], indexes[stop - start], columns, copy=False)
        for start, stop in pairwise(bounds.tolist())
    ]
