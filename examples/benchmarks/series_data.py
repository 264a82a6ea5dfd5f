"""Readers of ``series/``: 60 classification and 7 regression sets, and the peers' results on them.

``NAME.npz`` holds ``X_train``, ``y_train``, ``X_test`` and ``y_test``, the official split of a set
of https://timeseriesclassification.com (UCR, UEA and TSER). NaN pads a case or marks a gap.
``published.csv`` has one row per set, with its task and the peers' accuracy or RMSE.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Split(NamedTuple):
    """One data set. X is (n_cases, n_channels, n_timepoints)."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def published(data, task):
    """Return the peers' results, indexed by set name; task: classification or regression."""
    path = data / "series" / "published.csv"
    if not path.exists():
        raise SystemExit(f"There is no {path}; see --data.")
    results = pd.read_csv(path, index_col="name")
    return results[results["task"] == task]


def load(data, name):
    """Return the official split of one set."""
    with np.load(data / "series" / f"{name}.npz") as arrays:
        return Split(*(arrays[field] for field in Split._fields))
