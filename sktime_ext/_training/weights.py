"""A module's weights as arrays, under names that survive a change to the order of its layers."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn


def export_weights(module: nn.Module) -> dict[str, np.ndarray]:
    """Return the module's state by its saved names."""
    names = _saved_names(module)
    return {names[key]: tensor.cpu().numpy() for key, tensor in module.state_dict().items()}


def import_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Load what `export_weights` gave."""
    names = _saved_names(module).items()
    module.load_state_dict({key: torch.from_numpy(np.array(weights[name])) for key, name in names})


def _saved_names(module: nn.Module) -> dict[str, str]:
    """Map torch's keys to saved names, in which ``out.2.weight`` is ``out.Linear_0.weight``."""
    paths = dict(_paths(module, "", ""))
    split_keys = (key.rpartition(".") for key in module.state_dict())
    return {path + dot + leaf: paths[path + dot] + leaf for path, dot, leaf in split_keys}


def _paths(module: nn.Module, by_position: str, by_kind: str) -> Iterator[tuple[str, str]]:
    yield by_position, by_kind
    seen: Counter[str] = Counter()
    for name, child in module.named_children():
        kind = type(child).__name__
        saved = f"{kind}_{seen[kind]}" if type(module).forward is nn.Sequential.forward else name
        seen[kind] += 1
        yield from _paths(child, f"{by_position}{name}.", f"{by_kind}{saved}.")
