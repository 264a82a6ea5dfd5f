"""A recording's channels in a common unit, and the slow factors that many channels share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from ..blocks import SMALL_BLOCK
from ..cleaning.gaps import hold_readings
from ..cleaning.outliers import GAP, find_outliers
from ..cleaning.readings import RESOLUTION
from ..kernels import kernel

Recordings = Sequence[np.ndarray] | np.ndarray

_N_FACTORS = 4  # wear and drift have few causes; six did no better on the turbofans


class Scale(NamedTuple):
    """The unit of each channel: ``clip((reading - center) / scale, low, high)``."""

    center: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray


def neighbours(recordings: Recordings) -> np.ndarray:
    """Return a sample of pairs of consecutive time points, as (2, n_channels, n_pairs)."""
    lengths = np.array([recording.shape[1] for recording in recordings])
    rng, share = np.random.default_rng(0), SMALL_BLOCK / lengths.sum()
    pairs = []
    for recording, n in zip(recordings, lengths, strict=True):
        points = np.arange(n) if share >= 1 else rng.integers(n, size=int(np.ceil(share * n)))
        pairs.append([recording[:, points], recording[:, np.minimum(points + 1, n - 1)]])
    return np.concatenate(pairs, axis=2, dtype=np.float64)


def spread_sample(n_points: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `n` positions: one at random from each run, so that no cycle is missed."""
    if n_points <= n:
        return np.arange(n_points)
    edges = np.arange(n + 1) * n_points // n
    return rng.integers(edges[:-1], edges[1:])


def fit_scale(sample: np.ndarray, recordings: Recordings = ()) -> Scale:
    """Standardize by the readings that are no outliers, and saturate where one would be.

    A channel that is constant in the (n_channels, n) `sample` is measured in all `recordings`.
    """
    rows = []
    for channel, readings in enumerate(sample):
        readings = readings[~np.isnan(readings)]
        readings = readings[~find_outliers(readings)]
        if len(readings) == 0 or np.ptp(readings) == 0:
            ends = [f.reduce(x[channel]) for x in recordings for f in (np.fmin, np.fmax)]
            readings = np.r_[readings[:1], ends]
            readings = readings[~np.isnan(readings)] if np.isfinite(readings).any() else np.zeros(1)
        low, high, center = readings.min(), readings.max(), np.median(readings)
        width = high - low
        scale = width * ((readings - center) / width).std() if width else 1.0
        rows.append([center, scale, low - center - GAP * width, high - center + GAP * width])
    center, scale, low, high = np.array(rows).T.copy()
    return Scale(center, scale, low / scale, high / scale)


def apply_scale(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Return (n_channels, n) values of any real type in the common unit, as float32."""
    return _rescale(np.ascontiguousarray(values, np.float64), *scale)


@kernel
def _rescale(
    values: np.ndarray, center: np.ndarray, scale: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    out = np.empty(values.shape, np.float32)
    for channel in range(len(values)):
        least, most = low[channel], high[channel]
        for t in range(values.shape[1]):
            value = (values[channel, t] - center[channel]) / scale[channel]
            out[channel, t] = least if value < least else most if value > most else value
    return out


def fit_factors(pairs: np.ndarray) -> np.ndarray:
    """Return the mixes of the channels that change most slowly, as (n_factors, n_channels).

    This is slow feature analysis (Wiskott and Sejnowski 2002), on scaled `neighbours`. It cancels
    sensors' noise, and whatever a quickly changing setting does to all of them.
    """
    n_channels = pairs.shape[1]
    is_read = ~np.isnan(pairs).any(axis=0)
    steps = np.nan_to_num(pairs[1] - pairs[0])
    # Static attributes and counters would fill the places, and sparse channels leave no whole row.
    moves = ((steps > 0).any(axis=1) & (steps < 0).any(axis=1)) & (is_read.mean(axis=1) > 0.5)
    is_whole = is_read[moves].all(axis=0)
    if not _N_FACTORS < moves.sum() < is_whole.sum() / 10:
        return np.zeros((0, n_channels))
    levels, steps = pairs[0][moves][:, is_whole], steps[moves][:, is_whole]
    is_usual = ~find_outliers(abs(steps).max(axis=0))
    noise = np.cov(steps[:, is_usual]) + RESOLUTION**2 * np.eye(len(steps))
    mixes = eigh(np.cov(levels[:, is_usual]), noise)[1][:, : -_N_FACTORS - 1 : -1]
    factors = np.zeros((_N_FACTORS, n_channels))
    factors[:, moves] = (mixes * np.sign(mixes.sum(axis=0))).T
    return factors


def mix_factors(scaled: np.ndarray, latest: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the factors at each time point. `latest` holds the readings before these."""
    return _mix(factors, hold_readings(scaled, latest))


@kernel
def _mix(factors: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Multiply the matrices. Unlike with BLAS, no digit depends on the other time points."""
    out = np.zeros((len(factors), held.shape[1]))
    for factor in range(len(factors)):
        for channel in range(len(held)):
            for t in range(held.shape[1]):
                out[factor, t] += factors[factor, channel] * held[channel, t]
    return out
