"""Minibatches of cases of similar length."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

_LENGTH_JITTER = 0.1


class TrainingData(Protocol):
    """What an estimator trains on. It must be picklable, for a checkpoint to recognise it."""

    @property
    def lengths(self) -> np.ndarray:
        """Each item's length; items of like lengths are batched together."""

    def batch(self, indices: np.ndarray) -> Mapping[str, Any]:
        """Return the arguments of the module's ``loss`` for these items."""


@dataclass
class Batches:
    """Some items of `data`, in batches that `shuffle` draws anew."""

    data: TrainingData
    indices: np.ndarray
    strata: np.ndarray  # of all the items
    batch_size: int
    device: torch.device

    def __post_init__(self) -> None:
        self._groups = self._group(self.data.lengths[self.indices])

    def __len__(self) -> int:
        return -(-len(self.indices) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Any]]:
        for group in self._groups:
            batch = to_tensors(self.data.batch(group), self.device)
            yield batch, batch.get("y")

    def shuffle(self, rng: np.random.Generator) -> None:
        """Regroup by jittered length: little padding, and other companions in each epoch.

        Lengths are ranked within each stratum, so that every batch has its share of each. Where
        length tells the class, a batch of one class would give BatchNorm the answer.
        """
        jitter = np.exp(rng.normal(0, _LENGTH_JITTER, len(self.indices)))
        lengths = self.data.lengths[self.indices] * jitter
        groups = self._group(_places(lengths, self.strata[self.indices], rng)[0])
        self._groups = [groups[i] for i in rng.permutation(len(groups))]

    def _group(self, keys: np.ndarray) -> list[np.ndarray]:
        # Even sizes, since a small last batch makes a noisy step.
        return np.array_split(self.indices[np.argsort(keys, kind="stable")], len(self))


def to_tensors(batch: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """Move a batch's arrays to `device`; other values pass through."""
    return {
        name: torch.as_tensor(value, device=device)
        if isinstance(value, np.ndarray | torch.Tensor)
        else value
        for name, value in batch.items()
    }


def budget_batches(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Yield groups of indices, longest first, whose padded size is at most `budget` or one item."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, int(lengths[order[start]])))
        yield order[start : start + size]
        start += size


def split_validation(
    strata: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return training and validation indices. Every stratum keeps an item for training."""
    rank, is_last = _places(rng.random(len(strata)), strata, rng)
    rank[is_last] = np.inf
    n_valid = min(max(1, round(fraction * len(strata))), int(np.isfinite(rank).sum()))
    by_rank = np.argsort(rank, kind="stable")
    return np.sort(by_rank[n_valid:]), np.sort(by_rank[:n_valid])


def _places(
    keys: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's place by key in its stratum, as a share, and whether it is the last."""
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    place = np.argsort(np.lexsort((keys, codes))) - (sizes.cumsum() - sizes)[codes]
    return (place + rng.random(len(keys))) / sizes[codes], place == sizes[codes] - 1
