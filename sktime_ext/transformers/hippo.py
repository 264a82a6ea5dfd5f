"""A series' history as coefficients in an orthonormal basis."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._base import check_choice, check_count, check_output_size
from .._inputs.arrays import as_array, result_dtype
from .._inputs.lazy import is_dask_array, map_cases
from .._inputs.series import time_channel as clocks
from .._inputs.series.cases import Cases, check_values
from .._inputs.series.channels import find_time_channel
from .._inputs.series.collections import read_series
from .._inputs.time.timestamps import read_period
from .._numerics.blocks import LARGE_BLOCK
from .._numerics.hippo.measures import DISCRETIZATIONS, MEASURES, Settings, basis, transition
from .._numerics.hippo.steps import euler_diverges
from .._saved.plain import plain_durations
from ._featurizer import SeriesFeaturizer, channel_names, refuse_frame_output
from ._hippo_batch import Batch, count_frames
from ._hippo_stream import HiPPOStream

MAX_ORDER = 1024
# The error of a Laguerre series grows as exp(age / 2), and this far back swamps any signal.
_OLDEST_LAGUERRE_AGE = 15.0


def hippo_matrices(measure: str, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices of a measure's differential equation.

    The state follows c' = (A c + B f) / t for ``"legs"``, and c' = (A c + B f) / window for the
    other measures.

    Parameters
    ----------
    measure : {"legs", "legt", "lagt", "chebt", "fout"}
        As in :class:`HiPPOFeaturizer`.
    order : int
        The size of the state, at most 1,024.

    Returns
    -------
    A : ndarray of shape (order, order)
        The transition matrix.
    B : ndarray of shape (order,)
        The input weights.

    Examples
    --------
    >>> from sktime_ext.transformers.hippo import hippo_matrices
    >>> A, B = hippo_matrices("legs", 3)
    >>> A.diagonal(), B**2
    (array([-1., -2., -3.]), array([1., 3., 5.]))
    """
    check_choice(measure, "measure", MEASURES)
    check_count(order, "order", at_most=MAX_ORDER)
    return transition(measure, int(order))


class HiPPOFeaturizer(SeriesFeaturizer):
    r"""Compress the history of each channel into `order` coefficients.

    The coefficients are the history's best approximation in an orthonormal basis (HiPPO, Gu et al.
    2020). Series may differ in length, miss samples (NaN) and be sampled irregularly.

    Parameters
    ----------
    order : int, default=32
        Coefficients per channel, at most 1,024.
    measure : {"legs", "legt", "lagt", "chebt", "fout"}, default="legs"
        What is remembered, and in which basis.

        - ``"legs"``: all history, uniformly; Legendre polynomials.
        - ``"legt"``: the last `window`; Legendre polynomials.
        - ``"lagt"``: the past, fading on the scale `window`; Laguerre polynomials.
        - ``"chebt"``: the last `window`, most of all its ends; Chebyshev polynomials.
        - ``"fout"``: the last `window`; a constant, cos 1, sin 1, cos 2, and so on.
    window : float, str or timedelta, default=None
        In samples, or in the unit of `time_channel`. With datetimes it is seconds, or a duration
        such as ``"6h"``. None is the median training length. ``"legs"`` ignores it.
    discretization : {"exact", "zoh", "bilinear", "euler", "backward_euler"}, default="exact"
        ``"exact"`` is the true projection. The others step the equation of
        :func:`hippo_matrices`. ``"euler"`` is refused where it diverges.
    output : {"features", "sequence"}, default="features"
        The final state as a table, or the states along the way.
    stride : int, default=1
        A sequence has the state after `stride` samples, after twice as many, and so on.
    time_channel : int or str, default=None
        The position or name of a channel of timestamps, which must not decrease. It gets no
        features. In a DataFrame it may hold datetimes or durations.
    n_threads : int, default=None
        None uses as many threads as the process's BLAS and OpenMP limits allow.

    Attributes
    ----------
    window_ : float
        The window in use; in seconds, with datetimes.
    step_ : float
        The typical time between training samples; 1 without `time_channel`.
    n_timepoints_ : int
        The median training length.
    time_channel_ : int or None
        The position of the time channel.
    fitted_params_ : dict
        The other parameters that the output depends on, as they were at `fit`.
    n_channels_in_ : int
        Channels seen in `fit`, with the time channel.
    channel_names_in_ : ndarray of str
        Their names. Only after a fit on tables with named columns.
    n_features_in_ : int
        The width seen in `fit`. Only for 2D input.
    feature_names_in_ : ndarray of str
        The column names seen in `fit`. Only for a DataFrame whose names are all text.

    See Also
    --------
    hippo_matrices : The matrices of each measure's differential equation.

    Notes
    -----
    Each sample holds over the interval that ends at it, and the signal :math:`f` is zero before
    the first. For ``"legs"``, the state at time :math:`t` is

    .. math:: c_n = \frac{\sqrt{2n+1}}{t} \int_0^t f(x)\, P_n(2x/t - 1)\, dx .

    At a missing sample the state stays as it was, and the next sample covers the gap.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOFeaturizer
    >>> X = [np.array([0.0, 1.0]), np.array([0.0, 0.0, np.nan, 1.0])]
    >>> HiPPOFeaturizer(order=2).fit_transform(X).round(3)
    array([[0.5  , 0.433],
           [0.5  , 0.433]])
    """

    def __init__(
        self,
        order: int = 32,
        measure: str = "legs",
        window: Any = None,
        discretization: str = "exact",
        output: str = "features",
        stride: int = 1,
        time_channel: int | str | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.order = order
        self.measure = measure
        self.window = window
        self.discretization = discretization
        self.output = output
        self.stride = stride
        self.time_channel = time_channel
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the window.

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
            check_values(self._fit(X)[0], allow_nan=True)
        return self

    def transform(self, X: Any) -> Any:
        """Compute the final state of each series, or its sequence of states.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. 2D input has one channel, and a list may hold unequal lengths.

        Returns
        -------
        Z : ndarray or list of ndarray
            A table of `order` columns per channel, channel after channel. Or sequences of shape
            (n_cases, n_features, n_frames): a list if `X` was one.
        """
        if not hasattr(self, "window_"):  # the full check is a tenth of a small case's time
            check_is_fitted(self)
        if is_dask_array(X):
            return map_cases(self.transform, X)
        cases = read_series(self, X, reset=False, scan=False, time_channel=self.time_channel_)
        clocks.check_kind(cases.times, self._time_kind_, "X")
        return self._transform(cases, self._read_clocks(cases))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform, reading the data once.

        Parameters
        ----------
        X : array-like of shape (n_cases, n_channels, n_timepoints), or list of arrays
            The series. 2D input has one channel, and a list may hold unequal lengths.
        y : None
            Ignored.

        Returns
        -------
        Z : ndarray or list of ndarray
            As from :meth:`transform`.
        """
        if is_dask_array(X):
            return self.fit(X).transform(X)
        with self._fitting():
            return self._transform(*self._fit(X))

    def inverse_transform(self, Z: Any, n_timepoints: int | None = None) -> np.ndarray:
        """Reconstruct what is remembered of each series.

        Parameters
        ----------
        Z : array-like of shape (n_cases, n_features)
            States. Of sequences, pass one frame: ``Z[:, :, -1]``.
        n_timepoints : int, default=None
            For ``"legs"``, how many evenly spaced samples span the history; None is
            `n_timepoints_`. For the other measures, how many of the latest samples to return,
            `step_` apart; None is one window of them.

        Returns
        -------
        X : ndarray of shape (n_cases, n_channels, n_timepoints)
            Oldest first, with NaN where the memory does not reach. There is no time channel, and
            no channel axis after a fit on 2D input.
        """
        check_is_fitted(self)
        check_count(n_timepoints, "n_timepoints", or_=[None])
        measure, order = self.fitted_params_["measure"], self.fitted_params_["order"]
        states, n_features = as_array(Z, "Z"), self._n_signals() * order
        if states.ndim != 2 or states.shape[1] != n_features:
            raise ValueError(
                f"Z has shape {states.shape}; expected (n_cases, {n_features}). Of sequences, pass "
                "one frame: Z[:, :, -1]."
            )
        if not np.isfinite(states).all():
            raise ValueError("Z contains NaN or infinity.")
        span = self.window_ / self.step_
        if measure == "legs":
            span = n_timepoints or self.n_timepoints_
        n = int(n_timepoints or max(1, np.ceil(span - 0.5)))
        rows, dtype = states.reshape(-1, order), result_dtype(states.dtype)
        check_output_size(len(rows) * n * dtype.itemsize, "Lower n_timepoints.")
        X = np.full((len(rows), n), np.nan, dtype)
        oldest = _OLDEST_LAGUERRE_AGE if measure == "lagt" else 1.0
        step = LARGE_BLOCK // order
        for first in range(max(0, n - max(1, int(oldest * span + 0.5))), n, step):
            ages = np.minimum((n - 0.5 - np.arange(first, min(first + step, n))) / span, oldest)
            X[:, first : first + step] = rows @ basis(measure, order, ages).T
        return X if hasattr(self, "n_features_in_") else X.reshape(-1, self._n_signals(), n)

    def stream(self) -> HiPPOStream:
        """Start an online transform of one series.

        Returns
        -------
        stream : HiPPOStream
            Its ``update(chunk)`` returns the features of the series so far or, with
            ``output="sequence"``, the frames that the chunk completes.
        """
        check_is_fitted(self)
        is_sequence = self.fitted_params_["output"] == "sequence"
        return HiPPOStream(
            self._settings(),
            self.n_channels_in_,
            *self._expected_input(),
            stride=self.fitted_params_["stride"] if is_sequence else None,
            time_channel=self.time_channel_,
            time_kind=self._time_kind_,
            step=self.step_,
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
            Names such as ``ch0_legs3``. Channels keep their names or numbers from the input.
        """
        channels, settings = channel_names(self, input_features), self._settings()
        signals = [name for c, name in enumerate(channels) if c != self.time_channel_]
        names = [f"{name}_{settings.measure}{n}" for name in signals for n in range(settings.order)]
        return np.array(names, object)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"window": plain_durations(self.window)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any) -> tuple[Cases, np.ndarray | None]:
        self._check_parameters()
        self.fitted_params_: dict[str, Any] = {
            "order": int(self.order),
            "measure": str(self.measure),
            "discretization": str(self.discretization),
            "output": str(self.output),
            "stride": int(self.stride),
        }
        cases = read_series(self, X, reset=True, scan=False, time_channel=self.time_channel)
        self.time_channel_ = (
            None
            if self.time_channel is None
            else find_time_channel(self.time_channel, cases.names, cases.n_channels)
        )
        self._time_kind_ = clocks.kind_of(cases.times)
        timing = self._read_clocks(cases)
        self.step_, durations = 1.0, cases.lengths
        if timing is not None:
            gaps = clocks.mean_gaps(timing)
            self.step_ = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
            durations = timing[:, clocks.LAST] - clocks.start_times(timing, self.step_)
        self.n_timepoints_ = int(np.median(cases.lengths))
        if self.window is None:
            self.window_ = float(np.median(durations))
        else:
            self.window_ = read_period(self.window, self._time_kind_, "window")
        stepped = self.discretization == "euler" and self.measure != "legs"
        if stepped and euler_diverges(self.measure, int(self.order), self.window_ / self.step_):
            raise ValueError(
                f'discretization="euler" would diverge with order={self.order} and a window of '
                f"{self.window_ / self.step_:g} samples. Lower order, lengthen window, or use "
                '"bilinear" or "exact".'
            )
        return cases, timing

    def _transform(self, cases: Cases, timing: np.ndarray | None) -> Any:
        starts = np.zeros(len(cases)) if timing is None else clocks.start_times(timing, self.step_)
        settings, stride = self._settings(), self.fitted_params_["stride"]
        batch = Batch(settings, cases, self.time_channel_, starts, self.n_threads)
        state_bytes = self._n_signals() * settings.order * cases.dtype.itemsize
        if self.fitted_params_["output"] == "features":
            check_output_size(len(cases) * state_bytes, "Lower order.")
            return batch.final_states().reshape(len(cases), -1)
        refuse_frame_output(self)
        counts = count_frames(cases.lengths, stride)
        n_frames = counts.sum() if cases.container == "list" else counts.max() * len(cases)
        check_output_size(int(n_frames) * state_bytes, "Raise stride, or lower order.")
        return cases.as_sequences(batch.sequences(stride))

    def _check_parameters(self) -> None:
        check_count(self.order, "order", at_most=MAX_ORDER)
        check_choice(self.measure, "measure", MEASURES)
        check_choice(self.discretization, "discretization", DISCRETIZATIONS)
        check_choice(self.output, "output", ("features", "sequence"))
        check_count(self.stride, "stride")
        check_count(self.n_threads, "n_threads", or_=[None])
        if self.time_channel is not None:
            check_scalar(self.time_channel, "time_channel", (Integral, str))

    def _read_clocks(self, cases: Cases) -> np.ndarray | None:
        return None if self.time_channel_ is None else clocks.read_clocks(cases, self.time_channel_)

    def _n_signals(self) -> int:
        return self.n_channels_in_ - (self.time_channel_ is not None)

    def _settings(self) -> Settings:
        params = self.fitted_params_
        return Settings(params["measure"], params["order"], self.window_, params["discretization"])
