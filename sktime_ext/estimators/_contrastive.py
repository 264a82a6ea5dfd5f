"""The aligner's refinement: its module, its loss and its batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from .._numerics.alignment.closed_form import Map
from .._numerics.alignment.retrieval import Pairs
from .._training.task import Batch, Task


class Correction(nn.Module):
    """A linear map from whitened rows, trained as a change to its closed form."""

    start: Tensor

    def __init__(self, start: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("start", torch.tensor(start, dtype=torch.float32, device="cpu"))
        self.change = nn.Parameter(torch.zeros_like(self.start))
        self.shift = nn.Parameter(torch.zeros_like(self.start[0]))
        self.unit = len(start) ** -0.5  # the size of an entry, so that one lr suits any width

    def weights(self) -> tuple[Tensor, Tensor]:
        """Return the matrix and the bias."""
        return self.start + self.unit * self.change, self.unit * self.shift

    def forward(self, rows: Tensor) -> Tensor:
        matrix, bias = self.weights()
        return normalize(torch.addmm(bias, rows, matrix))

    def applied_to(self, closed_form: Map) -> Map:
        """Return the map with the trained weights."""
        matrix, bias = (each.detach().cpu().double().numpy() for each in self.weights())
        return closed_form._replace(rotation=matrix, bias=bias)


class TwoTowers(nn.Module):
    """Maps both sides of a batch, and returns the cosine of every X with every Y."""

    def __init__(self, x_map: Map, y_map: Map) -> None:
        super().__init__()
        self.x, self.y = Correction(x_map.rotation), Correction(y_map.rotation)

    def forward(self, X: Tensor, Y: Tensor) -> Tensor:
        return self.x(X) @ self.y(Y).T


class ContrastiveTask(Task):
    """The symmetric cross-entropy of each row picking its partner (Radford et al. 2021)."""

    scores_by_loss = True

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, outputs: Tensor, targets: dict[str, Any], module: nn.Module) -> Tensor:
        logits = outputs.float() / self.temperature
        if targets["repeats"] is not None:
            logits = logits.masked_fill(targets["repeats"], -torch.inf)
        totals = logits.logsumexp(dim=0) + logits.logsumexp(dim=1)
        return (totals / 2 - logits.diagonal()).mean()

    def predict(self, outputs: Tensor, targets: dict[str, Any]) -> Tensor:
        return outputs.argmax(dim=1)


@dataclass(frozen=True)
class WhitenedPairs:
    """The training data of `TwoTowers`."""

    pairs: Pairs

    def __len__(self) -> int:
        return len(self.pairs.X)

    def batch(self, indices: np.ndarray) -> Batch:
        """Return these pairs. The target of each X is the position of its Y."""
        some = self.pairs.take(indices)
        repeats = some.repeats()
        targets = {"y": np.arange(len(indices)), "repeats": repeats if repeats.any() else None}
        return Batch({"X": some.X, "Y": some.Y}, targets, len(indices))
