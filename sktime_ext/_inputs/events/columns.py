"""The types, vertices and attributes of many sequences, end to end, and the labels they use."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np

from ..labels import encode_labels, factorize, join_labels, warn_of_lookalikes
from .attributes import as_categories

MAX_FEATURES = 1024
MAX_CATEGORIES = 2048  # per column; the rarer ones are read as unknown
# A category must recur, and in several sequences: an identifier says nothing about new sequences.
_FEWEST_REPEATS = 3
_FEWEST_TO_WARN = 30  # distinct values; fewer may be rare only because the log is small
_RANK_LEVELS = np.r_[0, 0.002, np.linspace(0.01, 0.99, 33), 0.998, 1]

Features = dict[str, np.ndarray] | None  # of one sequence


def distinct_marks(labels: np.ndarray | None, what: str) -> np.ndarray | None:
    """Return the sorted "types" or "vertices" of a training log, or None if it has none."""
    if labels is None:
        return None
    distinct = factorize(labels)[0]
    warn_of_lookalikes(distinct, f"The list of {what}")
    return distinct


def encode_marks(labels: np.ndarray | None, known: np.ndarray, what: str) -> np.ndarray:
    """Return each of the "types" or "vertices" as an index into `known`, or UNKNOWN."""
    if labels is None:
        raise ValueError(
            f"The model was fitted with {what}, but these sequences have none. Pass each as "
            f"EventSequence(times, {what}=...)."
        )
    codes = encode_labels(labels, known, what)
    if (codes < 0).any():
        unseen = factorize(labels[codes < 0])[0]
        warn_of_lookalikes(join_labels([known, unseen], what), f"The list of known and new {what}")
    return codes


def feature_names(features: Iterable[Features]) -> list[str]:
    """Return the sorted names of the attributes that any of these sequences has."""
    names = sorted({name for each in features for name in each or ()})
    if len(names) > MAX_FEATURES:
        raise ValueError(f"There are {len(names):,} features, and the limit is {MAX_FEATURES:,}.")
    return names


def read_columns(features: Mapping[int, Features], name: str) -> list[np.ndarray]:
    """Return an attribute of each sequence, which must have it. The keys are their positions."""
    try:
        return [each[name] for each in features.values()]  # type: ignore[index]
    except (KeyError, TypeError):
        index = next(index for index, each in features.items() if name not in (each or ()))
        raise ValueError(
            f"Sequence {index} has no feature {name!r}. Pass it in features=, with None or NaN "
            "where it is unknown."
        ) from None


def join_columns(
    columns: list[np.ndarray], name: str, categorical: bool | None = None
) -> np.ndarray:
    """Concatenate columns as the kind that `fit` saw, or at `fit`, as categories if any is."""
    joined = np.concatenate(columns) if columns else np.empty(0)
    if joined.dtype == object if categorical is None else categorical:
        is_mixed = joined.dtype != object or len({column.dtype for column in columns}) > 1
        return as_categories(joined) if is_mixed else joined
    try:
        return joined.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"Feature {name!r} held numbers at fit, but now: {error}.") from None


def rank_knots(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some of the values, rising, and each one's middle rank as a share of them all."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) == 0:
        return np.zeros(1), np.full(1, 0.5)
    knots = np.unique(ordered[np.round(_RANK_LEVELS * (len(ordered) - 1)).astype(int)])
    ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return knots, ranks / len(ordered)


def common_categories(values: np.ndarray, owner: np.ndarray, name: str) -> np.ndarray:
    """Return the sorted categories that recur. `owner` is each value's sequence."""
    distinct, codes = factorize(values)
    n_events = np.bincount(codes, minlength=len(distinct))
    pairs = np.unique(owner * len(distinct) + codes)
    n_sequences = np.bincount(pairs % max(len(distinct), 1), minlength=len(distinct))
    has_many = len(np.unique(owner)) >= 10 * _FEWEST_REPEATS
    is_common = (n_events >= _FEWEST_REPEATS) & (n_sequences >= _FEWEST_REPEATS * has_many)
    commonest = np.argsort(-n_events * is_common, kind="stable")[:MAX_CATEGORIES]
    kept = np.sort(commonest[is_common[commonest]])
    _warn_if_hardly_used(distinct, n_events[kept].sum() / max(len(values), 1), name)
    return distinct[kept]


def _warn_if_hardly_used(distinct: np.ndarray, known_share: float, name: str) -> None:
    """Amounts as text, such as "495,46" or a column with one "n/a", become rare categories."""
    import pandas as pd

    is_text = np.isnan(pd.to_numeric(distinct, errors="coerce").astype(float))
    is_amount = pd.Series(distinct, dtype=object).str.fullmatch(r"\W*\d[\d\s]*[.,][\d.,]+\W*")
    looks_numeric = is_text.any() and (is_amount | ~is_text).mean() >= 0.95
    if looks_numeric or (known_share < 0.5 and len(distinct) > _FEWEST_TO_WARN):
        warnings.warn(
            f"Feature {name!r} is read as categories, such as {distinct[is_text.argmax()]!r:.40}, "
            f"and {known_share:.0%} of its values recur often enough to be used. If it holds "
            "amounts, convert it to numbers, as pandas.to_numeric does. If it is an id, drop it.",
            stacklevel=5,
        )
