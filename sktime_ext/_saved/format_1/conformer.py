"""The Conformer estimators, from format 1 to format 2."""

from collections.abc import Callable
from typing import Any


def upgrade_conformer(state: dict[str, Any]) -> None:
    if "module_" not in state:
        return
    # Augmentation belongs to the training, and no prediction reads it.
    weights = state["module_"].items()
    state["module_"] = {key: w for key, w in weights if not key.startswith("augmentation.")}
    state["_network_"] = {k: v for k, v in state["_network_"].items() if k != "ordered"}


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {"BaseConformer": upgrade_conformer}
