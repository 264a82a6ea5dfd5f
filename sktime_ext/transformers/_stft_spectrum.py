"""What a fitted STFTFeaturizer computes for each frame."""

from typing import NamedTuple

import numpy as np

from .._numerics.stft import mel
from .._numerics.stft.spectrogram import Analyser, Framing


class Spectrum(NamedTuple):
    """Everything that the values of a frame depend on."""

    window: np.ndarray  # padded to the frame
    hop: int
    center: bool
    scale: str
    floor: float
    n_mels: int | None
    mel_range: tuple[float, float]  # in Hz
    bin_width: float
    n_mfcc: int | None

    @property
    def framing(self) -> Framing:
        """Where the frames lie."""
        n_fft = len(self.window)
        return Framing(n_fft, self.hop, n_fft // 2 if self.center else 0)

    @property
    def n_bins(self) -> int:
        """Values per channel and frame."""
        return self.n_mfcc or self.n_mels or len(self.window) // 2 + 1

    def analyser(self, dtype: np.dtype) -> Analyser:
        """Return the function that computes these spectra from samples of type `dtype`."""
        filters = dct = mel.no_matrix(dtype)
        if self.n_mels:
            filters = mel.mel_filters(self.n_mels, *self.mel_range, self.bin_width, dtype)
        if self.n_mfcc:
            dct = mel.cosine_transform(self.n_mfcc, self.n_mels, dtype)
        return Analyser(self.framing, self.window, self.scale, self.floor, filters, dct)


def too_large(dtype: np.dtype) -> ValueError:
    """Return the error for finite samples whose spectrum is not."""
    advice = "Scale the series down" + ", or pass float64" * (dtype == np.float32)
    return ValueError(f"The samples are too large: their spectrum overflows {dtype}. {advice}.")
