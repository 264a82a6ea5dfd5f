"""Mel filters and the cepstral cosine transform, as banded matrices."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

# Slaney's mel scale: linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


class Banded(NamedTuple):
    """A matrix whose row i is ``weights[bounds[i]:bounds[i + 1]]``, from column ``first[i]`` on."""

    first: np.ndarray
    bounds: np.ndarray
    weights: np.ndarray


def mel_edges(n_mels: int, fmin: float, fmax: float) -> np.ndarray:
    """Return n_mels + 2 frequencies at equal mel steps; band i spans edges i to i + 2."""
    hz = np.array([fmin, fmax], float)
    above = np.log(np.maximum(hz / _KNEE_HZ, 1)) / _LOG_STEP
    low, high = np.minimum(hz / _KNEE_HZ, 1) * _KNEE_MEL + above
    mels = np.linspace(low, high, n_mels + 2)
    growth = np.exp(np.maximum(mels - _KNEE_MEL, 0) * _LOG_STEP)
    return _KNEE_HZ * np.minimum(mels / _KNEE_MEL, 1) * growth


def bands_are_filled(n_mels: int, fmin: float, fmax: float, bin_width: float) -> bool:
    """Say whether every mel band has an FFT bin inside it."""
    first, stop = _bins_inside(mel_edges(n_mels, fmin, fmax), bin_width)
    return bool((stop > first).all())


@lru_cache(maxsize=32)
def mel_filters(n_mels: int, fmin: float, fmax: float, bin_width: float, dtype: np.dtype) -> Banded:
    """Return triangular filters of unit area in Hz."""
    edges = mel_edges(n_mels, fmin, fmax)
    first, stop = _bins_inside(edges, bin_width)
    rows = []
    for band in range(n_mels):
        corners = edges[band : band + 3]
        heights = [0, 2 / (corners[2] - corners[0]), 0]
        rows.append(np.interp(np.arange(first[band], stop[band]) * bin_width, corners, heights))
    return _banded(first, rows, dtype)


@lru_cache(maxsize=32)
def cosine_transform(n_mfcc: int, n_mels: int, dtype: np.dtype) -> Banded:
    """Return the first rows of the orthonormal DCT-II."""
    angles = np.pi * np.outer(np.arange(n_mfcc), np.arange(n_mels) + 0.5) / n_mels
    rows = np.sqrt(2 / n_mels) * np.cos(angles)
    rows[0] /= np.sqrt(2)
    return _banded(np.zeros(n_mfcc), list(rows), dtype)


@lru_cache
def no_matrix(dtype: np.dtype) -> Banded:
    """Return the matrix without rows, which stands for a step that is left out."""
    return _banded(np.zeros(0), [], dtype)


def _bins_inside(edges: np.ndarray, bin_width: float) -> tuple[np.ndarray, np.ndarray]:
    # The margin keeps out a bin that lies on an edge but for rounding, and so weighs nothing.
    position = edges / bin_width
    return np.floor(position[:-2] + 1e-7) + 1, np.ceil(position[2:] - 1e-7)


def _banded(first: np.ndarray, rows: Sequence[np.ndarray], dtype: np.dtype) -> Banded:
    bounds = np.cumsum([0, *map(len, rows)], dtype=np.intp)
    return Banded(first.astype(np.intp), bounds, np.concatenate([[], *rows], dtype=dtype))
