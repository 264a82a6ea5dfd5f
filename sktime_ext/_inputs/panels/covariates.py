"""The columns that are known in advance, as numbers and as indicators of categories."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from ..frames import column_numbers
from ..series.long_table import check_spelling, number_rows
from ..series.readings import plain_labels

_MOST_CATEGORIES = 32  # of a column that get an indicator; rarer ones count as one other


class Covariate(NamedTuple):
    """How one column is read."""

    name: Any
    categories: list[str] | None  # the commonest first; None for numbers
    mean: float
    deviation: float

    @property
    def width(self) -> int:
        """The number of columns that it expands to."""
        return 1 if self.categories is None else len(self.categories)


def fit_covariate(column: nw.Series) -> Covariate:
    """Return the categories of a column, or the scale of its numbers."""
    if column.dtype.is_temporal():
        raise ValueError(
            f"Column {column.name!r} of X holds times, and every column but the time and the keys "
            "must hold numbers or categories. Drop it, or turn it into a number of days."
        )
    is_boxed = column.dtype == nw.Object and all(isinstance(x, Real) for x in column.drop_nulls())
    if column.dtype.is_numeric() or column.dtype == nw.Boolean or is_boxed:
        values = _numbers(column)
        values = values[~np.isnan(values)]
        if len(values) == 0 or np.ptp(values) == 0:  # its effect cannot be known
            return Covariate(column.name, None, 0.0, np.inf)
        return Covariate(column.name, None, float(values.mean()), float(values.std()))
    codes, labels = _labels(column)
    if labels:
        check_spelling(labels, column.name)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    ranked = sorted(zip(-counts, labels, strict=True))[:_MOST_CATEGORIES]
    return Covariate(column.name, [label for _, label in ranked], 0.0, 1.0)


def read_covariates(frame: nw.DataFrame, covariates: Sequence[Covariate]) -> np.ndarray:
    """Return (n_rows, n_covariates): standardized numbers or categories' codes; NaN if missing."""
    out = np.empty((len(frame), len(covariates)), np.float32)
    for target, (name, categories, mean, deviation) in zip(out.T, covariates, strict=True):
        column = frame.get_column(name)
        if categories is None:
            target[:] = (_numbers(column) - mean) / deviation
        else:
            codes, labels = _labels(column)
            known = [categories.index(each) if each in categories else -1 for each in labels]
            target[:] = np.array([*known, np.nan])[codes]
    return out


def expand(values: np.ndarray, covariates: Sequence[Covariate]) -> np.ndarray:
    """Return what `read_covariates` gave with a column for each category, and 0 for NaN."""
    parts = [np.empty((len(values), 0), np.float32)]
    for column, covariate in zip(values.T[:, :, None], covariates, strict=True):
        if covariate.categories is None:
            parts.append(np.nan_to_num(column))
        else:
            parts.append(column == np.arange(len(covariate.categories)))
    return np.hstack(parts)


def _numbers(column: nw.Series) -> np.ndarray:
    values = column_numbers(column, "X").astype(np.float64, copy=False)
    if np.isinf(values).any():
        raise ValueError(
            f"Column {column.name!r} of X is infinite at row {np.isinf(values).argmax()}."
        )
    return values


def _labels(column: nw.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's code, or -1 if it is missing, and the label of each code."""
    codes, first_rows = number_rows([column])
    return codes, [str(label) for label in plain_labels(column[first_rows].to_list())]
