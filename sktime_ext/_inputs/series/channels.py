"""One case from a table whose columns are channels. A channel is known by its name."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import as_array
from ..frames import (
    as_frame,
    check_time_order,
    column_cells,
    column_labels,
    column_numbers,
    frame_numbers,
    is_series_cell,
    plain_numbers,
)
from ..time.timestamps import Times, read_times

Names = list[str] | None  # None if the channels have only positions

_ADVICE = (
    "Every column is read as a channel; HiPPOFeaturizer takes a column of times as its "
    "time_channel, and sktime_ext.series.to_cases sets ids and times apart."
)
_MOST_NAMES = 8  # that an error lists


class Case(NamedTuple):
    """One series, with its channels in the expected order."""

    values: np.ndarray  # (n_channels, n_timepoints), of any real type
    names: Names = None
    # The time channel, where plain numbers could not hold it. `values` then has the time since
    # `time_origin(times)`: in seconds, for datetimes and durations.
    times: Times | None = None


def read_frame(
    table: Any, what: str, names: Names, time_channel: int | str | None, *, nullable: bool = False
) -> Case:
    """Read a table with a row per time point. Its columns are put in the order of `names`.

    `nullable` is passed to `plain_numbers`.
    """
    labels = column_labels(table)
    names, order = match_channels(labels, names, what)
    if time_channel is None:
        check_time_order(table, what)
        values = frame_numbers(table, what, _ADVICE, nullable=nullable).T
        return Case(values if order is None else values[order], names)
    time = find_time_channel(time_channel, names, len(labels))
    if (numbers := plain_numbers(table, nullable=nullable)) is not None:
        values = numbers.T if order is None else numbers.T[order]
        if _survives_casting(values[time, 0].item()):
            return Case(values, names)
    columns = list(as_frame(table, what).iter_columns())
    columns = columns if order is None else [columns[i] for i in order]
    times = read_times(columns[time].to_native(), f"Column {columns[time].name!r} of {what}")
    rows = [
        times.since(time_origin(times)) if i == time else column_numbers(column, what, _ADVICE)
        for i, column in enumerate(columns)
    ]
    return Case(np.stack(rows), names, times)


def read_nested(table: Any, names: Names, time_channel: int | str | None) -> Iterator[Case]:
    """Read a table with a row per case, whose cells each hold one channel's series."""
    labels = column_labels(table)
    cells = list(map(_series_cells, column_cells(table), labels))
    names, order = match_channels(labels, names, "X")
    if order is not None:
        labels, cells = [labels[i] for i in order], [cells[i] for i in order]
    time = None if time_channel is None else find_time_channel(time_channel, names, len(labels))
    for index, row in enumerate(zip(*cells, strict=True)):
        times, channels = None, {}
        for i, cell in enumerate(row):
            what = f"Column {labels[i]!r} of case {index}"
            if cell is not None and i == time:
                times = read_times(cell, what)
                channels[i] = times.since(time_origin(times))
            elif cell is not None:
                channels[i] = as_array(cell, what)
        yield Case(_stack_cells(channels, labels, index), names, times)


def match_channels(labels: list[Any], names: Names, what: str) -> tuple[Names, list[int] | None]:
    """Return the channels' names, and which column holds each; None if they are in that order.

    With ``names=None`` the labels become the names. The labels 0, 1, 2, ... are positions.
    """
    if labels == names:
        return names, None
    positions = list(range(len(labels)))
    if labels == positions:
        return names, None
    if set(labels) == set(positions):
        return names, np.argsort(labels).tolist()
    found = {str(label): position for position, label in enumerate(labels)}
    if len(found) < len(labels):
        repeated = {str(label) for i, label in enumerate(labels) if found[str(label)] != i}
        raise ValueError(f"{what} has several columns named {_listed(sorted(repeated))}.")
    if names is None:
        return list(found), None
    faults = []
    if missing := [name for name in names if name not in found]:
        faults.append(f"lacks the channel(s) {_listed(missing)}")
    if unknown := sorted(found.keys() - set(names)):
        faults.append(f"has the unknown channel(s) {_listed(unknown)}")
    if faults:
        raise ValueError(
            f"{what} {' and '.join(faults)}. Channels are matched by name, and the expected ones "
            f"are {_listed(names)}. A channel that was not measured can be a column of NaN."
        )
    return names, [found[name] for name in names]


def find_time_channel(time_channel: int | str, names: Names, n_channels: int) -> int:
    """Return the position of a time channel that is given by name or by position."""
    if isinstance(time_channel, str):
        if names is None or time_channel not in names:
            found = f"they are {_listed(names)}" if names else "they have no names"
            raise ValueError(f"time_channel={time_channel!r} is not among the channels: {found}.")
        time_channel = names.index(time_channel)
    if n_channels < 2 or not -n_channels <= time_channel < n_channels:
        raise ValueError(
            f"time_channel={time_channel} needs that channel and at least one other, but X has "
            f"{n_channels}. Series are (n_cases, n_channels, n_timepoints)."
        )
    return int(time_channel) % n_channels


def time_origin(times: Times) -> int | float:
    """Return what to subtract from times so that float64 holds them; 0 if they are floats."""
    return 0 if times.values.dtype.kind == "f" or times.missing.all() else times.earliest()


def _survives_casting(stamp: float) -> bool:
    """Say whether timestamps near this one can be taken from an array of a frame's common type.

    float64 rounds integers past 2**53. It also hides that large stamps came from float32, which
    is too coarse for them.
    """
    size = abs(stamp)
    return size < 2**16 or (size < 2**53 and float(np.float32(stamp)) != stamp)


def _series_cells(column: np.ndarray, label: Any) -> list[Any]:
    """Return the cells of a nested table's column, with None for nulls."""
    import pandas as pd

    cells = list(column)
    for index, cell in enumerate(cells):
        if is_series_cell(cell):
            continue
        cells[index] = None
        if not pd.isna(cell):
            raise ValueError(
                f"Column {label!r} of X has the single value {str(cell)[:40]!r} in case "
                f"{index}, where other cells hold series. If it is an id or a label, drop the "
                "column. If it is a static attribute, repeat it to the length of each case."
            )
    return cells


def _stack_cells(channels: dict[int, np.ndarray], labels: list[Any], index: int) -> np.ndarray:
    """Return one row of a nested table as a case. A null cell is a channel of NaN."""
    if not channels:
        raise ValueError(f"Case {index} is empty.")
    first, shape = next((i, values.shape) for i, values in channels.items())
    for i, values in channels.items():
        if values.ndim != 1 or values.shape != shape:
            raise ValueError(
                f"In case {index}, column {labels[i]!r} has shape {values.shape} and column "
                f"{labels[first]!r} has {shape}. A case's cells must be 1D and equally long; "
                "sktime_ext.series.to_cases puts channels with their own times on one grid."
            )
    unmeasured = np.full(shape, np.nan, np.float32) if len(channels) < len(labels) else None
    return np.array([channels.get(i, unmeasured) for i in range(len(labels))])


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more
