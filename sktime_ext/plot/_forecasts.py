"""One series' forecast in its interval, after the history that it was made from."""

from typing import Any, Self

import numpy as np

from .._inputs.panels.table import read_target
from ._display import check_kind, literal
from ._intervals import IntervalDisplay, interval_ends

_HORIZONS_SHOWN = 4  # of history; more would squeeze the forecast


class SeriesForecastDisplay(IntervalDisplay):
    """The forecast of one series with its interval, its history, and what then happened.

    It has the parameters and attributes of :class:`IntervalDisplay`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sktime_ext import HiPPOForecaster
    >>> from sktime_ext.plot import SeriesForecastDisplay
    >>> X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=70)})
    >>> model = HiPPOForecaster(7).fit(X, np.arange(70) % 7)
    >>> SeriesForecastDisplay.from_estimator(model).predicted.round()
    array([0., 1., 2., 3., 4., 5., 6.])
    """

    @classmethod
    def from_estimator(  # type: ignore[override]
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        series: Any = None,
        level: float = 0.8,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Forecast one series, and draw that.

        Parameters
        ----------
        estimator : HiPPOForecaster
            Fitted.
        X : DataFrame, default=None
            The rows to forecast, of any series. None is ``estimator.future()``.
        y : array-like of shape (n_rows,), default=None
            Their true values.
        series : key or tuple of keys, default=None
            The series to draw. None is that of the first row.
        level : float, default=0.8
            The share of the true values that an interval should hold.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        SeriesForecastDisplay
            The drawn display.
        """
        check_kind(estimator, "future", "HiPPOForecaster")
        placed = estimator._place(estimator.future() if X is None else X)
        table, axis = placed.table, estimator._reader_.calendar.axis
        key = table.keys[0] if series is None else series if type(series) is tuple else (series,)
        if key not in table.keys:
            raise ValueError(f"X has no row of series {series!r}.")
        index = table.keys.index(key)
        rows = np.flatnonzero(table.series == index)
        rows = rows[np.argsort(placed.positions[rows])]
        positions = placed.positions[rows]
        low, high = interval_ends(level)
        quantiles = estimator.predict_quantiles(table.frame[rows].to_native(), [0.5, low, high])

        start = positions[0] - _HORIZONS_SHOWN * max(len(rows), estimator.horizon_)
        observed = np.full(positions[-1] + 1 - start, np.nan)
        if placed.numbers[index] >= 0:
            history = estimator._histories_[placed.numbers[index]]
            cells = np.arange(max(start, history.start), min(history.stop, positions[-1] + 1))
            observed[cells - start] = history.y[cells - history.start]
        if y is not None:
            observed[positions - start] = read_target(y, len(table.frame))[rows]
        times = axis.values(np.arange(start, positions[-1] + 1), placed.offsets[index], local=True)
        shown = times[positions - start], quantiles[:, 0], quantiles[:, 1:].T
        display = cls(*shown, level, (times, observed)).plot(ax, **style)
        display.line_.axes.set_title(literal(", ".join(map(str, key))))
        return display
