"""DataFrames of any library, read through narwhals so that the libraries cannot differ."""

import reprlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow, is_into_dataframe
from narwhals.exceptions import DuplicateError

from .arrays import as_array, is_plain_table, is_tensor


def is_frame(values: Any) -> bool:
    """Say whether `values` is a table with columns: of pandas, polars, pyarrow or the like."""
    if isinstance(values, np.ndarray | list | tuple):
        return False
    return bool(_library(values)) or is_into_dataframe(values) or _is_record_batch(values)


def is_nullable(table: Any) -> bool:
    """Say whether `table` is a pandas frame with a nullable or Arrow column."""
    return _library(table) == "pandas" and not all(isinstance(d, np.dtype) for d in table.dtypes)


def check_time_order(table: Any, what: str) -> None:
    """Refuse a pandas frame whose index says that its rows are not in the order of time."""
    if _library(table) != "pandas":
        return
    index = table.index
    if index.dtype.kind in "Mm" and not index.dropna().is_monotonic_increasing:
        raise ValueError(
            f"The rows of {what} are read in their order, but its index holds times in another. "
            "Sort it with .sort_index(), or keep the order with .reset_index(drop=True)."
        )


def as_frame(table: Any, what: str) -> nw.DataFrame:
    """Wrap a table in narwhals. Errors call it `what`."""
    if _is_record_batch(table):
        return nw.from_arrow(table, backend="pyarrow")
    try:
        return nw.from_native(table, eager_only=True)
    except DuplicateError as error:
        raise ValueError(f"{what} has several columns of one name. {error}") from None


def column_labels(table: Any) -> list[Any]:
    """Return a table's column labels, which in pandas need not be text."""
    if _library(table) == "pandas":
        return table.columns.tolist()
    if _library(table) == "polars":
        return table.columns
    is_arrow = hasattr(table, "column_names")
    return table.column_names if is_arrow else as_frame(table, "X").columns


def column_cells(table: Any) -> list[np.ndarray]:
    """Return the columns of a nested table as arrays, with one item per row."""
    if _library(table) == "pandas":
        return list(table.to_numpy(object).T)
    return [column.to_numpy() for column in as_frame(table, "X").iter_columns()]


def plain_numbers(table: Any, *, nullable: bool = False) -> np.ndarray | None:
    """Return the values of a pandas, polars or pyarrow table of plain numbers, and else None.

    Such a frame needs no decisions, and narwhals would take longer than a small transform.
    `nullable` says that it probably `is_nullable`, which only changes the time taken.
    """
    values, library = None, _library(table)
    if library == "polars" and all(dtype.is_numeric() for dtype in table.dtypes):
        values = table.to_numpy()
    elif library == "pyarrow":
        types = get_pyarrow().types
        if all(types.is_floating(each) or types.is_integer(each) for each in table.schema.types):
            values = np.array([column.to_numpy() for column in table.columns]).T
    elif library == "pandas":
        values = None if nullable else table.to_numpy()  # quicker than asking for the types
        if values is None or values.dtype == object:
            dtypes = table.dtypes.tolist()
            if all(dtype.kind in "fi" for dtype in dtypes):
                single = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in dtypes)
                values = table.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    return values if is_plain_table(values) else None


def frame_numbers(table: Any, what: str, advice: str = "", *, nullable: bool = False) -> np.ndarray:
    """Return a table as a 2D array of numbers, with NaN for nulls."""
    if (values := plain_numbers(table, nullable=nullable)) is not None:
        return values
    frame = as_frame(table, what)
    if all(dtype.is_float() or dtype.is_integer() for dtype in set(frame.schema.values())):
        return as_array(frame.to_numpy(), what) if frame.columns else np.empty((len(frame), 0))
    columns = [column_numbers(column, what, advice) for column in frame.iter_columns()]
    return np.stack(columns).T


def column_numbers(
    column: nw.Series, what: str, advice: str = "", name_row: Callable[[int], str] | None = None
) -> np.ndarray:
    """Return a column of the table `what` as numbers, with NaN for nulls.

    A column of anything else is refused, with `advice` on what to do with it. `name_row` says
    which case a row belongs to.
    """
    name, values = f"Column {column.name!r} of {what}", column.to_numpy()
    if values.dtype.kind in "Mm" or column.dtype.is_temporal():
        raise ValueError(f"{name} holds times, not numbers. {advice}".strip())
    if values.dtype.kind in "OUT":
        row = _first_other_cell(values, ~column.is_null().to_numpy())
        if row is not None:
            kind = "text" if isinstance(values[row], str) else type(values[row]).__name__
            place = f"row {row}" + (f", in {name_row(row)}," if name_row else "")
            raise ValueError(
                f"{name} must hold numbers, but {place} has the {kind} "
                f"{reprlib.repr(str(values[row]))}. Convert the column or drop it. {advice}"
            )
    return as_array(values, name)


def list_items(X: Any) -> Sequence[Any] | None:
    """Return the items of a list, object array or Series that holds arrays; else None."""
    if isinstance(X, list | tuple):
        return X if len(X) == 0 or hasattr(X[0], "__len__") else None
    if not isinstance(X, np.ndarray):
        if is_tensor(X) or not hasattr(X, "to_numpy") or is_frame(X):
            return None
        X = np.asarray(X)
        if X.ndim == 2:  # a polars Series of arrays of one size
            return list(X)
    if X.dtype != object or X.ndim not in (1, 2) or X.size == 0 or not is_series_cell(X.flat[0]):
        return None
    return list(X) if X.ndim == 1 else [list(row) for row in X]


def is_nested(X: Any) -> bool:
    """Say whether `X` is a table with whole series in its cells."""
    if _library(X) == "pandas":
        if X.empty or (first := X.iloc[:1].to_numpy()).dtype != object:
            return False
        return any(map(is_series_cell, first[0]))
    if not is_frame(X):
        return False
    return any(dtype in (nw.List, nw.Array) for dtype in set(as_frame(X, "X").schema.values()))


def is_series_cell(cell: Any) -> bool:
    """Say whether a cell holds several values, as opposed to a number, a text or a null."""
    if isinstance(cell, np.ndarray):
        return cell.ndim > 0
    return not isinstance(cell, str | bytes | Number) and np.ndim(cell) > 0


def _library(table: Any) -> str | None:
    """Return "pandas", "polars" or "pyarrow" for their tables. Lists ask this for each case."""
    return _library_of_type(table.__class__)


@lru_cache(maxsize=64)
def _library_of_type(kind: type) -> str | None:
    tables = (get_pandas(), "DataFrame"), (get_polars(), "DataFrame"), (get_pyarrow(), "Table")
    for module, name in tables:
        if module and issubclass(kind, getattr(module, name)):
            return module.__name__
    return None


def _is_record_batch(values: Any) -> bool:
    return hasattr(type(values), "__arrow_c_array__") and hasattr(values, "column_names")


def _first_other_cell(cells: np.ndarray, present: np.ndarray) -> int | None:
    """Return the row that is to blame if the present cells are not all numbers."""
    if all(issubclass(kind, Number | np.bool_) for kind in set(map(type, cells[present]))):
        return None
    import pandas as pd

    # One cell such as "#DIV/0!" makes a reader of CSV files return the whole column as text.
    text = pd.Series(cells, dtype=object).astype(str)
    unreadable = present & pd.to_numeric(text, errors="coerce").isna().to_numpy()
    return int((unreadable if unreadable.any() else present).argmax())
