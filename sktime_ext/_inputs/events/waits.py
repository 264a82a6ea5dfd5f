"""Lengths of time that users pass: targets, known waits and horizons."""

import datetime as dt
import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from ..arrays import without_torch
from ..labels import MOST_CLASSES
from ..time.timestamps import read_period, read_times

_Y_IS_A_WAIT = (
    "y is the wait after each sequence's last event; this model does not classify sequences. To "
    "do that, put EventFeaturizer before a classifier, or train one on this model's embed(X)."
)


def read_waits(waits: Any, what: str) -> np.ndarray:
    """Read numbers, or durations as seconds."""
    waits = column_or_1d(np.atleast_1d(np.asarray(without_torch(waits))), warn=True)
    if waits.dtype.kind in "mO":
        times = read_times(waits, what, check=False)
        waits = waits if times.kind == "datetime" else times.since()
    if waits.dtype.kind == "M":
        raise ValueError(f"{what} holds datetimes, but takes waits since each last event.")
    return check_array(waits, dtype=np.float64, ensure_2d=False, input_name=what)


def read_targets(y: Any) -> np.ndarray | None:
    """Read `y` as waits, and refuse types that only labels have."""
    if y is None:
        return None
    is_categorical = str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum"))
    first = np.asarray(without_torch(y)).ravel()[:1].tolist()
    if is_categorical or any(isinstance(value, bool | str | bytes) for value in first):
        raise ValueError(f"y holds class labels, such as {first[0]!r}. But {_Y_IS_A_WAIT}")
    return read_waits(y, "y")


def warn_of_class_numbers(y: np.ndarray, waits: np.ndarray) -> None:
    """Warn if `y` is a few small whole numbers that the sequences' own `waits` seldom are."""
    values = np.unique(y)
    is_few = 2 <= len(values) <= len(y) / 3
    looks_numbered = is_few and values[0] <= 1 and values[-1] <= MOST_CLASSES
    # Any log may have ties, so a wait of zero tells nothing.
    if looks_numbered and not (values % 1).any() and len(waits := waits[waits > 0]):  # noqa: SIM102
        if np.isin(waits, values).mean() < 0.2:
            warnings.warn(
                f"y has only the values {values.astype(int).tolist()}, unlike the waits in X, so "
                f"it seems to hold class labels. But {_Y_IS_A_WAIT}",
                stacklevel=3,
            )


def read_horizons(horizon: Any, kind: str, n_sequences: int) -> np.ndarray:
    """Return one horizon per sequence, from one for all or one each: numbers or durations."""
    given = np.asarray(without_torch(horizon))
    if given.ndim > 1 or given.size not in (1, n_sequences):
        raise ValueError(
            f"horizon must be one length of time, or one for each of the {n_sequences} sequences; "
            f"got shape {given.shape}."
        )
    if given.dtype.kind in "iuf":
        lengths = given.astype(np.float64)
    else:
        items = given.ravel()
        if given.dtype.kind == "M" or isinstance(items[0], dt.date):
            raise ValueError(
                'horizon is a length of time, such as "30D", not a date. It runs from each '
                "sequence's end, or without one from its last event."
            )
        lengths = np.array([read_period(item, kind, "horizon") for item in items])
    if not (lengths >= 0).all():
        raise ValueError(f"horizon must not be negative or NaN; got {lengths.min()}.")
    return np.broadcast_to(lengths, n_sequences).copy()


def check_waits(waits: np.ndarray, silence: np.ndarray, what: str) -> None:
    """Refuse waits that are not one per sequence, or that end during a known silence."""
    if waits.shape != silence.shape:
        raise ValueError(
            f"{what} needs one wait for each of the {len(silence)} sequences; got {waits.shape}."
        )
    early = ~(waits >= silence * (1 - 1e-9))
    if early.any():
        index = early.argmax()
        raise ValueError(
            f"{what} is the wait after each last event, so it cannot be negative or fall before "
            f"the sequence's start or end; sequence {index} has {waits[index]:g}, and needs at "
            f"least {silence[index]:g}. Sequences from to_sequences(..., end=None) have no end."
        )
