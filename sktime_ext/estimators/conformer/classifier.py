"""A class for each whole series."""

from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from ..._inputs.series.targets import (
    accuracy,
    check_classes,
    class_indices,
    is_multilabel,
    read_classes,
)
from ..._inputs.weights import class_weights
from ..._training.estimator import has_validation
from .whole_series import Labelled, WholeSeriesConformer


class ConformerClassifier(ClassifierMixin, WholeSeriesConformer):
    """Classify whole series, of any lengths and channels, with a Conformer (Gulati et al. 2020).

    By default its prediction is blended with that of :class:`HiPPOClassifier`, which is strong
    where a network has too few cases to learn from. Scaling and gaps are handled inside.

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
        Time points per frame. "auto" leaves a typical training case a few dozen frames.
    pooling : {"attentive", "mean", "max", "mean-max"}, default="mean-max"
        How the frames become one vector. "attentive" is a weighted mean and deviation.
    dropout : float, default=0.0
        Dropout rate of each residual branch.
    normalize : {"auto", "case", "global"}, default="auto"
        "case" centers and scales each case by itself, and gives the network its level and size
        as features. "global" scales all cases alike. "auto" is "case", unless a typical channel
        has under 20 readings.
    augment : bool or "auto", default="auto"
        Random warps of time, gains and offsets in training. "auto" keeps them too weak to
        erase the target; True holds them at full strength.
    blend : float or "auto", default="auto"
        The weight of the quick model, from 0 (the network alone) to 1. "auto" weighs the
        two on cases that neither has seen.
    n_features : int or "auto", default="auto"
        The number of the quick model's features, as in :class:`HiPPOFilterBank`.
    n_threads : int or None, default=None
        Threads of the quick model. None follows the process's BLAS and OpenMP limits.
    class_weight : dict or "balanced", optional
        Weights of the classes in the loss. "balanced" gives each the same total.
    max_epochs : int or "auto", default="auto"
        Passes over the data. "auto" takes more steps for more cases, and at least five passes.
    batch_size : int or "auto", default="auto"
        Cases per step. "auto" takes more where they are many, and fewer where they are long.
    lr : float, default=0.005
        The peak learning rate of the one-cycle schedule.
    weight_decay : float, default=0.4
        AdamW's decay of the weight matrices.
    early_stopping : bool or "auto", default="auto"
        Whether to hold cases out, and keep the epoch with the least loss on them. "auto" does
        so only if `fit` gets `X_val`: accuracy goes on rising after that loss has turned.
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
        "auto" takes CUDA if there is one, and otherwise the CPU.
    precision : {"auto", "float32", "bf16"}, default="auto"
        "auto" trains in bfloat16 on GPUs that have it. Predictions never use it.
    random_state : int or RandomState, optional
        Seeds the weights, the batches, the dropout and the augmentation.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does on a terminal and in a notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, or the column numbers of an indicator `y`.
    blend_ : float
        The weight of the quick model.
    normalize_ : {"case", "global"}
        How cases are scaled.
    subsampling_ : int
        Time points per frame.
    module_ : torch.nn.Module
        The network.
    history_ : list of dict
        Each epoch's losses, learning rate and duration.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of shape (n_channels,)
        Their names, if the training cases had names.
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
    _multilabel_: bool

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
        normalize: str = "auto",
        augment: bool | str = "auto",
        blend: float | str = "auto",
        n_features: int | str = "auto",
        n_threads: int | None = None,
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
        self.d_model = d_model
        self.n_layers = n_layers
        self.n_heads = n_heads
        self.kernel_size = kernel_size
        self.subsampling = subsampling
        self.pooling = pooling
        self.dropout = dropout
        self.normalize = normalize
        self.augment = augment
        self.blend = blend
        self.n_features = n_features
        self.n_threads = n_threads
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the quick model and the network.

        Parameters
        ----------
        X : array, DataFrame or list
            ``(n_cases, n_channels, n_timepoints)``, ``(n_cases, n_timepoints)``, or a list of
            cases of any lengths. NaN is a missing value.
        y : array-like of shape (n_cases,) or (n_cases, n_labels)
            Labels of any one type, or an indicator matrix of 0 and 1 for several labels per case.
        sample_weight : array-like of shape (n_cases,), optional
            Weights of the cases in the loss. A weight of 0 leaves the case out.
        groups : array-like of shape (n_cases,), optional
            The machine, subject or customer of each case. Whatever is held out is then whole
            groups. Without it, equal cases and overlapping windows are recognized.
        X_val, y_val : optional
            Validation cases, which take the place of a random split. They decide early stopping
            and the blend, and are not trained on.

        Returns
        -------
        self
            The fitted classifier.
        """
        with self._fitting(resume=self._warm):
            name = type(self).__name__
            labels = read_classes(y, name, allow_indicator=True)
            data = self._read_training(X, labels, sample_weight, groups).counted()
            new_head = self._set_classes(data.y)
            codes = self._encode(data.y)
            by_class = self._class_weights(codes, data.weight)
            valid = None
            if has_validation(X_val, y_val):
                labels = read_classes(y_val, name, allow_indicator=self._multilabel_)
                valid = _weighed(self._read_validation(X_val, self._encode(labels)), by_class)
            data = _weighed(data._replace(y=codes), by_class)
            self._fit(data, valid, len(self.classes_), new_head)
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
        logits = self._outputs(self._read_fitted(X))
        return (expit(logits) if self._multilabel_ else softmax(logits, axis=1)).astype(np.float32)

    def predict(self, X: Any) -> np.ndarray:
        """Return each case's likeliest label.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases,) or (n_cases, n_labels)
            Labels from `classes_`, or an indicator matrix if `fit` got one.
        """
        logits = self._outputs(self._read_fitted(X))
        return (logits > 0).astype(int) if self._multilabel_ else self.classes_[logits.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several labels, a case counts if all of them are right.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.
        y : array-like of shape (n_cases,) or (n_cases, n_labels)
            The true labels.
        sample_weight : array-like of shape (n_cases,), optional
            Weights of the cases.

        Returns
        -------
        float
            From 0 to 1.
        """
        return accuracy(y, self.predict(X), sample_weight)

    def _set_classes(self, y: np.ndarray) -> bool:
        """Set `classes_`, and say whether they need a new last layer."""
        multilabel = is_multilabel(y, self.class_weight)
        classes = np.arange(y.shape[1]) if multilabel else np.unique(y)
        if self._warm and multilabel == self._multilabel_:
            new, known = set(classes), set(self.classes_)
            if new == known or (new < known and not multilabel):
                return False
        self.classes_, self._multilabel_ = check_classes(classes), multilabel
        return True

    def _class_weights(self, codes: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
        if self._multilabel_:
            return None
        totals = np.bincount(codes, weight, len(self.classes_))
        return class_weights(self.class_weight, self.classes_, totals)

    def _encode(self, y: np.ndarray) -> np.ndarray:
        if not self._multilabel_:
            return class_indices(y, self.classes_)
        if y.shape[1:] != self.classes_.shape:
            raise ValueError(f"y_val has shape {y.shape}, but y has {len(self.classes_)} columns.")
        return y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _weighed(data: Labelled, by_class: np.ndarray | None) -> Labelled:
    return data if by_class is None else data._replace(weight=data.weight * by_class[data.y])
