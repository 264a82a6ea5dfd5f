"""aeon's estimator classes around ours. The two share their layout of arrays."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from aeon.classification import BaseClassifier
from aeon.regression import BaseRegressor
from aeon.segmentation.base import BaseSegmenter
from aeon.transformations.collection.base import (
    BaseCollectionTransformer,
    CollectionInverseTransformerMixin,
)

from ._traits import array_clone, examples, traits


class _Adapter:
    _role: ClassVar[str]
    _tags: ClassVar[dict[str, Any]] = {
        # aeon would convert frames by position, which loses the names and the order of cases.
        "X_inner_type": ["numpy3D", "np-list", "df-list", "pd-multiindex"],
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
        self.estimator_ = array_clone(self.estimator).fit(_to_cases(X), y)
        return self

    @classmethod
    def _get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        return examples(cls._role)


class AeonTransformer(_Adapter, BaseCollectionTransformer):
    """A series transformer of sktime_ext as an aeon collection transformer."""

    _role = "transformer"

    def _transform(self, X: Any, y: Any = None) -> Any:
        return self.estimator_.transform(_to_cases(X))


class AeonWhitener(CollectionInverseTransformerMixin, AeonTransformer):
    """ZCAWhitener as an aeon collection transformer, with its inverse."""

    _role = "invertible"
    # aeon requires an inverse of a pd-multiindex to be exact to the last bit.
    _tags: ClassVar[dict[str, Any]] = {"X_inner_type": ["numpy3D", "np-list", "df-list"]}

    def _transform(self, X: Any, y: Any = None) -> Any:
        return _like(X, super()._transform(X), self.estimator_.get_feature_names_out())

    def _inverse_transform(self, X: Any, y: Any = None) -> Any:
        names = getattr(self.estimator_, "channel_names_in_", None)
        return _like(X, self.estimator_.inverse_transform(_to_cases(X)), names)


class AeonClassifier(_Adapter, BaseClassifier):
    """A series classifier of sktime_ext as an aeon classifier."""

    _role = "classifier"

    def _predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(_to_cases(X))

    def _predict_proba(self, X: Any) -> np.ndarray:
        if not hasattr(self.estimator_, "predict_proba"):
            return super()._predict_proba(X)
        return self.estimator_.predict_proba(_to_cases(X))


class AeonRegressor(_Adapter, BaseRegressor):
    """A series regressor of sktime_ext as an aeon regressor."""

    _role = "regressor"

    def _predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(_to_cases(X))


class AeonSegmenter(BaseSegmenter):
    """A segmenter of sktime_ext as a supervised aeon segmenter, of one series at a time."""

    _role = "segmenter"
    _tags: ClassVar[dict[str, Any]] = {
        "X_inner_type": "pd.DataFrame",
        "capability:multivariate": True,
        "fit_is_empty": False,
        "requires_y": True,
        "returns_dense": False,  # aeon's word for change points, as opposed to labels
    }

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        super().__init__(axis=0, n_segments=None)
        self.set_tags(**{"capability:missing_values": traits(estimator).allows_nan})

    def _fit(self, X: pd.DataFrame, y: Any) -> Any:
        self.estimator_ = array_clone(self.estimator).fit([X], [y])
        return self

    def _predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.estimator_.predict([X])[0]


ADAPTERS: dict[str, Any] = {
    adapter._role: adapter
    for adapter in (AeonTransformer, AeonWhitener, AeonClassifier, AeonRegressor, AeonSegmenter)
}


def _to_cases(X: Any) -> Any:
    """Return aeon's frames as ours, with a column per channel. Its df-list has a row for each."""
    if isinstance(X, pd.DataFrame):
        return [case for _, case in X.groupby(level=0, sort=False, observed=True)]
    return [case.T for case in X] if isinstance(X[0], pd.DataFrame) else X


def _like(X: Any, cases: Any, names: Any) -> Any:
    """Return `cases` as a df-list if `X` is one, with channel `names` if it has names."""
    if not isinstance(X[0], pd.DataFrame):
        return cases
    names = None if X[0].index.dtype.kind == "i" else names
    return [pd.DataFrame(case, names, old.columns) for case, old in zip(cases, X, strict=True)]
