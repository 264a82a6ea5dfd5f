"""Which parts of a series a prediction rests on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from ._base import check_count
from ._inputs.arrays import as_array
from ._inputs.series.cases import Cases
from ._inputs.series.containers import as_input, like_input, read_for
from ._numerics.blocks import LARGE_BLOCK
from ._numerics.occlusion import Background, background, effect_map, hide, list_windows
from ._progress import progress_bar

__all__ = ["occlusion"]

_FLOOR_RATIO = 1e-3  # a probability of 0 counts as this much of the least positive one

Score = Callable[[Any], np.ndarray]  # one number for each case of a collection


def occlusion(
    estimator: Any,
    X: Any,
    target: Any = None,
    *,
    window: int | None = None,
    baseline: Any = None,
    verbose: bool | str = "auto",
) -> Any:
    """Measure how much each part of each channel supports the prediction.

    One stretch of one channel is hidden at a time, and the case is predicted again. The result is
    how far the prediction falls: positive where the data supports it, and negative where the data
    speaks against it.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, regressor or transformer of series, or a Pipeline or search.
    X : array-like of shape (n_cases, n_channels, n_timepoints), or list
        The cases to explain, as the estimator takes them.
    target : label or int, default=None
        For a classifier the class, and None is each case's predicted class. With several labels,
        targets or features, the number of a column. None is then the likeliest label, and for a
        transformer the distance that its output moves.
    window : int, default=None
        Time points hidden at a time. None combines an 8th, a 16th and a 32nd of each case, which
        takes about 110 predictions per channel.
    baseline : float or array-like of shape (n_channels,), default=None
        The value that hides a stretch. None is the channel's median in that case, plus noise as
        strong as the channel's own. To see the effect of a channel's level, as of a static
        attribute, pass the means of the training data.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one on a terminal or in a notebook.

    Returns
    -------
    support : ndarray or list
        In the shape of `X`; a case that is a DataFrame gives one with the same columns. The unit is
        that of the prediction, and for a classifier log-odds or its ``decision_function``. Missing
        values and a time channel get 0, and padding gets NaN.

    See Also
    --------
    sktime_ext.plot.OcclusionDisplay : Draws the result over the series.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sktime_ext import STFTFeaturizer
    >>> from sktime_ext.inspection import occlusion
    >>> X, y = np.random.default_rng(0).normal(size=(60, 2, 200)), np.arange(60) % 2
    >>> X[y == 1, 1, 120:140] += 4 * np.sin(np.arange(20))
    >>> model = make_pipeline(STFTFeaturizer(16, scale="power"), Ridge()).fit(X, y)
    >>> support = occlusion(model, X[1:2])[0]
    >>> channel, time = np.unravel_index(support.argmax(), support.shape)
    >>> int(channel), bool(120 <= time < 140)
    (1, True)
    """
    check_is_fitted(estimator)
    check_count(window, "window", or_=[None])
    cases, time_channel = read_for(estimator, X)
    fixed = None if baseline is None else _read_baseline(baseline, cases)
    channels = [channel for channel in range(cases.n_channels) if channel != time_channel]
    pack = partial(as_input, cases=cases, X=X, time_channel=time_channel)
    maps = []
    with progress_bar(verbose, "Occlusion", len(cases), "case") as bar:
        for case in cases:
            whole = pack(case[None].astype(cases.dtype))
            score = _choose_score(estimator, whole, target)
            filler = background(case) if fixed is None else fixed
            windows, step = list_windows(case, channels, window), LARGE_BLOCK // case.size + 1
            scores = [
                score(pack(hide(case, filler, windows[first : first + step], cases.dtype)))
                for first in range(0, len(windows), step)
            ]
            effects = score(whole) - np.concatenate([np.empty(0), *scores])
            maps.append(effect_map(case, windows, effects).astype(cases.dtype))
            bar.update()
    return like_input(maps, cases, X)


def _read_baseline(baseline: Any, cases: Cases) -> Background:
    if cases.names and hasattr(baseline, "keys") and set(cases.names) <= set(baseline.keys()):
        baseline = [baseline[name] for name in cases.names]
    levels = as_array(baseline, "baseline")
    if levels.shape not in ((), (cases.n_channels,)) or not np.isfinite(levels).all():
        raise ValueError(
            f"baseline must be a finite number, or one for each of the {cases.n_channels} "
            f"channels; got {baseline!r}."
        )
    return Background(np.broadcast_to(levels, cases.n_channels), np.zeros(cases.n_channels))


def _choose_score(estimator: Any, case: Any, target: Any) -> Score:
    """Return the number to watch, given the unchanged `case` in a collection of its own."""
    if not hasattr(estimator, "predict"):
        return _transformer_score(estimator, case, target)
    predictions = estimator.predict(case)
    predicted = np.asarray(predictions[0])
    # A segmenter also gives several labels per case, but in a list.
    is_multi_label = predicted.ndim == 1 and not isinstance(predictions, list)
    if not hasattr(estimator, "classes_"):
        column = _column(target, predicted.size, 0 if predicted.size == 1 else None)
        return lambda X: _as_rows(estimator.predict(X))[:, column]
    class_scores = _class_scorer(estimator, case, is_multi_label)
    if is_multi_label:
        column = _column(target, len(predicted), int(class_scores(case).argmax()))
        return lambda X: class_scores(X)[:, column]
    classes = np.asarray(estimator.classes_).tolist()
    if target is not None and target not in classes:
        raise ValueError(f"target={target!r} is not among the classes {classes}.")
    labels = np.ravel(predicted).tolist() if target is None else [target] * predicted.size
    chosen = np.array([classes.index(label) for label in labels])
    return lambda X: _log_odds(class_scores(X), chosen)


def _transformer_score(transformer: Any, case: Any, target: Any) -> Score:
    original = _as_rows(transformer.transform(case))
    if target is None:
        return lambda X: -np.linalg.norm(_as_rows(transformer.transform(X)) - original, axis=1)
    column = _column(target, original.size, None)
    return lambda X: _as_rows(transformer.transform(X))[:, column]


def _as_rows(output: Any) -> np.ndarray:
    return np.asarray(output).reshape(len(output), -1)


def _column(target: Any, n_columns: int, default: int | None) -> int:
    column = default if target is None else target
    if not isinstance(column, int | np.integer) or not 0 <= column < n_columns:
        raise ValueError(
            f"The output has {n_columns} column(s), so target must be a number from 0 to "
            f"{n_columns - 1}; got {target!r}."
        )
    return int(column)


def _class_scorer(classifier: Any, case: Any, is_multi_label: bool) -> Score:
    """Return a function that scores the classes along axis 1.

    The scores are log-probabilities up to a constant or, with several labels, each one's log-odds.
    """

    def decisions(X: Any) -> np.ndarray:
        scores = np.asarray(classifier.decision_function(X), np.float64)
        return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores

    def probabilities(X: Any) -> np.ndarray:
        result = classifier.predict_proba(X)
        if is_multi_label and isinstance(result, list):  # a forest gives one table per label
            result = np.column_stack([table[:, -1] for table in result])
        return np.asarray(result, np.float64)

    def logarithms(X: Any) -> np.ndarray:
        p = probabilities(X)
        return np.log(p.clip(floor)) - (np.log((1 - p).clip(floor)) if is_multi_label else 0)

    # Probabilities round to 1 for a confident model, and would then show no change.
    if hasattr(classifier, "decision_function"):
        return decisions
    original = probabilities(case)
    floor = _FLOOR_RATIO * original[original > 0].min(initial=1)
    return logarithms


def _log_odds(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the log-odds of the `chosen` class; for a segmenter, their mean over time."""
    scores = scores.reshape(*scores.shape[:2], -1)
    is_chosen = np.arange(scores.shape[1])[:, None] == chosen
    own = np.where(is_chosen, scores, 0).sum(axis=1)
    return (own - logsumexp(np.where(is_chosen, -np.inf, scores), axis=1)).mean(axis=1)
