"""Event sequences and the Hawkes model, from format 1 to format 2."""

from typing import Any


def upgrade_sequence(state: dict[str, Any]) -> None:
    state.update(features=None, _finished=False)
    for name in ("_stamps", "_start", "_end"):
        if (times := state[name]) is not None:  # an object, which becomes its plain fields
            state[name] = vars(times) | {"dtype": times.dtype.name}


def upgrade_hawkes(state: dict[str, Any]) -> None:
    """Say that the model has no attributes and never finishes, and save what were constants."""
    if "_network_" not in state:
        return
    state.update(features_=[], _attributes_=[], can_finish_=False)
    zone = state["_clock_"]["zone"]
    if zone is not None and zone.startswith(("+", "-")) and "," not in zone:
        state["_clock_"] = state["_clock_"] | {"zone": f"UTC{zone}"}  # one offset held all year
    n_vertices = 1 if state["vertices_"] is None else len(state["vertices_"])
    state["_network_"] = state["_network_"] | {
        "longest_lag": 1e3,
        "n_groups": 16 if len(state["types_"]) + n_vertices <= 32 else 4,
        "n_cosines": 16,
        "softplus_gain": 3.0,
        "finishing_share": 0.0,
        "finish_proba": None,
        "age_knots": [],
        "memory_spans": [1 / 16, 1 / 2, 4.0, 32.0],
        "log_gap_levels": [-9.0, -7.0, -5.0, -4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0],
        "clock_harmonics": [1.0, 2.0, 3.0, 4.0],
    }
