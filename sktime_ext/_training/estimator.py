"""The shared parameters, training call and saved state of the neural estimators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import Callback
from torch import nn

from .._base import Estimator, check_choice, check_count
from .batches import Items
from .callbacks import without_state
from .devices import build_seeded, choose_device, learning
from .fit import Settings, fit_module
from .task import Task
from .weights import export_weights, import_weights

MAX_D_MODEL = 4096
MAX_LAYERS = 128
# Callbacks enter a checkpoint's name through their fingerprint, as they may not pickle.
_NOT_PART_OF_THE_FIT = ("callbacks", "checkpoint", "device", "verbose")


class NeuralEstimator(Estimator, ABC):
    """A plain scikit-learn estimator that builds a private skorch net in `fit`.

    A subclass's `fit` runs inside ``self._fitting(resume=self._warm)``. It calls
    `_check_shared_parameters`, sets the plain fitted values that `_build_module` reads (unless
    it resumes), and calls `_train`. Its predictions use `_predictor`.
    """

    d_model: int
    n_layers: int
    n_heads: int
    dropout: float
    max_epochs: int | str
    batch_size: int | str
    lr: float
    weight_decay: float
    early_stopping: bool | str
    validation_fraction: float
    callbacks: list[Any] | None
    warm_start: bool
    checkpoint: str | PathLike[str] | None
    device: str | torch.device
    precision: str
    random_state: int | np.random.RandomState | None
    verbose: bool | int | str

    @abstractmethod
    def _build_module(self) -> nn.Module:
        """Return an untrained module, from fitted values alone: parameters may have changed."""

    @contextmanager
    def _fitting(self, *, resume: bool = False) -> Iterator[None]:
        # A fit prepares tensors on the CPU, which the caller's torch modes must not reach either.
        with super()._fitting(resume=resume), learning(torch.device("cpu")):
            yield

    @property
    def _warm(self) -> bool:
        """Whether `fit` goes on from the present weights."""
        return bool(self.warm_start) and hasattr(self, "module_")

    @property
    def _stops_early(self) -> bool:
        """`early_stopping`, with "auto" resolved."""
        return self.early_stopping != "auto" and bool(self.early_stopping)

    def _check_shared_parameters(self) -> None:
        check_count(self.d_model, "d_model", at_most=MAX_D_MODEL)
        check_count(self.n_layers, "n_layers", at_most=MAX_LAYERS)
        check_count(self.n_heads, "n_heads")
        if self.d_model % self.n_heads:
            raise ValueError(
                f"d_model must be a multiple of n_heads; got {self.d_model} and {self.n_heads}."
            )
        check_count(self.max_epochs, "max_epochs", or_=["auto"])
        check_count(self.batch_size, "batch_size", or_=["auto"])
        for name, most, ends in [
            ("dropout", 1, "left"),
            ("lr", np.inf, "neither"),
            ("weight_decay", np.inf, "left"),
            ("validation_fraction", 1, "neither"),
        ]:
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=most, include_boundaries=ends)
        check_choice(self.early_stopping, "early_stopping", ["auto", True, False])
        check_choice(self.warm_start, "warm_start", [True, False])
        check_choice(self.precision, "precision", ["auto", "float32", "bf16"])
        if isinstance(self.verbose, str):
            check_choice(self.verbose, "verbose", ["auto", True, False])
        choose_device(self.device)

    def _train(
        self,
        task: Task,
        train: Items,
        valid: Items | None = None,
        *,
        batch_size: int,
        lr_share: float = 1.0,
        prepare: Callable[[Any], None] | None = None,
        extra_parts: Sequence[Callback] = (),
        **schedule: Any,
    ) -> None:
        """Fit `module_`, and extend `history_`. `prepare` may change the module before it trains.

        `schedule` holds those fields of `Settings` that are no parameter of the estimator.
        """
        start = getattr(self, "module_", None)

        def build(seed: int) -> nn.Module:
            module = build_seeded(self._build_module, seed) if start is None else deepcopy(start)
            if prepare:
                prepare(module)
            return module.requires_grad_()  # a callback of an earlier fit may have frozen layers

        settings = Settings(
            lr=self.lr * lr_share,
            batch_size=int(batch_size),
            max_epochs=self.max_epochs,
            weight_decay=self.weight_decay,
            early_stopping=self._stops_early
            or (valid is not None and self.early_stopping == "auto"),
            validation_fraction=self.validation_fraction,
            callbacks=self.callbacks,
            checkpoint=self.checkpoint,
            device=self.device,
            precision=self.precision,
            random_state=self.random_state,
            verbose=self.verbose,
            name=type(self).__name__,
            identity=None if self.checkpoint is None else self._identity(),
            **schedule,
        )
        trained = fit_module(build, task, train, valid, settings, extra_parts)
        self.module_: nn.Module = trained.module
        earlier = getattr(self, "history_", [])
        self.history_: list[dict[str, Any]] = earlier + [
            {**row, "epoch": len(earlier) + row["epoch"]} for row in trained.history
        ]

    def _identity(self) -> list[Any]:
        """Return what sets this fit apart from others on the same data and callbacks."""
        parameters = self.get_params(deep=False)
        acting = {k: v for k, v in parameters.items() if k not in _NOT_PART_OF_THE_FIT}
        start = export_weights(self.module_) if hasattr(self, "module_") else None
        return [repr(type(self)), acting, start]

    def _predictor(self) -> tuple[Any, torch.device]:
        """Return the fitted module in evaluation mode, and the device that it is on."""
        check_is_fitted(self)
        device = choose_device(self.device, fall_back=True)
        present = next(self.module_.parameters()).device
        if present.type != device.type or device.index not in (None, present.index):
            with torch.inference_mode(False):
                self.module_.to(device)
        return self.module_.eval() if self.module_.training else self.module_, device

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["callbacks"] = without_state(self.callbacks)
        if "module_" in state:
            state["module_"] = export_weights(self.module_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "module_" in state:
            weights: Any = self.module_  # still arrays, and upgraded to this format
            self.module_ = build_seeded(self._build_module, 0).eval()
            import_weights(self.module_, weights)


def has_validation(X_val: Any, y_val: Any) -> bool:
    """Say whether `fit` got validation data, and refuse half of it."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together: pass both, or neither.")
    return X_val is not None
