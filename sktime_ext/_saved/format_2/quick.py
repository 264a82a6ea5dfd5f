"""The filter bank and the quick models, from format 2 to format 3."""

from typing import Any

import numpy as np

from .limits import open_ranges, open_units


def upgrade_filter_bank(state: dict[str, Any]) -> None:
    if "bank_" in state:
        state["bank_"] = _bank(state["bank_"])


def upgrade_quick_estimator(state: dict[str, Any]) -> None:
    if "model_" in state:
        state["model_"] = quick_model(state["model_"])


def quick_model(old: dict[str, Any]) -> dict[str, Any]:
    """Return the model with its bank upgraded. Its ridge models and their weights stay."""
    return old | {"bank": _bank(old["bank"])}


def _bank(old: dict[str, Any]) -> dict[str, Any]:
    """Format 2's rules for erasing and rescaling go, and what were constants is saved."""
    units, n_columns = old["units"], old["n_columns"]
    kept = "recent_share", "shared_curves", "filters", "ranks", "legs_weights"
    return {name: old[name] for name in kept} | {
        "units": open_units(units["center"], units["scale"]),
        "ranges": open_ranges(len(units["center"])),
        "copying": {
            "shortest_case": 64,
            "longest_gap": 8,
            "context": 4,
            "reach": 128,
            "n_trials": 256,
            "tolerated_error": 1.5,
        },
        "n_pooled": n_columns["filters"],
        "columns": {table: np.arange(n_columns[table]) for table in ("ranks", "linear")},
        "quantiles": np.empty((0, 3), np.int64),
        "n_cells": 1,
        "n_latest": 0,
    }
