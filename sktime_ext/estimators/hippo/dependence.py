"""Which training cases depend on each other, and so must be held out together."""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha1
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..._inputs.series.cases import Cases
from ..._inputs.series.packed import group_cases, pack
from ..._numerics.blocks import SMALL_BLOCK
from ..._numerics.models.folds import Fold, group_folds, recording_folds
from ..._numerics.models.overlap import find_recordings, step_tokens
from ..._numerics.threads import map_blocks

# Cases are sorted by this many of their first values, which no change of unit reorders.
_SORT_VALUES = 16


class Dependence(NamedTuple):
    """The distinct cases, in an order that does not depend on the user's, and their folds."""

    distinct: np.ndarray  # indices of the cases
    copy_of: np.ndarray  # each case's place in `distinct`
    folds: list[Fold]  # of places in `distinct`
    worth: float  # how many independent cases a distinct one counts as; at most 1


def find_dependence(
    cases: Cases, strata: np.ndarray, groups: np.ndarray | None, n_threads: int | None
) -> Dependence:
    """Find copies, and fold the others by their `groups` or else by their overlaps.

    `strata` are classes from 0, which the folds share out. Equal cases of two groups stay apart,
    and so do those that may be equal by chance.
    """
    if groups is None:
        groups = np.zeros(len(cases), int)
    distinct, copy_of = _find_copies(cases, strata, groups)
    lowest = np.full(len(distinct), strata.max())
    np.minimum.at(lowest, copy_of, strata)
    if groups.min() < groups.max():
        numbers = np.unique(groups[distinct], return_inverse=True)[1]
        folds, n_alike = group_folds(numbers, lowest), len(distinct) / (numbers.max() + 1)
        shared = _share_between_groups(lowest, numbers)
    else:
        (folds, n_alike), shared = _overlap_folds(cases.take(distinct), lowest, n_threads), 0.0
    # A group of n similar cases counts as the root of n independent ones. Cases that must all have
    # one class count as one.
    return Dependence(distinct, copy_of, folds, 1 / max(n_alike**0.5, 1 + (n_alike - 1) * shared))


def _share_between_groups(classes: np.ndarray, groups: np.ndarray) -> float:
    """Return the share of the classes' variance that lies between the groups."""
    pairs, counts = np.unique([groups, classes], axis=1, return_counts=True)
    within = 1 - np.sum(counts**2 / np.bincount(groups)[pairs[0]]) / len(groups)
    total = 1 - np.sum(np.square(np.bincount(classes) / len(classes)))
    return float(1 - within / total) if total > 0 else 0.0


def _find_copies(
    cases: Cases, strata: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct cases, in an order set by their content, and each one's place there."""
    keys: list[tuple] = []
    for case, group in zip(cases, groups.tolist(), strict=True):
        values = _comparable(case)
        digest = sha1(values.data, usedforsecurity=False).digest()
        keys.append((tuple(values[0, :_SORT_VALUES].tolist()), digest, group))
    counts = Counter(keys)
    repeated = {key: index for index, key in enumerate(keys) if counts[key] > 1}
    if repeated:
        by_chance = set(compress(repeated, _are_common(cases, list(repeated.values()))))
        keys = [(*key, strata[i], i) if key in by_chance else key for i, key in enumerate(keys)]
    # Shuffled, because the rounding errors of a decomposition link neighboring rows.
    ordered = sorted(set(keys))
    place = dict(zip(ordered, np.random.default_rng(0).permutation(len(ordered)), strict=True))
    copy_of = np.array([place[key] for key in keys])
    return np.unique(copy_of, return_index=True)[1], copy_of


def _are_common(cases: Cases, indices: list[int]) -> Iterator[bool]:
    """Say of each case whether independent ones could equal it, as short runs of small counts do.

    That is so if its values, at their frequencies, would coincide in some pair of all the cases.
    """
    some = cases.data[:: -(-cases.lengths.sum() * cases.n_channels // SMALL_BLOCK)]
    values = np.sort(np.concatenate([_comparable(case).ravel() for case in some]))
    for index in indices:
        case = _comparable(cases[index])
        counts = np.searchsorted(values, case, "right") - np.searchsorted(values, case)
        yield np.log(np.maximum(counts, 1) / len(values)).sum() > -2 * np.log(len(cases))


def _comparable(case: np.ndarray) -> np.ndarray:
    return np.fmin(case, np.inf, dtype=np.float64, order="C")  # NaN does not sort


def _overlap_folds(
    cases: Cases, strata: np.ndarray, n_threads: int | None
) -> tuple[list[Fold], float]:
    """Return the folds, and the mean number of cases that hold a sample."""
    blocks = group_cases(cases.lengths * cases.n_channels)
    tokens = map_blocks(lambda rows: step_tokens(pack(cases, rows)[0]), blocks, n_threads)
    recording, start = find_recordings(np.concatenate(tokens), np.r_[0, cases.lengths.cumsum()])
    spans = np.zeros(recording.max() + 1)
    np.maximum.at(spans, recording, start + cases.lengths)
    n_alike = max(1.0, cases.lengths.sum() / spans.sum())
    return recording_folds(recording, start, cases.lengths, strata), n_alike
