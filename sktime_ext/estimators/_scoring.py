"""The score of the series regressors."""

from typing import Any

from sklearn.base import RegressorMixin

from .._inputs.arrays import without_torch


class SeriesRegressorMixin(RegressorMixin):
    """Scores as scikit-learn's regressors do, and takes tensors of any device."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R².

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.
        y : array-like of shape (n_cases,) or (n_cases, n_targets)
            The true targets.
        sample_weight : array-like of shape (n_cases,), optional
            Weights of the cases.

        Returns
        -------
        float
            At most 1.
        """
        return super().score(X, without_torch(y), without_torch(sample_weight))
