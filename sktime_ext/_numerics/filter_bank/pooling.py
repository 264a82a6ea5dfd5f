"""The kernels that slide filters along cases and pool the responses.

Filters come in groups of `LANES` that share a window and a set of channels, one filter per SIMD
lane. A window is `width` bins of `stride` samples each, and moves one bin per step. So a long
window costs less than a short one.
"""

from typing import Any, NamedTuple

import numpy as np

from ..kernels import inner, kernel
from ..simd.lanes import MAX_LANES as LANES
from ..simd.lanes import aligned_empty, at_least, at_most, exceeds, full, load, sqrt, store

N_THRESHOLDS = 4
# What is pooled: for each threshold, statistics of the response above it; then its extremes.
STATISTICS = (
    *(f"{name}{k}" for k in range(N_THRESHOLDS) for name in ("share", "runs", "longest", "excess")),
    "max",
    "min",
)
# Steps whose responses are held at once: 16 KiB, half of a first-level cache.
_CHUNK_STEPS = 256
# Steps computed together, so that their sums do not wait for each other.
_UNROLL = 4
# The vectors that carry one threshold's sums from chunk to chunk.
_ABOVE, _CONTINUED, _EXCESS, _LONGEST, _RUN, _WAS_ABOVE, _N_SUMS = range(7)


class Filters(NamedTuple):
    """A bank of filters. Each field has one entry per group."""

    differenced: np.ndarray  # whether the filters see the steps between samples
    standardized: np.ndarray  # whether they see each case with mean 0 and deviation 1
    padded: np.ndarray  # whether windows reach past the ends of a case, where they see its mean
    stride: np.ndarray  # samples per bin
    width: np.ndarray  # bins per window
    channels: np.ndarray  # (n_groups, n_slots), the channel in each slot
    taps: np.ndarray  # (n_groups, n_slots, most bins, LANES), float32
    thresholds: np.ndarray  # (n_groups, N_THRESHOLDS, LANES), float32


@kernel
def pool_responses(
    values: np.ndarray, bounds: np.ndarray, filters: Filters, probes: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (n_cases, n_groups, n_vectors, LANES) from cases that have no gaps.

    If `probes` is empty the vectors are the `STATISTICS`. Otherwise they are the responses at
    ``probes[case, group]``, given as shares of the case's length. One kernel does both, because
    each kernel takes seconds to compile.
    """
    longest = 0
    for case in range(len(bounds) - 1):
        longest = max(longest, bounds[case + 1] - bounds[case])
    _, n_slots, most_bins, _ = filters.taps.shape
    totals = np.empty((len(values), longest + 1))
    moments = np.empty((len(values), 2))
    bins = np.zeros((n_slots, longest + most_bins + _UNROLL + 1), np.float32)
    responses = aligned_empty(_CHUNK_STEPS * LANES, bins)
    sums = aligned_empty((N_THRESHOLDS * _N_SUMS + 2) * LANES, bins)
    for case in range(len(bounds) - 1):
        start, end = bounds[case], bounds[case + 1]
        for channel in range(len(values)):
            _accumulate(values[channel, start:end], totals[channel], moments[channel])
        for group in range(len(filters.taps)):
            n_steps = _fill_bins(values, start, end, totals, moments, filters, group, bins)
            result, thresholds = out[case, group], filters.thresholds[group]
            n_chunks = (n_steps + _CHUNK_STEPS - 1) // _CHUNK_STEPS
            _reset(sums)
            for part in range(len(result) if len(probes) else n_chunks):
                if len(probes):
                    first, count = int(probes[case, group, part] * n_steps), 1
                else:
                    first = part * _CHUNK_STEPS
                    count = min(_CHUNK_STEPS, n_steps - first)
                _respond(bins, first, count, filters, group, responses)
                if len(probes):
                    store(result, part, load(responses, 0))
                else:
                    _add_to_sums(responses, count, thresholds, sums)
            if not len(probes):
                _write_statistics(sums, n_steps, result)


@inner
def _accumulate(x: np.ndarray, totals: np.ndarray, moments: np.ndarray) -> None:
    """Write the mean, 1 / deviation, and the running totals of x less its mean."""
    shift = 0.0  # from the first sample, so that a constant has no deviation from rounding
    for t in range(len(x)):
        shift += x[t] - x[0]
    mean = x[0] + shift / len(x)
    total = squares = totals[0] = 0.0
    for t in range(len(x)):
        total += x[t] - mean
        squares += (x[t] - mean) ** 2
        totals[t + 1] = total
    moments[0] = mean
    moments[1] = np.sqrt(len(x) / squares) if squares > 0 else 0.0


@inner
def _fill_bins(
    values: np.ndarray,
    start: int,
    end: int,
    totals: np.ndarray,
    moments: np.ndarray,
    filters: Filters,
    group: int,
    bins: np.ndarray,
) -> int:
    """Write the padded bin means of a group's channels, and return the number of steps."""
    stride, width = filters.stride[group], filters.width[group]
    differenced, standardized = filters.differenced[group], filters.standardized[group]
    n_samples = end - start - differenced
    n_whole = n_samples // stride
    n_bins = n_whole + (n_whole * stride < n_samples)
    # A case shorter than the window is always padded.
    padding = max(width // 2 * filters.padded[group], (width - n_bins + 1) // 2, 0)
    for slot in range(len(bins)):
        channel, row = filters.channels[group, slot], bins[slot]
        # The running totals of a series' differences are the series.
        total = values[channel, start:end] if differenced else totals[channel]
        gain = moments[channel, 1] if standardized else 1.0
        level = 0.0 if differenced or standardized else moments[channel, 0]
        inside, per_sample = row[padding:], gain / stride
        for i in range(n_whole):
            at = np.uintp(i * stride)
            inside[i] = level + (total[at + np.uintp(stride)] - total[at]) * per_sample
        if n_bins > n_whole:
            rest = n_samples - n_whole * stride
            inside[n_whole] = level + (total[n_samples] - total[n_samples - rest]) * gain / rest
        mean = level + (total[n_samples] - total[0]) * gain / max(n_samples, 1)
        for i in range(padding):
            row[i] = inside[n_bins + i] = mean
    return n_bins + 2 * padding - width + 1


@inner
def _respond(
    bins: np.ndarray, first: int, count: int, filters: Filters, group: int, responses: np.ndarray
) -> None:
    """Write the responses at `count` steps from `first`, and up to three more that are unused."""
    for step in range(0, count, _UNROLL):
        a = b = c = d = full(responses, 0.0)
        for slot in range(len(bins)):
            window, taps = bins[slot, first + step :], filters.taps[group, slot]
            for j in range(filters.width[group]):
                tap = load(taps, j)
                a = a + tap * window[j]
                b = b + tap * window[j + 1]
                c = c + tap * window[j + 2]
                d = d + tap * window[j + 3]
        store(responses, step, a)
        store(responses, step + 1, b)
        store(responses, step + 2, c)
        store(responses, step + 3, d)


@inner
def _reset(sums: np.ndarray) -> None:
    for index in range(N_THRESHOLDS * _N_SUMS):
        store(sums, index, full(sums, 0.0))
    store(sums, N_THRESHOLDS * _N_SUMS, full(sums, -np.inf))
    store(sums, N_THRESHOLDS * _N_SUMS + 1, full(sums, np.inf))


@inner
def _add_to_sums(
    responses: np.ndarray, count: int, thresholds: np.ndarray, sums: np.ndarray
) -> None:
    for k in range(N_THRESHOLDS):
        at, threshold = k * _N_SUMS, load(thresholds, k)
        # From zero in each chunk: float32 could not add 1 to a count of many millions.
        n_above = n_continued = excess = full(sums, 0.0)
        longest, run = load(sums, at + _LONGEST), load(sums, at + _RUN)
        was_above = load(sums, at + _WAS_ABOVE)
        for step in range(count):
            distance = load(responses, step) - threshold
            is_above = exceeds(distance, 0.0)
            n_above = n_above + is_above
            n_continued = n_continued + is_above * was_above
            excess = excess + is_above * distance
            run = run * is_above + is_above
            longest = at_least(longest, run)
            was_above = is_above
        store(sums, at + _ABOVE, load(sums, at + _ABOVE) + n_above)
        store(sums, at + _CONTINUED, load(sums, at + _CONTINUED) + n_continued)
        store(sums, at + _EXCESS, load(sums, at + _EXCESS) + excess)
        store(sums, at + _LONGEST, longest)
        store(sums, at + _RUN, run)
        store(sums, at + _WAS_ABOVE, was_above)
    at = N_THRESHOLDS * _N_SUMS
    highest, lowest = load(sums, at), load(sums, at + 1)
    for step in range(count):
        highest = at_least(highest, load(responses, step))
        lowest = at_most(lowest, load(responses, step))
    store(sums, at, highest)
    store(sums, at + 1, lowest)


@inner
def _write_statistics(sums: np.ndarray, n_steps: int, out: np.ndarray) -> None:
    """Write the `STATISTICS`. Square roots even out their variance, as they do for counts."""
    one = full(sums, 1.0)
    for k in range(N_THRESHOLDS):
        at = k * _N_SUMS
        n_above = load(sums, at + _ABOVE)
        share = at_most(n_above / n_steps, one)
        n_runs = at_least(n_above - load(sums, at + _CONTINUED), 0.0)
        store(out, 4 * k, sqrt(share) - sqrt(one - share))
        store(out, 4 * k + 1, sqrt(n_runs / n_steps))
        store(out, 4 * k + 2, sqrt(load(sums, at + _LONGEST) / n_steps))
        store(out, 4 * k + 3, sqrt(load(sums, at + _EXCESS) / at_least(n_above, one)))
    for side in range(2):
        extreme = load(sums, N_THRESHOLDS * _N_SUMS + side)
        store(out, 4 * N_THRESHOLDS + side, _signed_root(extreme))


@inner
def _signed_root(x: Any) -> Any:
    # Linear near 0, where a true root would magnify the rounding errors of a flat series.
    return x / sqrt(at_least(at_least(x, x * -1.0), 1e-3))
