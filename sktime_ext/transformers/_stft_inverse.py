"""Complex spectra, in the containers that STFTFeaturizer returns, back to series."""

from typing import Any

import numpy as np

from .._base import check_output_size
from .._numerics.blocks import SMALL_BLOCK
from .._numerics.stft.spectrogram import Framing, invert
from .._numerics.threads import map_blocks
from ._stft_spectrum import Spectrum


def invert_cases(
    Z: Any,
    spectrum: Spectrum,
    n_channels: int,
    n_timepoints: Any,
    usual_length: int | None,
    n_threads: int | None,
) -> Any:
    """Return the series of `Z`: a list for a list, and otherwise 3D, padded with NaN.

    Without `n_timepoints`, a case gets `usual_length` if that gives its number of frames.
    """
    framing = spectrum.framing
    is_list = isinstance(Z, list | tuple) or getattr(Z, "dtype", None) == np.dtype(object)
    cases = [_read_spectra(case, i, n_channels * spectrum.n_bins) for i, case in enumerate(Z)]
    if not cases:
        raise ValueError("Z has no cases.")
    counts = np.array([case.shape[1] for case in cases])
    lengths = _lengths(framing, counts, n_timepoints, usual_length)
    dtype = np.result_type(np.complex64, *{case.dtype for case in cases})
    n_samples = lengths.sum(dtype=float) if is_list else float(lengths.max()) * len(cases)
    check_output_size(n_samples * n_channels * dtype.itemsize / 2, "Lower n_timepoints.")
    real = np.finfo(dtype).dtype
    out: Any = (
        [np.empty((n_channels, n), real) for n in lengths]
        if is_list
        else np.full((len(cases), n_channels, lengths.max()), np.nan, real)
    )

    def fill(indices: np.ndarray) -> None:
        stacked = [cases[i] for i in indices]
        spectra = (
            np.stack(stacked, dtype=dtype) if len(stacked) > 1 else np.asarray(stacked[0], dtype)
        )
        rows = spectra.reshape(-1, spectrum.n_bins, spectra.shape[-1])
        series = invert(rows, spectrum.window, framing, lengths[indices].max())
        for i, case in zip(indices, series.reshape(len(indices), n_channels, -1), strict=True):
            if not np.isfinite(case).all():
                raise ValueError(f"Case {i} of Z contains NaN or infinity, or overflows {real}.")
            out[i][:, : lengths[i]] = case[:, : lengths[i]]

    blocks = []
    for count in np.unique(counts):  # cases with as many frames share their FFT calls
        alike = np.flatnonzero(counts == count)
        step = max(1, SMALL_BLOCK // cases[alike[0]].size)
        blocks += [alike[first : first + step] for first in range(0, len(alike), step)]
    map_blocks(fill, blocks, n_threads)
    return out


def _read_spectra(case: Any, index: int, height: int) -> np.ndarray:
    """Return one case of spectra without its NaN padding."""
    case = np.asarray(case)
    if case.dtype.kind != "c" or case.ndim != 2 or len(case) != height or case.size == 0:
        raise ValueError(
            f"Case {index} of Z has shape {case.shape} and type {case.dtype}; expected complex "
            f"values of shape ({height}, n_frames). Pass a single case as [case]."
        )
    if np.isnan(case[0, -1]):
        return case[:, : case.shape[1] - np.isnan(case).all(axis=0)[::-1].argmin()]
    return case


def _lengths(
    framing: Framing, counts: np.ndarray, n_timepoints: Any, usual: int | None
) -> np.ndarray:
    if n_timepoints is None:
        shortest = np.maximum((counts - 1) * framing.hop + framing.n_fft - 2 * framing.pad, 1)
        return np.where(counts == framing.count(usual), usual, shortest) if usual else shortest
    lengths = np.asarray(n_timepoints)
    if (
        lengths.dtype.kind not in "iu"
        or lengths.shape not in ((), counts.shape)
        or lengths.min() < 1
    ):
        raise ValueError(
            f"n_timepoints must be a positive integer, or one for each of the {len(counts)} "
            f"cases; got {n_timepoints!r}."
        )
    return np.broadcast_to(lengths.astype(np.intp), counts.shape)
