"""The plan of a model's network, as plain values that are saved, and the network built from it."""

from typing import Any

import numpy as np
import torch

from ...nn.event_attributes import AttributeEmbedding
from ...nn.hawkes import CLOCK_HARMONICS, LOG_GAP_LEVELS, MEMORY_SPANS, TransformerHawkes
from ...nn.hawkes_heads import MixtureHead, SoftplusHead
from ...nn.vertex_graph import VertexGraph
from .attributes import input_sizes
from .exports import find_closing_types
from .scales import Scales, finishing_share, initial_means
from .steps import Steps, window_start
from .vocabulary import Vocabulary

MAX_TYPES = 4096
MAX_VERTICES = 2048
MAX_SOFTPLUS_MARKS = 2**14
MAX_HISTORY = 2048
LONGEST_LAG = 1e3  # in mean waits; float32 still tells lags of 1e-4 apart after one
_N_COMPONENTS = 32
_FEW_MARKS = 32  # up to here, the components get more distributions of the marks
_N_AGE_RAMPS = 16
# A wait that outlasts the observation may be a finish or a slow return, and the data hardly tell
# which. Training starts with this share as finishes, so that neither reading is ruled out.
_FINISHED_AT_FIRST = 0.3
_PASSED_ON = (
    *("d_model", "n_layers", "n_heads", "dropout", "time_encoding"),
    *("finish_proba", "age_knots", "memory_spans", "log_gap_levels", "clock_harmonics"),
)


def check_sizes(vocabulary: Vocabulary, head: str) -> None:
    """Refuse more types or vertices than the network has room for."""
    n_types, n_vertices = vocabulary.n_types, vocabulary.n_vertices
    n_softplus = n_types * n_vertices * (head == "softplus")
    for count, limit, what in [
        (n_types, MAX_TYPES, "event types"),
        (n_vertices, MAX_VERTICES, "vertices"),
        (n_softplus, MAX_SOFTPLUS_MARKS, 'pairs of type and vertex for head="softplus"'),
    ]:
        if count > limit:
            raise ValueError(
                f"There are {count:,} {what}, and the limit is {limit:,}. Merge the rare ones."
            )


def plan_network(steps: Steps, vocabulary: Vocabulary, scales: Scales) -> dict[str, Any]:
    """Return all that the network is built from, other than the estimator's parameters."""
    waits, longest = initial_means(steps, scales, _N_COMPONENTS)
    has_ends = bool((steps.scored & ~steps.observed)[steps.last].any())
    closes = np.isin(steps.types, find_closing_types(steps)) & ~steps.observed
    finishing = max(finishing_share(steps), float(closes[steps.scored].mean())) if has_ends else 0.0
    # With no sign of finishing, the probability starts far too low to shorten any forecast.
    least = max(np.isinf(steps.wait[steps.scored]).mean(), 0.01 / steps.scored.sum())
    finish_proba = min(max(_FINISHED_AT_FIRST * finishing, least), 0.5)
    return {
        "waits": waits,
        "longest": longest,
        "longest_lag": scales.longest_lag,
        "n_groups": 16 if vocabulary.n_types + vocabulary.n_vertices <= _FEW_MARKS else 4,
        "n_cosines": 16,
        "softplus_gain": 3.0,
        "finishing_share": finishing,
        "finish_proba": float(finish_proba) if has_ends else None,
        "age_knots": _age_knots(steps, scales) if finishing > 0 else [],
        "memory_spans": list(MEMORY_SPANS),
        "log_gap_levels": list(LOG_GAP_LEVELS),
        "clock_harmonics": list(CLOCK_HARMONICS),
    }


def build_network(
    plan: dict[str, Any], vocabulary: Vocabulary, scales: Scales
) -> TransformerHawkes:
    """Return an untrained network."""
    d_model, n_types, n_cosines = plan["d_model"], vocabulary.n_types, plan["n_cosines"]
    head: MixtureHead | SoftplusHead
    if plan["head"] == "mixture":
        components = plan["waits"], plan["longest"], plan["n_groups"]
        head = MixtureHead(d_model, n_types, *components, n_cosines=n_cosines)
    else:
        head = SoftplusHead(d_model, n_types, vocabulary.n_vertices, plan["softplus_gain"])
    graph = attributes = None
    if vocabulary.vertices is not None:
        sizes = d_model, plan["n_heads"], head.n_groups, len(plan["memory_spans"]), n_cosines
        graph = VertexGraph(vocabulary.n_vertices, torch.tensor(vocabulary.edges), *sizes)
    if vocabulary.attributes:
        attributes = AttributeEmbedding(**input_sizes(vocabulary.attributes), d_model=d_model)
    return TransformerHawkes(
        head,
        n_types,
        n_periods=len(vocabulary.periods),
        graph=graph,
        resolution=scales.resolution / scales.unit,
        attributes=attributes,
        **{name: plan[name] for name in _PASSED_ON},
    )


def _age_knots(steps: Steps, scales: Scales) -> list[float]:
    """Return quantiles of the events' ages: a process that finishes often has deadlines."""
    rows = np.arange(len(steps.wait))
    first = rows - steps.position + window_start(steps.position, scales.max_history)
    ages = (steps.elapsed - steps.elapsed[first]) / scales.unit
    is_trained_on = np.bincount(steps.sequence, steps.scored) > 0
    ages = ages[(ages > 0) & is_trained_on[steps.sequence]]
    if len(ages) == 0:
        return []
    knots = np.quantile(ages, np.linspace(0, 0.99, _N_AGE_RAMPS + 1)[1:])
    # A ramp much steeper than this would magnify rounding errors.
    is_apart = np.diff(knots, prepend=0) > 0.01 * knots
    return [0.0, *knots[is_apart].tolist()]
