"""The Conformer estimators, from format 2 to format 3."""

from typing import Any

from .limits import open_ranges, open_units
from .quick import quick_model

_ASSUMED_CASES = 1000  # format 2 did not count its training cases; only a warm start reads this


def upgrade_backbone(state: dict[str, Any]) -> None:
    """Format 2's rule for leaving readings out of a case's level and size goes."""
    if "_scaling_" not in state:
        return
    old = state["_scaling_"]
    kept = "bound", "soft_clip", "gap_channels", "curve", "curve_scale", "statistics", "lengths"
    state["_n_cases_"] = _ASSUMED_CASES
    state["_scaling_"] = {name: old[name] for name in kept} | {
        "units": open_units(old["mean"], old["scale"]),
        "ranges": open_ranges(len(old["mean"])) if old["by_case"] else None,
    }


def upgrade_blend(state: dict[str, Any]) -> None:
    state.update(n_features="auto", n_threads=None)
    if "_blend_weights_" not in state:
        return
    old, weights = state.pop("_closed_form_"), state["_blend_weights_"]
    state["_quick_"] = [{"n_cases": _ASSUMED_CASES, "state": quick_model(old)}] if old else []
    state["_blend_weights_"] = {
        "network": weights["network"],
        "quick": weights["closed_form"],
        "gives_way": 0.0,
        "is_tempered": False,
    }


def upgrade_segmenter(state: dict[str, Any]) -> None:
    """Format 2's segmenter was the network alone."""
    state.update(blend=0.0, n_threads=None)
    if "_scaling_" in state:
        state.update(_quick_=None, blend_=0.0)
