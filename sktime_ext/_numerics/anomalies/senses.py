"""A model of the normal windows of one size, and each new window's score in each channel.

Besides the three distances to the prototypes, a fourth sense is the whitened distance from the
mean window. Two joint senses compare a channel's level with what the other channels' levels imply:
by a linear relation, and by the nearest state of all channels in training.
"""

from typing import Any, NamedTuple

import numpy as np

from ..kernels import kernel
from .prototypes import LOG_DEVIATION, N_DISTANCES, prototype_distances

Model = dict[str, Any]

N_PARTS = 8  # consecutive parts of the training windows, which judge one another
_N_FOLDS = 4  # a whitened distance is the largest among the fits without one fold
_N_SENSES = N_DISTANCES + 3
_GAIN = 0.375  # of the scores, so that a typical one is well below 1
_SAME_STATE = 0.2  # of a channel's deviation; new machines and new days differ by that much
_LEAST_TEXTURE = 0.03  # a smaller relative change of a deviation or a step is no fault
_LINEAR_RANGE = 20  # a score past this grows as a logarithm, so that one code hides no other fault
# Of a channel's quiet level. Whitening reads finer detail than that, such as a kink in a curve.
_WHITENED_FLOOR = 0.1


class Settings(NamedTuple):
    """How closely a model follows its training windows."""

    n_prototypes: int  # the most for a channel
    # A distance counts from its median in training, in units of the way from there to this one.
    quantile: float
    # Whether the windows may hold anomalies. Then a lone channel's level is judged too, and the
    # fit is repeated without the most unusual tenth.
    is_screening: bool


def fit_senses(
    windows: np.ndarray,
    is_read: np.ndarray,
    quiet: np.ndarray,
    is_steady: np.ndarray,
    settings: Settings,
) -> Model:
    """Learn from (n_channels, n_rows, n) `windows`, in the order of time, where `is_read`.

    Changes below a channel's `quiet` level count for little. Its level is judged if it `is_steady`.
    """
    model = _fit_once(windows, is_read, quiet, is_steady, settings)
    if not settings.is_screening:
        return model
    scores = np.nan_to_num(score_windows(model, windows, is_read))
    is_usual = scores <= np.quantile(scores, 0.9, axis=1, keepdims=True, method="higher")
    return _fit_once(windows, is_read & is_usual, quiet, is_steady, settings)


def _fit_once(
    windows: np.ndarray,
    is_read: np.ndarray,
    quiet: np.ndarray,
    is_steady: np.ndarray,
    settings: Settings,
) -> Model:
    (n_channels, n_rows, n), is_known = windows.shape, is_read.any(axis=1)
    # A multiple of four, as the search takes four at a time.
    per_part = 4 * -(-min(n, settings.n_prototypes) // (4 * N_PARTS))
    prototypes = np.zeros((n_channels, N_PARTS, n_rows, per_part), np.float32)
    whitening = np.zeros((n_channels, _N_FOLDS, n_rows + LOG_DEVIATION, n_rows - 1), np.float32)
    for channel in np.flatnonzero(is_known):
        known, first = windows[channel][:, is_read[channel]], int(not is_steady[channel])
        chosen = _evenly(known, N_PARTS * per_part)
        prototypes[channel] = chosen.reshape(n_rows, N_PARTS, per_part).swapaxes(0, 1)
        floors = np.full(n_rows + LOG_DEVIATION - first, _WHITENED_FLOOR * quiet[channel])
        whitening[channel, :, first:, first:] = _whiten(known[first:LOG_DEVIATION], floors)

    related = np.flatnonzero(is_steady & (is_read.mean(axis=1) > 0.5))
    levels = windows[related, 0][:, is_read[related].all(axis=0)]
    if not 2 - settings.is_screening <= len(related) < levels.shape[1] / N_PARTS:
        related, levels = related[:0], np.zeros((0, N_PARTS))
    model = {
        "quiet": quiet,
        "prototypes": prototypes,
        "whitening": whitening,
        "related": related,
        "relations": _relate(levels, quiet[related]),
        "states": _evenly(levels, N_PARTS * per_part // 4).astype(np.float32),
    }

    # A channel that hardly moves has no spread of distances. So each unit also holds the distance
    # that a change at the quiet level makes.
    distances = _measure(model, windows, is_read)
    usual, unit = np.zeros((2, n_channels, distances.shape[1], 1), np.float32)
    for channel in np.flatnonzero(is_known):
        known, least = is_read[channel], quiet[channel]
        low, high = np.quantile(distances[channel][:, known], [0.5, settings.quantile], axis=1)
        share = least / np.exp(np.median(windows[channel, LOG_DEVIATION, known]))
        of_texture, of_whitened = max(share**2, _LEAST_TEXTURE), share / _WHITENED_FLOOR
        of_senses = least, share, of_texture, of_whitened, 2, max(2 * least, _SAME_STATE)
        usual[channel, :, 0], unit[channel, :, 0] = low, (high - low + of_senses) / _GAIN
    return model | {"usual": usual, "unit": np.where(unit > 0, unit, np.inf)}


def score_windows(model: Model, windows: np.ndarray, is_read: np.ndarray) -> np.ndarray:
    """Return (n_channels, n_windows): 0 for a typical window, and NaN for one that is not read."""
    excess = np.maximum(_measure(model, windows, is_read) - model["usual"], 0) / model["unit"]
    scores = _LINEAR_RANGE * np.log1p(
        np.sqrt(sum(np.square(excess).swapaxes(0, 1))) / _LINEAR_RANGE
    )
    return np.where(is_read, scores, np.nan)


def _measure(model: Model, windows: np.ndarray, is_read: np.ndarray) -> np.ndarray:
    """Return the distances, as (n_channels, n_senses, n_windows)."""
    distances = np.zeros((len(windows), _N_SENSES, windows.shape[2]), np.float32)
    windows, related = np.ascontiguousarray(windows), model["related"]
    _of_channels(windows, model["prototypes"], model["whitening"], model["quiet"], distances)
    if len(related):
        levels = np.ascontiguousarray(windows[related, 0])
        residuals = abs(_apply_maps(model["relations"], levels)).max(axis=0)
        distances[related, -2] = residuals
        distances[related, -1] = _from_states(levels, model["states"])
        distances[related, -2:] *= is_read[related].all(axis=0)
    return distances


@kernel
def _of_channels(
    windows: np.ndarray,
    prototypes: np.ndarray,
    whitening: np.ndarray,
    quiet: np.ndarray,
    out: np.ndarray,
) -> None:
    for channel in range(len(windows)):
        distinct, places = _without_repeats(windows[channel])
        near = prototype_distances(distinct, prototypes[channel], quiet[channel])
        largest = np.zeros(distinct.shape[1], np.float32)
        for fold in _apply_maps(whitening[channel], distinct):
            squares = np.zeros_like(largest)
            for row in fold:
                for index in range(len(row)):
                    squares[index] += row[index] * row[index]
            for index in range(len(squares)):
                largest[index] = max(largest[index], np.sqrt(squares[index]))
        for index, place in enumerate(places):
            for sense in range(N_DISTANCES):
                out[channel, sense, index] = near[sense, place]
            out[channel, N_DISTANCES, index] = largest[place]


@kernel
def _without_repeats(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that differ from the one before, and each column's place among them.

    Flags and settings stand still for most of the time.
    """
    is_new = np.arange(table.shape[1]) == 0
    for row in table:
        for index in range(1, len(row)):
            is_new[index] |= row[index] != row[index - 1]
    kept = np.flatnonzero(is_new)
    distinct = np.empty((len(table), len(kept)), table.dtype)
    for row in range(len(table)):
        for place in range(len(kept)):
            distinct[row, place] = table[row, np.uintp(kept[place])]
    return distinct, is_new.cumsum() - 1


@kernel
def _apply_maps(maps: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return ``maps @ [table; 1]``. Unlike with BLAS, no digit depends on the other columns."""
    out = np.empty((len(maps), maps.shape[1], table.shape[1]), np.float32)
    for fold in range(len(maps)):
        for output in range(maps.shape[1]):
            sums, weights = out[fold, output], maps[fold, output]
            sums[:] = weights[-1]
            for row in range(len(weights) - 1):
                weight, values = weights[row], table[row]
                for index in range(len(sums) if weight else 0):
                    sums[index] += weight * values[index]
    return out


@kernel(fastmath={"contract"})
def _from_states(levels: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return how far each channel's level is from that in the nearest of the joint `states`.

    These are (n_channels, n), part after part. The nearest part is passed over, since it may hold
    the window itself.
    """
    out, squares = np.empty_like(levels), np.empty(states.shape[1], np.float32)
    per_part = len(squares) // N_PARTS
    for index in range(levels.shape[1]):
        squares[:] = 0
        for channel in range(len(levels)):
            level = levels[channel, index]
            for state in range(len(squares)):
                squares[state] += (states[channel, state] - level) ** 2
        start = int(squares.argmin()) // per_part * per_part
        squares[start : start + per_part] = np.inf
        nearest = squares.argmin()
        for channel in range(len(levels)):
            out[channel, index] = abs(levels[channel, index] - states[channel, nearest])
    return out


def _evenly(table: np.ndarray, n: int) -> np.ndarray:
    """Return `n` evenly spaced columns."""
    return table.take(np.arange(n) * table.shape[1] // n, axis=1)


def _moments(table: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and covariances of the rows, without each fold of the columns in turn."""
    center = table.mean(axis=1, keepdims=True, dtype=np.float64)
    folds = np.array_split(table - center, _N_FOLDS, axis=1)
    counts = table.shape[1] - np.array([fold.shape[1] for fold in folds])[:, None, None]
    means = -np.array([fold.sum(axis=1, keepdims=True) for fold in folds]) / counts
    products = np.array([fold @ fold.T for fold in folds])
    covariances = (products.sum(axis=0) - products) / counts - means * means.swapaxes(1, 2)
    return center + means, covariances + np.diag(np.square(floors, dtype=np.float64))


def _whiten(table: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return each fold's affine map to uncorrelated rows of deviation 1."""
    means, covariances = _moments(table, floors)
    maps = np.linalg.inv(np.linalg.cholesky(covariances))
    return np.concatenate([maps, -maps @ means], axis=2)


def _relate(levels: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return each fold's affine map to what the other rows leave of each, in its own deviations."""
    means, covariances = _moments(levels, floors)
    precisions = np.linalg.inv(covariances)
    maps = precisions / np.sqrt(precisions.diagonal(axis1=1, axis2=2))[..., None]
    return np.concatenate([maps, -maps @ means], axis=2, dtype=np.float32)
