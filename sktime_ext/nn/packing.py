"""The valid frames of a padded batch, laid end to end."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Packing:
    """Moves a batch between ``(n_cases, n_frames, width)`` and ``(n_valid_frames, width)``.

    Layers that act frame by frame run on the packed form, so padding costs them nothing and
    reaches none of their statistics.

    Parameters
    ----------
    x : Tensor of shape (n_cases, n_frames, width)
        A batch, padded at the end of each case.
    lengths : sequence of int or Tensor, optional
        Each case's number of valid frames. By default all are valid.

    Attributes
    ----------
    lengths : ndarray of shape (n_cases,)
        The same, on the host.
    valid : Tensor of shape (n_cases, n_frames) or None
        Which frames are valid; None where all are.
    """

    def __init__(self, x: Tensor, lengths: Sequence[int] | np.ndarray | Tensor | None = None):
        self.shape = n_cases, n_frames = x.shape[:2]
        lengths = lengths.tolist() if isinstance(lengths, Tensor) else lengths
        self.lengths = np.full(n_cases, n_frames) if lengths is None else np.asarray(lengths)
        self.valid: Tensor | None = None
        if self.lengths.min() < n_frames:
            valid = np.arange(n_frames) < self.lengths[:, None]
            self.valid = torch.as_tensor(valid, device=x.device)
            self._index = torch.as_tensor(np.flatnonzero(valid), device=x.device)

    def pack(self, x: Tensor) -> Tensor:
        """Return the valid frames of `x`."""
        frames = x.reshape(self.shape[0] * self.shape[1], -1)
        return frames if self.valid is None else frames.index_select(0, self._index)

    def unpack(self, frames: Tensor) -> Tensor:
        """Return the batch of `frames`, padded with zeros."""
        if self.valid is not None:
            padded = frames.new_zeros(self.valid.numel(), frames.shape[1])
            frames = padded.index_copy_(0, self._index, frames)
        return frames.view(*self.shape, -1)
