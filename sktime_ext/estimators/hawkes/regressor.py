"""A Transformer Hawkes process that forecasts event sequences."""

from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from ..._base import check_choice, check_count, draw_seed
from ..._inputs.arrays import without_torch
from ..._inputs.events.graphs import plain_graph
from ..._inputs.events.waits import (
    check_waits,
    read_horizons,
    read_levels,
    read_targets,
    read_waits,
    warn_of_class_numbers,
)
from ..._inputs.weights import read_weights
from ..._saved.plain import plain_durations
from ..._training.batches import Items
from ..._training.estimator import NeuralEstimator
from ...events import as_sequences, is_table
from ...nn.next_event import NextEvent
from ...nn.time_encoding import TIME_ENCODINGS
from . import futures, scores
from .draws import seeds_by_history, seeds_by_identity
from .forecaster import Forecaster
from .influence import influence
from .network import LONGEST_LAG, MAX_HISTORY, build_network, check_sizes, plan_network
from .scales import Scales, drop_outlying_waits, learn_resolution
from .simulator import Simulator
from .steps import Log, Steps
from .task import HawkesTask, TrainingWindows
from .vocabulary import Vocabulary
from .windows import Windows

_SHAPE_PARAMETERS = (
    *("head", "time_encoding", "max_history"),
    *("d_model", "n_layers", "n_heads", "dropout"),
)


class TransformerHawkesRegressor(RegressorMixin, NeuralEstimator):
    r"""Forecast event sequences: when the next event comes, what it is, how many follow, and why.

    One sample is one whole event sequence: see :mod:`sktime_ext.events`. Waits run from the last
    event, in the unit of the times, which is the second for datetimes. Where the training
    sequences have an ``end``, the model also learns the probability that no event follows.

    Parameters
    ----------
    head : {"mixture", "softplus"}, default="mixture"
        A joint mixture for the wait, type and vertex, or the intensity of Zuo et al. 2020.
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
        The L2 penalty, against the total log-likelihood of all events.
    d_model : int, default=32
        The width of the hidden state.
    n_layers : int, default=2
        The number of attention blocks.
    n_heads : int, default=2
        Attention heads per block; it must divide `d_model`.
    dropout : float, default=0.0
        The share of the input features and of each block's outputs dropped in training.
    max_epochs : int or "auto", default="auto"
        Passes over the data. "auto" takes fewer for a larger log.
    batch_size : int or "auto", default="auto"
        Windows of up to `max_history` events per step. "auto" aims at a number of events.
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
        Whether `fit` goes on from the present weights, labels, features and scales.
    checkpoint : str or path, optional
        A folder to save the training to, and to resume it from.
    device : str or torch.device, default="auto"
        "auto" takes CUDA if it is available, and otherwise the CPU, where simulation always runs.
    precision : {"auto", "float32", "bf16"}, default="auto"
        "auto" trains the blocks' linear layers in bfloat16 on GPUs that have it.
    random_state : int or RandomState, optional
        Seeds the weights, the batches and the dropout.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does on a terminal and in a notebook.
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few waits that a wrong date has made far longer
        than all others.

    Attributes
    ----------
    types_ : ndarray of shape (n_types,)
        The sorted event types; ``[0]`` if the events had none.
    vertices_ : ndarray of shape (n_vertices,) or None
        The sorted vertices of the events and of the graph.
    edges_ : ndarray of shape (n_edges, 2)
        The graph's edges, as indices into `vertices_`.
    features_ : list of str
        The sorted names of the events' attributes.
    can_finish_ : bool
        Whether the model has learned the probability that no event follows.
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
    ignored_ : ndarray of int
        The sequences that had such a wait.
    n_features_in_ : int
        The width of `X`, if it was a 2D array.

    Notes
    -----
    With intensity :math:`\lambda_k(t)` for type k, a sequence's log-likelihood is

    .. math:: \sum_i \log \lambda_{k_i}(t_i) - \int_{start}^{end} \sum_k \lambda_k(t) \, dt.

    A wait recorded as w stands for all that round to it, and scores the probability of
    :math:`w \pm r/2` divided by the resolution r. That is the density when r is small, and
    never exceeds 1 / r, so ties and spikes on the recording grid cannot inflate it. A type or
    vertex that `fit` never saw is read as a blank; its event gets a tenth of the probability
    of the least likely known one, and counts as a miss in the accuracy.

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
    >>> model.predict_count(X[:3], horizon=5.0).shape
    (3,)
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
        ignore_outliers: bool = True,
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
        self.ignore_outliers = ignore_outliers

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Maximise the likelihood of the scored events, and of the silence up to each ``end``.

        Parameters
        ----------
        X : list of sequences, or array of shape (n_sequences, n_times)
            Each sequence is an EventSequence, or its times alone. NaN pads the rows of an array.
        y : array-like of shape (n_sequences,), optional
            The wait after each last event, which counts as one more event of unknown type.
        X_val, y_val : optional
            Sequences to validate on after each epoch, in place of a share of `X`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting(resume=self._warm):
            self._check_parameters()
            if self._warm:
                log = self._read_log(X)
            else:
                log = Log(self._read_sequences(X, reset=True), self.max_history, last_only=False)
                self._store_vocabulary(Vocabulary.learn(log, self.periods, self.graph))
                check_sizes(self._vocabulary, self.head)
            waits = read_targets(y)
            steps = self._vocabulary.encode(log, waits)
            if waits is not None and not is_table(X):
                warn_of_class_numbers(waits, np.delete(steps.wait, steps.last))
            self.ignored_ = np.arange(0)
            if self.ignore_outliers:
                self.ignored_ = drop_outlying_waits(steps, log.sequences)
            if not self._warm:
                self._plan_network(steps, log)
            if X_val is None and y_val is not None:
                raise ValueError("y_val needs X_val.")
            self._train_on(steps, None if X_val is None else self._read(X_val, y_val))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the expected wait after each last event, given that another event comes.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`. The silence until each ``end`` is taken as given.

        Returns
        -------
        ndarray of shape (n_sequences,)
            The waits.
        """
        return self._ask_last(X, lambda _, event, silence: event.mean(silence)) * self.time_scale_

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return quantiles of the wait after each last event, given that another event comes.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`. The silence until each ``end`` is taken as given.
        q : float or array-like of shape (n_q,)
            Levels strictly between 0 and 1. ``[0.05, 0.95]`` gives a 90% interval.

        Returns
        -------
        ndarray of shape (n_sequences, n_q)
            The waits.
        """
        levels = read_levels(q)

        def quantiles(_: Tensor, event: NextEvent, silence: Tensor) -> Tensor:
            return event.quantiles(silence.new_tensor(levels)[None], silence)

        return self._ask_last(X, quantiles, n_waits=len(levels)) * self.time_scale_

    def predict_type_proba(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the probabilities of the next event's type, given that it comes.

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
            One vector per sequence.
        """
        return self._ask_last(X, lambda states, _, silence: states)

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
            With no horizon, one minus this is the probability that the sequence is finished.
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
        log = self._read_log(X, True)
        horizons = read_horizons(horizon, self._vocabulary.kind, len(log.sequences))
        check_count(n_samples, "n_samples", or_=["auto"])
        if isinstance(n_samples, str):
            # Where sequences finish, the true counts spread far more than their simulated means.
            n_samples = 128 if self._network_["finishing_share"] > 0 else 256
        simulator = self._simulator(log, horizons, n_samples, random_state)
        first = simulator.forecaster.event_proba(simulator.steps, horizons, by_type)
        later = futures.count_later_events(simulator, n_samples)
        return first + (later if by_type else later.sum(axis=1))

    def predict_remaining_time(
        self, X: Any, q: Any = 0.5, *, n_samples: int | str = "auto", random_state: Any = 0
    ) -> np.ndarray:
        """Return a quantile of the time from each last event to the sequence's final one.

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
                "finish. Give finished sequences end=np.inf, and others the end of observation."
            )
        check_count(n_samples, "n_samples", or_=["auto"])
        if isinstance(n_samples, str):
            n_samples = futures.auto_samples(self._network_["finishing_share"])
        simulator = self._simulator(log, np.inf, n_samples, random_state)
        times = futures.remaining_times(simulator, n_samples)
        # This method never gives a time between the futures that finish at once and the others.
        quantiles = np.quantile(times, levels, axis=1, method="inverted_cdf").T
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
        simulator = self._simulator(log, horizon, n_samples, random_state, distinct=True)
        simulator.n_events = n_events or (1 if horizon is None else np.inf)
        if horizon is None:
            return futures.sample_events(simulator, n_samples)
        return futures.sample_sequences(simulator, log.sequences, n_samples)

    def influence(self, X: Any) -> np.ndarray:
        """Return how many events of each type one event of each type causes directly.

        Events of `X` are removed one at a time, with all later events kept, and the intensity that
        this takes away is integrated.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_types, n_types)
            ``[k, j]`` is the effect of type j on type k, as in ``ExponentialHawkes.excitation``.
            A negative one is inhibition. The column of a type that `X` lacks is NaN.
        """
        return influence(self._forecaster(), self._read(X), self._network_["longest"])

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
        totals, counts = scores.sum_terms(self._forecaster(), self._read(X, y))
        weight = read_weights(sample_weight, len(totals))
        weight = np.ones(len(totals)) if weight is None else weight
        if weight @ counts == 0:
            raise ValueError(scores.NO_EVENTS)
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
        return scores.sum_terms(self._forecaster(), self._read(X))[0]

    def predict_events(self, X: Any) -> dict[str, np.ndarray]:
        """Predict every scored event from the events before it, in one pass.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        dict of ndarray
            Columns with one row per scored event, ready for a DataFrame: ``sequence`` (its index
            in `X`), ``wait``, ``predicted_wait``, ``type``, ``predicted_type``,
            ``predicted_type_given_time`` and ``log_likelihood``. A model with vertices adds
            ``vertex``, ``predicted_vertex`` and ``predicted_vertex_given_time``. The network runs
            in float32 here, so these equal the other methods' results to that precision.
        """
        forecaster, log = self._forecaster(double=False), self._read_log(X)
        return scores.predict_events(forecaster, log, self._vocabulary.encode(log))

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
        return scores.evaluate(self._forecaster(), self._read(X))

    def rescaled_times(self, X: Any) -> np.ndarray:
        """Return the integral of the intensity over each scored event's wait.

        Under a good fit these are independent draws from Exp(1). For that to hold, the integral
        over the silence before an ``end`` is added to the next sequence's first wait, and each
        wait is moved to a random point, with a fixed seed, among those that round to it.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_scored_events,)
            In the order of `predict_events`.
        """
        return scores.rescaled_times(self._forecaster(), self._read(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.target_tags.positive_only = True
        tags.regressor_tags.poor_score = True  # the score is not R²
        return tags

    def __getstate__(self) -> dict[str, Any]:
        plain = {"periods": plain_durations(self.periods), "graph": plain_graph(self.graph)}
        return super().__getstate__() | plain

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_choice(self.head, "head", ["mixture", "softplus"])
        check_choice(self.time_encoding, "time_encoding", TIME_ENCODINGS)
        check_count(self.max_history, "max_history", at_most=MAX_HISTORY)
        check_scalar(self.graph_penalty, "graph_penalty", Real, min_val=0)
        check_scalar(self.alpha, "alpha", Real, min_val=0)

    def _store_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Keep the vocabulary as plain values, which is how it is saved."""
        self._clock_: dict[str, Any] = {"kind": vocabulary.kind, "zone": vocabulary.zone}
        self.periods_, self._typed_ = vocabulary.periods, vocabulary.types is not None
        self.types_ = np.zeros(1, int) if vocabulary.types is None else vocabulary.types
        self.vertices_, self.edges_ = vocabulary.vertices, vocabulary.edges
        self._attributes_ = vocabulary.attributes
        self.features_ = [attribute["name"] for attribute in vocabulary.attributes]

    @property
    def _vocabulary(self) -> Vocabulary:
        types = self.types_ if self._typed_ else None
        labels = types, self.vertices_, self.edges_, self._attributes_
        return Vocabulary(self._clock_["kind"], self._clock_["zone"], self.periods_, *labels)

    @property
    def _scales(self) -> Scales:
        limits = self._network_["max_history"], self._network_["longest_lag"]
        return Scales(self.time_scale_, self.resolution_, *limits)

    def _plan_network(self, steps: Steps, log: Log) -> None:
        """Fix the scales, and every value that the network is built from."""
        waits = steps.wait[steps.observed]
        if not (waits > 0).any():
            raise ValueError(
                f"X has no wait above zero to learn from, in {len(log.sequences)} sample(s). "
                "Without start or y, a sequence needs two events at different times."
            )
        self.time_scale_ = float(waits.mean())
        self.resolution_ = learn_resolution(steps, log.sequences)
        scales = Scales(self.time_scale_, self.resolution_, self.max_history, LONGEST_LAG)
        shape = {name: np.asarray(getattr(self, name)).item() for name in _SHAPE_PARAMETERS}
        self._network_: dict[str, Any] = shape | plan_network(steps, self._vocabulary, scales)
        self.can_finish_ = self._network_["finish_proba"] is not None

    def _build_module(self) -> nn.Module:
        return build_network(self._network_, self._vocabulary, self._scales)

    def _train_on(self, steps: Steps, validation: Steps | None) -> None:
        data = self._training_windows(steps, "X")
        held_out = Items(self._training_windows(validation, "X_val")) if validation else None
        # Both penalties are priors: the more events there are, the less they count.
        n_terms, n_vertices = len(data.windows.rows), self._vocabulary.n_vertices
        task = HawkesTask(self.alpha / n_terms, self.graph_penalty * n_vertices / n_terms)
        size = data.auto_batch_size() if isinstance(self.batch_size, str) else self.batch_size
        self._train(
            task,
            Items(data),
            held_out,
            batch_size=size,
            auto_steps=data.auto_steps(size),
            # A long mean of the weights overfits less than the last step's do.
            averaging=0.3,
            # Steps must become small, or a narrow peak in the waits is never located.
            last_lr=0.05,
        )

    def _training_windows(self, steps: Steps, what: str) -> TrainingWindows:
        if not steps.scored.any():
            raise ValueError(f"{what} has nothing to learn from: no scored event and no end.")
        scores.check_finishing(steps, self.can_finish_)
        return TrainingWindows(Windows(steps, np.flatnonzero(steps.scored), self._scales))

    def _read_sequences(self, X: Any, *, reset: bool) -> list[Any]:
        sequences = as_sequences(X)
        if is_table(X):
            try:
                table = np.asarray(without_torch(X))
                validate_data(self, table, reset=reset, skip_check_array=True)
            except ValueError as error:
                raise ValueError(f"{error} Pass list(X) for rows of another width.") from None
        return sequences

    def _read_log(self, X: Any, last_only: bool = False) -> Log:
        check_is_fitted(self)
        return Log(self._read_sequences(X, reset=False), self._scales.max_history, last_only)

    def _read(self, X: Any, y: Any = None, *, last_only: bool = False) -> Steps:
        """Lay out `X` for the fitted model; with `last_only`, just what the last states need."""
        log = self._read_log(X, last_only)
        return self._vocabulary.encode(log, read_targets(y))

    def _forecaster(self, *, double: bool = True) -> Forecaster:
        module, device = self._predictor()
        return Forecaster(module, device, self._vocabulary, self._scales, double)

    def _simulator(
        self, log: Log, horizon: Any, n_samples: int, random_state: Any, *, distinct: bool = False
    ) -> Simulator:
        """Prepare to simulate. With `distinct`, sequences that look alike get other futures."""
        check_count(n_samples, "n_samples")
        vocabulary, n_sequences = self._vocabulary, len(log.sequences)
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
            horizons=None
            if horizon is None
            else read_horizons(horizon, vocabulary.kind, n_sequences),
            finishing_share=self._network_["finishing_share"],
            verbose=self.verbose,
        )

    def _require_vertices(self) -> np.ndarray:
        check_is_fitted(self)
        if self.vertices_ is None:
            raise ValueError("The model was fitted on events without vertices.")
        return self.vertices_

    def _ask_last(self, X: Any, question: Any, *, n_waits: int = 1) -> np.ndarray:
        return self._forecaster().ask_last(self._read(X, last_only=True), question, n_waits=n_waits)

    def _mark_proba(self, X: Any, wait: Any, mark: str) -> np.ndarray:
        if wait is None:
            return self._ask_last(X, lambda _, event, silence: event.mark_proba(silence, mark))
        forecaster, steps = self._forecaster(), self._read(X, last_only=True)
        waits = read_waits(wait, "wait").repeat(1 if np.ndim(wait) else len(steps.last))
        check_waits(waits, steps.known_silence(steps.last), "wait")
        return forecaster.ask_last(
            steps, lambda _, event, __, at: event.mark_proba_at(at[:, None], mark)[:, 0], at=waits
        )
