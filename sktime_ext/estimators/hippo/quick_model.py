"""The quick model of whole cases: the filter bank, a model for each table, and their stack.

Its state is a dict of arrays and plain values, so any estimator can save it as its own.

=============  ================================  ===========================================
Task           Targets                           Outputs
=============  ================================  ===========================================
"classes"      codes from 0, (n_cases,)          log-probabilities, (n_cases, n_classes)
"labels"       0 or 1, (n_cases, n_labels)       logits, (n_cases, n_labels)
"numbers"      any unit, (n_cases, n_targets)    predictions, (n_cases, n_targets)
=============  ================================  ===========================================
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import log_softmax

from ..._base import check_output_size
from ..._inputs.series.cases import Cases
from ..._numerics.filter_bank.bank import Bank, count_columns
from ..._numerics.filter_bank.rules import rule_features
from ..._numerics.models.folds import can_be_judged
from ..._numerics.models.ridge import Rows
from ..._numerics.models.stack import (
    FOR_CLASSES,
    Run,
    Tables,
    fit_for_classes,
    fit_for_numbers,
    score_stack,
)
from ..._progress import progress_bar
from ...transformers._filter_features import count_features, fit_features, map_features
from .dependence import Dependence, find_dependence

Task = Literal["classes", "labels", "numbers"]
State = dict[str, Any]

# Ridge decomposes a square matrix with a side of the fewer of cases and features. At this size
# that takes 5 GB and many minutes.
_LARGEST_SYSTEM = 20_000


class QuickFit(NamedTuple):
    """A fitted quick model."""

    state: State
    held_out: np.ndarray  # the outputs for each case that was used, from a fit without its fold
    dependence: Dependence


def fit_quick(
    cases: Cases,
    targets: np.ndarray,
    weights: np.ndarray,
    task: Task,
    seed: int,
    *,
    groups: np.ndarray | None = None,
    n_features: int | str = "auto",
    n_threads: int | None = None,
    verbose: bool | int | str = False,
) -> QuickFit:
    """Fit the cases whose weight is not 0. Their order does not matter.

    Copies of a case count as one case with their mean target and the sum of their weights: left
    out one at a time, they would predict each other.
    """
    n_classes = int(targets.max()) + 1 if task == "classes" else 0
    if not weights.all():
        used = np.flatnonzero(weights)
        cases, targets, weights = cases.take(used), targets[used], weights[used]
        groups = None if groups is None else groups[used]
    strata = targets if task == "classes" else np.zeros(len(cases), int)
    dependence = find_dependence(cases, strata, groups, n_threads)
    distinct, copy_of, folds, worth = dependence
    if min(len(distinct), count_features(n_features, len(distinct))) > _LARGEST_SYSTEM:
        raise ValueError(
            f"With more than {_LARGEST_SYSTEM:,} cases, n_features can be at most "
            f'{_LARGEST_SYSTEM:,}; got {n_features:,}. Lower it, or use "auto".'
        )
    columns = np.eye(n_classes)[targets] if task == "classes" else targets.astype(float)
    weights = weights / weights.max()
    merged = np.bincount(copy_of, weights)
    shares = weights / merged[copy_of]
    columns = np.column_stack([np.bincount(copy_of, shares * column) for column in columns.T])
    merged = merged / merged.mean()
    judged = can_be_judged(columns, folds) if task == "classes" else True
    rows = Rows(merged, folds, merged * worth * judged)

    training = cases.take(distinct)
    bank = fit_features(training, n_features, seed)
    if task == "numbers" and (training.lengths != bank["n_cells"]).any():
        # What comes next depends most on the latest samples, which cells would blur.
        bank["n_latest"] = -(-bank["n_cells"] // 4)
    tables = _compute_tables(bank, training, n_threads, verbose)
    with progress_bar(verbose, "Models", len(FOR_CLASSES), "model") as bar:
        run = Run(seed, n_threads, bar.update)
        if task == "numbers":
            state, held_out = fit_for_numbers(tables, columns, rows, run)
        else:
            if cases.n_channels == 1:  # the forest makes better use of so few summaries
                del tables["ranks"]
            state, held_out = fit_for_classes(tables, columns, rows, task == "classes", run)
        bar.update()
    state |= {"task": task, "bank": bank, "rules": None}
    return QuickFit(state, _normalize(state, held_out)[copy_of], dependence)


def predict_quick(
    state: State, cases: Cases, n_threads: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the float64 outputs for new cases, and how far each is beyond the training range.

    That is from 0 to 1, and always 0 for classes. At 1 only the linear model still applies.
    """
    outputs, beyond = np.empty((2, len(cases), len(state["intercepts"])))

    def predict(rows: slice, tables: Tables) -> None:
        if state["rules"]:
            tables["rules"] = rule_features(tables["ranks"], **state["rules"])
        outputs[rows], beyond[rows] = score_stack(state, tables)

    map_features(state["bank"], cases, predict, n_threads, for_models=True)
    return _normalize(state, outputs), beyond


def _normalize(state: State, outputs: np.ndarray) -> np.ndarray:
    return log_softmax(outputs, axis=1) if state["task"] == "classes" else outputs


def _compute_tables(
    bank: Bank, cases: Cases, n_threads: int | None, verbose: bool | int | str
) -> Tables:
    check_output_size(4 * len(cases) * count_columns(bank), "Lower n_features.")
    tables: Tables = {}
    with progress_bar(verbose, "Features", len(cases), "case") as bar:

        def write(rows: slice, block: Tables) -> None:
            for name, part in block.items():
                if name not in tables:  # of two threads that both allocate, one wins
                    tables.setdefault(name, np.empty((len(cases), *part.shape[1:]), part.dtype))
                tables[name][rows] = part
            bar.update(rows.stop - rows.start)

        map_features(bank, cases, write, n_threads, for_models=True)
    return tables
