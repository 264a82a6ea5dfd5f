"""The skorch net that trains every neural estimator."""

import math
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer, LRScheduler
from skorch.history import History
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from ..nn.dropout import set_generator
from ._batches import Batches

_MAX_GRADIENT_NORM = 1.0
_WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Plan:
    """How one fit is run."""

    seed: int
    weight_decay: float
    bfloat16: bool
    last_lr: float  # the share of the peak learning rate that the cycle ends on
    averaging: float  # the share of all steps that the running mean of the weights spans; 0: none
    patience: int | None  # epochs without a better validation loss; None: no early stopping


def one_cycle(progress: float, last: float) -> float:
    """Return the share of the peak learning rate: a linear rise, then half a cosine to `last`."""
    if progress < _WARM_UP_SHARE:
        return progress / _WARM_UP_SHARE
    fall = (1 + math.cos(math.pi * (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2
    return last + (1 - last) * fall


class Net(NeuralNet):
    """Trains a module whose ``loss(**batch)`` gives (mean loss, total weight[, predictions]).

    Each epoch's randomness follows from the seed and the epoch's number, and the learning rate
    from the step's, so `snapshot` is all that a resumed fit needs.
    """

    def __init__(self, module: nn.Module, plan: Plan, **settings: Any) -> None:
        super().__init__(module, nn.Identity, predict_nonlinearity=None, verbose=0, **settings)
        self.plan = plan

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [("epoch_timer", EpochTimer())]

    def initialize_optimizer(self, triggered_directly: None = None) -> "Net":
        parameters = list(self.module_.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        fused = self.device.type in ("cpu", "cuda")
        self.optimizer_ = torch.optim.AdamW(
            groups, self.lr, betas=(0.9, 0.98), weight_decay=self.plan.weight_decay, fused=fused
        )
        return self

    def prepare(self, train: Batches, valid: Batches | None) -> "Net":
        """Set up everything that `run` changes."""
        self.initialize()
        self._train, self._valid = train, valid
        self._live = [t for t in self.module_.state_dict().values() if t.is_floating_point()]
        self._mean = [t.clone() for t in self._live] if self.plan.averaging else []
        self._best: dict[str, Tensor] = {}
        self._lowest: dict[str, float] = {}
        self._step = 0
        self._scheduled = not any(isinstance(c, LRScheduler) for _, c in self.callbacks_)
        return self

    def run(self) -> nn.Module:
        """Train to the end, and return the module with its best or averaged weights.

        This stands in for ``partial_fit``, which would swallow Ctrl-C.
        """
        self.notify("on_train_begin", X=self._train, y=None)
        try:
            while len(self.history) < self.max_epochs and not self._out_of_patience():
                self._run_epoch()
        except KeyboardInterrupt:
            stoppers = (c for _, c in self.callbacks_ if isinstance(c, EarlyStopping))
            if not any(stopper.misses_ >= stopper.patience for stopper in stoppers):
                raise
        if self._best:
            self.module_.load_state_dict(self._best)
        else:
            self._swap_mean()
        self.notify("on_train_end", X=self._train, y=None)
        set_generator(self.module_, None)
        self.module_.zero_grad()
        if not all(t.isfinite().all() for t in self._live):
            raise _diverged("a weight")
        return self.module_.eval()

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        n_steps = self.max_epochs * len(self._train)
        if self._scheduled:
            for group in self.optimizer_.param_groups:
                group["lr"] = self.lr * one_cycle((self._step + 0.5) / n_steps, self.plan.last_lr)
        self._gradient.zero_()
        # Inside another autocast block, the cache would serve the first step's weights forever.
        cast = self.device.type, torch.bfloat16, self.plan.bfloat16
        with torch.autocast(*cast, cache_enabled=False):
            step = self._evaluate(batch)
        step["loss"].backward()
        self._gradient /= (self._gradient.norm() / _MAX_GRADIENT_NORM).clamp(min=1)
        named = TeeGenerator(self.module_.named_parameters())
        self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)
        self.optimizer_.step()
        self._step += 1
        # Early on the mean spans less, so that it does not hold on to the initial weights.
        span = max(1, min(self.plan.averaging * n_steps, self._step / 3))
        interval = 4 if span >= 8 else 1  # neighbouring steps are too alike to be worth the time
        if self._mean and self._step % interval == 0:
            torch._foreach_lerp_(self._mean, self._live, interval / span)
        return step

    @torch.no_grad()
    def validation_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        return self._evaluate(batch)

    def run_single_epoch(
        self, iterator: Iterable[Any], training: bool, prefix: str, step_fn: Any, **fit_params: Any
    ) -> None:
        self.module_.train(training)
        total = total_weight = 0.0
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            loss, weight = step["loss"].item(), float(step.pop("weight"))
            if not math.isfinite(loss):
                raise _diverged(f"the loss in epoch {len(self.history)}")
            self.history.record_batch(f"{prefix}_loss", loss)
            self.history.record_batch(f"{prefix}_batch_size", weight)
            self.notify("on_batch_end", batch=batch, training=training, **step)
            total, total_weight = total + loss * weight, total_weight + weight
        name = f"{prefix}_loss"
        loss = total / total_weight if total_weight else 0.0
        self._lowest[name] = min(self._lowest.get(name, math.inf), loss)
        self.history.record(name, loss)
        self.history.record(f"{name}_best", loss == self._lowest[name])

    def snapshot(self) -> dict[str, Any]:
        """Return the state of the fit at the end of an epoch."""
        return {
            "module": self.module_.state_dict(),
            "optimizer": self.optimizer_.state_dict(),
            "mean": self._mean,
            "best": self._best,
            "lowest": self._lowest,
            "history": plain_history(self.history),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Take up the fit where `snapshot` left it."""
        self.module_.load_state_dict(snapshot["module"])
        self.optimizer_.load_state_dict(snapshot["optimizer"])
        self._mean = [t.to(self.device) for t in snapshot["mean"]]
        self._best, self._lowest = snapshot["best"], snapshot["lowest"]
        self.history = History({**row, "batches": []} for row in snapshot["history"])
        self._step = len(self.history) * len(self._train)

    def _run_epoch(self) -> None:
        rng = np.random.default_rng([self.plan.seed, len(self.history)])
        self._train.shuffle(rng)
        generator = torch.Generator(self.device)
        set_generator(self.module_, generator.manual_seed(int(rng.integers(2**63))))
        datasets = {"dataset_train": self._train, "dataset_valid": self._valid}
        self.notify("on_epoch_begin", **datasets)
        self._gradient = _share_gradient(self.module_)  # now, as a callback may freeze layers
        self.run_single_epoch(self._train, True, "train", self.train_step)
        self.history.record("lr", self.optimizer_.param_groups[0]["lr"])
        if self._valid is not None:
            self._swap_mean()  # the averaged weights are the ones that will predict
            self.run_single_epoch(self._valid, False, "valid", self.validation_step)
            if self.plan.patience is not None and self.history[-1, "valid_loss_best"]:
                self._best = deepcopy(self.module_.state_dict())
            self._swap_mean()
        self.notify("on_epoch_end", **datasets)

    def _evaluate(self, batch: Any) -> dict[str, Any]:
        loss, weight, *predictions = self.module_.loss(**batch[0])
        y_pred = predictions[0].detach().float() if predictions else None
        return {"loss": loss, "weight": weight, "y_pred": y_pred}

    def _swap_mean(self) -> None:
        for live, mean in zip(self._live, self._mean, strict=False):
            held = live.clone()
            live.copy_(mean)
            mean.copy_(held)

    def _out_of_patience(self) -> bool:
        if self.plan.patience is None or len(self.history) == 0:
            return False
        return not any(self.history[-self.plan.patience :, "valid_loss_best"])


class ClassifierNet(ClassifierMixin, Net):
    """Lets skorch's scoring callbacks read the outputs as logits of the classes 0, 1, ..."""

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.module_.head.out_features)

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(super().predict_proba(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


def _share_gradient(module: nn.Module) -> Tensor:
    """Make the gradients views of one vector, which one operation clears or clips."""
    module.zero_grad()
    trained = [p for p in module.parameters() if p.requires_grad]
    sizes = [p.numel() for p in trained]
    gradient = trained[0].new_zeros(sum(sizes))
    for parameter, part in zip(trained, gradient.split(sizes), strict=True):
        parameter.grad = part.view_as(parameter)
    return gradient


def plain_history(history: History) -> list[dict[str, Any]]:
    """Return one dict of plain Python values an epoch."""
    return [
        {name: np.asarray(value).tolist() for name, value in row.items() if name != "batches"}
        for row in history
    ]


def _diverged(what: str) -> ValueError:
    return ValueError(f"Training diverged: {what} is NaN or infinite. Try a lower lr.")
