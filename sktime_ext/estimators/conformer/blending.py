"""Weighing the network against the closed-form model, on cases that neither was fitted to.

Their outputs are added: log-probabilities, logits or standardised targets. The two weights need
not sum to 1, so they also calibrate the result.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from skorch.callbacks import Callback

from ..._training.averaging import WeightAveraging
from ..._training.net import Net
from .inference import apply_network
from .scaling import Scaling, Series

JOIN_AT = 0.5  # the share of the run after which the network is judged
WITHHELD_SHARE, MOST_WITHHELD = 0.25, 1000  # two weights need no more cases than that
_CASES_FOR_HALF_WEIGHT = 50  # from 20 to 100 did as well


class Prior(NamedTuple):
    """What the two weights are thought to be, before any case is held out."""

    weights: tuple[float, float]  # of the network, and of the closed-form model
    deviation: float


# On the benchmark sets, 0.3 to 0.4 with a deviation from 0.2 to 0.3 did as well for classes, and
# 0.2 to 0.3 for numbers. Squared errors have heavier tails than their likelihood assumes, so their
# prior is narrower.
_FOR_CLASSES, _FOR_NUMBERS = Prior((0.4, 0.6), 0.2), Prior((0.25, 0.75), 0.1)


def prior_for(y: np.ndarray) -> Prior:
    """Return the prior for targets of this kind."""
    return _FOR_NUMBERS if y.dtype.kind == "f" else _FOR_CLASSES


class HeldOut(NamedTuple):
    """Cases to judge the two models on."""

    cases: Series
    y: np.ndarray  # class indices, an indicator matrix, or standardised targets
    weight: np.ndarray
    closed_form: np.ndarray  # its outputs from a fit without each case


def weigh_models(module: Any, scaling: Scaling, held_out: HeldOut) -> tuple[float, float]:
    """Return the likeliest weights of the network and of the closed-form model."""
    outputs = np.stack([apply_network(module, held_out.cases, scaling), held_out.closed_form])
    return fit_weights(outputs, held_out.y, held_out.weight)


def fit_weights(outputs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return the posterior mode under a Gaussian prior. `outputs` is (2, n_cases, n_outputs)."""
    weight = weight / weight.mean() if weight.any() else weight
    prior = prior_for(y)
    usual, deviation = np.array(prior.weights), prior.deviation
    variance = np.mean(np.square(np.tensordot(usual, outputs, 1) - y.reshape(len(y), -1))) + 1e-12

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, slopes = _losses(np.tensordot(weights, outputs, 1), y, variance)
        surprise = (weights - usual) / deviation
        gradient = np.einsum("mno,no,n->m", outputs, slopes, weight) + surprise / deviation
        return weight @ losses + surprise @ surprise / 2, gradient

    bounds = [(0, None), (1e-3, None)]  # one weight stays above 0, for the classes to have an order
    network, closed_form = minimize(objective, usual, jac=True, bounds=bounds).x
    return float(network), float(closed_form)


def discount_network(weights: tuple[float, float], n_cases: int) -> tuple[float, float]:
    """Move weight from a network that was judged halfway to the closed-form model.

    In its second half a network grows surer of itself, and on few cases it grows no more right.
    """
    network, closed_form = weights
    moved = network * _CASES_FOR_HALF_WEIGHT / (_CASES_FOR_HALF_WEIGHT + n_cases)
    return network - moved, closed_form + moved


def _losses(blended: np.ndarray, y: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each case's negative log-likelihood, and its gradient in the blended outputs."""
    if y.ndim == 1:
        logs, truth = log_softmax(blended, axis=1), y[:, None] == np.arange(blended.shape[1])
        return -logs[truth], np.exp(logs) - truth
    if y.dtype == bool:
        return (np.logaddexp(0, blended) - y * blended).sum(axis=1), expit(blended) - y
    return np.square(blended - y).sum(axis=1) / variance / 2, (blended - y) / variance


class WeighBeforeJoining(Callback):
    """Weighs the models on withheld cases, just before those join the training.

    So the network ends up trained on every case. The weights go into the last row of the history,
    where a finished checkpoint keeps them.
    """

    def __init__(self, scaling: Scaling, held_out: HeldOut) -> None:
        self.scaling, self.held_out = scaling, held_out
        self.weights_ = prior_for(held_out.y).weights

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        if len(net.history) != int(JOIN_AT * net.max_epochs):
            return
        for _, part in net.callbacks_:
            if isinstance(part, WeightAveraging):
                part.use_mean()
        self.weights_ = weigh_models(net.module_.eval(), self.scaling, self.held_out)

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        net.history.record("blend_weights", self.weights_)
