"""The part of the Transformer Hawkes process that knows where events happen.

In shapes: l events, h heads, d = d_model, v vertices, s spans of memory, n states.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .hawkes_heads import GroupedLinear

EMBEDDING_SIZE = 0.3  # the initial standard deviation, for event types too


class VertexGraph(nn.Module):
    """What the structured model adds: vertex embeddings, their similarity, and the edges.

    Parameters
    ----------
    n_vertices : int
        The number of vertices.
    edges : Tensor of shape (n_edges, 2)
        Pairs of neighbors.
    d_model, n_heads : int
        The width of a state, and the number of attention heads, each with its own metric.
    n_groups : int
        The head's ``n_groups``: how many scores each vertex gets.
    n_spans : int, default=4
        The number of the network's ``memory_spans``.
    n_cosines : int, default=16
        As in `GroupedLinear`.
    """

    adjacency: Tensor

    def __init__(
        self,
        n_vertices: int,
        edges: Tensor,
        d_model: int,
        n_heads: int,
        n_groups: int,
        n_spans: int = 4,
        n_cosines: int = 16,
    ) -> None:
        super().__init__()
        adjacency = torch.zeros(n_vertices, n_vertices)
        adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
        self.register_buffer("adjacency", adjacency.fill_diagonal_(0), persistent=False)
        self.has_edges = bool(adjacency.any())
        self.embedding = nn.Parameter(torch.randn(n_vertices, d_model) * EMBEDDING_SIZE)
        self.metrics = nn.Parameter(torch.eye(d_model).repeat(n_heads, 1, 1) / math.sqrt(d_model))
        self.threshold = nn.Parameter(torch.tensor(0.0))
        self.popularity = nn.Parameter(torch.zeros(1, n_vertices))
        self.query = GroupedLinear(d_model, n_groups, d_model + 2 * n_spans, n_cosines)

    def forward(self, vertices: Tensor) -> Tensor:
        """Embed vertices; one below zero is blank."""
        return F.embedding(vertices.clamp(min=0), self.embedding) * (vertices >= 0)[..., None]

    def similarity(self, embedded: Tensor) -> Tensor:
        """Return each head's ``E Omega E'``: (..., l, d) to (..., h, l, l)."""
        embedded = embedded.unsqueeze(-3)
        return embedded @ self.metrics @ embedded.mT

    def penalty(self) -> Tensor:
        """Return the logistic loss, per vertex, of predicting the edges from the similarity."""
        logits = self.similarity(self.embedding) - self.threshold
        losses = F.softplus(logits) - logits * self.adjacency
        return (losses.sum() - losses.diagonal(0, -2, -1).sum()) / logits[..., 0].numel()

    def indicators(self, vertices: Tensor) -> Tensor:
        """Return (..., 2 v): ones at each event's vertex, and then at its neighbors."""
        here = vertices[..., None] == torch.arange(len(self.embedding), device=vertices.device)
        near = self.adjacency[vertices.clamp(min=0)] * (vertices >= 0)[..., None]
        return torch.cat([here, near], -1)

    def score_counts(self, states: Tensor, counts: Tensor) -> Tensor:
        """Return (n, n_groups, v), from states and the fading sums (n, s, 2 v) of `indicators`."""
        n_vertices, d_model = self.embedding.shape
        activity = torch.log1p(4 * counts.reshape(len(states), -1, n_vertices))
        query = self.query(states).permute(2, 0, 1).contiguous()
        learned = F.linear(query[..., :d_model], self.embedding, self.popularity[0])
        return torch.baddbmm(learned, query[..., d_model:], activity)

    def scores(self, states: Tensor, vertices: Tensor, memory: Tensor, rows: Tensor) -> Tensor:
        """Return `score_counts` at the `rows` of windows, whose events fade as in `memory`."""
        counts = memory.flatten(1, 2) @ self.indicators(vertices)
        return self.score_counts(states, counts.view(vertices.numel(), -1)[rows])
