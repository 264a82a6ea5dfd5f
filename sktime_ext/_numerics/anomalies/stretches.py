"""From the scores of time points to alarms: their threshold, and the stretches above it."""

import numpy as np
from scipy.ndimage import maximum_filter1d

_BLOCK = 64  # time points, whose highest score is about independent of the next block's
_POINTS_PER_ALARM = 200_000  # a quarter of the promised rate, since the tail is estimated roughly
# Gaussian noise and noisy cycles stay below this score, after many training points. After few,
# the units of the scores are uncertain, and it is twice as high at this many.
_LEAST_THRESHOLD, _FEW_POINTS = 1.1, 250
_HEAVIEST_TAIL = 0.4  # that of Student's t with 2.5 degrees of freedom
_GAP = 1.8  # between two peaks; Student's t with 4 degrees of freedom seldom leaves one so wide
_EDGE = 0.5**0.5
_FEW_ANOMALIES = 10  # a pattern that comes more often, in 50,000 training points, is normal


def fit_threshold(scores: list[np.ndarray]) -> float:
    """Return a score that normal data seldom reaches, from Hill's estimate of its Pareto tail."""
    peaks = _peaks(scores)
    n_tail = min(int(np.sqrt(2 * len(peaks))), len(peaks) - 1)
    logs = np.log(np.maximum(peaks[: n_tail + 1], 1e-6))
    tail = min((logs - logs[-1]).sum() / max(n_tail, 1), _HEAVIEST_TAIL)
    extrapolated = peaks[n_tail] * (n_tail / len(peaks) * _POINTS_PER_ALARM / _BLOCK) ** tail
    return float(max(extrapolated, _LEAST_THRESHOLD * (1 + _FEW_POINTS / (_BLOCK * len(peaks)))))


def screening_threshold(scores: list[np.ndarray]) -> float:
    """Return the score above which a training point is one of a few anomalies.

    Their peaks stand apart from the others, where those of a heavy tail fall off evenly.
    """
    peaks = _peaks(scores, apart=True)
    n_points = sum(map(len, scores))
    n_few = min(int(_FEW_ANOMALIES * max(1, 4 * n_points / _POINTS_PER_ALARM)), len(peaks) * 2 // 3)
    highest = np.maximum(peaks[: n_few + 1], _LEAST_THRESHOLD / _GAP)
    below_gaps = highest[1:][highest[:-1] > _GAP * highest[1:]]
    return float(_GAP * below_gaps.min(initial=_GAP * highest[-1]))


def _peaks(scores: list[np.ndarray], apart: bool = False) -> np.ndarray:
    """Return the blocks' highest scores, falling; if `apart`, only those above both neighbors."""
    every = np.concatenate(scores)
    peaks = np.maximum.reduceat(every, np.arange(0, len(every), _BLOCK))
    return -np.sort(-peaks[peaks == maximum_filter1d(peaks, 3)] if apart else -peaks)


def true_runs(mask: np.ndarray) -> np.ndarray:
    """Return the (start, end) of each run of True, with `end` exclusive."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def find_stretches(scores: np.ndarray, threshold: float, window: int) -> np.ndarray:
    """Return the (start, end) of each stretch above the threshold, with `end` exclusive.

    A strong anomaly also raises the points that share a `window` with it. So each end is cut back
    to where the squared score is half of the highest within a window.
    """
    runs = true_runs(scores > threshold)
    # A score that dips for a moment still marks one anomaly.
    is_apart = np.flatnonzero(runs[1:, 0] - runs[:-1, 1] > window // 4)
    starts, ends = np.r_[runs[:1, 0], runs[is_apart + 1, 0]], np.r_[runs[is_apart, 1], runs[-1:, 1]]
    stretches = np.column_stack([starts, ends])
    for stretch in stretches:
        inside = scores[slice(*stretch)]
        head, tail = inside[:window], inside[::-1][:window]
        stretch += np.argmax(head >= _EDGE * head.max()), -np.argmax(tail >= _EDGE * tail.max())
    return stretches
