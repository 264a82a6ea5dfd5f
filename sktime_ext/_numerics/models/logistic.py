"""A ridge model of two classes moved toward logistic regression, by one Newton step.

Least squares fits a rare outcome's risk poorly, because risks multiply where it adds them.
"""

import numpy as np
from scipy.special import expit

from .folds import training_means
from .ridge import Ridge, Rows, fit_ridge
from .stacking import logit_per_share, stack_classes

# The least variance of a label, which bounds the pull of one that was confidently mispredicted.
_LEAST_VARIANCE = 0.01


def fit_logistic(table: np.ndarray, targets: np.ndarray, rows: Rows) -> tuple[Ridge, np.ndarray]:
    """Return a model of the two classes' logits, less those of their shares, and held-out ones.

    `targets` is (n_rows, 2). The step starts from ridge's calibrated held-out logits, so that a
    row's weight does not depend on its own label.
    """

    def fit(table: np.ndarray, targets: np.ndarray, rows: Rows) -> tuple[Ridge, np.ndarray]:
        model, held_out = fit_ridge(table, targets, rows, shared_penalty=True)
        return model, held_out - training_means(targets, rows.weights, rows.folds)

    shares = np.average(targets, axis=0, weights=rows.weights)
    scores = fit(table.copy(), targets, rows)[1] * logit_per_share(shares)
    (factor,), intercepts = stack_classes(
        scores[None], targets, rows.weights, rows.evidence, np.ones(1)
    )
    logits = np.diff(factor * scores + intercepts)[:, 0]
    variances = np.maximum(expit(logits) * expit(-logits), _LEAST_VARIANCE)
    next_logits = logits + (targets[:, 1] - expit(logits)) / variances - np.diff(np.log(shares))
    variances /= np.mean(rows.weights * variances)
    rows = Rows(rows.weights * variances, rows.folds, rows.evidence * variances)
    halves = np.outer(next_logits, [-0.5, 0.5])
    model, scores = fit(table, halves, rows)
    return model, scores + np.average(halves, axis=0, weights=rows.weights)
