"""Heads that turn n hidden states of width d into distributions of the next event."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .next_event import LogisticMixture, SoftplusIntensity, cut_logistic_mean

_QUIET = 0.1  # output weights start small, so that training starts from the pooled distribution


class GroupedLinear(nn.Module):
    """One linear map for each of a row of groups, with neighboring groups' maps alike.

    The maps are a cosine series over the groups whose later terms are scaled down, so what the
    groups share is learned first and what sets one apart needs more evidence.

    Parameters
    ----------
    n_inputs, n_groups, n_outputs : int
        The sizes.
    n_cosines : int, default=16
        The most terms in the series.
    """

    cosines: Tensor

    def __init__(self, n_inputs: int, n_groups: int, n_outputs: int, n_cosines: int = 16) -> None:
        super().__init__()
        orders = torch.arange(min(n_groups, n_cosines))
        angles = math.pi * (torch.arange(n_groups)[:, None] + 0.5) / n_groups * orders
        self.register_buffer("cosines", angles.cos() / (1 + orders), persistent=False)
        self.weight = nn.Parameter(
            torch.randn(len(orders), n_outputs, n_inputs) * _QUIET / n_inputs**0.5
        )
        self.bias = nn.Parameter(torch.zeros(len(orders) * n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Map (n, n_inputs) to (n_groups, n_outputs, n); a narrow softmax is fastest so."""
        weight = (self.cosines @ self.weight.flatten(1)).view(-1, x.shape[1])
        bias = self.cosines @ self.bias.view(len(self.weight), -1)
        return torch.addmm(bias.view(-1, 1), weight, x.T).unflatten(0, bias.shape)


class MixtureHead(nn.Module):
    """Gives a :class:`~sktime_ext.nn.next_event.LogisticMixture`.

    Parameters
    ----------
    d_model, n_types : int
        The width of a state, and the number of event types.
    waits : sequence of float
        The components' initial means, in rising order.
    longest : float
        The most that a component's mean may be.
    n_groups : int, optional
        How many distributions of the marks the components share; it must divide their number.
        By default each has its own.
    n_cosines : int, default=16
        As in `GroupedLinear`.
    """

    def __init__(
        self,
        d_model: int,
        n_types: int,
        waits: Sequence[float],
        longest: float,
        n_groups: int | None = None,
        n_cosines: int = 16,
    ) -> None:
        super().__init__()
        self.n_groups, self.log_longest = n_groups or len(waits), math.log(longest)
        self.cost = self.n_groups * n_types  # values that one state's forecast takes
        zeros, log_means = torch.zeros(len(waits)), torch.tensor(waits).log()
        self.pooled = nn.Parameter(torch.cat([zeros, log_means, zeros + 1]))
        self.components = GroupedLinear(d_model, len(waits), 3, n_cosines)
        self.types = GroupedLinear(d_model, self.n_groups, n_types, n_cosines)

    def forward(self, states: Tensor, vertex_scores: Tensor | None = None) -> LogisticMixture:
        """Take states (n, d), and optionally the vertices' logits (n, n_groups, n_vertices)."""
        offsets = self.components(states).permute(1, 2, 0).contiguous()
        logits, log_means, log_peaks = offsets + self.pooled.view(3, 1, -1)
        peaks = log_peaks.clamp(-3, 8).exp()  # from an exponential to a spike 0.1% wide
        shapes = (peaks - 1 / peaks) / 2
        # Predicting the mean lets a component sharpen without moving.
        log_scales = log_means.clamp(-25, self.log_longest) - cut_logistic_mean(shapes).log()
        types = self.types(states).log_softmax(1).permute(2, 0, 1)
        vertices = None if vertex_scores is None else vertex_scores.log_softmax(-1)
        return LogisticMixture(logits.log_softmax(-1), log_scales, shapes, types, vertices)


class SoftplusHead(nn.Module):
    """Gives a :class:`~sktime_ext.nn.next_event.SoftplusIntensity`, as in Zuo et al. 2020.

    Parameters
    ----------
    d_model, n_types : int
        The width of a state, and the number of event types.
    n_vertices : int, default=1
        The number of vertices.
    gain : float, default=3.0
        Multiplies the parameters, which are few and have far to go in a short run.
    """

    def __init__(self, d_model: int, n_types: int, n_vertices: int = 1, gain: float = 3.0) -> None:
        super().__init__()
        self.n_groups, self.gain = n_types, gain
        self.cost = 96 * n_types * n_vertices  # values that one state's forecast takes
        self.levels = quiet_linear(d_model, torch.zeros(n_types))
        self.slopes = nn.Parameter(torch.zeros(n_types * n_vertices))
        self.log_softness = nn.Parameter(torch.zeros(n_types))
        self.log_base = nn.Parameter(torch.full((n_types,), -2.0))

    def forward(self, states: Tensor, vertex_scores: Tensor | None = None) -> SoftplusIntensity:
        """Take states (n, d), and optionally each vertex's offset (n, n_types, n_vertices)."""
        slopes, softness, base = (
            (self.gain * values).view(self.n_groups, -1)
            for values in (self.slopes, self.log_softness, self.log_base)
        )
        levels = self.gain * self.levels(states)[..., None]
        levels = levels if vertex_scores is None else levels + vertex_scores
        share = 1 / len(self.slopes)
        return SoftplusIntensity(levels, slopes.sinh(), share * softness.exp(), share * base.exp())


def quiet_linear(n_inputs: int, bias: Tensor) -> nn.Linear:
    """Return a linear layer whose outputs start near `bias`."""
    layer = nn.Linear(n_inputs, len(bias))
    layer.weight.data *= _QUIET
    layer.bias.data = bias
    return layer
