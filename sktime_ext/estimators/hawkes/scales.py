"""What the training waits say before any training: their scale, their grid and their outliers."""

from dataclasses import dataclass

import numpy as np

from ..._base import report_outliers
from ..._numerics.cleaning.outliers import find_large
from ...events import EventSequence
from ...nn.hawkes import START
from .steps import Steps

_WAITS_PER_END = 3  # a wrong date sorts to one end of its sequence


@dataclass(frozen=True)
class Scales:
    """How times become the network's inputs."""

    unit: float  # the network's unit of time, in the user's
    resolution: float  # the tick of the recording clock, in the user's unit
    max_history: int
    longest_lag: float  # in the network's unit; a longer one would blur the lags after it

    def lags(self, waits: np.ndarray) -> np.ndarray:
        """Return how far each wait moves the network's clock."""
        return np.minimum(waits / self.unit, self.longest_lag)

    def gaps(self, waits: np.ndarray, follows: np.ndarray) -> np.ndarray:
        """Return the waits as the network reads them: -1 opens a window, and a tie is short."""
        return np.where(follows, np.maximum(waits, self.resolution / 4) / self.unit, -1)


def drop_outlying_waits(steps: Steps, sequences: list[EventSequence]) -> np.ndarray:
    """Stop scoring the few waits that a wrong date has made far longer than all others.

    Returns the positions of their sequences.
    """
    to_last = steps.last[steps.sequence] - np.arange(len(steps.wait))
    at_an_end = (steps.position < _WAITS_PER_END) | (to_last <= _WAITS_PER_END)
    rows = np.flatnonzero(steps.observed & (steps.wait > 0))
    rows = rows[find_large(steps.wait[rows])]
    rows = rows[steps.wait[rows] > steps.wait[rows[~at_an_end[rows]]].max(initial=0)]
    steps.scored[rows] = steps.observed[rows] = False
    has_outlier = np.isin(np.arange(len(sequences)), steps.sequence[rows])
    return report_outliers(has_outlier, "a wait", lambda i: f"sequence {_describe(sequences, i)}")


def _describe(sequences: list[EventSequence], index: int) -> str:
    name = sequences[index].name
    return str(index) if name is None else f"{name!r} (at index {index})"


def learn_resolution(steps: Steps, sequences: list[EventSequence]) -> float:
    """Return the tick of the clock that recorded the scored events."""
    # A start need not lie on the grid that the events were recorded on.
    between = steps.wait[steps.observed & (steps.types != START)]
    largest = max(map(_largest_float, sequences))
    return find_resolution(between if between.any() else steps.wait[steps.observed], largest)


def find_resolution(waits: np.ndarray, largest_time: float) -> float:
    """Return the least step between distinct waits, zero among them, that is not rounding error.

    That is the tick of the clock that recorded them, or next to nothing if they are continuous.
    """
    noise = max(1e-7 * np.median(waits[waits > 0]), 4 * np.spacing(largest_time))
    differences = np.diff(np.unique(waits), prepend=0)
    return float(differences[differences > noise].min(initial=waits.max()))


def _largest_float(sequence: EventSequence) -> float:
    """Return the size of the numbers whose rounding blurs this sequence's waits."""
    is_float = sequence.time_kind == "number" and sequence.times.dtype.kind == "f"
    return abs(sequence.origin) * is_float + sequence.elapsed.max(initial=0)


def initial_means(steps: Steps, scales: Scales, n_components: int) -> tuple[list[float], float]:
    """Return the mixture components' first means, and the most that any may become."""
    waits = steps.wait[steps.observed]
    # Where most waits are cut off by an end, those that are seen are the short ones. A silence
    # beyond the longest of them is put down to finishing, and a known finish is no wait at all.
    watched = np.minimum(steps.wait, waits.max()) - steps.silence
    stretch = (
        max(1, watched[steps.scored & np.isfinite(steps.wait)].clip(0).sum() / waits.sum())
        / scales.unit
    )
    ranked = np.maximum(np.sort(waits), scales.resolution / 4) * stretch
    parts = np.array_split(np.resize(ranked, max(len(ranked), n_components)), n_components)
    return sorted(float(part.mean()) for part in parts), float(2 * waits.max() * stretch)


def finishing_share(steps: Steps) -> float:
    """Estimate the share of waits that never end, by the Kaplan-Meier survival at the longest."""
    waits, observed = steps.wait[steps.scored], (steps.observed | steps.is_open)[steps.scored]
    observed = observed[np.lexsort((~observed, waits))]
    # The longest few waits are too noisy to use, and the survival that they leave is subtracted.
    n_left_out = min(10, len(waits) // 20)
    at_risk = np.arange(len(waits), n_left_out, -1)
    survival = np.prod(1 - observed[: len(at_risk)] / at_risk)
    return float(max(survival - 2 * n_left_out / len(waits), np.isinf(waits).mean()))
