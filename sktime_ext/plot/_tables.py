"""What the transformers of tables have learned."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from .._base import check_count
from .._inputs.rows import read_rows
from .._inputs.series.channel_rows import case_tables
from .._inputs.series.collections import read_cases
from .._inputs.time.timestamps import read_period
from ._display import MOST_TICKS, Display, check_index, check_kind, literal

_N_LAGS = 4096
_TIME_UNITS = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}


class WhiteningDisplay(Display):
    """The covariance before and after whitening.

    Parameters
    ----------
    before, after : ndarray of shape (n_features, n_features)
        The two covariance matrices.
    names_before, names_after : sequence of str, default=None
        Their columns' names. None numbers them.

    Attributes
    ----------
    ax_ : ndarray of two matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    images_ : list of matplotlib AxesImage
        The two pictures.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import ZCAWhitener
    >>> from sktime_ext.plot import WhiteningDisplay
    >>> X = np.random.default_rng(0).normal(size=(100, 4)).cumsum(axis=1)
    >>> np.allclose(WhiteningDisplay.from_estimator(ZCAWhitener().fit(X), X).after, np.eye(4))
    True
    """

    def __init__(
        self,
        before: np.ndarray,
        after: np.ndarray,
        names_before: Any = None,
        names_after: Any = None,
    ) -> None:
        self.before, self.after = before, after
        self.names_before, self.names_after = names_before, names_after

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, max_features: int = 256, ax: Any = None, **style: Any
    ) -> Self:
        """Draw the covariance of `X` and of its whitened form.

        Parameters
        ----------
        estimator : ZCAWhitener
            Fitted.
        X : array-like of shape (n_samples, n_features), or series
            Data of the kind seen in `fit`. Held-out data shows how well the whitening carries over.
        max_features : int, default=256
            Only this many leading columns or channels are shown; at most 4,096.
        ax : matplotlib Axes, or two of them, default=None
            One is cut in two, and None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        WhiteningDisplay
            The drawn display.
        """
        check_kind(estimator, "shrinkage_", "ZCAWhitener")
        check_count(max_features, "max_features", at_most=4096)
        Z = deepcopy(estimator).set_output(transform="default").transform(X)
        series = hasattr(estimator, "n_channels_in_")
        fitted = getattr(estimator, "channel_names_in_" if series else "feature_names_in_", None)
        names = None if fitted is None else fitted.tolist()
        before, after = (_covariance(data, series, names, max_features) for data in (X, Z))
        shown = names and names[:max_features]
        return cls(before, after, shown, None if estimator._is_rotated_ else shown).plot(
            ax, **style
        )

    def plot(self, ax: Any = None, *, colorbar: bool = True, **style: Any) -> Self:
        """Draw both matrices, each on a color scale of its own that is centered on zero.

        Parameters
        ----------
        ax : matplotlib Axes, or two of them, default=None
            One is cut in two, and None makes a new figure.
        colorbar : bool, default=True
            Whether to add color bars.
        **style
            For ``Axes.imshow``.

        Returns
        -------
        WhiteningDisplay
            This display.
        """
        panels = [
            ("Before", self.before, self.names_before),
            ("After", self.after, self.names_after),
        ]
        self.images_ = []
        for panel, (title, matrix, names) in zip(self._open(ax, 1, 2, (9, 4)), panels, strict=True):
            reach = np.abs(matrix).max() or 1.0
            limits = {} if "norm" in style else {"vmin": -reach, "vmax": reach}
            self.images_.append(panel.imshow(matrix, **{"cmap": "RdBu_r"} | limits | style))
            panel.set_title(f"{title} whitening")
            if names is not None and len(names) <= MOST_TICKS:
                panel.set_xticks(range(len(names)), list(map(literal, names)), rotation=90)
                panel.set_yticks(range(len(names)), list(map(literal, names)))
            else:
                panel.locator_params(integer=True, min_n_ticks=1)
            if colorbar:
                self.figure_.colorbar(self.images_[-1], ax=panel, label="Covariance", shrink=0.8)
        return self


class TimeKernelDisplay(Display):
    """The similarity of two encoded times against their lag, and the periods behind it.

    Parameters
    ----------
    periods : ndarray of shape (n_periods,)
        The encoder's periods.
    max_lag : float
        The longest lag to show.
    period_names : sequence of str, default=None
        The periods as text. None prints the numbers.
    unit : str, default=None
        The unit of `periods` and `max_lag`.
    name : str, default=None
        The encoded column.

    Attributes
    ----------
    ax_ : ndarray of two matplotlib Axes
        The kernel's and the periods'.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The kernel.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import BochnerTimeEncoder
    >>> from sktime_ext.plot import TimeKernelDisplay
    >>> encoder = BochnerTimeEncoder(4, periods=[24]).fit(np.arange(100.0)[:, None])
    >>> TimeKernelDisplay.from_estimator(encoder).periods
    array([24., 12.,  8.,  6.])
    """

    def __init__(
        self,
        periods: np.ndarray,
        max_lag: float,
        period_names: Any = None,
        unit: str | None = None,
        name: str | None = None,
    ) -> None:
        self.periods, self.max_lag, self.period_names = periods, max_lag, period_names
        self.unit, self.name = unit, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        column: int | str = 0,
        max_lag: Any = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw the kernel of one encoded column. Trends and special days are no part of it.

        Parameters
        ----------
        estimator : BochnerTimeEncoder
            Fitted.
        column : int or str, default=0
            The column's position or name.
        max_lag : float, str or timedelta, default=None
            The longest lag, such as 48 or "14D". None chooses from the periods.
        ax : matplotlib Axes, or two of them, default=None
            One is cut in two, and None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        TimeKernelDisplay
            The drawn display.
        """
        check_kind(estimator, "wall_clock_", "BochnerTimeEncoder")
        names = list(getattr(estimator, "feature_names_in_", []))
        if isinstance(column, str) and column not in names:
            raise ValueError(f"column={column!r} is not among the names seen in fit: {names}.")
        index = names.index(column) if isinstance(column, str) else column
        index = check_index(index, "column", estimator.periods_)
        used = ~np.isnan(estimator.periods_[index])
        periods, kind = estimator.periods_[index, used], estimator._columns_[index]["kind"]
        if max_lag is not None:
            max_lag = read_period(max_lag, kind, "max_lag")
        elif not estimator._is_sampled_:
            max_lag = min(2 * periods.max(), 200 * periods.min())
        else:  # a sampled spectrum, whose kernel has died away within a typical period
            max_lag = np.median(periods)
        unit, size = None, 1.0
        if kind != "number":
            unit = next((u for u, s in _TIME_UNITS.items() if max_lag >= 3 * s), "seconds")
            size = _TIME_UNITS[unit]
        name = names[index] if names else None
        period_names = estimator.period_names_[index, used]
        return cls(periods / size, max_lag / size, period_names, unit, name).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the mean of cos(2 pi lag / period), and the periods in the encoder's order.

        Parameters
        ----------
        ax : matplotlib Axes, or two of them, default=None
            One is cut in two, and None makes a new figure.
        **style
            For the kernel's ``Axes.plot``.

        Returns
        -------
        TimeKernelDisplay
            This display.
        """
        n = len(self.periods)
        left, right = self._open(ax, 1, 2, (10, 2.5 + 0.1 * min(n, MOST_TICKS)))
        lags = np.linspace(0, self.max_lag, _N_LAGS)
        kernel = sum(np.cos(2 * np.pi * lags / period) for period in self.periods) / n
        (self.line_,) = left.plot(lags, kernel, **style)
        unit = f" ({self.unit})" if self.unit else ""
        title = "Time kernel" if self.name is None else f"Time kernel of {literal(self.name)}"
        left.set(xlabel=f"Lag{unit}", ylabel="Inner product", title=title)
        right.semilogx(self.periods, range(n), "o", color=self.line_.get_color(), markersize=4)
        right.set(xlabel=f"Period{unit}", ylim=(n - 0.5, -0.5), title="Periods")
        names = (
            [f"{p:.4g}" for p in self.periods] if self.period_names is None else self.period_names
        )
        shown = range(0, n, -(-n // MOST_TICKS))
        right.set_yticks(shown, [literal(names[k]) for k in shown], fontsize="small")
        right.xaxis.set_major_formatter("{x:g}")
        right.tick_params(which="minor", labelbottom=False)
        right.set_xlim(self.periods.min() / 3.2, self.periods.max() * 3.2)  # at least one tick
        right.grid(color="0.92")
        return self


def _covariance(data: Any, series: bool, names: list[str] | None, n_columns: int) -> np.ndarray:
    if series:
        cases = read_cases(data, names=names)
        rows = np.vstack([table[:, :n_columns] for table, _ in case_tables(cases, None)])
    else:
        rows = read_rows(None, data, reset=False)[:, :n_columns]
    if len(rows) < 2:
        raise ValueError("A covariance needs at least 2 samples; X has 1.")
    return np.atleast_2d(np.cov(rows.T))
