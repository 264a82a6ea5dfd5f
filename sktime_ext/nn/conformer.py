"""The Conformer block of Gulati et al. (2020), on packed frames."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ._convolution import FrameBatchNorm, convolve
from .dropout import Dropout
from .packing import Packing

# Attention holds this many scores at once, in a few copies. Smaller blocks would come from the C
# heap, which the small tensors between them fragment until nothing is reused.
_MAX_SCORES = 2**24


class FeedForward(nn.Sequential):
    """LayerNorm, a fourfold expansion, Swish and a projection back.

    Parameters
    ----------
    d_model : int
        Width of the frames.
    dropout : float, default=0.0
        Dropout rate of the output.
    """

    def __init__(self, d_model: int, dropout: float = 0.0) -> None:
        super().__init__(
            nn.LayerNorm(d_model),
            nn.Linear(d_model, 4 * d_model),
            nn.SiLU(),
            nn.Linear(4 * d_model, d_model),
            Dropout(dropout),
        )


class RelativeSelfAttention(nn.Module):
    """Pre-norm self-attention with the relative positions of Transformer-XL.

    Frame i scores frame j as ``(q_i + u) . k_j + (q_i + v) . W r(i - j)``, over the root of the
    head's width, where r is the sinusoidal encoding (Dai et al. 2019).

    Parameters
    ----------
    d_model : int
        Width of the frames.
    n_heads : int
        Number of heads; it divides `d_model`.
    dropout : float, default=0.0
        Dropout rate of the output.
    """

    def __init__(self, d_model: int, n_heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.norm = nn.LayerNorm(d_model)
        self.qkv = nn.Linear(d_model, 3 * d_model)
        self.position = nn.Linear(d_model, d_model, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(n_heads, 1, 1, d_model // n_heads))
        self.position_bias = nn.Parameter(torch.zeros(n_heads, 1, 1, d_model // n_heads))
        self.softmax = nn.Softmax(-1)  # a module, so that a forward hook can read the weights
        self.out = nn.Linear(d_model, d_model)
        self.dropout = Dropout(dropout)

    def forward(self, frames: Tensor, packing: Packing) -> Tensor:
        """Map packed frames ``(n_valid_frames, d_model)`` to the same shape."""
        n_cases, n_frames = packing.shape
        qkv = packing.unpack(self.qkv(self.norm(frames)))
        # Heads come first, so that one matrix product per head scores all relative positions.
        q, k, v = qkv.unflatten(2, (3, self.n_heads, -1)).permute(2, 3, 0, 1, 4).contiguous()
        lags = self.position(_lag_encoding(n_frames, frames)) * q.shape[-1] ** -0.5
        lags = lags.unflatten(1, (self.n_heads, -1)).permute(1, 2, 0)
        barrier = None if packing.valid is None else packing.valid[:, None].to(q.dtype).log()
        n_queries = max(1, _MAX_SCORES // (self.n_heads * n_cases * n_frames))
        if n_queries >= n_frames:
            mixed = self._attend(q, k, v, lags, barrier)
        else:
            # Memory stays linear in the frames: the backward pass scores each block again.
            blocks = []
            for start in range(0, n_frames, n_queries):
                stop = min(start + n_queries, n_frames)
                reached = lags[..., n_frames - stop : 2 * n_frames - 1 - start]
                block = q[:, :, start:stop], k, v, reached, barrier
                blocks.append(
                    checkpoint(self._attend, *block, use_reentrant=False, preserve_rng_state=False)
                )
            mixed = torch.cat(blocks, 2)
        return self.dropout(self.out(packing.pack(mixed.permute(1, 2, 0, 3))))

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, lags: Tensor, barrier: Tensor | None
    ) -> Tensor:
        """Mix the values ``(n_heads, n_cases, n_frames, width)`` for a run of queries."""
        by_lag = torch.bmm((q + self.position_bias).flatten(1, 2), lags)
        scores = _relative_shift(by_lag.view(-1, q.shape[2], lags.shape[2]))
        queries = (q + self.content_bias).flatten(0, 1)
        scores = torch.baddbmm(scores, queries, k.flatten(0, 1).mT, alpha=q.shape[-1] ** -0.5)
        scores = scores.view(*q.shape[:3], -1)
        return self.softmax(scores if barrier is None else scores + barrier) @ v


def _lag_encoding(n_frames: int, like: Tensor) -> Tensor:
    """Return r(lag), as wide as `like`, for the lags from n_frames - 1 down to 1 - n_frames."""
    d_model, dtype = like.shape[-1], torch.promote_types(like.dtype, torch.float32)
    lags = torch.arange(n_frames - 1, -n_frames, -1, dtype=dtype, device=like.device)
    rates = 1e4 ** (torch.arange(0, d_model, 2, dtype=dtype, device=like.device) / -d_model)
    angles = lags[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :d_model]


def _relative_shift(by_lag: Tensor) -> Tensor:
    """Turn contiguous scores by (query, lag) into scores by (query, key), as a view."""
    n, n_queries, n_lags = by_lag.shape
    shape = n, n_queries, n_lags - n_queries + 1
    return by_lag.as_strided(shape, (n_queries * n_lags, n_lags - 1, 1), n_queries - 1)


class ConvolutionModule(nn.Module):
    """LayerNorm, pointwise, GLU, depthwise convolution, BatchNorm, Swish, pointwise.

    Parameters
    ----------
    d_model : int
        Width of the frames.
    kernel_size : int
        Odd length of the depthwise filters, in frames.
    dropout : float, default=0.0
        Dropout rate of the output.
    """

    def __init__(self, d_model: int, kernel_size: int, dropout: float = 0.0) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise ValueError(f"kernel_size must be odd; got {kernel_size}.")
        self.gate = nn.Sequential(nn.LayerNorm(d_model), nn.Linear(d_model, 2 * d_model), nn.GLU())
        self.depthwise = nn.Conv1d(
            d_model, d_model, kernel_size, padding=kernel_size // 2, groups=d_model, bias=False
        )
        self.out = nn.Sequential(
            FrameBatchNorm(d_model), nn.SiLU(), nn.Linear(d_model, d_model), Dropout(dropout)
        )

    def forward(self, frames: Tensor, packing: Packing) -> Tensor:
        """Map packed frames ``(n_valid_frames, d_model)`` to the same shape."""
        return self.out(packing.pack(convolve(self.depthwise, packing.unpack(self.gate(frames)))))


class ConformerBlock(nn.Module):
    """Half a feed-forward step, attention, convolution, another half step, and LayerNorm.

    Parameters
    ----------
    d_model : int
        Width of the frames.
    n_heads : int
        Number of attention heads; it divides `d_model`.
    kernel_size : int
        Odd length of the depthwise filters, in frames.
    dropout : float, default=0.0
        Dropout rate of each residual branch.
    """

    def __init__(self, d_model: int, n_heads: int, kernel_size: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.first_feed_forward = FeedForward(d_model, dropout)
        self.attention = RelativeSelfAttention(d_model, n_heads, dropout)
        self.convolution = ConvolutionModule(d_model, kernel_size, dropout)
        self.second_feed_forward = FeedForward(d_model, dropout)
        self.norm = nn.LayerNorm(d_model)

    def forward(self, frames: Tensor, packing: Packing) -> Tensor:
        """Map packed frames ``(n_valid_frames, d_model)`` to the same shape."""
        frames = frames.add(self.first_feed_forward(frames), alpha=0.5)
        frames = frames + self.attention(frames, packing)
        frames = frames + self.convolution(frames, packing)
        return self.norm(frames.add(self.second_feed_forward(frames), alpha=0.5))


class ConformerEncoder(nn.Module):
    """A stack of Conformer blocks over a padded batch.

    Parameters
    ----------
    d_model : int
        Width of the frames.
    n_layers : int
        Number of blocks.
    n_heads : int
        Number of attention heads; it divides `d_model`.
    kernel_size : int
        Odd length of the depthwise filters, in frames.
    dropout : float, default=0.0
        Dropout rate of each residual branch.

    Examples
    --------
    >>> encoder = ConformerEncoder(d_model=16, n_layers=2, n_heads=4, kernel_size=7)
    >>> encoder(torch.ones(2, 30, 16), lengths=[30, 12]).shape
    torch.Size([2, 30, 16])
    """

    def __init__(
        self, d_model: int, n_layers: int, n_heads: int, kernel_size: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            ConformerBlock(d_model, n_heads, kernel_size, dropout) for _ in range(n_layers)
        )

    def forward(self, x: Tensor, lengths: Sequence[int] | Tensor | None = None) -> Tensor:
        """Map ``(n_cases, n_frames, d_model)`` to the same shape, with zeros past `lengths`."""
        packing = Packing(x, lengths)
        frames = packing.pack(x)
        for block in self.blocks:
            frames = block(frames, packing)
        return packing.unpack(frames)
