"""One signal through many FIR filters, by overlap-save."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ..blocks import LARGE_BLOCK
from ..kernels import kernel
from ..simd.lanes import DOUBLE_LANES as LANES
from ..simd.lanes import aligned_empty, load, store
from .fft import MAX_SIZE, Plan, make_plan, rfft


class FirFilters:
    """Filters with (n_taps, n_filters) `taps`, oldest first, for about `n_outputs` at a time."""

    def __init__(self, taps: np.ndarray, n_outputs: int) -> None:
        self.n_taps, self.n_filters = taps.shape
        needed = self.n_taps - 1 + min(n_outputs, max(3 * self.n_taps, 256))
        if self.n_taps > 0.75 * MAX_SIZE:
            self.n_fft = scipy.fft.next_fast_len(min(needed, 2 * self.n_taps), real=True)
            self.spectra = scipy.fft.rfft(taps[::-1].T, self.n_fft)
        else:  # a filter in each SIMD lane
            self.n_fft = int(np.clip(1 << (needed - 1).bit_length(), 16, MAX_SIZE))
            padded = np.pad(taps[::-1], [(0, 0), (0, -self.n_filters % LANES)])
            spectra = scipy.fft.rfft(padded, self.n_fft, axis=0, norm="forward")
            groups = spectra.reshape(len(spectra), -1, LANES).swapaxes(0, 1)
            self.spectra = np.stack([groups.real, groups.imag], axis=2).reshape(len(groups), -1)
        self.hop = self.n_fft - self.n_taps + 1

    def apply(self, rows: np.ndarray, first: int, stop: int, out: np.ndarray) -> None:
        """Fill ``out[:, :, first:stop]`` of (n_rows, n_filters, n); before a row come zeros."""
        n_segments = -(-(stop - first) // self.hop)
        origin = first - self.n_taps + 1
        padded = np.zeros((len(rows), n_segments * self.hop + self.n_taps - 1))
        padded[:, max(-origin, 0) : stop - origin] = rows[:, max(origin, 0) : stop]
        segments = scipy.fft.rfft(sliding_window_view(padded, self.n_fft, axis=1)[:, :: self.hop])
        if self.spectra.dtype.kind == "f":
            plan = make_plan(self.n_fft, padded.dtype)
            _convolve(segments, self.spectra, plan, self.hop, first, stop, out)
            return
        step = max(1, LARGE_BLOCK // padded.size)
        for k in range(0, self.n_filters, step):
            products = segments[:, None] * self.spectra[k : k + step, None]
            valid = scipy.fft.irfft(products, self.n_fft)[..., self.n_taps - 1 :]
            out[:, k : k + step, first:stop] = valid.reshape(*valid.shape[:2], -1)[
                ..., : stop - first
            ]


@kernel
def _convolve(
    segments: np.ndarray,
    spectra: np.ndarray,
    plan: Plan,
    hop: int,
    first: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Multiply the spectra and invert them. The Hartley transform, Re - Im, is its own inverse."""
    half = segments.shape[2] - 1
    n = 2 * half
    work, bins = aligned_empty((n + 1) * LANES, spectra), aligned_empty((n + 2) * LANES, spectra)
    for group in range(len(spectra)):
        filters = spectra[group]
        for row in range(len(segments)):
            for index, start in enumerate(range(first, stop, hop)):
                segment = segments[row, index]
                for k in range(half + 1):
                    re, im = load(filters, 2 * k), load(filters, 2 * k + 1)
                    plus, minus = (
                        segment[k].real + segment[k].imag,
                        segment[k].real - segment[k].imag,
                    )
                    store(work, n - k, re * plus + im * minus)
                    store(work, k, re * minus - im * plus)
                rfft(work, bins, plan)
                for k in range(half + 1):
                    re, im = load(bins, 2 * k), load(bins, 2 * k + 1)
                    store(work, n - k, re + im)
                    store(work, k, re - im)
                count = min(hop, stop - start)
                for tile in range(0, count, 128):
                    for lane in range(min(LANES, out.shape[1] - group * LANES)):
                        source = work[(n - hop + tile) * LANES + lane :]
                        target = out[row, group * LANES + lane, start + tile :]
                        for k in range(min(128, count - tile)):
                            target[k] = source[k * LANES]
