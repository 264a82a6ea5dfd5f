"""The whole bank: its three tables of features, and its fitted state as plain values.

- ``filters``: the pooled responses of the LegT filters.
- ``ranks``: the ranks of the summaries of each channel, and their squares.
- ``linear``: those summaries as they are, and the LegS coefficients of each channel.
"""

from typing import Any

import numpy as np

from .cleaning import Sizes, Units, fit_sizes, fit_units, rescale, resize
from .filters import (
    FEATURES_PER_GROUP,
    draw_filters,
    filter_features,
    filter_names,
    with_thresholds,
)
from .gaps import fill_gaps, fit_shared_curves
from .legendre import cell_weights
from .pooling import Filters
from .ranks import Ranks, fit_ranks, rank_features
from .summaries import READINGS, RECENT_SHARE, legs_coefficients, summarize_readings

Bank = dict[str, Any]
TABLES = ("filters", "ranks", "linear")

_SUMMARIES = (*READINGS, "low_outlier", "high_outlier")
# Enough for any linear function of a short case, and for the broad bands of a long spectrum.
_LEGS_ORDER = 64
# The cases that give the shared curves and the thresholds.
_FEW_CASES = 64


def fit_bank(
    values: np.ndarray, bounds: np.ndarray, n_features: int, rng: np.random.Generator
) -> Bank:
    """Return a bank of `n_features` columns, from cases in random order. Overwrites `values`."""
    n_channels, length = len(values), int(np.median(np.diff(bounds)))
    units = fit_units(values, bounds)
    outliers = rescale(values, bounds, units)
    readings = summarize_readings(values, bounds, RECENT_SHARE)
    bank: Bank = {
        "units": units._asdict(),
        "sizes": fit_sizes(*_moments(readings))._asdict(),
        "recent_share": RECENT_SHARE,
    }
    summaries = _resize_and_summarize(bank, values, bounds, readings, outliers)
    few = bounds[: _FEW_CASES + 1]
    curves = fit_shared_curves(values, few, length)
    fill_gaps(values, few, curves)
    order = min(_LEGS_ORDER, length)

    # The filters get at least half of the columns, however many channels there are.
    n_ranks = min(2 * summaries.shape[1], n_features // 4)
    n_linear = min(summaries.shape[1] + order * n_channels, n_features // 4)
    n_pooled = n_features - n_ranks - n_linear
    filters = draw_filters(-(-n_pooled // FEATURES_PER_GROUP), n_channels, length, rng)
    filters = with_thresholds(filters, values, few, rng)
    return bank | {
        "n_columns": {"filters": n_pooled, "ranks": n_ranks, "linear": n_linear},
        "shared_curves": curves,
        "filters": filters._asdict(),
        "ranks": fit_ranks(summaries)._asdict(),
        "legs_weights": cell_weights(min(2 * order, length), order).T.copy(),
    }


def apply_bank(bank: Bank, values: np.ndarray, bounds: np.ndarray) -> dict[str, np.ndarray]:
    """Return the float32 `TABLES` of these cases. Overwrites `values`."""
    outliers = rescale(values, bounds, Units(**bank["units"]))
    readings = summarize_readings(values, bounds, bank["recent_share"])
    summaries = _resize_and_summarize(bank, values, bounds, readings, outliers)
    fill_gaps(values, bounds, bank["shared_curves"])
    ranks = Ranks(**bank["ranks"])
    summaries = np.where(np.isnan(summaries), ranks.medians, summaries)
    coefficients = legs_coefficients(values, bounds, bank["legs_weights"])
    tables = {
        "filters": filter_features(values, bounds, Filters(**bank["filters"])),
        "ranks": rank_features(summaries, *ranks),
        "linear": np.hstack([summaries, coefficients.reshape(len(summaries), -1)], dtype="f4"),
    }
    return {name: tables[name][:, : bank["n_columns"][name]] for name in TABLES}


def column_names(bank: Bank, channels: list[str]) -> list[str]:
    """Name the columns of the `TABLES`, laid side by side."""
    summaries = ["log_length", "log_gain"]
    summaries += [f"{c}_{summary}" for summary in _SUMMARIES for c in channels]
    orders = range(bank["legs_weights"].shape[1])
    names = {
        "filters": filter_names(Filters(**bank["filters"]), channels),
        "ranks": [f"{name}_{kind}" for name in summaries for kind in ("rank", "rank_squared")],
        "linear": summaries + [f"{c}_legs{n}" for n in orders for c in channels],
    }
    return [name for table in TABLES for name in names[table][: bank["n_columns"][table]]]


def _moments(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return readings[:, READINGS.index("mean")], readings[:, READINGS.index("deviation")]


def _resize_and_summarize(
    bank: Bank, values: np.ndarray, bounds: np.ndarray, readings: np.ndarray, outliers: np.ndarray
) -> np.ndarray:
    """Resize odd cases in place, and return the summaries of each case, then of its channels."""
    log_gains = resize(values, bounds, *_moments(readings), Sizes(**bank["sizes"]))
    if log_gains.any():
        readings = summarize_readings(values, bounds, bank["recent_share"])
    by_channel = np.hstack([readings, np.arcsinh(outliers)]).reshape(len(readings), -1)
    return np.column_stack([np.log(np.diff(bounds)), log_gains, by_channel])
