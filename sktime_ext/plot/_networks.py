"""How a network trained, and where it looks."""

from typing import Any, Self

import numpy as np

from ._display import Display, check_index, check_kind, literal


class TrainingCurveDisplay(Display):
    """The loss after each epoch.

    Parameters
    ----------
    epochs : ndarray of shape (n_epochs,)
        The epochs' numbers.
    train_loss : ndarray of shape (n_epochs,)
        The loss on the training data.
    valid_loss : ndarray of shape (n_epochs,), default=None
        The loss on held-out data; NaN where it was not measured.
    name : str, default=None
        Begins each label, to tell models apart on the same axes.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of matplotlib Line2D
        The training curve, and the validation curve if there is one.

    Examples
    --------
    >>> from sktime_ext.plot import TrainingCurveDisplay
    >>> len(TrainingCurveDisplay([1, 2, 3], [0.9, 0.5, 0.4], [0.8, 0.6, 0.7]).plot().lines_)
    2
    """

    def __init__(
        self, epochs: Any, train_loss: Any, valid_loss: Any = None, name: str | None = None
    ) -> None:
        self.epochs, self.name = epochs, name
        self.train_loss, self.valid_loss = train_loss, valid_loss

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, ax: Any = None, **style: Any
    ) -> Self:
        """Draw a neural estimator's `history_`.

        Parameters
        ----------
        estimator : ConformerClassifier, ConformerRegressor or TransformerHawkesRegressor
            Fitted.
        name : str, default=None
            Begins each label.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        TrainingCurveDisplay
            The drawn display.
        """
        check_kind(estimator, "history_", "neural estimator")
        epochs, train, valid = (
            np.array([row.get(key, np.nan) for row in estimator.history_])
            for key in ("epoch", "train_loss", "valid_loss")
        )
        return cls(epochs, train, None if np.isnan(valid).all() else valid, name).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the training loss, and in the same color but dashed the validation loss.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For ``Axes.plot``.

        Returns
        -------
        TrainingCurveDisplay
            This display.
        """
        ax, prefix = self._open(ax), "" if self.name is None else f"{literal(self.name)}: "
        style = {
            "marker": "." if len(self.epochs) < 30 else "",
            "label": f"{prefix}training",
        } | style
        self.lines_ = ax.plot(self.epochs, self.train_loss, **style)
        if self.valid_loss is not None:
            known = ~np.isnan(self.valid_loss)
            points = np.compress(known, [self.epochs, self.valid_loss], axis=1)
            self.lines_ += ax.plot(*points, **style | {"label": f"{prefix}validation"})
            self.lines_[1].set(color=self.lines_[0].get_color(), linestyle="--")
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.legend()
        return self


class AttentionDisplay(Display):
    """A Conformer's attention within one case: a row of panels per layer, a column per head.

    Parameters
    ----------
    weights : ndarray of shape (n_layers, n_heads, n_frames, n_frames)
        Each row is one frame's weights on all frames.
    frame_length : int, default=1
        Samples per frame.

    Attributes
    ----------
    ax_ : matplotlib Axes, or ndarray of them
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    images_ : list of matplotlib AxesImage
        The pictures, layer after layer.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext.plot import AttentionDisplay
    >>> AttentionDisplay(np.full((2, 4, 10, 10), 0.1)).plot().ax_.shape
    (2, 4)
    """

    def __init__(self, weights: np.ndarray, frame_length: int = 1) -> None:
        self.weights, self.frame_length = weights, frame_length

    @classmethod
    def from_estimator(cls, estimator: Any, case: Any, *, ax: Any = None, **style: Any) -> Self:
        """Draw the attention within one case.

        Parameters
        ----------
        estimator : ConformerClassifier or ConformerRegressor
            Fitted.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            One series.
        ax : matplotlib Axes, or one for each panel, default=None
            One is cut into panels, and None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        AttentionDisplay
            The drawn display.
        """
        check_kind(estimator, "subsampling_", "Conformer")
        return cls(estimator.attention(case), estimator.subsampling_).plot(ax, **style)

    def plot(
        self,
        ax: Any = None,
        *,
        layer: int | None = None,
        head: int | None = None,
        colorbar: bool = True,
        **style: Any,
    ) -> Self:
        """Draw the weights, on one color scale.

        Parameters
        ----------
        ax : matplotlib Axes, or one for each panel, default=None
            One is cut into panels, and None makes a new figure.
        layer, head : int, default=None
            The one to show. None shows all.
        colorbar : bool, default=True
            Whether to add a color bar.
        **style
            For ``Axes.imshow``.

        Returns
        -------
        AttentionDisplay
            This display.
        """
        layers = (
            range(len(self.weights))
            if layer is None
            else [check_index(layer, "layer", self.weights)]
        )
        heads = (
            range(self.weights.shape[1])
            if head is None
            else [check_index(head, "head", self.weights[0])]
        )
        size = 1.8 + 2.1 * len(heads), 0.8 + 2.1 * len(layers)
        panels = np.reshape(self._open(ax, len(layers), len(heads), size), (len(layers), -1))
        shown, end = self.weights[np.ix_(layers, heads)], self.weights.shape[2] * self.frame_length
        limits = {} if "norm" in style else {"vmin": 0, "vmax": shown.max()}
        self.images_ = []
        for (row, column), panel in np.ndenumerate(panels):
            image = panel.imshow(
                shown[row, column], **{"extent": (0, end, end, 0)} | limits | style
            )
            self.images_.append(image)
            panel.set_title(f"Layer {layers[row]}, head {heads[column]}", fontsize="medium")
            panel.set(xlabel="Attended sample", ylabel="Attending sample")
            if panels.size > 1:
                panel.label_outer()
        if colorbar:
            self.figure_.colorbar(self.images_[0], ax=panels, label="Weight", shrink=0.8)
        return self
