"""A ridge model of two classes moved toward logistic regression, by one Newton step.

Least squares fits a rare outcome's risk poorly, because risks multiply where it adds them.
"""

import numpy as np
from scipy.special import expit

from .ridge import Ridge, fit_ridge
from .stacking import stack_classes

# The least variance of a label, which bounds the pull of one that was confidently mispredicted.
_LEAST_VARIANCE = 0.01
# The logit per unit of score. It is what a calibrated ridge model typically has, so that the stack
# charges both kinds of model alike for their weight.
_LOGIT_PER_SCORE = 8.0


def fit_logistic(
    table: np.ndarray,
    one_hot: np.ndarray,
    weights: np.ndarray,
    *,
    scored: np.ndarray,
    n_threads: int | None,
) -> tuple[Ridge, np.ndarray]:
    """Return a model and its leave-one-out scores as `fit_ridge` does; `one_hot` is (n_rows, 2).

    The step starts from ridge's calibrated leave-one-out logits, so that a row's weight does not
    depend on its own label.
    """

    def fit(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[Ridge, np.ndarray]:
        centered = targets - np.average(targets, axis=0, weights=weights)
        return fit_ridge(
            rows, centered, weights, scored=scored, shared_penalty=True, n_threads=n_threads
        )

    _, scores = fit(table.copy(), one_hot, weights)
    (factor,), intercepts = stack_classes(scores[None], one_hot, weights, scored)
    logits = np.diff(factor * scores + intercepts)[:, 0]
    variances = np.maximum(expit(logits) * expit(-logits), _LEAST_VARIANCE)
    next_logits = logits + (one_hot[:, 1] - expit(logits)) / variances
    next_weights = weights * variances / np.mean(weights * variances)

    signs = np.array([-1, 1]) / _LOGIT_PER_SCORE
    model, scores = fit(table, next_logits[:, None] * signs, next_weights)
    # Like ridge's, the scores are relative to what the classes' shares predict.
    of_shares = np.diff(np.log(np.average(one_hot, axis=0, weights=weights)))
    shift = signs * (np.average(next_logits, weights=next_weights) - of_shares)
    return model._replace(intercept=model.intercept + shift), scores + shift
