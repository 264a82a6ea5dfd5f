"""What a training log shows of how it was exported: missing cases, and unmarked finishes."""

import warnings
from itertools import compress

import numpy as np

from ...events import EventSequence
from .steps import Steps

_FEWEST_CASES = 20  # so many finishes do not go missing, or follow one type, by chance
_MATERIAL_SHARE = 0.1  # of the log's finishes; fewer missing ones hardly bias a forecast
_MOSTLY_LAST = 0.75  # a closing type is followed only where a case is reopened


def drop_survivors(steps: Steps, sequences: list[EventSequence]) -> np.ndarray:
    """Stop scoring the old cases of a left-truncated log, and return their positions."""
    finished = np.isinf(steps.wait[steps.last]) & steps.is_open.any()
    finished |= np.isin(steps.types[steps.last], find_closing_types(steps))
    is_survivor = find_survivors(sequences, finished)
    if is_survivor.any():
        rows = is_survivor[steps.sequence]
        steps.scored[rows] = steps.observed[rows] = False
        first = min(s.times[-1] for s in compress(sequences, finished) if len(s))
        warnings.warn(
            f"{is_survivor.sum()} sequence(s) left out of the fit: they began before {first}, "
            "when the first one finished. Many should have finished earlier, so the log seems to "
            "lack those that did, and to hold only the slowest old cases. They are still "
            "forecast. See ignored_ for the positions, or pass ignore_outliers=False.",
            stacklevel=3,
        )
    return np.flatnonzero(is_survivor)


def find_survivors(sequences: list[EventSequence], finished: np.ndarray) -> np.ndarray:
    """Mark the sequences that began before the first finish, if the log is left-truncated.

    An export of "the tickets that were open at some time since May" has only the slowest of the
    older tickets, and none that finished before May. They would teach that old tickets never do.
    The sign of it is that many should have finished before the first did, at the log's own rate
    for each age (the Nelson-Aalen estimate). In a whole log about one should.
    """
    if not finished.any():
        return finished
    began = np.array([sequence.origin for sequence in sequences])
    last = np.array([sequence.elapsed.max(initial=0) for sequence in sequences])
    ages = np.where(finished, last, np.fmax(last, [sequence.window[1] for sequence in sequences]))
    age_at_first_finish = (began + ages)[finished].min() - began
    order = np.lexsort((~finished, ages))
    hazard = np.r_[0, np.cumsum(finished[order] / np.arange(len(order), 0, -1))]
    n_missing = hazard[np.searchsorted(ages[order], np.minimum(age_at_first_finish, ages))].sum()
    is_truncated = n_missing > max(_FEWEST_CASES, _MATERIAL_SHARE * finished.sum())
    is_survivor = age_at_first_finish > 0
    return is_survivor & (is_truncated and finished[~is_survivor].sum() >= _FEWEST_CASES)


def find_closing_types(steps: Steps) -> np.ndarray:
    """Return the types that are mostly a silent sequence's last, if no finish is marked.

    There must be other types too, which mostly are not: most customers may simply buy once.
    """
    if steps.is_open.any() or np.isinf(steps.wait).any():
        return np.arange(0)
    rows = steps.scored & (steps.types >= 0)
    n_events = np.bincount(steps.types[rows])
    n_last = np.bincount(steps.types[rows], ~steps.observed[rows])
    closes = (n_last >= _FEWEST_CASES) & (n_last > _MOSTLY_LAST * n_events)
    others_go_on = n_last[~closes].sum() < 0.5 * n_events[~closes].sum()
    return np.flatnonzero(closes & others_go_on)


def warn_of_closing_types(steps: Steps, types: np.ndarray) -> None:
    """Warn of a log of cases that close, in which the model is not told which have."""
    if closing := types[find_closing_types(steps)].tolist():
        warnings.warn(
            f"Events of the types {closing!r:.200} are seldom followed by another, but no "
            "sequence is marked as finished or as open. A silent open case may then be taken for "
            "a finished one, and the reverse. Pass finished= to to_sequences: a boolean column, "
            "or a list of the types that close a case.",
            stacklevel=3,
        )
