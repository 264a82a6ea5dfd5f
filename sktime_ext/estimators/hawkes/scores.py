"""How well a fitted model explains the events that did happen."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._inputs.labels import UNKNOWN
from ...nn.next_event import NextEvent
from .forecaster import Forecaster
from .steps import Log, Steps
from .windows import Windows

NO_EVENTS = "X has no scored event. Without start or y, each sequence's first event is context."
_NEW_LABEL_SHARE = 0.1  # of the probability of the least likely known label


def sum_terms(forecaster: Forecaster, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Return each sequence's log-likelihood, and its number of scored events."""
    check_finishing(steps, forecaster.module.finish is not None)
    rows, terms = np.flatnonzero(steps.scored), np.zeros(len(steps.wait))
    if len(rows):
        terms[rows] = _one_step(forecaster, steps, rows, predict=False)["log_likelihood"]
    return np.bincount(steps.sequence, terms), np.bincount(steps.sequence, steps.observed)


def predict_events(forecaster: Forecaster, log: Log, steps: Steps) -> dict[str, np.ndarray]:
    """Return each scored event beside its one-step forecast."""
    rows, vocabulary = _event_rows(steps), forecaster.vocabulary
    answers = _one_step(forecaster, steps, rows)
    columns = {"sequence": steps.sequence[rows], "wait": steps.wait[rows]}
    columns["predicted_wait"] = answers["wait"]
    for mark, what in _marks(forecaster).items():
        known = getattr(vocabulary, what)
        labels = np.zeros(1, int) if known is None else known
        columns[mark] = np.zeros(len(rows), int) if known is None else log.labels_at(what, rows + 1)
        columns[f"predicted_{mark}"] = labels[answers[mark]]
        columns[f"predicted_{mark}_given_time"] = labels[answers[f"{mark}_given_time"]]
    return columns | {"log_likelihood": answers["log_likelihood"]}


def evaluate(forecaster: Forecaster, steps: Steps) -> dict[str, float]:
    """Return the log-likelihood per event, and the errors of the one-step forecasts."""
    check_finishing(steps, forecaster.module.finish is not None)
    n_events, rows = len(_event_rows(steps)), np.flatnonzero(steps.scored)
    answers, is_event = _one_step(forecaster, steps, rows), steps.observed[rows]
    errors = (answers["wait"] - steps.wait[rows])[is_event]
    summary = {
        "log_likelihood": answers["log_likelihood"].sum() / n_events,
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": np.mean(abs(errors)),
    }
    for mark, truth in zip(_marks(forecaster), steps.next_marks(rows), strict=False):
        name = "accuracy" if mark == "type" else "vertex_accuracy"
        for suffix in ["", "_given_time"]:
            summary[name + suffix] = np.mean((answers[mark + suffix] == truth)[is_event])
    return {name: float(value) for name, value in summary.items()}


def rescaled_times(forecaster: Forecaster, steps: Steps) -> np.ndarray:
    """Return the integral of the intensity from each scored event to the next.

    The sequences are laid end to end. Leaving out the silence before each ``end`` instead would
    drop long waits more often than short ones.
    """
    _event_rows(steps)
    check_finishing(steps, forecaster.module.finish is not None)
    rows = np.flatnonzero(steps.scored)
    cells, is_event = (
        Windows(steps, rows, forecaster.scales).targets(rows, float),
        steps.observed[rows],
    )
    waits = cells["wait"] + is_event * cells["width"] * np.random.default_rng(0).random(len(rows))
    silence = steps.silence[rows] / forecaster.scales.unit
    # In a log that marks open sequences a finish is seen at once, and until then an event is due.
    sees_finishes = np.full(len(rows), steps.is_open.any())
    waits = np.where(sees_finishes & np.isinf(waits), silence, waits)

    def question(_: Tensor, event: NextEvent, ends: Tensor, is_due: Tensor) -> dict[str, Tensor]:
        return {"integrals": -event.given_open(is_due).log_survival(ends).diff()[:, 0]}

    ends = np.column_stack([silence, waits])
    integrals = forecaster.ask(steps, rows, question, ends=ends, is_due=sees_finishes)["integrals"]
    next_event = np.cumsum(is_event) - is_event
    return np.bincount(next_event, integrals)[: is_event.sum()]


def _one_step(
    forecaster: Forecaster, steps: Steps, rows: np.ndarray, *, predict: bool = True
) -> dict[str, np.ndarray]:
    """Return the log-likelihoods, and with `predict` the expected waits and likeliest marks."""
    axes = {mark: "k" if mark == "type" else "v" for mark in _marks(forecaster)}
    unit = forecaster.scales.unit

    def question(
        _: Tensor, event: NextEvent, exact: Tensor, has_next: Tensor, **targets: Any
    ) -> dict[str, Tensor]:
        answers, n_new = {}, torch.zeros_like(exact)
        silence = targets.get("silence", torch.zeros_like(exact))
        for mark, axis in axes.items():
            name = "next_types" if mark == "type" else "next_vertices"
            is_new = has_next & (targets[name] == UNKNOWN)
            if predict or is_new.any():
                proba = event.mark_proba_at(exact[:, None], axis)[:, 0]
                targets[name] = torch.where(is_new, proba.argmin(-1), targets[name])
                n_new += is_new
            if predict:
                answers[mark] = event.mark_proba(silence, axis).argmax(-1)
                answers[f"{mark}_given_time"] = proba.argmax(-1)
        if predict:
            answers["wait"] = event.mean(silence) * unit
        terms = forecaster.module.log_likelihood(event, **targets)
        return answers | {"log_likelihood": terms + n_new * np.log(_NEW_LABEL_SHARE)}

    answers = forecaster.ask(
        steps,
        rows,
        question,
        cost=1,
        exact=np.where(steps.observed[rows], steps.wait[rows], 0) / unit,
        has_next=steps.has_next(rows),
        **Windows(steps, rows, forecaster.scales).targets(rows, float),
    )
    answers["log_likelihood"] -= steps.observed[rows] * np.log(unit)
    return answers


def _marks(forecaster: Forecaster) -> dict[str, str]:
    has_vertices = forecaster.vocabulary.vertices is not None
    return {"type": "types", "vertex": "vertices"} if has_vertices else {"type": "types"}


def _event_rows(steps: Steps) -> np.ndarray:
    if not steps.observed.any():
        raise ValueError(NO_EVENTS)
    return np.flatnonzero(steps.observed)


def check_finishing(steps: Steps, can_finish: bool) -> None:
    """Refuse to score a finished sequence with a model in which that is impossible."""
    finished = np.isinf(steps.wait)
    if finished.any() and not can_finish:
        raise ValueError(
            f"Sequence {steps.sequence[finished.argmax()]} is finished, which this model cannot "
            "score: it was fitted on sequences with no end. Fit it with finished= or end=."
        )
