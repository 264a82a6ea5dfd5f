"""The network that corrects the forecasts of smoothers, and gives their quantiles."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, softplus

from .dropout import Dropout


class _Linears(nn.Module):
    """A linear layer for each member of an ensemble."""

    def __init__(self, n_members: int, n_in: int, n_out: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_members, n_in, n_out) * gain / n_in**0.5)
        self.bias = nn.Parameter(torch.zeros(n_members * n_out))  # flat, so it does not decay

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias.view(len(x), 1, -1), x, self.weight)


class ForecastNetwork(nn.Module):
    """An ensemble of small networks, each of which weighs candidate forecasts.

    Parameters
    ----------
    n_origin_features : int
        Features of the history up to an origin.
    n_step_features : int
        Features of each step after it.
    n_candidates : int
        Candidate forecasts of each step.
    n_quantiles : int
        Outputs; an odd number, with the median in the middle.
    width : int, default=64
        Hidden units for each step. An origin has twice as many.
    n_members : int, default=1
        Networks, each with inputs of its own.
    dropout : float, default=0.0
        The share of an origin's features that training hides. Together they tell which time it
        is, and so would let the network recall what came next.
    """

    sums: Tensor

    def __init__(
        self,
        n_origin_features: int,
        n_step_features: int,
        n_candidates: int,
        n_quantiles: int,
        width: int = 64,
        n_members: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.encode = _Linears(n_members, n_origin_features, 2 * width)
        self.from_origin = _Linears(n_members, 2 * width, 2 * width, 0.5)
        self.from_step = _Linears(n_members, n_step_features, width)
        self.hidden = _Linears(n_members, width, width)
        self.gates = _Linears(n_members, width, n_candidates, 0.0)
        self.gaps = _Linears(n_members, width, n_quantiles, 0.0)
        # Row k adds the k-th gap to the quantiles beyond it; the middle row moves all.
        places = torch.arange(n_quantiles) - n_quantiles // 2
        beyond = (places[:, None] * places > 0) & (places.abs() >= places.abs()[:, None])
        self.register_buffer("sums", beyond * places.sign().float(), persistent=False)

    def forward(
        self,
        origins: Tensor,
        steps: Tensor,
        candidates: Tensor,
        spreads: Tensor,
        origin_of: Tensor | None = None,
    ) -> Tensor:
        """Return rising quantiles, of shape (n_members, n_origins, n_steps, n_quantiles).

        Parameters
        ----------
        origins : Tensor of shape (n_members, n_origins, n_origin_features)
            Standardized.
        steps : Tensor of shape (n_members, n_origins, n_steps, n_step_features)
            Standardized.
        candidates : Tensor of shape (n_members, n_origins, n_steps, n_candidates)
            Less the forecast that is to be corrected.
        spreads : Tensor of shape (n_members, n_origins, n_steps)
            The expected size of its error, which the gaps between the quantiles are multiples of.
        origin_of : Tensor of shape (n_origins,), default=None
            If given, `origins` has only the distinct ones, and this has their places.
        """
        encoded = self.from_origin(relu(self.encode(self.dropout(origins))))
        encoded = encoded if origin_of is None else encoded[:, origin_of]
        shift, gain = encoded[:, :, None].chunk(2, dim=-1)
        hidden = self.from_step(steps.flatten(1, 2)).unflatten(1, steps.shape[1:3])
        hidden = relu(torch.addcmul(shift, hidden, 1 + gain)).flatten(1, 2)
        hidden = hidden + relu(self.hidden(hidden))
        mixed = (self.gates(hidden) * candidates.flatten(1, 2)).sum(dim=-1, keepdim=True)
        gaps, middle = self.gaps(hidden), len(self.sums) // 2
        # The small factors slow the correction's learning down to the pace of the gaps.
        around = softplus(gaps) @ self.sums + 0.3 * gaps[..., middle : middle + 1]
        quantiles = torch.addcmul(0.1 * mixed, around, spreads.flatten(1)[..., None])
        return quantiles.unflatten(1, steps.shape[1:3])
