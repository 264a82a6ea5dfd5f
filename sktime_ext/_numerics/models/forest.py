"""Extremely randomized trees (Geurts, Ernst and Wehenkel 2006), with held-out predictions.

They find the few columns that matter among thousands, and their interactions, which ridge cannot.
The columns are shuffled into blocks of one SIMD vector each, and a node tries a few random blocks.
"""

from typing import Any, NamedTuple

import numpy as np

from ..cleaning.readings import RESOLUTION
from ..kernels import inner, kernel
from ..simd.lanes import MAX_LANES, aligned_empty, at_least, at_most, exceeds, full, load, store
from ..threads import map_blocks
from .folds import Fold

# Few cases get 128 trees, which cost as much as their ridge models. More cases can afford more
# trees, until all trees together hold `_ALL_ROWS`; that bounds the time and the model's size.
_N_TREES, _ROWS_PER_TREE, _ALL_ROWS = 128, 16, 2**21
_TRIED_SHARE = 0.1  # of the columns, at each node; as in QUANT
# A number often depends on a few columns. With up to this many rows, too few for the deeper nodes
# to find those, each node tries all.
_FEW_ROWS = 256
_LEAST_SPLIT = 5  # rows, for a number; smaller nodes would learn its noise
_N_TURNS = 4  # a row is held out of one tree in this many


class Forest(NamedTuple):
    """All trees' nodes, end to end. A row goes to ``child + (row[column] > threshold)``."""

    roots: np.ndarray
    columns: np.ndarray  # -1 in a leaf
    thresholds: np.ndarray
    children: np.ndarray  # counted from the root; in a leaf, its row of `leaves`
    leaves: np.ndarray  # (n_distinct, n_outputs)


def fit_forest(
    table: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    folds: list[Fold],
    for_classes: bool,
    seed: int,
    n_threads: int | None,
) -> tuple[Forest, np.ndarray]:
    """Return a forest, and each row's mean over the trees that did not see it or its fold."""
    n_rows, rng = len(table), np.random.default_rng([seed, 3])
    order = rng.permutation(np.flatnonzero(table.min(axis=0) < table.max(axis=0)))
    order = np.resize(order, (len(order) // MAX_LANES + 1, MAX_LANES))
    blocks = _as_blocks(table, order)
    tried_share = _TRIED_SHARE if for_classes else np.clip(_FEW_ROWS / n_rows, _TRIED_SHARE, 1)
    least_split = 2 if for_classes else _LEAST_SPLIT
    n_tried = int(np.ceil(tried_share * len(order)))
    weighted = np.vstack([weights, weights * targets.T]).astype(np.float32)
    n_trees = max(_N_TREES, min(n_rows // _ROWS_PER_TREE, _ALL_ROWS // n_rows))
    samples = _draw_samples(n_rows, folds, n_trees, rng)
    uniform, states = rng.random((1024, MAX_LANES), np.float32), rng.integers(2**31, size=n_trees)
    kinds = np.unique(targets @ rng.normal(size=targets.shape[1]), return_inverse=True)[1]
    columns, root = np.append(order, -1).astype(np.int32), np.zeros(1, np.int64)  # -1 stays -1

    def grow(tree: int) -> tuple[np.ndarray, ...]:
        trained, judged = samples[tree]
        places, *nodes = _grow_tree(
            blocks, weighted, kinds, trained, least_split, n_tried, uniform, states[tree]
        )
        parts = columns[places], *nodes
        return *parts, predict_forest(table, judged, root, *parts)

    *parts, predictions = zip(*map_blocks(grow, range(n_trees), n_threads), strict=True)
    sums, counts = np.zeros(targets.shape), np.zeros((n_rows, 1))
    for (_, judged), predicted in zip(samples, predictions, strict=True):
        sums[judged] += predicted
        counts[judged] += 1
    return _join_trees(*parts), sums / np.maximum(counts, 1)


def _draw_samples(
    n_rows: int, folds: list[Fold], n_trees: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the rows that each tree is trained on and judged on. Each row takes its turn."""
    samples, turns = [], np.arange(_N_TURNS)[:, None]
    for _ in range(-(-n_trees // _N_TURNS)):
        turn = rng.permutation(n_rows) % _N_TURNS
        is_near = np.zeros((_N_TURNS, n_rows), bool)
        for fold, k in zip(folds, rng.permutation(len(folds)) % _N_TURNS, strict=True):
            turn[fold.judged], is_near[k, fold.near] = k, True
        is_judged = turn == turns
        for trained, judged in zip(~(is_judged | is_near), is_judged, strict=True):
            (rows,) = trained.nonzero()
            if len(rows) > _ALL_ROWS // n_trees:
                rows = np.sort(rng.permutation(rows)[: _ALL_ROWS // n_trees])
            samples.append((rows if len(rows) else np.arange(n_rows), judged.nonzero()[0]))
    return samples[:n_trees]


def _join_trees(*parts: tuple[np.ndarray, ...]) -> Forest:
    """Lay the trees end to end, with each distinct leaf stored once."""
    roots = np.cumsum([0, *map(len, parts[0][:-1])])
    columns, thresholds, children, means = map(np.concatenate, parts)
    fingerprints = means @ np.random.default_rng(0).normal(size=means.shape[1])
    _, firsts, children[columns < 0] = np.unique(fingerprints, True, True)
    return Forest(roots, columns, thresholds, children, means[firsts])


@kernel
def _as_blocks(table: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return (n_blocks, n_rows, n_lanes), where block b holds the columns ``order[b]``."""
    shape = len(order), len(table), MAX_LANES
    blocks = aligned_empty(len(table) * order.size, table).reshape(shape)
    for row in range(len(table)):
        for block in range(len(order)):
            for lane in range(MAX_LANES):
                blocks[block, row, lane] = table[row, np.uintp(order[block, lane])]
    return blocks


@kernel
def _grow_tree(
    blocks: np.ndarray,
    weighted: np.ndarray,
    kinds: np.ndarray,
    rows: np.ndarray,
    least_split: int,
    n_tried: int,
    uniform: np.ndarray,
    state: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns, thresholds and children of one tree's nodes, and its leaves' means.

    `weighted` holds the rows' weights, and then each target times them. Rows of one of the `kinds`
    have equal targets. `uniform` holds random vectors, and `state` seeds a generator.
    """
    most_nodes, n_sums = 2 * len(rows), len(weighted)
    columns, children = np.empty(most_nodes, np.int32), np.empty(most_nodes, np.int32)
    thresholds, spans = np.empty(most_nodes, np.float32), np.empty((most_nodes, 2), np.int64)
    means, totals = np.empty((len(rows), n_sums - 1), np.float32), np.empty(n_sums, np.float32)
    terms, ends = np.empty(n_sums * len(rows), np.uint32), np.empty(n_sums, np.int64)
    best = np.zeros((3, MAX_LANES), np.float32)  # each lane's gain, threshold and block
    spans[0, 0], spans[0, 1] = 0, len(rows)
    node, n_nodes, n_leaves = 0, 1, 0
    while node < n_nodes:
        start, end = spans[node, 0], spans[node, 1]
        is_mixed = _list_terms(weighted, kinds, rows[start:end], terms, ends, totals)
        store(best, 0, full(best, 0.0))
        lane = 0
        for attempt in range(3 * n_tried if is_mixed and end - start >= least_split else 0):
            state = (state * 1103515245 + 12345) % 2**31
            block, draw = (state >> 12) % len(blocks), load(uniform, (state >> 4) % len(uniform))
            _try_block(blocks[block], block, draw, weighted, terms, ends, totals, best)
            if attempt + 1 >= n_tried:  # further blocks are tried only while none splits the rows
                for other in range(MAX_LANES):
                    lane = other if best[0, other] > best[0, lane] else lane
                if best[0, lane] > 0:
                    break
        if best[0, lane] > 0:
            block, middle = int(best[2, lane]), start
            for i in range(start, end):
                if blocks[block, rows[i], lane] <= best[1, lane]:
                    rows[i], rows[middle], middle = rows[middle], rows[i], middle + 1
            columns[node], thresholds[node] = block * MAX_LANES + lane, best[1, lane]
            spans[n_nodes, 0], spans[n_nodes, 1] = start, middle
            spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = middle, end
            children[node], n_nodes = n_nodes, n_nodes + 2
        else:
            for k in range(1, n_sums):
                means[n_leaves, k - 1] = totals[k] / totals[0]
            columns[node], thresholds[node], children[node] = -1, 0, n_leaves
            n_leaves += 1
        node += 1
    return (
        columns[:n_nodes].copy(),
        thresholds[:n_nodes].copy(),
        children[:n_nodes].copy(),
        means[:n_leaves].copy(),
    )


@inner
def _list_terms(
    weighted: np.ndarray,
    kinds: np.ndarray,
    rows: np.ndarray,
    terms: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
) -> bool:
    """List for each sum the rows that add to it, as few do for a class. Say if targets differ."""
    n_terms = n_unequal = 0
    for k in range(len(weighted)):
        total = 0.0
        for row in rows:
            terms[np.uintp(n_terms)], value = row, weighted[k, np.uintp(row)]
            n_terms += value != 0
            total += value
        ends[k], totals[k] = n_terms, total
    for row in rows:
        n_unequal += kinds[row] != kinds[rows[0]]
    return n_unequal > 0


@inner
def _try_block(
    block: np.ndarray,
    number: int,
    draw: Any,
    weighted: np.ndarray,
    terms: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
) -> None:
    """Split each column at a random threshold, and keep in `best` the splits that gain more."""
    low = high = load(block, terms[0])
    for row in terms[: ends[0]]:
        low, high = at_most(low, load(block, row)), at_least(high, load(block, row))
    threshold = low + (high - low) * draw
    zero = above = squares = full(best, 0.0)
    for k in range(len(weighted)):
        first = ends[k - 1] if k else 0
        if first < ends[k]:
            total = zero
            for row in terms[first : ends[k]]:
                total = total + exceeds(load(block, row), threshold) * weighted[k, row]
            above = total if k == 0 else above
            surplus = total - above * (totals[k] / totals[0])
            squares = squares + surplus * surplus
    # The fall in the squared error, up to a factor that all splits of the node share.
    balance = above * (zero + totals[0] - above)
    is_split = exceeds(high - low, RESOLUTION) * exceeds(high, threshold) * exceeds(balance, 0.0)
    gain = is_split * squares / at_least(balance, 1e-30)
    is_better = exceeds(gain, load(best, 0))
    is_worse = zero + 1.0 - is_better
    store(best, 0, at_least(gain, load(best, 0)))
    store(best, 1, is_better * threshold + is_worse * load(best, 1))
    store(best, 2, is_better * number + is_worse * load(best, 2))


@kernel
def predict_forest(
    table: np.ndarray,
    rows: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """Return the mean over the trees for these `rows` of the table."""
    out, share = np.zeros((len(rows), leaves.shape[1])), 1 / len(roots)
    nodes, walking = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    for root in roots:
        for i in range(len(rows)):
            nodes[i], walking[i] = root, i
        # All rows go down a level at a time, so that they wait for memory together.
        n_walking = len(rows) if columns[root] >= 0 else 0
        while n_walking:
            still, n_walking = walking[:n_walking], 0
            for i in still:
                node = nodes[i]
                node = root + children[node] + (table[rows[i], columns[node]] > thresholds[node])
                nodes[i], walking[n_walking] = node, i
                n_walking += columns[node] >= 0
        for i in range(len(rows)):
            leaf = leaves[children[nodes[i]]]
            for k in range(len(leaf)):
                out[i, k] += share * leaf[k]
    return out
