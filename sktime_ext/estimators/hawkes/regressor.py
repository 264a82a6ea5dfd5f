"""A Transformer Hawkes process that forecasts event sequences."""

from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_scalar

from ..._base import check_choice, check_count
from ..._inputs.events.graphs import plain_graph
from ..._inputs.events.waits import (
    read_targets,
    warn_of_class_numbers,
)
from ..._inputs.weights import read_weights
from ..._saved.plain import plain_durations
from ..._training.batches import Items
from ...events import export_time, is_table, read_sequences
from ...nn.time_encoding import TIME_ENCODINGS
from . import scores
from .exports import drop_survivors, warn_of_closing_types
from .influence import influence
from .network import LONGEST_LAG, MAX_HISTORY, check_sizes, plan_network
from .predict_ahead import HorizonMethods
from .predict_next import NextEventMethods
from .scales import Scales, drop_outlying_waits, learn_resolution
from .steps import Log, Steps
from .task import HawkesTask, TrainingWindows
from .vocabulary import Vocabulary
from .windows import Windows

_SHAPE_PARAMETERS = (
    *("head", "time_encoding", "max_history"),
    *("d_model", "n_layers", "n_heads", "dropout"),
)


class TransformerHawkesRegressor(RegressorMixin, NextEventMethods, HorizonMethods):
    r"""Forecast event sequences: when the next event comes, what it is, how many follow, and why.

    One sample is one whole event sequence: see :mod:`sktime_ext.events`. Waits run from the last
    event, in the unit of the times, which is the second for datetimes. Where the training
    sequences have an ``end`` or a ``finished``, the model also learns the probability that no
    event follows.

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
        Which vertices are neighbors. Direction and weights are ignored.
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
        than all others; and the old cases of an export that lacks the quick ones of their time.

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
        The sequences that had such a wait, or were left out.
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
                log = Log(read_sequences(X, self, reset=True), self.max_history, last_only=False)
                self._store_vocabulary(Vocabulary.learn(log, self.periods, self.graph))
                check_sizes(self._vocabulary, self.head)
            self._export_ = export_time(log.sequences) or getattr(self, "_export_", None)
            waits = read_targets(y)
            steps = self._vocabulary.encode(log, waits)
            if waits is not None and not is_table(X):
                warn_of_class_numbers(waits, np.delete(steps.wait, steps.last))
            self.ignored_ = np.arange(0)
            if self.ignore_outliers:
                survivors = drop_survivors(steps, log.sequences)
                self.ignored_ = np.union1d(survivors, drop_outlying_waits(steps, log.sequences))
            warn_of_closing_types(steps, self.types_)
            if not self._warm:
                self._plan_network(steps, log)
            if X_val is None and y_val is not None:
                raise ValueError("y_val needs X_val.")
            self._train_on(steps, None if X_val is None else self._read(X_val, y_val))
        return self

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

    def score_samples(self, X: Any, per_event: bool = False) -> np.ndarray:
        """Return each sequence's log-likelihood: a sum over its scored events and its silence.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        per_event : bool, default=False
            Whether to divide the sum by the number of scored events, or by 1 if there is none.
            That ranks unusual sequences of any length, where the sum ranks the long ones lowest.

        Returns
        -------
        ndarray of shape (n_sequences,)
            0 for a sequence with nothing to score.
        """
        totals, counts = scores.sum_terms(self._forecaster(), self._read(X))
        return totals / np.maximum(counts, 1) if per_event else totals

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
        """Summarize the one-step predictions of all scored events.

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
        self._network_ = shape | plan_network(steps, self._vocabulary, scales)
        self.can_finish_ = self._network_["finish_proba"] is not None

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
            # Weights averaged over many steps overfit less than the last step's.
            averaging=0.3,
            # The learning rate must become small to locate a narrow peak in the waits.
            last_lr=0.05,
        )

    def _training_windows(self, steps: Steps, what: str) -> TrainingWindows:
        if not steps.scored.any():
            raise ValueError(f"{what} has nothing to learn from: no scored event and no end.")
        scores.check_finishing(steps, self.can_finish_)
        return TrainingWindows(Windows(steps, np.flatnonzero(steps.scored), self._scales))
