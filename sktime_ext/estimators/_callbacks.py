"""The skorch callbacks behind ``verbose`` and ``checkpoint``."""

import sys
import time
import uuid
from pathlib import Path
from typing import Any

import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from .._saved import FORMAT_VERSION, check_format
from ._net import Net

_SAVING_SHARE = 0.05


def shows_progress(verbose: bool | int | str) -> bool:
    """Resolve the ``verbose`` parameter: "auto" is true on a terminal and in a notebook."""
    if verbose == "auto":
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return bool(verbose)


class Bar(tqdm):
    """A progress bar that leaves no watcher thread behind in the process."""

    monitor_interval = 0


class Progress(Callback):
    """One bar for the whole fit, with the last epoch's losses."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_batch_end(self, net: Net, training: bool = False, **kwargs: Any) -> None:
        self.bar.update(int(training))

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        losses = {name: value for name, value in net.history[-1].items() if name.endswith("_loss")}
        self.bar.set_postfix(losses, refresh=False)


class Checkpoint(Callback):
    """Saves the fit to one file after epochs, as often as costs little of the time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._due = 0.0

    def load(self) -> dict[str, Any] | None:
        """Return what an earlier run of this fit saved, if any did."""
        if not self.path.exists():
            return None
        saved = torch.load(self.path, map_location="cpu", weights_only=True)
        check_format(saved["format"], "checkpoint")
        return saved

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        start = time.monotonic()
        if start < self._due and len(net.history) < net.max_epochs:
            return
        # Renaming is atomic, so a kill during the write leaves the last checkpoint whole.
        partial = self.path.with_suffix(f".{uuid.uuid4().hex}.partial")
        torch.save({"format": FORMAT_VERSION, "seed": net.plan.seed, **net.snapshot()}, partial)
        partial.replace(self.path)
        self._due = start + (time.monotonic() - start) / _SAVING_SHARE
