"""STFTFeaturizer's parameters: their checks, and what "auto" and None come to."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import get_window
from sklearn.utils import check_scalar

from .._base import check_choice, check_count
from .._inputs.arrays import as_array
from .._numerics.stft.frame_blocks import STATISTICS
from .._numerics.stft.mel import bands_are_filled
from .._numerics.stft.spectrogram import SCALES

MAX_N_FFT = 2**20
MAX_N_MELS = 2**12
MAX_HOP = 2**40


class Parameters(NamedTuple):
    """The parameters of STFTFeaturizer, as the user gave them."""

    n_fft: Any
    hop_length: Any
    win_length: Any
    window: Any
    center: Any
    sample_rate: Any
    n_mels: Any
    n_mfcc: Any
    scale: Any
    output: Any
    pooling: Any
    n_segments: Any
    n_threads: Any
    fmin: Any
    fmax: Any


def check_parameters(params: Parameters) -> None:
    """Refuse parameters that are wrong whatever the data."""
    check_count(params.n_fft, "n_fft", at_most=MAX_N_FFT, or_=["auto"])
    check_count(params.hop_length, "hop_length", at_most=MAX_HOP, or_=[None])
    check_count(params.win_length, "win_length", at_most=MAX_N_FFT, or_=[None])
    check_count(params.n_mels, "n_mels", at_most=MAX_N_MELS, or_=[None])
    check_count(params.n_mfcc, "n_mfcc", at_most=MAX_N_MELS, or_=[None])
    check_count(params.n_segments, "n_segments", at_most=2**24)
    check_count(params.n_threads, "n_threads", or_=[None])
    check_scalar(params.center, "center", (bool, np.bool_))
    check_choice(params.scale, "scale", SCALES)
    check_choice(params.output, "output", ("features", "sequence"))
    names = statistics(params)
    for name in names:
        check_choice(name, "pooling", STATISTICS)
    if not 0 < len(names) == len(set(names)):
        raise ValueError(f"pooling must name one statistic or more, each once; got {names!r}.")
    if params.sample_rate is not None:
        check_scalar(params.sample_rate, "sample_rate", Real)
        if not 0 < params.sample_rate < math.inf:
            raise ValueError(f"sample_rate must be positive and finite; got {params.sample_rate}.")
    if params.scale == "complex" and params.output != "sequence":
        raise ValueError('scale="complex" cannot be pooled; it needs output="sequence".')
    if params.n_mels or params.n_mfcc:
        _check_mel_parameters(params)
    elif params.fmin != 0 or params.fmax is not None:
        raise ValueError("fmin and fmax bound the mel bands, so they need n_mels or n_mfcc.")


def _check_mel_parameters(params: Parameters) -> None:
    if params.sample_rate is None:
        raise ValueError("n_mels and n_mfcc need sample_rate, because the mel scale is in Hz.")
    if params.n_mfcc and params.scale != "log":
        raise ValueError(f'n_mfcc needs scale="log"; got scale={params.scale!r}.')
    if params.scale == "complex":
        raise ValueError('Mel bands have no phase, so n_mels cannot go with scale="complex".')
    check_scalar(params.fmin, "fmin", Real)
    check_scalar(params.fmax or 0, "fmax", Real)
    fmin, fmax = mel_range(params)
    if not 0 <= fmin < fmax <= params.sample_rate / 2:
        raise ValueError(
            f"Expected 0 <= fmin < fmax <= sample_rate / 2; got fmin={params.fmin}, "
            f"fmax={params.fmax} and sample_rate={params.sample_rate}."
        )


def statistics(params: Parameters) -> tuple[str, ...]:
    """Return `pooling` as a tuple."""
    return tuple(params.pooling) if np.ndim(params.pooling) else (str(params.pooling),)


def mel_range(params: Parameters) -> tuple[float, float]:
    """Return the outer edges of the mel bands, in Hz."""
    return float(params.fmin), float(
        (params.sample_rate or 1) / 2 if params.fmax is None else params.fmax
    )


def bin_width(params: Parameters, n_fft: int) -> float:
    """Return the step between FFT bins: in Hz, or without a sample rate in cycles per sample."""
    return float(params.sample_rate or 1) / n_fft


def choose_n_fft(params: Parameters, lengths: np.ndarray) -> int:
    """Return the frame length. Under "auto", bins and frames both grow as a case's square root."""
    if params.n_fft != "auto":
        return int(params.n_fft)
    if win_length := _given_win_length(params):
        n_fft = 1 << (win_length - 1).bit_length()
    else:
        octaves = math.log2(np.median(lengths))
        n_fft = 2 ** max(min(round(3 + octaves / 2), int(octaves), 11), 3)
    n_mels = params.n_mels or params.n_mfcc
    while n_mels and n_fft < MAX_N_FFT and not _fills(params, n_fft, n_mels):
        n_fft *= 2
    return min(n_fft, MAX_N_FFT)


def choose_n_mels(params: Parameters, n_fft: int) -> int | None:
    """Return the number of mel bands, if any, having checked that none is empty."""
    if not (params.n_mels or params.n_mfcc):
        return None
    if params.n_mels and _fills(params, n_fft, params.n_mels):
        n_mels = int(params.n_mels)
    else:
        most = min(params.n_mels or max(128, params.n_mfcc or 0), n_fft)
        n_mels = next((n for n in range(most, 0, -1) if _fills(params, n_fft, n)), 0)
        if params.n_mels:
            raise ValueError(
                f"n_mels={params.n_mels} leaves some bands without an FFT bin: n_fft={n_fft} fills "
                f"at most {n_mels} at this sample_rate. Lower n_mels or raise n_fft."
            )
    if (params.n_mfcc or 0) > n_mels:
        raise ValueError(
            f"n_mfcc={params.n_mfcc} exceeds the {n_mels} mel bands. Lower it, or raise n_mels "
            "and n_fft."
        )
    return n_mels


def make_window(params: Parameters, n_fft: int) -> tuple[np.ndarray, int]:
    """Return the window centered in `n_fft` samples, and its own length."""
    length = _given_win_length(params) or n_fft
    if length > n_fft:
        raise ValueError(f"win_length is {length}, which exceeds n_fft={n_fft}.")
    if _is_named(params):
        try:
            values = get_window(params.window, length)
        except (ValueError, TypeError) as error:
            raise ValueError(f"window={params.window!r} is not a scipy window: {error}") from error
    else:
        values = as_array(params.window, "window")
    if values.shape != (length,) or not np.isfinite(values).all() or not values.any():
        raise ValueError(
            f"window must be a name or win_length={length} finite numbers, not all zero; got "
            f"{params.window!r}."
        )
    window = np.zeros(n_fft)
    window[(n_fft - length) // 2 :][:length] = values
    return window, length


def _is_named(params: Parameters) -> bool:
    name = params.window[0] if isinstance(params.window, tuple) and params.window else params.window
    return isinstance(name, str)


def _given_win_length(params: Parameters) -> int:
    """Return the window's length where the parameters fix it, and otherwise 0."""
    return int(params.win_length or (0 if _is_named(params) else np.size(params.window)))


def _fills(params: Parameters, n_fft: int, n_mels: int) -> bool:
    return bands_are_filled(n_mels, *mel_range(params), bin_width(params, n_fft))
