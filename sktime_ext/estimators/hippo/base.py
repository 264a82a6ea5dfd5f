"""What the quick estimators of series share: their common parameters, and how they read X."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._base import Estimator, check_choice, check_count
from ..._inputs.series.cases import Cases
from ..._inputs.series.collections import read_series
from ..._inputs.weights import read_weights

MAX_WINDOW = 2**20


class SeriesEstimator(Estimator):
    """An estimator of series with gaps, which needs no network."""

    n_threads: int | None

    def _read_training_cases(self, X: Any) -> Cases:
        check_count(self.n_threads, "n_threads", or_=[None])
        return read_series(self, X, reset=True, allow_nan=True)

    def _read_fitted(self, X: Any) -> Cases:
        check_is_fitted(self)
        return read_series(self, X, reset=False, allow_nan=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags


class QuickEstimator(SeriesEstimator):
    """One that learns targets."""

    random_state: Any
    verbose: bool | str

    def _read_cases(self, X: Any, sample_weight: Any) -> tuple[Cases, np.ndarray]:
        """Check the common parameters, and return the training cases and their weights."""
        if isinstance(self.verbose, str):
            check_choice(self.verbose, "verbose", ("auto", True, False))
        cases = self._read_training_cases(X)
        weights = read_weights(sample_weight, len(cases))
        return cases, np.ones(len(cases)) if weights is None else weights
