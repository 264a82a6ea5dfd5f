"""Random filters from HiPPO-LegT coefficients, and their thresholds."""

import numpy as np

from .legendre import cell_weights
from .pooling import LANES, N_THRESHOLDS, STATISTICS, Filters, pool_responses

FEATURES_PER_GROUP = LANES * len(STATISTICS)

# Accuracy on the benchmark sets is flat from order 6 to 13, and falls with under 20 bins.
_ORDER = 9
_BINS_PER_WINDOW = 24
_SHORTEST_WINDOW = 5
# The share of filters that use the window's mean. The others see shape and not level.
_SHARE_WITH_MEAN = 0.15
# Coefficient n is weighted by (n + 1) ** -_DECAY: smooth filters are a little more accurate.
_DECAY = 0.5
# Without padding, a window longer than this share of a case has too few steps to pool.
_LONGEST_UNPADDED = 0.6
# The channels that one filter mixes. More would drown a signal that only one of them holds.
_MOST_CHANNELS = 3
# Responses that are sampled to place each filter's thresholds.
_N_PROBES = 256
# Lifts a threshold off the response to a flat stretch, which rounding scatters around one value.
_THRESHOLD_LIFT = 1e-5


def draw_filters(n_groups: int, n_channels: int, length: int, rng: np.random.Generator) -> Filters:
    """Return groups of filters, without thresholds, for cases of about `length` samples."""
    index = np.arange(n_groups)
    # Windows are evenly spaced in their logarithm, and each kind of group recurs at all sizes.
    windows = _SHORTEST_WINDOW * max(length / _SHORTEST_WINDOW, 1) ** ((index + 0.5) / n_groups)
    stride = np.maximum(1, np.round(windows / _BINS_PER_WINDOW)).astype(np.int64)
    width = np.round(windows / stride).astype(np.int64)
    differenced, standardized, padded = ((index >> bit) % 2 == 1 for bit in range(3))
    padded |= windows > _LONGEST_UNPADDED * length

    # Each group has a slot per lane, so that among many channels each is seen at several sizes.
    n_slots = min(n_channels, LANES)
    channels = np.zeros((n_groups, n_slots), np.int64)
    taps = np.zeros((n_groups, n_slots, width.max(), LANES), np.float32)
    uses = np.zeros(n_channels)
    for group in range(n_groups):
        # The least used channels, in random order among equals.
        channels[group] = np.sort(np.argsort(uses + rng.random(n_channels))[:n_slots])
        uses[channels[group]] += 1
        taps[group, :, : width[group]] = _draw_taps(n_slots, int(width[group]), rng)
    thresholds = np.zeros((n_groups, N_THRESHOLDS, LANES), np.float32)
    return Filters(differenced, standardized, padded, stride, width, channels, taps, thresholds)


def _draw_taps(n_slots: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Return random mixes of LegT coefficients, as unit filters (n_slots, width, LANES)."""
    order = min(_ORDER, width)
    mixes = rng.standard_normal((n_slots, order, LANES))
    mixes *= (np.arange(order)[:, None] + 1.0) ** -_DECAY
    mixes[:, 0] *= rng.random(LANES) < _SHARE_WITH_MEAN
    if n_slots > 1:
        places = rng.random((n_slots, LANES))
        places[np.arange(LANES) % n_slots, np.arange(LANES)] = -1  # every slot is used
        n_used = rng.integers(1, min(n_slots, _MOST_CHANNELS) + 1, LANES)
        mixes *= (places.argsort(axis=0).argsort(axis=0) < n_used)[:, None]
    taps = cell_weights(width, order).T @ mixes
    return taps / np.sqrt(np.square(taps).sum(axis=(0, 1)))


def with_thresholds(
    filters: Filters, values: np.ndarray, bounds: np.ndarray, rng: np.random.Generator
) -> Filters:
    """Return `filters` with thresholds at random quantiles of their responses to these cases.

    Threshold k of a filter is drawn from the k-th of `N_THRESHOLDS` equal ranges of quantiles.
    """
    n_cases, n_groups = len(bounds) - 1, len(filters.taps)
    probes = rng.random((n_cases, n_groups, -(-_N_PROBES // n_cases)))
    responses = np.empty((*probes.shape, LANES), np.float32)
    pool_responses(values, bounds, filters, probes, responses)
    ordered = np.sort(responses.swapaxes(0, 1).reshape(n_groups, -1, LANES), axis=1)
    ranges = np.arange(N_THRESHOLDS)[:, None]
    quantiles = (ranges + rng.random(filters.thresholds.shape)) / N_THRESHOLDS
    ranks = (quantiles * (ordered.shape[1] - 1)).astype(np.int64)
    # Between two responses, so that rounding does not decide on which side they fall.
    below, above = (np.take_along_axis(ordered, rank, axis=1) for rank in (ranks, ranks + 1))
    thresholds = (below + above) / 2 + _THRESHOLD_LIFT
    return filters._replace(thresholds=np.ascontiguousarray(thresholds))


def filter_features(values: np.ndarray, bounds: np.ndarray, filters: Filters) -> np.ndarray:
    """Return the pooled responses: for each group, for each statistic, one column per filter."""
    out = np.empty((len(bounds) - 1, len(filters.taps), len(STATISTICS), LANES), np.float32)
    pool_responses(values, bounds, filters, np.empty((0, 0, 0)), out)
    return out.reshape(len(out), -1)


def filter_names(filters: Filters, channel_names: list[str]) -> list[str]:
    """Name the columns of `filter_features`, as in ``x+y_diff_w40_f17_share2``."""
    names = []
    for group, channels in enumerate(filters.channels):
        view = "_scaled" if filters.standardized[group] else ""
        view += "_diff" if filters.differenced[group] else ""
        view += f"_w{filters.stride[group] * filters.width[group]}"
        sources = [
            "+".join(channel_names[channel] for channel in channels[is_used])
            for is_used in filters.taps[group].any(axis=1).T
        ]
        stems = [f"{source}{view}_f{n}" for n, source in enumerate(sources, group * LANES)]
        names += [f"{stem}_{statistic}" for statistic in STATISTICS for stem in stems]
    return names
