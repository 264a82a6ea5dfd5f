"""Fourier features of timestamps, with frequencies from a kernel, the calendar or the target."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, check_choice, check_count, check_output_size, report_outliers
from .._inputs.lazy import is_dask_array, map_cases
from .._inputs.time.holidays import plain_holidays, read_holidays
from .._inputs.time.numbers import check_step
from .._inputs.time.tables import read_time_columns
from .._inputs.time.targets import outlying_rows, read_time_targets, target_series
from .._inputs.time.timestamps import Times, describe_period, read_period
from .._numerics.periods import calendar, priors
from .._numerics.periods.calendar import ELAPSED, Clocks
from .._numerics.periods.column import Encoding, numbered
from .._numerics.periods.sinusoids import Waves, make_waves
from .._saved.plain import plain_durations
from ._featurizer import check_input_features

SPECTRA = ("auto", "gaussian", "cauchy", "geometric", "mercer", "learned")
MAX_FREQUENCIES = 2**16
MAX_LEARNED_FREQUENCIES = 1024


class BochnerTimeEncoder(TransformerMixin, Estimator):
    """Encode each column of times as cosines and sines, whose inner products depend on the lag.

    A column holds datetimes (ISO 8601 text too), durations or numbers. The unit is the second for
    the first two, and the column's own for numbers. A missing time gives NaN features.

    Given a target, the encoder also finds its periods, its trend and the days of the calendar that
    stand out, so that a linear model can forecast from the time alone.

    Parameters
    ----------
    n_frequencies : int, default=32
        The number of frequencies. Each gives two output columns per input column. Datetimes get
        fewer if they cannot resolve so many of the calendar's: monthly data has six.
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
        `n_frequencies` is not used. "auto" shares `n_frequencies` among the periods, and leaves
        out harmonics that are too short for the step between the times.
    trend : "auto" or bool, default="auto"
        "auto" adds columns for the trend or wandering level of y, and for cycles that grow with
        it, where y has them and the spectrum is "learned" or "mercer". True adds one linear column
        that runs from 0 to 1 over the training span. False adds none, and "learned" then gives a
        trend one very long period.
    n_threads : int or None, default=None
        Threads for `transform`. None follows the process's BLAS and OpenMP limits.
    holidays : dates, or mapping of dates to names, default=None
        Adds columns that mark holidays, the days around them, and each name. Include the dates
        that will be forecast. An object of the ``holidays`` package can be passed as it is.
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few rows whose time or target is far from all
        others, unless the next row, a holiday or the same day of other years explains it.

    Attributes
    ----------
    periods_ : ndarray of shape (n_features, n_periods)
        The period of each frequency, in its column's unit. Learned ones come strongest first. A
        column with fewer periods than another is padded with NaN.
    period_names_ : ndarray of shape (n_features, n_periods)
        The same periods as text, such as "1D", "12h" or "3.5D".
    wall_clock_ : ndarray of shape (n_features, n_periods)
        Which periods are the calendar's, and follow the wall clock of the zone seen at fit.
    ignored_ : ndarray of int
        The rows left out as outliers.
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
        trend: bool | str = "auto",
        n_threads: int | None = None,
        holidays: Any = None,
        ignore_outliers: bool = True,
    ) -> None:
        self.n_frequencies = n_frequencies
        self.spectrum = spectrum
        self.length_scale = length_scale
        self.periods = periods
        self.n_harmonics = n_harmonics
        self.trend = trend
        self.n_threads = n_threads
        self.holidays = holidays
        self.ignore_outliers = ignore_outliers

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each column's origin, frequencies, special days and trend.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Columns of times. A Series, or a 1D array of datetimes or durations, is one column.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The target to learn from. Rows where it is missing are skipped.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        with self._fitting():
            spectrum = self._checked_spectrum(y)
            columns = read_time_columns(self, X, reset=True)
            n_rows = len(next(iter(columns.values())))
            uses_y = y is not None and spectrum in ("learned", "mercer")
            outputs, known = read_time_targets(y, n_rows) if uses_y else ([], np.ones(n_rows, bool))
            holidays = read_holidays(self.holidays)
            if holidays and not any(times.kind == "datetime" for times in columns.values()):
                raise ValueError("holidays needs a column of datetimes, and X has none.")
            self._columns_, is_ignored = [], np.zeros(n_rows, bool)
            for what, times in columns.items():
                rows = np.flatnonzero(known & ~times.missing)
                if len(rows) == 0:
                    where = ", where y is known" * uses_y
                    raise ValueError(f"{what} has no time that is not missing{where}.")
                is_outlier = np.zeros(len(rows), bool)
                if self.ignore_outliers:
                    values = [output[rows] for output in outputs]
                    is_outlier = outlying_rows(times[rows], values, list(holidays.values()))
                kept, left_out = rows[~is_outlier], rows[is_outlier]
                is_ignored[left_out] = True
                series = target_series(times[kept], [o[kept] for o in outputs]) if uses_y else None
                fit = self._fit_column(
                    what, times[kept], times[left_out], spectrum, series, holidays
                )
                self._columns_.append(fit)
            self.ignored_ = report_outliers(is_ignored, "the time or y", "row {}".format)
            waves = [column["encoding"].waves for column in self._columns_]
            self.periods_ = _padded([each.periods for each in waves], np.nan)
            self.wall_clock_ = _padded([each.clocks != ELAPSED for each in waves], False)
            self._is_sampled_ = spectrum not in ("auto", "geometric", "mercer", "learned")
        return self

    def transform(self, X: Any) -> Any:
        """Encode the times.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or Dask array
            Columns of the kinds seen at fit, in any resolution or time zone.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_features_out), or Dask array
            For each column in turn its cosines, its sines, its special days and its trend. The
            type is float32 if every column is, and otherwise float64.
        """
        check_is_fitted(self)
        if is_dask_array(X):
            no_text = np.full((1, *X.shape[1:]), None) if X.dtype.kind in "OUST" else None
            return map_cases(self.transform, X, no_text)
        columns = read_time_columns(self, X, reset=False)
        dtype = np.result_type(*{times.dtype for times in columns.values()})
        encodings = [column["encoding"] for column in self._columns_]
        shape = len(next(iter(columns.values()))), sum(each.width for each in encodings)
        check_output_size(shape[0] * shape[1] * dtype.itemsize, "Transform fewer rows at a time.")
        out, first = np.empty(shape, dtype), 0
        for (what, times), fitted, encoding in zip(
            columns.items(), self._columns_, encodings, strict=True
        ):
            times.check_like(fitted["kind"], fitted["zone"], what)
            if times.dtype == np.float32:
                check_step(times.values, fitted["gap"], what)
            elapsed = wall = times.since(fitted["origin"])
            if fitted["wall_origin"] is not None:
                local = times.wall_clock(fitted["zone"], fitted["origin"])
                wall = local.since(fitted["wall_origin"])
            encoding.apply(encoding.clocks(elapsed, wall), out, first, self.n_threads)
            first += encoding.width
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
            One name per column.
        """
        check_input_features(self, input_features)
        if input_features is None:
            unnamed = [f"x{index}" for index in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", unnamed)
        names = []
        for prefix, fitted in zip(input_features, self._columns_, strict=True):
            own = fitted["encoding"].names(_period_names(fitted))
            names += [f"{prefix}_{name}" for name in own]
        return np.array(names, object)

    @property
    def period_names_(self) -> np.ndarray:
        """The periods as text, distinct within each column."""
        check_is_fitted(self)
        return _padded([np.array(_period_names(each), object) for each in self._columns_], "")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["holidays"] = plain_holidays(self.holidays)
        for name in ("periods", "length_scale"):
            state[name] = plain_durations(state[name])
        return _with_encodings(state, Encoding.to_state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _with_encodings(self.__dict__, Encoding.from_state)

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
        check_choice(self.trend, "trend", ("auto", True, False))
        return spectrum

    def _fit_column(
        self,
        what: str,
        times: Times,
        outliers: Times,
        spectrum: Any,
        y: np.ndarray | None,
        holidays: dict[str, np.ndarray],
    ) -> dict[str, Any]:
        """Return a column's fitted state."""
        local = times.wall_clock(times.zone)
        origin, wall_origin = times.earliest(), local.earliest()
        elapsed = times.since(origin)
        wall = elapsed if times.zone is None else local.since(wall_origin)
        span, clocks = float(elapsed.max()) or 1.0, Clocks(elapsed, wall, wall)
        encoding = Encoding(span, wall_origin / 1e9 if times.kind == "datetime" else None)
        day_effects: Any = 0.0
        if encoding.calendar_origin is not None:
            clocks = Clocks(elapsed, wall, calendar.month_clock(wall, encoding.calendar_origin))
            encoding = replace(encoding, months=calendar.month_grid(wall + wall_origin / 1e9))
            if holidays or y is not None:
                encoding, day_effects = encoding.with_days(wall, holidays, y)
        if spectrum == "learned":
            assert y is not None
            encoding = encoding.with_learned(clocks, y, day_effects, self.n_frequencies, self.trend)
        else:
            waves = self._fixed_waves(spectrum, times.kind, clocks, span)
            if not (np.isfinite(waves.periods) & (waves.periods > 0)).all():
                raise ValueError(
                    f"{what} and spectrum={spectrum!r} give periods that are not finite."
                )
            encoding = encoding.with_waves(waves)
            if y is not None and self.trend == "auto":
                encoding = encoding.with_trends(clocks, y, np.zeros(len(waves.periods), bool))[0]
        outlying = outliers.since(origin)
        linear = self.trend != "auto" and bool(self.trend)
        encoding = replace(
            encoding, linear=linear, outliers=outlying[(outlying < 0) | (outlying > span)]
        )
        reads_wall = (
            encoding.waves.clocks.any() or encoding.listed or encoding.rules or encoding.months
        )
        return {
            "kind": times.kind,
            "zone": times.zone,
            "origin": origin,
            "wall_origin": wall_origin if times.zone and reads_wall else None,
            "gap": span / len(elapsed),
            "encoding": encoding,
        }

    def _fixed_waves(self, spectrum: Any, kind: str, clocks: Clocks, span: float) -> Waves:
        """Return the sinusoids of a spectrum that needs no target."""
        n = self.n_frequencies
        if spectrum == "mercer":
            return make_waves(*self._mercer_periods(kind, clocks))
        if spectrum == "auto" and kind == "datetime":
            periods = calendar.default_periods(clocks, n)
            if len(periods):
                return make_waves(periods, calendar.clocks_of_harmonics(periods), clocks)
        if spectrum in ("auto", "geometric"):
            periods = priors.geometric_periods(clocks.elapsed, n)
        else:
            periods = priors.quantile_periods(spectrum, n, self._length_scale(kind, span))
        return make_waves(periods, np.full(n, ELAPSED))

    def _length_scale(self, kind: str, span: float) -> float:
        if isinstance(self.length_scale, str) and self.length_scale == "auto":
            return 2 * span / self.n_frequencies if isinstance(self.spectrum, str) else 1.0
        return read_period(self.length_scale, kind, "length_scale")

    def _mercer_periods(self, kind: str, times: Clocks) -> tuple[np.ndarray, np.ndarray]:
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
        n_in_all = n_each if shared else None
        on_calendar = kind == "datetime"
        return calendar.given_periods(cycles, n_each, n_in_all, times, on_calendar=on_calendar)


def _with_encodings(state: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    if "_columns_" in state:
        columns = state["_columns_"]
        state["_columns_"] = [each | {"encoding": convert(each["encoding"])} for each in columns]
    return state


def _period_names(fitted: dict[str, Any]) -> list[str]:
    periods = fitted["encoding"].waves.periods.tolist()
    return numbered([describe_period(period, fitted["kind"]) for period in periods])


def _padded(rows: list[np.ndarray], fill: Any) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), fill, rows[0].dtype)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table
