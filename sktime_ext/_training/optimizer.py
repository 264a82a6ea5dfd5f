"""AdamW with all its gradients in one buffer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# 0.98 is the Conformer paper's; torch's 0.999 would remember most of a short run.
_BETAS = 0.9, 0.98


class AdamW(torch.optim.AdamW):
    """Decays the weight matrices only. Each parameter's gradient is a view of `gradient`.

    Zeroing or clipping them then takes one call. One call per parameter would be a twentieth of
    a small network's step.
    """

    gradient: Tensor
    _views: Sequence[Tensor | None] = ()

    def __init__(self, module: nn.Module, lr: float, weight_decay: float, fused: bool) -> None:
        matrices = [p for p in module.parameters() if p.ndim > 1]
        vectors = [p for p in module.parameters() if p.ndim <= 1]
        groups: list[dict] = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
        super().__init__(groups, lr, betas=_BETAS, weight_decay=weight_decay, fused=fused)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Zero the buffer. It is laid out anew if a callback froze a layer or set a gradient."""
        parameters = [p for group in self.param_groups for p in group["params"]]
        is_intact = len(parameters) == len(self._views) and all(
            p.grad is view and p.requires_grad == (view is not None)
            for p, view in zip(parameters, self._views, strict=True)
        )
        if is_intact:
            self.gradient.zero_()
            return
        sizes = [p.numel() for p in parameters]
        self.gradient = parameters[0].new_zeros(sum(sizes))
        for p, part in zip(parameters, self.gradient.split(sizes), strict=True):
            # The fused step takes a gradient to have its parameter's strides, and skips None.
            p.grad = part.as_strided(p.shape, p.stride()) if p.requires_grad else None
        self._views = [p.grad for p in parameters]
