"""One label for each sliding window, from those of its time points."""

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._numerics.grids.cells import commonest_labels
from ..labels import MOST_CLASSES
from .targets import check_point_labels

LABELS = ("auto", "commonest", "last", "mean", "max", "center")


def window_labels(row: np.ndarray, index: int, length: int, step: int, how: str) -> np.ndarray:
    """Return the label of each window of the recording at `index`. Floats may hold NaN."""
    import pandas as pd

    if row.dtype.kind != "f" or how == "commonest":
        row = check_point_labels(row, index)
    if how in ("mean", "max") and row.dtype.kind not in "fiub":
        raise ValueError(f"label={how!r} needs numbers, but case {index} of y has {row[0]!r}.")
    if how == "commonest":
        codes, classes = pd.factorize(row, sort=True)
        winners = commonest_labels(codes, len(classes), int(length), int(step))
        return classes.astype(row.dtype)[winners]
    if len(row) < length:
        return row[:0]
    windows = sliding_window_view(row, length)[::step]
    if how in ("mean", "max"):
        return getattr(windows, how)(axis=1)
    return windows[:, -1 if how == "last" else length // 2]


def warn_of_counts(rows: list[np.ndarray]) -> None:
    """Warn if whole numbers, which would be read as classes, look like a count."""
    for index, row in enumerate(rows):
        if row.dtype.kind in "iu" and (n_values := len(np.unique(row))) > MOST_CLASSES:
            warnings.warn(
                f"Case {index} of y has {n_values} different whole numbers, like a count, but each "
                'window gets its commonest. Pass label="last" for a count, or "commonest".',
                stacklevel=3,
            )
            return
