"""The online form of STFTFeaturizer."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import check_output_size
from .._inputs.chunks import read_chunk
from .._numerics.stft.frame_blocks import FrameBlocks
from .._saved import Versioned
from ._stft_settings import too_large

if TYPE_CHECKING:
    from .stft import STFTFeaturizer


class STFTStream(Versioned):
    """The frames of one series that arrives in chunks. Made by :meth:`STFTFeaturizer.stream`.

    It holds less than a frame of samples, and can be pickled at any point.

    Parameters
    ----------
    featurizer : STFTFeaturizer
        A fitted transformer. Later changes to it do not reach the stream.

    Attributes
    ----------
    n_samples_seen_ : int
        Time points taken in since the series began.
    n_frames_ : int
        Frames returned since the series began.
    """

    _held: np.ndarray  # (n_channels, n), from the start of the next frame

    def __init__(self, featurizer: STFTFeaturizer) -> None:
        self._pad = featurizer._framing().pad
        self._featurizer = copy(featurizer).set_params(center=False)  # the stream does the padding
        self._restart()

    def update(self, chunk: Any) -> np.ndarray:
        """Take in the next samples. A chunk that is refused leaves the stream as it was.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            The samples, of which there may be none.

        Returns
        -------
        frames : ndarray of shape (n_channels * n_bins, n_new_frames)
            The frames that this chunk completes. They are float32 while all samples have been.
        """
        samples = read_chunk(chunk, len(self._held))
        n_new = samples.shape[1]
        hop, n_fft = self._featurizer.hop_length_, self._featurizer.n_fft_
        # Where the hop exceeds the frame, the next frame may start after the samples seen so far.
        skip = max(0, self.n_frames_ * hop - self._pad - self.n_samples_seen_)
        held = np.concatenate([self._held, samples[:, skip:]], axis=1) if n_new else self._held
        count = max(0, (held.shape[1] - n_fft) // hop + 1)
        frames = self._frames(held, count)
        self._held = held[:, count * hop :].copy()
        self.n_samples_seen_ += n_new
        self.n_frames_ += count
        return frames

    def flush(self) -> np.ndarray:
        """End the series, and make the stream ready for another.

        Returns
        -------
        frames : ndarray of shape (n_channels * n_bins, n_new_frames)
            The frames that reach past the last sample, padded with zeros.
        """
        framing = self._featurizer._framing()
        total = int(framing.count(self.n_samples_seen_ + 2 * self._pad))
        count = total - self.n_frames_ if self.n_samples_seen_ else 0
        missing = max(0, (count - 1) * framing.hop + framing.n_fft - self._held.shape[1])
        frames = self._frames(np.pad(self._held, [(0, 0), (0, missing * (count > 0))]), count)
        self._restart()
        return frames

    def _restart(self) -> None:
        self._held = np.zeros((self._featurizer.n_channels_in_, self._pad), np.float32)
        self.n_samples_seen_: int = 0
        self.n_frames_: int = 0

    def _frames(self, samples: np.ndarray, count: int) -> np.ndarray:
        stft = self._featurizer
        height = len(samples) * stft.n_bins_
        if count == 0:
            return np.empty(
                (height, 0), np.result_type(samples, 1j if stft.scale == "complex" else 1)
            )
        analyser = stft._analyser(samples.dtype)
        check_output_size(height * count * analyser.dtype.itemsize, "Pass shorter chunks.")
        blocks = FrameBlocks(samples[None], np.array(samples.shape[1:]), analyser, stft.n_threads)
        try:
            return blocks.sequences()[0]
        except FloatingPointError:
            raise too_large(samples.dtype) from None
