"""The skorch net: one step, one pass over the data, and the end of the run."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin, RegressorMixin
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, EpochTimer
from torch import Tensor, nn

from ..nn.dropout import set_generator
from .batches import Batches
from .optimizer import AdamW
from .task import Batch, Task


class Net(NeuralNet):
    """Trains a module on a `Task`, which is its criterion.

    The schedule, clipping, averaging, stopping and checkpoint are callbacks: `parts` run before
    the user's, and `late_parts` after them. An epoch's randomness follows from the seed and its
    number, so a resumed fit needs no generator's state.
    """

    def __init__(
        self,
        module: nn.Module,
        task: Task,
        *,
        seed: int,
        weight_decay: float,
        bfloat16: bool,
        parts: list[Callback],
        late_parts: list[Callback],
        callbacks: list[Any],
        **settings: Any,
    ) -> None:
        all_callbacks = [*parts, *callbacks, *late_parts]
        super().__init__(
            module, task, callbacks=all_callbacks, predict_nonlinearity=None, **settings
        )
        self.seed, self.weight_decay, self.bfloat16 = seed, weight_decay, bfloat16
        self.watched = bool(callbacks)  # whether a user's callback may look at any step
        self.stopped = False  # a callback sets this to end the run after the present epoch
        self.step = self.n_steps = 0
        self.failed_saves: list[str] = []

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [("epoch_timer", EpochTimer())]

    def initialize_optimizer(self, triggered_directly: None = None) -> "Net":
        fused = self.device.type in ("cpu", "cuda")
        self.optimizer_ = AdamW(self.module_, self.lr, self.weight_decay, fused)
        return self

    def train(self, train: Batches, valid: Batches | None) -> nn.Module:
        """Run skorch's loop to the end, and return the module.

        This stands in for ``partial_fit``, which would swallow Ctrl-C.
        """
        self.initialize()
        self.n_steps = self.max_epochs * train.n_batches
        self.notify("on_train_begin", X=train, y=None)
        try:
            while len(self.history) < self.max_epochs and not self.stopped:
                self.step = len(self.history) * train.n_batches  # a callback may load a history
                self.fit_loop((train, valid), epochs=1)
        except KeyboardInterrupt:
            # skorch's EarlyStopping raises the same exception as Ctrl-C.
            stoppers = (c for _, c in self.callbacks_ if isinstance(c, EarlyStopping))
            if not any(stopper.misses_ >= stopper.patience for stopper in stoppers):
                raise
        self.notify("on_train_end", X=train, y=None)
        set_generator(self.module_, None)
        self.module_.zero_grad()
        if not all(tensor.isfinite().all() for tensor in self.module_.state_dict().values()):
            raise _diverged("a weight")
        return self.module_.eval()

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        return X

    def get_iterator(self, dataset: Batches, training: bool = False) -> Iterator[Batch]:
        if not training:
            return dataset.in_order()
        rng = np.random.default_rng([self.seed, len(self.history)])
        batches = dataset.shuffled(rng, (len(self.history) + 1) / self.max_epochs)
        generator = torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))
        set_generator(self.module_, generator)
        set_generator(self.criterion_, generator)
        return map(self.criterion_.augment, batches)

    def run_single_epoch(
        self, iterator: Iterable[Batch] | None, training: bool, prefix: str, step_fn: Any, **_: Any
    ) -> None:
        """Make one pass. Unlike skorch's, it reads the losses from the device once, at the end."""
        if iterator is None:
            return
        self.module_.train(training)
        self.criterion_.train(training)
        losses, sizes = [], []
        for batch in iterator:
            pair = batch, self.criterion_.truth(batch.targets) if self.watched else None
            self.notify("on_batch_begin", batch=pair, training=training)
            step = step_fn(batch)
            self.step += training
            losses.append(step["loss"].detach())
            sizes.append(batch.size)
            if self.watched:
                self.history.record_batch(f"{prefix}_loss", step["loss"].item())
                self.history.record_batch(f"{prefix}_batch_size", batch.size)
            self.notify("on_batch_end", batch=pair, training=training, **step)
        self._record_loss(f"{prefix}_loss", _weighted_mean(losses, sizes))
        if training:
            self.history.record("lr", self.optimizer_.param_groups[0]["lr"])

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        # Inside another autocast block, the cache would serve the first step's weights forever.
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            outputs = self.infer(batch.inputs)
        step = self._judge(outputs, batch)
        if step["loss"].requires_grad:  # a callback may have frozen every layer
            step["loss"].backward()
        return step

    @torch.no_grad()
    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        return self._judge(self.infer(batch.inputs), batch)

    def infer(self, x: dict[str, Any], **fit_params: Any) -> Any:
        return self.module_(**x)

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        return self.criterion_(y_pred, y_true, self.module_)

    def forward_iter(self, X: Any, training: bool = False, device: Any = "cpu") -> Iterator[Tensor]:
        """Yield the predictions that a scoring callback asks for, when it keeps no cache."""
        return (step["y_pred"].to(device) for _, step in self._evaluate(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return what the estimator's own `score` measures."""
        if not self.criterion_.scores_by_loss:
            return super().score(X, y, sample_weight)
        sizes, steps = zip(*self._evaluate(X), strict=True)
        return -_weighted_mean([step["loss"] for step in steps], list(sizes))

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().save_params(*args, **kwargs)
        except Exception as error:  # skorch's Checkpoint swallows it, and any warning raised here
            files = ", ".join(str(file) for key, file in kwargs.items() if key.startswith("f_"))
            self.failed_saves.append(f"A callback could not save to {files}: {error}")
            raise

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        super().notify(method_name, **cb_kwargs)
        while self.failed_saves:
            warnings.warn(self.failed_saves.pop(), stacklevel=2)

    def _judge(self, outputs: Any, batch: Batch) -> dict[str, Any]:
        """Return the loss, and the predictions if a callback could want them."""
        step = {"loss": self.get_loss(outputs, batch.targets), "y_pred": None}
        if self.watched:
            with torch.no_grad():
                step["y_pred"] = self.criterion_.predict(outputs, batch.targets).detach()
        return step

    def _evaluate(self, X: Batch | Batches) -> list[tuple[float, dict[str, Any]]]:
        """Return each batch's size and validation step, at any point of the training."""
        was_training = self.module_.training
        modules = nn.ModuleList([self.module_, self.criterion_]).eval()
        batches = [X] if isinstance(X, Batch) else X.in_order()
        steps = [(batch.size, self.validation_step(batch)) for batch in batches]
        modules.train(was_training)
        return steps

    def _record_loss(self, name: str, loss: float) -> None:
        if not math.isfinite(loss):
            raise _diverged(f"the loss in epoch {len(self.history)}")
        lowest = min((row[name] for row in self.history if name in row), default=math.inf)
        self.history.record(name, loss)
        self.history.record(f"{name}_best", loss < lowest)


class RegressorNet(Net, RegressorMixin):
    """Tells scoring callbacks that the predictions are numbers."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor"
        return tags


class ClassifierNet(Net, ClassifierMixin):
    """Tells scoring callbacks that the predictions are probabilities of the classes 0, 1, ..."""

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.criterion_.n_classes)

    def predict(self, X: Any) -> np.ndarray:
        return self.criterion_.decide(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        return tags


def plain_history(history: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return one dict of plain Python values per epoch."""
    return [
        {name: _plain(value) for name, value in row.items() if name != "batches"} for row in history
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _weighted_mean(losses: list[Tensor], sizes: list[float]) -> float:
    return float(np.dot(torch.stack(losses).tolist(), sizes) / sum(sizes)) if any(sizes) else 0.0


def _diverged(what: str) -> ValueError:
    return ValueError(f"Training diverged: {what} is NaN or infinite. Try a lower lr.")
