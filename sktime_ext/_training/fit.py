"""One training run, put together from its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import torch
from skorch.callbacks import Callback, GradientNormClipping, LRScheduler, PrintLog
from torch import nn
from tqdm.auto import tqdm

from .._base import draw_seed
from .._progress import progress_bar, shows_progress
from . import callbacks as users
from .averaging import WeightAveraging
from .batches import Batches, Items
from .checkpoint import Resumable, load_checkpoint
from .devices import choose_device, learning, trains_in_bfloat16
from .net import ClassifierNet, Net, RegressorNet, plain_history
from .schedule import ClipGradient, OneCycle
from .sharing import ShareCores
from .stopping import EpochScore, KeepBestEpoch, validation_loss
from .task import Task

_LEAST_PATIENCE = 5  # epochs; skorch's default


@dataclass(frozen=True)
class Settings:
    """How to train. Those down to `verbose` are the estimators' parameters of the same names."""

    lr: float
    batch_size: int
    max_epochs: int | str = "auto"
    weight_decay: float = 0.0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    callbacks: list[Any] | None = None
    checkpoint: str | PathLike[str] | None = None
    device: str | torch.device = "auto"
    precision: str = "auto"
    random_state: Any = None
    verbose: bool | int | str = "auto"
    name: str = ""  # the label of the progress bar
    auto_steps: int = 1000  # max_epochs="auto" runs about this many, in whole epochs
    averaging: float = 0.0  # the share of all steps that the running mean of the weights spans
    last_lr: float = 0.0  # the share of the peak learning rate that the cycle ends on
    # The share of the epochs that early stopping waits. The loss often stalls for a quarter of the
    # run, while the learning rate is high.
    patience: float = 0.25
    epoch_score: EpochScore = validation_loss  # what early stopping goes by
    identity: Any = None  # all but data and callbacks that sets this fit's checkpoint apart


class Trained(NamedTuple):
    """The result of a run."""

    module: nn.Module
    history: list[dict[str, Any]]


def fit_module(
    build: Callable[[int], nn.Module],
    task: Task,
    train: Items,
    valid: Items | None,
    settings: Settings,
    extra_parts: Sequence[Callback] = (),
) -> Trained:
    """Train the module that ``build(seed)`` returns.

    Without `valid`, some of `train` is held out if early stopping or a callback needs that.
    """
    device = choose_device(settings.device)
    path = _checkpoint_path(train, valid, settings)
    saved = load_checkpoint(path, device) if path else None
    seed = saved["seed"] if saved else draw_seed(settings.random_state)
    if valid is None and (settings.early_stopping or users.need_validation(settings.callbacks)):
        train, valid = train.split(settings.validation_fraction, np.random.default_rng(seed))
    training = Batches(train, settings.batch_size, task, device)
    validation = Batches(valid, settings.batch_size, task, device) if valid else None
    if isinstance(settings.max_epochs, str):
        n_epochs = max(1, round(settings.auto_steps / training.n_batches))
    else:
        n_epochs = int(settings.max_epochs)

    with learning(device):
        module = build(seed)
        if saved and saved["finished"]:
            module.load_state_dict(saved["module"])
            return Trained(module.to(device).eval(), saved["history"])
        n_steps = n_epochs * training.n_batches
        with (
            progress_bar(settings.verbose, settings.name, n_steps, "step") as bar,
            ShareCores() as sharing,
        ):
            net = (ClassifierNet if task.n_classes else RegressorNet)(
                module,
                task,
                seed=seed,
                weight_decay=float(settings.weight_decay),
                bfloat16=trains_in_bfloat16(settings.precision, device),
                parts=[*_built_in_parts(settings, n_epochs, valid is not None), *extra_parts],
                callbacks=list(settings.callbacks or []),
                late_parts=[sharing, _Progress(bar), *([Resumable(path, saved)] if path else [])],
                lr=float(settings.lr),
                max_epochs=n_epochs,
                batch_size=settings.batch_size,
                device=device,
                # skorch's callbacks print only through a verbose net.
                verbose=shows_progress(settings.verbose) or users.has(settings.callbacks, PrintLog),
            )
            return Trained(net.train(training, validation), plain_history(net.history))


def _built_in_parts(settings: Settings, n_epochs: int, validates: bool) -> list[Callback]:
    """Return the parts that the settings ask for, and that no callback of the user replaces."""
    parts: list[Callback] = []
    if not users.has(settings.callbacks, LRScheduler):
        parts.append(OneCycle(settings.last_lr))
    if not users.has(settings.callbacks, GradientNormClipping):
        parts.append(ClipGradient())
    if settings.averaging:
        parts.append(WeightAveraging(settings.averaging))
    if settings.early_stopping and validates:
        patience = max(_LEAST_PATIENCE, int(settings.patience * n_epochs))
        parts.append(KeepBestEpoch(patience, settings.epoch_score))
    return parts


def _checkpoint_path(train: Items, valid: Items | None, settings: Settings) -> Path | None:
    """Name the file after the fit, so that folds and candidates can share a folder."""
    if settings.checkpoint is None:
        return None
    key = joblib.hash([settings.identity, users.fingerprint(settings.callbacks), train, valid])
    return Path(settings.checkpoint) / f"{key}.pt"


class _Progress(Callback):
    """Moves one bar through the whole fit, and shows the last epoch's losses on it."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_batch_end(self, net: Net, **kwargs: Any) -> None:
        self.bar.update(net.step - self.bar.n)

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        losses = {name: value for name, value in net.history[-1].items() if name.endswith("_loss")}
        self.bar.set_postfix(losses, refresh=False)

    def __reduce__(self) -> Any:
        return Callback, ()  # a net that a callback pickles goes without the bar's open stream
