"""The forecaster's trained network, with the scaling of its inputs and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from ..._numerics.blocks import BLOCK_ROWS
from ..._numerics.forecast.quantiles import Calibration, at_levels
from ..._training.devices import build_seeded, predicting
from ..._training.weights import export_weights, import_weights
from ...nn.forecast import ForecastNetwork
from .forecast_reader import Inputs

_LEAST_DEVIATION = 0.3  # all features are about 1 in size, so one that varies less is not magnified
_UNFAMILIAR = 5.0  # deviations outside the range, in all, at which the trust is halved
_ROWS_AT_ONCE = 256  # whose hidden units stay in the cache


class Scaling(NamedTuple):
    """Bounds features to their range in training, and standardizes them."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    gain: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Scaling":
        """Measure the training rows."""
        sample = features[:: 1 + len(features) // (4 * BLOCK_ROWS) | 1].astype(np.float64)
        gain = 1 / np.maximum(sample.std(axis=0), _LEAST_DEVIATION)
        parts = features.min(axis=0), features.max(axis=0), sample.mean(axis=0), gain
        return cls(*(each.astype(np.float32) for each in parts))

    def familiarity(self, features: np.ndarray) -> np.ndarray:
        """Return 1 for a row within the range of training, and toward 0 for one far outside."""
        excess = (abs(features - features.clip(self.low, self.high)) * self.gain).sum(axis=1)
        return 1 / (1 + (excess / _UNFAMILIAR) ** 2)

    def apply(self, features: np.ndarray) -> None:
        """Scale features in place."""
        features.clip(self.low, self.high, out=features)
        features -= self.mean
        features *= self.gain


def fit_scalings(inputs: Inputs) -> list[Scaling]:
    """Return the scalings of the origins, the steps and the candidates, which are only bounded."""
    origins, steps, candidates = map(Scaling.of, (inputs.origins, inputs.steps, inputs.candidates))
    return [origins, steps, candidates._replace(mean=np.zeros(1, "f4"), gain=np.ones(1, "f4"))]


def apply_scalings(scalings: list[Scaling], inputs: Inputs) -> None:
    """Scale inputs in place."""
    for each, table in zip(
        scalings, (inputs.origins, inputs.steps, inputs.candidates), strict=True
    ):
        each.apply(table)


def member_quantiles(
    network: nn.Module, n_members: int, inputs: Inputs, rows: np.ndarray
) -> np.ndarray:
    """Return (n_members, n_rows, n_levels) from a network in float64 and scaled inputs."""
    parts = []
    with predicting(torch.device("cpu")):
        for some in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
            origins, origin_of = np.unique(inputs.origin_of[some], return_inverse=True)
            of_rows = (
                each[some, None] for each in (inputs.steps, inputs.candidates, inputs.spreads)
            )
            tensors = (
                torch.from_numpy(each).double() for each in (inputs.origins[origins], *of_rows)
            )
            shared = (each.expand(n_members, *each.shape) for each in tensors)
            parts.append(network(*shared, torch.from_numpy(origin_of))[:, :, 0].numpy())
    return np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class Corrector:
    """Turns the smoothers' forecasts into quantiles."""

    network: nn.Module  # on the CPU and in float64, so that a row's batch does not round it
    arguments: dict[str, Any]  # that build it
    scalings: list[Scaling]
    calibration: Calibration

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        """Return (n_rows, n_levels), in units from the bases. It scales the inputs in place."""
        familiarity = self.scalings[0].familiarity(inputs.origins)[inputs.origin_of]
        apply_scalings(self.scalings, inputs)
        rows, n_members = np.arange(len(inputs.steps)), self.arguments["n_members"]
        learned = member_quantiles(self.network, n_members, inputs, rows).mean(axis=0)
        return self.calibration.quantiles(learned, inputs.spreads, familiarity)

    def to_state(self) -> dict[str, Any]:
        """Return the corrector as arrays and plain values."""
        weights = {name: each.astype("f4") for name, each in export_weights(self.network).items()}
        scalings = [each._asdict() for each in self.scalings]
        calibration = self.calibration._asdict()
        return vars(self) | {"network": weights, "scalings": scalings, "calibration": calibration}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Return the corrector that `to_state` gave."""
        network = build_seeded(lambda: ForecastNetwork(**state["arguments"]), 0).double().eval()
        import_weights(network, state["network"])
        scalings = [Scaling(**each) for each in state["scalings"]]
        return cls(network, state["arguments"], scalings, Calibration(**state["calibration"]))


def forecast(
    corrector: Corrector | None, inputs: Inputs, floors: np.ndarray, levels: np.ndarray | None
) -> np.ndarray:
    """Return the quantiles at `levels`, or for None the mean, in the unit of y."""
    calibration = corrector.calibration if corrector else Calibration()
    quantiles = (
        corrector.quantiles(inputs)
        if corrector
        else calibration.quantiles(np.zeros(1), inputs.spreads)
    )
    if levels is None:
        errors = calibration.means(quantiles, inputs.in_units(floors))[:, None]
    else:
        errors = at_levels(quantiles, levels)
    return inputs.bases[:, None] + inputs.units[:, None] * errors
