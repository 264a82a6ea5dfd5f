"""Recordings cut into windows for training, and the windows' predictions joined again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from ..._inputs.series.cases import Series
from ..._inputs.series.targets import UNLABELLED
from ..._training.batches import Items
from ..._training.devices import positions_per_batch, predicting, to_tensors
from ..._training.task import Batch
from .data import network_inputs
from .scaling import Scaling

_WINDOWS_PER_BLOCK = 8  # held out together; each block costs the training two more windows


class Runs(NamedTuple):
    """The stretches of one label, in all recordings."""

    recording: np.ndarray
    start: np.ndarray
    length: np.ndarray
    label: np.ndarray


def labelled_runs(labels: list[np.ndarray]) -> Runs:
    """Return the runs of each recording's class indices, without the unlabelled ones."""
    parts = []
    for index, row in enumerate(labels):
        starts = np.r_[0, np.flatnonzero(row[1:] != row[:-1]) + 1]
        lengths = np.diff(starts, append=len(row))
        parts.append(np.stack([np.full(len(starts), index), starts, lengths, row[starts]]))
    table = np.concatenate(parts, axis=1)
    return Runs(*table[:, table[3] != UNLABELLED])


class Windows:
    """Half-overlapping views of recordings. Those with no labelled point are left out."""

    def __init__(self, recordings: Series, labels: list[np.ndarray], length: int) -> None:
        self.cases, self.labels, owners = [], [], []
        for index, (recording, row) in enumerate(zip(recordings, labels, strict=True)):
            last = max(len(row) - length, 0)
            for start in [*range(0, last, max(length // 2, 1)), last]:
                if (row[start : start + length] != UNLABELLED).any():
                    self.cases.append(recording[:, start : start + length])
                    self.labels.append(row[start : start + length])
                    owners.append((index, start))
        self.recording, self.start = np.array(owners, int).reshape(-1, 2).T
        self.lengths = np.array([len(row) for row in self.labels])


@dataclass(frozen=True)
class WindowData:
    """Windows with a class and a weight per time point."""

    windows: Windows
    scaling: Scaling
    class_weight: np.ndarray
    recording_weight: np.ndarray

    def __len__(self) -> int:
        return len(self.windows.cases)

    def batch(self, indices: np.ndarray) -> Batch:
        windows = self.windows
        y = np.full((len(indices), windows.lengths[indices].max()), UNLABELLED)
        for row, index in zip(y, indices, strict=True):
            row[: windows.lengths[index]] = windows.labels[index]
        weight = np.where(y == UNLABELLED, 0, self.class_weight[y.clip(0)])
        weight = weight * self.recording_weight[windows.recording[indices], None]
        total = float(weight.sum())
        weight = (weight * (weight.size / (total or 1))).astype(np.float32)
        inputs = network_inputs([windows.cases[i] for i in indices], self.scaling)
        return Batch(inputs, {"y": y, "weight": weight}, total)


@dataclass(frozen=True)
class WindowItems(Items):
    """Windows that are held out in blocks, which no training window overlaps."""

    data: WindowData

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self | None]:
        windows, n_windows = self.data.windows, len(self.data)
        size = int(np.clip(fraction * n_windows, 1, _WINDOWS_PER_BLOCK))
        block = np.arange(n_windows) // size
        chosen = rng.permutation(block[-1] + 1)[: max(1, round(fraction * n_windows / size))]
        held_out = np.isin(block, chosen)
        touched = held_out.copy()
        for step in (1, 2):  # a recording's last window can reach two windows back
            ends = (windows.start + windows.lengths)[:-step]
            same = windows.recording[:-step] == windows.recording[step:]
            overlap = same & (windows.start[step:] < ends)
            touched[:-step] |= overlap & held_out[step:]
            touched[step:] |= overlap & held_out[:-step]
        if touched.all():
            return self, None
        train, valid = np.flatnonzero(~touched), np.flatnonzero(held_out)
        return replace(self, indices=train), replace(self, indices=valid)


class Piece(NamedTuple):
    """The logits ``(n_timepoints, n_classes)`` of a recording, from `start` on."""

    recording: int
    start: int
    logits: np.ndarray


def predict_pieces(
    module: Any, recordings: Series, scaling: Scaling, length: int
) -> Iterator[Piece]:
    """Yield pieces that cover the recordings, holding one batch of windows at a time.

    Neighboring windows share a quarter of their length, over which one fades into the other.
    """
    overlap = length // 4
    fade_in = (
        np.sin(np.pi / 2 * (np.arange(overlap, dtype=np.float32) + 0.5) / max(overlap, 1)) ** 2
    )
    tail = np.empty(0)
    for index, start, logits in _window_logits(module, recordings, scaling, length, overlap):
        if start > 0:
            logits[:overlap] = tail + fade_in[:, None] * (logits[:overlap] - tail)
        if start + len(logits) < recordings[index].shape[1]:
            logits, tail = logits[: length - overlap], logits[length - overlap :]
        yield Piece(index, start, logits)


def _window_logits(
    module: Any, recordings: Series, scaling: Scaling, length: int, overlap: int
) -> Iterator[Piece]:
    device = module.step_scale.device
    batch_size = max(1, positions_per_batch(device) * module.subsampling.factor // length // 2)
    # A recording's last window starts early, to have as much context as the others.
    places = (
        (index, start, max(0, min(start, recording.shape[1] - length)))
        for index, recording in enumerate(recordings)
        for start in range(0, max(recording.shape[1] - overlap, 1), length - overlap)
    )
    while group := list(islice(places, batch_size)):
        cases = [recordings[index][:, first : first + length] for index, _, first in group]
        with predicting(device):
            logits = module(**to_tensors(network_inputs(cases, scaling), device)).cpu().numpy()
        for (index, start, first), case, rows in zip(group, cases, logits, strict=True):
            yield Piece(index, start, rows[start - first : case.shape[1]])
