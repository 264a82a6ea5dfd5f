"""Which of a log's sequences are finished, from a boolean column or from the closing types.

`owner` is each row's sequence, and `order` sorts the rows by sequence and then by time. The order
of tied rows is often arbitrary, so all the rows at a sequence's last time count as its end.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..labels import factorize, join_labels, read_labels, warn_of_lookalikes
from ..time.timestamps import Times
from .attributes import is_missing, read_attribute


def finished_by_column(
    column: Any, what: str, stamps: Times, owner: np.ndarray, order: np.ndarray, names: list[Any]
) -> list[bool | None]:
    """Return each sequence's value, or None if its rows have none."""
    values = read_attribute(column, what)
    is_true, is_false = values == 1, values == 0
    if (is_other := ~(is_true | is_false | is_missing(values))).any():
        raise ValueError(
            f"{what} must hold True or False to say which sequences are finished, but row "
            f"{is_other.argmax()} has {values.item(is_other.argmax())!r:.40}. Make such a column, "
            'as with table["status"] == "closed", or pass a list of the types that close a case.'
        )
    ranks = _time_ranks(stamps, order)
    first_true = np.full(len(names), len(ranks))
    np.minimum.at(first_true, owner[is_true], ranks[is_true])
    if (turns_false := is_false & (ranks > first_true[owner])).any():
        row = turns_false.argmax()
        raise ValueError(
            f"Sequence {names[owner[row]]!r}: finished turns from true to false, at row {row}. "
            f"{what} may only turn true at a sequence's end. For a case that was reopened, give "
            "all its rows the present value."
        )
    has_true, has_false = (np.bincount(owner, flags) > 0 for flags in (is_true, is_false))
    return np.where(has_true | has_false, has_true, None).tolist()  # type: ignore[call-overload]


def finished_by_type(
    closing: Iterable[Any],
    types: np.ndarray | None,
    stamps: Times,
    owner: np.ndarray,
    order: np.ndarray,
) -> list[bool]:
    """Return whether each sequence ends in one of the `closing` types."""
    if types is None:
        raise ValueError("finished lists the types that close a case, so it needs type= too.")
    listed = factorize(read_labels(list(closing), "finished"))[0]
    if listed.dtype == bool and types.dtype != bool:
        raise ValueError("finished holds booleans. Put them in the table, and pass their name.")
    distinct, codes = factorize(types)
    is_absent = ~np.isin(listed.astype(object), distinct.astype(object))
    if is_absent.all():
        warnings.warn(
            f"No event has a type in finished={listed.tolist()!r:.80}, so all sequences are open. "
            f"The log has {distinct.tolist()!r:.200}. If all are open, pass finished=False.",
            stacklevel=3,
        )
    elif is_absent.any():
        warn_of_lookalikes(join_labels([distinct, listed[is_absent]], "types"), "finished")
    ranks = _time_ranks(stamps, order)
    last_rank = ranks[order[np.bincount(owner).cumsum() - 1]]
    closes = np.isin(distinct, listed[~is_absent])[codes] & (ranks == last_rank[owner])
    return (np.bincount(owner, closes) > 0).tolist()


def _time_ranks(stamps: Times, order: np.ndarray) -> np.ndarray:
    """Return numbers that rise with the time within each sequence, and are equal for ties."""
    times, ranks = stamps.values[order], np.empty(len(order), int)
    ranks[order] = np.cumsum(np.r_[False, times[1:] != times[:-1]])
    return ranks
