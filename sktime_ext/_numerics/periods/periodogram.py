"""The periodogram of values at irregular times in [0, 1], and its peaks.

Frequencies are in cycles over that span. Power is the sum of squares that a sinusoid explains.
"""

from itertools import pairwise

import numpy as np
from scipy import fft
from scipy.special import fdtri, gammaincinv

_FALSE_ALARM = 0.01  # the chance that pure noise shows any peak
_FIRST_BAND = 64  # cycles; the noise is measured up to here, and then in each octave
_IRREGULAR_CYCLES = 2**14  # irregular times resolve periods below their gap, so search this far
_MOST_CYCLES = 2**19  # bounds the FFT where a few times lie very close together


def periodogram(times: np.ndarray, values: np.ndarray, top: float) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies to `top`, half a cycle apart, and the power summed over rows of values.

    Each value is shared between its two neighbors on a grid, which an FFT then transforms.
    """
    size = fft.next_fast_len(int(4 * top) + 16, real=True)
    left = (times * size).astype(np.intp)
    share = times * size - left
    frequencies = np.arange(int(2 * top) + 2) / 2
    power = np.zeros(len(frequencies))
    for row in values:
        grid = np.bincount(left, row * (1 - share), size + 2)
        grid[1:] += np.bincount(left, row * share, size + 1)
        power += np.abs(fft.rfft(grid.astype(np.float32), 2 * size)[: len(power)]) ** 2
    return frequencies, power * (2 / len(times)) / np.sinc(frequencies / size) ** 4


def top_frequency(times: np.ndarray, gap: float) -> float:
    """Return how high to search: to Nyquist's limit if the times lie on or near a grid."""
    near_gap = min(0.7 / gap, max(_MOST_CYCLES, len(times)))
    # A grid usually shows at the median gap, and looking only that far is much quicker.
    for top in sorted({near_gap, max(near_gap, _IRREGULAR_CYCLES)}):
        frequencies, power = periodogram(times, np.ones((1, len(times))), 2 * top)
        # At a grid's rate nearly all times are in phase. Slower peaks are only bursts of samples.
        in_phase = (power > 0.55 * 2 * len(times)) & (frequencies > 0.6 / gap)
        if in_phase.any():
            first = int(in_phase.argmax())
            return float(frequencies[first + power[first : first + 3].argmax()] / 2)
    return float(top)


def significance(chance: float, n_series: float, n_measured: float) -> float:
    """Return the multiple of the median of `n_measured` noise powers that noise rarely exceeds."""
    mean_over_median = n_series / gammaincinv(n_series, 0.5)
    # A median is worth about half as many values as a mean.
    return float(mean_over_median * fdtri(2 * n_series, n_series * n_measured, 1 - chance))


def peaks(
    times: np.ndarray, values: np.ndarray, top: float, n_series: float, n: int
) -> list[tuple[float, float]]:
    """Return (power, frequency) of the `n` highest peaks that stand out in their octave."""
    frequencies, power = periodogram(times, values, top)
    is_peak = np.r_[False, (power[1:-1] >= power[:-2]) & (power[1:-1] > power[2:]), False]
    n_bands = max(1, round(np.log2(top / _FIRST_BAND) + 1))
    edges = [2, *(2 * _FIRST_BAND * 2 ** np.arange(n_bands - 1)), len(power)]
    for start, stop in pairwise(edges):
        band, width = power[start:stop], (stop - start) / 2
        factor = significance(_FALSE_ALARM / n_bands / width, n_series, width)
        is_peak[start:stop] &= band > factor * np.median(band[:: 1 + len(band) // 4096])
    found = np.flatnonzero(is_peak)
    before, at, after = np.sqrt(power[found + np.array([[-1], [0], [1]])])
    shift = (after - before) / (2 * at - before - after) / 2  # the vertex of a parabola
    heights = (at + shift * (after - before) / 4) ** 2
    return [(heights[k], frequencies[found[k]] + shift[k] / 2) for k in np.argsort(-heights)[:n]]
