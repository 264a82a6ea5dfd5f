"""sktime's estimator classes around ours. Its frames are time by channels; ours are not."""

import re
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import Tags, get_tags
from sktime.classification.base import BaseClassifier
from sktime.detection.base import BaseDetector
from sktime.regression.base import BaseRegressor
from sktime.transformations.base import BaseTransformer

from ._traits import array_clone, examples, last_step, traits

_GENERATED_NAME = re.compile(r"(var_|dim_)?\d+")  # what sktime calls channels that had no names


class _Adapter:
    _role: ClassVar[str]
    _tags: ClassVar[dict[str, Any]] = {
        "authors": "sktime_ext",
        "maintainers": "sktime_ext",
        "X_inner_mtype": ["pd-multiindex", "numpy3D"],  # any other becomes the first
        "capability:categorical_in_X": False,
        "capability:multivariate": True,
        "capability:unequal_length": True,
    }
    set_tags: Any
    is_fitted: bool
    _channels: Any  # the columns seen at fit, if X had any

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        super().__init__()
        self.set_tags(**{"capability:missing_values": traits(estimator).allows_nan})

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def reset(self) -> Any:
        """Drop the fitted state, as sktime does at every fit."""
        # scikit-learn's searches lend this attribute for the fit, and fail if it is gone after.
        lent = {name: value for name, value in vars(self).items() if name == "_parent_callback_ctx"}
        super().reset()  # type: ignore[misc]
        vars(self).update(lent)
        return self

    def _fit(self, X: Any, y: Any = None) -> Any:
        self._channels = None if isinstance(X, np.ndarray) else X.columns
        self.estimator_ = array_clone(self.estimator).fit(_to_cases(X), y)
        return self

    def _read(self, X: Any) -> Any:
        """Return the cases; columns that are the fitted ones are put in their order."""
        named = self._channels is not None and not isinstance(X, np.ndarray)
        return _to_cases(X[self._channels] if named and set(X) == set(self._channels) else X)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return the settings for sktime's estimator checks."""
        return examples(cls._role)


class SktimeTransformer(_Adapter, BaseTransformer):
    """A series transformer of sktime_ext as an sktime transformer.

    Parameters
    ----------
    estimator : estimator
        The transformer, of which a clone is fitted on all instances together.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOFeaturizer
    >>> from sktime_ext.adapters import to_sktime
    >>> to_sktime(HiPPOFeaturizer(order=4)).fit_transform(np.ones((5, 2, 30))).shape
    (5, 8)
    """

    _role = "transformer"
    _tags: ClassVar[dict[str, Any]] = {
        "X_inner_mtype": ["pd-multiindex", "numpy3D", "pd_multiindex_hier"],
        "fit_is_empty": False,
        "scitype:instancewise": False,
    }

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        found = traits(estimator)
        self.set_tags(
            **{
                "scitype:transform-output": "Primitives" if found.gives_table else "Series",
                "transform-returns-same-time-index": found.keeps_times,
                "capability:inverse_transform": found.invertible,
                "capability:unequal_length:removes": found.gives_table,
            }
        )

    def _transform(self, X: Any, y: Any = None) -> Any:
        Z = self.estimator_.transform(self._read(X))
        names = self.estimator_.get_feature_names_out(self._channels)
        if self.get_tag("scitype:transform-output") == "Primitives":
            return pd.DataFrame(Z, None if isinstance(X, np.ndarray) else _instances(X), names)
        return self._as_series(Z, X, names)

    def _inverse_transform(self, X: Any, y: Any = None) -> Any:
        return self._as_series(self.estimator_.inverse_transform(self._read(X)), X, self._channels)

    def _as_series(self, Z: Any, X: Any, columns: Any) -> Any:
        """Return the sequences `Z` in the container of `X`, with its instance labels."""
        if isinstance(X, np.ndarray):
            return Z
        counts = np.array([case.shape[1] for case in Z])
        frames = np.concatenate([np.arange(count) for count in counts])
        values = np.concatenate(list(Z), axis=1).T
        order, starts = _rows_by_case(X)
        if self.get_tag("transform-returns-same-time-index"):
            aligned = np.full((len(X), values.shape[1]), np.nan, values.dtype)
            aligned[order[starts.repeat(counts) + frames]] = values
            return pd.DataFrame(aligned, X.index, columns)
        labels = _instances(X).repeat(counts)
        levels = [labels.get_level_values(i) for i in range(labels.nlevels)]
        index = pd.MultiIndex.from_arrays([*levels, frames], names=X.index.names)
        return pd.DataFrame(values, index, columns)


class SktimeClassifier(_Adapter, BaseClassifier):
    """A series classifier of sktime_ext as an sktime classifier.

    Parameters
    ----------
    estimator : estimator
        The classifier, of which a clone is fitted.

    Examples
    --------
    >>> from sktime_ext import ConformerClassifier
    >>> from sktime_ext.adapters import to_sktime
    >>> to_sktime(ConformerClassifier()).get_tag("object_type")
    'classifier'
    """

    _role = "classifier"

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.set_tags(**{"capability:predict_proba": hasattr(estimator, "predict_proba")})

    def _predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(self._read(X))

    def _predict_proba(self, X: Any) -> np.ndarray:
        if not self.get_tag("capability:predict_proba"):
            return super()._predict_proba(X)
        return self.estimator_.predict_proba(self._read(X))


class SktimeRegressor(_Adapter, BaseRegressor):
    """A series regressor of sktime_ext as an sktime regressor.

    Parameters
    ----------
    estimator : estimator
        The regressor, of which a clone is fitted.

    Examples
    --------
    >>> from sktime_ext import ConformerRegressor
    >>> from sktime_ext.adapters import to_sktime
    >>> to_sktime(ConformerRegressor()).get_tag("object_type")
    'regressor'
    """

    _role = "regressor"

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        if traits(estimator).multi_output:
            self.set_tags(**{"capability:multioutput": True, "y_inner_mtype": "numpy2D"})

    def _fit(self, X: Any, y: Any = None) -> Any:
        return super()._fit(X, y.ravel() if y.size == len(y) else y)

    def _predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(self._read(X))


class SktimeSegmenter(BaseDetector):
    """A segmenter of sktime_ext as a supervised sktime detector, of one series at a time.

    Segments are the rows of a DataFrame, with intervals of positions in "ilocs" and their "labels".

    Parameters
    ----------
    estimator : estimator
        The segmenter, of which a clone is fitted on the labels' positions in `classes_`.
    """

    _role = "segmenter"
    _tags: ClassVar[dict[str, Any]] = {
        "authors": "sktime_ext",
        "maintainers": "sktime_ext",
        "task": "segmentation",
        "learning_type": "supervised",
        "capability:multivariate": True,
    }

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        super().__init__()
        self.set_tags(**{"capability:missing_values": traits(estimator).allows_nan})

    def _fit(self, X: pd.DataFrame, y: Any = None) -> Any:
        if not isinstance(y, pd.DataFrame) or not {"ilocs", "labels"} <= set(y.columns):
            raise ValueError(
                'y must be a DataFrame of segments, with intervals of positions in "ilocs" and '
                'their "labels".'
            )
        model = array_clone(self.estimator)
        segmenter = last_step(model)
        labels = y["labels"].mask(y["labels"].isin([segmenter.unlabelled]))
        codes = labels.factorize(sort=True)[0]
        self.classes_ = np.unique(y["labels"][codes >= 0])
        segmenter.set_params(unlabelled=-1)  # as are the points outside every segment
        segments = pd.IntervalIndex(y["ilocs"]).get_indexer(np.arange(len(X)))
        self.estimator_ = model.fit([X], [np.append(codes, -1)[segments]])
        return self

    def _predict(self, X: pd.DataFrame) -> pd.DataFrame:
        codes = self.estimator_.predict([X])[0]
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        segments = pd.IntervalIndex.from_breaks([*starts, len(codes)], closed="left")
        return pd.DataFrame({"ilocs": segments, "labels": self.classes_[codes[starts]]})


ADAPTERS: dict[str, Any] = {
    adapter._role: adapter
    for adapter in (SktimeTransformer, SktimeClassifier, SktimeRegressor, SktimeSegmenter)
}


def _instances(X: pd.DataFrame) -> pd.Index:
    """Return the instance labels in the order in which they first appear, as y has them."""
    return X.index.droplevel(-1).unique()


def _rows_by_case(X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the row numbers case after case, and where each case starts among them."""
    codes = X.index.droplevel(-1).factorize()[0]
    counts = np.bincount(codes)
    return np.argsort(codes, kind="stable"), counts.cumsum() - counts


def _to_cases(X: Any) -> Any:
    """Return a panel as a list: of frames if the user named its channels, and else of arrays."""
    if isinstance(X, np.ndarray):
        return X
    order, starts = _rows_by_case(X)
    if not all(_GENERATED_NAME.fullmatch(str(name)) for name in X.columns):
        rows = X.iloc[order].reset_index(drop=True)
        return [rows.iloc[start:stop] for start, stop in pairwise([*starts, len(X)])]
    dtype = np.float32 if (X.dtypes == np.float32).all() else np.float64
    return np.split(X.to_numpy(dtype, na_value=np.nan).T[:, order], starts[1:], axis=1)
