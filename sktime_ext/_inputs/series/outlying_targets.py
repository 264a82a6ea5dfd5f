"""The regression targets that are outliers, and that their series do not explain."""

import numpy as np
from scipy.special import gammaln

from ..._base import report_outliers
from ..._numerics.cleaning.outliers import find_outliers
from ..._numerics.filter_bank.summaries import RECENT_SHARE, summarize_readings
from .cases import Cases
from .packed import group_cases, pack


def ignore_outlying_targets(
    cases: Cases, y: np.ndarray, weights: np.ndarray, enabled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Warn of the cases to leave out. Return their positions, and the weights with 0 for them."""
    used, is_ignored = np.flatnonzero(weights * enabled), np.zeros(len(y), bool)
    for column in y.reshape(len(y), -1)[used].T:
        if (is_far := find_outliers(column)).any():
            is_ignored[used[is_far]] |= ~stand_out(_summaries(cases.take(used)), is_far)
    positions = report_outliers(is_ignored, "y", lambda index: f"case {index} ({y[index]})")
    return positions, weights * ~is_ignored


def _summaries(cases: Cases) -> np.ndarray:
    blocks = (pack(cases, rows) for rows in group_cases(cases.lengths * cases.n_channels))
    table = np.concatenate([summarize_readings(*block, RECENT_SHARE) for block in blocks])
    return table.reshape(len(table), -1)


def stand_out(table: np.ndarray, is_far: np.ndarray) -> np.ndarray:
    """Say of each marked row whether it lies beyond all others in some column.

    One row must do so by half their range. Several need not, if chance would seldom join them.
    """
    low, high = np.fmin.reduce(table[~is_far]), np.fmax.reduce(table[~is_far])
    excess = np.hstack([table[is_far] - high, low - table[is_far]])
    n_beyond = (excess > 0).sum(axis=0)
    chances = np.exp(_log_draws(len(excess), n_beyond) - _log_draws(len(table), n_beyond))
    is_joint = chances * excess.shape[1] < 0.01
    return (excess > np.where(is_joint, 0, np.tile(high - low, 2) / 2)).sum(axis=1) > 0


def _log_draws(n: int, k: np.ndarray) -> np.ndarray:
    """Return the log of the number of ways to draw `k` of `n` things in turn."""
    return gammaln(n + 1) - gammaln(n - k + 1)
