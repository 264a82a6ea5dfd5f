"""The training of the forecaster's network: its batches, its loss and its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._inputs.panels.history import Cells, History
from ..._numerics.blocks import BLOCK_ROWS, LARGE_BLOCK
from ..._numerics.forecast.quantiles import LEVEL_WEIGHTS, LEVELS, fit_calibration
from ..._training.batches import Items
from ..._training.devices import build_seeded
from ..._training.fit import Settings, fit_module
from ..._training.task import Batch, Task
from ...nn.forecast import ForecastNetwork
from .forecast_network import (
    Corrector,
    apply_scalings,
    fit_scalings,
    member_quantiles,
)
from .forecast_reader import Inputs, Reader, Rows
from .forecast_windows import draw_windows, time_folds

_NETWORK = {"width": 48, "n_members": 4, "dropout": 0.5}
_LR, _WEIGHT_DECAY = 5e-3, 1.5
_WINDOW_STEPS, _BATCH_ROWS = 8, 1024
# More inputs take more updates, up to a bound on the time. Few windows take fewer.
_UPDATES_PER_FEATURE, _MOST_UPDATES, _MOST_EPOCHS = 10, 900, 10
_WINDOWS_PER_UPDATE = 64  # so a member sees each about twice
_MOST_VALUES = 24 * LARGE_BLOCK  # in the features of all rows
_ZERO_DROP = 0.6  # in spreads
_MOST_ERROR = 1e4  # in units, of a series that had barely moved


@dataclass(frozen=True)
class Windows:
    """The training data. A window is some of the steps after one origin."""

    inputs: Inputs
    targets: np.ndarray  # (n_rows,)
    weights: np.ndarray  # (n_members, n_rows): 0 where a member must not learn
    orders: np.ndarray  # (n_members, n_windows), so that each member has batches of its own

    def __len__(self) -> int:
        return self.orders.shape[1]

    def batch(self, indices: np.ndarray) -> Batch:
        """Return these windows of each member."""
        n_steps = len(self.targets) // len(self)
        rows = self.orders[:, indices, None] * n_steps + np.arange(n_steps)
        weights = self.weights[np.arange(len(rows))[:, None, None], rows]
        targets = {"y": self.targets[rows], "weights": weights}
        inputs = {
            "origins": self.inputs.origins.take(self.inputs.origin_of[rows[..., 0]], axis=0),
            "steps": self.inputs.steps.take(rows, axis=0),
            "candidates": self.inputs.candidates.take(rows, axis=0),
            "spreads": self.inputs.spreads[rows],
        }
        return Batch(inputs, targets, len(indices))


class PinballTask(Task):
    """The pinball loss of all quantiles."""

    levels: Tensor
    shares: Tensor
    scores_by_loss = True

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("levels", torch.from_numpy(LEVELS).float())
        self.register_buffer("shares", torch.from_numpy(LEVEL_WEIGHTS).float())

    def forward(self, outputs: Tensor, targets: dict[str, Any], module: nn.Module) -> Tensor:
        errors = targets["y"][..., None] - outputs.float()
        slopes = (self.levels - (errors.detach() < 0).float()) * self.shares
        return ((errors * slopes).sum(dim=-1) * targets["weights"]).mean()


def fit_corrector(
    reader: Reader,
    histories: Sequence[History],
    numbers: np.ndarray,
    max_iter: int | None,
    seed: int,
    **settings: Any,
) -> Corrector | None:
    """Train the network on windows of the histories, if they have any that vary."""
    rng, n_steps = np.random.default_rng(seed), min(_WINDOW_STEPS, reader.horizon)
    cells, n_members = Cells.of(histories), int(_NETWORK["n_members"])
    # One row shows how many features there will be.
    first = np.isnan(histories[0].y).argmin(keepdims=True)
    probe = Rows(np.zeros(1, int), first, np.array([histories[0].stop]), cells.covariates[:1])
    n_features = reader.read(histories[:1], numbers[:1], probe).steps.shape[1]
    n_updates = max_iter or min(_UPDATES_PER_FEATURE * n_features, _MOST_UPDATES)
    n_windows = min(n_updates * _WINDOWS_PER_UPDATE, _MOST_VALUES // (n_steps * n_features))
    drawn = draw_windows(histories, cells, reader, n_steps, n_windows, rng)
    if len(targets := drawn.targets) == 0:
        return None
    series, y = cells.series[targets], cells.y[targets]
    inputs = reader.read(drawn.histories, numbers[drawn.sources], drawn.rows)
    is_usable = ~np.isnan(y) & (inputs.units > 0)
    if not is_usable.any():
        return None
    errors = np.where(is_usable, inputs.in_units(y), 0).clip(-_MOST_ERROR, _MOST_ERROR)
    floors = inputs.in_units(np.where(cells.is_signed[series], -np.inf, 0))
    # Zeros are put below the floor, so that a quantile among them is cut off at exactly zero.
    lowered = errors - _ZERO_DROP * inputs.spreads * (errors == floors)
    folds = time_folds(cells, targets, reader.horizon)
    is_held = is_usable & (folds == np.arange(n_members)[:, None])
    scalings = fit_scalings(inputs)
    apply_scalings(scalings, inputs)

    n_windows = len(y) // n_steps
    orders = np.array([rng.permutation(n_windows) for _ in range(n_members)])
    windows = Windows(
        inputs, lowered.astype(np.float32), (is_usable & ~is_held).astype(np.float32), orders
    )
    batch_size = min(_BATCH_ROWS // n_steps, 1 + n_windows // 10)
    n_updates = max_iter or min(n_updates, _MOST_EPOCHS * n_windows // batch_size)
    arguments = _NETWORK | {
        "n_origin_features": inputs.origins.shape[1],
        "n_step_features": n_features,
        "n_candidates": inputs.candidates.shape[1],
        "n_quantiles": len(LEVELS),
    }
    network = (
        fit_module(
            lambda seed: build_seeded(lambda: ForecastNetwork(**arguments), seed),  # type: ignore[arg-type]
            PinballTask(),
            Items(windows),
            None,
            Settings(
                _LR,
                batch_size,
                weight_decay=_WEIGHT_DECAY,
                auto_steps=n_updates,
                precision="float32",
                random_state=seed,
                **settings,
            ),
        )
        .module.cpu()
        .double()
    )

    is_real = drawn.rows.series < len(histories)
    held = rng.permutation(np.flatnonzero(is_held.any(axis=0) & is_real))[: 4 * BLOCK_ROWS]
    learned = member_quantiles(network, n_members, inputs, held)
    learned = learned[is_held[:, held].argmax(axis=0), np.arange(len(held))]
    n_times = len(np.unique(targets[held]))
    calibration = fit_calibration(
        learned, inputs.spreads[held], errors[held], floors[held], n_times, reader.horizon
    )
    return Corrector(network, arguments, scalings, calibration)
