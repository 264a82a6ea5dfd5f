"""Predicted numbers over time, in the band of their quantiles."""

from typing import Any, Self

import numpy as np

from .._inputs.series.containers import as_collection, read_for
from .._inputs.series.targets import read_point_numbers
from ._display import Display, check_kind


class IntervalDisplay(Display):
    """A prediction at each time, its interval, and the true values where they are known.

    Parameters
    ----------
    times : ndarray of shape (n_times,)
        Numbers or datetimes.
    predicted : ndarray of shape (n_times,)
        The predictions.
    bounds : ndarray of shape (2, n_times)
        The ends of their intervals.
    level : float, default=0.8
        The share of the true values that an interval should hold.
    observed : tuple of two ndarrays, default=None
        The times and the values of what was observed.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The predictions.
    band_ : matplotlib PolyCollection
        The intervals.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import IntervalDisplay
    >>> y = np.array([1.0, 2.0, 4.0])
    >>> IntervalDisplay(np.arange(3), y, np.array([y - 1, y + 1])).plot().line_.get_ydata()
    array([1., 2., 4.])
    """

    def __init__(
        self,
        times: np.ndarray,
        predicted: np.ndarray,
        bounds: np.ndarray,
        level: float = 0.8,
        observed: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.times, self.predicted, self.bounds = times, predicted, bounds
        self.level, self.observed = level, observed

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        case: Any,
        y: Any = None,
        *,
        level: float = 0.8,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Predict a number at each time point of one recording, and draw that.

        Parameters
        ----------
        estimator : HiPPOPointRegressor
            Fitted.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,), or DataFrame
            One recording.
        y : array-like of shape (n_timepoints,), default=None
            Its true targets, with NaN where there is none.
        level : float, default=0.8
            The share of the true values that an interval should hold.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        IntervalDisplay
            The drawn display.
        """
        check_kind(estimator, "predict_quantiles", "HiPPOPointRegressor")
        X = as_collection(case)
        (predicted,), (bounds,) = (
            estimator.predict(X),
            estimator.predict_quantiles(X, interval_ends(level)),
        )
        times, observed = np.arange(len(predicted)), None
        if y is not None:
            observed = times, read_point_numbers([y], read_for(estimator, X)[0], "y")
        return cls(times, predicted, bounds, level, observed).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the observations in black, and the predictions as a line in a band.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For ``Axes.plot``, for the predictions.

        Returns
        -------
        IntervalDisplay
            This display.
        """
        from matplotlib.dates import ConciseDateFormatter

        ax = self._open(ax, size=(8, 3.5))
        if self.observed is not None:
            ax.plot(*self.observed, ".-k", linewidth=0.6, markersize=2, label="observed")
        (self.line_,) = ax.plot(self.times, self.predicted, **{"label": "predicted"} | style)
        shade = {"color": self.line_.get_color(), "alpha": 0.2, "linewidth": 0}
        label = f"{self.level:.0%} interval"
        self.band_ = ax.fill_between(self.times, *self.bounds, label=label, **shade)
        if self.times.dtype.kind == "M":
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        ax.set_xlabel("Time")
        ax.legend()
        return self


def interval_ends(level: float) -> list[float]:
    """Return the levels of the two quantiles that bound a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must be strictly between 0 and 1; got {level!r}.")
    return [(1 - level) / 2, (1 + level) / 2]
