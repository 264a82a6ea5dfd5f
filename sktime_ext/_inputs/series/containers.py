"""Cases taken out of their container for any estimator, and arrays put back into it."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.pipeline import Pipeline

from ..frames import as_frame, column_labels, is_frame, list_items
from .cases import Cases
from .channels import match_channels
from .collections import read_cases


def as_collection(case: Any) -> list[Any]:
    """Return a collection of one case. A list of lists would count as a 2D table."""
    return [np.asarray(case) if isinstance(case, list) else case]


def read_for(estimator: Any, X: Any) -> tuple[Cases, int | None]:
    """Return the cases as the estimator's first step reads them, and its time channel if any."""
    first = getattr(estimator, "best_estimator_", estimator)
    while isinstance(first, Pipeline):
        first = next(step for _, step in first.steps if step not in (None, "passthrough"))
    names = list(getattr(first, "channel_names_in_", ())) or None
    time_channel = getattr(first, "time_channel_", None)
    return read_cases(X, allow_nan=True, time_channel=time_channel, names=names), time_channel


def like_input(results: list[np.ndarray], cases: Cases, X: Any) -> Any:
    """Return one (n_channels, n_i) array per case in the shape that the case has in `X`.

    Padding comes back as NaN, and a case that was a table as a table with the same columns.
    """
    lengths = cases.lengths if cases.padded_lengths is None else cases.padded_lengths
    padded = [with_padding(result, n) for result, n in zip(results, lengths, strict=True)]
    if cases.container != "list":
        return np.stack(padded) if cases.container == "array" else np.concatenate(padded)
    if is_frame(X):
        return [_in_column_order(result, cases, X) for result in padded]
    items = list_items(X) or ()
    return [_like_case(result, cases, item) for result, item in zip(padded, items, strict=True)]


def as_input(block: np.ndarray, cases: Cases, X: Any, time_channel: int | None) -> Any:
    """Return a 3D block of changed cases in a container that any reader of `X` takes."""
    import pandas as pd

    if cases.container == "table":
        table = with_padding(block[:, 0], cases.width)
        return pd.DataFrame(table, columns=column_labels(X)) if is_frame(X) else table
    if cases.container == "array":
        return block
    durations = cases.times is not None and cases.times.kind != "number"
    first: Any = None if is_frame(X) else (list_items(X) or ())[0]
    if not (cases.names or durations or is_frame(first)):
        return list(block[:, 0] if np.ndim(first) == 1 else block)
    columns = pd.Index(cases.names or range(cases.n_channels))
    frames = [pd.DataFrame(case.T, columns=columns, copy=False) for case in block]
    if durations:
        times = pd.to_timedelta(block[0, time_channel], unit="s")
        for frame in frames:
            frame[columns[time_channel]] = times
    return frames


def with_padding(values: np.ndarray, length: int) -> np.ndarray:
    """Return 2D `values` with NaN after them, up to `length` time points."""
    missing = length - values.shape[1]
    return np.pad(values, [(0, 0), (0, missing)], constant_values=np.nan) if missing else values


def _like_case(result: np.ndarray, cases: Cases, given: Any) -> Any:
    if not is_frame(given):
        return result[0] if np.ndim(given) == 1 else result
    columns = dict(zip(column_labels(given), _in_column_order(result, cases, given), strict=True))
    library: Any = as_frame(given, "X").implementation
    table = nw.from_dict(columns, backend=library).to_native()
    return table.set_axis(given.index) if library.is_pandas() else table


def _in_column_order(result: np.ndarray, cases: Cases, table: Any) -> np.ndarray:
    order = match_channels(column_labels(table), cases.names, "X")[1]
    return result if order is None else result[np.argsort(order)]
