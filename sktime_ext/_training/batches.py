"""Cutting training data into minibatches, and holding some of it out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from skorch.dataset import Dataset

from .devices import to_tensors
from .task import Batch, Task, TrainingData

# Lengths get about a tenth of noise before sorting, so that batches differ between epochs while the
# padding stays near a fifth.
_LENGTH_JITTER = 0.1


@dataclass(frozen=True)
class Items:
    """Some items of `data`, and what decides which of them share a batch."""

    data: TrainingData
    strata: np.ndarray | None = None  # of all the items; every batch has its share of each
    lengths: np.ndarray | None = None  # of all the items; if given, like lengths go together
    indices: np.ndarray | None = None  # by default, all
    withheld: np.ndarray | None = None  # those that training does not see until `join_at`
    join_at: float = 0.0  # as a share of the run

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self | None]:
        """Return the items to train on, and `fraction` of them to validate on if any is spare."""
        strata = np.zeros(len(self.data)) if self.strata is None else self.strata
        train, valid = split_validation(strata, fraction, rng)
        return replace(self, indices=train), replace(self, indices=valid) if len(valid) else None


class Batches(Dataset):
    """Items as the dataset that skorch hands to callbacks. It is read a batch at a time."""

    def __init__(self, items: Items, batch_size: int, task: Task, device: torch.device) -> None:
        self.data, self.task, self.device = items.data, task, device
        n_items = len(items.data)
        self.indices = np.arange(n_items) if items.indices is None else items.indices
        self.strata = (np.zeros(n_items) if items.strata is None else items.strata)[self.indices]
        self.lengths = (np.ones(n_items) if items.lengths is None else items.lengths)[self.indices]
        self.withheld = np.isin(self.indices, [] if items.withheld is None else items.withheld)
        self.join_at = items.join_at
        self.n_batches = -(-len(self.indices) // batch_size)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def X(self) -> Self:
        """What a scoring callback without a cache passes to the net's `predict`."""
        return self

    @property
    def y(self) -> Any:
        """What it compares those predictions with."""
        return torch.cat([self.task.truth(batch.targets) for batch in self.in_order()])

    def in_order(self) -> Iterator[Batch]:
        """Yield the same batches at every call."""
        return map(self._load, self._group(self.indices, self.lengths))

    def shuffled(self, rng: np.random.Generator, progress: float = 1.0) -> Iterator[Batch]:
        """Yield random batches of like lengths, for an epoch that ends at `progress`.

        Lengths are ranked within each stratum, so that every batch has its share of each. Where
        length predicts the class, a batch of one class would give BatchNorm the answer.
        """
        used = ~self.withheld | (progress > self.join_at)
        lengths = self.lengths[used] * np.exp(rng.normal(0, _LENGTH_JITTER, used.sum()))
        ranks, _ = _rank_in_strata(lengths, self.strata[used], rng)
        groups = self._group(self.indices[used], ranks)
        return (self._load(groups[i]) for i in rng.permutation(len(groups)))

    def _group(self, indices: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
        # Even sizes, since a small last batch makes a noisy step. Every epoch has as many.
        ordered = indices[np.argsort(keys, kind="stable")]
        return np.array_split(np.resize(ordered, max(len(ordered), self.n_batches)), self.n_batches)

    def _load(self, indices: np.ndarray) -> Batch:
        inputs, targets, size = self.data.batch(indices)
        return Batch(to_tensors(inputs, self.device), to_tensors(targets, self.device), size)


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
    rank, is_last = _rank_in_strata(rng.random(len(strata)), strata, rng)
    rank[is_last] = np.inf
    n_valid = min(max(1, round(fraction * len(strata))), int(np.isfinite(rank).sum()))
    by_rank = np.argsort(rank, kind="stable")
    return np.sort(by_rank[n_valid:]), np.sort(by_rank[:n_valid])


def _rank_in_strata(
    keys: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's rank by key as a share of its stratum, and whether it is the last."""
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    place = np.argsort(np.lexsort((keys, codes))) - (sizes.cumsum() - sizes)[codes]
    return (place + rng.random(len(keys))) / sizes[codes], place == sizes[codes] - 1
