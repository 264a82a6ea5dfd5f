"""Simulated event sequences, whose true likelihood is known."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from ._base import check_count, read_random_state
from ._numerics.kernels import kernel
from .events import EventSequence, as_sequences

__all__ = ["ExponentialHawkes", "make_hawkes"]

MAX_EVENTS = 10**8


@dataclass(eq=False)
class ExponentialHawkes:
    r"""The classical multivariate Hawkes process: each event raises the rates for a while.

    Parameters
    ----------
    baseline : array-like of shape (n_types,), default=(0.3, 0.2)
        Each type's rate with no history.
    excitation : array-like of shape (n_types, n_types), default=((0.4, 0.1), (0.3, 0.3))
        ``excitation[k, j]`` is the mean number of events of type k that one of type j causes.
    decay : float or array-like of shape (n_types,), default=2.0
        How fast the effect of an event of each type fades.

    Notes
    -----
    .. math:: \lambda_k(t) = \mu_k + \sum_{t_i < t} A_{k k_i} \beta_{k_i} e^{-\beta_{k_i}(t - t_i)}

    Examples
    --------
    >>> from sktime_ext.datasets import ExponentialHawkes
    >>> poisson = ExponentialHawkes(baseline=[1.0], excitation=[[0.0]])
    >>> poisson.score_samples([[0.0, 1.0, 2.5]])
    array([-2.5])
    """

    baseline: Any = (0.3, 0.2)
    excitation: Any = ((0.4, 0.1), (0.3, 0.3))
    decay: Any = 2.0

    def __post_init__(self) -> None:
        self.baseline = np.array(self.baseline, float, ndmin=1)
        self.excitation = np.array(self.excitation, float, ndmin=2)
        n_types = len(self.baseline)
        if self.baseline.ndim != 1 or self.excitation.shape != (n_types, n_types):
            raise ValueError(
                "baseline must have shape (n_types,) and excitation (n_types, n_types); got "
                f"{self.baseline.shape} and {self.excitation.shape}."
            )
        self.decay = np.broadcast_to(self.decay, n_types).astype(float)
        values = np.concatenate([self.baseline, self.excitation.ravel(), self.decay])
        if not (np.isfinite(values).all() and values.min() >= 0 and self.decay.min() > 0):
            raise ValueError("baseline and excitation must be 0 or more, and decay above 0.")

    def sample(
        self, n_sequences: int = 100, duration: float = 50.0, random_state: Any = None
    ) -> list[EventSequence]:
        """Simulate exactly, one generation of offspring at a time.

        Parameters
        ----------
        n_sequences : int, default=100
            The number of sequences.
        duration : float, default=50.0
            Each sequence has ``start=0`` and ``end=duration``.
        random_state : int or RandomState, optional
            Seeds the draws.

        Returns
        -------
        list of EventSequence
            With the types 0 to n_types - 1.
        """
        check_count(n_sequences, "n_sequences")
        check_scalar(duration, "duration", Real, min_val=0, include_boundaries="neither")
        self._check_size(n_sequences * duration)
        rng, n_types = read_random_state(random_state), len(self.baseline)
        counts = rng.poisson(self.baseline * duration, (n_sequences, n_types))
        owners, types = divmod(np.repeat(np.arange(counts.size), counts.ravel()), n_types)
        times = rng.uniform(0, duration, len(types))
        generations = [(owners, times, types)]
        reach = self.excitation.T.cumsum(axis=1)
        while len(times):
            parents = np.repeat(np.arange(len(times)), rng.poisson(reach[types, -1]))
            causes = types[parents]
            times = times[parents] + rng.exponential(1 / self.decay[causes])
            types = (reach[causes] < rng.uniform(0, reach[causes, -1])[:, None]).sum(axis=1)
            inside = times < duration
            owners, times, types = owners[parents][inside], times[inside], types[inside]
            generations.append((owners, times, types))
        owners, times, types = map(np.concatenate, zip(*generations, strict=True))
        ends = np.cumsum(np.bincount(owners, minlength=n_sequences))[:-1]
        groups = np.split(np.argsort(owners, kind="stable"), ends)
        return [EventSequence(times[g], types[g], start=0.0, end=duration) for g in groups]

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each sequence's exact log-likelihood, over its observation window.

        Parameters
        ----------
        X : list of sequences
            With the types 0 to n_types - 1. Sequences without types have type 0.

        Returns
        -------
        ndarray of shape (n_sequences,)
            In nats.
        """
        return self._terms(X)[0]

    def score(self, X: Any) -> float:
        """Return the log-likelihood per scored event, as TransformerHawkesRegressor's does.

        Parameters
        ----------
        X : list of sequences
            With the types 0 to n_types - 1. Sequences without types have type 0.

        Returns
        -------
        float
            In nats.
        """
        totals, counts = self._terms(X)
        return float(totals.sum() / counts.sum())

    def _terms(self, X: Any) -> np.ndarray:
        parameters, results = (self.baseline, self.excitation, self.decay), []
        for sequence in as_sequences(X):
            times, (start, end) = sequence.elapsed, sequence.window
            types = np.zeros(len(times), int) if sequence.types is None else sequence.types
            if not np.isin(types, np.arange(len(self.baseline))).all():
                raise ValueError(f"Types must be integers from 0 to {len(self.baseline) - 1}.")
            n_context = 1 if np.isnan(start) else int(np.searchsorted(times, start))
            start = 0.0 if np.isnan(start) else start
            end = times.max(initial=start) if np.isnan(end) else end
            total = _log_likelihood(times, types.astype(int), n_context, start, end, *parameters)
            results.append((total, len(times) - n_context))
        return np.array(results).T

    def _check_size(self, total_time: float) -> None:
        radius = abs(np.linalg.eigvals(self.excitation)).max()
        if radius >= 1:
            raise ValueError(f"excitation has spectral radius {radius:.3g}; from 1 on it explodes.")
        rates = np.linalg.solve(np.eye(len(self.baseline)) - self.excitation, self.baseline)
        if not (expected := rates.sum() * total_time) <= MAX_EVENTS:
            raise ValueError(f"That would be {expected:.3g} events; the limit is {MAX_EVENTS:,}.")


def make_hawkes(
    n_sequences: int = 100, duration: float = 50.0, *, random_state: Any = None
) -> list[EventSequence]:
    """Simulate sequences of two types from the default :class:`ExponentialHawkes`.

    Parameters
    ----------
    n_sequences : int, default=100
        The number of sequences.
    duration : float, default=50.0
        How long each lasts. There is about one event per unit of time.
    random_state : int or RandomState, optional
        Seeds the draws.

    Returns
    -------
    list of EventSequence
        Their true log-likelihood is ``ExponentialHawkes().score(X)``.

    Examples
    --------
    >>> from sktime_ext.datasets import make_hawkes
    >>> len(make_hawkes(3, random_state=0))
    3
    """
    return ExponentialHawkes().sample(n_sequences, duration, random_state)


@kernel
def _log_likelihood(
    times: np.ndarray,
    types: np.ndarray,
    n_context: int,
    start: float,
    end: float,
    baseline: np.ndarray,
    excitation: np.ndarray,
    decay: np.ndarray,
) -> float:
    total = -baseline.sum() * (end - start)
    offspring = excitation.sum(axis=0)
    echo = np.zeros(len(baseline))  # of each type's past events
    for i in range(len(times)):
        time, kind = times[i], types[i]
        rate = baseline[kind]
        for j in range(len(echo)):
            echo[j] *= np.exp(-decay[j] * (time - times[max(i - 1, 0)]))
            rate += excitation[kind, j] * echo[j]
        if i >= n_context:
            total += np.log(rate)
        echo[kind] += decay[kind]
        left = np.exp(-decay[kind] * max(start - time, 0.0)) - np.exp(-decay[kind] * (end - time))
        total -= offspring[kind] * left
    return total
