"""Weights that join several models into one, fitted on their held-out predictions.

For classes this also calibrates the probabilities, as in prevalidated ridge regression (Dempster,
Webb and Schmidt). `usual` is the mix of the models that does best on average. With few cases the
weights stay near it.
"""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import entr, log_softmax

# Cases' worth of labels that are taken to be random. Without it, classes that the held-out
# predictions separate would get infinite logits.
_SMOOTHING = 0.5
# The weight of the prior on the models' shares, in cases. Accuracy is flat from 3 to 10.
_PRIOR_CASES = 4.0
# Labels that are noise can gain this much log-likelihood by chance. A fit that gains little more is
# pulled back toward the classes' shares.
_CHANCE_GAIN = 4.0
_CONFUSION_DEVIATION = 0.3  # of the prior, in logits; a third of it gains half as much
_NEVER = -30.0  # the logit of a class that has no weight in training


def stack_classes(
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    evidence: np.ndarray,
    usual: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the models' weights and the classes' intercepts that give the best logits.

    `scores` is (n_models, n_cases, n_classes), as changes of the logits from the classes' shares.
    A row of `targets` sums to 1. The intercepts are the log of the shares, times a fitted factor.
    """
    usual = usual / usual.sum()
    shares = np.average(targets, axis=0, weights=weights)
    occurs, judged = shares > 0, evidence > 0
    log_shares = np.log(shares[occurs])
    evidence = evidence[judged] * _evidence_per_weight(targets[:, occurs], weights)
    scores, targets = scores[:, judged][..., occurs], targets[judged][:, occurs]
    terms = np.concatenate([scores, np.broadcast_to(log_shares, (1, *targets.shape))])
    terms = terms.swapaxes(1, 2).copy()  # sums over classes are quick with the cases last
    noise = _SMOOTHING / (len(targets) + 2 * _SMOOTHING)
    wanted = evidence * ((1 - noise) * targets + noise * shares[occurs]).T.copy()

    def loss_and_gradient(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.einsum("m,mki->ki", factors, terms)
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        gradient = np.einsum("mki,ki->m", terms, odds * (evidence / totals) - wanted)
        # A Dirichlet prior on the models' shares, and a standard normal one around 1 on the factor.
        mix, total, surplus = factors[:-1], factors[:-1].sum(), factors[-1] - 1
        gradient += np.r_[_PRIOR_CASES * (1 / total - usual / mix), surplus]
        penalty = surplus**2 / 2 - _PRIOR_CASES * usual @ np.log(mix / total)
        return penalty + evidence @ np.log(totals) - (wanted * logits).sum(), gradient

    # A little weight always stays, to break ties between equally common classes.
    shares_alone, factors = np.r_[usual / 100, 1.0], np.r_[usual, 1.0]
    if judged.any():
        bounds = [*((least, None) for least in shares_alone[:-1]), (0, None)]
        best = minimize(loss_and_gradient, factors, jac=True, method="L-BFGS-B", bounds=bounds)
        gain = max(loss_and_gradient(shares_alone)[0] - best.fun, 0.0)
        factors = best.x + (shares_alone - best.x) * np.exp(-gain / _CHANCE_GAIN)
    intercepts = np.full(len(shares), _NEVER)
    intercepts[occurs] = factors[-1] * (log_shares - log_shares.max())
    return factors[:-1], intercepts


def fit_confusions(logits: np.ndarray, targets: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Return how each class's logit should move each other's, and in a last row their intercepts.

    This is matrix scaling (Guo et al. 2017). It mends what all models get wrong about two classes.
    """
    centered = logits - logits.mean(axis=1, keepdims=True)
    inputs = np.column_stack([centered, np.ones(len(logits))])
    deviations = _CONFUSION_DEVIATION / np.r_[np.full(logits.shape[1], max(centered.std(), 1)), 1]
    inputs *= deviations  # which makes the prior a standard normal one

    def loss_and_gradient(changes: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(logits + inputs @ changes.reshape(len(deviations), -1), axis=1)
        gradient = inputs.T @ (evidence[:, None] * (np.exp(log_p) - targets))
        loss = changes @ changes / 2 - evidence @ (targets * log_p).sum(axis=1)
        return loss, changes + gradient.ravel()

    start = np.zeros(len(deviations) * logits.shape[1])
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-6)
    return deviations[:, None] * best.x.reshape(len(deviations), -1)


def rescale_logits(logits: np.ndarray, confusions: np.ndarray) -> np.ndarray:
    """Apply the result of `fit_confusions`."""
    centered = logits - logits.mean(axis=1, keepdims=True)
    return logits + np.einsum("ij,jk->ik", centered, confusions[:-1]) + confusions[-1]


def logit_per_share(shares: np.ndarray) -> float:
    """Return how far a logit moves for a small change of a probability from the classes' shares."""
    return (len(shares) - 1) / max(1 - shares @ shares, 1e-12)


def _evidence_per_weight(targets: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor that gives the weighted labels the entropy of the cases behind them.

    Class weights say which errors matter. They neither add cases to learn from nor remove any.
    """
    counts, totals = targets.sum(axis=0), weights @ targets
    of_cases, of_weights = (n.sum() * entr(n / n.sum()).sum() for n in (counts, totals))
    return float(of_cases / max(of_weights, 1e-12))


def stack_numbers(
    predictions: np.ndarray, target: np.ndarray, evidence: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """Return the weights, none negative and 1 in all, with which the models best predict `target`.

    `predictions` is (n_models, n_cases).
    """
    errors = (predictions - target) * np.sqrt(evidence)
    variance = np.square(errors).sum(axis=1).min() / max(evidence.sum(), 1e-12)
    prior = np.sqrt(_PRIOR_CASES) * (np.eye(len(usual)) - usual[:, None])
    system = np.vstack([errors.T / np.sqrt(variance + 1e-24), prior])
    # The system is homogeneous, so any last row for the sum fixes the weights up to a factor.
    size = np.linalg.norm(system, axis=0).min() + 1
    weights = nnls(
        np.vstack([system, np.full(len(usual), size)]), np.r_[np.zeros(len(system)), size]
    )[0]
    return weights / weights.sum()
