"""The valid frames of a padded batch, laid end to end."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


class Lengths(list[int]):
    """The cases' lengths, both as integers and as a tensor.

    Shapes need the integers, and masks the tensor. Holding both lets a whole forward pass run
    with no transfer between the host and the device. The modules take it wherever they take a
    list of lengths.

    Parameters
    ----------
    values : iterable of int
        Each case's number of valid frames.
    tensor : Tensor of shape (n_cases,), optional
        The same numbers, if they are on a device already.
    """

    def __init__(self, values: Iterable[int], tensor: Tensor | None = None) -> None:
        super().__init__(values)
        self.tensor = torch.tensor(self) if tensor is None else tensor

    @classmethod
    def of(cls, x: Tensor, lengths: Sequence[int] | Tensor | None) -> "Lengths":
        """Return the `lengths` of the padded batch `x`, on its device. None is no padding."""
        if lengths is None:
            return cls([x.shape[1]] * len(x), torch.full((len(x),), x.shape[1], device=x.device))
        if isinstance(lengths, Tensor):
            lengths = cls(lengths.tolist(), lengths)
        lengths = lengths if isinstance(lengths, Lengths) else cls(map(int, lengths))
        return lengths if lengths.tensor.device == x.device else lengths.to(x.device)

    def to(self, device: torch.device, non_blocking: bool = False) -> "Lengths":
        """Return the same lengths, with the tensor on `device`."""
        return Lengths(self, self.tensor.to(device, non_blocking=non_blocking))

    def divide(self, factor: int) -> "Lengths":
        """Return the lengths after subsampling, in which a last partial frame counts."""
        if factor == 1:
            return self
        return Lengths((-(-n // factor) for n in self), (self.tensor + (factor - 1)) // factor)

    def mask(self, n_frames: int) -> Tensor | None:
        """Return which of `n_frames` are valid in each case, or None if all are."""
        if min(self) >= n_frames:
            return None
        return torch.arange(n_frames, device=self.tensor.device) < self.tensor[:, None]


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
    lengths : Lengths
        The same numbers.
    valid : Tensor of shape (n_cases, n_frames) or None
        Which frames are valid; None where all are.
    """

    def __init__(self, x: Tensor, lengths: Sequence[int] | Tensor | None = None):
        self.shape = _, n_frames = x.shape[:2]
        self.lengths = Lengths.of(x, lengths)
        self.valid = self.lengths.mask(n_frames)
        if self.valid is not None:
            # Each valid frame's place in the flat batch. `nonzero` would wait for the device.
            counts, n_valid = self.lengths.tensor, sum(self.lengths)
            padding = n_frames - counts
            skipped = (padding.cumsum(0) - padding).repeat_interleave(counts, output_size=n_valid)
            self._index = torch.arange(n_valid, device=x.device) + skipped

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
