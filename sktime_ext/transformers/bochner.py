"""Fourier features of timestamps, with frequencies from a kernel, the calendar or the target."""

from collections import Counter
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, check_choice, check_count, check_output_size
from .._inputs.lazy import is_dask_array, map_cases
from .._inputs.time_tables import read_targets, read_time_columns
from .._inputs.timestamps import Times, describe_period, read_period
from .._numerics.periods import priors
from .._numerics.periods.search import learn_periods
from .._numerics.periods.sinusoids import encode
from ._featurizer import check_input_features

SPECTRA = ("auto", "gaussian", "cauchy", "geometric", "mercer", "learned")
MAX_FREQUENCIES = 2**16
MAX_LEARNED_FREQUENCIES = 1024


class BochnerTimeEncoder(TransformerMixin, Estimator):
    """Encode each column of times as cosines and sines, whose inner products depend on the lag.

    A column holds datetimes (ISO 8601 text too), durations or numbers. The unit is the second for
    the first two, and the column's own for numbers. A missing time gives NaN features.

    Parameters
    ----------
    n_frequencies : int, default=32
        The number of frequencies. Each gives two output columns for each input column.
    spectrum : str or frozen scipy.stats distribution, default="auto"
        How the frequencies are chosen.

        - "gaussian", "cauchy" or a distribution of angular frequencies: evenly spaced quantiles.
          The first two give the kernels exp(-lag^2 / 2 l^2) and exp(-abs(lag) / l).
        - "geometric": a ladder of half-periods from the span down to the median gap.
        - "mercer": harmonics of `periods`.
        - "learned": the periods of y, which holds numbers or classes.
        - "auto": "mercer" if `periods` is given; else "learned" if y is; else harmonics of the
          calendar for datetimes, and "geometric" for other columns.
    length_scale : float, str, timedelta or "auto", default="auto"
        The kernel's l, such as 2.5 or "6h". "auto" is twice the training span over
        `n_frequencies`, or 1 for a scipy.stats distribution.
    periods : float, str, timedelta or a list of them, default=None
        The cycles for "mercer", such as ``["1D", "7D"]``.
    n_harmonics : int or "auto", default="auto"
        The harmonics of each of `periods`; one that repeats another is left out, and
        `n_frequencies` is not used. "auto" shares `n_frequencies` among the periods.
    trend : bool, default=False
        Whether to add a linear column that runs from 0 to 1 over the training span. Without it,
        "learned" gives a trend in y one very long period.
    n_threads : int or None, default=None
        Threads for `transform`. None follows the process's BLAS and OpenMP limits.

    Attributes
    ----------
    periods_ : ndarray of shape (n_features, n_periods)
        The period of each frequency, in its column's unit. Learned ones come strongest first.
    period_names_ : ndarray of shape (n_features, n_periods)
        The same periods as text, such as "1D", "12h" or "3.5D".
    wall_clock_ : ndarray of shape (n_features, n_periods)
        Which periods are the calendar's, and follow the wall clock of the zone seen at fit.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had names that are all strings.

    See Also
    --------
    sklearn.kernel_approximation.RBFSampler : Random Fourier features of several columns jointly.

    Notes
    -----
    With n angular frequencies and t measured from the earliest training time, a column becomes

    .. math:: \\Phi(t) = [\\cos \\omega_1 t, \\dots, \\cos \\omega_n t,
        \\sin \\omega_1 t, \\dots, \\sin \\omega_n t] / \\sqrt{n},

    so that :math:`\\Phi(s) \\cdot \\Phi(t)` is the mean of :math:`\\cos \\omega_k (s - t)`. By
    Bochner's theorem every continuous stationary kernel is such a mean (Xu et al. 2019).

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import BochnerTimeEncoder
    >>> hours = np.arange("2024-01-01", "2024-03-01", dtype="datetime64[h]")
    >>> tide = np.sin(2 * np.pi * np.arange(len(hours)) / 12.42)
    >>> encoder = BochnerTimeEncoder().fit(hours, tide)
    >>> encoder.period_names_[0, 0]
    '12.42h'
    >>> encoder.transform(hours).shape
    (1440, 64)
    """

    def __init__(
        self,
        n_frequencies: int = 32,
        spectrum: Any = "auto",
        length_scale: Any = "auto",
        periods: Any = None,
        n_harmonics: int | str = "auto",
        trend: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.n_frequencies = n_frequencies
        self.spectrum = spectrum
        self.length_scale = length_scale
        self.periods = periods
        self.n_harmonics = n_harmonics
        self.trend = trend
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each column's origin and frequencies.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Columns of times. A Series, or a 1D array of datetimes or durations, is one column.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The target to learn periods from. Rows where it is missing are passed over.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        with self._fitting():
            spectrum = self._checked_spectrum(y)
            columns = read_time_columns(self, X, reset=True)
            n_rows = len(next(iter(columns.values())))
            targets = read_targets(y, n_rows) if spectrum == "learned" else None
            fits = [self._fit_column(*column, spectrum, targets) for column in columns.items()]
            clocks, periods, on_wall = zip(*fits, strict=True)
            self._clocks_ = list(clocks)
            self.periods_, self.wall_clock_ = np.array(periods), np.array(on_wall)
        return self

    def transform(self, X: Any) -> Any:
        """Encode the times.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or Dask array
            Columns of the kinds seen at fit, in any resolution or time zone.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_features * (2 * n_periods + trend)), or Dask array
            For each column in turn its cosines, its sines and its trend. The type is float32 if
            every column is, and otherwise float64.
        """
        check_is_fitted(self)
        if is_dask_array(X):
            no_text = np.full((1, *X.shape[1:]), None) if X.dtype.kind in "OUST" else None
            return map_cases(self.transform, X, no_text)
        columns = read_time_columns(self, X, reset=False)
        dtype = np.result_type(*{times.dtype for times in columns.values()})
        width = 2 * self.periods_.shape[1] + bool(self.trend)
        shape = len(next(iter(columns.values()))), width * len(columns)
        check_output_size(shape[0] * shape[1] * dtype.itemsize, "Transform fewer rows at a time.")
        out = np.empty(shape, dtype)
        for index, (what, times) in enumerate(columns.items()):
            clock, on_wall, first = self._clocks_[index], self.wall_clock_[index], index * width
            times.check_like(clock["kind"], clock["zone"], what)
            elapsed = wall = times.since(clock["origin"])
            if clock["wall_origin"] is not None:
                wall = times.wall_clock(clock["zone"], clock["origin"]).since(clock["wall_origin"])
            encode(elapsed, wall, self.periods_[index], on_wall, out, first, self.n_threads)
            if self.trend:
                out[:, first + width - 1] = elapsed / clock["span"]
        return out

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as "timestamp_cos_12h", "timestamp_sin_7D" and "timestamp_trend".

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's column names, if not those seen at fit.

        Returns
        -------
        feature_names_out : ndarray of str objects
            One name a column.
        """
        check_input_features(self, input_features)
        if input_features is None:
            unnamed = [f"x{index}" for index in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", unnamed)
        names = []
        for column, periods in zip(input_features, self.period_names_, strict=True):
            names += [f"{column}_{wave}_{period}" for wave in ("cos", "sin") for period in periods]
            names += [f"{column}_trend"] * bool(self.trend)
        return np.array(names, object)

    @property
    def period_names_(self) -> np.ndarray:
        """The periods as text, distinct within each column."""
        check_is_fitted(self)
        names = np.empty(self.periods_.shape, object)
        for row, periods, clock in zip(names, self.periods_.tolist(), self._clocks_, strict=True):
            seen: Counter[str] = Counter()
            for index, period in enumerate(periods):
                name = describe_period(period, clock["kind"])
                seen[name] += 1
                row[index] = name if seen[name] == 1 else f"{name}_{seen[name]}"
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = self.spectrum == "learned"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked_spectrum(self, y: Any) -> Any:
        """Check the parameters, and return the spectrum; it is left "auto" if columns decide."""
        spectrum = self.spectrum
        if not (hasattr(spectrum, "ppf") and hasattr(spectrum, "cdf")):
            check_choice(spectrum, "spectrum", SPECTRA)
        if spectrum == "auto" and (self.periods is not None or y is not None):
            spectrum = "learned" if self.periods is None else "mercer"
        if spectrum == "learned" and y is None:
            raise ValueError(
                'spectrum="learned" requires y to be passed, but the target y is None.'
            )
        most = MAX_LEARNED_FREQUENCIES if spectrum == "learned" else MAX_FREQUENCIES
        check_count(self.n_frequencies, "n_frequencies", at_most=most)
        check_count(self.n_harmonics, "n_harmonics", at_most=MAX_FREQUENCIES, or_=("auto",))
        check_count(self.n_threads, "n_threads", or_=(None,))
        check_scalar(self.trend, "trend", (bool, np.bool_))
        return spectrum

    def _fit_column(
        self, what: str, times: Times, spectrum: Any, targets: tuple[np.ndarray, np.ndarray] | None
    ) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        """Return a column's clock, its periods, and which of them follow the wall clock."""
        usable = ~times.missing if targets is None else ~times.missing & targets[1]
        if not usable.any():
            raise ValueError(
                f"{what} has no time that is not missing{', where y is known' * bool(targets)}."
            )
        times = times if usable.all() else times[usable]
        local = times.wall_clock(times.zone)
        origin, wall_origin = times.earliest(), local.earliest()
        elapsed = times.since(origin)
        span, n = float(elapsed.max()) or 1.0, self.n_frequencies
        # The calendar has no cycle shorter than a second.
        wall = local.since(wall_origin) if times.kind == "datetime" and span >= 1 else None

        on_wall = np.zeros(n, bool)
        if targets is not None:
            y = targets[0][:, usable[targets[1]]]
            periods, on_wall = learn_periods(elapsed, wall, y, n, carry_trend=not self.trend)
        elif spectrum == "mercer":
            periods, on_wall = self._mercer_periods(times.kind)
        elif spectrum == "auto" and wall is not None:
            periods, on_wall = priors.calendar_periods(wall, n)[0], ~on_wall
        elif spectrum in ("auto", "geometric"):
            periods = priors.geometric_periods(elapsed, n)
        else:
            periods = priors.quantile_periods(spectrum, n, self._length_scale(times.kind, span))
        if not (np.isfinite(periods) & (periods > 0)).all():
            raise ValueError(f"{what} and spectrum={spectrum!r} give periods that are not finite.")
        clock = {"kind": times.kind, "zone": times.zone, "origin": origin, "span": span}
        clock["wall_origin"] = wall_origin if times.zone and on_wall.any() else None
        return clock, periods, on_wall

    def _length_scale(self, kind: str, span: float) -> float:
        if isinstance(self.length_scale, str) and self.length_scale == "auto":
            return 2 * span / self.n_frequencies if isinstance(self.spectrum, str) else 1.0
        return read_period(self.length_scale, kind, "length_scale")

    def _mercer_periods(self, kind: str) -> tuple[np.ndarray, np.ndarray]:
        given = [self.periods] if np.ndim(self.periods) == 0 else list(self.periods)
        if self.periods is None or not given:
            raise ValueError('spectrum="mercer" needs periods, such as ["1D", "7D"] or [24].')
        cycles = np.array([read_period(period, kind) for period in given])
        shared = self.n_harmonics == "auto"
        n_each = self.n_frequencies if shared else int(self.n_harmonics)
        if len(cycles) * n_each > MAX_FREQUENCIES * (16 if shared else 1):
            raise ValueError(
                f"{n_each} harmonics of {len(cycles)} periods are too many; the limit is "
                f"{MAX_FREQUENCIES:,} frequencies."
            )
        if shared and len(priors.first_of_each(cycles)) > n_each:
            raise ValueError(f"n_frequencies={n_each} is too few for {len(cycles)} periods.")
        periods, source = priors.harmonics(cycles, n_each)
        kept = slice(n_each if shared else None)
        on_wall = priors.is_calendar_cycle(cycles) & (kind == "datetime")
        return periods[kept], on_wall[source[kept]]
