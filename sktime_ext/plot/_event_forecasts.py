"""What a model of events expects over a horizon, and which events cause which."""

from typing import Any, Self

import numpy as np

from .._inputs.events.waits import read_horizons
from ..events import as_sequences
from ._display import MOST_MARKS, MOST_TICKS, N_COLORS, N_CURVE_POINTS, Display, check_kind, literal
from ._events import on_clock
from ._intervals import interval_ends


class ForecastDisplay(Display):
    """A sequence's running count of events, and the band in which its simulated futures lie.

    Parameters
    ----------
    event_times : ndarray of shape (n_events,)
        When the past events happened: numbers or datetimes.
    times : ndarray of shape (n_times,)
        From the start of the forecast to its horizon.
    counts : ndarray of shape (n_samples, n_times)
        Each future's number of new events up to each of `times`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    history_, line_ : matplotlib Line2D
        The count so far, over the last 2,000 events at most, and the expected count after them.
    band_ : matplotlib PolyCollection
        The central interval of the futures.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import ForecastDisplay
    >>> counts = np.array([[0, 1, 2], [0, 0, 1]])
    >>> display = ForecastDisplay(np.array([0.0, 1.0]), np.array([2.0, 3.0, 4.0]), counts).plot()
    >>> display.line_.get_ydata()
    array([2. , 2.5, 3.5])
    """

    def __init__(self, event_times: np.ndarray, times: np.ndarray, counts: np.ndarray) -> None:
        self.event_times, self.times, self.counts = event_times, times, counts

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sequence: Any,
        horizon: Any,
        *,
        n_samples: int = 500,
        random_state: Any = 0,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Simulate the futures of one sequence, and draw their counts.

        Parameters
        ----------
        estimator : TransformerHawkesRegressor
            Fitted.
        sequence : EventSequence or array-like of shape (n_events,)
            One sequence.
        horizon : float or duration
            How far to look, from the sequence's `end`, or without one from its last event. With
            ``np.inf`` the plot runs to the last simulated event.
        n_samples : int, default=500
            The number of futures.
        random_state : int or RandomState, default=0
            Seeds them.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        ForecastDisplay
            The drawn display.
        """
        check_kind(estimator, "types_", "TransformerHawkesRegressor")
        (sequence,) = as_sequences([sequence])
        (futures,) = estimator.sample(
            [sequence], horizon=horizon, n_samples=n_samples, random_state=random_state
        )
        lags = [future.elapsed - future.window[0] for future in futures]
        (reach,) = read_horizons(horizon, sequence.time_kind, 1)
        if np.isinf(reach):
            reach = max(lag.max(initial=0) for lag in lags)
        grid = np.linspace(0, reach, N_CURVE_POINTS)
        counts = np.array([np.searchsorted(lag, grid, side="right") for lag in lags])
        times = on_clock(futures[0], futures[0].window[0] + grid)
        return cls(on_clock(sequence, sequence.elapsed), times, counts).plot(ax, **style)

    def plot(self, ax: Any = None, *, level: float = 0.8, **style: Any) -> Self:
        """Draw the past as steps, and the future as a line in a band.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        level : float, default=0.8
            The share of futures that the band holds at each time.
        **style
            For ``Axes.plot``, for the expected count.

        Returns
        -------
        ForecastDisplay
            This display.
        """
        from matplotlib.dates import ConciseDateFormatter
        from matplotlib.ticker import MaxNLocator

        ends = interval_ends(level)
        ax, n_past = self._open(ax, size=(8, 4)), len(self.event_times)
        past = np.concatenate([self.event_times, self.times[:1]])[-MOST_MARKS - 1 :]
        so_far = np.r_[np.arange(1, n_past + 1), n_past][-len(past) :]
        marked = list(range(len(past) - 1))
        (self.history_,) = ax.step(
            past, so_far, ".-k", where="post", markevery=marked, label="past"
        )
        totals = n_past + self.counts
        (self.line_,) = ax.plot(self.times, totals.mean(axis=0), **{"label": "expected"} | style)
        low, high = np.quantile(totals, ends, axis=0)
        shade = {"color": self.line_.get_color(), "alpha": 0.2, "linewidth": 0}
        self.band_ = ax.fill_between(self.times, low, high, label=f"{level:.0%} interval", **shade)
        ax.set(xlabel="Time", ylabel="Events so far")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        if self.times.dtype.kind == "M":
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        ax.legend(loc="upper left")
        return self


class InfluenceDisplay(Display):
    """How many events of each type one event of each type causes directly.

    Parameters
    ----------
    influence : ndarray of shape (n_types, n_types)
        ``[k, j]`` is the effect of type j on type k.
    types : array-like of shape (n_types,)
        The types' labels.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    image_ : matplotlib AxesImage
        The matrix. Up to 40 types are named, and of up to 10 the values are written out.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import InfluenceDisplay
    >>> influence = np.array([[0.4, 0.0], [0.6, -0.1]])
    >>> InfluenceDisplay(influence, ["ad", "sale"]).plot().image_.get_clim()
    (-0.6, 0.6)
    """

    def __init__(self, influence: np.ndarray, types: Any) -> None:
        self.influence, self.types = influence, types

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None, **style: Any) -> Self:
        """Draw a model's influence matrix.

        Parameters
        ----------
        estimator : TransformerHawkesRegressor
            Fitted.
        X : list of sequences, or 2D array
            The sequences to average over.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        InfluenceDisplay
            The drawn display.
        """
        check_kind(estimator, "influence", "TransformerHawkesRegressor")
        return cls(estimator.influence(X), estimator.types_).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw causes as columns and effects as rows: red for more events, and blue for fewer.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For ``Axes.imshow``.

        Returns
        -------
        InfluenceDisplay
            This display.
        """
        n_types = len(self.types)
        side = min(4.5 + 0.15 * n_types, 10)
        ax = self._open(ax, size=(side + 1.5, side))
        limit = float(abs(np.nan_to_num(self.influence)).max()) or 1.0
        limits = {} if "norm" in style else {"vmin": -limit, "vmax": limit}
        self.image_ = ax.imshow(self.influence, **{"cmap": "RdBu_r"} | limits | style)
        self.figure_.colorbar(self.image_, ax=ax, label="Events caused per event")
        if n_types <= MOST_TICKS:
            labels = [literal(f"{label!s:.40}") for label in self.types]
            ax.set_xticks(range(n_types), labels, rotation=45, ha="right")
            ax.set_yticks(range(n_types), labels)
        if n_types <= N_COLORS:
            for (row, column), value in np.ndenumerate(self.influence):
                color = "white" if abs(value) > 0.6 * limit else "black"
                ax.text(column, row, f"{value:z.2f}", ha="center", va="center", color=color)
        ax.set(xlabel="Cause", ylabel="Effect")
        return self
