"""The scores of a recording's time points, from its samples as they come.

A point's score in a channel is the root mean square over the sizes, of the mean score of the
windows that hold it. A window is read only if it lies within the recording, and has no gap too long
to bridge.
"""

from typing import Any

import numpy as np

from ..blocks import SMALL_BLOCK
from ..hippo.windows import Memory, advance, empty_memory
from ..kernels import kernel
from ..points.channels import Recordings, Scale, apply_scale
from ..threads import map_blocks
from .prototypes import describe_windows
from .senses import Model, score_windows

State = dict[str, Any]

ORDER = 16  # coefficients of a window, and windows of one size that hold each point


def start_state(model: Model) -> State:
    """Return what is remembered of a recording that has not begun."""
    n_channels = len(model["bridge"])
    return {
        "memory": empty_memory(n_channels, ORDER, model["sizes"][-1])._asdict(),
        "gaps": np.zeros((2, n_channels), np.int64),  # see `_count_read`
        "n_scored": 0,
        # From the first point not yet scored: which samples are missing, and each size's windows.
        "missing": np.zeros((n_channels, 0), bool),
        "windows": [np.zeros((n_channels, 0), np.float32) for _ in model["sizes"]],
    }


def in_blocks(model: Model, samples: np.ndarray) -> list[np.ndarray]:
    """Cut (n_channels, n) samples into at least one block, whose windows take little memory."""
    span = max(SMALL_BLOCK // 8 // len(samples), model["sizes"][-1])
    return [samples[:, start : start + span] for start in range(0, max(samples.shape[1], 1), span)]


def read_windows(
    model: Model, state: State, samples: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take in the next samples, and return the memory's statistics at these of their `points`.

    Also returns, as (n_channels, n_points), the longest window that can be read there.
    """
    values = apply_scale(samples, Scale(**model["scale"]))
    longest = _count_read(values, model["bridge"], state["gaps"])[:, points]
    return advance(Memory(**state["memory"]), values, model["sizes"], points), longest


def push(model: Model, state: State, samples: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Take in a block, and return the (n_channels, n) scores of the points that it completes."""
    sizes, n_seen, n = model["sizes"], int(state["memory"]["n_seen"][0]), samples.shape[1]
    statistics, longest = read_windows(model, state, samples, np.arange(n))

    def score(index: int) -> np.ndarray:
        size, senses = sizes[index], model["senses"][index]
        ends = slice((-n_seen - 1) % _hop(size), n, _hop(size))
        windows = describe_windows(statistics[:, index, :, ends], size, senses["quiet"])
        scores = score_windows(senses, windows, longest[:, ends] >= size)
        return np.concatenate([state["windows"][index], scores], axis=1)

    is_large = samples.size >= SMALL_BLOCK // 64
    state["windows"] = map_blocks(score, range(len(sizes)), n_threads if is_large else 1)
    state["missing"] = np.concatenate([state["missing"], np.isnan(samples)], axis=1)
    return _take(model, state, max(state["missing"].shape[1] - (sizes[-1] - 1), 0))


def finish(model: Model, state: State) -> np.ndarray:
    """Return the scores of the remaining points, as if the recording ended here."""
    return _take(model, dict(state), state["missing"].shape[1])


def join_channels(scores: np.ndarray) -> np.ndarray:
    """Return each point's score: the 4-norm over the channels.

    So a fault in one channel stands out from a mild swing that many channels share.
    """
    return np.sqrt(np.sqrt(sum(np.square(np.square(scores, dtype=np.float64)))))


def _hop(size: int) -> int:
    """Return the time points between the ends of two windows."""
    return max(size // ORDER, 1)


def _take(model: Model, state: State, n: int) -> np.ndarray:
    """Return the scores of the next `n` points, and forget what only they needed."""
    first, sizes = state["n_scored"], model["sizes"]
    scores, kept = np.zeros((len(model["bridge"]), n), np.float32), []
    for size, windows in zip(sizes, state["windows"], strict=True):
        hop = _hop(size)
        _spread(windows, size // hop, hop, first % hop, scores)
        kept.append(windows[:, (first + n) // hop - first // hop :].copy())
    missing = state["missing"]
    state.update(n_scored=first + n, windows=kept, missing=missing[:, n:].copy())
    return np.maximum(
        np.sqrt(scores / np.float32(len(sizes))), missing[:, :n] * np.float32(model["gap_score"])
    )


@kernel
def _spread(windows: np.ndarray, n_holding: int, hop: int, phase: int, sums: np.ndarray) -> None:
    """Add to each point the squared mean score of the windows that hold it and were read."""
    for channel in range(len(sums)):
        for cell in range(-(-(phase + sums.shape[1]) // hop)):
            total, count = 0.0, 0
            for score in windows[channel, cell : cell + n_holding]:
                if not np.isnan(score):
                    total, count = total + score, count + 1
            points = sums[channel, max(cell * hop - phase, 0) : (cell + 1) * hop - phase]
            for point in range(len(points)):
                points[point] += (total / max(count, 1)) ** 2


@kernel
def _count_read(values: np.ndarray, bridge: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return the number of points since each channel's last gap of more than `bridge` points.

    `gaps` carries that number, and the length of the present gap, from one call to the next.
    """
    counts = np.empty(values.shape, np.int64)
    for channel in range(len(values)):
        n_read, n_missing = gaps[0, channel], gaps[1, channel]
        for t in range(values.shape[1]):
            n_missing = n_missing + 1 if np.isnan(values[channel, t]) else 0
            is_broken = n_missing > (bridge[channel] if n_read else 0)
            n_read = 0 if is_broken else n_read + 1
            counts[channel, t] = n_read
        gaps[0, channel], gaps[1, channel] = n_read, n_missing
    return counts


def score_recording(
    model: Model, recording: np.ndarray, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's score, and the channel in which it is highest."""
    state, parts = start_state(model), []
    for block in [*in_blocks(model, recording), None]:
        scores = finish(model, state) if block is None else push(model, state, block, n_threads)
        parts.append((join_channels(scores), scores.argmax(axis=0).astype(np.int32)))
    joined, channels = map(np.concatenate, zip(*parts, strict=True))
    return joined, channels


def score_recordings(
    model: Model, recordings: Recordings, n_threads: int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Apply `score_recording` to each. The threads share the recordings, or a lone one's sizes."""
    inner = n_threads if len(recordings) == 1 else 1
    return map_blocks(lambda each: score_recording(model, each, inner), list(recordings), n_threads)
