"""A spectrum after every sample."""

from typing import Any

import numpy as np

from .._base import check_count, check_output_size
from .._inputs.series.chunks import finite_samples, read_chunk
from .._numerics.simd.lanes import DOUBLE_LANES
from .._numerics.stft.sliding import make_turns, slide
from .._saved import Stream
from ._stft_settings import MAX_N_FFT
from ._stft_spectrum import too_large


class SlidingDFT(Stream):
    """The DFT of the last `n_fft` samples of a stream, after every sample.

    A sample costs O(n_bins), and the error does not grow with the stream. The state can be
    pickled at any point.

    Parameters
    ----------
    n_fft : int
        Samples in the window, at most 2**20. Samples before the stream's start count as 0.
    bins : array-like of int, default=None
        The bins to follow, each from 0 to ``n_fft - 1``; bin k is k cycles per window. None is
        those of :func:`numpy.fft.rfft`, 0 to ``n_fft // 2``.
    n_threads : int, default=None
        Threads for a long chunk. None takes as many as the process's BLAS and OpenMP limits allow.

    Attributes
    ----------
    n_samples_seen_ : int
        Time points taken in so far.

    See Also
    --------
    STFTFeaturizer : Its ``stream()`` is faster where a frame every few samples will do.

    Notes
    -----
    With :math:`N` = `n_fft`, bin :math:`k` follows

    .. math:: X_k(t) = (X_k(t - 1) + x_t - x_{t - N}) \\, e^{2 \\pi i k / N}

    in float64. That recurrence alone keeps every rounding error for ever, so a second one builds
    the spectrum from 0 without subtracting, and replaces the first every :math:`N` samples.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import SlidingDFT
    >>> tone = np.cos(2 * np.pi * 3 * np.arange(100) / 16)
    >>> spectra = SlidingDFT(16, bins=[2, 3]).update(tone)
    >>> spectra.shape
    (2, 100)
    >>> abs(spectra[:, -1]).round(6)
    array([0., 8.])
    """

    def __init__(self, n_fft: int, bins: Any = None, n_threads: int | None = None) -> None:
        check_count(n_fft, "n_fft", at_most=MAX_N_FFT)
        check_count(n_threads, "n_threads", or_=[None])
        self.n_fft, self.n_threads = int(n_fft), n_threads
        self.bins = _read_bins(bins, self.n_fft)
        self.n_samples_seen_ = 0
        self._turns = make_turns(self.bins, self.n_fft)
        self._ring = self._sums = np.zeros(0)  # sized by the first samples
        self._dtype = "float32"
        self._names: list[str] | None = None

    def update(self, chunk: Any) -> np.ndarray:
        """Take in the next samples. A chunk that is refused leaves the stream as it was.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            The samples, of which there may be none. A DataFrame has a row per time point. The
            first samples fix the number of channels, and their names.

        Returns
        -------
        spectra : ndarray of shape (n_channels * n_bins, n_timepoints)
            Column t is the DFT of the window that ends with sample t, channel after channel. It
            is complex64 while all samples have been float32.
        """
        case = read_chunk(chunk, len(self._ring) or None, self._names)
        samples = finite_samples(case.values)
        (n_channels, n), n_bins = samples.shape, len(self.bins)
        if n == 0:
            return np.empty((n_channels * n_bins, 0), np.result_type(self._dtype, np.complex64))
        if self._dtype == "float64":
            samples = samples.astype(np.float64, copy=False)
        check_output_size(2 * samples.nbytes * n_bins, "Pass shorter chunks, or choose bins.")
        if max(samples.max(), -samples.min()) > np.finfo(samples.dtype).max / (2 * self.n_fft):
            raise too_large(samples.dtype)
        if self.n_samples_seen_ == 0:
            self._ring = np.zeros((n_channels, self.n_fft))
            self._sums = np.zeros((n_channels, len(self._turns), 4, DOUBLE_LANES))
        position = self.n_samples_seen_ % self.n_fft
        spectra = slide(
            samples, self._ring, self._sums, position, self._turns, n_bins, self.n_threads
        )
        self.n_samples_seen_ += n
        self._names = self._names or case.names
        self._dtype = "float32" if samples.itemsize == 4 else "float64"
        return spectra.reshape(n, -1).T


def _read_bins(bins: Any, n_fft: int) -> np.ndarray:
    if bins is None:
        return np.arange(n_fft // 2 + 1)
    values = np.array(bins)
    is_list = values.ndim == 1 and len(values) > 0 and values.dtype.kind in "iu"
    if not is_list or values.min() < 0 or values.max() >= n_fft:
        raise ValueError(
            f"bins must be a list of integers from 0 to n_fft - 1 = {n_fft - 1}; got {bins!r}. "
            "The bin of a frequency is round(frequency * n_fft / sample_rate)."
        )
    return values
