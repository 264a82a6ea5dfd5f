"""Short-time Fourier features."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import check_output_size
from .._inputs.lazy import is_dask_array, map_cases
from .._inputs.series.cases import Cases, check_values
from .._inputs.series.collections import read_series
from .._numerics.stft import mel
from .._numerics.stft.frame_blocks import FrameBlocks, Samples
from .._numerics.stft.spectrogram import FLOOR_RATIO
from ._featurizer import SeriesFeaturizer, channel_names, refuse_frame_output
from ._stft_inverse import invert_cases
from ._stft_settings import (
    Parameters,
    bin_width,
    check_parameters,
    choose_n_fft,
    choose_n_mels,
    make_window,
    mel_range,
    statistics,
)
from ._stft_spectrum import Spectrum, too_large
from ._stft_stream import STFTStream


class STFTFeaturizer(SeriesFeaturizer):
    """Spectrograms, mel bands and MFCCs of whole series, as sequences or pooled into a table.

    Frames, padding, hop and mel filters equal librosa's defaults.

    Parameters
    ----------
    n_fft : int or "auto", default="auto"
        Samples per frame, at most 2**20. "auto" is the power of two nearest to eight times the
        square root of the median training length, but within that length and from 8 to 2048. It
        grows if the window or the mel bands need more.
    hop_length : int, default=None
        Samples from one frame to the next. None is a quarter of the window.
    win_length : int, default=None
        Samples in the window, which is centered in the frame. None is `n_fft`.
    window : str, tuple or array-like, default="hann"
        A window as :func:`scipy.signal.get_window` names it, or its values.
    center : bool, default=True
        Whether to pad each end with ``n_fft // 2`` zeros, which centers frame t on sample
        ``t * hop_length``.
    sample_rate : float, default=None
        Samples per second. Mel bands and MFCCs need it.
    n_mels : int, default=None
        Number of mel bands, at most 4096. None keeps the FFT bins, or with `n_mfcc` takes as many
        bands as the FFT can fill, up to 128.
    n_mfcc : int, default=None
        Number of mel-frequency cepstral coefficients. They need ``scale="log"``.
    scale : {"log", "power", "magnitude", "complex"}, default="log"
        "log" is power in decibels. "complex" is for sequences without mel bands.
    output : {"features", "sequence"}, default="features"
        A table of statistics over the frames, or the frames themselves.
    pooling : str or sequence of str, default=("mean", "std")
        The table's statistics, among "mean", "std", "min" and "max".
    n_segments : int, default=1
        Number of equal parts of each case to pool over, which keeps coarse timing.
    n_threads : int, default=None
        None takes as many threads as the process's BLAS and OpenMP limits allow.
    fmin : float, default=0.0
        Lower edge of the mel bands, in Hz.
    fmax : float, default=None
        Upper edge of the mel bands, in Hz. None is half the sample rate.

    Attributes
    ----------
    n_fft_ : int
        Samples per frame.
    hop_length_ : int
        Samples from one frame to the next.
    window_ : ndarray of shape (n_fft,)
        The window, padded to the frame.
    n_mels_ : int or None
        Number of mel bands.
    n_bins_ : int
        Values per channel and frame: FFT bins, mel bands or MFCCs.
    frequencies_ : ndarray of shape (n_fft // 2 + 1,) or (n_mels,)
        Center of each FFT bin or mel band: in Hz, or without `sample_rate` in cycles per sample.
    floor_ : float
        The power to which lower ones are raised before the logarithm. It lies 120 dB under the
        quietest training series that is not constant.
    n_timepoints_ : int or None
        The length of the training cases, if they share one.
    fitted_params_ : dict
        The other parameters that the output depends on, as they were at `fit`.
    n_channels_in_ : int
        Number of channels.
    channel_names_in_ : ndarray of shape (n_channels,)
        Names of the channels. Defined only after a fit on tables with named columns.
    n_features_in_ : int
        Number of columns. Defined only after a fit on 2D input.
    feature_names_in_ : ndarray of shape (n_features,)
        Names of the columns. Defined only after a fit on a DataFrame with text names.

    See Also
    --------
    SlidingDFT : A spectrum after every sample.

    Notes
    -----
    With window :math:`w`, frame length :math:`N`, hop :math:`H` and padding :math:`P`,

    .. math:: X_{k,t} = \\sum_{n=0}^{N-1} w_n \\, x_{tH + n - P} \\, e^{-2 \\pi i k n / N}.

    Mel filters weigh :math:`|X|^2`, or :math:`|X|` for ``scale="magnitude"``. Decibels are
    :math:`10 \\log_{10} \\max(p, \\text{floor})`, and MFCCs their orthonormal DCT-II.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import STFTFeaturizer
    >>> X = np.sin(2 * np.pi * np.outer([10, 25], np.arange(400) / 100))
    >>> stft = STFTFeaturizer(n_fft=20, sample_rate=100, pooling="mean")
    >>> strongest = stft.fit_transform(X).argmax(axis=1)
    >>> stft.frequencies_[strongest]
    array([10., 25.])
    >>> stft.set_params(output="sequence").fit_transform(X).shape
    (2, 11, 81)
    """

    def __init__(
        self,
        n_fft: int | str = "auto",
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Any = "hann",
        center: bool = True,
        sample_rate: float | None = None,
        n_mels: int | None = None,
        n_mfcc: int | None = None,
        scale: str = "log",
        output: str = "features",
        pooling: str | tuple[str, ...] = ("mean", "std"),
        n_segments: int = 1,
        n_threads: int | None = None,
        fmin: float = 0.0,
        fmax: float | None = None,
    ) -> None:
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.win_length = win_length
        self.window = window
        self.center = center
        self.sample_rate = sample_rate
        self.n_mels = n_mels
        self.n_mfcc = n_mfcc
        self.scale = scale
        self.output = output
        self.pooling = pooling
        self.n_segments = n_segments
        self.n_threads = n_threads
        self.fmin = fmin
        self.fmax = fmax

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the frame length and the floor.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. 2D input has one channel, and a list may hold unequal lengths.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        with self._fitting():
            params = Parameters(*(getattr(self, name) for name in Parameters._fields))
            check_parameters(params)
            self.fitted_params_: dict[str, Any] = {
                "center": bool(self.center),
                "sample_rate": None if self.sample_rate is None else float(self.sample_rate),
                "n_mfcc": None if self.n_mfcc is None else int(self.n_mfcc),
                "scale": str(self.scale),
                "output": str(self.output),
                "pooling": tuple(map(str, statistics(params))),
                "n_segments": int(self.n_segments),
            }
            cases = read_series(self, X, reset=True, scan=False)
            self.n_fft_ = choose_n_fft(params, cases.lengths)
            self.window_, win_length = make_window(params, self.n_fft_)
            self.hop_length_ = int(self.hop_length or max(1, win_length // 4))
            self.n_mels_ = choose_n_mels(params, self.n_fft_)
            self._mel_range_, self._bin_width_ = mel_range(params), bin_width(params, self.n_fft_)
            self.frequencies_ = (
                mel.mel_edges(self.n_mels_, *self._mel_range_)[1:-1]
                if self.n_mels_
                else np.arange(self.n_fft_ // 2 + 1) * self._bin_width_
            )
            self.n_bins_ = int(self.n_mfcc or len(self.frequencies_))
            self.floor_ = self._choose_floor(cases)
            shortest, longest = cases.lengths.min(), cases.lengths.max()
            self.n_timepoints_ = int(longest) if shortest == longest else None
        return self

    def transform(self, X: Any) -> Any:
        """Compute the spectra, and pool them unless ``output="sequence"``.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. 2D input has one channel, and a list may hold unequal lengths.

        Returns
        -------
        Z : ndarray or list of ndarray
            A table whose columns run over channels, then segments, statistics and bins. Or
            sequences of shape (n_cases, n_channels * n_bins, n_frames): a list if `X` was one.
        """
        if not hasattr(self, "floor_"):  # the full check is a tenth of a small case's time
            check_is_fitted(self)
        if is_dask_array(X):
            return map_cases(self.transform, X)
        cases = read_series(self, X, reset=False, scan=False)
        analyser = self._spectrum().analyser(cases.dtype)
        blocks = FrameBlocks(cases.data, cases.lengths, analyser, self.n_threads)
        frame_bytes = self.n_bins_ * analyser.dtype.itemsize
        try:
            if self.fitted_params_["output"] == "sequence":
                refuse_frame_output(self)
                n_frames = blocks.n_frames(padded=cases.container != "list")
                check_output_size(n_frames * frame_bytes, "Raise hop_length, or pool.")
                return cases.as_sequences(blocks.sequences())
            names, n_segments = self.fitted_params_["pooling"], self.fitted_params_["n_segments"]
            n_pools = len(cases) * cases.n_channels * n_segments * len(names)
            check_output_size(n_pools * frame_bytes, "Lower n_segments or n_fft.")
            return blocks.pooled(names, n_segments).reshape(len(cases), -1)
        except FloatingPointError:
            pass
        check_values(cases)
        raise too_large(cases.dtype)

    def inverse_transform(self, Z: Any, n_timepoints: Any = None) -> Any:
        """Rebuild series from the sequences of ``scale="complex"``.

        Parameters
        ----------
        Z : array-like of shape (n_cases, n_channels * n_bins, n_frames), or list of arrays
            Complex spectra, which may have been edited.
        n_timepoints : int or array-like of shape (n_cases,), default=None
            The lengths, which the frames fix only to within a hop. None is `n_timepoints_` where
            that gives as many frames, and otherwise the shortest length that does.

        Returns
        -------
        X : ndarray or list of ndarray
            Series of shape (n_cases, n_channels, n_timepoints): a list if `Z` was one, and
            without the channel axis after a fit on 2D input.
        """
        check_is_fitted(self)
        if (scale := self.fitted_params_["scale"]) != "complex":
            raise ValueError(
                f'inverse_transform needs scale="complex" at fit; scale={scale!r} drops the phase.'
            )
        X = invert_cases(
            Z,
            self._spectrum(),
            self.n_channels_in_,
            n_timepoints,
            self.n_timepoints_,
            self.n_threads,
        )
        return X[:, 0] if isinstance(X, np.ndarray) and hasattr(self, "n_features_in_") else X

    def stream(self) -> STFTStream:
        """Start an online transform of one series.

        Returns
        -------
        stream : STFTStream
            Its ``update(chunk)`` returns the frames that the chunk completes, and ``flush()``
            those that reach past the end. Together they are the series' ``output="sequence"``.
        """
        check_is_fitted(self)
        return STFTStream(
            self._spectrum(), self.n_channels_in_, *self._expected_input(), self.n_threads
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the table's columns, or the sequences' channels.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the channels, if they had none in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str
            Names such as ``ch0_mean_bin3``, ``ch0_seg1_std_mel7`` or, of sequences, ``ch0_mfcc2``.
            A named channel has its name in place of ``ch0``.
        """
        channels, params = channel_names(self, input_features), self.fitted_params_
        kind = "mfcc" if params["n_mfcc"] else "mel" if self.n_mels_ else "bin"
        pools = [""]
        if params["output"] == "features":
            n_segments = params["n_segments"]
            segments = [f"seg{i}_" for i in range(n_segments)] if n_segments > 1 else [""]
            pools = [f"{segment}{name}_" for segment in segments for name in params["pooling"]]
        bins = range(self.n_bins_)
        return np.array(
            [f"{c}_{p}{kind}{k}" for c in channels for p in pools for k in bins], object
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        for name in ("window", "pooling"):
            if hasattr(state[name], "to_numpy"):  # skops cannot load a pandas Series or Index
                state[name] = np.asarray(state[name]).tolist()
        return state

    def _spectrum(self) -> Spectrum:
        return Spectrum(
            window=self.window_,
            hop=self.hop_length_,
            center=self.fitted_params_["center"],
            scale=self.fitted_params_["scale"],
            floor=self.floor_,
            n_mels=self.n_mels_,
            mel_range=self._mel_range_,
            bin_width=self._bin_width_,
            n_mfcc=self.fitted_params_["n_mfcc"],
        )

    def _choose_floor(self, cases: Cases) -> float:
        """Return `FLOOR_RATIO` of a bin's power, were the quietest series white noise."""
        blocks = FrameBlocks(cases.data, cases.lengths, Samples(cases.dtype), self.n_threads)
        with np.errstate(all="ignore"):
            offsets, variances = blocks.pooled(("mean", "std"), 1).reshape(-1, 2).T ** 2
        if not np.isfinite(offsets.max() + variances.max()):
            check_values(cases)
            raise too_large(cases.dtype)
        powers = variances if variances.any() else offsets if offsets.any() else np.ones(1)
        # A series that is nearly silent does not lower the floor. Silence is judged against the
        # median, so that one loud outlier does not make all other cases count as silent.
        typical = np.quantile(powers[powers > 0], 0.5, method="higher")
        quietest = powers[powers > 1e-26 * typical].min()
        gain = self.window_ @ self.window_
        if self.n_mels_:
            gain /= self._bin_width_  # a filter has unit area in Hz
        return max(float(FLOOR_RATIO * quietest * gain), 1e-300)
