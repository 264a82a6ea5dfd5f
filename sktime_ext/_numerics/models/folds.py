"""Folds that keep dependent cases together, so that none is predicted from its near copies."""

from typing import NamedTuple

import numpy as np

N_FOLDS = 8


class Fold(NamedTuple):
    """Cases that are held out together, as indices."""

    judged: np.ndarray
    near: np.ndarray  # those that overlap them, which are neither trained on nor judged

    @property
    def left_out(self) -> np.ndarray:
        return np.concatenate(self)


def dealing_order(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Sort the groups by the mean of their `strata`, so that each fold gets its share of each."""
    sizes = np.bincount(groups)
    return np.lexsort((sizes, np.bincount(groups, strata) / sizes))


def group_folds(groups: np.ndarray, strata: np.ndarray) -> list[Fold]:
    """Deal the groups, numbered from 0, to folds. A group of one case is in none."""
    sizes, order = np.bincount(groups), dealing_order(groups, strata)
    order = order[sizes[order] > 1]
    fold = np.full(len(sizes), -1)
    fold[order] = np.arange(len(order)) % N_FOLDS
    nothing = np.arange(0)
    return [Fold(np.flatnonzero(fold[groups] == k), nothing) for k in range(fold.max() + 1)]


def recording_folds(
    recording: np.ndarray, start: np.ndarray, lengths: np.ndarray, strata: np.ndarray
) -> list[Fold]:
    """Return folds of whole recordings, or of consecutive blocks of the long ones."""
    order = np.lexsort((lengths, start, recording))
    sizes = np.bincount(recording)
    place = np.argsort(order) - (sizes.cumsum() - sizes)[recording]
    # A recording's size is measured against its stratum, so that a class with few recordings is
    # not held out all at once.
    stratum_size = np.bincount(recording, np.bincount(strata)[strata]) / sizes
    n_blocks = np.clip(N_FOLDS * sizes // stratum_size, 1, -(-sizes // 2)).astype(int)
    first_block = n_blocks.cumsum() - n_blocks
    block = first_block[recording] + place * n_blocks[recording] // sizes[recording]
    edges, ends = np.r_[0, np.bincount(block).cumsum()], start + lengths  # of blocks; of cases

    def near(index: int) -> np.ndarray:
        """Return a block's overlapping neighbors; at most its own number on each side."""
        first, n = edges[index], edges[index + 1] - edges[index]
        cases = order[first : first + n]
        others = np.r_[order[max(first - n, 0) : first], order[first + n : first + 2 * n]]
        overlaps = (start[others] < ends[cases].max()) & (ends[others] > start[cases[0]])
        return others[overlaps & (recording[others] == recording[cases[0]])]

    folds = []
    for judged, nothing in group_folds(block, strata):
        cut = np.unique(block[judged][n_blocks[recording[judged]] > 1])
        neighbours = np.concatenate([nothing, *map(near, cut)])
        folds.append(Fold(judged, np.setdiff1d(neighbours, judged)))
    return folds


def training_means(targets: np.ndarray, weights: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Return for each case the weighted mean of the `targets` that its model is trained on."""
    weighted = np.column_stack([targets, np.ones(len(targets))]) * weights[:, None]
    total = weighted.sum(axis=0)
    sums = total - weighted
    for fold in folds:
        sums[fold.judged] = total - weighted[fold.left_out].sum(axis=0)
    return sums[:, :-1] / np.maximum(sums[:, -1:], 1e-12)


def can_be_judged(targets: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Mark the cases whose class is still trained on when they are held out."""
    has_class = targets > 0
    n_in_class = has_class.sum(axis=0)
    n_trained = n_in_class - has_class
    for fold in folds:
        n_trained[fold.judged] = n_in_class - has_class[fold.left_out].sum(axis=0)
    return (has_class & (n_trained > 0)).any(axis=1)
