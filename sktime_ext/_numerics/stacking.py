"""Weights that join several ridge models into one, fitted on their leave-one-out predictions.

For classes this also calibrates the probabilities, as in prevalidated ridge regression (Dempster,
Webb and Schmidt). `scores` are the models' predictions, less the mean target. The first model is
the main one, and the others must earn their weight.
"""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import entr, log_softmax

# Cases' worth of labels that are taken to be random. Without it, classes that the left-out
# predictions separate would get infinite logits.
_SMOOTHING = 0.5
# The log-likelihood that a further model must gain for each unit of its weight.
_COST_OF_WEIGHT = 1.0
# The main model's weight where no case can be left out. It keeps the slope of ridge's own
# estimate of a probability near 1/2.
_DEFAULT_WEIGHT = 2.0
# The main model always breaks ties between equally common classes.
_LEAST_WEIGHT = 0.1
# Labels that are noise can gain this much log-likelihood by chance. A fit that gains little more is
# pulled back toward the classes' shares.
_CHANCE_GAIN = 4.0
# The logit of a class that has no weight in training.
_NEVER = -30.0


def stack_classes(
    scores: np.ndarray, one_hot: np.ndarray, weights: np.ndarray, scored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the models' weights and the classes' intercepts that give the best logits.

    `scores` is (n_models, n_cases, n_classes), and only the cases in the mask `scored` count. The
    intercepts are the log of the classes' shares, times one fitted factor.
    """
    shares = np.average(one_hot, axis=0, weights=weights)
    occurs = shares > 0
    log_shares = np.log(shares[occurs])
    weights = weights * _evidence_per_weight(one_hot[:, occurs], weights)
    scores, one_hot = scores[:, scored][..., occurs], one_hot[scored][:, occurs]
    weights = weights[scored, None]
    terms = np.concatenate([scores, np.broadcast_to(log_shares, (1, *one_hot.shape))])
    noise = _SMOOTHING / (len(one_hot) + 2 * _SMOOTHING)
    wanted = weights * ((1 - noise) * one_hot + noise * shares[occurs])

    def loss_and_gradient(factors: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(np.einsum("m,mik->ik", factors, terms), axis=1)
        gradient = np.einsum("mik,ik->m", terms, weights * np.exp(log_p) - wanted)
        gradient[1:-1] += _COST_OF_WEIGHT
        gradient[-1] += factors[-1] - 1  # a standard normal prior around 1
        penalty = _COST_OF_WEIGHT * factors[1:-1].sum() + (factors[-1] - 1) ** 2 / 2
        return penalty - (wanted * log_p).sum(), gradient

    start = np.array([_DEFAULT_WEIGHT, *[0.0] * (len(scores) - 1), 1.0])
    bounds = [(_LEAST_WEIGHT, None), *[(0.0, None)] * len(scores)]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds)
    factors = best.x
    if len(one_hot):
        shares_alone = np.array([_LEAST_WEIGHT, *start[1:]])
        gain = max(loss_and_gradient(shares_alone)[0] - best.fun, 0.0)
        factors += (shares_alone - factors) * np.exp(-gain / _CHANCE_GAIN)
    intercepts = np.full(len(shares), _NEVER)
    intercepts[occurs] = factors[-1] * (log_shares - log_shares.max())
    return factors[:-1], intercepts


def _evidence_per_weight(one_hot: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor that gives the weighted labels the entropy of the cases behind them.

    Class weights say which errors matter. They neither add cases to learn from nor remove any.
    """
    totals = (one_hot * weights[:, None]).sum(axis=0)
    effective_counts = 1 / np.square(one_hot * weights[:, None] / totals).sum(axis=0)
    of_cases, of_weights = (n.sum() * entr(n / n.sum()).sum() for n in (effective_counts, totals))
    return float(of_cases / max(of_weights, 1e-12))


def stack_numbers(scores: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights, none negative and at most 1 in all, that best predict `target`.

    `scores` is (n_models, n_cases). `target` has mean 0 and deviation 1, or is all 0.
    """
    root = np.sqrt(weights / len(weights))
    # What is left of 1 goes to the mean, which predicts 0. A heavy row holds the sum.
    candidates = np.vstack([scores, np.zeros(len(target))]) * root
    heavy = 1e3
    system = np.vstack([candidates.T, np.full(len(candidates), heavy)])
    return nnls(system, np.append(target * root, heavy))[0][:-1]
