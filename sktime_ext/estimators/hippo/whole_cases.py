"""The quick models of whole cases, on the features of the HiPPO filter bank."""

from typing import Any, Self

import numpy as np
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_consistent_length

from ..._base import check_count, draw_seed
from ..._inputs.series.cases import Cases
from ..._inputs.series.outlying_targets import ignore_outlying_targets
from ..._inputs.series.targets import (
    accuracy,
    check_classes,
    class_indices,
    is_multilabel,
    read_classes,
    read_numbers,
)
from ..._inputs.weights import read_groups, weigh_classes
from ...transformers._filter_features import MAX_FEATURES
from .._scoring import SeriesRegressorMixin
from .base import QuickEstimator
from .quick_model import Task, fit_quick, predict_quick


class _HiPPOModel(QuickEstimator):
    """What the classifier and the regressor share."""

    n_features: int | str

    def _read_training(self, X: Any, y: np.ndarray, sample_weight: Any) -> tuple[Cases, np.ndarray]:
        check_count(self.n_features, "n_features", at_most=MAX_FEATURES, or_=["auto"])
        cases, weights = self._read_cases(X, sample_weight)
        check_consistent_length(cases.lengths, y)
        return cases, weights

    def _fit(
        self, cases: Cases, targets: np.ndarray, weights: np.ndarray, groups: Any, task: Task
    ) -> None:
        self.model_ = fit_quick(
            cases,
            targets,
            weights,
            task,
            draw_seed(self.random_state),
            groups=read_groups(groups, len(cases)),
            n_features=self.n_features,
            n_threads=self.n_threads,
            verbose=self.verbose,
        ).state

    def _outputs(self, X: Any) -> np.ndarray:
        cases = self._read_fitted(X)
        return predict_quick(self.model_, cases, self.n_threads)[0]


class HiPPOClassifier(ClassifierMixin, _HiPPOModel):
    """Classify whole series in moments, with ridge and trees on HiPPO filter features.

    The features are those of :class:`HiPPOFilterBank`. Predictions for held-out cases or groups
    choose the L2 penalty and calibrate the probabilities. There is nothing to tune.

    Parameters
    ----------
    n_features : int or "auto", default="auto"
        The number of features. "auto" is 14,000 for up to 2,200 training cases, and falls
        smoothly for more.
    class_weight : dict, "balanced" or None, default=None
        Weights of the classes, which multiply `sample_weight`. The probabilities are calibrated
        for the weighted classes. It must be None for an indicator `y`.
    random_state : int, RandomState or None, default=None
        Seeds the filters.
    n_threads : int or None, default=None
        Threads that share the cases. None follows the process's BLAS and OpenMP limits. Matrix
        products in `fit` always run on as many as BLAS allows.
    verbose : bool or "auto", default="auto"
        Whether `fit` shows progress bars. "auto" shows them for a long fit, on a terminal or in
        a notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. For an indicator `y`, the numbers of its columns.
    model_ : dict
        The filter bank, the models on it and their weights, as plain arrays.
    n_channels_in_ : int
        The number of channels seen in `fit`.
    channel_names_in_ : ndarray of str
        The names of those channels, if they had any.
    n_features_in_ : int
        The number of time points, after a fit on a 2D table.
    feature_names_in_ : ndarray of str
        The column names of that table, if it had any.

    See Also
    --------
    ConformerClassifier : Slower, and adds a neural network.
    HiPPORegressor : The same model for numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOClassifier
    >>> rng = np.random.default_rng(0)
    >>> y = np.array(["slow", "fast"] * 20)
    >>> speed = np.where(y == "fast", 0.5, 0.4)[:, None]
    >>> X = np.sin(speed * np.arange(100) + rng.uniform(0, 7, (40, 1)))
    >>> HiPPOClassifier(random_state=0).fit(X[:30], y[:30]).score(X[30:], y[30:])
    1.0
    """

    def __init__(
        self,
        n_features: int | str = "auto",
        *,
        class_weight: Any = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.n_features = n_features
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the filters and the models on them.

        Parameters
        ----------
        X : array, DataFrame or list
            ``(n_cases, n_channels, n_timepoints)``, ``(n_cases, n_timepoints)``, or a list of
            cases of any lengths. NaN inside a case is a missing value.
        y : array-like of shape (n_cases,) or (n_cases, n_labels)
            Labels of any one type. For several labels per case, a column of 0 and 1 for each.
        sample_weight : array-like of shape (n_cases,), optional
            A weight of 2 counts a case twice, and 0 leaves it out.
        groups : array-like of shape (n_cases,), optional
            The machine, subject or customer of each case. Whole groups are held out to choose the
            penalties and weights. Without it, equal cases and overlapping windows are recognized.

        Returns
        -------
        self
            The fitted classifier.
        """
        with self._fitting():
            labels = read_classes(y, type(self).__name__, allow_indicator=True)
            cases, weights = self._read_training(X, labels, sample_weight)
            if is_multilabel(labels, self.class_weight):
                self.classes_ = np.arange(labels.shape[1])
                self._fit(cases, labels, weights, groups, "labels")
                return self
            self.classes_ = check_classes(np.unique(labels[weights > 0]))
            codes = np.zeros(len(labels), int)
            codes[weights > 0] = class_indices(labels[weights > 0], self.classes_)
            weights = weigh_classes(self.class_weight, self.classes_, codes, weights)
            self._fit(cases, codes, weights, groups, "classes")
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of each class's probability.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases, n_classes)
            In the order of `classes_`.
        """
        outputs = self._outputs(X)
        return log_expit(outputs) if self._is_multilabel() else outputs

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases, n_classes)
            In the order of `classes_`. After a fit on an indicator `y`, each label's own chance.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each case's likeliest label.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases,) or (n_cases, n_labels)
            Labels from `classes_` or, after a fit on an indicator `y`, 0 or 1 for each label.
        """
        outputs = self._outputs(X)
        if self._is_multilabel():
            return (outputs > 0).astype(np.int64)
        return self.classes_[outputs.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.
        y : array-like of shape (n_cases,) or (n_cases, n_labels)
            The true labels.
        sample_weight : array-like of shape (n_cases,), optional
            Weights of the cases.

        Returns
        -------
        float
            The share of cases whose labels are all predicted correctly.
        """
        return accuracy(y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _is_multilabel(self) -> bool:
        return bool(self.model_["task"] == "labels")


class HiPPORegressor(SeriesRegressorMixin, _HiPPOModel):
    """Predict one or many numbers from each whole series, with ridge and trees on HiPPO filters.

    The features are those of :class:`HiPPOFilterBank`. Predictions for held-out cases or groups
    choose the L2 penalty of each target. There is nothing to tune.

    Parameters
    ----------
    n_features : int or "auto", default="auto"
        The number of features. "auto" is 14,000 for up to 2,200 training cases, and falls
        smoothly for more.
    random_state : int, RandomState or None, default=None
        Seeds the filters.
    n_threads : int or None, default=None
        Threads that share the cases. None follows the process's BLAS and OpenMP limits. Matrix
        products in `fit` always run on as many as BLAS allows.
    verbose : bool or "auto", default="auto"
        Whether `fit` shows progress bars. "auto" shows them for a long fit, on a terminal or in
        a notebook.
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few targets that are far from all others and
        that their series do not explain.

    Attributes
    ----------
    target_shape_ : tuple
        The shape of one case's target: ``()`` or ``(n_targets,)``.
    model_ : dict
        The filter bank, the models on it and their weights, as plain arrays.
    ignored_ : ndarray of int
        The cases left out as outliers.
    n_channels_in_ : int
        The number of channels seen in `fit`.
    channel_names_in_ : ndarray of str
        The names of those channels, if they had any.
    n_features_in_ : int
        The number of time points, after a fit on a 2D table.
    feature_names_in_ : ndarray of str
        The column names of that table, if it had any.

    See Also
    --------
    ConformerRegressor : Slower, and adds a neural network.
    HiPPOClassifier : The same model for classes.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPORegressor
    >>> rng = np.random.default_rng(0)
    >>> speed = rng.uniform(0.2, 0.6, 80)
    >>> X = np.sin(speed[:, None] * np.arange(100) + rng.uniform(0, 7, (80, 1)))
    >>> model = HiPPORegressor(random_state=0).fit(X[:60], speed[:60])
    >>> model.score(X[60:], speed[60:]) > 0.99
    True
    """

    def __init__(
        self,
        n_features: int | str = "auto",
        *,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool | str = "auto",
        ignore_outliers: bool = True,
    ) -> None:
        self.n_features = n_features
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.ignore_outliers = ignore_outliers

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the filters and the models on them.

        Parameters
        ----------
        X : array, DataFrame or list
            ``(n_cases, n_channels, n_timepoints)``, ``(n_cases, n_timepoints)``, or a list of
            cases of any lengths. NaN inside a case is a missing value.
        y : array-like of shape (n_cases,) or (n_cases, n_targets)
            The targets, in any unit.
        sample_weight : array-like of shape (n_cases,), optional
            A weight of 2 counts a case twice, and 0 leaves it out.
        groups : array-like of shape (n_cases,), optional
            The machine, subject or customer of each case. Whole groups are held out to choose the
            penalties and weights. Without it, equal cases and overlapping windows are recognized.

        Returns
        -------
        self
            The fitted regressor.
        """
        with self._fitting():
            targets = read_numbers(y, type(self).__name__)
            cases, weights = self._read_training(X, targets, sample_weight)
            self.ignored_, weights = ignore_outlying_targets(
                cases, targets, weights, self.ignore_outliers
            )
            self.target_shape_ = targets.shape[1:]
            self._fit(cases, targets.reshape(len(cases), -1), weights, groups, "numbers")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each case's targets.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases,) or (n_cases, n_targets)
            In the shape and unit of the `y` of `fit`.
        """
        return self._outputs(X).reshape(-1, *self.target_shape_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
