"""Weights of samples and of classes, and the groups of samples."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from .arrays import as_array
from .labels import factorize, read_labels


def read_weights(sample_weight: Any, n: int, *, allow_all_zero: bool = False) -> np.ndarray | None:
    """Return one finite, non-negative float64 weight per sample, or None if none is given.

    `allow_all_zero` is for one batch of several, where the others may carry the weight.
    """
    if sample_weight is None:
        return None
    weights = as_array(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.shape not in ((), (n,)):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n},).")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative.")
    if not (allow_all_zero or weights.any()):
        raise ValueError("sample_weight is zero for every sample; at least one must be positive.")
    return np.broadcast_to(weights, n)


def read_groups(groups: Any, n: int) -> np.ndarray | None:
    """Return each sample's group as a number from 0, or None if none is given."""
    if groups is None:
        return None
    labels = read_labels(groups, "groups")
    if len(labels) != n:
        raise ValueError(f"groups has {len(labels)} entries, but X has {n} cases.")
    return factorize(labels)[1]


def weigh_classes(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the samples' `weights` times those of their classes, ``classes[codes]``."""
    if class_weight == "balanced":
        totals = np.bincount(codes, weights)
        return weights * totals.mean() / totals[codes]
    by_class = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(by_class).all() and by_class.min() >= 0 and by_class.any()):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero; got {by_class}."
        )
    return weights * by_class[codes]


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return each class's weight, given its total sample weight. An absent class gets 1."""
    present, weights = np.flatnonzero(totals), np.ones(len(classes))
    weighed = weigh_classes(
        class_weight, classes[present], np.arange(len(present)), totals[present]
    )
    weights[present] = weighed / totals[present]
    return weights
