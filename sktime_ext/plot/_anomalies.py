"""A recording, its anomaly scores, and the stretches that were found."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._inputs.series.containers import as_collection, read_for
from ._display import N_COLORS, Display, check_kind, literal
from ._predictions import draw_channel, legend_above


class AnomalyDisplay(Display):
    """A recording above the anomaly score of each time point, with the stretches shaded.

    Parameters
    ----------
    series : ndarray of shape (n_channels, n_timepoints)
        The channels to draw.
    scores : ndarray of shape (n_timepoints,)
        The time points' scores.
    threshold : float
        The score that counts as an anomaly.
    stretches : ndarray of shape (n_stretches, 2)
        The start of each anomaly, and the point after its end.
    names : sequence, default=None
        The channels' names.

    Attributes
    ----------
    ax_ : ndarray of two matplotlib Axes
        The recording's and the scores'.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The scores.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import AnomalyDisplay
    >>> x = np.array([0.0, 0.1, 5.0, 0.0])
    >>> AnomalyDisplay(x[None], x, 1.5, np.array([[2, 3]])).plot().line_.get_ydata().argmax().item()
    2
    """

    def __init__(
        self,
        series: np.ndarray,
        scores: np.ndarray,
        threshold: float,
        stretches: np.ndarray,
        names: Sequence[Any] | None = None,
    ) -> None:
        self.series, self.scores, self.threshold = series, scores, threshold
        self.stretches, self.names = stretches, names

    @classmethod
    def from_estimator(cls, estimator: Any, case: Any, *, ax: Any = None, **style: Any) -> Self:
        """Score one recording, and draw that. Of over ten channels, the blamed ones come first.

        Parameters
        ----------
        estimator : HiPPOAnomalyDetector
            Fitted.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,), or DataFrame
            One recording.
        ax : matplotlib Axes, or two, default=None
            One is cut into panels, and None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        AnomalyDisplay
            The drawn display.
        """
        check_kind(estimator, "score_points", "HiPPOAnomalyDetector")
        X = as_collection(case)
        (scores,), found, (cases, _) = (
            estimator.score_points(X),
            estimator.find(X),
            read_for(estimator, X),
        )
        names = list(getattr(estimator, "channel_names_in_", range(cases.n_channels)))
        blamed = found.sort_values("score", ascending=False)["channel"].tolist()
        shown = sorted(map(names.index, list(dict.fromkeys(blamed + names))[:N_COLORS]))
        labels = [(cases.names or names)[index] for index in shown]
        stretches = found[["start", "end"]].to_numpy()
        labels_or_none = labels if cases.names or len(names) > 1 else None
        display = cls(cases[0][shown], scores, estimator.threshold_, stretches, labels_or_none)
        return display.plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the recording, and below it the scores with their threshold.

        Parameters
        ----------
        ax : matplotlib Axes, or two, default=None
            One is cut into panels, and None makes a new figure.
        **style
            For ``Axes.plot``, for the scores.

        Returns
        -------
        AnomalyDisplay
            This display.
        """
        top, bottom = self._open(ax, 2, size=(9, 4.5))
        lines = [draw_channel(top, channel) for channel in self.series]
        if self.names is not None:
            legend_above(top, lines, list(map(literal, self.names)))
        (self.line_,) = bottom.plot(self.scores, **({} if "c" in style else {"color": "k"}) | style)
        bottom.axhline(self.threshold, color="tab:red", linestyle="--", linewidth=0.8)
        spans = [(start - 0.5, end - start) for start, end in self.stretches]
        for panel in (top, bottom):
            shade = {"color": "tab:red", "alpha": 0.25, "transform": panel.get_xaxis_transform()}
            panel.broken_barh(spans, (0, 1), **shade)
        bottom.set(xlabel="Time point", ylabel="Score", xlim=(-0.5, len(self.scores) - 0.5))
        top.sharex(bottom)
        top.set_ylabel("Value")
        top.tick_params(labelbottom=False)
        return self
