"""The shared parameters, training call and saved state of the neural estimators."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._base import Estimator, check_choice, check_count
from ._batches import Batches, TrainingData, split_validation
from ._callbacks import Bar, Checkpoint, Progress, shows_progress
from ._net import ClassifierNet, Net, Plan, plain_history
from ._runtime import build_seeded, choose_device, trains_in_bfloat16

MAX_D_MODEL = 4096
MAX_LAYERS = 128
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
        data: TrainingData,
        *,
        auto_steps: int,
        averaging: float,
        last_lr: float = 0.0,
        strata: np.ndarray | None = None,
        batch_size: int,
        prepare: Callable[[Any], None] | None = None,
    ) -> None:
        """Fit `module_` to `data`, and extend `history_`.

        ``max_epochs="auto"`` runs about `auto_steps` steps, in whole epochs. `averaging` is the
        span of the running mean of the weights, as a share of the run, and `last_lr` the share
        of the learning rate that is left at its end. Batches and validation items span the
        `strata`. `prepare` may change the module before it trains.
        """
        device = choose_device(self.device)
        checkpoint = self._find_checkpoint(data)
        saved = checkpoint.load() if checkpoint else None
        seed = saved["seed"] if saved else int(check_random_state(self.random_state).randint(2**31))
        train, valid = self._split(data, strata, seed, int(batch_size), device)
        n_epochs = max(1, round(auto_steps / len(train)))
        n_epochs = n_epochs if isinstance(self.max_epochs, str) else int(self.max_epochs)
        stops = self._stops_early and valid is not None
        plan = Plan(
            seed=seed,
            weight_decay=float(self.weight_decay),
            bfloat16=trains_in_bfloat16(self.precision, device),
            last_lr=last_lr,
            averaging=averaging,
            patience=max(5, n_epochs // 4) if stops else None,
        )
        bar = Bar(
            desc=type(self).__name__,
            total=n_epochs * len(train),
            initial=len(saved["history"]) * len(train) if saved else 0,
            unit="step",
            leave=self.verbose != "auto",
            disable=not shows_progress(self.verbose),
        )
        callbacks = [*(self.callbacks or []), Progress(bar), *filter(None, [checkpoint])]
        no_autocast = torch.autocast(device.type, enabled=False)  # whatever the caller has on
        with bar, torch.inference_mode(False), torch.enable_grad(), no_autocast:
            warm = hasattr(self, "module_")
            module = deepcopy(self.module_) if warm else build_seeded(self._build_module, seed)
            if prepare:
                prepare(module)
            settings = {"lr": float(self.lr), "max_epochs": n_epochs, "device": device}
            kind = ClassifierNet if is_classifier(self) else Net
            net = kind(module, plan, callbacks=callbacks, **settings).prepare(train, valid)
            if saved:
                net.restore(saved)
            self.module_: nn.Module = net.run()
        earlier = getattr(self, "history_", [])
        self.history_: list[dict[str, Any]] = earlier + [
            {**row, "epoch": len(earlier) + row["epoch"]} for row in plain_history(net.history)
        ]

    def _split(
        self,
        data: TrainingData,
        strata: np.ndarray | None,
        seed: int,
        batch_size: int,
        device: torch.device,
    ) -> tuple[Batches, Batches | None]:
        """Hold out validation items if early stopping or one of the callbacks needs them."""
        train, valid = np.arange(len(data.lengths)), np.arange(0)
        strata = np.zeros(len(train)) if strata is None else strata
        if self._stops_early or any(map(_needs_validation, self.callbacks or [])):
            rng = np.random.default_rng(seed)
            train, valid = split_validation(strata, self.validation_fraction, rng)
        held_out = Batches(data, valid, strata, batch_size, device) if len(valid) else None
        return Batches(data, train, strata, batch_size, device), held_out

    def _find_checkpoint(self, data: TrainingData) -> Checkpoint | None:
        """Name the file after the fit, so that folds and candidates can share a folder."""
        if self.checkpoint is None:
            return None
        settings = {
            k: v for k, v in self.get_params(False).items() if k not in _NOT_PART_OF_THE_FIT
        }
        start = self.__getstate__().get("module_")
        key = joblib.hash([repr(type(self)), settings, data, start])
        return Checkpoint(Path(self.checkpoint) / f"{key}.pt")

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
        if "module_" in state:
            weights = self.module_.state_dict().items()
            state["module_"] = {name: tensor.cpu().numpy() for name, tensor in weights}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "module_" in state:
            weights = state["module_"].items()
            self.module_ = build_seeded(self._build_module, 0).eval()
            self.module_.load_state_dict({k: torch.from_numpy(np.array(v)) for k, v in weights})


def _needs_validation(callback: Any) -> bool:
    callback = callback[1] if isinstance(callback, tuple | list) else callback
    watches = str(getattr(callback, "monitor", "")).startswith("valid")
    return watches or getattr(callback, "on_train", True) is False
