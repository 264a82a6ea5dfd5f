"""Kernels that extend many event sequences, of different lengths, by a few events each.

Each sequence has a slot in the arrays that persist between calls. `slots` says whose each new
event is, and the events of one slot come in order. No result depends on the other slots.
"""

import numpy as np

from .kernels import kernel


@kernel
def advance(
    slots: np.ndarray,
    lags: np.ndarray,  # (n,): each event's time after the one before
    indicators: np.ndarray,  # (n, n_counts): what it adds to the counts
    spans: np.ndarray,  # (n_spans,): how slowly they fade
    lengths: np.ndarray,  # (n_slots,); changed in place, as are the next two
    times: np.ndarray,  # (n_slots, max_length)
    counts: np.ndarray,  # (n_slots, n_spans, n_counts)
) -> tuple[np.ndarray, np.ndarray]:
    """Append the events. Return each one's position in its slot, and the fading counts after it."""
    positions = np.empty(len(slots), np.int64)
    counts_after = np.empty((len(slots), len(spans), indicators.shape[1]))
    for event, slot in enumerate(slots):
        position = positions[event] = lengths[slot]
        lengths[slot] += 1
        times[slot, position] = times[slot, position - 1] + lags[event] if position else 0.0
        for span in range(len(spans)):
            # The floor keeps denormal numbers out.
            left = np.exp(max(-lags[event] / spans[span], -30.0)) if position else 0.0
            for column in range(indicators.shape[1]):
                count = counts[slot, span, column] * left + indicators[event, column]
                count = count if count > 1e-100 else 0.0
                counts[slot, span, column] = counts_after[event, span, column] = count
    return positions, counts_after


@kernel(fastmath={"reassoc", "contract"})
def attend(
    slots: np.ndarray,
    positions: np.ndarray,
    projected: np.ndarray,  # (n, 3, n_heads, width): the events' queries, keys and values
    bias: np.ndarray,  # (n, n_heads, longest)
    cache: np.ndarray,  # (n_slots, n_heads, max_length, 2, width), float32: keys and values
) -> np.ndarray:
    """Store each event's key and value, and return what it reads up to itself or from a blank."""
    n_heads, width = projected.shape[2:]
    read = np.empty((len(slots), n_heads, width))
    weights = np.empty(cache.shape[2], np.float32)
    query, total = np.empty(width, np.float32), np.empty(width, np.float32)
    for event, slot in enumerate(slots):
        length = positions[event] + 1
        for head in range(n_heads):
            stored = cache[slot, head]
            for i in range(width):
                query[i], total[i] = projected[event, 0, head, i] / np.sqrt(width), 0
                stored[length - 1, 0, i] = projected[event, 1, head, i]
                stored[length - 1, 1, i] = projected[event, 2, head, i]
            highest = np.float32(0)  # the blank's score
            for earlier in range(length):
                score = np.float32(bias[event, head, earlier])
                for i in range(width):
                    score += query[i] * stored[earlier, 0, i]
                weights[earlier], highest = score, max(highest, score)
            normalizer = np.exp(-highest)
            for earlier in range(length):
                weight = np.exp(weights[earlier] - highest)
                normalizer += weight
                for i in range(width):
                    total[i] += weight * stored[earlier, 1, i]
            for i in range(width):
                read[event, head, i] = total[i] / normalizer
    return read
