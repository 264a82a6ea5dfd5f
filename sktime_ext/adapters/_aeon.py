"""aeon's estimator classes around ours. The two share their containers."""

from typing import Any, ClassVar

import numpy as np
from aeon.classification import BaseClassifier
from aeon.regression import BaseRegressor
from aeon.transformations.collection.base import (
    BaseCollectionTransformer,
    CollectionInverseTransformerMixin,
)

from ._traits import array_clone, examples, traits


class _Adapter:
    _role: ClassVar[str]
    _tags: ClassVar[dict[str, Any]] = {
        "X_inner_type": ["numpy3D", "np-list"],
        "capability:multivariate": True,
        "capability:unequal_length": True,
    }
    set_tags: Any

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        super().__init__()
        found = traits(estimator)
        self.set_tags(
            **{"capability:missing_values": found.allows_nan},
            non_deterministic=not found.repeatable,
        )
        if found.role == "transformer" and found.gives_table:
            self.set_tags(output_data_type="Tabular")

    def _fit(self, X: Any, y: Any = None) -> Any:
        self.estimator_ = array_clone(self.estimator).fit(X, y)
        return self

    @classmethod
    def _get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        return examples(cls._role)


class AeonTransformer(_Adapter, BaseCollectionTransformer):
    """A series transformer of sktime_ext as an aeon collection transformer."""

    _role = "transformer"

    def _transform(self, X: Any, y: Any = None) -> Any:
        return self.estimator_.transform(X)


class AeonWhitener(CollectionInverseTransformerMixin, AeonTransformer):
    """ZCAWhitener as an aeon collection transformer, with its inverse."""

    _role = "invertible"

    def _inverse_transform(self, X: Any, y: Any = None) -> Any:
        return self.estimator_.inverse_transform(X)


class AeonClassifier(_Adapter, BaseClassifier):
    """A series classifier of sktime_ext as an aeon classifier."""

    _role = "classifier"

    def _predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(X)

    def _predict_proba(self, X: Any) -> np.ndarray:
        if not hasattr(self.estimator_, "predict_proba"):
            return super()._predict_proba(X)
        return self.estimator_.predict_proba(X)


class AeonRegressor(_Adapter, BaseRegressor):
    """A series regressor of sktime_ext as an aeon regressor."""

    _role = "regressor"

    def _predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(X)


ADAPTERS = {
    adapter._role: adapter
    for adapter in (AeonTransformer, AeonWhitener, AeonClassifier, AeonRegressor)
}
