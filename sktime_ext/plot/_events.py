"""What a model of events expects, and how well that fits."""

from typing import Any, Self

import numpy as np
from scipy import stats

from ..events import EventSequence, as_sequences
from ._display import MOST_MARKS, N_COLORS, N_CURVE_POINTS, Display, check_kind, literal


class IntensityDisplay(Display):
    """The rate of each type of event along a sequence, above the events themselves.

    Parameters
    ----------
    times : ndarray of shape (n_points,)
        Numbers or datetimes. An event's time is there twice: just before and just after it.
    intensity : ndarray of shape (n_points, n_types)
        Events per unit of time.
    types : ndarray of shape (n_types,)
        The types' labels.
    event_times : ndarray of shape (n_events,)
        When the events happened.
    event_types : ndarray of shape (n_events,), default=None
        What they were.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of matplotlib Line2D
        One per type. Of more than nine types, the nine most intense and the sum of the others.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import IntensityDisplay
    >>> rates = np.array([[1.0], [0.5], [1.5], [0.7]])
    >>> display = IntensityDisplay(np.array([0, 1, 1, 2]), rates, ["call"], np.array([0, 1]))
    >>> len(display.plot().lines_)
    1
    """

    def __init__(
        self,
        times: np.ndarray,
        intensity: np.ndarray,
        types: Any,
        event_times: np.ndarray,
        event_types: Any = None,
    ) -> None:
        self.times, self.intensity, self.types = times, intensity, types
        self.event_times, self.event_types = event_times, event_types

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sequence: Any,
        *,
        events: slice = slice(None),
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw the intensity, at each time given the events before it.

        Parameters
        ----------
        estimator : TransformerHawkesRegressor
            Fitted.
        sequence : EventSequence or array-like of shape (n_events,)
            One sequence. The plot runs from its `start` to its `end`, where it has them.
        events : slice, default=slice(None)
            The events to show, at most 2,000. Earlier ones are still read.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        IntensityDisplay
            The drawn display.
        """
        check_kind(estimator, "types_", "TransformerHawkesRegressor")
        (sequence,) = as_sequences([sequence])
        first, stop, step = events.indices(len(sequence))
        if step != 1 or stop - first > MOST_MARKS:
            raise ValueError(
                f"events must be a run of at most {MOST_MARKS:,}, such as slice(0, 200); got "
                f"{events} of {len(sequence):,}."
            )
        # Stretch n follows the first n events. The outer two need a start and an end.
        edges = np.r_[sequence.window[0], sequence.elapsed, sequence.window[1]]
        edges[np.isinf(edges)] = np.nan  # a finished sequence is drawn up to its last event
        counts = np.arange(first + (first > 0), stop + (stop == len(sequence)))
        counts = counts[edges[counts + 1] > edges[counts]]
        if len(counts) == 0:
            raise ValueError("There is no time to plot: it takes two distinct times, or an end.")
        waits, rates = _rates(estimator, sequence, counts, edges[counts + 1] - edges[counts])
        elapsed = np.concatenate([edges[n] + grid for n, grid in zip(counts, waits, strict=True)])
        types = None if sequence.types is None else sequence.types[first:stop]
        times, event_times = (
            on_clock(sequence, t) for t in (elapsed, sequence.elapsed[first:stop])
        )
        return cls(times, np.vstack(rates), estimator.types_, event_times, types).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw a curve per type, and each event as a tick in its type's color.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For ``Axes.plot``.

        Returns
        -------
        IntensityDisplay
            This display.
        """
        from matplotlib.dates import ConciseDateFormatter

        ax = self._open(ax, size=(9, 3.5))
        ranking = np.argsort(-self.intensity.mean(axis=0), kind="stable")
        colors, self.lines_ = {}, []
        for k in np.sort(ranking[: N_COLORS - 1]):
            label = literal(self.types[k])
            self.lines_ += ax.plot(self.times, self.intensity[:, k], **{"label": label} | style)
            colors[self.types[k]] = self.lines_[-1].get_color()
        if len(others := ranking[N_COLORS - 1 :]):
            rest = self.intensity[:, others].sum(axis=1)
            self.lines_ += ax.plot(self.times, rest, color="k", label=f"{len(others)} other(s)")
        marks = "k" if self.event_types is None else [colors.get(k, "k") for k in self.event_types]
        ax.vlines(self.event_times, 0, 0.05, colors=marks, transform=ax.get_xaxis_transform())
        top = max(line.get_ydata().max() for line in self.lines_)
        dated = self.times.dtype.kind == "M"
        ylabel = "Events per second" if dated else "Events per unit of time"
        ax.set(xlabel="Time", ylabel=ylabel, ylim=(-0.08 * top, 1.05 * top))
        if dated:
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        if len(self.types) > 1:
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Type")
        return self


class GoodnessOfFitDisplay(Display):
    """The quantiles of rescaled waits against those of Exp(1), which a true model gives.

    Parameters
    ----------
    rescaled_times : ndarray of shape (n_events,)
        The integral of the intensity over each wait.
    name : str, default=None
        Begins the label, to tell models apart on the same axes.

    Attributes
    ----------
    statistic_ : float
        The Kolmogorov-Smirnov distance from Exp(1).
    pvalue_ : float
        Its p-value, which holds for events that the model was not fitted on.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The quantiles: all, or of many events 1,000 that include both ends.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import GoodnessOfFitDisplay
    >>> GoodnessOfFitDisplay(np.random.default_rng(0).exponential(2, 500)).plot().pvalue_ < 0.01
    True
    """

    def __init__(self, rescaled_times: np.ndarray, name: str | None = None) -> None:
        self.rescaled_times, self.name = rescaled_times, name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, name: str | None = None, ax: Any = None, **style: Any
    ) -> Self:
        """Draw how well a model explains the timing of events.

        Parameters
        ----------
        estimator : TransformerHawkesRegressor
            Fitted.
        X : list of sequences, or 2D array
            Best held out from training.
        name : str, default=None
            Begins the label.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        GoodnessOfFitDisplay
            The drawn display.
        """
        check_kind(estimator, "rescaled_times", "TransformerHawkesRegressor")
        return cls(estimator.rescaled_times(X), name).plot(ax, **style)

    def plot(self, ax: Any = None, *, band: bool = True, **style: Any) -> Self:
        """Draw the quantile-quantile plot.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        band : bool, default=True
            Whether to draw the diagonal, and the band in which a true model puts each point 95% of
            the time.
        **style
            For ``Axes.plot``.

        Returns
        -------
        GoodnessOfFitDisplay
            This display.
        """
        ax, ordered = self._open(ax, size=(5, 4.5)), np.sort(self.rescaled_times)
        n = len(ordered)
        test = stats.kstest(ordered, "expon")
        self.statistic_, self.pvalue_ = float(test.statistic), float(test.pvalue)
        from_top = np.geomspace(1, n, MOST_MARKS) if n > MOST_MARKS else np.arange(1, n + 1)
        ranks = n + 1 - np.unique(from_top.round().astype(int))[::-1]
        # The k-th of n uniform draws is Beta(k, n + 1 - k).
        low, median, high = -np.log(stats.beta.isf([[0.025], [0.5], [0.975]], n + 1 - ranks, ranks))
        if band:
            ax.fill_between(median, low, high, color="0.88", label="95% band")
            ax.plot(median, median, color="0.5", linewidth=1)
        prefix = "" if self.name is None else f"{literal(self.name)}: "
        label = f"{prefix}KS {self.statistic_:.3f}, p = {self.pvalue_:.2g}"
        style = {"marker": ".", "linewidth": 0, "label": label} | style
        (self.line_,) = ax.plot(median, ordered[ranks - 1], **style)
        ax.set(xlabel="Quantile of Exp(1)", ylabel="Rescaled wait")
        ax.legend(loc="upper left")
        return self


def _rates(
    estimator: Any, sequence: EventSequence, counts: np.ndarray, gaps: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return waits across each gap, and the rates there after the first `counts` events.

    One call serves one grid of waits, so gaps within a factor of two share a call.
    """
    waits, rates = {}, {}
    octaves = np.floor(np.log2(gaps))
    for octave in np.unique(octaves):
        members = np.flatnonzero(octaves == octave).tolist()
        grid = (
            gaps[members].max() * np.linspace(0, 1, N_CURVE_POINTS) ** 2
        )  # rates move most at first
        histories = [sequence.head(n) for n in counts[members]]
        for index, rate in zip(members, estimator.predict_intensity(histories, grid), strict=True):
            waits[index] = np.append(grid[grid < gaps[index]], gaps[index])
            rates[index] = np.column_stack([np.interp(waits[index], grid, r) for r in rate.T])
    return [waits[k] for k in range(len(gaps))], [rates[k] for k in range(len(gaps))]


def on_clock(sequence: EventSequence, elapsed: np.ndarray) -> np.ndarray:
    """Return datetimes for a sequence of datetimes, and otherwise numbers; durations in seconds."""
    origin = np.asarray(sequence.times[0] if len(sequence) else sequence.start)
    if origin.dtype.kind == "M":
        return origin + (elapsed * 1e6).astype("timedelta64[us]")
    return elapsed + (origin / np.timedelta64(1, "s") if origin.dtype.kind == "m" else origin)
