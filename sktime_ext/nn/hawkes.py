"""The Transformer Hawkes process: attention over past events, and a head for the next one.

In shapes: b windows of l events, h heads, d = d_model, v vertices, s spans of memory, n states.
Times are in units of the mean wait.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import Dropout, Stochastic
from .hawkes_heads import GroupedLinear, MixtureHead, SoftplusHead
from .next_event import NextEvent
from .time_encoding import TIME_ENCODINGS

START = -2  # the type of the marker that opens a sequence with no event before its start
_MEMORY_SPANS = (1 / 16, 1 / 2, 4.0, 32.0)
_LOG_GAP_LEVELS = (-9.0, -7.0, -5.0, -4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0)
_CLOCK_HARMONICS = (1.0, 2.0, 3.0, 4.0)
_EMBEDDING_SIZE = 0.3


class LagAttentionBlock(nn.Module):
    """A pre-norm transformer block whose attention sees the lags between events.

    Queries, keys and values are pairs of numbers, which each event's time encoding rotates. A
    score then depends on the two events' contents and on their lag, but on no origin, and what
    is read arrives rotated by its lag. A blank key lets an event attend to nothing.

    Parameters
    ----------
    d_model, n_heads : int
        The width of a state, and the number of heads.
    dropout : float
        The share of each branch's outputs dropped in training.
    """

    def __init__(self, d_model: int, n_heads: int, dropout: float) -> None:
        super().__init__()
        self.n_heads, self.n_pairs = n_heads, math.ceil(d_model / n_heads / 2)
        width = 2 * n_heads * self.n_pairs
        self.project = nn.Sequential(nn.LayerNorm(d_model), nn.Linear(d_model, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, d_model), Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(d_model),
            nn.Linear(d_model, 2 * d_model),
            nn.SiLU(),
            nn.Linear(2 * d_model, d_model),
            Dropout(dropout),
        )

    def forward(self, x: Tensor, phasors: Tensor, bias: Tensor) -> Tensor:
        """Take x (b, l, d), phasors (b, l, h, n_pairs) and bias (b, h, l, 1 + l), blank first."""
        pairs = self.project(x).to(x.dtype).unflatten(-1, (3, self.n_heads, self.n_pairs, 2))
        with torch.autocast(x.device.type, enabled=False):
            turned = _rotate(pairs, phasors[:, :, None]).permute(2, 0, 3, 1, 4)
            q, k, v = F.pad(turned, (0, 0, 1, 0))
            read = F.scaled_dot_product_attention(q[:, :, 1:], k, v, bias)
            read = _rotate(read.transpose(1, 2).unflatten(-1, (-1, 2)), phasors.conj())
        x = x + self.merge(read.flatten(2))
        return x + self.feed_forward(x)


class VertexGraph(nn.Module):
    """What the structured model adds: vertex embeddings, their similarity, and the edges.

    Parameters
    ----------
    n_vertices : int
        The number of vertices.
    edges : Tensor of shape (n_edges, 2)
        Pairs of neighbours.
    d_model, n_heads : int
        The width of a state, and the number of attention heads, each with its own metric.
    n_groups : int
        The head's ``n_groups``: how many scores each vertex gets.
    """

    adjacency: Tensor

    def __init__(
        self, n_vertices: int, edges: Tensor, d_model: int, n_heads: int, n_groups: int
    ) -> None:
        super().__init__()
        adjacency = torch.zeros(n_vertices, n_vertices)
        adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
        self.register_buffer("adjacency", adjacency.fill_diagonal_(0), persistent=False)
        self.has_edges = bool(adjacency.any())
        self.embedding = nn.Parameter(torch.randn(n_vertices, d_model) * _EMBEDDING_SIZE)
        self.metrics = nn.Parameter(torch.eye(d_model).repeat(n_heads, 1, 1) / math.sqrt(d_model))
        self.threshold = nn.Parameter(torch.tensor(0.0))
        self.popularity = nn.Parameter(torch.zeros(1, n_vertices))
        self.query = GroupedLinear(d_model, n_groups, d_model + 2 * len(_MEMORY_SPANS))

    def forward(self, vertices: Tensor) -> Tensor:
        """Embed vertices; one below zero is blank."""
        return F.embedding(vertices.clamp(min=0), self.embedding) * (vertices >= 0)[..., None]

    def similarity(self, embedded: Tensor) -> Tensor:
        """Return each head's ``E Omega E'``: (..., l, d) to (..., h, l, l)."""
        embedded = embedded.unsqueeze(-3)
        return embedded @ self.metrics @ embedded.mT

    def penalty(self) -> Tensor:
        """Return the logistic loss, per vertex, of telling the edges from the similarity."""
        logits = self.similarity(self.embedding) - self.threshold
        losses = F.softplus(logits) - logits * self.adjacency
        return (losses.sum() - losses.diagonal(0, -2, -1).sum()) / logits[..., 0].numel()

    def scores(self, states: Tensor, vertices: Tensor, memory: Tensor, rows: Tensor) -> Tensor:
        """Return (n, n_groups, v): from each vertex's embedding, and events at it and beside it."""
        n_vertices, d_model = self.embedding.shape
        here = vertices[..., None] == torch.arange(n_vertices, device=vertices.device)
        near = self.adjacency[vertices.clamp(min=0)] * (vertices >= 0)[..., None]
        counts = memory.flatten(1, 2) @ torch.cat([here, near], -1)
        activity = torch.log1p(4 * counts.view(vertices.numel(), -1, n_vertices)[rows])
        query = self.query(states).permute(2, 0, 1).contiguous()
        learned = F.linear(query[..., :d_model], self.embedding, self.popularity[0])
        return torch.baddbmm(learned, query[..., d_model:], activity)


class TransformerHawkes(Stochastic):
    """The Transformer Hawkes process of Zuo et al. 2020, with either head and an optional graph.

    Parameters
    ----------
    head : MixtureHead or SoftplusHead
        Turns a state into the distribution of the next event.
    n_types : int
        The number of event types.
    d_model, n_layers, n_heads : int
        The width of a state, the number of blocks, and the heads in each.
    dropout : float, default=0.1
        The share of input features, and of each branch's outputs, dropped in training.
    time_encoding : str, default="bochner"
        A key of ``sktime_ext.nn.time_encoding.TIME_ENCODINGS``.
    n_periods : int, default=0
        The number of cycles of the clock that each event has a phase in.
    graph : VertexGraph, optional
        For events with vertices.
    resolution : float, default=1e-6
        The tick of the clock that recorded the events.
    """

    spans: Tensor
    log_gap_levels: Tensor
    harmonics: Tensor

    def __init__(
        self,
        head: MixtureHead | SoftplusHead,
        n_types: int,
        *,
        d_model: int = 32,
        n_layers: int = 2,
        n_heads: int = 2,
        dropout: float = 0.1,
        time_encoding: str = "bochner",
        n_periods: int = 0,
        graph: VertexGraph | None = None,
        resolution: float = 1e-6,
    ) -> None:
        super().__init__()
        self.head, self.graph, self.resolution = head, graph, resolution
        blocks = [LagAttentionBlock(d_model, n_heads, dropout) for _ in range(n_layers)]
        self.blocks = nn.ModuleList(blocks)
        self.time_encoding = TIME_ENCODINGS[time_encoding](n_heads * blocks[0].n_pairs)
        embedding = torch.randn(n_types, d_model) * _EMBEDDING_SIZE
        self.type_embedding = nn.Parameter(F.pad(embedding, (0, 0, -START, 0)))
        n_features = (
            (1 + len(_LOG_GAP_LEVELS))
            + (1 + n_types) * len(_MEMORY_SPANS)
            + 2 * n_periods * len(_CLOCK_HARMONICS)
        )
        self.features = nn.Sequential(Dropout(dropout), nn.Linear(n_features, d_model))
        self.log_fading = nn.Parameter(torch.linspace(0.5, -1.5, n_heads).repeat(2))
        self.norm = nn.LayerNorm(d_model)
        self.register_buffer("spans", torch.tensor(_MEMORY_SPANS), persistent=False)
        self.register_buffer("log_gap_levels", torch.tensor(_LOG_GAP_LEVELS), persistent=False)
        self.register_buffer("harmonics", torch.tensor(_CLOCK_HARMONICS), persistent=False)

    def forward(
        self,
        times: Tensor,
        gaps: Tensor,
        types: Tensor,
        vertices: Tensor,
        phases: Tensor,
        rows: Tensor,
    ) -> tuple[Tensor, NextEvent]:
        """Return the states after some events, and what is expected to follow each.

        Parameters
        ----------
        times, gaps : Tensor of shape (b, l)
            Each event's time, and the wait that led to it. A negative wait opens a new window,
            which reads nothing before it, so that one row can hold several, and padding.
        types, vertices : Tensor of shape (b, l)
            Integers; -1 is unknown, and -2 is the marker of a start.
        phases : Tensor of shape (b, l, n_periods)
            The clock at each event, in cycles.
        rows : Tensor of shape (n,)
            The events whose states are wanted, as places in the flattened (b, l).

        Returns
        -------
        states : Tensor of shape (n, d)
            Each has seen its own event and the earlier ones of its window.
        next_event : NextEvent
            The n distributions.
        """
        with torch.autocast(times.device.type, enabled=False):
            lags = (times[:, :, None] - times[:, None]).clamp_(min=0)
            window = (gaps < 0).cumsum(1)
            visible = (window[:, :, None] == window[:, None]).tril_().to(lags.dtype)
            memory = self._memory(lags, visible)
            x, bias = self._embed(gaps, types, phases, memory), self._recency(lags, visible)
            if self.graph is not None:
                places = self.graph(vertices)
                x, bias = x + places, bias + self.graph.similarity(places)
            bias = F.pad(bias, (1, 0))
            # Dealt out in turn, so that every head has both fast and slow frequencies.
            phasors = self.time_encoding.phasors(times).unflatten(-1, (-1, bias.shape[1]))
            phasors = phasors.mT.contiguous()
        for block in self.blocks:
            x = block(x, phasors, bias)
        with torch.autocast(times.device.type, enabled=False):
            states = self.norm(x.flatten(0, 1).index_select(0, rows))
            scores = self.graph and self.graph.scores(states, vertices, memory, rows)
            return states, self.head(states, scores)

    def log_likelihood(
        self,
        next_event: NextEvent,
        wait: Tensor,
        width: Tensor,
        observed: Tensor,
        next_types: Tensor,
        next_vertices: Tensor,
        silence: Tensor | None = None,
    ) -> Tensor:
        """Score n events that came in ``[wait, wait + width]``, or where not `observed`, silences.

        Evaluation gives that interval's probability per `resolution`. Training takes the density
        at a random point of it, a lower bound that gains nothing from a spike. `silence` is the
        part of each wait that is taken as given.
        """
        marks = observed, next_types, next_vertices
        if self.training:
            share = torch.empty_like(wait).uniform_(generator=self.generator)
            terms = next_event.log_likelihood(wait + observed * width * share, *marks)
        else:
            terms = next_event.log_likelihood(wait, *marks, width)
            terms = torch.where(observed, terms - math.log(self.resolution), terms)
        return terms if silence is None else terms - next_event.log_survival(silence[:, None])[:, 0]

    def loss(
        self,
        usual_terms: float,
        weight_penalty: float = 0.0,
        graph_penalty: float = 0.0,
        **batch: Any,
    ) -> tuple[Tensor, float]:
        """Return the loss per term, and the number of terms.

        Training adds the penalties, and divides by `usual_terms`, the mean over all batches.
        `batch` holds the arguments of `forward` and of `log_likelihood`.
        """
        history = [batch.pop(k) for k in ("times", "gaps", "types", "vertices", "phases", "rows")]
        states, next_event = self(*history)
        with torch.autocast(states.device.type, enabled=False):
            n_terms = usual_terms if self.training else len(states)
            loss = -self.log_likelihood(next_event, **batch).sum() / n_terms
            if self.training:
                weights = torch.cat([p.flatten() for p in self.parameters() if p.ndim > 1])
                loss = loss + weight_penalty * weights.square().sum()
                if self.graph is not None and self.graph.has_edges:
                    loss = loss + graph_penalty * self.graph.penalty()
        return loss, n_terms

    def _memory(self, lags: Tensor, visible: Tensor) -> Tensor:
        """Return (b, l, s, l): how much of each earlier event is left, fading over each span."""
        exponents = (lags[:, :, None] * (-1 / self.spans[:, None])).clamp_(min=-30)  # no denormals
        return exponents.exp_().mul_(visible[:, :, None])

    def _embed(self, gaps: Tensor, types: Tensor, phases: Tensor, memory: Tensor) -> Tensor:
        """Describe each event by its type, its gap, the clock, and fading counts of each type."""
        known = (gaps >= 0)[..., None]
        sizes = torch.tanh(gaps.clamp(min=1e-9).log()[..., None] - self.log_gap_levels) * known
        every_type = torch.arange(len(self.type_embedding) + START, device=types.device)
        kinds = torch.cat([types[..., None] == every_type, types[..., None] != START], -1)
        counts = torch.log1p(memory.flatten(1, 2) @ kinds.to(gaps.dtype)).view(*types.shape, -1)
        angles = (2 * math.pi * phases[..., None] * self.harmonics).flatten(2)
        features = torch.cat([sizes, ~known, counts, angles.cos(), angles.sin()], -1)
        return F.embedding(types - START, self.type_embedding) + self.features(features)

    def _recency(self, lags: Tensor, visible: Tensor) -> Tensor:
        """Return the causal mask (b, h, l, l), with a power-law fading by lag and by count."""
        by_lag, by_count = self.log_fading.exp().view(2, -1, 1, 1)
        place = torch.arange(lags.shape[1], dtype=lags.dtype, device=lags.device)
        barrier = torch.zeros_like(visible).masked_fill_(visible == 0, -math.inf)
        order = barrier[:, None] - by_count * (place[:, None] - place).abs().log1p()
        return torch.addcmul(order, (1 + lags).log_()[:, None], -by_lag)


def _rotate(pairs: Tensor, phasors: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * phasors).flatten(-2)
