"""Numbers for each whole series."""

from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import Tags

from ..._inputs.series.outlying_targets import ignore_outlying_targets
from ..._inputs.series.targets import read_numbers
from ..._training.estimator import has_validation
from .._scoring import SeriesRegressorMixin
from .whole_series import WholeSeriesConformer

# Cases this short are the rows of a table, for which scikit-learn expects a float64 result not to
# move with the batch at all. The network runs in float64 on them, and in float32 on all others.
_TABLE_WIDTH = 4


class ConformerRegressor(SeriesRegressorMixin, WholeSeriesConformer):
    """Predict one or many numbers from each whole series, with a Conformer.

    It is the network of :class:`ConformerClassifier`, trained on the squared error of targets
    that are standardized inside. By default it is blended with :class:`HiPPORegressor`.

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
        Random warps of time, gains and offsets in training. They blur a numeric target, so
        "auto" leaves them off.
    blend : float or "auto", default="auto"
        The weight of the quick model, from 0 (the network alone) to 1. "auto" weighs the
        two on cases that neither has seen.
    n_features : int or "auto", default="auto"
        The number of the quick model's features, as in :class:`HiPPOFilterBank`.
    n_threads : int or None, default=None
        Threads of the quick model. None follows the process's BLAS and OpenMP limits.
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
        so, because a network can learn noisy targets by heart.
    validation_fraction : float, default=0.15
        The share of cases to hold out.
    callbacks : list, optional
        skorch callbacks.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights and scales. New shapes of y get a new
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
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few targets that are far from all others and
        that their series do not explain.

    Attributes
    ----------
    target_mean_, target_scale_ : ndarray of shape () or (n_targets,)
        The training targets' means and standard deviations.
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
    ignored_ : ndarray of int
        The cases left out as outliers.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of shape (n_channels,)
        Their names, if the training cases had names.
    n_features_in_ : int
        The width of `X`, if it was 2D.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import ConformerRegressor
    >>> slopes = np.linspace(-1, 1, 32)
    >>> X = np.outer(slopes, np.linspace(-1, 1, 20))
    >>> ConformerRegressor(max_epochs=25, random_state=0).fit(X, slopes).score(X, slopes) > 0.9
    True
    """

    target_mean_: np.ndarray
    target_scale_: np.ndarray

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
        ignore_outliers: bool = True,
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
        self.ignore_outliers = ignore_outliers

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
        y : array-like of shape (n_cases,) or (n_cases, n_targets)
            Targets, in any units.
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
            The fitted regressor.
        """
        with self._fitting(resume=self._warm):
            data = self._read_training(
                X, read_numbers(y, type(self).__name__), sample_weight, groups
            )
            self.ignored_, weight = ignore_outlying_targets(*data[:3], self.ignore_outliers)
            data = data._replace(weight=weight).counted()
            new_head = not (self._warm and self.target_mean_.shape == data.y.shape[1:])
            if new_head:
                self.target_mean_ = np.asarray(data.y.mean(axis=0))
            if new_head or not self.target_scale_.all():
                self.target_scale_ = np.asarray((data.y - data.y[0]).std(axis=0))
            valid = None
            if has_validation(X_val, y_val):
                targets = self._standardise(read_numbers(y_val, type(self).__name__))
                valid = self._read_validation(X_val, targets)
            data = data._replace(y=self._standardise(data.y))
            self._fit(data, valid, data.y.shape[1], new_head)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted targets, in the units that `fit` saw.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases,) or (n_cases, n_targets)
            In float64, shaped as `y` was.
        """
        cases = self._read_fitted(X)
        double = cases.dtype == np.float64 and cases.width <= _TABLE_WIDTH
        outputs = self._outputs(cases, double=double).reshape(-1, *self.target_mean_.shape)
        return outputs * self.target_scale_ + self.target_mean_

    def _standardise(self, y: np.ndarray) -> np.ndarray:
        y = y.reshape(len(y), -1)
        if y.shape[1] != self.target_mean_.size:
            raise ValueError(f"y_val has {y.shape[1]} targets, but y has {self.target_mean_.size}.")
        return (y - self.target_mean_) / np.where(self.target_scale_ > 0, self.target_scale_, 1)

    @property
    def _stops_early(self) -> bool:
        return bool(self.early_stopping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
