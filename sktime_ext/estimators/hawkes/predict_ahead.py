"""The methods that forecast over a horizon, or to the finish."""

from typing import Any

import numpy as np
import torch

from ..._base import check_count, draw_seed
from ..._inputs.arrays import read_levels
from ..._inputs.events.waits import read_horizons
from . import futures
from .draws import seeds_by_history, seeds_by_identity
from .fitted import FittedHawkes
from .forecaster import Forecaster
from .simulator import Simulator
from .steps import Log


class HorizonMethods(FittedHawkes):
    """Whether events come, how many, and for how long."""

    def predict_event_proba(
        self, X: Any, horizon: Any = np.inf, by_type: bool = False
    ) -> np.ndarray:
        """Return the probability of another event within the horizon.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        horizon : float, duration or array-like of shape (n_sequences,), default=np.inf
            A number in the unit of the times, or a duration such as "30D". It runs from each
            sequence's ``end``, or without one from its last event.
        by_type : bool, default=False
            Whether to split the probability by the type of the next event.

        Returns
        -------
        ndarray of shape (n_sequences,) or (n_sequences, n_types)
            With no horizon, one minus this is the probability that the sequence is finished,
            which is 0 where its ``finished`` is False.
        """
        forecaster, steps = self._forecaster(), self._read(X, last_only=True)
        horizons = read_horizons(horizon, self._vocabulary.kind, len(steps.last))
        return forecaster.event_proba(steps, horizons, by_type)

    def predict_count(
        self,
        X: Any,
        horizon: Any,
        by_type: bool = False,
        *,
        n_samples: int | str = "auto",
        random_state: Any = 0,
    ) -> np.ndarray:
        """Return the expected number of events within the horizon.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        horizon : float, duration or array-like of shape (n_sequences,)
            A number in the unit of the times, or a duration such as "30D". It runs from each
            sequence's ``end``, or without one from its last event.
        by_type : bool, default=False
            Whether to count each type apart.
        n_samples : int or "auto", default="auto"
            Simulated futures per sequence. More give a smaller error, and take longer. "auto" is
            256, or 128 if the training sequences showed that they finish.
        random_state : int or RandomState, default=0
            Seeds the simulation.

        Returns
        -------
        ndarray of shape (n_sequences,) or (n_sequences, n_types)
            The exact probability of a first event, plus the simulated mean of the later ones.
        """
        log, n_samples = self._read_log(X, True), self._samples_for_means(n_samples)
        horizons = self._read_horizons(horizon, log)
        simulator = self._simulator(log, horizons, n_samples, random_state)
        first = simulator.forecaster.event_proba(simulator.steps, horizons, by_type)
        later = futures.count_later_events(simulator, n_samples)
        return first + (later if by_type else later.sum(axis=1))

    def predict_occurrence_proba(
        self, X: Any, horizon: Any = np.inf, *, n_samples: int | str = "auto", random_state: Any = 0
    ) -> np.ndarray:
        """Return the probability that each type occurs at least once within the horizon.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        horizon : float, duration or array-like of shape (n_sequences,), default=np.inf
            A number in the unit of the times, or a duration such as "30D". It runs from each
            sequence's ``end``, or without one from its last event. ``np.inf`` runs to the finish.
        n_samples : int or "auto", default="auto"
            As in `predict_count`.
        random_state : int or RandomState, default=0
            Seeds the simulation.

        Returns
        -------
        ndarray of shape (n_sequences, n_types)
            In the order of `types_`. Past events do not count, and a row need not sum to 1.
        """
        log, n_samples = self._read_log(X, True), self._samples_for_means(n_samples)
        horizons = self._read_horizons(horizon, log)
        simulator = self._simulator(log, horizons, n_samples, random_state)
        first = simulator.forecaster.event_proba(simulator.steps, horizons, by_type=True)
        return futures.occurrence_proba(simulator, n_samples, first)

    def predict_remaining_time(
        self, X: Any, q: Any = 0.5, *, n_samples: int | str = "auto", random_state: Any = 0
    ) -> np.ndarray:
        """Return a quantile of the time until each sequence's final event.

        It runs from the sequence's ``end``, or without one from its last event.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        q : float or array-like of shape (n_q,), default=0.5
            Levels strictly between 0 and 1. ``[0.1, 0.9]`` gives an 80% interval.
        n_samples : int or "auto", default="auto"
            Simulated futures per sequence. More give a smaller error, and take longer. "auto" is
            128 to 512: more where the training sequences were short.
        random_state : int or RandomState, default=0
            Seeds the simulation.

        Returns
        -------
        ndarray of shape (n_sequences,) or (n_sequences, n_q)
            In the unit of the times. It is 0 where the last event is the final one.
        """
        levels, log = read_levels(q), self._read_log(X, True)
        if not self.can_finish_:
            raise ValueError(
                "The model was fitted on sequences with no end, so it has not learned when they "
                "finish. Say which are finished, with finished= or end=np.inf, and fit it again."
            )
        check_count(n_samples, "n_samples", or_=["auto"])
        if isinstance(n_samples, str):
            n_samples = futures.auto_samples(self._network_["finishing_share"])
        simulator = self._simulator(log, self._read_horizons(np.inf, log), n_samples, random_state)
        quantiles = futures.remaining_time_quantiles(simulator, n_samples, levels)
        return quantiles if np.ndim(q) else quantiles[:, 0]

    def sample(
        self,
        X: Any,
        n_events: int | None = None,
        *,
        horizon: Any = None,
        n_samples: int = 1,
        random_state: Any = None,
    ) -> Any:
        """Simulate futures of each sequence, up to a horizon or for a number of events.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`. The silence until each ``end`` is taken as given.
        n_events : int, optional
            Without `horizon`, the events per future: 1 by default, and each is drawn given that
            it comes. With `horizon`, the most that a future may have.
        horizon : float, duration or array-like of shape (n_sequences,), optional
            A number in the unit of the times, or a duration such as "30D". It runs from each
            sequence's ``end``, or without one from its last event. ``np.inf`` runs to the finish.
        n_samples : int, default=1
            Futures per sequence. Each is an exact draw, and together they are stratified, so an
            average over them is less noisy than over independent draws.
        random_state : int or RandomState, optional
            Seeds the draws.

        Returns
        -------
        list of list of EventSequence, or dict of ndarray
            With `horizon`, ``[i][s]`` is future s of sequence i: the new events alone, with the
            horizon as its window, or ``end=np.inf`` if it finished. Without, arrays of shape
            (n_sequences, n_samples, n_events): each event's ``wait`` after the one before, its
            ``type``, and in a model with vertices its ``vertex``.
        """
        check_count(n_events, "n_events", or_=[None])
        log = self._read_log(X, True)
        horizons = None if horizon is None else self._read_horizons(horizon, log)
        simulator = self._simulator(log, horizons, n_samples, random_state, distinct=True)
        simulator.n_events = n_events or (1 if horizon is None else np.inf)
        if horizon is None:
            return futures.sample_events(simulator, n_samples)
        return futures.sample_sequences(simulator, log.sequences, n_samples)

    def _read_horizons(self, horizon: Any, log: Log) -> np.ndarray:
        return read_horizons(horizon, self._vocabulary.kind, len(log.sequences))

    def _simulator(
        self,
        log: Log,
        horizons: np.ndarray | None,
        n_samples: int,
        random_state: Any,
        *,
        distinct: bool = False,
    ) -> Simulator:
        """Prepare to simulate. With `distinct`, sequences that look alike get other futures."""
        check_count(n_samples, "n_samples")
        vocabulary = self._vocabulary
        steps = vocabulary.encode(log)
        seed = draw_seed(random_state)
        if distinct:
            seeds = seeds_by_identity(log.sequences, seed)
        else:
            seeds = seeds_by_history(steps, self.time_scale_, seed)
        return Simulator(
            Forecaster(self._predictor()[0], torch.device("cpu"), vocabulary, self._scales, True),
            steps,
            origins=np.array([sequence.origin for sequence in log.sequences]),
            seeds=seeds,
            horizons=horizons,
            finishing_share=self._network_["finishing_share"],
            verbose=self.verbose,
        )

    def _samples_for_means(self, n_samples: int | str) -> int:
        check_count(n_samples, "n_samples", or_=["auto"])
        # Where sequences finish, the true counts spread far more than their simulated means.
        auto = 128 if self._network_["finishing_share"] > 0 else 256
        return auto if isinstance(n_samples, str) else n_samples
