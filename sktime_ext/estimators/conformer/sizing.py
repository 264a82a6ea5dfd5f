"""What "auto" means for the frames, the batches and the length of training."""

import numpy as np

from ..._inputs.series.targets import segment_length
from ..._numerics.blocks import LARGE_BLOCK
from ...nn.subsampling import MAX_POOLING

_TYPICAL_FRAMES = 24, 64  # more cost time and gained no accuracy
_MAX_AUTO_FRAMES = 1024
_MAX_BATCH_FRAMES = 2**14  # keeps the blocks' activations near 500 MB
# Steps grow as the cube root of the bits that the targets hold: 600 for 100 cases of two
# classes, and 2,800 for 3,000 cases of ten. Longer runs gained little beside the quick model.
_STEPS_PER_ROOT_BIT = 130
_MOST_STEPS = 3000
_EPOCHS = 5, 300
_BITS_PER_NUMBER = 3.0  # a regression target is seldom known to better than an eighth of its range
WINDOW_FRAMES = 64  # holds a short segment and several on either side
_MAX_SEGMENT_FACTOR = 16  # longer frames would blur the boundaries between long segments


def auto_subsampling(lengths: np.ndarray) -> int:
    """Return a factor that leaves a typical case a few dozen frames, and none very many."""
    typical = lengths.mean()
    factor = typical / np.clip(np.sqrt(typical), *_TYPICAL_FRAMES)
    return round_factor(max(factor, lengths.max() / _MAX_AUTO_FRAMES))


def round_factor(factor: float) -> int:
    """Return a near subsampling factor that the front end's two stages can share."""
    if factor > MAX_POOLING:
        return MAX_POOLING * round(factor / MAX_POOLING)
    return min((1, 2, 3, 4, 6, 8, 12, 16), key=lambda k: abs(np.log(k / factor)))


def auto_batch_size(lengths: np.ndarray, n_channels: int, subsampling: int) -> int:
    """Return more cases per step where they are many, and fewer where they are long."""
    wanted = 16 if len(lengths) < 1000 else 32 if len(lengths) < 20_000 else 128
    longest = lengths.max()
    fitting = min(LARGE_BLOCK / n_channels, _MAX_BATCH_FRAMES * subsampling) // longest
    return int(np.clip(fitting, 4, wanted))


def auto_steps(n_cases: int, n_classes: int | None, batch_size: int) -> int:
    """Return the steps of ``max_epochs="auto"``. Without `n_classes` the targets are numbers."""
    bits = n_cases * (_BITS_PER_NUMBER if n_classes is None else np.log2(n_classes))
    steps = min(_STEPS_PER_ROOT_BIT * np.cbrt(bits), _MOST_STEPS)
    n_batches = -(-n_cases // batch_size)
    return int(np.clip(steps, *np.multiply(_EPOCHS, n_batches)))


def segment_subsampling(labels: list[np.ndarray]) -> int:
    """Return a factor that gives eight frames to the segments of nine labelled points in ten."""
    return round_factor(min(segment_length(labels, 0.1) / 8, _MAX_SEGMENT_FACTOR))
