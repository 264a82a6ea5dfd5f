"""The labels, predictions and score that the two segmenters share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils import Tags

from .._base import check_output_size
from .._inputs.series.cases import Cases
from .._inputs.series.targets import (
    UNLABELLED,
    PartialLabels,
    accuracy,
    class_indices,
    read_partial_labels,
)
from .._inputs.weights import read_weights


class SegmenterMixin:
    """Turns the logits of each time point into labels and probabilities."""

    unlabelled: Any
    classes_: np.ndarray
    _read_fitted: Any
    # Calls ``use(recording, points, logits)`` for stretches that cover the cases.
    _map_logits: Callable[[Cases, Callable[[int, slice, np.ndarray], None]], None]

    def predict(self, X: Any) -> list[np.ndarray]:
        """Return the likeliest label of each time point.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        list of ndarray of shape (n_timepoints,)
            Labels from `classes_`, for each recording without its NaN padding.
        """
        return self._predict(self._read_fitted(X))

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """Return each class's probability at each time point.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        list of ndarray of shape (n_classes, n_timepoints)
            In float32, in the order of `classes_`.
        """
        cases, n_classes = self._read_fitted(X), len(self.classes_)
        check_output_size(
            4.0 * n_classes * cases.lengths.sum(), "Use predict, or fewer recordings."
        )
        results = [np.empty((n_classes, n), np.float32) for n in cases.lengths]

        def write(index: int, points: slice, logits: np.ndarray) -> None:
            results[index][:, points] = softmax(logits, axis=0)

        self._map_logits(cases, write)
        return results

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over all labelled time points.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.
        y : list of array-like
            Their true labels.
        sample_weight : array-like of shape (n_recordings,), optional
            Weights of the recordings.

        Returns
        -------
        float
            From 0 to 1.
        """
        cases = self._read_fitted(X)
        labels, known = self._read_labels(y, cases)
        counts = np.array([mask.sum() for mask in known])
        weight = read_weights(sample_weight, len(cases))
        rows = zip(labels, self._predict(cases), known, strict=True)
        scores = [accuracy(row, guess[m]) if m.any() else 0.0 for row, guess, m in rows]
        return float(np.average(scores, weights=counts if weight is None else counts * weight))

    def _read_labels(self, y: Any, cases: Cases) -> PartialLabels:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        points = read_partial_labels(y, cases, self._unlabelled_)
        if not any(map(len, points.labels)):
            raise ValueError(f"Every time point has the label unlabelled={self._unlabelled_!r}.")
        return points

    def _read_training_labels(self, y: Any, cases: Cases, weights: np.ndarray) -> PartialLabels:
        """Return the labels, without those of recordings whose weight is 0."""
        self._unlabelled_ = self.unlabelled
        labels, known = points = self._read_labels(y, cases)
        for index in np.flatnonzero(weights == 0):
            labels[index], known[index] = labels[index][:0], np.zeros_like(known[index])
        return points

    def _encode(self, labels: list[np.ndarray], known: list[np.ndarray]) -> list[np.ndarray]:
        codes = [np.full(len(mask), UNLABELLED, np.int32) for mask in known]
        for code, row, mask in zip(codes, labels, known, strict=True):
            code[mask] = class_indices(row, self.classes_)
        return codes

    def _predict(self, cases: Cases) -> list[np.ndarray]:
        results = [np.empty(n, self.classes_.dtype) for n in cases.lengths]

        def write(index: int, points: slice, logits: np.ndarray) -> None:
            results[index][points] = self.classes_[logits.argmax(axis=0)]

        self._map_logits(cases, write)
        return results

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.required = True
        return tags
