"""The file behind the ``checkpoint`` parameter, from which a fit resumes."""

import time
import uuid
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.history import History

from .._saved import FORMAT_VERSION, check_format
from .net import Net, plain_history

_SAVING_SHARE = 0.05  # the most of the training time that saving may take


def load_checkpoint(path: Path, device: torch.device) -> dict[str, Any] | None:
    """Return what an earlier run of this fit saved, if any did."""
    if not path.exists():
        return None
    try:
        saved = torch.load(path, map_location=device, weights_only=True)
    except Exception as error:  # torch's reader raises many kinds, some without a message
        raise ValueError(
            f"The checkpoint {path} is damaged ({error!r}). Delete it to train afresh."
        ) from error
    check_format(saved["format"], "checkpoint")
    return saved


class Resumable(Callback):
    """Restores the fit from `saved`, and saves it to `path` after epochs and at the end.

    It comes after all other callbacks, whose state it includes. By skorch's convention that is
    their attributes that end in an underscore.
    """

    def __init__(self, path: Path, saved: dict[str, Any] | None) -> None:
        self.path, self.saved = path, saved
        self._next_save = 0.0
        self._has_warned = False

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        if self.saved is not None:
            _restore(net, self.saved)
            self.saved = None

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        start = time.monotonic()
        if start >= self._next_save and not net.stopped:
            self._save(net, _training_state(net))
            self._next_save = start + (time.monotonic() - start) / _SAVING_SHARE

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self._save(net, {"finished": True})
        for partial in self.path.parent.glob(f"{self.path.stem}.*.partial"):  # of killed runs
            with suppress(OSError):
                partial.unlink()

    def _save(self, net: Net, state: dict[str, Any]) -> None:
        state = state | {
            "format": FORMAT_VERSION,
            "seed": net.seed,
            "module": net.module_.state_dict(),
            "history": plain_history(net.history),
        }
        # Renaming is atomic, so a kill during the write leaves the last checkpoint whole.
        partial = self.path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            torch.save(state, partial)
            partial.replace(self.path)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
            if not self._has_warned:
                message = f"Could not write the checkpoint {self.path}: {error}. Training goes on."
                warnings.warn(message, stacklevel=2)
            self._has_warned = True
        finally:
            with suppress(OSError):
                partial.unlink()


def _training_state(net: Net) -> dict[str, Any]:
    """Return all that the next epoch depends on, besides the weights and the history."""
    return {
        "finished": False,
        "task": net.criterion_.state_dict(),
        "optimizer": _storable(net.optimizer_.state_dict()),
        "trainable": [parameter.requires_grad for parameter in net.module_.parameters()],
        "callbacks": {name: _callback_state(callback) for name, callback in net.callbacks_},
    }


def _restore(net: Net, saved: dict[str, Any]) -> None:
    net.module_.load_state_dict(saved["module"])
    net.criterion_.load_state_dict(saved["task"])
    net.optimizer_.load_state_dict(saved["optimizer"])
    for parameter, trainable in zip(net.module_.parameters(), saved["trainable"], strict=True):
        parameter.requires_grad_(trainable)
    net.history = History({**row, "batches": [{}]} for row in saved["history"])
    for name, callback in net.callbacks_:
        for attribute, value in saved["callbacks"].get(name, {}).items():
            present: Any = getattr(callback, attribute, None)
            if hasattr(present, "load_state_dict"):
                present.load_state_dict(value)
            else:
                setattr(callback, attribute, value)


def _callback_state(callback: Callback) -> dict[str, Any]:
    """Return its state, without such objects as it makes again at the start of every fit."""
    state = {}
    for name, value in vars(callback).items():
        if name.endswith("_") and not isinstance(value, type):
            with suppress(TypeError):
                state[name] = _storable(getattr(value, "state_dict", lambda v=value: v)())
    return state


def _storable(value: Any) -> Any:
    """Return `value` in types that ``weights_only`` loads, or raise a TypeError."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str | torch.Tensor):
        return value
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_storable, value))
    raise TypeError(f"A checkpoint cannot hold a {type(value).__name__}.")
