"""What a fitted model can read: its clock, types, vertices and attributes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._inputs.events.columns import distinct_marks, encode_marks
from ..._inputs.events.graphs import read_graph
from ..._inputs.events.waits import check_waits
from ..._inputs.labels import encode_labels, factorize, join_labels
from ..._inputs.time.timestamps import DAY, WEEK, Times, read_period
from ...events import check_clocks, shared_clock
from ...nn.hawkes import START
from .attributes import Attribute, encode_attributes, learn_attributes
from .steps import Log, Steps


@dataclass(frozen=True)
class Vocabulary:
    """Turns sequences into the numbers that the network reads."""

    kind: str  # of the times
    zone: str | None  # whose wall clock the periods follow
    periods: np.ndarray
    types: np.ndarray | None  # sorted; None if the events had none
    vertices: np.ndarray | None
    edges: np.ndarray  # (n_edges, 2), as indices into `vertices`
    attributes: list[Attribute]

    @classmethod
    def learn(cls, log: Log, periods: Any, graph: Any) -> "Vocabulary":
        """Return the vocabulary of a training log."""
        kind, zone = shared_clock(log.sequences)
        types = distinct_marks(log.labels("types"), "types")
        vertices, edges = _read_places(distinct_marks(log.labels("vertices"), "vertices"), graph)
        cycles = _read_periods(periods, kind)
        return cls(kind, zone, cycles, types, vertices, edges, learn_attributes(log))

    @property
    def n_types(self) -> int:
        return 1 if self.types is None else len(self.types)

    @property
    def n_vertices(self) -> int:
        return 1 if self.vertices is None else len(self.vertices)

    def encode(self, log: Log, y: np.ndarray | None = None) -> Steps:
        """Lay the events out, with `y` as one more wait after each sequence."""
        check_clocks(log.sequences, self.kind, self.zone, "fit")
        owner = np.repeat(np.arange(len(log.sizes)), log.sizes)
        last, times = log.first + log.sizes - 1, log.elapsed()
        following = np.roll(times, -1)
        # An open sequence with no end still shows that its last event was not the final one.
        without_end = np.where(log.is_open, np.fmax(times[last], log.start), np.nan)
        following[last] = np.fmax(log.end, without_end)
        wait, start = following - times, log.start[owner]
        scored = ~np.isnan(wait) & ~(following < start)
        observed = scored.copy()
        observed[last] = False
        is_open = np.zeros(len(owner), bool)
        is_open[last] = log.is_open & (y is None)
        clock = log.wall_clock(self.zone) if len(self.periods) else times
        steps = Steps(
            sequence=owner,
            position=np.arange(len(owner)) - log.first[owner],
            elapsed=times,
            types=_encode_marks(log, "types", self.types),
            vertices=_encode_marks(log, "vertices", self.vertices),
            phases=clock[:, None] % self.periods / self.periods,
            wait=wait,
            silence=np.fmax(start - times, 0),
            observed=observed,
            scored=scored,
            is_open=is_open,
            attributes=encode_attributes(log, self.attributes),
        )
        if y is not None:
            check_waits(y, np.fmax(wait[last], steps.silence[last]), "y")
            wait[last], observed[last], scored[last] = y, True, True
        return steps

    def phases_after(self, phases: np.ndarray, times: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Return the phases `lags` after `times`, through any change to daylight saving time."""
        has_rules = self.zone is not None and not self.zone.startswith(("+", "-", "UTC"))
        if has_rules and len(self.periods):
            seconds = np.concatenate([times, times + lags]).astype(np.int64)
            stamps = Times(seconds, np.zeros(len(seconds), bool), "datetime", zone="UTC")
            before, after = np.split(stamps.wall_clock(self.zone).values - seconds, 2)
            lags = lags + (after - before)
        return (phases + lags[:, None] / self.periods) % 1


def _encode_marks(log: Log, what: str, known: np.ndarray | None) -> np.ndarray:
    if known is None:
        return log.with_markers(np.zeros((log.sizes - log.has_marker).sum(), np.int64), START)
    return log.with_markers(encode_marks(log.labels(what), known, what), START)


def _read_periods(periods: Any, kind: str) -> np.ndarray:
    if isinstance(periods, str) and periods == "auto":
        periods = [DAY, WEEK] if kind == "datetime" else None
    periods = [] if periods is None else periods if np.ndim(periods) else [periods]
    return np.array([read_period(period, kind) for period in periods])


def _read_places(seen: np.ndarray | None, graph: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the vertices of the events and of the graph, and the edges as indices into them."""
    if graph is None:
        return seen, np.empty((0, 2), np.int64)
    if seen is None:
        raise ValueError("graph needs events with vertices: pass vertex= to to_sequences.")
    nodes, ends = read_graph(graph)
    if len(nodes) and not (encode_labels(seen, factorize(nodes)[0], "events' vertices") >= 0).any():
        raise ValueError(
            f"No event is at a vertex of graph: events are at {seen.item(0)!r} and the like, "
            f"and graph has {nodes.item(0)!r}."
        )
    vertices = factorize(join_labels([seen, nodes], "vertices"))[0]
    edges = encode_labels(ends, vertices, "vertices").reshape(-1, 2)
    return vertices, np.unique(np.sort(edges, axis=1), axis=0)
