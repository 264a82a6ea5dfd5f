"""How far to shrink a covariance that was estimated from few rows."""

from typing import NamedTuple

import numpy as np

ENOUGH_ROWS = 4  # per column; whitened new rows then have a variance of 4/3 at most
# The variance to aim for up to one row per column. It is below 1 because real rows come in
# clusters, which makes the estimate too low.
_LOW_VARIANCE = 0.7
_ODDS = np.geomspace(1e-10, 1e3, 400)
_SHARES = _ODDS / (1 + _ODDS)
# A few rows are seldom a fair sample of those to come: the first sentences of a file share their
# topics. So up to one row per column the odds of the share are raised by this factor, up to a
# share of 0.95; by two rows per column the factor is 1. Chosen on the STS Benchmark's dev split.
_MARGIN, _MOST_ODDS = 128.0, 19.0


class FewRows(NamedTuple):
    """The correlation matrix P becomes ``inflation * ((1 - share) * P + share * I)``."""

    share: float
    inflation: float


def few_rows(values: np.ndarray, n: float, d: int) -> FewRows:
    """Return the shrinkage under which whitened new rows are expected to have a variance near 1.

    `values` are the non-zero eigenvalues of the correlation matrix of `n` rows and `d` columns.
    The variance follows from them as generalized cross-validation does (Craven and Wahba 1979).
    """
    rank, freedom = len(values), max(n - 1, len(values))
    # A rank far below what the shape allows means that rows repeat, and count for less.
    missing_rank = 1 - rank / min(freedom, d)
    freedom = rank + (freedom - rank) * np.clip(1 - 4 * missing_rank, 0, 1)
    kept = (1 - _SHARES)[:, None] * values
    fitted = (kept / (kept + _SHARES[:, None])).sum(axis=1)  # effective degrees of freedom
    variances = fitted / np.maximum(1 - fitted / freedom, 1e-12) / (1 - _SHARES) / d
    # The target variance rises to that of unshrunk whitening at `ENOUGH_ROWS`.
    highest = ENOUGH_ROWS / (ENOUGH_ROWS - 1)
    aim = np.interp(n / d, [1, ENOUGH_ROWS], [_LOW_VARIANCE, highest])
    reached = variances <= aim
    best = int(reached.argmax() if reached.any() else variances.argmin())
    chosen = _with_margin(best, n / d)
    expected = variances[best] * _scale_error(n, d)
    inflation = max(1.0, expected / highest) * variances[chosen] / variances[best]
    return FewRows(float(_SHARES[chosen]), float(inflation))


def _with_margin(best: int, rows_per_column: float) -> int:
    """Return the index of a share that also suits new rows that are unlike the few measured."""
    factor = _MARGIN ** np.clip(2 - rows_per_column, 0, 1)
    odds = min(factor * _ODDS[best], _MOST_ODDS)
    return max(best, int(np.searchsorted(_ODDS, odds)))


def ledoit_wolf(n: float, d: int, trace: float, norm2: float, fourth: float) -> float:
    """Return the shrinkage of Ledoit and Wolf (2004).

    `trace` and `norm2` (squared Frobenius) are of the covariance with divisor n, and `fourth` is
    the mean of |x - mean|^4.
    """
    distance = norm2 - trace**2 / d
    noise = (fourth - norm2) / n
    return float(np.clip(noise / distance, 0, 1)) if distance > 1e-14 * norm2 else 0.0


def _scale_error(n: float, d: int) -> float:
    """Return the variance of a new value that is standardized by the mean and deviation of `n`."""
    if n >= 4:
        return (1 + 1 / n) * (n - 1) / (n - 3)
    # The expectation is infinite. This bounds what the smallest of d deviations is likely to do.
    return 3.75 * (4 * d) ** ((4 - n) ** 2 / 2)
