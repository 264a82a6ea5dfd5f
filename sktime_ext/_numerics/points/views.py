"""Ridge models on several views of the table, joined by their held-out predictions.

A view is a part of the table's rows, with random units on them. Long windows can identify a place
in a recording, and many channels can drown the few factors that matter. So each has a rival
without them, and the stack takes what does best on held-out recordings.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..cleaning.readings import RESOLUTION
from ..models.folds import Fold, can_be_judged, training_means
from ..models.random_units import RandomUnits, draw_units
from ..models.ridge import CLIP, Rows, fit_ridge
from ..models.stack import Run
from ..models.stacking import fit_confusions, logit_per_share, stack_classes, stack_numbers
from .boosting import Trees, fit_trees, predict_trees
from .table import Rows as Kinds
from .units import UnitModel, predict_units, unit_outputs

Model = dict[str, Any]

_MOST_ROWS = 1024  # of the table in one view; ridge's time grows as their square
_N_UNITS = 800  # in one view; twice as many gain a tenth of a point
_SHARPNESS = 60  # a switch is then about as wide as the gap to the next of a row's fifty
_VIEW_RATIO = 16  # of the longest windows of one view and of the next
_LEAST_SHARE = 0.03  # of the stack; a model with less is not worth its time at each prediction


class Points(NamedTuple):
    """The training points: a sample of those with a target."""

    table: np.ndarray  # (n_rows, n_points), float32
    weights: np.ndarray  # the user's
    importance: np.ndarray  # how many points each stands for
    fold: np.ndarray  # from 0


def fit_for_classes(
    points: Points, kinds: Kinds, codes: np.ndarray, n_classes: int, run: Run
) -> Model:
    """Return a model of the logits."""
    targets = np.eye(n_classes)[codes]
    rows = _rows(points, kinds, targets)
    rows = rows._replace(evidence=rows.evidence * can_be_judged(targets, rows.folds))
    shares = np.average(targets, axis=0, weights=rows.weights)
    baseline, gain = training_means(targets, rows.weights, rows.folds), logit_per_share(shares)
    models, scores = [], []
    for model, held_out in _fit_views(points.table, kinds, (targets - shares) * gain, rows, run):
        models.append(model)
        scores.append(held_out - (baseline - shares) * gain)

    # The sample has more than its share of the rare classes, which the calibration undoes.
    importance = points.importance / np.average(points.importance, weights=rows.weights)
    weights, evidence = rows.weights * importance, rows.evidence * importance
    factors, intercepts = stack_classes(
        np.array(scores), targets, weights, evidence, np.ones(len(models))
    )
    logits = intercepts + np.tensordot(factors, scores, 1)
    confusions = fit_confusions(logits, targets, evidence)
    mixing = np.eye(n_classes) + (np.eye(n_classes) - 1 / n_classes) @ confusions[:-1]
    joined = _join(
        models, [factor * mixing for factor in factors], intercepts @ mixing + confusions[-1]
    )
    return {"units": joined._asdict(), "boosted": []}


def fit_for_numbers(
    points: Points, kinds: Kinds, y: np.ndarray, zero: float | None, run: Run
) -> tuple[Model, np.ndarray]:
    """Return a model of standardized targets, and its held-out predictions.

    `zero` is where the target's own 0 lies, if effects on it are likely to multiply.
    """
    table, rows = points.table, _rows(points, kinds, y[:, None])
    fits = list(_fit_views(table, kinds, y[:, None], rows, run))
    # Without units, and in float64, ridge finds an exact linear filter and extrapolates it.
    linear = _choose_rows(
        table, kinds.is_linear & ~kinds.is_factor, np.random.default_rng(run.seed)
    )
    fits.append(_fit_view(table, linear, None, y[:, None], rows))
    models, scores = [model for model, _ in fits], [held_out[:, 0] for _, held_out in fits]

    # The trees read the present readings alone, or all rows. Then each kind of row is tried as
    # often as another: the present, the channels' windows, the factors, and single samples.
    kind = np.select([kinds.is_lag, kinds.is_factor], [3, 2], kinds.size != 1)
    varies = np.ptp(table, axis=1) > RESOLUTION
    balanced = varies / np.maximum(np.bincount(kind, varies), 1)[kind]
    weights, forests = points.weights / points.weights.mean(), []
    for chances in (balanced * (kind == 0) * kinds.is_linear, balanced):
        trees, held_out = fit_trees(table, y, weights, points.fold, chances, zero, *run[:2])
        forests.append(trees)
        scores.append(held_out)
        run.report()

    shares = stack_numbers(
        np.array(scores), y, rows.evidence, np.full(len(scores), 1 / len(scores))
    )
    shares[shares < _LEAST_SHARE] = 0
    of_models, of_forests = np.split(shares / shares.sum(), [len(models)])
    joined = _join(models, list(of_models[:, None, None]), np.zeros(1))
    pairs = zip(of_forests.tolist(), forests, strict=True)
    used = [{"share": share, "trees": trees._asdict()} for share, trees in pairs if share]
    model = {"units": joined._asdict(), "boosted": used}
    return model, shares @ scores / shares.sum()


def score_table(model: Model, table: np.ndarray) -> np.ndarray:
    """Return the (n_outputs, n_points) logits or standardized targets."""
    outputs = predict_units(table, *UnitModel(**model["units"]))
    for each in model["boosted"]:
        outputs += each["share"] * predict_trees(Trees(**each["trees"]), table)
    return outputs


def _rows(points: Points, kinds: Kinds, targets: np.ndarray) -> Rows:
    """Return how the points count in ridge and in the stack."""
    # A point's pull on a linear model is bounded, or a code of -9999 would flatten it.
    farthest = np.zeros(len(targets), np.float32)
    for row in np.flatnonzero(kinds.is_linear):
        np.maximum(farthest, abs(points.table[row]), out=farthest)
    weights = points.weights / np.maximum(farthest / CLIP, 1) ** 2
    weights /= weights.mean()
    # Points with autocorrelation r are each worth about (1 - r) / 2 independent ones.
    n_independent = np.square(np.diff(targets, axis=0)).sum() / (
        4 * targets.var(axis=0).sum() + 1e-12
    )
    folds = [Fold(np.flatnonzero(points.fold == k), np.arange(0)) for k in np.unique(points.fold)]
    return Rows(weights, folds, weights * max(n_independent, 1) / len(targets))


def _fit_views(
    table: np.ndarray, kinds: Kinds, targets: np.ndarray, rows: Rows, run: Run
) -> Iterator[tuple[UnitModel, np.ndarray]]:
    """Yield each view's model and held-out predictions."""
    rng, longest = np.random.default_rng(run.seed), kinds.size.max()
    views = [(kinds.size == 1) & ~kinds.is_factor, ~kinds.is_factor, kinds.is_factor]
    if longest >= 4 * _VIEW_RATIO:
        views.append((kinds.size > 0) & (kinds.size <= longest // _VIEW_RATIO) & ~kinds.is_factor)
    for view in filter(np.any, views):
        chosen = _choose_rows(table, view & ~kinds.is_lag, rng)
        units = draw_units(table[chosen].T, min(_N_UNITS, 50 * len(chosen)), rng)
        if view is views[0]:
            units = _with_thresholds(units, table[chosen], rng)
        units = units._replace(columns=chosen[units.columns].astype(np.int32))
        yield _fit_view(table, chosen, units, targets, rows)
        run.report()


def _with_thresholds(
    units: RandomUnits, table: np.ndarray, rng: np.random.Generator
) -> RandomUnits:
    """Add as many units that switch between two close values of one row, as an alarm does."""
    rows, weights = units.columns[:, 0], np.zeros_like(units.weights)
    weights[:, 0] = _SHARPNESS / table.std(axis=1)[rows]
    biases = -weights[:, 0] * table[rows, rng.integers(table.shape[1], size=len(rows))]
    return RandomUnits(
        *map(np.concatenate, zip(units, (units.columns, weights, biases), strict=True))
    )


def _choose_rows(table: np.ndarray, view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rows of a view that vary; if they are too many, any has the same chance."""
    varying = [row for row in np.flatnonzero(view) if np.ptp(table[row]) > RESOLUTION]
    return np.sort(rng.permutation(np.array(varying, np.int32))[:_MOST_ROWS])


def _fit_view(
    table: np.ndarray,
    chosen: np.ndarray,
    units: RandomUnits | None,
    targets: np.ndarray,
    rows: Rows,
) -> tuple[UnitModel, np.ndarray]:
    dtype = np.float64 if units is None else np.float32
    units = units or draw_units(np.zeros((1, 0)), 0, np.random.default_rng(0))
    design = np.concatenate([table[chosen], unit_outputs(table, *units)]).T.astype(dtype, order="C")
    ridge, held_out = fit_ridge(design, targets, rows, shared_penalty=True, clip=np.inf)
    coef = (ridge.coef * ridge.gain).T.astype(np.float64)
    linear, of_units = np.split(coef, [len(chosen)])
    intercepts = ridge.intercept - ridge.mean @ coef
    return UnitModel(intercepts, chosen, linear, *units, of_units), held_out


def _join(models: list[UnitModel], mixings: list[np.ndarray], intercepts: np.ndarray) -> UnitModel:
    """Return the sum of the models' outputs, each times its matrix, as one float32 model."""
    mixed = [
        model._replace(
            intercepts=model.intercepts[None] @ mixing,
            linear=model.linear @ mixing,
            coef=model.coef @ mixing,
        )
        for model, mixing in zip(models, mixings, strict=True)
    ]
    whole = UnitModel(*map(np.concatenate, zip(*mixed, strict=True)))
    is_used = whole.coef.any(axis=1)
    whole = UnitModel(*whole[:3], *(part[is_used] for part in whole[3:]))
    whole = whole._replace(intercepts=intercepts + whole.intercepts.sum(axis=0))
    return UnitModel(*(part.astype("f4" if part.dtype.kind == "f" else "i4") for part in whole))
