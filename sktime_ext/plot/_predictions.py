"""A prediction drawn along the series that it was made for."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import check_count
from .._inputs.series.collections import read_cases
from .._inputs.series.containers import as_collection, read_for
from .._inputs.series.targets import read_point_labels
from ..inspection import occlusion
from ._display import N_COLORS, Display, literal


class OcclusionDisplay(Display):
    """The channels of one case, each over colors that show how it supports the prediction.

    Parameters
    ----------
    series : ndarray of shape (n_channels, n_timepoints)
        The case.
    support : ndarray of shape (n_channels, n_timepoints)
        The result of :func:`~sktime_ext.inspection.occlusion`.
    names : sequence of str, default=None
        The names of the channels. None numbers them.

    Attributes
    ----------
    ax_ : matplotlib Axes, or ndarray of them
        One panel per channel that is shown.
    figure_ : matplotlib Figure
        Their figure.
    channels_ : ndarray of int
        The channels that are shown.
    images_ : list of matplotlib AxesImage
        Their colors.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import OcclusionDisplay
    >>> support = np.outer([0, 2, 1], np.hanning(50))
    >>> OcclusionDisplay(np.ones((3, 50)), support).plot(max_channels=2).channels_
    array([1, 2])
    """

    def __init__(
        self, series: np.ndarray, support: np.ndarray, names: Sequence[Any] | None = None
    ) -> None:
        self.series, self.support, self.names = series, support, names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        case: Any,
        target: Any = None,
        *,
        window: int | None = None,
        baseline: Any = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Explain the prediction for one case, and draw that.

        Parameters
        ----------
        estimator : estimator
            A fitted series estimator or Pipeline.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,), or DataFrame
            One series.
        target, window, baseline : default=None
            As in :func:`~sktime_ext.inspection.occlusion`.
        ax : matplotlib Axes, or one per panel, default=None
            One is cut into panels, and None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        OcclusionDisplay
            The drawn display.
        """
        X = as_collection(case)
        maps = occlusion(estimator, X, target, window=window, baseline=baseline)
        cases, time_channel = read_for(estimator, X)
        support = read_cases(maps, allow_nan=True, names=cases.names)[0]
        shown = [channel for channel in range(cases.n_channels) if channel != time_channel]
        names = [cases.names[c] if cases.names else f"Channel {c}" for c in shown]
        return cls(cases[0][shown], support[shown], names).plot(ax, **style)

    def plot(
        self, ax: Any = None, *, max_channels: int = 8, colorbar: bool = True, **style: Any
    ) -> Self:
        """Draw the channels on one color scale: red supports the prediction, blue opposes it.

        Parameters
        ----------
        ax : matplotlib Axes, or one per panel, default=None
            One is cut into panels, and None makes a new figure.
        max_channels : int, default=8
            Of more channels than this, those with the strongest effect are shown.
        colorbar : bool, default=True
            Whether to add a color bar.
        **style
            For ``Axes.imshow``, such as `cmap`.

        Returns
        -------
        OcclusionDisplay
            This display.
        """
        check_count(max_channels, "max_channels")
        series, support = np.atleast_2d(self.series), np.atleast_2d(self.support)
        if series.shape != support.shape:
            raise ValueError(f"series has shape {series.shape}, but support has {support.shape}.")
        strengths = np.nan_to_num(np.abs(support)).max(axis=1)
        self.channels_ = np.sort(np.argsort(-strengths, kind="stable")[:max_channels])
        n_panels, end = len(self.channels_), series.shape[1] - 0.5
        panels = np.ravel(self._open(ax, n_panels, size=(8, 1.2 + 0.9 * n_panels)))
        limit = strengths.max() or 1.0
        defaults: dict[str, Any] = {
            "cmap": "coolwarm",
            "aspect": "auto",
            "interpolation": "nearest",
        }
        defaults |= {} if "norm" in style else {"vmin": -limit, "vmax": limit}
        self.images_ = []
        for channel, panel in zip(self.channels_, panels, strict=True):
            draw_channel(panel, series[channel], color="black")
            extent = -0.5, end, *panel.get_ylim()
            self.images_.append(panel.imshow(support[[channel]], extent=extent, **defaults | style))
            name = f"Channel {channel}" if self.names is None else self.names[channel]
            panel.set(xlim=extent[:2], ylabel=literal(name))
            panel.tick_params(labelbottom=panel is panels[-1])
        panels[-1].set_xlabel("Time point")
        if colorbar:
            self.figure_.colorbar(self.images_[0], ax=panels, label="Support for the prediction")
        return self


class SegmentationDisplay(Display):
    """A recording, above each class's probability and the label at every time point.

    Parameters
    ----------
    series : ndarray of shape (n_channels, n_timepoints)
        The recording.
    probabilities : ndarray of shape (n_classes, n_timepoints)
        The predicted probabilities.
    classes : sequence of length n_classes
        The labels of their rows.
    labels : ndarray of shape (n_timepoints,), default=None
        The true labels. Those that are not among `classes` are left blank.
    names : sequence of str, default=None
        The names of the channels, for a legend.

    Attributes
    ----------
    ax_ : ndarray of two matplotlib Axes
        The recording's and the classes'.
    figure_ : matplotlib Figure
        Their figure.
    image_ : matplotlib AxesImage
        The probabilities.
    lines_ : list of matplotlib Line2D
        The predicted labels, and the true ones if given.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import SegmentationDisplay
    >>> p = np.linspace(0, 1, 4)
    >>> display = SegmentationDisplay(np.ones((1, 4)), np.array([1 - p, p]), ["sit", "walk"])
    >>> display.plot().lines_[0].get_ydata()
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        series: np.ndarray,
        probabilities: np.ndarray,
        classes: Sequence[Any],
        labels: np.ndarray | None = None,
        names: Sequence[Any] | None = None,
    ) -> None:
        self.series, self.probabilities, self.classes = series, probabilities, classes
        self.labels, self.names = labels, names

    @classmethod
    def from_estimator(
        cls, estimator: Any, case: Any, y: Any = None, *, ax: Any = None, **style: Any
    ) -> Self:
        """Label one recording, and draw that.

        Parameters
        ----------
        estimator : HiPPOSegmenter or ConformerSegmenter
            Fitted, or a Pipeline that ends with one and keeps every time point.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,), or DataFrame
            One recording.
        y : array-like of shape (n_timepoints,), default=None
            Its true labels.
        ax : matplotlib Axes, or two, default=None
            One is cut into panels, and None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        SegmentationDisplay
            The drawn display.
        """
        check_is_fitted(estimator)
        X = as_collection(case)
        cases, _ = read_for(estimator, X)
        probabilities = estimator.predict_proba(X)[0] if hasattr(estimator, "classes_") else None
        if probabilities is None or probabilities.shape[1:] != (cases.lengths[0],):
            raise TypeError(
                "Expected a fitted segmenter, which gives probabilities for every time "
                f"point; got {type(estimator).__name__}."
            )
        labels = None if y is None else read_point_labels([y], cases)[0]
        display = cls(cases[0], probabilities, estimator.classes_, labels, cases.names)
        return display.plot(ax, **style)

    def plot(self, ax: Any = None, *, colorbar: bool = True, **style: Any) -> Self:
        """Draw the recording, and below it a row for each class with the labels as lines.

        Parameters
        ----------
        ax : matplotlib Axes, or two, default=None
            One is cut into panels, and None makes a new figure.
        colorbar : bool, default=True
            Whether to add a color bar.
        **style
            For ``Axes.imshow``, such as `cmap`.

        Returns
        -------
        SegmentationDisplay
            This display.
        """
        series, n_classes = np.atleast_2d(self.series), len(self.classes)
        top, bottom = self._open(ax, 2, size=(9, max(4.5, 0.45 * min(n_classes, 30))))
        lines = [draw_channel(top, channel) for channel in series]
        if self.names is not None and len(series) <= N_COLORS:
            legend_above(top, lines, list(map(literal, self.names)))
        defaults: dict[str, Any] = {"cmap": "Blues", "aspect": "auto", "interpolation": "nearest"}
        defaults |= {} if "norm" in style else {"vmin": 0, "vmax": 1}
        self.image_ = bottom.imshow(self.probabilities, **defaults | style)
        times, predicted = np.arange(series.shape[1]), np.argmax(self.probabilities, axis=0)
        self.lines_ = bottom.step(times, predicted, where="mid", color="tab:orange", linewidth=2.5)
        if self.labels is not None:
            rows = {label: row for row, label in enumerate(np.asarray(self.classes).tolist())}
            true = [rows.get(label, np.nan) for label in np.asarray(self.labels).tolist()]
            self.lines_ += bottom.step(times, true, "--", where="mid", color="black", linewidth=1)
        legend_above(bottom, self.lines_, ["Predicted", "True"][: len(self.lines_)])
        bottom.set_yticks(range(n_classes), list(map(literal, self.classes)))
        bottom.set(xlabel="Time point", xlim=(-0.5, len(times) - 0.5))
        top.sharex(bottom)
        top.set_ylabel("Value")
        top.tick_params(labelbottom=False)
        if colorbar:
            self.figure_.colorbar(self.image_, ax=[top, bottom], label="Probability", shrink=0.6)
        return self


def draw_channel(ax: Any, values: np.ndarray, **style: Any) -> Any:
    """Draw a line. A reading between two gaps has no line, so it gets a dot."""
    present = np.pad(~np.isnan(values), 1)
    alone = present[1:-1] & ~present[:-2] & ~present[2:]
    return ax.plot(values, linewidth=0.8, marker=".", markevery=alone, **style)[0]


def legend_above(ax: Any, lines: list[Any], labels: list[str]) -> None:
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    ax.legend(lines, labels, ncols=5, frameon=False, **place)
