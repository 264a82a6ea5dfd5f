"""The Transformer Hawkes process: attention over past events, and a head for the next one.

In shapes: b windows of l events, d = d_model, k types, v vertices, n states.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import Dropout, Stochastic
from .next_event import LogisticMixture, NextEvent, SoftplusIntensity, cut_logistic_mean
from .time_encoding import TIME_ENCODINGS

X: dict = {}
START = -2  # the type of the marker that opens a window with no event before it
_MEMORY_SPANS = X.get("spans", (1 / 16, 1 / 2, 4.0, 32.0))  # in mean gaps
_GAP_LEVELS = (-9.0, -7.0, -5.0, -4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0)  # logarithms of gaps
_CLOCK_HARMONICS = 4


class LagAttentionBlock(nn.Module):
    def __init__(self, d_model: int, n_heads: int, dropout: float) -> None:
        super().__init__()
        self.n_heads, self.n_pairs = n_heads, math.ceil(d_model / n_heads / 2)
        width = 2 * n_heads * self.n_pairs
        self.project = nn.Sequential(nn.LayerNorm(d_model), nn.Linear(d_model, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, d_model), Dropout(dropout))
        ff = X.get("ff", 2)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(d_model),
            nn.Linear(d_model, ff * d_model),
            nn.SiLU(),
            nn.Linear(ff * d_model, d_model),
            Dropout(dropout),
        )

    def forward(self, x: Tensor, phasors: Tensor, bias: Tensor) -> Tensor:
        pairs = self.project(x).to(x.dtype).unflatten(-1, (3, self.n_heads, self.n_pairs, 2))
        with torch.autocast(x.device.type, enabled=False):
            q, k, v = _rotate(pairs, phasors[:, :, None]).permute(2, 0, 3, 1, 4)
            k, v = F.pad(k, (0, 0, 1, 0)), F.pad(v, (0, 0, 1, 0))
            if X.get("sdpa"):
                read = F.scaled_dot_product_attention(q, k, v, bias)
            else:
                scores = torch.baddbmm(
                    bias.flatten(0, 1),
                    q.flatten(0, 1),
                    k.flatten(0, 1).mT,
                    alpha=q.shape[-1] ** -0.5,
                )
                read = (scores.softmax(-1) @ v.flatten(0, 1)).unflatten(0, q.shape[:2])
            read = _rotate(read.transpose(1, 2).unflatten(-1, (-1, 2)), phasors.conj())
        x = x + self.merge(read.flatten(2))
        return x + self.feed_forward(x)


class VertexGraph(nn.Module):
    adjacency: Tensor

    def __init__(self, n_vertices: int, edges: Tensor, d_model: int, n_heads: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(n_vertices, d_model) * 0.3)
        self.metrics = nn.Parameter(torch.eye(d_model).repeat(n_heads, 1, 1) / math.sqrt(d_model))
        adjacency = torch.zeros(n_vertices, n_vertices)
        adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
        self.register_buffer("adjacency", adjacency.fill_diagonal_(0), persistent=False)
        self.threshold = nn.Parameter(torch.tensor(0.0))
        self.has_edges = bool(self.adjacency.any())

    def forward(self, vertices: Tensor) -> Tensor:
        return F.embedding(vertices.clamp(min=0), self.embedding) * (vertices >= 0)[..., None]

    def similarity(self, embedded: Tensor) -> Tensor:
        embedded = embedded.unsqueeze(-3)
        return embedded @ self.metrics @ embedded.mT

    def penalty(self) -> Tensor:
        logits = self.similarity(self.embedding) - self.threshold
        losses = F.softplus(logits) - logits * self.adjacency
        return (losses.sum() - losses.diagonal(0, -2, -1).sum()) / logits[..., 0].numel()

    def activity(self, vertices: Tensor, memory: Tensor) -> Tensor:
        here = vertices[..., None] == torch.arange(len(self.adjacency), device=vertices.device)
        here = here.to(memory.dtype)
        near = here @ self.adjacency
        counts = memory.flatten(1, 2) @ torch.cat([here, near], -1)
        return torch.log1p(4 * counts).view(*vertices.shape, -1, here.shape[-1])


class VertexScores(nn.Module):
    def __init__(self, d_model: int, n_groups: int, n_vertices: int) -> None:
        super().__init__()
        self.sizes = d_model, 2 * len(_MEMORY_SPANS)
        self.query = _quiet_linear(d_model, torch.zeros(n_groups * sum(self.sizes)))
        self.bias = nn.Parameter(torch.zeros(n_groups * n_vertices))

    def forward(self, states: Tensor, embedding: Tensor, activity: Tensor) -> Tensor:
        query, gates = self.query(states).unflatten(1, (-1, sum(self.sizes))).split(self.sizes, -1)
        return (
            query @ embedding.T
            + X.get("act", 1) * gates @ activity
            + self.bias.view(-1, len(embedding))
        )


class MixtureHead(nn.Module):
    def __init__(self, d_model: int, n_types: int, waits: Sequence[float], longest: float) -> None:
        super().__init__()
        self.n_groups, self.log_longest = X.get("G", 16), math.log(longest)
        self.cost = self.n_groups * n_types
        zeros = torch.zeros(len(waits))
        self.components = _quiet_linear(
            d_model, torch.cat([zeros, torch.tensor(waits).log(), zeros + X.get("b0", 1.0)])
        )
        self.types = _quiet_linear(d_model, torch.zeros(self.n_groups * n_types))
        self.shared = _quiet_linear(d_model, torch.zeros(n_types))

    def forward(self, states: Tensor, vertex_scores: Tensor | None = None) -> LogisticMixture:
        logits, log_means, peaks = self.components(states).chunk(3, -1)
        peaks = peaks.clamp(-3, 8).exp()
        shapes = (peaks - 1 / peaks) / 2
        log_scales = log_means.clamp(-25, self.log_longest) - cut_logistic_mean(shapes).log()
        types = self.types(states).unflatten(1, (self.n_groups, -1))
        if X.get("shared", 1):
            types = types + self.shared(states)[:, None]
        vertices = (
            torch.zeros_like(types[..., :1])
            if vertex_scores is None
            else vertex_scores.log_softmax(-1)
        )
        return LogisticMixture(
            logits.log_softmax(-1),
            log_scales,
            shapes,
            types.permute(1, 2, 0).contiguous().log_softmax(1).permute(2, 0, 1),
            vertices,
        )


class SoftplusHead(nn.Module):
    def __init__(self, d_model: int, n_types: int, n_vertices: int = 1) -> None:
        super().__init__()
        self.n_groups = n_types
        self.cost = 96 * n_types * n_vertices
        self.levels = _quiet_linear(d_model, torch.zeros(n_types))
        self.slopes = nn.Parameter(torch.zeros(n_types * n_vertices))
        self.log_softness = nn.Parameter(torch.zeros(n_types))
        self.log_base = nn.Parameter(torch.full((n_types,), -3.0))

    def forward(self, states: Tensor, vertex_scores: Tensor | None = None) -> SoftplusIntensity:
        gain = X.get("gain", 3)
        levels = gain * self.levels(states)[..., None]
        share = 1 / len(self.slopes)
        return SoftplusIntensity(
            levels if vertex_scores is None else levels + vertex_scores,
            torch.sinh(gain * self.slopes).view(self.n_groups, -1),
            share * self.log_softness.exp()[:, None],
            share * self.log_base.exp()[:, None],
        )


class TransformerHawkes(Stochastic):
    spans: Tensor
    gap_levels: Tensor
    harmonics: Tensor

    def __init__(
        self,
        head,
        n_types,
        d_model=32,
        n_layers=2,
        n_heads=2,
        dropout=0.1,
        time_encoding="bochner",
        n_periods=0,
        graph=None,
        graph_penalty=0.0,
        resolution=1e-6,
    ) -> None:
        super().__init__()
        self.head, self.graph, self.n_types = head, graph, n_types
        self.graph_penalty, self.resolution = graph_penalty, resolution
        self.blocks = nn.ModuleList(
            LagAttentionBlock(d_model, n_heads, dropout) for _ in range(n_layers)
        )
        self.time_encoding = TIME_ENCODINGS[time_encoding](
            n_heads * math.ceil(d_model / n_heads / 2)
        )
        self.type_embedding = nn.Parameter(F.pad(torch.randn(n_types, d_model) * 0.3, (0, 0, 2, 0)))
        n_features = (
            len(_GAP_LEVELS)
            + 1
            + len(_MEMORY_SPANS) * (n_types + 1)
            + 2 * _CLOCK_HARMONICS * n_periods
        )
        self.features = nn.Linear(n_features, d_model)
        self.log_fading = nn.Parameter(torch.linspace(0.5, -1.5, n_heads).repeat(2))
        self.norm = nn.LayerNorm(d_model)
        if graph is not None:
            self.vertex_scores = VertexScores(d_model, head.n_groups, len(graph.embedding))
        for name, values in [
            ("spans", _MEMORY_SPANS),
            ("gap_levels", _GAP_LEVELS),
            ("harmonics", range(1, _CLOCK_HARMONICS + 1)),
        ]:
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def forward(self, times, gaps, types, vertices, phases, rows) -> tuple[Tensor, NextEvent]:
        with torch.autocast(times.device.type, enabled=False):
            lags = (times[:, :, None] - times[:, None]).clamp_(min=0)
            memory = (lags[:, :, None] / -self.spans[:, None]).clamp_(min=-30).exp_()
            memory *= torch.ones_like(lags[0]).tril_()[:, None]
            x = self._embed(gaps, types, phases, memory)
            bias = self._recency(lags)
            if self.graph is not None:
                places = self.graph(vertices)
                x, bias = x + places, bias + self.graph.similarity(places)
            bias = F.pad(bias, (1, 0))
            phasors = (
                self.time_encoding.phasors(times).unflatten(-1, (-1, bias.shape[1])).mT.contiguous()
            )
        for block in self.blocks:
            x = block(x, phasors, bias)
        with torch.autocast(times.device.type, enabled=False):
            states = self.norm(x.flatten(0, 1).index_select(0, rows))
            if self.graph is None:
                return states, self.head(states)
            activity = self.graph.activity(vertices, memory).flatten(0, 1)[rows]
            return states, self.head(
                states, self.vertex_scores(states, self.graph.embedding, activity)
            )

    def loss(self, times, gaps, types, vertices, phases, rows, **targets):
        _, next_event = self(times, gaps, types, vertices, phases, rows)
        with torch.autocast(times.device.type, enabled=False):
            loss = -self.log_likelihood(next_event, **targets).mean()
            if self.training and self.graph is not None and self.graph.has_edges:
                loss = loss + self.graph_penalty * self.graph.penalty()
        return loss, len(rows)

    def log_likelihood(
        self, next_event, wait, width, observed, next_types, next_vertices, silence=None
    ):
        targets = observed, next_types, next_vertices
        if self.training:
            wait = wait + observed * width * torch.empty_like(wait).uniform_(
                generator=self.generator
            )
            terms = next_event.log_likelihood(wait, *targets)
        else:
            terms = next_event.log_likelihood(wait, *targets, width)
            terms = torch.where(observed, terms - math.log(self.resolution), terms)
        return terms if silence is None else terms - next_event.log_survival(silence[:, None])[:, 0]

    def _embed(self, gaps, types, phases, memory) -> Tensor:
        known = (gaps >= 0)[..., None]
        sizes = torch.tanh(gaps.clamp(min=1e-9).log()[..., None] - self.gap_levels) * known
        k = torch.arange(self.n_types, device=types.device)
        kinds = torch.cat([types[..., None] == k, (types != START)[..., None]], -1).to(gaps.dtype)
        counts = torch.log1p(memory.flatten(1, 2) @ kinds).view(*types.shape, -1) * X.get(
            "counts", 1
        )
        angles = (2 * math.pi * phases[..., None] * self.harmonics).flatten(2)
        features = torch.cat([sizes, ~known, counts, angles.cos(), angles.sin()], -1)
        return F.embedding(types - START, self.type_embedding) + self.features(features)

    def _recency(self, lags: Tensor) -> Tensor:
        by_lag, by_count = self.log_fading.exp().view(2, -1, 1, 1)
        place = torch.arange(lags.shape[1], dtype=lags.dtype, device=lags.device)
        behind = place[:, None] - place
        order = (-by_count * behind.abs().log1p()).masked_fill(behind < 0, -math.inf)
        return torch.addcmul(order, lags.log1p()[:, None], -by_lag)


def _rotate(pairs: Tensor, phasors: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * phasors).flatten(-2)


def _quiet_linear(d_model: int, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(d_model, len(bias))
    layer.weight.data *= 0.1
    layer.bias.data = bias
    return layer
