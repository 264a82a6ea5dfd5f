"""The weights of the neural estimators, from format 1 to format 2."""

import re
from typing import Any

# Format 1 named a layer of a sequence by its position. Format 2 names it by its kind.
_LAYERS = {
    "feed_forward": {0: "LayerNorm_0", 1: "Linear_0", 3: "Linear_1"},
    "gate": {0: "LayerNorm_0", 1: "Linear_0"},
    "convolution.out": {0: "FrameBatchNorm_0", 2: "Linear_0"},
    "subsampling.out": {0: "Linear_0"},
    "score": {0: "Linear_0", 2: "Linear_1"},
    "project": {0: "LayerNorm_0", 1: "Linear_0"},
    "merge": {0: "Linear_0"},
    "features": {1: "Linear_0"},
}
_POSITION = re.compile(rf"({'|'.join(map(re.escape, _LAYERS))})\.(\d+)\.")


def name_layers(state: dict[str, Any]) -> None:
    if "module_" in state:
        state["module_"] = {
            _POSITION.sub(lambda found: f"{found[1]}.{_LAYERS[found[1]][int(found[2])]}.", key): w
            for key, w in state["module_"].items()
        }
