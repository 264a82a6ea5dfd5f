"""Fitting the anomaly model: the channels' units, the training windows, and the threshold."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..blocks import BLOCK_ROWS, SAMPLE_ROWS
from ..cleaning.readings import RESOLUTION
from ..hippo.windows import DEVIATION
from ..models.ridge import CLIP
from ..points.channels import Recordings, Scale, apply_scale, fit_scale, neighbours, spread_sample
from ..threads import map_blocks
from .prototypes import describe_windows
from .scorer import Model, in_blocks, read_windows, score_recordings, start_state
from .senses import N_PARTS, Settings, fit_senses
from .stretches import fit_threshold, screening_threshold, true_runs

SHORT_WINDOW = 16  # the sizes double from here; a quarter of it places a spike exactly
_AUTO_WINDOW = 512  # each doubling up to here gained accuracy, and it delays a stream
_PROTOTYPES = 512, 2048, 2**14  # the least and the most for a channel, and the usual total
_UNIT_QUANTILE = 0.99  # so that the unit takes in short, normal events, such as heartbeats
# The first fit has so few prototypes, and so low a quantile, that anomalies hardly enter either.
_SCREENING = Settings(n_prototypes=32, quantile=0.8, is_screening=True)
_MOST_DRIFT = 0.3  # of a steady channel's variance; a random walk seldom has less
_QUIET = 0.01  # of a channel's deviation within short windows
# A gap of a length that came this often is learnt like any other pattern, with its last value held.
_FAMILIAR_GAPS = 30


def choose_sizes(lengths: np.ndarray, window: int | str) -> np.ndarray:
    """Return the sizes of the windows, and refuse recordings that hold too few of them."""
    # Each part of the training data must hold a window. Many short cases make do with short ones.
    typical = np.average(lengths, weights=lengths)
    shortest = min(SHORT_WINDOW, typical / 2) if len(lengths) >= N_PARTS else SHORT_WINDOW
    if isinstance(window, str):
        room = max(min(lengths.sum() / N_PARTS, typical / 2, _AUTO_WINDOW), shortest, 1)
        longest = 2 ** round(np.log2(room))
        size = min(longest, SHORT_WINDOW)
    else:
        longest = size = 1 << (int(window) - 1).bit_length()
    if lengths[lengths >= size].sum() < N_PARTS * size:
        raise ValueError(
            f"X is too short to learn from: its {len(lengths)} sample(s) have {lengths.sum():,} "
            f"time point(s). With window={window!r} it takes at least {N_PARTS * size:,}, in "
            f"recordings of {size:,} or more."
        )
    doubling = SHORT_WINDOW << np.arange(longest.bit_length())
    return np.unique(np.minimum([SHORT_WINDOW // 4, *doubling], longest))


def fit_anomalies(
    recordings: Recordings, sizes: np.ndarray, n_threads: int | None
) -> tuple[Model, list[np.ndarray]]:
    """Return the model and the scores of all but the few anomalies that a rough first fit finds."""
    bridge, has_gaps = _bridged_gaps(recordings)
    short = sizes[sizes <= 2 * SHORT_WINDOW]
    _, results = _fit(recordings, short, bridge, _SCREENING, n_threads)
    threshold = screening_threshold([scores for scores, _ in results])
    cleaned = [
        _without_anomalies(recording, scores > threshold, channels)
        for recording, (scores, channels) in zip(recordings, results, strict=True)
    ]
    most = np.clip(_PROTOTYPES[2] // len(bridge), *_PROTOTYPES[:2])
    model, results = _fit(cleaned, sizes, bridge, Settings(most, _UNIT_QUANTILE, False), n_threads)
    scores = [each for each, _ in results]
    threshold = fit_threshold(scores)
    return model | {"threshold": threshold, "gap_score": 0.0 if has_gaps else 2 * threshold}, scores


def _without_anomalies(
    recording: np.ndarray, is_high: np.ndarray, channels: np.ndarray
) -> np.ndarray:
    """Return the recording with gaps where `is_high`, except at a switch to another state."""
    if not is_high.any():
        return recording
    # All that shares a window with an anomaly goes, for its edges can be faint.
    is_near, cleaned = maximum_filter1d(is_high, 2 * SHORT_WINDOW + 1), recording.astype(float)
    for start, end in true_runs(is_near):
        blamed = np.bincount(channels[start:end], is_high[start:end]).argmax()
        around = recording[blamed, max(start - 2 * SHORT_WINDOW, 0) : end + 2 * SHORT_WINDOW]
        if not _is_switch(around.astype(float)):
            cleaned[:, start:end] = np.nan
    return cleaned


def _is_switch(x: np.ndarray) -> bool:
    """Say whether readings go from one level to another, and do little else."""
    x = x[~np.isnan(x)]
    if len(x) == 0:
        return False
    before, after = x[: 2 * SHORT_WINDOW], x[-2 * SHORT_WINDOW :]
    return bool(max(after.min() - before.max(), before.min() - after.max()) > np.ptp(x) * 2 / 3)


def _fit(
    recordings: Recordings,
    sizes: np.ndarray,
    bridge: np.ndarray,
    settings: Settings,
    n_threads: int | None,
) -> tuple[Model, list[tuple[np.ndarray, np.ndarray]]]:
    """Return a model without a threshold, and its `score_recordings` of the training data."""
    scale, steps = _fit_units(neighbours(recordings)[0], recordings)
    is_steady = _find_steady(recordings, scale)
    model: Model = {"sizes": sizes, "scale": scale._asdict(), "bridge": bridge, "gap_score": 0.0}
    statistics, longest, spacing = _sample_windows(model, recordings)
    quiet = np.maximum(steps / 4, _QUIET * _local_deviation(statistics, longest, sizes))
    quiet = np.maximum(quiet, 100 * RESOLUTION).astype(np.float32)

    def fit_size(index: int) -> Model:
        size = sizes[index]
        is_read = longest >= size
        # A channel is not judged at a size of which its gaps leave too few windows.
        n_read = is_read.sum(axis=1, keepdims=True)
        is_read &= n_read * spacing >= size * N_PARTS / 2
        is_read &= n_read >= N_PARTS
        windows = describe_windows(statistics[:, index], size, quiet)
        return fit_senses(windows, is_read, quiet, is_steady, settings)

    model["senses"] = map_blocks(fit_size, range(len(sizes)), n_threads)
    return model, score_recordings(model, recordings, n_threads)


def _fit_units(sample: np.ndarray, recordings: Recordings) -> tuple[Scale, np.ndarray]:
    """Return each channel's unit, and in that unit the least step between two of its values.

    A constant channel is read as -1, 0 or 1: below, at or above its value.
    """
    center, scale, low, high = fit_scale(sample, recordings)
    is_constant = low == high
    scale = np.where(is_constant, np.maximum(abs(center) * 1000 * RESOLUTION, 1e-30), scale)
    bound = np.where(is_constant, 1, 0.1 / RESOLUTION)
    units = Scale(center, scale, -bound, bound)
    steps = []
    for channel, row in enumerate(apply_scale(sample, units)):
        values = np.unique(row[~np.isnan(row)])
        # The sample can miss a rare flag. Any move of a constant channel is several steps.
        unseen = 1 / 4 if is_constant[channel] else 1
        steps.append(np.diff(values).min() if len(values) > 1 else unseen)
    return units, np.array(steps)


def _bridged_gaps(recordings: Recordings) -> tuple[np.ndarray, bool]:
    """Return the longest familiar gap of each channel, and whether there is any gap at all."""
    lengths = [[np.zeros(_FAMILIAR_GAPS, int)] for _ in recordings[0]]
    for recording in recordings:
        for channel in np.flatnonzero(np.isnan(recording.sum(axis=1))):
            lengths[channel].append(np.diff(true_runs(np.isnan(recording[channel]))).ravel())
    ordered = [np.sort(np.concatenate(each)) for each in lengths]
    return np.array([each[-_FAMILIAR_GAPS] for each in ordered]), any(each[-1] for each in ordered)


def _find_steady(recordings: Recordings, scale: Scale) -> np.ndarray:
    """Mark the channels whose level is about the same in each quarter of a recording.

    The others rise or wander, so that training does not show which levels are normal.
    """
    drifts, weights = [], []
    for recording in recordings[:: 1 + len(recordings) // SAMPLE_ROWS]:
        n = recording.shape[1]
        values = apply_scale(recording[:, :: 1 + n // BLOCK_ROWS], scale).clip(-CLIP, CLIP)
        quarters = np.array_split(values, 4, axis=1)
        means = [np.nansum(q, axis=1) / np.maximum((q == q).sum(axis=1), 1) for q in quarters]
        drifts.append(np.var(means, axis=0))
        weights.append(n)
    return np.average(drifts, axis=0, weights=weights) < _MOST_DRIFT


def _sample_windows(model: Model, recordings: Recordings) -> tuple[np.ndarray, np.ndarray, float]:
    """Return `read_windows` at a sample of the points, and the mean distance of those."""
    total = sum(recording.shape[1] for recording in recordings)
    ends = spread_sample(total, BLOCK_ROWS, np.random.default_rng(0))
    parts, start = [], 0
    for recording in recordings:
        stop = start + recording.shape[1]
        if np.ptp(np.searchsorted(ends, [start, stop])):
            state = start_state(model)
            for block in in_blocks(model, recording):
                points = ends[slice(*np.searchsorted(ends, [start, start + block.shape[1]]))]
                parts.append(read_windows(model, state, block, points - start))
                start += block.shape[1]
        start = stop
    statistics, longest = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    return statistics, longest, total / len(ends)


def _local_deviation(statistics: np.ndarray, longest: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each channel's mean deviation within a short window, which a trend hardly raises."""
    index = min(int(np.searchsorted(sizes, 2 * SHORT_WINDOW)), len(sizes) - 1)
    deviations, is_read = statistics[:, index, DEVIATION].clip(max=CLIP), longest > 0
    return (deviations * is_read).sum(axis=1) / np.maximum(is_read.sum(axis=1), 1)
