"""Cases that are overlapping windows of one recording, recognized in any order.

A case is reduced to one token per time point, from the ratios of its consecutive steps. So windows
still match after each was scaled by itself. A match counts if it is too surprising to be chance.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..kernels import inner, kernel

_RATIO_LEVELS = 512  # coarse enough that float32's rounding seldom changes a token
_MIX = np.uint64(0x9E3779B97F4A7C15)  # an odd multiplier that spreads the bits of a hash
_TOKEN_BITS = 20


@kernel
def step_tokens(values: np.ndarray) -> np.ndarray:
    """Return a token for each sample of (n_channels, n_samples) and the two that follow it."""
    hashes = np.zeros(values.shape[1], np.uint64)
    for x in values:
        for t in range(len(x) - 2):
            before, after = x[t + 1] - x[t], x[t + 2] - x[t + 1]
            size = abs(before) + abs(after)
            code = int(np.isnan(size))
            if 0 < size < np.inf:
                code = 2 * int((after / size + 2) * _RATIO_LEVELS + 0.5) + (before > 0)
            hashes[t] = (hashes[t] + np.uint64(code)) * _MIX
    tokens = np.empty(len(hashes), np.uint32)
    for t in range(len(hashes)):
        tokens[t] = hashes[t] >> np.uint64(64 - _TOKEN_BITS)
    return tokens


def find_recordings(tokens: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of each case's recording, and the time point at which it starts there."""
    n_cases = len(bounds) - 1
    # A match of this many bits occurs by chance about once in a thousand data sets.
    least_bits = np.log2(1000.0 * n_cases * len(tokens))
    counts = np.bincount(tokens)
    bits, occurring = np.empty(len(counts)), (counts > 0).nonzero()
    bits[occurring] = np.log2(len(tokens) / counts[occurring])
    powers = np.cumprod(np.r_[np.uint64(1), np.full(np.diff(bounds).max(), _MIX)])
    slots = np.full(16 << n_cases.bit_length(), -1)
    ends = np.maximum(bounds[:-1], bounds[1:] - 2)  # the last two tokens reach into the next case
    parent, start = _link_cases(tokens, bounds, ends, bits, least_bits, powers, slots)
    links = coo_array((np.ones(n_cases), (np.arange(n_cases), parent)), (n_cases, n_cases))
    for _ in range(n_cases.bit_length()):  # each round doubles the distance that is summed
        start, parent = start + start[parent], parent[parent]
    return connected_components(links, directed=False)[1], start


@kernel
def _link_cases(
    tokens: np.ndarray,
    bounds: np.ndarray,
    ends: np.ndarray,
    bits: np.ndarray,
    least_bits: float,
    powers: np.ndarray,
    slots: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each case the one in which it starts soonest, or itself, and that offset.

    A case's head is its shortest start that has `least_bits`. The first pass puts the heads into
    the hash table `slots`, and the second looks up the stretch at every later place.
    """
    n_cases = len(bounds) - 1
    parent, offset = np.empty(n_cases, np.int64), np.zeros(n_cases, np.int64)
    heads, hashes = np.zeros(n_cases, np.uint64), np.zeros(len(powers), np.uint64)
    surprise = np.zeros(len(powers))
    for case in range(n_cases):
        parent[case] = case
    for first_pass in (True, False):
        for case in range(n_cases):
            x, end = tokens[bounds[case] : ends[case]], 0
            for t in range(len(x)):
                hashes[t + 1] = (hashes[t] + np.uint64(x[t] + 1)) * _MIX
                # A run of one token, as in a flat stretch, carries no more information than its
                # first.
                surprise[t + 1] = surprise[t] + (bits[x[t]] if t and x[t] != x[t - 1] else 0.0)
            for t in range(0 if first_pass else 1, min(len(x), 1) if first_pass else len(x)):
                while end <= len(x) and surprise[end] - surprise[t + 1] < least_bits:
                    end += 1
                if end > len(x):
                    break
                stretch = hashes[end] - hashes[t] * powers[end - t]
                slot = np.int64(stretch >> np.uint64(32)) & (len(slots) - 1)
                while slots[slot] >= 0 and heads[slots[slot]] != stretch:
                    slot = (slot + 1) & (len(slots) - 1)
                other = slots[slot]
                if first_pass and other < 0:
                    slots[slot], heads[case] = case, stretch
                elif first_pass:
                    if _agree(x, tokens[bounds[other] : ends[other]]):
                        parent[case] = other
                elif other >= 0 and other != case and not 0 < offset[other] <= t:  # noqa: SIM102
                    if _agree(x[t:], tokens[bounds[other] : ends[other]]):
                        parent[other], offset[other] = case, t
    return parent, offset


@inner
def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    n_unequal = 0
    for t in range(min(len(a), len(b))):
        n_unequal += a[t] != b[t]
    return n_unequal == 0
