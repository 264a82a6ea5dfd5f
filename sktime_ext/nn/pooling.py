"""From a case's frames to one vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .packing import Lengths

POOLINGS = ("attentive", "mean", "max", "mean-max")


class SequencePooling(nn.Module):
    """Pools the valid frames of each case.

    Parameters
    ----------
    d_model : int
        Width of the frames.
    kind : {"attentive", "mean", "max", "mean-max"}
        ``"attentive"`` is the mean and standard deviation under learned weights of the frames
        (Okabe et al. 2018).

    Attributes
    ----------
    n_features : int
        Width of the output.
    """

    def __init__(self, d_model: int, kind: str) -> None:
        super().__init__()
        if kind not in POOLINGS:
            raise ValueError(f"kind must be one of {POOLINGS}; got {kind!r}.")
        self.kind = kind
        self.n_features = d_model if kind in ("mean", "max") else 2 * d_model
        if kind == "attentive":
            self.score = nn.Sequential(
                nn.Linear(d_model, 32), nn.Tanh(), nn.Linear(32, 1, bias=False)
            )

    def forward(self, x: Tensor, lengths: Sequence[int] | Tensor | None = None) -> Tensor:
        """Map ``(n_cases, n_frames, d_model)`` to ``(n_cases, n_features)``."""
        valid = Lengths.of(x, lengths).mask(x.shape[1])
        barrier = torch.zeros_like(x[..., :1]) if valid is None else valid[..., None].to(x).log()
        if self.kind == "attentive":
            weights = (self.score(x) + barrier).softmax(1)
            mean = (weights * x).sum(1)
            variance = (weights * (x - mean[:, None]).square()).sum(1)
            return torch.cat([mean, (variance + 1e-5).sqrt()], 1)
        parts = [(barrier.softmax(1) * x).sum(1)] if "mean" in self.kind else []
        parts += [(x + barrier).max(1).values] if "max" in self.kind else []
        return torch.cat(parts, 1)
