"""What a sample of the training cases says about how to read them and how far to distort them."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._numerics.blocks import SMALL_BLOCK
from ..._training.batches import budget_batches
from ..._training.task import TrainingData
from ...nn.augmentation import Augmentation
from ...transformers._filter_features import sample_cases
from .scaling import LEAST_SPREAD
from .tasks import Distortion

_MAX_TARGETS = 16
_N_DIFFERENCES = 64  # random mixes of this many differences are close to Gaussian
_MIN_BANDS, _BAND_CORRELATION = 16, 0.5  # what makes channels look like a spectrogram's
# A statistic predicts the target if cases with like targets leave under this share of its variance.
_UNEXPLAINED = 0.3
# In its deviations among cases with like targets. This much blur widens them by a quarter.
_ALLOWED_BLUR = 0.75
_TRIAL_STRENGTH = 0.25  # weak enough for the blur to be proportional to it
_MOST_FOR_BANDS = 0.5  # a spectrogram has more distortions, which add up


class Sample(NamedTuple):
    """Some scaled training cases."""

    batches: list[tuple[Tensor, Tensor]]  # values and lengths
    statistics: np.ndarray  # one row per case, in the order of the batches
    targets: np.ndarray  # likewise, 2D; integers are classes


def draw_sample(data: TrainingData, lengths: np.ndarray, y: np.ndarray) -> Sample:
    """Return the same sample of `data` at every call."""
    n_channels = data.batch(np.arange(1)).inputs["values"].shape[2]
    chosen = sample_cases(len(y), n_channels * lengths.mean(), 0)
    groups = [chosen[group] for group in budget_batches(lengths[chosen], SMALL_BLOCK // n_channels)]
    inputs = [data.batch(group).inputs for group in groups]
    targets = y.reshape(len(y), -1)[np.concatenate(groups), :_MAX_TARGETS]
    return Sample(
        [(torch.from_numpy(batch["values"]), batch["lengths"].tensor) for batch in inputs],
        np.concatenate([batch["statistics"] for batch in inputs]),
        targets.astype(int) if targets.dtype == bool else targets,
    )


def step_sizes(sample: Sample) -> Tensor:
    """Return the root mean square of each channel's differences."""
    steps = torch.cat([x.diff(dim=1)[_valid(x, n)[:, 1:, 0]] for x, n in sample.batches])
    sizes = (steps.square().sum(0) / max(len(steps), 1)).sqrt()
    return sizes.clamp(min=1e-3).where(sizes > 0, 1)


def plan_distortion(sample: Sample, augment: bool | str) -> Distortion | None:
    """Resolve the ``augment`` parameter."""
    if not augment:
        return None
    clean = np.concatenate([_summary(x, n) for x, n in sample.batches])
    n_channels = sample.batches[0][0].shape[2]
    augmentation = Augmentation(n_channels, _N_DIFFERENCES, _looks_like_bands(sample))
    levels = _harmless_changes(clean[:, :n_channels], sample.targets)
    augmentation.levels.copy_(torch.from_numpy(levels))
    if augment == "auto":
        augmentation.limit = _strongest_safe(augmentation, sample, clean)
        augmentation.strength.clamp_(max=augmentation.limit)
    else:
        augmentation.strength.fill_(1)
    harmless = _harmless_changes(sample.statistics, sample.targets)
    return Distortion(augmentation, harmless, steered=augment == "auto")


def _looks_like_bands(sample: Sample) -> bool:
    """Say whether nearly all neighboring channels are correlated."""
    if sample.batches[0][0].shape[2] < _MIN_BANDS:
        return False
    rows = torch.cat([x[_valid(x, n)[..., 0]] for x, n in sample.batches]).double()
    rows = (rows - rows.mean(0)) / (rows.std(0, correction=0) + 1e-9)
    return bool((rows[:, 1:] * rows[:, :-1]).mean(0).quantile(0.1) > _BAND_CORRELATION)


def _harmless_changes(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return vectors whose Gaussian mixes vary as `rows` do among cases with like targets."""
    changes = np.zeros((_N_DIFFERENCES, rows.shape[1]))
    differences = np.random.default_rng(0).permutation(_differences_within(rows, targets[:, 0]))
    differences = differences[:_N_DIFFERENCES]
    changes[: len(differences)] = differences / np.sqrt(max(len(differences), 1))
    # A distortion that is harmless to one target may erase another, so all are checked.
    for target in targets.T[1:]:
        if len(others := _differences_within(rows, target)):
            size, allowed = np.linalg.norm(changes, axis=0), np.sqrt(np.mean(others**2, axis=0))
            changes *= np.minimum(allowed / np.maximum(size, 1e-12), 1)
    return changes


def _differences_within(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return differences between rows of one class, or of neighboring numeric targets.

    They are scaled to have the variance of the rows at a fixed target.
    """
    order = np.argsort(target, kind="stable")
    differences = np.diff(rows[order], axis=0) / np.sqrt(2)
    return differences[np.diff(target[order]) == 0] if target.dtype.kind == "i" else differences


def _strongest_safe(augmentation: Augmentation, sample: Sample, clean: np.ndarray) -> float:
    """Return the most strength that blurs no level, size or frequency that predicts the target.

    The training error alone would miss it: a network can learn a few dozen cases by their noise.
    """
    trial = deepcopy(augmentation)
    trial.strength.fill_(_TRIAL_STRENGTH)
    trial.generator = torch.Generator().manual_seed(0)
    distorted = np.concatenate([_summary(trial(x, n.to(x)), n) for x, n in sample.batches])
    blur = np.std(distorted - clean, axis=0) / _TRIAL_STRENGTH
    limit = _MOST_FOR_BANDS if augmentation.ordered else 1.0
    total, n_channels = clean.std(axis=0), clean.shape[1] // 3
    # Levels and sizes that reach the network as statistics are safe from the distortions.
    least = np.inf if sample.statistics.shape[1] else LEAST_SPREAD
    at_risk = (total > np.repeat([least, least, 1e-3], n_channels)) & (blur > 0)
    for target in sample.targets.T:
        if len(differences := _differences_within(clean, target)):
            within = np.sqrt(np.mean(differences**2, axis=0))
            predictive = (within**2 < _UNEXPLAINED * total**2) & at_risk
            limit = (_ALLOWED_BLUR * within[predictive] / blur[predictive]).min(initial=limit)
    return float(limit)


def _valid(x: Tensor, lengths: Tensor) -> Tensor:
    return (torch.arange(x.shape[1]) < lengths[:, None])[..., None]


def _summary(x: Tensor, lengths: Tensor) -> np.ndarray:
    """Return each channel's mean, log deviation and log dominant frequency, one row per case."""
    n, valid = lengths[:, None], _valid(x, lengths)
    mean = (x.double() * valid).sum(1) / n
    x = (x - mean[:, None]) * valid
    deviation = (x.square().sum(1) / n).sqrt()
    weights = torch.fft.rfft(x, 2 * x.shape[1], dim=1).abs() ** 4  # the peak outweighs the noise
    bins = torch.arange(weights.shape[1])[:, None] / x.shape[1]
    frequency = (weights * bins).sum(1) / (weights.sum(1) + 1e-30)
    return torch.cat([mean, (deviation + 1e-3).log(), (frequency + 1e-6).log()], 1).numpy()
