"""How far series can be distorted before a level, size or frequency that is the label blurs.

The training error alone would miss it: a network can learn a few dozen cases by their noise.
"""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from ...nn.augmentation import Augmentation
from .data import SeriesData, neighbour_gaps

_MAX_CASES = 256
_MAX_TARGETS = 16
_UNEXPLAINED = 0.3  # a statistic tells the target if like targets leave under this of its variance
_ALLOWED_BLUR = 1.5  # in deviations among cases with like targets
_TRIAL_STRENGTH = 0.25
_MOST_FOR_BANDS = 0.5  # a spectrogram has more distortions, which add up


def strongest_safe(augmentation: Augmentation, data: SeriesData, y: np.ndarray) -> float:
    """Return the most strength, up to 1, that leaves every telling statistic readable."""
    chosen = np.random.default_rng(0).permutation(len(y))[:_MAX_CASES]
    trial = deepcopy(augmentation).cpu()
    trial.strength.fill_(_TRIAL_STRENGTH)
    trial.generator = torch.Generator().manual_seed(0)
    before, after = [], []
    for group in np.array_split(chosen, -(-len(chosen) // 16)):
        x, lengths = (
            torch.from_numpy(data.batch(group).inputs["x"]),
            torch.from_numpy(data.lengths[group]),
        )
        before.append(_statistics(x, lengths))
        after.append(_statistics(trial(x, lengths.to(x)), lengths))
    clean, limit = np.concatenate(before), _MOST_FOR_BANDS if augmentation.ordered else 1.0
    blur = np.std(np.concatenate(after) - clean, axis=0) / _TRIAL_STRENGTH
    for target in y[chosen].reshape(len(chosen), -1).T[:_MAX_TARGETS]:
        gaps = neighbour_gaps(clean, target)
        if len(gaps):
            within, total = np.sqrt(np.mean(gaps**2, axis=0)), clean.std(axis=0)
            telling = (within**2 < _UNEXPLAINED * total**2) & (total > 1e-3) & (blur > 0)
            limit = (_ALLOWED_BLUR * within[telling] / blur[telling]).min(initial=limit)
    return float(limit)


def _statistics(x: Tensor, lengths: Tensor) -> np.ndarray:
    """Return each channel's mean, log deviation and log dominant frequency, a row a case."""
    n = lengths[:, None]
    valid = (torch.arange(x.shape[1], device=x.device) < n)[..., None]
    mean = (x.double() * valid).sum(1) / n
    x = (x - mean[:, None]) * valid
    deviation = (x.square().sum(1) / n).sqrt()
    weights = torch.fft.rfft(x, 2 * x.shape[1], dim=1).abs() ** 4  # the peak outweighs the noise
    bins = torch.arange(weights.shape[1], device=x.device)[:, None] / x.shape[1]
    frequency = (weights * bins).sum(1) / (weights.sum(1) + 1e-30)
    return torch.cat([mean, (deviation + 1e-3).log(), (frequency + 1e-6).log()], 1).numpy()
