"""Running a fitted network over many cases, in bounded memory."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch

from ..._inputs.series.cases import Series
from ..._training.batches import budget_batches
from ..._training.devices import positions_per_batch, predicting, to_tensors
from .data import network_inputs
from .scaling import Scaling


def apply_network(
    module: Any,
    cases: Series,
    scaling: Scaling,
    method: str = "forward",
    *,
    double: bool = False,
) -> np.ndarray:
    """Return what the `method` of a module in evaluation mode gives for each case."""
    device = module.step_scale.device
    double = double and device.type != "mps"
    run = getattr(deepcopy(module).double() if double else module, method)
    lengths = np.array([case.shape[1] for case in cases])
    # The cost in frames: attention grows as their square, and the front end as the samples.
    frames = -(-lengths // module.subsampling.factor)
    cost = frames * (1 + frames // 256) + lengths * len(cases[0]) // 512
    groups = list(budget_batches(cost, positions_per_batch(device)))
    results = []
    with predicting(device):
        for group in groups:
            inputs = network_inputs([cases[i] for i in group], scaling, "f8" if double else "f4")
            results.append(run(**to_tensors(inputs, device)))
    return torch.cat(results).cpu().numpy()[np.argsort(np.concatenate(groups))]


def attention_weights(module: Any, case: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return ``(n_layers, n_heads, n_frames, n_frames)`` for one case."""
    module, device = deepcopy(module), module.step_scale.device
    layers: list[list[torch.Tensor]] = [[] for _ in module.encoder.blocks]
    for block, rows in zip(module.encoder.blocks, layers, strict=True):
        block.attention.softmax.register_forward_hook(lambda *call, r=rows: r.append(call[2]))
    with predicting(device):
        module(**to_tensors(network_inputs([case], scaling), device))
        return torch.stack([torch.cat(rows, 2)[:, 0] for rows in layers]).cpu().numpy()
