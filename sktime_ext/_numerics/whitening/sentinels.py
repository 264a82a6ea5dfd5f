"""Rows so far out that the covariance could not hold the other rows' variation beside them."""

import numpy as np

from .moments import Moments

_SAMPLE = 15  # rows; odd, so that a median is one of them
_FAR = 1e3  # typical deviations
_LOST = 1e-10  # a smaller eigenvalue of the correlation is taken for float32's rounding


def sentinel_rows(X: np.ndarray, moments: Moments) -> np.ndarray | None:
    """Return a mask of the few rows that would cost the other rows their rank, if there are any.

    A row of 2147483647 makes all columns equal to within 1e-16 of their variance.
    """
    if moments.products is None or len(X) < 2 * _SAMPLE:
        return None
    sample = np.sort(X[:: len(X) // _SAMPLE][:_SAMPLE].astype(np.float64), axis=0)
    median, typical = sample[_SAMPLE // 2], sample[-4] - sample[3]
    spread = np.sqrt(moments.products.diagonal()[: X.shape[1]].clip(0))
    swamped = np.flatnonzero((typical > 0) & (spread > _FAR * np.sqrt(moments.weight) * typical))
    if len(swamped) < 2 or not np.isfinite(spread).all():
        return None
    scatter = moments.products[np.ix_(swamped, swamped)]
    if np.linalg.eigvalsh(scatter / spread[swamped] / spread[swamped, None])[0] > _LOST:
        return None
    far = np.zeros(len(X), bool)
    for column in swamped:
        far |= np.abs(X[:, column] - median[column]) > _FAR * typical[column]
    return far if 0 < far.sum() <= 1 + len(X) // 20 else None
