"""Weighing the network against the quick model, on cases that neither was fitted to.

Their outputs are added: log-probabilities, logits or standardized targets. For classes the two
weights need not sum to 1, so they also calibrate the result.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from skorch.callbacks import Callback

from ..._inputs.series.cases import Series
from ..._numerics.models.stacking import stack_numbers
from ..._training.averaging import WeightAveraging
from ..._training.net import Net
from .inference import apply_network
from .scaling import Scaling

JOIN_AT = 0.5  # the share of the run after which the network is judged
WITHHELD_SHARE, MOST_WITHHELD = 0.25, 1000  # two weights need no more cases than that
_CASES_FOR_HALF_WEIGHT = 100  # accuracy is the same from 50 to 150
# The Gaussian prior of the two weights. Accuracy is the same for a network's weight from 0.25 to
# 0.4, and a deviation from 0.4 to 0.7.
_USUAL_WEIGHTS, _DEVIATION = np.array([0.4, 0.6]), 0.4


class Blend(NamedTuple):
    """The weights of the two models."""

    network: float = float(_USUAL_WEIGHTS[0])
    quick: float = float(_USUAL_WEIGHTS[1])
    # The share of the network's weight that goes to the quick model beyond the training range.
    gives_way: float = 1.0
    is_tempered: bool = False  # whether the network's logits go through `temper`

    def join(self, network: np.ndarray, quick: np.ndarray, beyond: np.ndarray) -> np.ndarray:
        network = temper(network) if self.is_tempered else network
        moved = self.network * self.gives_way * beyond
        return (self.network - moved) * network + (self.quick + moved) * quick

    def discounted(self, n_cases: int) -> "Blend":
        """Move weight from a network that was judged halfway to the quick model.

        With few cases, further training raises a network's confidence but not its accuracy.
        """
        moved = self.network * _CASES_FOR_HALF_WEIGHT / (_CASES_FOR_HALF_WEIGHT + n_cases)
        return self._replace(network=self.network - moved, quick=self.quick + moved)


def temper(logits: np.ndarray) -> np.ndarray:
    """Mix the probabilities evenly with uniform ones, so that no class is ruled out."""
    return np.logaddexp(log_softmax(logits, axis=1), -np.log(logits.shape[1]))


class HeldOut(NamedTuple):
    """Cases to judge the two models on."""

    cases: Series
    y: np.ndarray  # class indices, an indicator matrix, or standardized targets
    evidence: np.ndarray  # the number of independent cases that each is worth
    quick: np.ndarray  # that model's outputs, from a fit without each case


def weigh_models(module: Any, scaling: Scaling, held_out: HeldOut) -> Blend:
    """Return the likeliest blend of the network and the quick model."""
    outputs = np.stack([apply_network(module, held_out.cases, scaling), held_out.quick])
    return fit_blend(outputs, held_out.y, held_out.evidence)


def fit_blend(outputs: np.ndarray, y: np.ndarray, evidence: np.ndarray) -> Blend:
    """Return the posterior mode. `outputs` is (2, n_cases, n_outputs)."""
    if y.dtype.kind == "f":
        outputs, evidence = outputs.reshape(2, -1), evidence.repeat(y.shape[1])
        weights = stack_numbers(outputs, y.ravel(), evidence, _USUAL_WEIGHTS)
        blended, alone = (
            evidence @ np.square(p - y.ravel()) for p in (weights @ outputs, outputs[1])
        )
        # Beyond the training range, weight moves to the quick model in proportion to its accuracy.
        return Blend(*np.r_[weights, min(blended / (alone + 1e-12), 1)].tolist())

    if y.ndim == 1:
        outputs = np.stack([temper(outputs[0]), outputs[1]])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, slopes = _losses(np.tensordot(weights, outputs, 1), y)
        surprise = (weights - _USUAL_WEIGHTS) / _DEVIATION
        gradient = np.einsum("mno,no,n->m", outputs, slopes, evidence) + surprise / _DEVIATION
        return evidence @ losses + surprise @ surprise / 2, gradient

    bounds = [(0, None), (1e-3, None)]  # one weight stays above 0, for the classes to have an order
    network, quick = minimize(objective, _USUAL_WEIGHTS, jac=True, bounds=bounds).x.tolist()
    return Blend(network, quick, is_tempered=y.ndim == 1)


def _losses(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each case's negative log-likelihood, and its gradient in the logits."""
    if y.ndim == 1:
        logs, truth = log_softmax(logits, axis=1), y[:, None] == np.arange(logits.shape[1])
        return -logs[truth], np.exp(logs) - truth
    return (np.logaddexp(0, logits) - y * logits).sum(axis=1), expit(logits) - y


class WeighBeforeJoining(Callback):
    """Weighs the models on withheld cases, just before those join the training.

    So the network ends up trained on every case. The weights go into the last row of the history,
    where a finished checkpoint keeps them.
    """

    def __init__(self, scaling: Scaling, held_out: HeldOut) -> None:
        self.scaling, self.held_out = scaling, held_out
        self.weights_ = tuple(Blend(is_tempered=held_out.y.ndim == 1))

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        if len(net.history) != int(JOIN_AT * net.max_epochs):
            return
        for _, part in net.callbacks_:
            if isinstance(part, WeightAveraging):
                part.use_mean()
        self.weights_ = tuple(weigh_models(net.module_.eval(), self.scaling, self.held_out))

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        net.history.record("blend_weights", self.weights_)
