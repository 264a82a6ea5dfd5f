"""The Conformer estimators, from format 1 to format 2."""

from typing import Any

import numpy as np


def upgrade_conformer(state: dict[str, Any]) -> None:
    """Format 1 is the network alone, on cases that are all scaled alike."""
    state |= {"normalize": "global", "blend": 0}
    if "module_" not in state:
        return
    state |= {"normalize_": "global", "blend_": 0.0, "_closed_form_": None, "_levels_": None}
    state["_blend_weights_"] = {"network": 1.0, "closed_form": 0.0}
    if "classes_" in state:
        state["_multilabel_"] = False
    # Augmentation belongs to the training, and no prediction reads it.
    weights = state["module_"].items()
    state["module_"] = {key: w for key, w in weights if not key.startswith("augmentation.")}
    old = state["_network_"]
    kept = "d_model", "n_layers", "n_heads", "kernel_size", "dropout", "pooling", "n_outputs"
    state["_network_"] = {name: old[name] for name in kept} | {
        "n_values": old["n_channels"],
        "n_gaps": 0,
        "n_statistics": 0,
        "front_end": _front_end(old["subsampling"], state["module_"]),
    }
    state["_scaling_"] = state["_scaling_"] | {
        "by_case": False,
        "wild_readings": {},
        "bound": np.full(old["n_channels"], 1e6),
        "soft_clip": np.inf,
        "gap_channels": np.arange(0),
        "curve": None,
        "curve_scale": None,
        "statistics": None,
    }


def _front_end(factor: int, weights: dict[str, np.ndarray]) -> list[dict[str, int]]:
    """Return the stages that format 1 derived from the subsampling factor."""
    pooling = max(k for k in range(1, 17) if factor % k == 0)
    last = max(k for k in range(1, 5) if pooling % k == 0 and k * k <= pooling)
    reach = weights["subsampling.stages.0.conv.weight"].shape[2] // 2
    return [
        {"reach": reach, "stride": factor // pooling, "pooling": pooling // last},
        {"reach": 2, "stride": 1, "pooling": last},
    ]
