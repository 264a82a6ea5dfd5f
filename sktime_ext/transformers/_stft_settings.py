"""STFTFeaturizer's parameters: their checks, and what "auto" and None come to."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from scipy.signal import get_window
from sklearn.utils import check_scalar

from .._base import check_choice, check_count
from .._inputs.series import as_array
from .._numerics.stft.frame_blocks import STATISTICS
from .._numerics.stft.mel import bands_are_filled
from .._numerics.stft.spectrogram import SCALES

if TYPE_CHECKING:
    from .stft import STFTFeaturizer

MAX_N_FFT = 2**20
MAX_N_MELS = 2**12
MAX_HOP = 2**40


def check_parameters(stft: STFTFeaturizer) -> None:
    """Refuse parameters that are wrong whatever the data."""
    check_count(stft.n_fft, "n_fft", at_most=MAX_N_FFT, or_=["auto"])
    check_count(stft.hop_length, "hop_length", at_most=MAX_HOP, or_=[None])
    check_count(stft.win_length, "win_length", at_most=MAX_N_FFT, or_=[None])
    check_count(stft.n_mels, "n_mels", at_most=MAX_N_MELS, or_=[None])
    check_count(stft.n_mfcc, "n_mfcc", at_most=MAX_N_MELS, or_=[None])
    check_count(stft.n_segments, "n_segments", at_most=2**24)
    check_count(stft.n_threads, "n_threads", or_=[None])
    check_scalar(stft.center, "center", (bool, np.bool_))
    check_choice(stft.scale, "scale", SCALES)
    check_choice(stft.output, "output", ("features", "sequence"))
    names = statistics(stft)
    for name in names:
        check_choice(name, "pooling", STATISTICS)
    if not 0 < len(names) == len(set(names)):
        raise ValueError(f"pooling must name one statistic or more, each once; got {names!r}.")
    if stft.sample_rate is not None:
        check_scalar(stft.sample_rate, "sample_rate", Real)
        if not 0 < stft.sample_rate < math.inf:
            raise ValueError(f"sample_rate must be positive and finite; got {stft.sample_rate}.")
    if stft.scale == "complex" and stft.output != "sequence":
        raise ValueError('scale="complex" cannot be pooled; it needs output="sequence".')
    if stft.n_mels or stft.n_mfcc:
        _check_mel_parameters(stft)
    elif stft.fmin != 0 or stft.fmax is not None:
        raise ValueError("fmin and fmax bound the mel bands, so they need n_mels or n_mfcc.")


def _check_mel_parameters(stft: STFTFeaturizer) -> None:
    if stft.sample_rate is None:
        raise ValueError("n_mels and n_mfcc need sample_rate, because the mel scale is in Hz.")
    if stft.n_mfcc and stft.scale != "log":
        raise ValueError(f'n_mfcc needs scale="log"; got scale={stft.scale!r}.')
    if stft.scale == "complex":
        raise ValueError('Mel bands have no phase, so n_mels cannot go with scale="complex".')
    check_scalar(stft.fmin, "fmin", Real)
    check_scalar(stft.fmax or 0, "fmax", Real)
    fmin, fmax = mel_range(stft)
    if not 0 <= fmin < fmax <= stft.sample_rate / 2:
        raise ValueError(
            f"Expected 0 <= fmin < fmax <= sample_rate / 2; got fmin={stft.fmin}, "
            f"fmax={stft.fmax} and sample_rate={stft.sample_rate}."
        )


def statistics(stft: STFTFeaturizer) -> tuple[str, ...]:
    """Return `pooling` as a tuple."""
    return tuple(stft.pooling) if np.ndim(stft.pooling) else (str(stft.pooling),)


def mel_range(stft: STFTFeaturizer) -> tuple[float, float]:
    """Return the outer edges of the mel bands, in Hz."""
    return float(stft.fmin), float((stft.sample_rate or 1) / 2 if stft.fmax is None else stft.fmax)


def bin_width(stft: STFTFeaturizer, n_fft: int) -> float:
    """Return the step between FFT bins: in Hz, or without a sample rate in cycles a sample."""
    return float(stft.sample_rate or 1) / n_fft


def choose_n_fft(stft: STFTFeaturizer, lengths: np.ndarray) -> int:
    """Return the frame length. Under "auto", bins and frames both grow as a case's square root."""
    if stft.n_fft != "auto":
        return int(stft.n_fft)
    if win_length := _given_win_length(stft):
        n_fft = 1 << (win_length - 1).bit_length()
    else:
        octaves = math.log2(np.median(lengths))
        n_fft = 2 ** max(min(round(3 + octaves / 2), int(octaves), 11), 3)
    n_mels = stft.n_mels or stft.n_mfcc
    while n_mels and n_fft < MAX_N_FFT and not _fills(stft, n_fft, n_mels):
        n_fft *= 2
    return min(n_fft, MAX_N_FFT)


def choose_n_mels(stft: STFTFeaturizer, n_fft: int) -> int | None:
    """Return the number of mel bands, if any, having checked that none is empty."""
    if not (stft.n_mels or stft.n_mfcc):
        return None
    if stft.n_mels and _fills(stft, n_fft, stft.n_mels):
        n_mels = int(stft.n_mels)
    else:
        most = min(stft.n_mels or max(128, stft.n_mfcc or 0), n_fft)
        n_mels = next((n for n in range(most, 0, -1) if _fills(stft, n_fft, n)), 0)
        if stft.n_mels:
            raise ValueError(
                f"n_mels={stft.n_mels} leaves some bands without an FFT bin: n_fft={n_fft} fills "
                f"at most {n_mels} at this sample_rate. Lower n_mels or raise n_fft."
            )
    if (stft.n_mfcc or 0) > n_mels:
        raise ValueError(
            f"n_mfcc={stft.n_mfcc} exceeds the {n_mels} mel bands. Lower it, or raise n_mels "
            "and n_fft."
        )
    return n_mels


def make_window(stft: STFTFeaturizer, n_fft: int) -> tuple[np.ndarray, int]:
    """Return the window centred in `n_fft` samples, and its own length."""
    length = _given_win_length(stft) or n_fft
    if length > n_fft:
        raise ValueError(f"win_length is {length}, which exceeds n_fft={n_fft}.")
    if _is_named(stft):
        try:
            values = get_window(stft.window, length)
        except (ValueError, TypeError) as error:
            raise ValueError(f"window={stft.window!r} is not a scipy window: {error}") from error
    else:
        values = as_array(stft.window, "window")
    if values.shape != (length,) or not np.isfinite(values).all() or not values.any():
        raise ValueError(
            f"window must be a name or win_length={length} finite numbers, not all zero; got "
            f"{stft.window!r}."
        )
    window = np.zeros(n_fft)
    window[(n_fft - length) // 2 :][:length] = values
    return window, length


def too_large(dtype: np.dtype) -> ValueError:
    """Return the error for finite samples whose spectrum is not."""
    advice = "Scale the series down" + ", or pass float64" * (dtype == np.float32)
    return ValueError(f"The samples are too large: their spectrum overflows {dtype}. {advice}.")


def _is_named(stft: STFTFeaturizer) -> bool:
    name = stft.window[0] if isinstance(stft.window, tuple) and stft.window else stft.window
    return isinstance(name, str)


def _given_win_length(stft: STFTFeaturizer) -> int:
    """Return the window's length where the parameters fix it, and otherwise 0."""
    return int(stft.win_length or (0 if _is_named(stft) else np.size(stft.window)))


def _fills(stft: STFTFeaturizer, n_fft: int, n_mels: int) -> bool:
    return bands_are_filled(n_mels, *mel_range(stft), bin_width(stft, n_fft))
