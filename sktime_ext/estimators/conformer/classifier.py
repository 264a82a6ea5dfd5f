"""A class for each whole series."""

from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from ..._inputs.targets import read_classes
from ..._inputs.weights import weigh_classes
from .base import BaseConformer


class ConformerClassifier(ClassifierMixin, BaseConformer):
    """Classify whole series, of any lengths and channels, with a Conformer (Gulati et al. 2020).

    Channels are standardised inside, and padding reaches no convolution, statistic or pool.

    Parameters
    ----------
    d_model : int, default=64
        The width of a frame.
    n_layers : int, default=2
        The number of Conformer blocks.
    n_heads : int, default=4
        Attention heads in a block; it must divide `d_model`.
    kernel_size : int, default=7
        The odd length of the depthwise filters, in frames.
    subsampling : int or "auto", default="auto"
        Time points a frame. "auto" leaves a typical training case a few dozen frames.
    pooling : {"attentive", "mean", "max", "mean-max"}, default="mean-max"
        How the frames become one vector. "attentive" is a weighted mean and deviation.
    dropout : float, default=0.0
        The share of each branch's outputs dropped in training.
    augment : bool or "auto", default="auto"
        Random warps of time, gains and offsets in training. "auto" keeps them too weak to
        erase the target; True holds them at full strength.
    class_weight : dict or "balanced", optional
        Weights of the classes in the loss. "balanced" gives each the same total.
    max_epochs : int or "auto", default="auto"
        Passes over the data. "auto" takes a budget of steps, but at least five passes.
    batch_size : int or "auto", default="auto"
        Cases in a step. "auto" takes more where they are many, and fewer where they are long.
    lr : float, default=0.005
        The peak learning rate of the one-cycle schedule.
    weight_decay : float, default=0.4
        AdamW's decay of the weight matrices.
    early_stopping : bool or "auto", default="auto"
        Whether to hold cases out, and keep the epoch with the least loss on them. "auto" does
        not: accuracy goes on rising after that loss has turned.
    validation_fraction : float, default=0.15
        The share of cases to hold out.
    callbacks : list, optional
        skorch callbacks.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights and scales. New classes get a new
        last layer.
    checkpoint : str or path, optional
        A folder to save the training to, and to resume it from.
    device : str or torch.device, default="auto"
        "auto" takes CUDA, then MPS, then the CPU.
    precision : {"auto", "float32", "bf16"}, default="auto"
        "auto" trains in bfloat16 on GPUs that have it. Predictions never use it.
    random_state : int or RandomState, optional
        Seeds the weights, the batches, the dropout and the augmentation.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does on a terminal and in a notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    subsampling_ : int
        Time points a frame.
    module_ : torch.nn.Module
        The network.
    history_ : list of dict
        Each epoch's losses, learning rate and duration.
    n_channels_in_ : int
        The number of channels.
    n_features_in_ : int
        The width of `X`, if it was 2D.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import ConformerClassifier
    >>> X = [sign * np.linspace(-1, 1, n) for n in range(20, 36) for sign in (1, -1)]
    >>> model = ConformerClassifier(max_epochs=15, random_state=0).fit(X, ["up", "down"] * 16)
    >>> model.predict([np.linspace(1, -1, 25)]).tolist()
    ['down']
    """

    classes_: np.ndarray

    def __init__(
        self,
        *,
        d_model: int = 64,
        n_layers: int = 2,
        n_heads: int = 4,
        kernel_size: int = 7,
        subsampling: int | str = "auto",
        pooling: str = "mean-max",
        dropout: float = 0.0,
        augment: bool | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        lr: float = 0.005,
        weight_decay: float = 0.4,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.15,
        callbacks: list[Any] | None = None,
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | str = "auto",
    ) -> None:
        super().__init__(
            d_model=d_model,
            n_layers=n_layers,
            n_heads=n_heads,
            kernel_size=kernel_size,
            subsampling=subsampling,
            pooling=pooling,
            dropout=dropout,
            augment=augment,
            max_epochs=max_epochs,
            batch_size=batch_size,
            lr=lr,
            weight_decay=weight_decay,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            callbacks=callbacks,
            warm_start=warm_start,
            checkpoint=checkpoint,
            device=device,
            precision=precision,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array, DataFrame or list
            ``(n_cases, n_channels, n_timepoints)``, ``(n_cases, n_timepoints)``, or a list of
            cases of any lengths.
        y : array-like of shape (n_cases,)
            Labels of any one type.
        sample_weight : array-like of shape (n_cases,), optional
            Weights of the cases in the loss. A weight of 0 leaves the case out.

        Returns
        -------
        self
            The fitted classifier.
        """
        with self._fitting(resume=self._warm):
            y = read_classes(y, type(self).__name__)
            cases, y, weight = self._read_training(X, y, sample_weight)
            classes, codes = np.unique(y, return_inverse=True)
            weight = weigh_classes(self.class_weight, classes, codes, weight)
            new_head = not (self._warm and set(classes) <= set(self.classes_))
            if new_head:
                self.classes_ = classes
            if len(self.classes_) < 2:
                raise ValueError(f"y has only one class, {classes[0]}; it takes two to classify.")
            codes = np.searchsorted(self.classes_, classes)[codes]
            self._fit(cases, codes, weight, len(self.classes_), new_head)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases, n_classes)
            In float32, in the order of `classes_`.
        """
        return softmax(self._apply("forward", self._read_fitted(X)), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return each case's likeliest label.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases,)
            Labels from `classes_`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
