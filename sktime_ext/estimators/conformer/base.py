"""Fitting and batched prediction, shared by the Conformer classifier and regressor."""

from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from ..._base import check_choice, check_count
from ..._inputs.series import Cases, read_series
from ..._inputs.weights import read_weights
from ..._training.batches import Items, budget_batches
from ..._training.devices import build_seeded, predicting, to_tensors
from ..._training.estimator import NeuralEstimator
from ...nn.augmentation import Augmentation
from ...nn.pooling import POOLINGS
from .data import N_LEVELS, SeriesData, auto_subsampling, measure_scaling, survey, target_bins
from .network import SeriesNetwork
from .survey import strongest_safe
from .tasks import Classification, Regression

MAX_FRAMES = 4096
_AUTO_STEPS = 3000
_SHAPE_PARAMETERS = ("d_model", "n_layers", "n_heads", "kernel_size", "pooling", "dropout")


class BaseConformer(NeuralEstimator):
    """All of a Conformer estimator but the meaning of its targets."""

    _network_: dict[str, Any]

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
        self.augment = augment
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

    def embed(self, X: Any) -> np.ndarray:
        """Return the pooled vector of each case, which the last layer reads.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases, n_features)
            `d_model` float32 values a case, or twice as many where pooling has two parts.
        """
        return self._apply("embed", self._read_fitted(X))

    def attention(self, case: Any) -> np.ndarray:
        """Return the attention weights within one case.

        Parameters
        ----------
        case : array of shape (n_channels, n_timepoints) or (n_timepoints,)
            One series.

        Returns
        -------
        ndarray of shape (n_layers, n_heads, n_frames, n_frames)
            Each row is one frame's weights on all frames. A frame is `subsampling_` samples.
        """
        data = SeriesData(self._read_fitted([case]), self._scaling_)
        module, device = self._predictor()
        module, weights = deepcopy(module), []
        for block in module.encoder.blocks:
            block.attention.softmax.register_forward_hook(lambda *call: weights.append(call[2]))
        with predicting(device):
            module(**to_tensors(data.batch(np.arange(1)).inputs, device))
        return torch.stack(weights)[:, :, 0].cpu().numpy()

    def _read_training(
        self, X: Any, y: np.ndarray, sample_weight: Any
    ) -> tuple[Cases, np.ndarray, np.ndarray]:
        """Check everything, and return the cases, targets and weights whose weight is not 0."""
        self._check_shared_parameters()
        check_count(self.kernel_size, "kernel_size", at_most=MAX_FRAMES)
        check_count(self.subsampling, "subsampling", at_most=2**20, or_=["auto"])
        check_choice(self.pooling, "pooling", POOLINGS)
        check_choice(self.augment, "augment", ["auto", True, False])
        cases = read_series(self, X, reset=not self._warm)
        check_consistent_length(cases.lengths, y)
        weight = read_weights(sample_weight, len(cases))
        weight = np.ones(len(cases)) if weight is None else weight
        if not weight.all():
            kept = np.flatnonzero(weight)
            cases = replace(
                cases, data=[cases[i] for i in map(int, kept)], lengths=cases.lengths[kept]
            )
            y, weight = y[kept], weight[kept]
        return cases, y, weight

    def _fit(
        self, cases: Cases, y: np.ndarray, weight: np.ndarray, n_outputs: int, new_head: bool
    ) -> None:
        """Train on class indices or on standardised 2D targets."""
        shape = {name: np.asarray(getattr(self, name)).item() for name in _SHAPE_PARAMETERS}
        if self._warm:
            self._check_same_network(shape)
        else:
            auto = isinstance(self.subsampling, str)
            self.subsampling_ = auto_subsampling(cases.lengths) if auto else int(self.subsampling)
            self._scaling_ = measure_scaling(cases)
        self._check_frames(cases)
        weight = (weight / weight.mean()).astype(np.float32)
        data = SeriesData(cases, self._scaling_, y, weight)
        seen = survey(data, y)
        shape |= {"n_channels": cases.n_channels, "n_outputs": n_outputs}
        self._network_ = shape | {"subsampling": self.subsampling_}
        augmentation = Augmentation(cases.n_channels, N_LEVELS, seen["ordered"])
        augmentation.levels.copy_(torch.from_numpy(seen["levels"]))
        if self.augment == "auto":
            augmentation.limit = strongest_safe(augmentation, data, y)
            augmentation.strength.clamp_(max=augmentation.limit)
        else:
            augmentation.strength.fill_(1)
        distortion = augmentation if self.augment else None, self.augment == "auto"
        task = Classification(*distortion, n_outputs) if y.ndim == 1 else Regression(*distortion)

        def prepare(module: Any) -> None:
            if not hasattr(self, "module_"):
                module.step_scale.copy_(torch.from_numpy(seen["step_scale"]))
            elif new_head:
                module.head = build_seeded(self._build_module, 0).head

        batch_size, n_steps = self._budget(cases)
        self._train(
            task,
            Items(data, y if y.ndim == 1 else target_bins(y, cases.lengths), cases.lengths),
            auto_steps=n_steps,
            averaging=0.1,
            batch_size=batch_size,
            prepare=prepare,
        )

    def _budget(self, cases: Cases) -> tuple[int, int]:
        """Return the batch size, and the steps of ``max_epochs="auto"``."""
        n = len(cases)
        if isinstance(self.batch_size, str):
            wanted = 16 if n < 1000 else 32 if n < 20_000 else 128
            batch_size = int(np.clip(2**21 // (cases.lengths.max() * cases.n_channels), 4, wanted))
        else:
            batch_size = self.batch_size
        n_batches = -(-n // batch_size)
        return batch_size, int(np.clip(_AUTO_STEPS, 5 * n_batches, 500 * n_batches))

    def _build_module(self) -> SeriesNetwork:
        return SeriesNetwork(**self._network_)

    def _check_same_network(self, shape: dict[str, Any]) -> None:
        if self.subsampling != "auto":
            shape = shape | {"subsampling": self.subsampling}
        if changed := [name for name in shape if shape[name] != self._network_[name]]:
            raise ValueError(
                f"warm_start keeps the fitted network, so {', '.join(changed)} cannot change."
            )

    def _check_frames(self, cases: Cases) -> None:
        longest = cases.lengths.argmax()
        if cases.lengths[longest] > MAX_FRAMES * self.subsampling_:
            raise ValueError(
                f"Case {longest} has {cases.lengths[longest]:,} time points, which at subsampling="
                f"{self.subsampling_} is more than the {MAX_FRAMES:,} frames that attention takes. "
                "Fit with a larger subsampling, or cut the case into windows."
            )

    def _read_fitted(self, X: Any) -> Cases:
        check_is_fitted(self)
        cases = read_series(self, X, reset=False)
        self._check_frames(cases)
        return cases

    def _apply(self, method: str, cases: Cases, *, double: bool = False) -> np.ndarray:
        """Return what the network's `method` gives for each case."""
        module, device = self._predictor()
        double = double and device.type != "mps"
        run = getattr(deepcopy(module).double() if double else module, method)
        data = SeriesData(cases, self._scaling_, dtype=np.float64 if double else np.float32)
        # In frames: attention grows as their square, and the front end as the samples.
        frames = -(-cases.lengths // self.subsampling_)
        cost = frames * (1 + frames // 256) + cases.lengths * cases.n_channels // 512
        groups = list(budget_batches(cost, 2**11 if device.type == "cpu" else 2**16))
        with predicting(device):
            results = torch.cat([run(**to_tensors(data.batch(g).inputs, device)) for g in groups])
        return results.cpu().numpy()[np.argsort(np.concatenate(groups))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
