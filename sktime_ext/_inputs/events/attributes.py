"""Columns of event attributes, read as numbers or as categories.

Numbers and booleans become float64, with NaN where missing. Categories become an object array of
text, with None where missing.
"""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from ..arrays import without_torch
from ..time.timestamps import missing_objects, read_times


def read_attributes(features: Any, n_events: int) -> dict[str, np.ndarray]:
    """Read a table, a 2D array, or a mapping of names to columns or to single values."""
    features = without_torch(features)
    if nw.dependencies.is_into_dataframe(features):
        frame = nw.from_native(features, eager_only=True)
        features = {name: frame.get_column(name).to_native() for name in frame.columns}
    elif not isinstance(features, Mapping):
        rows = features if isinstance(features, np.ndarray) else np.array(features, object)
        if rows.ndim not in (1, 2) or len(rows) != n_events:
            raise ValueError(
                f"features must be a mapping of names to columns, a table, or an array with one "
                f"row for each of the {n_events} events; got shape {rows.shape}."
            )
        features = dict(enumerate(rows.T if rows.ndim == 2 else [rows]))
    columns = {}
    for name, values in features.items():
        is_single = isinstance(values, str) or not hasattr(values, "__len__")
        column = read_attribute([values] if is_single else values, f"Feature {name!r}")
        if not is_single and len(column) != n_events:
            raise ValueError(f"Got {n_events} times but {len(column)} values of feature {name!r}.")
        columns[str(name)] = column.repeat(n_events) if is_single else column
    return columns


def read_attribute(column: Any, what: str) -> np.ndarray:
    """Read one column. A categorical column is categories, even if its labels are numbers."""
    if isinstance(column, list | tuple):
        return _from_objects(np.fromiter(column, object, len(column)), what)
    if not isinstance(column, np.ndarray) and nw.dependencies.is_into_series(column):
        series = nw.from_native(column, series_only=True)
        if series.dtype.is_numeric() or series.dtype == nw.Boolean:
            return series.cast(nw.Float64).to_numpy().astype(np.float64)
        items = np.fromiter(series.to_list(), object, len(series))
        is_categorical = series.dtype == nw.Categorical or series.dtype == nw.Enum
        return as_categories(items) if is_categorical else _from_objects(items, what)
    array = np.asanyarray(without_torch(column))
    if array.ndim != 1:
        raise ValueError(f"{what} must be one column; got shape {array.shape}.")
    if array.dtype.kind in "biuf":
        return np.ma.filled(array.astype(np.float64), np.nan)
    return _from_objects(np.fromiter(array, object, len(array)), what)


def is_missing(column: np.ndarray) -> np.ndarray:
    """Mark the gaps in a column that has been read."""
    return np.equal(column, None) if column.dtype == object else np.isnan(column)  # type: ignore[call-overload]


def as_categories(items: np.ndarray) -> np.ndarray:
    """Return each value as text, with 3 and 3.0 alike, and None for a missing or blank one."""
    import pandas as pd

    codes, distinct = pd.factorize(items)
    texts = [_as_text(item) for item in distinct]
    return np.array([*(text if text.strip() else None for text in texts), None], object)[codes]


def _as_text(item: Any) -> str:
    is_whole = isinstance(item, float | np.floating) and float(item).is_integer()
    return str(int(item) if is_whole else item)


def _from_objects(items: np.ndarray, what: str) -> np.ndarray:
    if any(issubclass(k, list | tuple | dict | set | np.ndarray) for k in set(map(type, items))):
        raise ValueError(f"{what} must have one number or category per event, not a collection.")
    missing = missing_objects(items)
    kinds = set(map(type, items[~missing]))
    names = {kind.__name__.lower() for kind in kinds}
    if names & {"date", "datetime", "datetime64", "timestamp"}:
        raise ValueError(
            f"{what} holds datetimes. Subtract the event's time to make durations of them."
        )
    if names & {"timedelta", "timedelta64"}:
        return read_times(items, what, check=False).since()
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return np.where(missing, np.nan, items).astype(np.float64)
    return as_categories(items)
