"""The quick models of a label or a number at every time point."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._base import check_choice, check_count, check_output_size, draw_seed, report_outliers
from ..._inputs.arrays import read_levels
from ..._inputs.series.cases import Cases
from ..._inputs.series.targets import UNLABELLED, check_classes, read_point_numbers
from ..._inputs.weights import class_weights, read_groups, read_weights
from .._segmenter import SegmenterMixin
from .base import MAX_WINDOW, QuickEstimator
from .point_model import Sample, as_targets, fit_labels, fit_numbers, map_outputs, outlying_points
from .point_stream import PointStream


class _PointModel(QuickEstimator):
    """What the segmenter and the regressor share."""

    causal: bool
    window: int | str
    model_: dict[str, Any]

    @property
    def window_(self) -> int:
        """Time points in the longest window."""
        return int(self.model_["layout"]["sizes"][-1])

    def _settings(self) -> dict[str, Any]:
        check_choice(self.causal, "causal", (True, False))
        check_count(self.window, "window", at_most=MAX_WINDOW, or_=["auto"])
        settings = {name: getattr(self, name) for name in ("window", "n_threads", "verbose")}
        return settings | {"causal": bool(self.causal), "seed": draw_seed(self.random_state)}


class HiPPOSegmenter(SegmenterMixin, _PointModel):
    """Label every time point of recordings, in seconds, and live if it is causal.

    At each point it reads the HiPPO-LegT memory of windows of several sizes. Ridge models on those
    are weighed and calibrated on held-out recordings. There is nothing to tune.

    Parameters
    ----------
    causal : bool, default=False
        Whether to read nothing after a time point. That is less accurate, and allows `stream`.
    unlabelled : label, optional
        The label of time points that are neither trained on nor scored. It may be NaN.
    window : int or "auto", default="auto"
        Time points in the longest window, rounded up to a power of two. "auto" spans about four
        segments, and at most 4,096 points.
    class_weight : dict or "balanced", optional
        Weights of the classes. The probabilities are calibrated for the weighted classes.
    random_state : int, RandomState or None, default=None
        Seeds the sample of training points and the random units.
    n_threads : int or None, default=None
        Threads that share the recordings. None follows the process's BLAS and OpenMP limits.
    verbose : bool or "auto", default="auto"
        Whether `fit` shows a progress bar. "auto" does for a long fit, on a terminal or in a
        notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, without `unlabelled`.
    window_ : int
        Time points in the longest window.
    model_ : dict
        The channels' scales and the weights, as plain arrays.
    n_channels_in_ : int
        The number of channels seen in `fit`.
    channel_names_in_ : ndarray of str
        The names of those channels, if they had any.

    See Also
    --------
    ConformerSegmenter : Slower, and adds a neural network.
    HiPPOPointRegressor : The same model for numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOSegmenter
    >>> labels = np.tile(np.repeat(["rest", "walk"], [120, 80]), 10)
    >>> signal = np.sin(np.arange(2000)) * np.where(labels == "walk", 1, 0.1)
    >>> model = HiPPOSegmenter(causal=True, random_state=0).fit([signal], [labels])
    >>> model.stream().update(signal[:300])[[60, 160, 260]].tolist()
    ['rest', 'walk', 'rest']
    """

    def __init__(
        self,
        causal: bool = False,
        unlabelled: Any = None,
        *,
        window: int | str = "auto",
        class_weight: Any = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.causal = causal
        self.unlabelled = unlabelled
        self.window = window
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the models on a sample of the labelled time points.

        Parameters
        ----------
        X : list or array
            Recordings of shape ``(n_channels, n_timepoints)``, or DataFrames with one row per
            time point, of any lengths. NaN is a missing value.
        y : list of array-like
            For each recording, one label per time point, or per epoch of one length.
        sample_weight : array-like of shape (n_recordings,), optional
            Weights of the recordings.
        groups : array-like of shape (n_recordings,), optional
            The machine or subject of each recording. Whole groups are held out to choose the
            penalties and weights. Without it, whole recordings are, or blocks of long ones.

        Returns
        -------
        self
            The fitted segmenter.
        """
        with self._fitting():
            settings = self._settings()
            cases, weights = self._read_cases(X, sample_weight)
            labels, known = self._read_training_labels(y, cases, weights)
            found = [np.unique(row) for row in labels if len(row)]
            self.classes_ = check_classes(np.unique(np.concatenate(found)))
            codes, n_classes = self._encode(labels, known), len(self.classes_)
            counts = [np.bincount(row[row != UNLABELLED], minlength=n_classes) for row in codes]
            by_class = class_weights(self.class_weight, self.classes_, weights @ counts)
            groups = read_groups(groups, len(cases))
            self.model_ = fit_labels(cases, codes, by_class, weights, groups, **settings)
        return self

    def stream(self, probabilities: bool = False) -> PointStream:
        """Return a stream that labels one recording as it arrives. It needs ``causal=True``.

        Parameters
        ----------
        probabilities : bool, default=False
            Whether `update` returns what `predict_proba` does, and not the labels.

        Returns
        -------
        PointStream
            At the start of a recording.
        """
        check_is_fitted(self)
        return PointStream(self, classes=None if probabilities else self.classes_.copy())

    def _map_logits(self, cases: Cases, use: Callable[[int, slice, np.ndarray], None]) -> None:
        map_outputs(self.model_, cases, use, self.n_threads)


class HiPPOPointRegressor(_PointModel):
    """Predict a number at every time point of recordings, with intervals, in seconds and live.

    At each point it reads the HiPPO-LegT memory of windows of several sizes. Ridge models and
    boosted trees on those are weighed on held-out recordings. There is nothing to tune.

    Parameters
    ----------
    causal : bool, default=True
        Whether to read nothing after a time point, which `stream` needs.
    window : int or "auto", default="auto"
        Time points in the longest window, rounded up to a power of two. "auto" is about half a
        recording, and at most 4,096 points or a 32nd of all.
    random_state : int, RandomState or None, default=None
        Seeds the sample of training points, the random units and the trees.
    n_threads : int or None, default=None
        Threads that share the recordings. None follows the process's BLAS and OpenMP limits.
    verbose : bool or "auto", default="auto"
        Whether `fit` shows a progress bar. "auto" does for a long fit, on a terminal or in a
        notebook.
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few targets that are far from all others and
        that the readings do not explain.

    Attributes
    ----------
    window_ : int
        Time points in the longest window.
    model_ : dict
        The channels' scales, the weights and the trees, as plain arrays.
    ignored_ : ndarray of int of shape (n_ignored, 2)
        The recording and the time point of each target that was left out as an outlier.
    n_channels_in_ : int
        The number of channels seen in `fit`.
    channel_names_in_ : ndarray of str
        The names of those channels, if they had any.

    See Also
    --------
    HiPPORegressor : One number for each whole series.
    HiPPOSegmenter : The same model for classes.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOPointRegressor
    >>> power = np.random.default_rng(0).random((5, 400))
    >>> heat = [np.convolve(x, 0.8 ** np.arange(30))[:400] for x in power]
    >>> model = HiPPOPointRegressor(random_state=0).fit(list(power[:4]), heat[:4])
    >>> model.score([power[4]], [heat[4]]) > 0.9
    True
    >>> model.predict_quantiles([power[4]], [0.1, 0.9])[0].shape
    (2, 400)
    """

    def __init__(
        self,
        causal: bool = True,
        *,
        window: int | str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool | str = "auto",
        ignore_outliers: bool = True,
    ) -> None:
        self.causal = causal
        self.window = window
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.ignore_outliers = ignore_outliers

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the models on a sample of the time points that have a target.

        Parameters
        ----------
        X : list or array
            Recordings of shape ``(n_channels, n_timepoints)``, or DataFrames with one row per
            time point, of any lengths. NaN is a missing value.
        y : list of array-like
            For each recording, one number per time point, or per epoch of one length. NaN stands
            where there is none.
        sample_weight : array-like of shape (n_recordings,), optional
            Weights of the recordings.
        groups : array-like of shape (n_recordings,), optional
            The machine or subject of each recording. Whole groups are held out to choose the
            penalties, weights and intervals. Without it, whole recordings are, or blocks of long
            ones.

        Returns
        -------
        self
            The fitted regressor.
        """
        with self._fitting():
            settings = self._settings()
            cases, weights = self._read_cases(X, sample_weight)
            targets = read_point_numbers(y, cases, type(self).__name__)
            targets[(weights == 0).repeat(cases.lengths)] = np.nan
            if (n_known := np.count_nonzero(~np.isnan(targets))) < 2:
                raise ValueError(
                    f"y has {n_known} number(s) that are not NaN; it takes two to fit."
                )
            is_ignored = np.zeros(len(targets), bool)
            if self.ignore_outliers:
                is_ignored = outlying_points(cases, targets, self.n_threads)

            def name(place: int) -> str:
                one = Sample(cases, np.array([place]))
                return f"case {one.recording[0]} at time point {one.point[0]} ({targets[place]})"

            ignored = Sample(cases, report_outliers(is_ignored, "y", name))
            self.ignored_ = np.column_stack([ignored.recording, ignored.point])
            targets[is_ignored] = np.nan
            groups = read_groups(groups, len(cases))
            self.model_ = fit_numbers(cases, targets, weights, groups, **settings)
        return self

    def predict(self, X: Any) -> list[np.ndarray]:
        """Return the expected target at each time point.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        list of ndarray of shape (n_timepoints,)
            For each recording without its NaN padding. If no training target was negative, no
            prediction is.
        """
        return self._predict(self._read_fitted(X), None)

    def predict_quantiles(self, X: Any, q: Any) -> list[np.ndarray]:
        """Return quantiles of the target at each time point, from the held-out errors.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.
        q : float or array-like of shape (n_quantiles,)
            Levels between 0 and 1. ``[0.1, 0.9]`` gives an 80% interval.

        Returns
        -------
        list of ndarray of shape (n_quantiles, n_timepoints)
            For each recording without its NaN padding.
        """
        return self._predict(self._read_fitted(X), read_levels(q))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², over all time points with a target.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.
        y : list of array-like
            Their true targets.
        sample_weight : array-like of shape (n_recordings,), optional
            Weights of the recordings.

        Returns
        -------
        float
            At most 1.
        """
        cases = self._read_fitted(X)
        targets = read_point_numbers(y, cases, "score")
        known, weights = ~np.isnan(targets), read_weights(sample_weight, len(cases))
        weights = None if weights is None else weights.repeat(cases.lengths)[known]
        predicted = np.concatenate(self._predict(cases, None))
        return float(r2_score(targets[known], predicted[known], sample_weight=weights))

    def stream(self, q: Any = None) -> PointStream:
        """Return a stream that predicts for one recording as it arrives. It needs ``causal=True``.

        Parameters
        ----------
        q : float or array-like of shape (n_quantiles,), optional
            With these levels, `update` returns what `predict_quantiles` does.

        Returns
        -------
        PointStream
            At the start of a recording.
        """
        check_is_fitted(self)
        return PointStream(self, levels=None if q is None else read_levels(q))

    def _predict(self, cases: Cases, levels: np.ndarray | None) -> list[np.ndarray]:
        shape = () if levels is None else levels.shape
        check_output_size(8.0 * np.prod(shape) * cases.lengths.sum(), "Pass fewer recordings.")
        results = [np.empty((*shape, n)) for n in cases.lengths]

        def write(index: int, points: slice, outputs: np.ndarray) -> None:
            results[index][..., points] = as_targets(self.model_, outputs, levels)

        map_outputs(self.model_, cases, write, self.n_threads)
        return results

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
