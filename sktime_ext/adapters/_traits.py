"""What both libraries need to be told about an estimator."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..transformers.hippo import HiPPOFeaturizer
from ..transformers.hippo_filter_bank import HiPPOFilterBank
from ..transformers.zca import ZCAWhitener


class Traits(NamedTuple):
    """An estimator's role and abilities, under its present parameters."""

    role: str  # "transformer", "classifier", "regressor" or "segmenter"
    allows_nan: bool
    gives_table: bool  # one row per case, and not series
    keeps_times: bool  # one output for each time point
    invertible: bool
    multi_output: bool
    repeatable: bool


def traits(estimator: BaseEstimator) -> Traits:
    """Describe a series estimator, or a Pipeline that starts with one, and refuse any other."""
    steps = list(_steps(estimator))
    is_instance = bool(steps) and isinstance(steps[0], BaseEstimator)
    if not (is_instance and get_tags(steps[0]).input_tags.three_d_array):
        raise TypeError(
            "Expected an instance of STFTFeaturizer, HiPPOClassifier or another series estimator "
            f"of sktime_ext, or a Pipeline that starts with one; got {estimator!r}."
        )
    if (
        hasattr(steps[-1], "stream")
        and hasattr(steps[-1], "predict")
        and _role(steps[-1]) != "segmenter"
    ):
        raise TypeError(
            f"There is no adapter for {type(steps[-1]).__name__}. Call it directly: it takes "
            "a list of DataFrames, as sktime's df-list is, and aeon's arrays."
        )
    whitens = [isinstance(step, ZCAWhitener) for step in steps]
    return Traits(
        role=_role(steps[-1]),
        allows_nan=get_tags(steps[0]).input_tags.allow_nan,
        gives_table=any(map(_gives_table, steps)),
        keeps_times=all(map(_keeps_times, steps)),
        invertible=all(whitens),
        multi_output=get_tags(steps[-1]).target_tags.multi_output,
        repeatable=all(getattr(step, "random_state", 0) is not None for step in steps),
    )


def array_clone(estimator: BaseEstimator) -> Any:
    """Return an unfitted copy that returns arrays whatever ``set_output`` or the config says."""
    copy = clone(estimator)
    return copy.set_output(transform="default") if hasattr(copy, "transform") else copy


def last_step(estimator: BaseEstimator) -> Any:
    """Return the estimator itself, or the end of a Pipeline."""
    return list(_steps(estimator))[-1]


def examples(role: str) -> list[dict[str, Any]]:
    """Return small settings for the libraries' own checks."""
    if role == "invertible":
        return [{"estimator": ZCAWhitener(method)} for method in ("zca", "pca")]
    if role == "transformer":
        return [{"estimator": HiPPOFeaturizer(4, output=o)} for o in ("features", "sequence")]
    from ..estimators.conformer import ConformerClassifier, ConformerRegressor  # loads torch

    model = ConformerClassifier if role == "classifier" else ConformerRegressor
    small: dict[str, Any] = {"n_layers": 1, "n_heads": 2, "max_epochs": 1, "random_state": 0}
    return [{"estimator": model(d_model=width, **small)} for width in (8, 12)]


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _steps(step)
    elif estimator not in (None, "passthrough"):
        yield estimator


def _role(step: Any) -> str:
    if hasattr(step, "unlabelled"):  # importing the segmenter's class would load torch
        return "segmenter"
    if is_classifier(step):
        return "classifier"
    return "regressor" if is_regressor(step) else "transformer"


def _gives_table(step: Any) -> bool:
    return isinstance(step, HiPPOFilterBank) or getattr(step, "output", None) == "features"


def _keeps_times(step: Any) -> bool:
    if isinstance(step, HiPPOFeaturizer):
        return step.output == "sequence" and step.stride == 1
    return isinstance(step, ZCAWhitener)
