"""The closed-form series model: the filter bank, a ridge model per table, and their stack.

Its state is a dict of arrays and plain values, so any estimator can save it as its own.

=============  ================================  ===========================================
Task           Targets                           Outputs
=============  ================================  ===========================================
"classes"      codes from 0, (n_cases,)          log-probabilities, (n_cases, n_classes)
"labels"       0 or 1, (n_cases, n_labels)       logits, (n_cases, n_labels)
"numbers"      any unit, (n_cases, n_targets)    predictions, (n_cases, n_targets)
=============  ================================  ===========================================
"""

from hashlib import sha1
from typing import Any, Literal

import numpy as np
from scipy.special import log_softmax

from .._base import check_output_size
from .._inputs.cases import Cases
from .._numerics.filter_bank.bank import TABLES, Bank
from .._numerics.filter_bank.rules import Rules, draw_rules, rule_features
from .._numerics.logistic import fit_logistic
from .._numerics.ridge import Ridge, fit_ridge, predict_ridge
from .._numerics.stacking import stack_classes, stack_numbers
from .._progress import progress_bar
from ..transformers._filter_features import count_features, fit_features, map_features, take

Task = Literal["classes", "labels", "numbers"]
State = dict[str, Any]

# Cases are sorted by this many of their first values, which no change of unit reorders.
_SORT_VALUES = 16
# Ridge decomposes a square matrix with a side of the fewer of cases and features. At this size
# that takes 5 GB and many minutes.
_LARGEST_SYSTEM = 20_000
_FEATURES_PER_RULE = 4  # so that the rules add little to the time of a fit


def fit_closed_form(
    cases: Cases,
    targets: np.ndarray,
    weights: np.ndarray | None,
    task: Task,
    seed: int,
    n_threads: int | None = None,
    *,
    n_features: int | str = "auto",
    verbose: bool | int | str = False,
) -> tuple[State, np.ndarray]:
    """Return the state, and the outputs for each training case from a fit without that case.

    Copies of a case count as one case with the sum of their weights: left out one at a time, they
    would predict each other. The order of the cases does not matter.
    """
    weights = np.ones(len(cases)) if weights is None else weights
    columns = np.eye(targets.max() + 1)[targets] if task == "classes" else targets.astype(float)
    used = np.flatnonzero(weights > 0)
    distinct, copy_of = _find_copies(cases, targets, used)
    merged = np.bincount(copy_of, weights[used] / weights.max())

    if min(len(distinct), count_features(n_features, len(distinct))) > _LARGEST_SYSTEM:
        raise ValueError(
            f"With more than {_LARGEST_SYSTEM:,} cases, n_features can be at most "
            f'{_LARGEST_SYSTEM:,}; got {n_features:,}. Lower it, or use "auto".'
        )
    training = take(cases, distinct)
    bank = fit_features(training, n_features, seed)
    tables = _compute_tables(bank, training, n_threads, verbose)
    # For classes the rules gained nothing, on the benchmark sets or on intensive-care records.
    rules = _add_rules(tables, seed) if task == "numbers" else None
    state, outputs = _fit_models(
        tables, columns[distinct], merged / merged.mean(), task, n_threads, verbose
    )
    state |= {"bank": bank, "rules": rules}
    left_out = np.empty(columns.shape)
    left_out[used] = outputs[copy_of]
    if len(unused := np.flatnonzero(weights == 0)):
        left_out[unused] = predict_closed_form(state, take(cases, unused), n_threads)
    return state, left_out


def predict_closed_form(state: State, cases: Cases, n_threads: int | None = None) -> np.ndarray:
    """Return the outputs for new cases, in float64."""
    models = {name: Ridge(**fields) for name, fields in state["models"].items()}
    scores = np.empty((len(models), len(cases), len(state["intercepts"])))

    def predict(rows: slice, tables: dict[str, np.ndarray]) -> None:
        if state["rules"]:
            ranks = np.ascontiguousarray(tables["ranks"])
            tables["rules"] = rule_features(ranks, *Rules(**state["rules"]))
        for index, (name, model) in enumerate(models.items()):
            scores[index, rows] = predict_ridge(model, np.ascontiguousarray(tables[name]))

    map_features(state["bank"], cases, predict, n_threads)
    return _outputs(state, scores)


def _find_copies(
    cases: Cases, targets: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct cases among `indices`, sorted by content, and each one's place there."""
    keys = []
    for index in indices:
        values = np.fmin(cases[index], np.inf, dtype=np.float64, order="C")  # NaN does not sort
        digest = sha1(values.data, usedforsecurity=False).digest()
        keys.append((tuple(values[0, :_SORT_VALUES].tolist()), digest, targets[index].tobytes()))
    place = {key: number for number, key in enumerate(sorted(set(keys)))}
    copy_of = np.array([place[key] for key in keys])
    return indices[np.unique(copy_of, return_index=True)[1]], copy_of


def _add_rules(tables: dict[str, np.ndarray], seed: int) -> dict[str, np.ndarray] | None:
    """Add a table of rules on the ranks that vary, if any does, and return those rules."""
    if "ranks" not in tables:
        return None
    ranks = tables["ranks"]
    varying = 2 * np.flatnonzero(np.ptp(ranks[:, ::2], axis=0))  # the odd columns are squares
    if len(varying) == 0:
        return None
    n_rules = sum(table.shape[1] for table in tables.values()) // _FEATURES_PER_RULE
    rules = draw_rules(ranks, varying, n_rules, seed)
    tables["rules"] = rule_features(ranks, *rules)
    return rules._asdict()


def _fit_models(
    tables: dict[str, np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    task: Task,
    n_threads: int | None,
    verbose: bool | int | str,
) -> tuple[State, np.ndarray]:
    """Fit distinct cases, whose weights have mean 1; `targets` has one column per output.

    `tables` is emptied on the way, to free its memory.
    """
    mean = np.average(targets, axis=0, weights=weights)
    scale = _deviations(targets - mean, weights) if task == "numbers" else np.ones(len(mean))
    centered = (targets - mean) / scale
    scored = np.ones(len(targets), bool)
    if task == "classes":  # the only case of a class cannot be predicted from the others
        scored = targets @ targets.sum(axis=0) > 1

    models, left_out = {}, []
    with progress_bar(verbose, "Ridge models", len(tables), "model") as bar:
        for name in list(tables):
            table = tables.pop(name)
            # Risk factors lie in the ranks. On the filters the step would double the time.
            if name == "ranks" and task == "classes" and len(mean) == 2 and mean.all():
                model, scores = fit_logistic(
                    table, targets, weights, scored=scored, n_threads=n_threads
                )
            else:
                model, scores = fit_ridge(
                    table,
                    centered,
                    weights,
                    scored=scored,
                    shared_penalty=task == "classes",
                    n_threads=n_threads,
                )
            models[name] = model._asdict()
            left_out.append(scores)
            bar.update()

    scores = np.stack(left_out)
    if task == "classes":
        factors, intercepts = stack_classes(scores, targets, weights, scored)
        factors = np.tile(factors[:, None], len(mean))
    elif task == "labels":
        factors, intercepts = _stack_labels(scores, targets, weights)
    else:
        stacks = [stack_numbers(scores[..., j], centered[:, j], weights) for j in range(len(mean))]
        factors, intercepts = np.column_stack(stacks) * scale, mean
    state = {
        "task": task,
        "models": models,
        "model_weights": factors,  # (n_models, n_outputs)
        "intercepts": intercepts,
    }
    return state, _outputs(state, scores)


def _deviations(centered: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's weighted deviation, or 1 for a constant. No square can overflow."""
    largest = abs(centered).max(axis=0)
    largest[largest == 0] = 1.0
    relative = np.sqrt(np.average(np.square(centered / largest), axis=0, weights=weights))
    return np.where(relative > 0, relative * largest, 1.0)


def _compute_tables(
    bank: Bank, cases: Cases, n_threads: int | None, verbose: bool | int | str
) -> dict[str, np.ndarray]:
    widths = {name: bank["n_columns"][name] for name in TABLES if bank["n_columns"][name]}
    check_output_size(4 * len(cases) * sum(widths.values()), "Lower n_features.")
    tables = {name: np.empty((len(cases), width), np.float32) for name, width in widths.items()}
    with progress_bar(verbose, "Features", len(cases), "case") as bar:

        def write(rows: slice, block: dict[str, np.ndarray]) -> None:
            for name, table in tables.items():
                table[rows] = block[name]
            bar.update(rows.stop - rows.start)

        map_features(bank, cases, write, n_threads)
    return tables


def _stack_labels(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Stack each label as a pair of classes, absent and present, and return the logits' terms."""
    factors, intercepts = np.empty((len(scores), targets.shape[1])), np.empty(targets.shape[1])
    for label, present in enumerate(targets.T):
        pair = np.column_stack([1 - present, present])
        pair_scores = scores[..., label, None] * [-1, 1]
        factor, both = stack_classes(pair_scores, pair, weights, pair @ pair.sum(axis=0) > 1)
        factors[:, label], intercepts[label] = 2 * factor, both[1] - both[0]
    return factors, intercepts


def _outputs(state: State, scores: np.ndarray) -> np.ndarray:
    """Join the models' scores, which are (n_models, n_cases, n_outputs)."""
    joined = state["intercepts"] + sum(scores * state["model_weights"][:, None])
    return log_softmax(joined, axis=1) if state["task"] == "classes" else joined
