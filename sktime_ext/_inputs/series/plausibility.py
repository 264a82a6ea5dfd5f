"""Warnings for series that can be read as given, but were probably meant otherwise."""

import re
import warnings
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from ..._numerics.blocks import BLOCK_ROWS
from .cases import Series

# A case 30 times louder than the rest is plausible. 8-bit audio is 128 times its float form.
_SCALE_RATIO = 50
_MIN_AGREEING_CASES = 3  # one or two cases may be outliers; more point to another unit
_PROBED_CASES = 12
# Multiples of the golden ratio spread evenly over [0, 1), and keep in step with no period.
_SPREAD = np.arange(256) * (np.sqrt(5) - 1) / 2 % 1

_KEY_NAME = re.compile(r"(.*[_ .])?(id|time|timestamp|datetime|date)|case|subject", re.IGNORECASE)
_LONG_TABLE_ADVICE = (
    "X is read as (n_cases, n_timepoints), with one whole series per row. If its rows are time "
    "points, make cases of it with sktime_ext.series.to_cases(X, case=..., time=...)."
)


def warn_if_transposed(n_channels: int, n_timepoints: int, fix: str) -> None:
    """Warn of cases whose shape is typical of (n_timepoints, n_channels)."""
    # Arrays of hundreds of sensors exist, but they record more than a few time points.
    ratio = 10 if n_timepoints <= 16 else 30
    # A short spectrogram has far more bins than frames, and one more than a power of two of them.
    is_spectrogram = any(n_channels % (2**k + 1) == 0 for k in range(5, 16))
    if n_channels >= max(32, ratio * n_timepoints) and not is_spectrogram:
        _warn(
            f"X is read as cases of {n_channels} channels and at most {n_timepoints} time points, "
            "because a case is (n_channels, n_timepoints). If the time and channel axes are "
            f"swapped, transpose them: {fix}."
        )


def warn_of_row_numbers(labels: Iterable[Any]) -> None:
    """Warn of the column in which ``to_csv`` wrote the index, as pandas or polars read it back."""
    for label in (each for each in labels if each in ("Unnamed: 0", "")):
        _warn(
            f"Column {label!r} looks like the row numbers that to_csv wrote. Read as a value, they "
            "give the label away if the rows were sorted. Drop it, or read with index_col=0."
        )


def warn_if_long_table(table: np.ndarray, labels: list[Any]) -> None:
    """Warn of a 2D `X` whose rows look like time points. `labels` are its column labels."""
    n_rows, n_columns = table.shape
    if keys := [label for label in labels if isinstance(label, str) and _KEY_NAME.fullmatch(label)]:
        _warn(
            f"Column {keys[0]!r} of X looks like an id or a time, as in a long table. "
            f"{_LONG_TABLE_ADVICE} Otherwise drop that column."
        )
    elif (pair := _find_id_and_time(table[:BLOCK_ROWS])) is not None:
        key, time = (labels[i] if labels else i for i in pair)
        _warn(
            f"Columns {key!r} and {time!r} of X look like the id and the time of a long table. "
            + _LONG_TABLE_ADVICE
        )
    elif n_rows >= 1000 and n_columns <= 6:  # stereo, or a motion sensor's axes
        _warn(
            f"X has {n_rows} cases of only {n_columns} time point(s). {_LONG_TABLE_ADVICE} If it "
            "is one recording of (n_timepoints, n_channels), pass [X.T], or cut that into cases "
            "with sktime_ext.series.sliding_windows."
        )


def measure_levels(data: Series, time_channel: int | None) -> dict[str, Any] | None:
    """Return the range of the peaks of a sample of the cases, or None if all of them are 0."""
    chosen = range(len(data)) if len(data) <= _PROBED_CASES else _spread(len(data), _PROBED_CASES)
    probes = np.array([_probe(data[index], time_channel) for index in chosen])
    peaks = [peak for peak in np.fmax.reduce(probes, (1, 2)).tolist() if 0 < peak < np.inf]
    if not peaks:
        return None
    return {
        "lowest": min(peaks),
        "highest": max(peaks),
        "n_cases": len(peaks),
        # As samples of up to 32 bits are, whatever type holds them.
        "whole_numbers": max(peaks) <= 2**32 and not any(map(_has_fractions, probes)),
        "integer_type": data[0].dtype.kind in "iu",
    }


def warn_if_rescaled(
    data: Series, time_channel: int | None, fitted: dict[str, Any] | None, what: str = "X"
) -> None:
    """Warn if all cases are far above or below the `fitted` levels, as in another unit."""
    if fitted is None or data[0].size == 0:
        return
    low, high = fitted["lowest"] / _SCALE_RATIO, fitted["highest"] * _SCALE_RATIO
    if low <= np.fmax.reduce(_probe(data[0], time_channel), None) <= high:
        return
    given = measure_levels(data, time_channel)
    if given is None:
        return
    # A change between integer samples and fractions is evidence even in a single case.
    if given["lowest"] > high:
        converted = given["whole_numbers"] and not fitted["whole_numbers"]
    elif given["highest"] < low:
        converted = fitted["integer_type"] and not given["whole_numbers"]
    else:
        return
    if converted or given["n_cases"] >= _MIN_AGREEING_CASES:
        _warn(
            f"{what} is on another scale than the training data: its values reach about "
            f"{given['highest']:.3g}, and theirs {fitted['highest']:.3g}. Convert it to the unit "
            "used in fit. For audio, int16 samples are 32768 times those in [-1, 1]."
        )


@lru_cache(maxsize=64)
def _spread(size: int, count: int) -> np.ndarray:
    return (_SPREAD[:count] * size).astype(np.intp)


def _probe(case: np.ndarray, time_channel: int | None) -> np.ndarray:
    """Return the magnitudes of a few hundred of a case's values, whatever its length."""
    points = _spread(case.shape[1], max(8, len(_SPREAD) // len(case)))
    probe = np.abs(case[:, points], dtype=np.float64)
    if time_channel is not None:
        probe[time_channel] = 0
    return probe


def _has_fractions(probe: np.ndarray) -> bool:
    return bool((np.modf(probe)[0] > 0).any())


def _find_id_and_time(table: np.ndarray) -> tuple[int, int] | None:
    """Return a column that is constant in runs of rows, and one that restarts with each run."""
    if len(table) < 12 or not 3 <= table.shape[1] <= 64:  # too small to tell, or as wide as series
        return None
    changes, rises = table[1:] != table[:-1], table[1:] > table[:-1]
    n_runs = changes.sum(axis=0) + 1
    for key in np.flatnonzero((n_runs > 1) & (n_runs <= len(table) // 3)):
        restarts = ~rises[changes[:, key]].all(axis=0)
        is_time = rises[~changes[:, key]].all(axis=0) & restarts
        if is_time.any():
            return int(key), int(is_time.argmax())
    return None


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)  # about where the user called the estimator
