"""What the Conformer learns of its data before training, and the batches that it is fed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._inputs.series import Cases
from ..._training.task import Batch
from ...nn.packing import Lengths
from ...nn.subsampling import MAX_POOLING

_MAX_SURVEYED = 2048
_MAX_AUTO_FRAMES = 1024
_TYPICAL_FRAMES = 24, 64
N_LEVELS = 64


@dataclass(frozen=True)
class SeriesData:
    """Cases, standardised and padded a batch at a time."""

    cases: Cases
    scaling: dict[str, np.ndarray]
    y: np.ndarray | None = None
    weight: np.ndarray | None = None
    dtype: type = np.float32

    @property
    def lengths(self) -> np.ndarray:
        return self.cases.lengths

    def __len__(self) -> int:
        return len(self.cases)

    def batch(self, indices: np.ndarray) -> Batch:
        lengths = self.lengths[indices]
        mean, scale = self.scaling["mean"], self.scaling["scale"]
        # Standardised in float64, so that a large offset costs the signal no digits.
        x = np.empty((len(indices), lengths.max(), len(mean)))
        for row, index, n in zip(x, indices, lengths, strict=True):
            row[:n], row[n:] = self.cases[index].T, mean
        x -= mean
        x /= scale
        shortest, longest = np.log(self.scaling["lengths"])
        duration = np.log(lengths).clip(shortest, longest) - (shortest + longest) / 2
        batch = {
            "x": x.clip(-1e6, 1e6).astype(self.dtype),
            "lengths": Lengths(lengths.tolist()),
            "duration": (4 * duration / max(longest - shortest, 0.2)).astype(self.dtype),
        }
        if self.y is None or self.weight is None:
            return Batch(batch, {}, len(indices))
        return Batch(batch, {"y": self.y[indices], "weight": self.weight[indices]}, len(indices))


def measure_scaling(cases: Cases) -> dict[str, np.ndarray]:
    """Return the channels' means and deviations, and the range of the lengths."""
    origin = cases[0][:, :1].astype(np.float64)  # subtracted first: constants stay exact
    n = cases.lengths.sum()
    mean = sum((case - origin).sum(1) for case in cases) / n + origin[:, 0]
    scale = np.sqrt(sum(np.square(case - mean[:, None]).sum(1) for case in cases) / n)
    lengths = np.array([cases.lengths.min(), cases.lengths.max()])
    return {"mean": mean, "scale": np.where(scale > 0, scale, 1.0), "lengths": lengths}


def survey(data: SeriesData, y: np.ndarray) -> dict[str, Any]:
    """Return what the network needs to know of the standardised data, from a sample of it.

    ``step_scale`` is the size of each channel's differences. ``ordered`` says that the channels
    look like the bands of a spectrogram. ``levels`` are differences between the means of cases
    with like targets, which therefore say nothing of the target.
    """
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(y))[:_MAX_SURVEYED]
    means, steps, neighbours = [], 0.0, 0.0
    for index in chosen:
        x = data.batch(np.array([index])).inputs["x"][0]
        means.append(x.mean(0))
        steps += np.square(np.diff(x, axis=0)).sum(0)
        neighbours += (x[:, 1:] * x[:, :-1]).sum(0)
    n = data.lengths[chosen].sum()
    gaps = neighbour_gaps(np.array(means), y.reshape(len(y), -1)[chosen, 0])
    levels = np.zeros((N_LEVELS, data.cases.n_channels))
    gaps = rng.permutation(gaps)[:N_LEVELS]
    levels[: len(gaps)] = gaps / np.sqrt(max(len(gaps), 1))
    return {
        "step_scale": np.where(steps > 0, np.sqrt(steps / n).clip(1e-3), 1.0),
        "ordered": bool(data.cases.n_channels >= 16 and np.quantile(neighbours / n, 0.1) > 0.5),
        "levels": levels,
    }


def neighbour_gaps(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return differences between rows of one class, or of neighbouring numeric targets.

    They are scaled to have the variance of the rows at a fixed target.
    """
    order = np.argsort(target, kind="stable")
    gaps = np.diff(rows[order], axis=0) / np.sqrt(2)
    return gaps[np.diff(target[order]) == 0] if target.dtype.kind == "i" else gaps


def target_bins(y: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return eight equal classes of the standardised target that depends most on length."""
    target = y[:, abs((lengths - lengths.mean()) @ y).argmax()]
    return np.argsort(np.argsort(target, kind="stable")) * 8 // len(target)


def auto_subsampling(lengths: np.ndarray) -> int:
    """Return a factor that leaves a typical case a few dozen frames, and none very many."""
    typical = lengths.mean()
    factor = typical / np.clip(np.sqrt(typical), *_TYPICAL_FRAMES)
    factor = max(factor, lengths.max() / _MAX_AUTO_FRAMES)
    if factor > MAX_POOLING:
        return MAX_POOLING * round(factor / MAX_POOLING)
    return min((1, 2, 3, 4, 6, 8, 12, 16), key=lambda k: abs(np.log(k / factor)))
