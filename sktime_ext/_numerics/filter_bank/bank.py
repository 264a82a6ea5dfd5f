"""The whole bank: its tables of features, and its fitted state as plain values.

- ``filters``: the pooled responses of the LegT filters.
- ``ranks``: the ranks of the summaries of each channel, and their squares.
- ``linear``: those summaries as they are, and the LegS coefficients of each channel.

Those are the `TABLES` of the public transformer. The quick models also read:

- ``quantiles``: quantiles in intervals of each channel.
- ``summaries``: all summaries, where ``ranks`` and ``linear`` may have room for only some.
- ``samples``: the samples themselves, or their means in equal cells, at their true level and size.
- ``peaks``: what the limit on single readings has taken off those samples.
"""

from typing import Any

import numpy as np

from ..cleaning.gaps import Copying, fill_gaps, fit_shared_curves
from ..cleaning.readings import (
    FEW_CASES,
    LARGEST,
    Ranges,
    Units,
    bound_cases,
    fit_ranges,
    fit_units,
    levels_and_sizes,
    to_common_unit,
)
from .filters import (
    FEATURES_PER_GROUP,
    draw_filters,
    filter_features,
    filter_names,
    with_thresholds,
)
from .legendre import cell_weights
from .pooling import Filters
from .quantiles import interval_quantiles, plan_quantiles
from .ranks import Ranks, fit_ranks, rank_features
from .summaries import READINGS, RECENT_SHARE, cell_means, legs_coefficients, summarize_readings

Bank = dict[str, Any]
TABLES = ("filters", "ranks", "linear")

_SUMMARIES = (*READINGS, "low_outlier", "high_outlier")
# Enough for any linear function of a short case, and for the broad bands of a long spectrum.
_LEGS_ORDER = 64
_MOST_SAMPLES = 1024  # columns; a linear model of more needs more cases than users have


def count_summaries(n_channels: int) -> int:
    """Return the width of the table of summaries."""
    return 2 + len(_SUMMARIES) * n_channels


def fit_bank(
    values: np.ndarray, bounds: np.ndarray, n_features: int, rng: np.random.Generator
) -> Bank:
    """Return a bank of `n_features` columns, from cases in random order. Overwrites `values`."""
    n_channels, length = len(values), int(np.median(np.diff(bounds)))
    units = fit_units(values, bounds)
    excess = to_common_unit(values, bounds, units)
    moments = levels_and_sizes(values, bounds)
    ranges = fit_ranges(*moments)
    changes = bound_cases(values, bounds, moments, ranges)
    summaries = _summaries(values, bounds, RECENT_SHARE, changes, excess)
    few = bounds[: FEW_CASES + 1]
    curves = fit_shared_curves(values, few, length)
    fill_gaps(values, few, curves, Copying())
    order = min(_LEGS_ORDER, length)

    # The filters get at least half of the columns. Where the summaries need more than the rest, a
    # random choice gives every channel and statistic the same chance.
    quarter, n_summaries = n_features // 4, summaries.shape[1]
    n_linear = n_summaries + order * n_channels
    by_priority = np.r_[rng.permutation(n_summaries), n_summaries:n_linear]
    columns = {
        "ranks": np.sort(rng.permutation(2 * n_summaries)[:quarter]),
        "linear": np.sort(by_priority[:quarter]),
    }
    n_pooled = n_features - len(columns["ranks"]) - len(columns["linear"])
    filters = draw_filters(-(-n_pooled // FEATURES_PER_GROUP), n_channels, length, rng)
    return {
        "units": units._asdict(),
        "ranges": ranges._asdict(),
        "recent_share": RECENT_SHARE,
        "shared_curves": curves,
        "copying": Copying()._asdict(),
        "n_pooled": n_pooled,
        "columns": columns,
        "filters": with_thresholds(filters, values, few, rng)._asdict(),
        "ranks": fit_ranks(summaries)._asdict(),
        "legs_weights": cell_weights(min(2 * order, length), order).T.copy(),
        # Ridge and the forest gain nothing from more than a few thousand of these columns.
        "quantiles": plan_quantiles(length, quarter // n_channels),
        "n_cells": min(length, max(1, min(quarter, _MOST_SAMPLES) // n_channels)),
        "n_latest": 0,
    }


def count_columns(bank: Bank) -> int:
    """Return the width of the `TABLES`, laid side by side."""
    return bank["n_pooled"] + sum(map(len, bank["columns"].values()))


def apply_bank(
    bank: Bank, values: np.ndarray, bounds: np.ndarray, for_models: bool
) -> dict[str, np.ndarray]:
    """Return the `TABLES` of these cases, or all tables `for_models`. Overwrites `values`."""
    units, given = Units(**bank["units"]), values.copy()
    excess = to_common_unit(values, bounds, units)
    moments, is_missing = levels_and_sizes(values, bounds), np.isnan(values)
    fill_gaps(values, bounds, bank["shared_curves"], Copying(**bank["copying"]))
    tables = {}
    if for_models:  # in float64, because a linear model may need a small change of a large level
        tables["samples"] = _samples(bank, values, bounds)
        tables["peaks"] = np.zeros(tables["samples"].shape, np.float32)
        if excess.any():
            past = np.nan_to_num((given - units.center[:, None]) / units.scale[:, None] - values)
            past = past.clip(-LARGEST, LARGEST) * excess.any(axis=1).T.repeat(np.diff(bounds), 1)
            tables["peaks"][:] = _samples(bank, past, bounds)
    changes = bound_cases(values, bounds, moments, Ranges(**bank["ranges"]))
    readings, ranks = np.where(is_missing, np.nan, values), Ranks(**bank["ranks"])
    summaries = _summaries(readings, bounds, bank["recent_share"], changes, excess)
    summaries = np.where(np.isnan(summaries), ranks.medians, summaries)
    coefficients = legs_coefficients(values, bounds, bank["legs_weights"])
    linear = np.hstack([summaries, coefficients.reshape(len(summaries), -1)], dtype="f4")
    pooled = filter_features(values, bounds, Filters(**bank["filters"]))
    tables["filters"] = pooled[:, : bank["n_pooled"]]
    tables["ranks"] = rank_features(summaries, *ranks).take(bank["columns"]["ranks"], axis=1)
    tables["linear"] = linear.take(bank["columns"]["linear"], axis=1)
    if for_models:
        tables["quantiles"] = interval_quantiles(values, bounds, bank["quantiles"])
        tables["summaries"] = summaries.astype(np.float32)
    return tables


def column_names(bank: Bank, channels: list[str]) -> list[str]:
    """Name the columns of the `TABLES`, laid side by side."""
    summaries = ["log_length", "log_gain"]
    summaries += [f"{c}_{summary}" for summary in _SUMMARIES for c in channels]
    orders = range(bank["legs_weights"].shape[1])
    names = {
        "ranks": [f"{name}_{kind}" for name in summaries for kind in ("rank", "rank_squared")],
        "linear": summaries + [f"{c}_legs{n}" for n in orders for c in channels],
    }
    pooled = filter_names(Filters(**bank["filters"]), channels)[: bank["n_pooled"]]
    return pooled + [names[table][i] for table in names for i in bank["columns"][table]]


def _summaries(
    values: np.ndarray,
    bounds: np.ndarray,
    recent_share: float,
    changes: np.ndarray,
    excess: np.ndarray,
) -> np.ndarray:
    """Return the summaries of each case, then of its channels."""
    readings, (shifts, log_gains) = summarize_readings(values, bounds, recent_share), changes
    excess = excess - np.stack([shifts.clip(min=0), shifts.clip(max=0)], axis=1)  # of the level too
    by_channel = np.hstack([readings, np.arcsinh(excess)]).reshape(len(readings), -1)
    return np.column_stack([np.log(np.diff(bounds)), log_gains.mean(axis=1), by_channel])


def _samples(bank: Bank, values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return (n_cases, n_channels, k): the cells, then the latest samples, padded by the first."""
    latest = np.maximum(bounds[1:, None] + np.arange(-bank["n_latest"], 0), bounds[:-1, None])
    parts = cell_means(values, bounds, bank["n_cells"]), values[:, latest].swapaxes(0, 1)
    return np.concatenate(parts, axis=2)
