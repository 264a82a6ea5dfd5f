"""Events' attributes as network inputs, and what `fit` learns of each column to make them.

An attribute keeps its latest known value until an event gives another. Numbers become normal
scores of their training ranks, so their unit and their tails do not matter.
"""

import warnings
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..._inputs.events.attributes import as_categories, is_missing
from ..._inputs.labels import UNKNOWN, encode_labels, factorize
from .steps import Log

MAX_FEATURES = 1024
MAX_CATEGORIES = 2048  # per column; the rarer ones are read as unknown
# A category must recur, and in several sequences: an identifier tells nothing of new ones.
_FEWEST_REPEATS = 3
_FEWEST_TO_WARN = 30  # distinct values; fewer may be rare only because the log is small
_RANK_LEVELS = np.r_[0, 0.002, np.linspace(0.01, 0.99, 33), 0.998, 1]
_LARGEST_SCORE = 3.0

Attribute = dict[str, Any]  # plain values, since it is saved


def learn_attributes(log: Log) -> list[Attribute]:
    """Describe each column: its name, its `categories` or `knots` and `scores`, and its gaps."""
    names = sorted({name for sequence in log.sequences for name in sequence.features or ()})
    if len(names) > MAX_FEATURES:
        raise ValueError(f"There are {len(names):,} features, and the limit is {MAX_FEATURES:,}.")
    owner, is_kept = _rows(log)
    attributes = []
    for name in names:
        column = _join(_columns(log, name), name)
        given = is_kept & ~is_missing(column)
        attribute: Attribute = {"name": name, "has_gaps": bool((given != is_kept).any())}
        if column.dtype == object:
            attribute["categories"] = _common_categories(column[given], owner[given], name)
        else:
            attribute["knots"], attribute["scores"] = _normal_scores(column[given])
        attributes.append(attribute)
    return attributes


def input_sizes(attributes: list[Attribute]) -> dict[str, int]:
    """Return the sizes of the embedding that reads what `encode_attributes` gives."""
    n_gappy = sum(attribute["has_gaps"] for attribute in attributes)
    tables = [attribute["categories"] for attribute in attributes if "categories" in attribute]
    return {
        "n_numbers": len(attributes) - len(tables) + n_gappy,
        "n_categories": sum(map(len, tables)),
        "n_updates": len(tables) + n_gappy,
    }


def encode_attributes(log: Log, attributes: list[Attribute]) -> dict[str, np.ndarray]:
    """Return the `numbers`, `categories` and `updates` of each row of the log."""
    if not attributes:
        return {}
    owner, is_kept = _rows(log)
    first = np.searchsorted(owner, owner)
    numbers, categories, updates, n_categories = [], [], [], 0
    for attribute in attributes:
        column = _join(_columns(log, attribute["name"]), attribute["name"], like=attribute)
        given = ~is_missing(column)
        latest = np.maximum.accumulate(np.where(given, np.arange(len(column)), -1))
        is_known = latest >= first
        if "categories" in attribute:
            distinct, codes = factorize(column)
            codes = np.where(is_known, codes[latest], UNKNOWN)
            # A change of hands means something, even between two that `fit` never saw.
            before = np.roll(codes, 1)
            updates.append((codes != before) & (before != UNKNOWN) & (latest > first))
            known = encode_labels(distinct, attribute["categories"], attribute["name"])
            known = np.where(known == UNKNOWN, UNKNOWN, known + n_categories)
            categories.append(np.append(known, UNKNOWN)[codes])
            n_categories += len(attribute["categories"])
        else:
            scores = np.interp(column[latest], attribute["knots"], attribute["scores"])
            numbers.append(np.where(is_known, scores, 0))
        if attribute["has_gaps"]:
            numbers.append(~is_known)
            updates.append(given)

    def stack(columns: list[np.ndarray], dtype: type, marker: int) -> np.ndarray:
        table: np.ndarray = np.array(columns, dtype).reshape(len(columns), len(owner)).T
        return log.with_markers(table[is_kept], marker)

    return {
        "numbers": stack(numbers, np.float32, 0),
        "categories": stack(categories, np.int64, UNKNOWN),
        "updates": stack(updates, np.float32, 0),
    }


def _rows(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Return the sequence of each value of `_columns`, and whether it is an event of the log."""
    has_summary = log.skipped > 0
    sizes = log.sizes - log.has_marker + has_summary
    is_kept = np.ones(sizes.sum(), bool)
    is_kept[(np.cumsum(sizes) - sizes)[has_summary]] = False
    return np.repeat(np.arange(len(sizes)), sizes), is_kept


def _columns(log: Log, name: str) -> list[np.ndarray]:
    """Return each sequence's values. Skipped events are summed up as their latest known value."""
    columns = []
    for index, (sequence, skip) in enumerate(zip(log.sequences, log.skipped.tolist(), strict=True)):
        if len(sequence) == 0:
            continue
        column = (sequence.features or {}).get(name)
        if column is None:
            raise ValueError(
                f"Sequence {index} has no feature {name!r}. Pass it in features=, with None or NaN "
                "where it is unknown."
            )
        if skip:
            latest = skip - 1 - is_missing(column[skip - 1 :: -1]).argmin()
            column = np.concatenate([column[latest : latest + 1], column[skip:]])
        columns.append(column)
    return columns


def _join(columns: list[np.ndarray], name: str, like: Attribute | None = None) -> np.ndarray:
    """Concatenate columns as the kind that `fit` saw, or at `fit`, as categories if any is."""
    joined = np.concatenate(columns) if columns else np.empty(0)
    if "categories" in like if like else joined.dtype == object:
        is_mixed = joined.dtype != object or any(column.dtype != object for column in columns)
        return as_categories(joined) if is_mixed else joined
    try:
        return joined.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"Feature {name!r} held numbers at fit, but now: {error}.") from None


def _common_categories(values: np.ndarray, owner: np.ndarray, name: str) -> np.ndarray:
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


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rising values, and the normal quantile of each one's middle rank."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) == 0:
        return np.zeros(1), np.zeros(1)
    knots = np.unique(ordered[np.round(_RANK_LEVELS * (len(ordered) - 1)).astype(int)])
    ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return knots, np.clip(ndtri(ranks / len(ordered)), -_LARGEST_SCORE, _LARGEST_SCORE)
