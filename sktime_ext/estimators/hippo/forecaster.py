"""Forecasts of many series at once, from a long table."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._base import Estimator, check_choice, check_count, check_output_size, draw_seed
from ..._inputs.arrays import read_levels
from ..._inputs.panels.calendar import LONGEST_SEASON
from ..._inputs.panels.history import History, in_blocks, lay_out, merge, pack, unpack
from ..._inputs.panels.schema import Placed, Schema, fit_schema
from ..._inputs.panels.table import read_target
from ..._inputs.series.readings import as_list
from ..._inputs.time.holidays import plain_holidays, read_holidays
from ..._inputs.weights import read_weights
from ..._numerics.blocks import LARGE_BLOCK
from ..._numerics.forecast.quantiles import at_levels, mean_of
from ..._training.devices import choose_device
from .forecast_network import Corrector, forecast
from .forecast_reader import Reader, Rows
from .forecast_structure import fit_reader
from .forecast_training import fit_corrector

_MOST_HORIZON = 2**16
_LEAST_KEPT, _KEPT_SEASONS = 2048, 8  # steps and seasons, by when the smoothers have forgotten
_MOST_SAMPLED = 2**19  # cells, of whole series, that the shared parts are learned from
_CELLS_PER_ROW = 8  # that take as much memory as one row's forecast


class HiPPOForecaster(RegressorMixin, Estimator):
    """Forecast one series or many from a long table, with intervals, by one model for all.

    X has a row for each series and time. Every column but the time and the keys is a covariate
    that is known in advance: a number or a category. Series may differ in size, length and end,
    and have gaps. The model keeps the latest `n_kept_` steps of each, also when it is saved.

    Parameters
    ----------
    horizon : int or "auto", default="auto"
        The steps ahead that are trained for. Forecasts roll on past it. "auto" is 6 years, 8
        quarters, 18 months, 13 weeks, 4 weeks of days, or else two seasons up to 288 steps.
    time : str, default=None
        The column of times: datetimes, ISO 8601 text, durations or numbers, on a regular grid.
        None takes the only column of datetimes, or else a pandas index of them.
    series : str or list of str, default=None
        The column or columns that identify a series. None means that there is one series.
    holidays : dates, or mapping of dates to names, default=None
        As for :class:`BochnerTimeEncoder`. Include the dates that will be forecast.
    season : "auto", int, list of int or None, default="auto"
        The steps after which the series repeat. "auto" takes those of the calendar, and adds one
        at which the series clearly repeat.
    max_iter : int or "auto", default="auto"
        About how many updates the network gets. "auto" is at most 900. With 0 there is no
        network, and the forecast is the smoothers' with Gaussian intervals.
    device : str or torch.device, default="auto"
        Where the network is trained. Forecasts are made on the CPU.
    random_state : int, RandomState or None, default=0
        Seeds the windows that are drawn, and the network.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar; "auto" does in a terminal or a notebook.

    Attributes
    ----------
    horizon_ : int
        The steps ahead that were trained for.
    seasons_ : list of int
        The lengths of the seasons, in steps.
    n_kept_ : int
        The steps of each series that are kept, up to its last value.
    n_features_in_ : int
        The number of columns read at fit.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all strings.

    See Also
    --------
    sktime_ext.series.RollingSplit : Splits such a table by date, for back-tests and searches.

    Notes
    -----
    A regression takes out the effects of covariates, holidays and the time of year. A bank of
    exponential smoothers, weighted by their recent errors, forecasts the rest. A small network
    corrects that forecast and gives its quantiles, from the LegT memories of the series at
    doubling sizes. Held-out times decide how far it is trusted, and how wide the intervals are.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sktime_ext import HiPPOForecaster
    >>> days = pd.date_range("2024-01-01", periods=140)
    >>> X = pd.DataFrame({"store": np.repeat(["a", "b"], 140), "day": np.tile(days, 2)})
    >>> y = np.repeat([10, 1000], 140) * np.where(X["day"].dt.day_of_week == 0, 2, 1)
    >>> model = HiPPOForecaster(7, series="store").fit(X, y)
    >>> model.future(2)
      store        day
    0     a 2024-05-20
    1     a 2024-05-21
    2     b 2024-05-20
    3     b 2024-05-21
    >>> (model.predict(model.future(2)) / [1, 1, 100, 100]).round()
    array([20., 10., 20., 10.])
    """

    def __init__(
        self,
        horizon: int | str = "auto",
        *,
        time: Any = None,
        series: Any = None,
        holidays: Any = None,
        season: Any = "auto",
        max_iter: int | str = "auto",
        device: Any = "auto",
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.horizon = horizon
        self.time = time
        self.series = series
        self.holidays = holidays
        self.season = season
        self.max_iter = max_iter
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn one model for all series, and keep their latest rows.

        Parameters
        ----------
        X : pandas or polars DataFrame
            The keys, times and covariates, with the rows in any order.
        y : array-like of shape (n_rows,)
            The values, with NaN where one is missing.

        Returns
        -------
        self : object
            The fitted forecaster.
        """
        with self._fitting():
            horizon, seasons, max_iter = self._checked_parameters()
            keys = [] if self.series is None else as_list(self.series)
            schema, placed = fit_schema(X, self.time, keys)
            histories = lay_out(placed, read_target(y, len(placed.positions)))
            self._numbers_ = {key: number for number, key in enumerate(placed.table.keys)}
            del placed  # as large as the table
            seed, n_cells = draw_seed(self.random_state), _most_sampled(schema)
            numbers = _sample(histories, n_cells, np.random.default_rng(seed))
            sample = [histories[number].latest(n_cells) for number in numbers]
            holidays = read_holidays(self.holidays)
            reader = fit_reader(
                histories, sample, schema.axis, schema.covariates, holidays, seasons, horizon
            )
            self._schema_, self._reader_, self._corrector_ = schema, reader, None
            if max_iter != 0:
                shown = {
                    "device": self.device,
                    "verbose": self.verbose,
                    "name": type(self).__name__,
                }
                self._corrector_ = fit_corrector(reader, sample, numbers, max_iter, seed, **shown)
            self.horizon_, self.seasons_ = reader.horizon, reader.calendar.seasons.tolist()
            self.n_kept_ = max(_LEAST_KEPT, _KEPT_SEASONS * max([self.horizon_, *self.seasons_]))
            self._histories_ = unpack(pack([each.latest(self.n_kept_) for each in histories]))
            self.n_features_in_ = len(schema.names)
            if all(isinstance(name, str) for name in schema.names):
                self.feature_names_in_ = np.array(schema.names, object)
        return self

    def update(self, X: Any, y: Any) -> Self:
        """Take in newer rows or new series, without training.

        Parameters
        ----------
        X : pandas or polars DataFrame
            Rows with the columns of `fit`. A value for a time that has one corrects it.
        y : array-like of shape (n_rows,)
            The values, with NaN where one is missing.

        Returns
        -------
        self : object
            This forecaster, changed in place. After an error it is as it was.
        """
        placed = self._place(X)
        new = lay_out(placed, read_target(y, len(placed.positions)))
        merged = [
            (history if number < 0 else merge(self._histories_[number], history)).latest(
                self.n_kept_
            )
            for number, history in zip(placed.numbers, new, strict=True)
        ]
        for key, number, history in zip(placed.table.keys, placed.numbers, merged, strict=True):
            if number < 0:
                self._numbers_[key] = len(self._histories_)
                self._histories_.append(history)
            else:
                self._histories_[number] = history
        return self

    def future(self, horizon: int | None = None) -> Any:
        """Return the keys and times of the rows after each series' last row.

        Parameters
        ----------
        horizon : int, default=None
            The rows for each series. None is `horizon_`.

        Returns
        -------
        DataFrame
            Of the library seen at fit. Add any covariates to it, and pass it to `predict`.
        """
        check_is_fitted(self)
        check_count(horizon, "horizon", or_=(None,))
        n_steps = int(horizon or self.horizon_)
        check_output_size(64.0 * n_steps * len(self._histories_), "Lower horizon.")
        stops, offsets = zip(*((each.stop, each.offset) for each in self._histories_), strict=True)
        positions = np.add.outer(stops, np.arange(n_steps))
        return self._schema_.make_table(list(self._numbers_), positions, np.array(offsets))

    def predict(self, X: Any, statistic: str = "median") -> np.ndarray:
        """Forecast each row from the values of its series before its time.

        So a row inside the history gets the forecast from the value before it, and never reads its
        own. A series with no earlier value is forecast as a typical one of the panel.

        Parameters
        ----------
        X : pandas or polars DataFrame
            Any rows in any order, with the columns of `fit`. Other columns are not read.
        statistic : {"median", "mean"}, default="median"
            The median has the least absolute error. Means add up to totals.

        Returns
        -------
        ndarray of shape (n_rows,)
            Never below 0 for a series that never was.
        """
        check_choice(statistic, "statistic", ("median", "mean"))
        return self._forecast(X, None if statistic == "mean" else np.array([0.5]))[:, 0]

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Forecast quantiles of each row, which never cross.

        Parameters
        ----------
        X : pandas or polars DataFrame
            As for `predict`.
        q : float or array-like of shape (n_quantiles,)
            Levels between 0 and 1. ``[0.1, 0.9]`` gives an 80% interval.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            In the order of `q`.
        """
        return self._forecast(X, read_levels(q))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², over the rows that have a value.

        Parameters
        ----------
        X : pandas or polars DataFrame
            As for `predict`.
        y : array-like of shape (n_rows,)
            The true values.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights of the rows.

        Returns
        -------
        float
            At most 1.
        """
        predicted = self.predict(X)
        y, weights = read_target(y, len(predicted)), read_weights(sample_weight, len(predicted))
        known = ~np.isnan(y)
        weights = None if weights is None else weights[known]
        return float(r2_score(y[known], predicted[known], sample_weight=weights))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["holidays"] = plain_holidays(self.holidays)
        if "_reader_" in state:
            state["_histories_"], state["_numbers_"] = pack(self._histories_), list(self._numbers_)
            for name in ("_schema_", "_reader_", "_corrector_"):
                state[name] = state[name] and state[name].to_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_reader_" in (saved := vars(self)):
            self._histories_ = unpack(saved["_histories_"])
            self._numbers_ = {key: number for number, key in enumerate(saved["_numbers_"])}
            self._schema_ = Schema.from_state(saved["_schema_"])
            self._reader_ = Reader.from_state(saved["_reader_"])
            self._corrector_ = saved["_corrector_"] and Corrector.from_state(saved["_corrector_"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _checked_parameters(self) -> tuple[int | None, list[int] | None, int | None]:
        """Return the horizon, the seasons and the number of updates, with None for "auto"."""
        check_count(self.horizon, "horizon", at_most=_MOST_HORIZON, or_=("auto",))
        choose_device(self.device)
        for name in ("season", "max_iter", "verbose"):
            if isinstance(getattr(self, name), str):
                check_choice(getattr(self, name), name, ["auto"])
        horizon = None if isinstance(self.horizon, str) else int(self.horizon)
        max_iter = seasons = None
        if not isinstance(self.max_iter, str):
            max_iter = int(check_scalar(self.max_iter, "max_iter", Integral, min_val=0))
        if not isinstance(self.season, str):
            given = [] if self.season is None else as_list(self.season)
            for season in given:
                check_count(season, "season", at_most=LONGEST_SEASON)
            seasons = sorted(set(map(int, given)) - {1})
        return horizon, seasons, max_iter

    def _place(self, X: Any) -> Placed:
        check_is_fitted(self)
        return self._schema_.place(X, self._numbers_, self._histories_)

    def _forecast(self, X: Any, levels: np.ndarray | None) -> np.ndarray:
        """Return a column for each level, or for None the means, a block of series at a time."""
        placed, reader = self._place(X), self._reader_
        series = placed.table.series
        order = np.lexsort((placed.positions, series))
        firsts = np.searchsorted(series[order], np.arange(len(placed.numbers) + 1))
        histories = [self._histories_[n] if n >= 0 else None for n in placed.numbers.tolist()]
        origins = _find_origins(placed, histories, np.split(order, firsts[1:-1]), self.n_kept_)
        is_signed = np.array(
            [each.is_signed if each else reader.prior[0] < 0 for each in histories]
        )
        floors = np.where(is_signed, -np.inf, 0)[series]

        rows = np.flatnonzero(origins < 0)
        factors = reader.shared_factors(placed.positions[rows], placed.covariates[rows])
        prior = reader.prior * factors[:, None]
        out = np.empty((len(order), 1 if levels is None else len(levels)))
        out[rows] = (
            mean_of(prior, floors[rows])[:, None] if levels is None else at_levels(prior, levels)
        )
        lengths = [len(each.y) if each else 0 for each in histories]
        for block in in_blocks(lengths + _CELLS_PER_ROW * np.diff(firsts)):
            rows = order[firsts[block.start] : firsts[block.stop]]
            if len(rows := rows[origins[rows] >= 0]):
                used, among_used = np.unique(series[rows], return_inverse=True)
                numbers = placed.numbers[used]
                given = Rows(
                    among_used, origins[rows], placed.positions[rows], placed.covariates[rows]
                )
                inputs = reader.read([self._histories_[n] for n in numbers], numbers, given)
                out[rows] = forecast(self._corrector_, inputs, floors[rows], levels)
        return np.maximum(out, floors[:, None])


def _most_sampled(schema: Schema) -> int:
    width = sum(each.width for each in schema.covariates)
    return min(_MOST_SAMPLED, 4 * LARGE_BLOCK // (1 + width))


def _sample(histories: list[History], n_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Return the numbers of random series that have a value, up to about `n_cells` in all."""
    numbers = []
    for number in rng.permutation(len(histories)).tolist():
        if n_cells > 0 and not np.isnan(histories[number].y).all():
            numbers.append(number)
            n_cells -= len(histories[number].y)
    if not numbers:
        raise ValueError("y has no value that is not missing.")
    return np.array(numbers)


def _find_origins(
    placed: Placed, histories: list[History | None], rows_of: list[np.ndarray], n_kept: int
) -> np.ndarray:
    """Return the last cell with a value before each row, or -1. Future rows need covariates."""
    origins, is_future = np.full(len(placed.positions), -1), np.ones(len(placed.positions), bool)
    is_forgotten = ~is_future
    for history, rows in zip(histories, rows_of, strict=True):
        if history is not None:
            read = np.flatnonzero(~np.isnan(history.y))
            n_before = np.searchsorted(read, placed.positions[rows] - history.start)
            origins[rows], is_future[rows] = np.append(-1, read)[n_before], n_before == len(read)
            is_forgotten[rows] = (n_before == 0) & (len(history.y) >= n_kept)
    if (lacks := np.isnan(placed.covariates) & is_future[:, None]).any():
        row, column = np.argwhere(lacks)[0]
        raise ValueError(
            f"Column {placed.covariate_names[column]!r} has no value in "
            f"{placed.table.name_row(row)}. A future row needs every covariate."
        )
    if is_forgotten.any():
        warnings.warn(
            f"{is_forgotten.sum()} row(s), such as {placed.table.name_row(is_forgotten.argmax())}, "
            f"have no value before them in the last {n_kept} steps, which are all that is kept. "
            "They are forecast as for a new series. To back-test, use series.RollingSplit.",
            stacklevel=4,
        )
    return origins
