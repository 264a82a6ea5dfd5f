"""The sliding DFT, renewed once a window so that rounding errors cannot build up."""

import numpy as np

from ..blocks import LARGE_BLOCK
from ..kernels import kernel
from ..simd.lanes import DOUBLE_LANES as LANES
from ..simd.lanes import aligned_empty, full, load, store, store_pairs
from ..threads import map_blocks


def make_turns(bins: np.ndarray, n_fft: int) -> np.ndarray:
    """Return the real and imaginary parts of exp(2 pi i k / N), as (n_groups, 2, LANES)."""
    angles = 2 * np.pi * np.pad(bins / n_fft, (0, -len(bins) % LANES)).reshape(-1, LANES)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def slide(
    samples: np.ndarray,
    ring: np.ndarray,
    sums: np.ndarray,
    position: int,
    turns: np.ndarray,
    n_bins: int,
    n_threads: int | None,
) -> np.ndarray:
    """Return the (n_timepoints, n_channels, n_bins) spectra, and advance `ring` and `sums`.

    `ring` is (n_channels, n_fft) and holds the last samples, the oldest at `position`. `sums` is
    (n_channels, n_groups, 4, LANES), as `_advance` describes it.
    """
    (n_channels, n_fft), n = ring.shape, samples.shape[1]
    out = np.empty((n, n_channels, 2 * n_bins), samples.dtype)
    # After a renewal the state depends on the last window alone, so pieces can start there.
    size = n_fft * max(8, LARGE_BLOCK // (n_fft * n_channels * n_bins))
    edges = [0, *range(size - position, n, size), n]

    def run(piece: int) -> tuple[np.ndarray, np.ndarray] | None:
        start, stop = edges[piece : piece + 2]
        if piece == 0:
            _advance(samples, start, stop, ring, sums, position, turns, out)
            return None
        state = np.zeros_like(ring), np.zeros_like(sums)
        _advance(samples, start - n_fft, start, *state, 0, turns, out[:0])
        _advance(samples, start, stop, *state, 0, turns, out)
        return state if stop == n else None

    if last := map_blocks(run, range(len(edges) - 1), n_threads)[-1]:
        ring[:], sums[:] = last
    return out.view(np.complex64 if out.itemsize == 4 else np.complex128)


@kernel
def _advance(
    samples: np.ndarray,
    start: int,
    stop: int,
    ring: np.ndarray,
    sums: np.ndarray,
    position: int,
    turns: np.ndarray,
    out: np.ndarray,
) -> None:
    """Step X <- (X + new - old) * turn and F <- (F + new) * turn, where turn = exp(2 pi i k / N).

    X is the spectrum. F never subtracts: it starts from 0, and after N samples is the spectrum
    with nothing left of earlier errors, and replaces X. `sums` holds Re X, Im X, Re F and Im F.
    """
    n_fft, n_groups, width = ring.shape[1], len(turns), out.shape[2]
    state = aligned_empty(sums[0].size, sums)
    for channel in range(len(ring)):
        place = position
        for i in range(4 * n_groups):
            store(state, i, load(sums[channel], i))
        for t in range(start, stop):
            new = np.float64(samples[channel, t])
            change = new - ring[channel, place]
            ring[channel, place] = new
            place = place + 1 if place < n_fft - 1 else 0
            row = (t * len(ring) + channel) * width
            for group in range(n_groups):
                cos, sin, i = load(turns, 2 * group), load(turns, 2 * group + 1), 4 * group
                re, im = load(state, i) + change, load(state, i + 1)
                xr, xi = re * cos - im * sin, re * sin + im * cos
                re, im = load(state, i + 2) + new, load(state, i + 3)
                fr, fi = re * cos - im * sin, re * sin + im * cos
                if place == 0:
                    xr, xi, fr, fi = fr, fi, full(state, 0), full(state, 0)
                store(state, i, xr)
                store(state, i + 1, xi)
                store(state, i + 2, fr)
                store(state, i + 3, fi)
                if len(out) and 2 * LANES * (group + 1) <= width:
                    store_pairs(out, row + 2 * LANES * group, xr, xi)
            if len(out):
                for k in range(width // 2 // LANES * LANES, width // 2):  # the last, partial group
                    i = 4 * LANES * (n_groups - 1) + k % LANES
                    out[t, channel, 2 * k], out[t, channel, 2 * k + 1] = state[i], state[i + LANES]
        for i in range(4 * n_groups):
            store(sums[channel], i, load(state, i))
