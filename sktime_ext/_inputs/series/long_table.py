"""The key, label and variable columns of a long table."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import narwhals as nw
import numpy as np

from ..._numerics.blocks import BLOCK_ROWS
from ..labels import warn_of_lookalikes


def number_rows(columns: Sequence[nw.Series]) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct keys in order of first appearance.

    Returns each row's number, or -1 where the key is missing, and each number's first row.
    """
    n_rows = len(columns[0])
    # Rows of one key mostly come together, and comparing neighbors is far quicker than hashing.
    in_runs = all(_changes(column[:BLOCK_ROWS]).mean() < 0.25 for column in columns)
    starts = _run_starts(columns) if in_runs else None
    codes = None
    for column in columns:
        new = _factorize(column if starts is None else column[starts])
        codes = new if codes is None else _combine(codes, new)
    assert codes is not None
    highest = np.maximum.accumulate(codes)
    first_rows = np.searchsorted(highest, np.arange(highest[-1] + 1, dtype=np.int32))
    if starts is None:
        return codes, first_rows
    return np.repeat(codes, np.diff(starts, append=n_rows)), starts[first_rows]


def rows_of_constant(
    column: nw.Series, cases: np.ndarray, first_rows: np.ndarray, name_case: Callable[[int], str]
) -> np.ndarray:
    """Return for each case a row with its value of `column`, and refuse one that changes.

    The value need not be repeated: empty cells are passed over.
    """
    rows = np.flatnonzero(_changes(column) | _differs_from_previous(cases))
    rows = rows[cases[rows] >= 0]
    codes = _factorize(column if len(rows) == len(column) else column[rows])
    rows, codes = rows[codes >= 0], codes[codes >= 0]
    owners, chosen, chosen_codes = cases[rows], first_rows.copy(), np.full(len(first_rows), -1)
    chosen[owners], chosen_codes[owners] = rows, codes
    if (differs := codes != chosen_codes[owners]).any():
        row, case = rows[differs.argmax()], owners[differs.argmax()]
        raise ValueError(
            f"Column {column.name!r} is in keep, but changes within {name_case(case)}: it is "
            f"{cell(column, row)!r} at row {row} and {cell(column, chosen[case])!r} at row "
            f"{chosen[case]}. If it varies over time, make it a channel; if it tells cases apart, "
            "add it to case."
        )
    return chosen


def check_spelling(labels: list[Any], name: Any) -> None:
    """Warn if labels of the column `name` differ only in case, white space or Unicode form."""
    if isinstance(labels[0], str):
        warn_of_lookalikes(np.array(list(dict.fromkeys(labels)), object), f"Column {name!r}")


def cell(column: nw.Series, row: Any) -> Any:
    """Return one value of a column as a plain Python object."""
    return column[int(row) : int(row) + 1].to_list()[0]


def _changes(column: nw.Series) -> np.ndarray:
    """Mark the rows that may differ from the one before."""
    if column.dtype.is_numeric() and column.null_count() == 0:
        return _differs_from_previous(column.to_numpy())
    if column.dtype in (nw.String, nw.Categorical, nw.Enum) and column.null_count() == 0:
        return np.concatenate([[True], (column[1:] != column[:-1]).to_numpy()])
    return _differs_from_previous(_factorize(column))


def _differs_from_previous(values: np.ndarray) -> np.ndarray:
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def _run_starts(columns: Sequence[nw.Series]) -> np.ndarray:
    return np.flatnonzero(reduce(np.logical_or, map(_changes, columns)))


def _factorize(column: nw.Series) -> np.ndarray:
    """Number the distinct values in order of first appearance, with -1 for null and NaN."""
    import pandas as pd

    if column.dtype.is_nested():
        raise ValueError(f"Column {column.name!r} must hold single values, not {column.dtype}.")
    if column.implementation.is_pandas():
        try:
            return column.to_native().factorize()[0].astype(np.int32)
        except TypeError as error:
            raise ValueError(f"Column {column.name!r} must hold single values: {error}") from None
    if column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    if column.dtype.is_integer() and column.null_count():  # numpy would round them to floats
        column = column.cast(nw.String)
    if column.dtype != nw.String:
        return pd.factorize(column.to_numpy())[0].astype(np.int32)
    # As an array, text would be one Python object per row.
    distinct = column.drop_nulls().unique(maintain_order=True).to_list()
    if not distinct:
        return np.full(len(column), -1, np.int32)
    codes = column.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    return codes.fill_null(-1).to_numpy().copy()


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two columns of codes."""
    import pandas as pd

    present = (first >= 0) & (second >= 0)
    pairs = first.astype(np.int64) << 32 | second
    codes = np.full(len(pairs), -1, np.int32)
    codes[present] = pd.factorize(pairs[present])[0]
    return codes
