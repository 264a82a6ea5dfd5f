"""A Transformer Hawkes process that forecasts the next event."""

from os import PathLike
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._base import check_count, check_output_size
from ..nn.next_event import NextEvent
from ._hawkes_base import read_waits
from ._hawkes_data import check_waits
from ._hawkes_scores import HawkesScores


class TransformerHawkesRegressor(HawkesScores):
    r"""Forecast when the next event comes, of what type and where, with its uncertainty.

    One sample is one whole event sequence: see :mod:`sktime_ext.events`. Waits run from the last
    event, in the unit of the times, which is the second for datetimes.

    Parameters
    ----------
    head : {"mixture", "softplus"}, default="mixture"
        A joint mixture for the wait and its marks, or the intensity of Zuo et al. 2020.
    time_encoding : str, default="bochner"
        How attention sees lags: "sinusoidal", "bochner", "bochner-normal", "bochner-flow" or
        "mercer". See :mod:`sktime_ext.nn.time_encoding`.
    periods : "auto", None or list, default="auto"
        Cycles of the clock that the model may read: numbers, timedeltas or text such as "1D".
        "auto" is the day and the week for datetimes, and none for numbers.
    max_history : int, default=64
        The most events that a prediction reads; it reads at least half as many. Up to 2,048.
    graph : list of pairs, sparse matrix or networkx graph, optional
        Which vertices are neighbours. Direction and weights are ignored.
    graph_penalty : float, default=1.0
        How strongly the learned similarity of vertices is drawn toward the edges.
    alpha : float, default=12.0
        The weight of the squared weights, against the log-likelihood of all the events together.
    d_model : int, default=32
        The width of the hidden state.
    n_layers : int, default=2
        The number of attention blocks.
    n_heads : int, default=2
        Attention heads in a block; it must divide `d_model`.
    dropout : float, default=0.0
        The share of the input features and of each block's outputs dropped in training.
    max_epochs : int or "auto", default="auto"
        Passes over the data. "auto" takes fewer for a larger log.
    batch_size : int or "auto", default="auto"
        Windows of up to `max_history` events in a step. "auto" aims at a number of events.
    lr : float, default=0.01
        The peak learning rate of the one-cycle schedule.
    weight_decay : float, default=0.0
        AdamW's decay of the weight matrices.
    early_stopping : bool, default=False
        Whether to hold windows out, and keep the epoch that explains them best.
    validation_fraction : float, default=0.1
        The share of windows to hold out.
    callbacks : list, optional
        skorch callbacks.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights, types, vertices and scales.
    checkpoint : str or path, optional
        A folder to save the training to, and to resume it from.
    device : str or torch.device, default="auto"
        "auto" takes CUDA, then MPS, then the CPU.
    precision : {"auto", "float32", "bf16"}, default="auto"
        "auto" trains the blocks' linear layers in bfloat16 on GPUs that have it.
    random_state : int or RandomState, optional
        Seeds the weights, the batches and the dropout.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does on a terminal and in a notebook.

    Attributes
    ----------
    types_ : ndarray of shape (n_types,)
        The sorted event types; ``[0]`` if the events had none.
    vertices_ : ndarray of shape (n_vertices,) or None
        The sorted vertices of the events and of the graph.
    edges_ : ndarray of shape (n_edges, 2)
        The graph's edges, as places in `vertices_`.
    periods_ : ndarray of shape (n_periods,)
        The cycles of the clock that the model reads.
    time_scale_ : float
        The mean training wait, which is the network's unit of time.
    resolution_ : float
        The least step between distinct training waits: the tick of the recording clock.
    module_ : sktime_ext.nn.hawkes.TransformerHawkes
        The network.
    history_ : list of dict
        Each epoch's losses: negative log-likelihoods, in units of `time_scale_`.
    n_features_in_ : int
        The width of `X`, if it was a 2D array.

    Notes
    -----
    With intensity :math:`\lambda_k(t)` for type k, a sequence's log-likelihood is

    .. math:: \sum_i \log \lambda_{k_i}(t_i) - \int_{start}^{end} \sum_k \lambda_k(t) \, dt.

    A wait recorded as w stands for all that round to it, and scores the probability of
    :math:`w \pm r/2` divided by the resolution r. That is the density when r is small, and
    never exceeds 1 / r, so ties and spikes on the recording grid cannot inflate it. A type or
    vertex that `fit` never saw is read as a blank; its event scores its time and its other
    mark, and counts as a miss in the accuracy.

    Examples
    --------
    >>> from sktime_ext import TransformerHawkesRegressor
    >>> from sktime_ext.datasets import make_hawkes
    >>> X = make_hawkes(20, random_state=0)
    >>> model = TransformerHawkesRegressor(max_epochs=2, random_state=0).fit(X)
    >>> model.predict_quantiles(X[:3], [0.05, 0.95]).shape
    (3, 2)
    >>> model.predict_type_proba(X[:3]).shape
    (3, 2)
    """

    def __init__(
        self,
        *,
        head: str = "mixture",
        time_encoding: str = "bochner",
        periods: Any = "auto",
        max_history: int = 64,
        graph: Any = None,
        graph_penalty: float = 1.0,
        alpha: float = 12.0,
        d_model: int = 32,
        n_layers: int = 2,
        n_heads: int = 2,
        dropout: float = 0.0,
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        lr: float = 0.01,
        weight_decay: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        callbacks: list[Any] | None = None,
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | str = "auto",
    ) -> None:
        self.head = head
        self.time_encoding = time_encoding
        self.periods = periods
        self.max_history = max_history
        self.graph = graph
        self.graph_penalty = graph_penalty
        self.alpha = alpha
        self.d_model = d_model
        self.n_layers = n_layers
        self.n_heads = n_heads
        self.dropout = dropout
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> np.ndarray:
        """Return the expected wait after each last event, given the silence until ``end``.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_sequences,)
            The waits.
        """
        return self._ask_last(X, lambda _, event, silence: event.mean(silence)) * self.time_scale_

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return quantiles of the wait after each last event, given the silence until ``end``.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        q : float or array-like of shape (n_q,)
            Levels strictly between 0 and 1. ``[0.05, 0.95]`` gives a 90% interval.

        Returns
        -------
        ndarray of shape (n_sequences, n_q)
            The waits.
        """
        levels = np.atleast_1d(np.asarray(q, float))
        if levels.ndim != 1 or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"q must be levels strictly between 0 and 1; got {q!r}.")

        def quantiles(_: Tensor, event: NextEvent, silence: Tensor) -> Tensor:
            return event.quantiles(silence.new_tensor(levels)[None], silence)

        return self._ask_last(X, quantiles, n_waits=len(levels)) * self.time_scale_

    def predict_type_proba(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the probabilities of the next event's type.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences, n_types)
            In the order of `types_`.
        """
        return self._mark_proba(X, wait, "k")

    def predict_type(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the next event's likeliest type.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences,)
            Labels from `types_`.
        """
        best = self.predict_type_proba(X, wait).argmax(axis=1)
        return self.types_[best]

    def predict_vertex_proba(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the probabilities of the next event's vertex.

        Parameters
        ----------
        X : list of sequences
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences, n_vertices)
            In the order of `vertices_`.
        """
        self._require_vertices()
        return self._mark_proba(X, wait, "v")

    def predict_vertex(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the next event's likeliest vertex.

        Parameters
        ----------
        X : list of sequences
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences,)
            Labels from `vertices_`.
        """
        return self._require_vertices()[self._mark_proba(X, wait, "v").argmax(axis=1)]

    def predict_intensity(self, X: Any, waits: Any, by_vertex: bool = False) -> np.ndarray:
        """Return the rate of each type, at waits after each last event with none between.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        waits : array-like of shape (n_waits,)
            One grid for all the sequences.
        by_vertex : bool, default=False
            Whether to add a last axis of vertices.

        Returns
        -------
        ndarray of shape (n_sequences, n_waits, n_types[, n_vertices])
            Events per unit of time.
        """
        grid = read_waits(waits, "waits")
        if grid.min() < 0:
            raise ValueError(f"waits run from the last event, so none is negative; got {waits!r}.")
        if by_vertex:
            self._require_vertices()

        def intensity(_: Tensor, event: NextEvent, silence: Tensor) -> Tensor:
            shared = silence.new_tensor(grid / self.time_scale_)[None]
            return event.intensity(shared, "kv" if by_vertex else "k") / self.time_scale_

        return self._ask_last(X, intensity, n_waits=len(grid))

    def embed(self, X: Any) -> np.ndarray:
        """Return the hidden state after each last event.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_sequences, d_model)
            One vector a history.
        """
        return self._ask_last(X, lambda states, _, silence: states)

    def sample(
        self, X: Any, n_events: int = 1, *, n_samples: int = 1, random_state: Any = None
    ) -> dict[str, np.ndarray]:
        """Simulate the next events of each sequence, given the silence until ``end``.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        n_events : int, default=1
            Events in each future.
        n_samples : int, default=1
            Futures of each sequence.
        random_state : int or RandomState, optional
            Seeds the draws.

        Returns
        -------
        dict of ndarray of shape (n_sequences, n_samples, n_events)
            Each event's ``wait`` after the one before, its ``type``, and in a model with
            vertices its ``vertex``.
        """
        check_count(n_events, "n_events")
        check_count(n_samples, "n_samples")
        forecaster, steps = self._forecaster(), self._read(X, last_only=True)
        shape = len(steps.last), int(n_samples), int(n_events)
        check_output_size(48.0 * shape[0] * shape[1] * shape[2], "Draw fewer samples at a time.")
        uniforms = check_random_state(random_state).random_sample((*shape, 2))
        waits, marks = forecaster.simulate(steps, self.periods_, uniforms)
        types, vertices = divmod(marks, self._n_vertices)
        futures = {"wait": waits, "type": self.types_[types]}
        return futures if self.vertices_ is None else futures | {"vertex": self.vertices_[vertices]}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.target_tags.positive_only = True
        tags.regressor_tags.poor_score = True  # the score is not R²
        return tags

    def _require_vertices(self) -> np.ndarray:
        check_is_fitted(self)
        if self.vertices_ is None:
            raise ValueError("The model was fitted on events without vertices.")
        return self.vertices_

    def _mark_proba(self, X: Any, wait: Any, mark: str) -> np.ndarray:
        if wait is None:
            return self._ask_last(X, lambda _, event, silence: event.mark_proba(silence, mark))
        return self._ask_last(
            X, lambda _, event, at: event.mark_proba_at(at[:, None], mark)[:, 0], wait=wait
        )

    def _ask_last(self, X: Any, question: Any, *, n_waits: int = 1, wait: Any = None) -> np.ndarray:
        """Return ``question(states, next_event, wait)``; the wait defaults to the known silence."""
        forecaster, steps = self._forecaster(), self._read(X, last_only=True)
        last = steps.last
        until = steps.known_silence(last)
        if wait is not None:
            given = read_waits(wait, "wait")
            until, silence = np.repeat(given, len(last)) if np.ndim(wait) == 0 else given, until
            check_waits(until, silence, "wait")
        n_marks = len(self.types_) * self._n_vertices
        check_output_size(8.0 * len(last) * n_waits * n_marks, "Ask for fewer at a time.")
        return forecaster.ask(
            forecaster.windows(steps, last),
            lambda states, event, until: [question(states, event, until)],
            cost=n_waits * (n_marks + 64),
            until=until / self.time_scale_,
        )[0]
