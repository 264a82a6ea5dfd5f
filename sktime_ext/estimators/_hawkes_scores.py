"""How well a fitted Transformer Hawkes process explains the events that did happen."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._inputs.weights import read_weights
from ..nn.next_event import NextEvent
from ._hawkes_base import BaseHawkes
from ._hawkes_data import Steps
from ._hawkes_forecaster import Forecaster

_NO_EVENTS = "X has no scored event. Without start or y, each sequence's first event is context."


class HawkesScores(BaseHawkes):
    """The methods that look at every scored event."""

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the log-likelihood per scored event, with or without `y`. It is not R².

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        y : array-like of shape (n_sequences,), optional
            One more wait after each last event.
        sample_weight : array-like of shape (n_sequences,), optional
            How many times each sequence counts.

        Returns
        -------
        float
            In nats, for densities in the unit of the times. Higher is better.
        """
        totals, counts = self._sum_terms(X, y)
        weight = read_weights(sample_weight, len(totals))
        weight = np.ones(len(totals)) if weight is None else weight
        if weight @ counts == 0:
            raise ValueError(_NO_EVENTS)
        return float(weight @ totals / (weight @ counts))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each sequence's log-likelihood: a sum over its scored events and its silence.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_sequences,)
            0 for a sequence with nothing to score.
        """
        return self._sum_terms(X, None)[0]

    def predict_events(self, X: Any) -> dict[str, np.ndarray]:
        """Predict every scored event from the events before it, in one pass.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        dict of ndarray
            Columns with one row a scored event, ready for a DataFrame: ``sequence`` (its place
            in `X`), ``wait``, ``predicted_wait``, ``type``, ``predicted_type``,
            ``predicted_type_given_time`` and ``log_likelihood``. A model with vertices adds
            ``vertex``, ``predicted_vertex`` and ``predicted_vertex_given_time``. The network runs
            in float32 here, so these equal the other methods' results to that precision.
        """
        forecaster, log = self._forecaster(double=False), self._read_log(X)
        steps = self._lay_out(log, None)
        rows = _require(steps.observed)
        terms, means, *guesses = self._one_step(forecaster, steps, rows)
        columns = {"sequence": steps.sequence[rows], "wait": steps.wait[rows]}
        columns["predicted_wait"] = means
        marks: list[Any] = [("type", "types", self.types_), ("vertex", "vertices", self.vertices_)]
        for (name, what, known), blind, timed in zip(
            marks, guesses[::2], guesses[1::2], strict=False
        ):
            is_read = what == "vertices" or self._typed_
            columns[name] = log.labels_at(what, rows + 1) if is_read else np.zeros(len(rows), int)
            columns[f"predicted_{name}"] = np.take(known, blind)
            columns[f"predicted_{name}_given_time"] = np.take(known, timed)
        return columns | {"log_likelihood": terms}

    def evaluate(self, X: Any) -> dict[str, float]:
        """Summarise the one-step predictions of all scored events.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        dict of float
            ``log_likelihood`` (as `score`), the ``rmse`` and ``mae`` of the expected wait, and
            the likeliest type's ``accuracy`` and ``accuracy_given_time``. A model with vertices
            adds ``vertex_accuracy`` and ``vertex_accuracy_given_time``.
        """
        forecaster, steps = self._forecaster(), self._read(X)
        _require(steps.observed)
        rows = np.flatnonzero(steps.scored)
        terms, means, *guesses = self._one_step(forecaster, steps, rows)
        events = steps.observed[rows]
        errors = (means - steps.wait[rows])[events]
        summary = {
            "log_likelihood": terms.sum() / len(errors),
            "rmse": np.sqrt(np.mean(errors**2)),
            "mae": np.mean(abs(errors)),
        }
        marks = zip(["accuracy", "vertex_accuracy"], steps.next_marks(rows), strict=True)
        for (name, truth), blind, timed in zip(marks, guesses[::2], guesses[1::2], strict=False):
            summary[name] = np.mean((blind == truth)[events])
            summary[f"{name}_given_time"] = np.mean((timed == truth)[events])
        return {name: float(value) for name, value in summary.items()}

    def rescaled_times(self, X: Any) -> np.ndarray:
        """Return the integral of the intensity over each scored event's wait.

        Under a good fit these are independent draws from Exp(1). Each wait is first moved to a
        random point, with a fixed seed, among those that `resolution_` rounds to it.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_scored_events,)
            In the order of `predict_events`.
        """

        def compensator(_: Tensor, next_event: NextEvent, ends: Tensor) -> list[Tensor]:
            return [-next_event.log_survival(ends).diff()[:, 0]]

        forecaster, steps = self._forecaster(), self._read(X)
        windows = forecaster.windows(steps, _require(steps.observed))
        cells = windows.targets(windows.rows, np.float64)
        waits = cells["wait"] + cells["width"] * np.random.default_rng(0).random(len(windows.rows))
        ends = np.column_stack([steps.silence[windows.rows] / self.time_scale_, waits])
        return forecaster.ask(windows, compensator, ends=ends)[0]

    def _sum_terms(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each sequence's log-likelihood, and its number of scored events."""
        forecaster, steps = self._forecaster(), self._read(X, y)
        rows, terms = np.flatnonzero(steps.scored), np.zeros(len(steps.wait))
        if len(rows):
            terms[rows] = self._one_step(forecaster, steps, rows, predict=False)[0]
        return np.bincount(steps.sequence, terms), np.bincount(steps.sequence, steps.observed)

    def _one_step(
        self, forecaster: Forecaster, steps: Steps, rows: np.ndarray, *, predict: bool = True
    ) -> list[np.ndarray]:
        """Return log-likelihoods, expected waits, and each mark's guesses without and with time."""

        def question(
            _: Tensor, next_event: NextEvent, exact: Tensor, **targets: Any
        ) -> list[Tensor]:
            answers = [forecaster.module.log_likelihood(next_event, **targets)]
            if predict:
                silence = targets.get("silence", torch.zeros_like(exact))
                answers.append(next_event.mean(silence) * self.time_scale_)
                for mark in "k" if self.vertices_ is None else "kv":
                    answers.append(next_event.mark_proba(silence, mark).argmax(-1))
                    answers.append(next_event.mark_proba_at(exact[:, None], mark)[:, 0].argmax(-1))
            return answers

        windows = forecaster.windows(steps, rows)
        exact = steps.wait[rows] / self.time_scale_
        answers = forecaster.ask(
            windows, question, exact=exact, **windows.targets(rows, np.float64)
        )
        answers[0] -= steps.observed[rows] * np.log(self.time_scale_)
        return answers


def _require(observed: np.ndarray) -> np.ndarray:
    if not observed.any():
        raise ValueError(_NO_EVENTS)
    return np.flatnonzero(observed)
