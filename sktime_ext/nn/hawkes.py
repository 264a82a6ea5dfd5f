"""The Transformer Hawkes process: attention over past events, and a head for the next one.

In shapes: b rows of l events, h heads, d = d_model, k types, s spans of memory, n states.
Times are in units of the mean wait.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import Dropout, Stochastic
from .event_attributes import AttributeEmbedding
from .hawkes_heads import MixtureHead, SoftplusHead, quiet_linear
from .next_event import MayFinish, NextEvent
from .time_encoding import TIME_ENCODINGS
from .vertex_graph import EMBEDDING_SIZE, VertexGraph

START = -2  # the type of the marker that opens a sequence with no event before its start
MEMORY_SPANS = (1 / 16, 1 / 2, 4.0, 32.0)  # from a burst to half of the default history
LOG_GAP_LEVELS = (-9.0, -7.0, -5.0, -4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0)
CLOCK_HARMONICS = (1.0, 2.0, 3.0, 4.0)  # enough to tell office hours, or a weekend
_MOST_SEQUENCES = 2**16 - 1  # in one call of CUDA's attention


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
        projected = self.before_attention(x, phasors).permute(2, 0, 3, 1, 4)
        with torch.autocast(x.device.type, enabled=False):
            queries, keys, values = F.pad(projected, (0, 0, 1, 0))
            if bias.requires_grad and not queries.requires_grad:
                # CUDA's kernel fails where the mask alone needs a gradient.
                queries = queries.detach().requires_grad_()
            tensors = queries[:, :, 1:], keys, values, bias
            if len(x) <= _MOST_SEQUENCES:
                read = F.scaled_dot_product_attention(*tensors)
            else:
                parts = zip(*(tensor.split(_MOST_SEQUENCES) for tensor in tensors), strict=True)
                read = torch.cat([F.scaled_dot_product_attention(*part) for part in parts])
        return self.after_attention(x, read.transpose(1, 2), phasors)

    def before_attention(self, x: Tensor, phasors: Tensor) -> Tensor:
        """Return the rotated queries, keys and values of x (..., d): (..., 3, h, 2 n_pairs)."""
        pairs = self.project(x).to(x.dtype).unflatten(-1, (3, self.n_heads, self.n_pairs, 2))
        return _rotate(pairs, phasors.unsqueeze(-3))

    def after_attention(self, x: Tensor, read: Tensor, phasors: Tensor) -> Tensor:
        """Return the block's output, given what attention read: (..., h, 2 n_pairs)."""
        read = _rotate(read.unflatten(-1, (-1, 2)), phasors.conj())
        x = x + self.merge(read.flatten(-2))
        return x + self.feed_forward(x)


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
    attributes : AttributeEmbedding, optional
        For events with attributes.
    finish_proba : float, optional
        The initial probability that no event follows a given one. Without it, one always does.
    age_knots : sequence of float, default=()
        Rising times. An event's time since its window opened is read as a ramp between each two.
    memory_spans : sequence of float
        The time constants of the fading counts of each type.
    log_gap_levels : sequence of float
        The logarithm of the gap before an event is read as a soft step at each of these.
    clock_harmonics : sequence of float
        The multiples of each phase whose sine and cosine are read.
    """

    spans: Tensor
    log_gap_levels: Tensor
    harmonics: Tensor
    age_knots: Tensor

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
        attributes: AttributeEmbedding | None = None,
        finish_proba: float | None = None,
        age_knots: Sequence[float] = (),
        memory_spans: Sequence[float] = MEMORY_SPANS,
        log_gap_levels: Sequence[float] = LOG_GAP_LEVELS,
        clock_harmonics: Sequence[float] = CLOCK_HARMONICS,
    ) -> None:
        super().__init__()
        self.head, self.graph, self.attributes = head, graph, attributes
        self.resolution, self.n_heads = resolution, n_heads
        blocks = [LagAttentionBlock(d_model, n_heads, dropout) for _ in range(n_layers)]
        self.blocks = nn.ModuleList(blocks)
        self.time_encoding = TIME_ENCODINGS[time_encoding](n_heads * blocks[0].n_pairs)
        embedding = torch.randn(n_types, d_model) * EMBEDDING_SIZE
        self.type_embedding = nn.Parameter(F.pad(embedding, (0, 0, -START, 0)))
        n_features = (
            (1 + len(log_gap_levels))
            + (1 + n_types) * len(memory_spans)
            + 2 * n_periods * len(clock_harmonics)
            + len(age_knots[1:])
        )
        self.features = nn.Sequential(Dropout(dropout), nn.Linear(n_features, d_model))
        self.log_fading = nn.Parameter(torch.linspace(0.5, -1.5, n_heads).repeat(2))
        self.norm = nn.LayerNorm(d_model)
        self.finish = None
        if finish_proba is not None:
            self.finish = quiet_linear(d_model, torch.tensor([finish_proba]).logit())
        for name, values in [
            ("spans", memory_spans),
            ("log_gap_levels", log_gap_levels),
            ("harmonics", clock_harmonics),
            ("age_knots", age_knots),
        ]:
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(
        self,
        times: Tensor,
        gaps: Tensor,
        types: Tensor,
        vertices: Tensor,
        phases: Tensor,
        rows: Tensor,
        **attributes: Tensor,
    ) -> tuple[Tensor, NextEvent]:
        """Return the states after some events, and what is expected to follow each.

        Parameters
        ----------
        times, gaps : Tensor of shape (b, l)
            Each event's time, and the wait that led to it. A negative wait opens a new window,
            which reads nothing before it, so that one row can hold several, and padding. With
            `age_knots`, times count from the window's first event.
        types, vertices : Tensor of shape (b, l)
            Integers; -1 is unknown, and -2 is the marker of a start.
        phases : Tensor of shape (b, l, n_periods)
            The clock at each event, in cycles.
        rows : Tensor of shape (n,)
            The events whose states are wanted, as indices into the flattened (b, l).
        **attributes : Tensor of shape (b, l, ...)
            The arguments of ``AttributeEmbedding.embed``, if the network has one.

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
            counts = memory.flatten(1, 2) @ self.indicators(types)
            x = self.embed(times, gaps, types, phases, counts.view(*types.shape, -1))
            place = torch.arange(lags.shape[1], dtype=lags.dtype, device=lags.device)
            mask = torch.zeros_like(visible).masked_fill_(visible == 0, -math.inf)
            bias = self.recency(lags, (place[:, None] - place).abs(), mask[:, None])
            if self.graph is not None:
                places = self.graph(vertices)
                x, bias = x + places, bias + self.graph.similarity(places)
            if self.attributes is not None:
                x = x + self.attributes(gaps < 0, **attributes)
            bias, phasors = F.pad(bias, (1, 0)), self.phasors(times)
        for block in self.blocks:
            x = block(x, phasors, bias)
        with torch.autocast(times.device.type, enabled=False):
            states = self.norm(x.flatten(0, 1).index_select(0, rows))
            scores = self.graph.scores(states, vertices, memory, rows) if self.graph else None
            return states, self.next_event(states, scores)

    def indicators(self, types: Tensor) -> Tensor:
        """Return (..., k + 1): what each event adds to the counts of each type, and of all."""
        every_type = torch.arange(len(self.type_embedding) + START, device=types.device)
        flags = torch.cat([types[..., None] == every_type, types[..., None] != START], -1)
        return flags.to(self.spans.dtype)

    def embed(
        self, times: Tensor, gaps: Tensor, types: Tensor, phases: Tensor, counts: Tensor
    ) -> Tensor:
        """Describe each event by its type, gap, clock, age, and fading counts (..., s (k + 1))."""
        known = (gaps >= 0)[..., None]
        sizes = torch.tanh(gaps.clamp(min=1e-9).log()[..., None] - self.log_gap_levels) * known
        angles = (2 * math.pi * phases[..., None] * self.harmonics).flatten(-2)
        ages = ((times[..., None] - self.age_knots[:-1]) / self.age_knots.diff()).clamp(0, 1)
        features = torch.cat([sizes, ~known, counts.log1p(), angles.cos(), angles.sin(), ages], -1)
        return F.embedding(types - START, self.type_embedding) + self.features(features)

    def recency(self, lags: Tensor, distances: Tensor, mask: Tensor | float = 0.0) -> Tensor:
        """Return attention's bias (b, h, i, j): power laws of the lag and of the distance."""
        by_lag, by_count = self.log_fading.exp().view(2, -1, 1, 1)
        order = mask - by_count * (1 + distances).log_().unsqueeze(-3)
        return torch.addcmul(order, (1 + lags).log_()[:, None], -by_lag)

    def phasors(self, times: Tensor) -> Tensor:
        """Return the time encoding (..., h, n_pairs). Each head has fast and slow frequencies."""
        return self.time_encoding.phasors(times).unflatten(-1, (-1, self.n_heads)).mT.contiguous()

    def next_event(self, states: Tensor, vertex_scores: Tensor | None = None) -> NextEvent:
        """Return the distribution that follows each of the states (n, d)."""
        event = self.head(states, vertex_scores)
        return event if self.finish is None else MayFinish(event, self.finish(states)[:, 0])

    def log_likelihood(
        self,
        next_event: NextEvent,
        wait: Tensor,
        width: Tensor,
        observed: Tensor,
        next_types: Tensor,
        next_vertices: Tensor,
        silence: Tensor | None = None,
        is_open: Tensor | None = None,
    ) -> Tensor:
        """Score n events that came in ``[wait, wait + width]``, or where not `observed`, silences.

        Evaluation gives that interval's probability per `resolution`. Training takes the density
        at a random point of it, a lower bound that gains nothing from a spike. `silence` is the
        part of each wait that is taken as given. `is_open` marks the silences after which an
        event is known to come.
        """
        marks = observed, next_types, next_vertices
        if self.training:
            share = torch.empty_like(wait).uniform_(generator=self.generator)
            terms = next_event.log_likelihood(wait + observed * width * share, *marks)
        else:
            terms = next_event.log_likelihood(wait, *marks, width)
            terms = torch.where(observed, terms - math.log(self.resolution), terms)
        if is_open is not None and isinstance(next_event, MayFinish):
            log_odds = next_event.log_odds_to_come(torch.where(is_open, wait, 0)[:, None])[:, 0]
            terms = terms + torch.where(is_open, F.logsigmoid(log_odds), 0)
        return terms if silence is None else terms - next_event.log_survival(silence[:, None])[:, 0]

    def objective(
        self,
        next_event: NextEvent,
        weight_penalty: float,
        graph_penalty: float,
        usual_terms: float,
        **targets: Tensor,
    ) -> Tensor:
        """Return the negative log-likelihood per term. `targets` go to `log_likelihood`.

        Training divides by `usual_terms`, the mean over all batches, and adds the L2 penalty of
        the weight matrices and the graph's penalty, each times its factor.
        """
        terms = self.log_likelihood(next_event, **targets)
        if not self.training:
            return -terms.mean()
        weights = torch.cat([p.flatten() for p in self.parameters() if p.ndim > 1])
        loss = weight_penalty * (weights @ weights) - terms.sum() / usual_terms
        if self.graph is not None and self.graph.has_edges:
            loss = loss + graph_penalty * self.graph.penalty()
        return loss

    def loss(
        self,
        usual_terms: float,
        weight_penalty: float = 0.0,
        graph_penalty: float = 0.0,
        **batch: Any,
    ) -> tuple[Tensor, float]:
        """Return the `objective` and its number of terms, for a training loop of your own.

        `batch` holds the arguments of `forward` and of `log_likelihood`.
        """
        names = "wait", "width", "observed", "next_types", "next_vertices", "silence", "is_open"
        targets = {name: batch.pop(name) for name in names if name in batch}
        states, next_event = self(**batch)
        with torch.autocast(states.device.type, enabled=False):
            loss = self.objective(next_event, weight_penalty, graph_penalty, usual_terms, **targets)
        return loss, usual_terms if self.training else len(states)

    def _memory(self, lags: Tensor, visible: Tensor) -> Tensor:
        """Return (b, l, s, l): how much of each earlier event is left, fading over each span."""
        exponents = (lags[:, :, None] * (-1 / self.spans[:, None])).clamp_(min=-30)  # no denormals
        return exponents.exp_().mul_(visible[:, :, None])


def _rotate(pairs: Tensor, phasors: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * phasors).flatten(-2)
