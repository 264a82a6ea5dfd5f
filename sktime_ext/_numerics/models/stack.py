"""Ridge models on the tables of features and a forest, joined into one model.

The fitted stack is a dict of plain values. Its outputs are ``intercepts`` plus each model's scores
times its row of ``model_weights``: logits for classes and labels, and predictions for numbers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .folds import training_means
from .forest import Forest, fit_forest, predict_forest
from .logistic import fit_logistic
from .random_units import RandomUnits, draw_units, with_units
from .ridge import Ridge, Rows, fit_ridge, predict_ridge
from .stacking import fit_confusions, logit_per_share, rescale_logits, stack_classes, stack_numbers

Tables = dict[str, np.ndarray]
Stack = dict[str, Any]

# The models in the order of their fits, with their usual shares of the stack.
FOR_CLASSES = {"forest": 0.3, "filters": 0.45, "quantiles": 0.15, "samples": 0.07, "ranks": 0.03}
FOR_NUMBERS = {"forest": 0.25, "filters": 0.3, "quantiles": 0.15, "ranks": 0.15, "linear": 0.15}
# The forest reads one in this many of the filters' columns, which is a few of each filter's 18.
_FILTER_STEP = 7
_MOST_UNITS = 2000  # twice as many gain a tenth of a point on thousands of cases
# A mean of trees is drawn toward the mean target, so the stack may magnify it by up to this much.
_MOST_FOREST_GAIN = 1.5


class Run(NamedTuple):
    """How a fit runs."""

    seed: int
    n_threads: int | None
    report: Callable[[], Any]  # called after each model


def score_stack(stack: Stack, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Return the outputs for new rows, and from 0 to 1 how far bounded models should give way."""
    outputs: Any = 0.0
    for (name, model), weights in zip(stack["models"].items(), stack["model_weights"], strict=True):
        if name == "forest":
            table = _forest_table(tables, stack["filter_step"])
            scores = predict_forest(table, np.arange(len(table)), *Forest(**model))
            if "shares" in stack:
                scores = _log_ratios(scores, stack["shares"])
        else:
            table = tables[name].reshape(len(tables[name]), -1)
            if name == "quantiles":
                table = with_units(table, RandomUnits(**stack["units"]))
            scores = predict_ridge(Ridge(**model), np.ascontiguousarray(table))
        outputs = outputs + weights * scores
    if "line" in stack:
        on_line = predict_ridge(Ridge(**stack["line"]), _line_table(tables, **stack["line_form"]))
        outputs, beyond = _follow_line(outputs, on_line, **stack["reach"])
        return stack["intercepts"] + stack["scale"] * outputs, beyond
    outputs = stack["intercepts"] + outputs
    if "confusions" in stack:
        outputs = rescale_logits(outputs, stack["confusions"])
    return outputs, np.zeros(outputs.shape)


def _forest_table(tables: Tables, filter_step: int) -> np.ndarray:
    parts = [tables["summaries"], tables["quantiles"], tables["linear"]]
    return np.hstack([*parts, tables["filters"][:, ::filter_step]])


def _start_stack(
    tables: Tables, targets: np.ndarray, rows: Rows, for_classes: bool, run: Run
) -> tuple[Stack, np.ndarray]:
    """Fit the forest, add random units to the quantiles, and return the forest's held-out means."""
    table = _forest_table(tables, _FILTER_STEP)
    forest, means = fit_forest(table, targets, *rows[:2], for_classes, run.seed, run.n_threads)
    del table
    n_units = min(tables["filters"].shape[1] // 2, _MOST_UNITS)
    units = draw_units(tables["quantiles"], n_units, np.random.default_rng([run.seed, 2]))
    tables["quantiles"] = with_units(tables["quantiles"], units)
    stack = {"filter_step": _FILTER_STEP, "units": units._asdict()}
    return stack | {"models": {"forest": forest._asdict()}}, means


def _log_ratios(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return a forest's logits less those of the shares, which are mixed in to avoid log 0."""
    return np.log((np.maximum(chances, 0) / np.maximum(shares, 1e-12) + 1) / 2)


def fit_for_classes(
    tables: Tables, targets: np.ndarray, rows: Rows, exclusive: bool, run: Run
) -> tuple[Stack, np.ndarray]:
    """Return the stack and its held-out logits. `tables` are used up, to free their memory.

    `targets` has a column for each class if they are `exclusive`, and otherwise for each label.
    """
    weights, folds, evidence = rows
    shares = np.average(targets, axis=0, weights=weights)
    # Scores are relative to each fold's training mean, since that mean leaks the held-out labels.
    baseline = training_means(targets, weights, folds)
    gain = np.array([logit_per_share(shares if exclusive else np.r_[s, 1 - s]) for s in shares])
    stack, chances = _start_stack(tables, targets, rows, True, run)
    scores = [_log_ratios(chances - baseline + shares, shares)]
    for name in [name for name in FOR_CLASSES if name in tables]:
        run.report()
        table = tables.pop(name).reshape(len(targets), -1)
        # The logistic step helps on the small tables of summaries. On the others it would double
        # the time.
        if name in ("ranks", "samples") and exclusive and len(shares) == 2 and shares.all():
            model, logits = fit_logistic(table, targets, rows)
        else:
            model, logits = fit_ridge(table, (targets - shares) * gain, rows, exclusive)
            logits -= (baseline - shares) * gain
        stack["models"][name] = model._asdict()
        scores.append(logits)

    held_out, usual = np.stack(scores), np.array([FOR_CLASSES[name] for name in stack["models"]])
    if exclusive:
        factors, intercepts = stack_classes(held_out, targets, weights, evidence, usual)
        factors = np.tile(factors[:, None], len(shares))
    else:
        factors, intercepts = _stack_labels(held_out, targets, rows, usual)
    stack |= {"model_weights": factors, "intercepts": intercepts, "shares": shares}
    logits = intercepts + np.einsum("mk,mik->ik", factors, held_out)
    if exclusive and len(shares) > 2 and shares.all():
        stack["confusions"] = fit_confusions(logits, targets, evidence)
    return stack, logits


def _stack_labels(
    scores: np.ndarray, targets: np.ndarray, rows: Rows, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Stack each label as a pair of classes, absent and present, and return the logits' terms."""
    factors, intercepts = np.empty((len(scores), targets.shape[1])), np.empty(targets.shape[1])
    for label, present in enumerate(targets.T):
        pair = np.column_stack([1 - present, present])
        evidence = rows.evidence * (pair @ pair.sum(axis=0) > 1)
        pair_scores = scores[..., label, None] * [-1, 1]
        factor, both = stack_classes(pair_scores, pair, rows.weights, evidence, usual)
        factors[:, label], intercepts[label] = 2 * factor, both[1] - both[0]
    return factors, intercepts


def fit_for_numbers(
    tables: Tables, targets: np.ndarray, rows: Rows, run: Run
) -> tuple[Stack, np.ndarray]:
    """Return the stack and its held-out predictions. `tables` are used up.

    The line is a ridge model of the samples, and the only one that is not bounded. Every other
    model has two outputs for each target: the target itself, and what the line leaves of it.
    """
    weights = rows.weights
    mean = np.average(targets, axis=0, weights=weights)
    scale = _deviations(targets - mean, weights)
    y = (targets - mean) / scale
    line, on_line, form = _fit_line(tables, y, rows)
    rest = y - on_line - np.average(y - on_line, axis=0, weights=weights)
    # Both outputs have deviation 1, so that they weigh equally in the forest's splits.
    units = np.r_[np.ones(len(mean)), _deviations(rest, weights)]
    both = np.hstack([y, rest]) / units
    stack, predicted = _start_stack(tables, both, rows, False, run)
    scores = [predicted]
    for name in list(FOR_NUMBERS)[1:]:
        run.report()
        model, predicted = fit_ridge(tables.pop(name), both, rows)
        stack["models"][name] = model._asdict()
        scores.append(predicted)

    held_out = np.stack(scores) * units
    factors, line_share = _stack_targets(held_out, on_line, y, rows)
    outputs = np.einsum("mk,mik->ik", factors, held_out)
    line_error = np.sqrt(weights @ np.square(y - on_line) / len(y)) + 1e-12
    stacked = sum(np.hsplit(outputs, 2)) + line_share * on_line
    low, high = np.quantile(on_line, [0.1, 0.9], axis=0)
    reach = {"share": line_share, "low": low, "high": high, "error": line_error}
    reach["trust"] = np.minimum(weights @ np.square(y - stacked) / len(y) / line_error**2, 1)
    stack |= {"model_weights": factors * units, "intercepts": mean, "scale": scale}
    stack |= {"line": line._asdict(), "line_form": form, "reach": reach}
    return stack, mean + scale * _follow_line(outputs, on_line, **reach)[0]


def _fit_line(
    tables: Tables, y: np.ndarray, rows: Rows
) -> tuple[Ridge, np.ndarray, dict[str, bool]]:
    """Return the line, its held-out predictions, and the form in which it reads the samples.

    It takes a further form if that lowers its error by more than chance.
    """
    width = tables["samples"].shape[2]

    def fit(form: dict[str, bool]) -> tuple[Ridge, np.ndarray, dict[str, bool]]:
        lasts = slice(width - 1, None, width) if form["from_last"] else slice(0)
        return *fit_ridge(_line_table(tables, **form), y, rows, clip=np.inf, free=lasts), form

    best = fit({"with_peaks": False, "from_last": False})
    for option in ["with_peaks"] * bool(tables["peaks"].any()) + ["from_last"]:
        other = fit(best[2] | {option: True})
        old, new = (rows.weights @ np.square(y - each[1]).sum(axis=1) for each in (best, other))
        best = other if new < old * np.exp(-2 / max(rows.evidence.sum(), 1)) else best
    return best


def _line_table(tables: Tables, with_peaks: bool, from_last: bool) -> np.ndarray:
    """Return the samples as a table, in which they may be measured from their channel's last.

    Then ridge shrinks toward "no change", which suits a level that wanders. Peaks past their limit
    are needed where rain makes floods, and not where they are codes.
    """
    samples = tables["samples"] + with_peaks * tables["peaks"]
    if from_last:
        samples[..., :-1] -= samples[..., -1:]
    return samples.reshape(len(samples), -1)


def _stack_targets(
    scores: np.ndarray, on_line: np.ndarray, y: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of the models' two outputs for each target, and that of the line."""
    n_models, n_targets = len(scores), y.shape[1]
    # Either output is a candidate as each model gives it, as the magnified forest does, and as 0.
    makeup = np.vstack([np.eye(n_models), np.eye(2, n_models) * [[_MOST_FOREST_GAIN], [0]]])
    usual = np.tile([*FOR_NUMBERS.values(), 0, 0], 2) / 2
    direct, rest = np.split(np.tensordot(makeup, scores, 1), 2, axis=2)
    direct[-1] = training_means(y, rows.weights, rows.folds)
    candidates = np.concatenate([direct, rest + on_line])
    shares = [
        stack_numbers(candidates[..., j], y[:, j], rows.evidence, usual) for j in range(n_targets)
    ]
    of_direct, of_rest = np.split(np.column_stack(shares), 2)
    return makeup.T @ np.hstack([of_direct, of_rest]), of_rest.sum(axis=0)


def _follow_line(
    outputs: np.ndarray,
    on_line: np.ndarray,
    share: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    error: np.ndarray,
    trust: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Join the models' two outputs and the line, which has this `share` of the stack.

    Bounded models stop at the edge of the training data. So where the line leaves its usual range
    from `low` to `high` by more than its `error`, it takes their place. It does so by the share
    `trust`, which is near 1 if the line was about as good as the stack.
    """
    direct, rest = np.hsplit(outputs, 2)
    beyond = trust * np.clip(np.maximum(on_line - high, low - on_line) / error, 0, 1)
    return rest + share * on_line + (1 - beyond) * direct + beyond * (1 - share) * on_line, beyond


def _deviations(centered: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's weighted deviation, or 1 for a constant. No square can overflow."""
    largest = abs(centered).max(axis=0)
    largest[largest == 0] = 1.0
    relative = np.sqrt(np.average(np.square(centered / largest), axis=0, weights=weights))
    return np.where(relative > 0, relative * largest, 1.0)
