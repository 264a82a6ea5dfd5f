"""Gradient boosting of oblivious trees (as CatBoost has them), with held-out predictions.

All nodes of one depth have the same split, so a tree runs on many time points at once. Trees find
the thresholds and interactions of a calendar or a setting, which smooth units blur.
"""

from typing import NamedTuple

import numpy as np

from ..blocks import BLOCK_ROWS
from ..kernels import inner, kernel
from ..simd.lanes import MAX_LANES as LANES
from ..simd.lanes import exceeds, full, load, look_up, store
from ..simd.tiles import new_tile, read_tile, write_tile
from ..threads import map_blocks

_DEPTH, _N_BINS = 6, 32
_N_TREES, _RATE = 150, 0.2  # for each fold; half the rate gains under 1%, in twice the time
_TRIED_ROWS = 48  # of the table, for each tree
_LEAF_PRIOR = 20.0  # points' worth of zeros in each leaf, since neighboring points are alike
_BACKFITS = 4  # passes that separate the effects of correlated splits


class Trees(NamedTuple):
    """Bit d of a point's leaf says whether ``table[rows[tree, d]] > thresholds[tree, d]``."""

    rows: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray  # (n_trees, 2**depth)
    # If given, the trees multiply the distance from this value to the mean of 0, as the effects on
    # a count do. Otherwise they add.
    zero: float | None


def fit_trees(
    table: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    fold: np.ndarray,
    chances: np.ndarray,
    zero: float | None,
    seed: int,
    n_threads: int | None,
) -> tuple[Trees, np.ndarray]:
    """Return the mean of a model without each `fold`, and their held-out predictions.

    `chances` say how often each row of the table is tried. The held-out error stops the boosting.
    """
    sample = np.sort(table[:, :: 1 + table.shape[1] // BLOCK_ROWS], axis=1)
    edges = sample[:, np.arange(1, _N_BINS) * sample.shape[1] // _N_BINS]
    edges[:, 0] = sample[:, 0]  # so that a rare flag has a bin
    bins = _find_bins(table, edges)
    n_tried, n_folds = np.clip(np.count_nonzero(chances), 1, _TRIED_ROWS), fold.max() + 1
    y = target if zero is None else 1 - target / zero
    # Trees on few rows are quick, and their many interactions take more of them.
    n_trees = _N_TREES if n_tried == _TRIED_ROWS else 2 * _N_TREES

    def boost(k: int) -> tuple[np.ndarray, ...]:
        rng, is_held = np.random.default_rng([seed, k]), fold == k
        keys = rng.exponential(size=(n_trees, len(table))) / np.maximum(chances, 1e-300)
        tried = np.argsort(keys, axis=1)[:, :n_tried].copy()
        order = np.r_[rng.permutation(np.flatnonzero(~is_held)), np.flatnonzero(is_held)]
        given = bins.take(order, axis=1), y[order].astype("f4"), weights[order].astype("f4")
        return _boost(*given, np.count_nonzero(~is_held), tried, zero is not None)

    rows, cuts, leaves, errors = map(
        np.array, zip(*map_blocks(boost, range(n_folds), n_threads), strict=True)
    )
    kept = slice(errors.sum(axis=0).argmin() + 1)
    parts = rows[:, kept], edges[rows, cuts][:, kept], leaves[:, kept]
    held_out = np.empty(len(target))
    for k in range(n_folds):
        held = table.compress(fold == k, axis=1)
        trees = Trees._make([*(part[k].copy() for part in parts), zero])
        held_out[fold == k] = predict_trees(trees, held)
    rows, thresholds, leaves = map(np.concatenate, parts)
    return Trees(rows, thresholds, leaves / np.float32(n_folds), zero), held_out


def predict_trees(trees: Trees, table: np.ndarray) -> np.ndarray:
    """Return the prediction at each time point."""
    sums = _sum_trees(table, trees.rows, trees.thresholds, np.ascontiguousarray(trees.leaves))
    return sums if trees.zero is None else trees.zero * (1 - np.exp(sums))


@kernel
def _find_bins(table: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.zeros(table.shape, np.uint8)
    for row in range(len(table)):
        for edge in edges[row]:
            for point in range(table.shape[1]):
                bins[row, point] += table[row, point] > edge
    return bins


@kernel
def _boost(
    bins: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_trained: int,
    tried: np.ndarray,
    multiplies: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the trees' rows, cuts and leaves, and the error on the points past `n_trained`.

    Each tree is a Newton step on the squared error or, if it `multiplies`, on Poisson's deviance.
    """
    predicted = np.full(len(y), 1.0 if multiplies else 0.0, np.float32)
    rows, cuts = np.empty((len(tried), _DEPTH), np.int32), np.empty((len(tried), _DEPTH), np.int32)
    leaves, errors = np.empty((len(tried), 2**_DEPTH), np.float32), np.zeros(len(tried))
    leaf, pairs = np.empty(len(y), np.uint8), np.empty(len(y), np.complex64)
    histogram = np.empty((_N_BINS, 2 ** (_DEPTH - 1)), np.complex64)
    for tree in range(len(tried)):
        # One addition of a complex number adds both the gradient and the curvature.
        for point in range(len(y)):
            curvature = predicted[point] if multiplies else 1
            leaf[point], pairs[point] = (
                0,
                weights[point] * complex(y[point] - predicted[point], curvature),
            )
        # A third of the points choose the splits, and all of them the leaves' values.
        some = slice(tree % 3 * n_trained // 3, (tree % 3 + 1) * n_trained // 3)
        for depth in range(_DEPTH):
            best = np.float32(-1)
            for row in tried[tree]:
                gain, cut = _best_cut(bins[row, some], leaf[some], pairs[some], depth, histogram)
                if gain > best:
                    best, rows[tree, depth], cuts[tree, depth] = gain, row, cut
            asked, cut = bins[rows[tree, depth]], cuts[tree, depth]
            for point in range(len(y)):
                leaf[point] += (asked[point] > cut) << depth
        sums = np.zeros(2**_DEPTH, np.complex128)
        for point in range(n_trained):
            sums[leaf[point]] += pairs[point]
        for index, step in enumerate(_newton_steps(sums)):
            leaves[tree, index] = _RATE * (np.log1p(max(step, -0.9)) if multiplies else step)
        factors = np.exp(leaves[tree])
        for point in range(len(y)):
            if multiplies:
                predicted[point] *= factors[leaf[point]]
            else:
                predicted[point] += leaves[tree, leaf[point]]
        for point in range(n_trained, len(y)):
            errors[tree] += weights[point] * (y[point] - predicted[point]) ** 2
    return rows, cuts, leaves, errors


@kernel
def _newton_steps(sums: np.ndarray) -> np.ndarray:
    """Return each leaf's step, shrunk toward the sum of its splits' separate effects.

    So a leaf that training never reached, such as next year's summer, still gets those effects.
    """
    steps = np.zeros(len(sums))
    for turn in range(_BACKFITS * _DEPTH + 1):  # at last, each leaf by itself
        mask = 1 << turn % _DEPTH if turn < _BACKFITS * _DEPTH else len(sums) - 1
        pulls, weights = np.zeros(len(sums)), np.full(len(sums), _LEAF_PRIOR)
        for leaf, total in enumerate(sums):
            pulls[leaf & mask] += total.real - total.imag * steps[leaf]
            weights[leaf & mask] += total.imag
        for leaf in range(len(sums)):
            steps[leaf] += pulls[leaf & mask] / weights[leaf & mask]
    return steps


@inner(fastmath=True)
def _best_cut(
    bins: np.ndarray, leaf: np.ndarray, pairs: np.ndarray, depth: int, histogram: np.ndarray
) -> tuple[np.float32, int]:
    """Return the fall in the squared error if all leaves are cut after one bin, and that bin."""
    n_leaves, prior = 1 << depth, np.float32(_LEAF_PRIOR)
    for cut in range(_N_BINS):
        for index in range(n_leaves):
            histogram[cut, index] = 0
    for point in range(len(bins)):
        histogram[bins[point], leaf[point]] += pairs[point]
    for cut in range(1, _N_BINS):
        for index in range(n_leaves):
            histogram[cut, index] += histogram[cut - 1, index]
    best, best_cut = np.float32(0), 0
    for cut in range(_N_BINS - 1):
        gain = np.float32(0)
        for index in range(n_leaves):
            below = histogram[cut, index]
            above = histogram[-1, index] - below
            gain += below.real**2 / (below.imag + prior) + above.real**2 / (above.imag + prior)
        if gain > best:
            best, best_cut = gain, cut
    return best, best_cut


@kernel
def _sum_trees(
    table: np.ndarray, rows: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Return the sum of the trees at each time point."""
    out = np.empty((1, table.shape[1]), np.float32)
    tile, sums = new_tile(len(table), table), new_tile(1, table)
    for start in range(0, table.shape[1], LANES):
        read_tile(table, start, tile)
        total = full(tile, 0.0)
        for tree in range(len(rows)):
            leaf = full(tile, 0.0)
            for depth in range(_DEPTH):  # a constant, so that the loop is unrolled
                is_above = exceeds(load(tile, rows[tree, depth]), thresholds[tree, depth])
                leaf = leaf + is_above * np.float32(1 << depth)
            total = total + look_up(leaves, tree * leaves.shape[1], leaf)
        store(sums, 0, total)
        write_tile(sums, start, out)
    return out[0]
