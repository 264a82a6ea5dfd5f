"""Events' attributes as network inputs, and what `fit` learns of each column to make them.

An attribute keeps its latest known value until an event gives another. Numbers become normal
scores of their training ranks, so their unit and their tails do not matter.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from ..._inputs.events.attributes import is_missing
from ..._inputs.events.columns import (
    common_categories,
    feature_names,
    join_columns,
    rank_knots,
    read_columns,
)
from ..._inputs.labels import UNKNOWN, encode_labels, factorize
from .steps import Log

_LARGEST_SCORE = 3.0

Attribute = dict[str, Any]  # plain values, since it is saved


def learn_attributes(log: Log) -> list[Attribute]:
    """Describe each column: its name, its `categories` or `knots` and `scores`, and its gaps."""
    owner, is_kept = _rows(log)
    attributes = []
    for name in feature_names(sequence.features for sequence in log.sequences):
        column = join_columns(_columns(log, name), name)
        given = is_kept & ~is_missing(column)
        attribute: Attribute = {"name": name, "has_gaps": bool((given != is_kept).any())}
        if column.dtype == object:
            attribute["categories"] = common_categories(column[given], owner[given], name)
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
        name = attribute["name"]
        column = join_columns(_columns(log, name), name, "categories" in attribute)
        given = ~is_missing(column)
        latest = np.maximum.accumulate(np.where(given, np.arange(len(column)), -1))
        is_known = latest >= first
        if "categories" in attribute:
            distinct, codes = factorize(column)
            codes = np.where(is_known, codes[latest], UNKNOWN)
            # A change of category is informative, even between two that `fit` never saw.
            before = np.roll(codes, 1)
            updates.append((codes != before) & (before != UNKNOWN) & (latest > first))
            known = encode_labels(distinct, attribute["categories"], name)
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
    features = {index: each.features for index, each in enumerate(log.sequences) if len(each)}
    columns, skipped = read_columns(features, name), log.skipped[list(features)]
    for place in np.flatnonzero(skipped):
        column, skip = columns[place], skipped[place]
        latest = skip - 1 - is_missing(column[skip - 1 :: -1]).argmin()
        columns[place] = np.concatenate([column[latest : latest + 1], column[skip:]])
    return columns


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rising values, and the normal quantile of each one's middle rank."""
    knots, ranks = rank_knots(values)
    return knots, np.clip(ndtri(ranks), -_LARGEST_SCORE, _LARGEST_SCORE)
