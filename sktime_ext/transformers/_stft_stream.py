"""The online form of STFTFeaturizer."""

from typing import Any

import numpy as np

from .._base import check_output_size
from .._inputs.series.channels import Names
from .._inputs.series.chunks import finite_samples, read_chunk
from .._inputs.series.plausibility import warn_if_rescaled
from .._numerics.stft.frame_blocks import FrameBlocks
from .._saved import Stream
from ._stft_spectrum import Spectrum, too_large


class STFTStream(Stream):
    """The frames of one series that arrives in chunks. Made by :meth:`STFTFeaturizer.stream`.

    It holds less than a frame of samples, and can be pickled at any point. Later changes to the
    featurizer do not reach it.

    Attributes
    ----------
    n_samples_seen_ : int
        Time points taken in since the series began.
    n_frames_ : int
        Frames returned since the series began.
    """

    _held: np.ndarray  # (n_channels, n), from the start of the next frame

    def __init__(
        self,
        spectrum: Spectrum,
        n_channels: int,
        names: Names,
        levels: dict[str, Any] | None,
        n_threads: int | None,
    ) -> None:
        self._spectrum = spectrum._replace(center=False)._asdict()  # the stream does the padding
        self._pad, self._n_threads = spectrum.framing.pad, n_threads
        self._names, self._levels = names, levels
        self._restart(n_channels)

    def update(self, chunk: Any) -> np.ndarray:
        """Take in the next samples. A chunk that is refused leaves the stream as it was.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            The samples, of which there may be none. A DataFrame has a row per time point.

        Returns
        -------
        frames : ndarray of shape (n_channels * n_bins, n_new_frames)
            The frames that this chunk completes. They are float32 while all samples have been.
        """
        values = read_chunk(chunk, len(self._held), self._names).values
        samples = finite_samples(values)
        warn_if_rescaled([values], None, self._levels, "The chunk")
        n_new = samples.shape[1]
        hop, n_fft = self._spectrum["hop"], len(self._spectrum["window"])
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
        framing = Spectrum(**self._spectrum).framing
        total = int(framing.count(self.n_samples_seen_ + 2 * self._pad))
        count = total - self.n_frames_ if self.n_samples_seen_ else 0
        missing = max(0, (count - 1) * framing.hop + framing.n_fft - self._held.shape[1])
        frames = self._frames(np.pad(self._held, [(0, 0), (0, missing * (count > 0))]), count)
        self._restart(len(self._held))
        return frames

    def _restart(self, n_channels: int) -> None:
        self._held = np.zeros((n_channels, self._pad), np.float32)
        self.n_samples_seen_: int = 0
        self.n_frames_: int = 0

    def _frames(self, samples: np.ndarray, count: int) -> np.ndarray:
        spectrum = Spectrum(**self._spectrum)
        height = len(samples) * spectrum.n_bins
        if count == 0:
            return np.empty(
                (height, 0), np.result_type(samples, 1j if spectrum.scale == "complex" else 1)
            )
        analyser = spectrum.analyser(samples.dtype)
        check_output_size(height * count * analyser.dtype.itemsize, "Pass shorter chunks.")
        blocks = FrameBlocks(samples[None], np.array(samples.shape[1:]), analyser, self._n_threads)
        try:
            return blocks.sequences()[0]
        except FloatingPointError:
            raise too_large(samples.dtype) from None
