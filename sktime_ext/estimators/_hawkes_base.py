"""Fitting a Transformer Hawkes process, and reading sequences for a fitted one."""

from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_scalar, column_or_1d
from sklearn.utils.validation import validate_data
from torch import nn

from .._base import check_choice, check_count
from .._inputs.graphs import read_graph
from .._inputs.labels import encode_labels, join_labels
from .._inputs.timestamps import DAY, WEEK, read_period, read_times
from .._training.batches import Items
from .._training.estimator import NeuralEstimator
from ..events import EventSequence, as_sequences, is_table
from ..nn.hawkes import START, TransformerHawkes, VertexGraph
from ..nn.hawkes_heads import MixtureHead, SoftplusHead
from ..nn.time_encoding import TIME_ENCODINGS
from ._hawkes_data import Log, Steps, find_resolution
from ._hawkes_forecaster import Forecaster
from ._hawkes_windows import HawkesTask, TrainingWindows, Windows

MAX_TYPES = 4096
MAX_VERTICES = 2048
MAX_SOFTPLUS_MARKS = 2**14
MAX_HISTORY = 2048
_N_COMPONENTS = 32
_FEW_MARKS = 32  # up to here, the components get more distributions of them
_EVENTS_A_BATCH = 128, 1024
_AUTO_EPOCHS = 30
_MOST_AUTO_STEPS = 4000


class BaseHawkes(RegressorMixin, NeuralEstimator):
    """Learns the vocabulary and the scales of a log, and trains the network on it."""

    head: str
    time_encoding: str
    periods: Any
    max_history: int
    graph: Any
    graph_penalty: float
    alpha: float

    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the scored events, and of the silence up to each ``end``.

        Parameters
        ----------
        X : list of sequences, or array of shape (n_sequences, n_times)
            Each sequence is an EventSequence, or its times alone. NaN pads the rows of an array.
        y : array-like of shape (n_sequences,), optional
            The wait after each last event, which counts as one more event of unknown type.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting(resume=self._warm):
            self._check_parameters()
            if self._warm:
                steps = self._read(X, y)
            else:
                steps = self._learn_layout(self._read_sequences(X, reset=True), y)
            if not steps.scored.any():
                raise ValueError("X has nothing to learn from: no scored event and no end.")
            self._train_on(steps)
        return self

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_choice(self.head, "head", ["mixture", "softplus"])
        check_choice(self.time_encoding, "time_encoding", TIME_ENCODINGS)
        check_count(self.max_history, "max_history", at_most=MAX_HISTORY)
        check_scalar(self.graph_penalty, "graph_penalty", Real, min_val=0)
        check_scalar(self.alpha, "alpha", Real, min_val=0)

    def _learn_layout(self, sequences: list[EventSequence], y: Any) -> Steps:
        """Set every fitted value that the network is built from, and return the training steps."""
        self._clock_ = _shared_clock(sequences)
        self.periods_ = _read_periods(self.periods, self._clock_["kind"])
        log = Log(sequences, self.max_history, last_only=False)
        types = log.labels("types")
        self._typed_ = types is not None
        self.types_ = np.zeros(1, int) if types is None else np.unique(types)
        self.vertices_, self.edges_ = _read_places(log.labels("vertices"), self.graph)
        self._check_sizes()
        steps = self._lay_out(log, y)
        waits = steps.wait[steps.observed]
        if not (waits > 0).any():
            raise ValueError(
                f"X has no wait above zero to learn from, in {len(sequences)} sample(s). Without "
                "start or y, a sequence needs two events at different times."
            )
        # A start need not lie on the grid that the events were recorded on.
        between = steps.wait[steps.observed & (steps.types != START)]
        largest = max(map(_largest_float, sequences))
        self.resolution_ = find_resolution(between if between.any() else waits, largest)
        self.time_scale_ = float(waits.mean())
        # Where most waits are cut off by an end, those that are seen are the short ones.
        watched = (steps.wait - steps.silence)[steps.scored].sum()
        stretch = max(1, watched / waits.sum()) / self.time_scale_
        ranked = np.maximum(np.sort(waits), self.resolution_ / 4) * stretch
        parts = np.array_split(np.resize(ranked, max(len(ranked), _N_COMPONENTS)), _N_COMPONENTS)
        names = "head", "time_encoding", "max_history", "d_model", "n_layers", "n_heads", "dropout"
        self._network_: dict[str, Any] = {
            **{name: np.asarray(getattr(self, name)).item() for name in names},
            "waits": sorted(float(part.mean()) for part in parts),
            "longest": float(2 * steps.wait[steps.scored].max() * stretch),
        }
        return steps

    def _check_sizes(self) -> None:
        n_types, n_vertices = len(self.types_), self._n_vertices
        n_softplus = n_types * n_vertices * (self.head == "softplus")
        for count, limit, what in [
            (n_types, MAX_TYPES, "event types"),
            (n_vertices, MAX_VERTICES, "vertices"),
            (n_softplus, MAX_SOFTPLUS_MARKS, 'pairs of type and vertex for head="softplus"'),
        ]:
            if count > limit:
                raise ValueError(
                    f"There are {count:,} {what}, and the limit is {limit:,}. Merge the rare ones."
                )

    @property
    def _n_vertices(self) -> int:
        return 1 if self.vertices_ is None else len(self.vertices_)

    def _build_module(self) -> nn.Module:
        sizes, n_types, n_vertices = self._network_, len(self.types_), self._n_vertices
        d_model, n_heads, graph = sizes["d_model"], sizes["n_heads"], None
        head: MixtureHead | SoftplusHead
        if sizes["head"] == "mixture":
            n_groups = 16 if n_types + n_vertices <= _FEW_MARKS else 4
            head = MixtureHead(d_model, n_types, sizes["waits"], sizes["longest"], n_groups)
        else:
            head = SoftplusHead(d_model, n_types, n_vertices)
        if self.vertices_ is not None:
            edges = torch.tensor(self.edges_)
            graph = VertexGraph(n_vertices, edges, d_model, n_heads, head.n_groups)
        return TransformerHawkes(
            head,
            n_types,
            **{k: sizes[k] for k in ("d_model", "n_layers", "n_heads", "dropout", "time_encoding")},
            n_periods=len(self.periods_),
            graph=graph,
            resolution=self.resolution_ / self.time_scale_,
        )

    def _train_on(self, steps: Steps) -> None:
        rows = np.flatnonzero(steps.scored)
        # Both penalties are priors: the more events there are, the less they count.
        penalties = {
            "weight_penalty": self.alpha / len(rows),
            "graph_penalty": self.graph_penalty * self._n_vertices / len(rows),
        }
        scales = self._network_["max_history"], self.time_scale_, self.resolution_
        windows = Windows(steps, rows, *scales)
        n_windows, batch_size = len(windows.lengths), self.batch_size
        if isinstance(batch_size, str):
            n_events = np.clip(len(rows) / 32, *_EVENTS_A_BATCH)
            batch_size = max(1, round(n_events * n_windows / len(rows)))
        n_steps = min(_AUTO_EPOCHS * -(-n_windows // batch_size), _MOST_AUTO_STEPS)
        task, items = HawkesTask(**penalties), Items(TrainingWindows(windows))
        # A long mean over steps that stay large overfits less than a descent to the optimum.
        self._train(
            task, items, auto_steps=n_steps, averaging=0.3, last_lr=0.5, batch_size=batch_size
        )

    def _read_sequences(self, X: Any, *, reset: bool) -> list[EventSequence]:
        sequences = as_sequences(X)
        if is_table(X):
            try:
                validate_data(self, np.asarray(X), reset=reset, skip_check_array=True)
            except ValueError as error:
                raise ValueError(f"{error} Pass list(X) for rows of another width.") from None
        return sequences

    def _read(self, X: Any, y: Any = None, *, last_only: bool = False) -> Steps:
        """Lay out `X` for the fitted model; with `last_only`, just what the last states need."""
        return self._lay_out(self._read_log(X, last_only=last_only), y)

    def _read_log(self, X: Any, *, last_only: bool = False) -> Log:
        sequences = self._read_sequences(X, reset=False)
        _check_clocks(sequences, self._clock_, "fit")
        return Log(sequences, self._network_["max_history"], last_only)

    def _lay_out(self, log: Log, y: Any) -> Steps:
        types, waits = (
            self.types_ if self._typed_ else None,
            None if y is None else read_waits(y, "y"),
        )
        return log.steps(types, self.vertices_, self.periods_, self._clock_["zone"], waits)

    def _forecaster(self, *, double: bool = True) -> Forecaster:
        module, device = self._predictor()
        scales = self._network_["max_history"], self.time_scale_, self.resolution_
        return Forecaster(module, device, *scales, len(self.types_), self._n_vertices, double)


def read_waits(waits: Any, what: str) -> np.ndarray:
    """Read numbers, or durations as seconds."""
    waits = column_or_1d(np.atleast_1d(np.asarray(waits)), warn=True)
    if waits.dtype.kind in "mO":
        times = read_times(waits, what)
        waits = waits if times.kind == "datetime" else times.since()
    if waits.dtype.kind == "M":
        raise ValueError(f"{what} holds datetimes, but takes waits since each last event.")
    return check_array(waits, dtype=np.float64, ensure_2d=False, input_name=what)


def _shared_clock(sequences: list[EventSequence]) -> dict[str, Any]:
    """Return the kind of the times, and the zone whose wall clock the periods follow."""
    first = sequences[0]._stamps
    clock: dict[str, Any] = {"kind": first.kind, "zone": first.zone}
    _check_clocks(sequences, clock, "sequence 0")
    zones = {part for sequence in sequences for part in (sequence._stamps.zone or "").split(",")}
    if all(zone.startswith(("+", "-", "UTC")) for zone in zones):  # summer and winter offsets
        clock["zone"] = ",".join(sorted(zones))
    return clock


def _check_clocks(sequences: list[EventSequence], clock: dict[str, Any], other: str) -> None:
    for index, sequence in enumerate(sequences):
        stamps = sequence._stamps if len(sequence) or sequence._start is None else sequence._start
        stamps.check_like(clock["kind"], clock["zone"], f"Sequence {index}", other)


def _read_periods(periods: Any, kind: str) -> np.ndarray:
    if isinstance(periods, str) and periods == "auto":
        periods = [DAY, WEEK] if kind == "datetime" else None
    periods = [] if periods is None else periods if np.ndim(periods) else [periods]
    return np.array([read_period(period, kind) for period in periods])


def _read_places(seen: np.ndarray | None, graph: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the vertices of the events and of the graph, and the edges as places among them."""
    if graph is None:
        return None if seen is None else np.unique(seen), np.empty((0, 2), np.int64)
    if seen is None:
        raise ValueError("graph needs events with vertices: pass vertex= to to_sequences.")
    nodes, ends = read_graph(graph)
    if len(nodes) and not (encode_labels(seen, np.unique(nodes), "events' vertices") >= 0).any():
        raise ValueError(
            f"No event is at a vertex of graph: events are at {seen[0].item()!r} and the like, "
            f"and graph has {nodes[0].item()!r}."
        )
    vertices = np.unique(join_labels([seen, nodes], "vertices"))
    return vertices, encode_labels(ends, vertices, "vertices").reshape(-1, 2)


def _largest_float(sequence: EventSequence) -> float:
    """Return the size of the numbers whose rounding blurs this sequence's waits."""
    origin = abs(sequence._origin) if isinstance(sequence._origin, float) else 0.0
    return origin + sequence.elapsed.max(initial=0)
