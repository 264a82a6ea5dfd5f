"""The `y` of the series estimators."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets


def read_classes(y: Any, owner: str) -> np.ndarray:
    """Return one class label per case, for the estimator named `owner`."""
    labels = column_or_1d(_read(y, owner, dtype=None), warn=True)
    check_classification_targets(labels)
    return labels


def read_numbers(y: Any, owner: str) -> np.ndarray:
    """Return finite float64 targets, 1D or 2D, for the estimator named `owner`."""
    return _read(y, owner, dtype=np.float64)


def _read(y: Any, owner: str, dtype: type | None) -> np.ndarray:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    return check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
