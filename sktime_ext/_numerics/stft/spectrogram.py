"""From samples to spectra and back.

Window, FFT, power, mel, log and cosine transform finish on one vector of frames before the next
starts, so that the work stays in the nearest cache.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft
from numba.extending import register_jitable
from numpy.lib.stride_tricks import sliding_window_view

from ..kernels import inner, kernel
from ..simd import lanes
from ..simd.lanes import MAX_LANES, VECTOR_BYTES, aligned_empty, full, load, store
from .fft import Plan, make_plan, rfft
from .mel import Banded

SCALES = ("log", "power", "magnitude", "complex")
_LOG, _POWER, _MAGNITUDE, _COMPLEX = range(len(SCALES))
FLOOR_RATIO = 1e-12  # of the floor to the power of the quietest training series


@dataclass(frozen=True)
class Framing:
    """Frame t is the `n_fft` samples from ``t * hop - pad`` on; those outside the series are 0."""

    n_fft: int
    hop: int
    pad: int

    def count(self, n_samples: Any) -> Any:
        """Return the number of frames of a series, which is at least 1."""
        return count_frames(n_samples, self.n_fft, self.hop, self.pad)


@register_jitable
def count_frames(n_samples: Any, n_fft: int, hop: int, pad: int) -> Any:
    """Do `Framing.count`, in kernels too."""
    return np.maximum(n_samples + 2 * pad - n_fft, 0) // hop + 1


class Analyser:
    """Computes the spectra of frames. `floor` is the least power that decibels tell apart."""

    def __init__(
        self,
        framing: Framing,
        window: np.ndarray,
        scale: str,
        floor: float,
        mel: Banded,
        dct: Banded,
    ) -> None:
        if scale == "complex" and (len(mel.first) or len(dct.first)):
            # The kernel checks no index, and would write more bins than it has room for.
            raise ValueError('Mel bands have no phase, so they cannot go with scale="complex".')
        self.framing, self._mel, self._dct = framing, mel, dct
        self._scale = SCALES.index(scale)
        self.real = mel.weights.dtype
        self.dtype = np.result_type(self.real, 1j) if scale == "complex" else self.real
        self.n_bins = len(dct.first) or len(mel.first) or framing.n_fft // 2 + 1
        self._plan = make_plan(framing.n_fft, self.real)
        # Squares of very small or large samples would leave the range of float32. A power of two
        # in the window brings them near 1 at no cost in rounding, and comes out again at the end.
        self._shift = 0
        if scale in ("log", "magnitude"):
            limit = 100 if self.real == np.float32 else 900
            self._shift = min(max(-round(math.log2(floor / FLOOR_RATIO) / 2), -limit), limit)
        self._floor = math.ldexp(floor, 2 * self._shift)
        self._window = np.zeros(framing.n_fft + MAX_LANES, self.real)
        self._window[: framing.n_fft] = window * 2.0**self._shift

    def __call__(
        self, samples: np.ndarray, lengths: np.ndarray, counts: np.ndarray, pad: int
    ) -> np.ndarray:
        """Return (n_bins, at least counts.sum()) spectra of series that lie end to end.

        Series i has ``lengths[i]`` samples, `pad` zeros before them, and ``counts[i]`` frames.
        Raises FloatingPointError if a sample or a result is not finite.
        """
        n_fft, window = self.framing.n_fft, self._window
        signal, starts, finite = _lay_out(samples, lengths, counts, n_fft, self.framing.hop, pad)
        if not finite:
            raise FloatingPointError
        if len(self._plan.order) == 0:
            signal, starts, window = self._transformed_by_scipy(signal, starts)
        out, finite = _spectra(
            signal,
            starts,
            window,
            n_fft // 2 + 1,
            *self._plan,
            self._scale,
            self._floor,
            self._shift,
            *self._mel,
            *self._dct,
        )
        if not finite:
            raise FloatingPointError
        return out.view(self.dtype)

    def _transformed_by_scipy(self, signal: np.ndarray, starts: np.ndarray) -> Any:
        """Return the frames' FFTs in the place of the frames, for a size that has no plan."""
        n_fft = self.framing.n_fft
        frames = sliding_window_view(signal, n_fft)[np.append(starts, 0)]  # slack for vector reads
        with np.errstate(over="ignore"):
            frames *= self._window[:n_fft]
        spectra = scipy.fft.rfft(frames).view(self.real)
        width = spectra.shape[1]
        ones = np.ones(width + MAX_LANES, self.real)
        return spectra.ravel(), np.arange(len(starts)) * width, ones


def invert(spectra: np.ndarray, window: np.ndarray, framing: Framing, n_samples: int) -> np.ndarray:
    """Return the least-squares series of (n_series, n_bins, n_frames) spectra (Griffin and Lim).

    Samples that no window reaches are 0.
    """
    n_series, _, n_frames = spectra.shape
    hop, window = framing.hop, window.astype(spectra.real.dtype)
    size = max((n_frames - 1) * hop + framing.n_fft, framing.pad + n_samples)
    series, weight = np.zeros((n_series, size), window.dtype), np.zeros((1, size), window.dtype)
    step = max(1, 2**18 // (n_series * framing.n_fft))
    for first in range(0, n_frames, step):
        block = spectra[:, :, first : first + step].transpose(0, 2, 1)
        frames = np.ascontiguousarray(scipy.fft.irfft(block, framing.n_fft))
        _overlap_add(series, frames, window, first * hop, hop)
        _overlap_add(weight, np.tile(window, (1, frames.shape[1], 1)), window, first * hop, hop)
    weight[weight <= np.finfo(weight.dtype).tiny] = np.inf
    series /= weight
    return series[:, framing.pad : framing.pad + n_samples]


@kernel
def _overlap_add(
    series: np.ndarray, frames: np.ndarray, window: np.ndarray, start: int, hop: int
) -> None:
    for row in range(len(frames)):
        for t in range(frames.shape[1]):
            target, frame = series[row, start + t * hop :], frames[row, t]
            for j in range(len(window)):
                target[j] += frame[j] * window[j]


@kernel
def _lay_out(
    samples: np.ndarray, lengths: np.ndarray, counts: np.ndarray, n_fft: int, hop: int, pad: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the series with zeros between them, where each frame starts, and if all is finite."""
    size, n_frames = len(samples) + len(lengths) * n_fft + pad + MAX_LANES, 0
    for count in counts:
        n_frames += count
    signal, starts = np.empty(size, samples.dtype), np.empty(n_frames, np.intp)
    for j in range(size):
        signal[j] = 0
    read, written, frame, finite = 0, 0, 0, True
    for row in range(len(lengths)):
        source, target = samples[read:], signal[written + pad :]
        for j in range(lengths[row]):
            target[j] = source[j]
            finite &= source[j] - source[j] == 0
        for t in range(counts[row]):
            starts[frame + t] = written + t * hop
        read, written, frame = (
            read + lengths[row],
            written + lengths[row] + n_fft,
            frame + counts[row],
        )
    return signal, starts, finite


@kernel
def _spectra(
    signal: np.ndarray,
    starts: np.ndarray,
    window: np.ndarray,
    n_freqs: int,
    radices: np.ndarray,
    order: np.ndarray,
    roots: np.ndarray,
    scale: int,
    floor: float,
    shift: int,
    mel_first: np.ndarray,
    mel_bounds: np.ndarray,
    mel_weights: np.ndarray,
    dct_first: np.ndarray,
    dct_bounds: np.ndarray,
    dct_weights: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Return the spectra of the frames at `starts`, and whether all are finite."""
    n_lanes = VECTOR_BYTES // signal.itemsize
    n_tiles = -(-len(starts) // n_lanes)
    n_bands = len(mel_first) or n_freqs
    n_bins = len(dct_first) or n_bands
    # An odd row length keeps the rows from competing for the same cache sets.
    stride = (n_tiles | 1) * (2 if scale == _COMPLEX else 1)
    out = aligned_empty(n_bins * stride * n_lanes, signal)
    work = aligned_empty((2 * max(n_freqs, len(order)) + n_lanes) * n_lanes, signal)
    bins = aligned_empty(len(work), signal)
    tile_starts = np.empty(n_lanes, np.intp)
    check = full(signal, 0)
    for tile in range(n_tiles):
        for lane in range(n_lanes):
            tile_starts[lane] = starts[min(tile * n_lanes + lane, len(starts) - 1)]
        for offset in range(0, len(window) - MAX_LANES, n_lanes):
            lanes.gather_square(work if len(order) else bins, signal, tile_starts, offset, window)
        if len(order):
            rfft(work, bins, Plan(radices, order, roots))
        values, spare = bins, work
        if scale == _COMPLEX:
            check = check + _store_complex(bins, n_freqs, out, 2 * tile * n_lanes, stride * n_lanes)
            continue
        _power(bins, n_freqs, scale == _MAGNITUDE, 2.0**-shift)
        if len(mel_first):
            _multiply(Banded(mel_first, mel_bounds, mel_weights), values, spare)
            values, spare = spare, values
        if scale == _LOG:
            _decibels(values, n_bands, floor, 2 * shift)
        if len(dct_first):
            _multiply(Banded(dct_first, dct_bounds, dct_weights), values, spare)
            values = spare
        for k in range(n_bins):
            store(out, k * stride + tile, load(values, k))
            check = check + load(values, k) * 0
    store(work, 0, check)
    total = 0.0  # every value was added times 0, so the result is NaN only if one was not finite
    for lane in range(n_lanes):
        total += work[lane]
    return out.reshape(n_bins, stride * n_lanes), total == 0


@inner()
def _store_complex(bins: np.ndarray, n_freqs: int, out: np.ndarray, first: int, stride: int) -> Any:
    check = full(bins, 0)
    for k in range(n_freqs):
        re, im = load(bins, 2 * k), load(bins, 2 * k + 1)
        lanes.store_pairs(out, first + k * stride, re, im)
        check = check + (re * 0 + im * 0)
    return check


@inner()
def _power(bins: np.ndarray, n_freqs: int, root: bool, root_gain: float) -> None:
    """Replace complex bins by their power or, with `root`, by their magnitude."""
    for k in range(n_freqs):
        re, im = load(bins, 2 * k), load(bins, 2 * k + 1)
        power = re * re + im * im
        store(bins, k, lanes.sqrt(power) * root_gain if root else power)


@inner()
def _multiply(matrix: Banded, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(matrix.first)):
        total, offset = full(values, 0), matrix.first[row] - matrix.bounds[row]
        for i in range(matrix.bounds[row], matrix.bounds[row + 1]):
            total = total + load(values, offset + i) * matrix.weights[np.uintp(i)]
        store(out, row, total)


@inner()
def _decibels(values: np.ndarray, n_values: int, floor: float, exponent: int) -> None:
    """Replace p by 10 log10(max(p, floor) / 2**exponent)."""
    for k in range(n_values):
        power = lanes.at_least(load(values, k), floor)
        m, e = lanes.frexp(power)
        # ln m = 2 atanh z, whose series reaches rounding in 5 or 10 terms, as |z| < 0.172.
        z = (m - 1) / (m + 1)
        y = z * z
        tail = full(values, 1 / 9)
        if values.itemsize == 8:
            tail = tail + y * (y * (y * (y * (y * (1 / 19) + 1 / 17) + 1 / 15) + 1 / 13) + 1 / 11)
        atanh = z * (y * (y * (y * (y * tail + 1 / 7) + 1 / 5) + 1 / 3) + 1)
        level = atanh * (20 / math.log(10)) + (e - exponent) * (10 * math.log10(2))
        store(values, k, level + power * 0)  # the last term propagates an overflow as NaN
