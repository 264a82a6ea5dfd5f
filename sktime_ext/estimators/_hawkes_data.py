"""Event sequences as one flat table of steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.labels import UNKNOWN, encode_labels, join_labels
from ..events import EventSequence
from ..nn.hawkes import START


@dataclass
class Steps:
    """One row an event, with what came after it. Times are in the user's unit.

    A sequence that has no event before its start begins with a marker there.
    """

    sequence: np.ndarray  # whose row it is
    position: np.ndarray  # the row's place in that sequence
    types: np.ndarray  # places among the model's types, or UNKNOWN, or START
    vertices: np.ndarray
    phases: np.ndarray  # (n_rows, n_periods), in cycles of the clock
    wait: np.ndarray  # until the next event, or else the end; NaN if there is neither
    silence: np.ndarray  # how much of the wait came before the start, and is taken as given
    observed: np.ndarray  # whether an event that is scored ends the wait
    scored: np.ndarray  # whether the wait counts in the likelihood

    def __getitem__(self, rows: np.ndarray) -> "Steps":
        return Steps(*(column[rows] for column in vars(self).values()))

    @property
    def last(self) -> np.ndarray:
        """The last row of each sequence."""
        return np.flatnonzero(np.diff(self.sequence, append=-1))

    def known_silence(self, rows: np.ndarray) -> np.ndarray:
        """Return how long nothing is known to have happened after these last rows."""
        return np.fmax(self.wait[rows], self.silence[rows])

    def next_marks(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the type and vertex that follow each row, or UNKNOWN."""
        after = np.minimum(rows + 1, len(self.wait) - 1)
        follows = self.position[after] > self.position[rows]
        types, vertices = self.types[after], self.vertices[after]
        return np.where(follows, types, UNKNOWN), np.where(follows, vertices, UNKNOWN)

    def with_room(self, n_copies: int, n_events: int) -> tuple["Steps", np.ndarray]:
        """Copy each sequence, with `n_events` more rows to fill; also return the old last rows."""
        last = np.repeat(self.last, n_copies)
        n_before = self.position[last]
        sizes = n_before + 1 + n_events
        first, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(last)), sizes)
        position = np.arange(len(owner)) - first[owner]
        copies = self[last[owner] - np.maximum(n_before[owner] - position, 0)]
        copies.sequence, copies.position = owner, position
        return copies, first + n_before


def window_start(position: Any, max_history: int) -> Any:
    """Return the first place that the state at `position` reads.

    Windows overlap by half and are counted from the first event, so that no state depends on
    how long its sequence goes on.
    """
    stride = max_history - max_history // 2
    return np.maximum((position - max_history) // stride + 1, 0) * stride


class Log:
    """The part of some sequences that a model can reach: context beyond its history is left out."""

    def __init__(self, sequences: list[EventSequence], max_history: int, last_only: bool) -> None:
        self.sequences = sequences
        self.start, self.end = np.array([sequence._window for sequence in sequences]).T
        self.marker = np.zeros(len(sequences), bool)
        self.sizes = np.array([len(sequence) for sequence in sequences])
        needed = np.zeros(len(sequences), int)
        for index in np.flatnonzero(~np.isnan(self.start)):
            n_before = np.searchsorted(sequences[index].elapsed, self.start[index])
            self.marker[index], needed[index] = n_before == 0, max(n_before - 1, 0)
        cut = window_start(self.sizes + self.marker - 1 if last_only else needed, max_history)
        self.skipped = np.where(cut > 0, cut - self.marker, 0)
        self.marker &= cut == 0
        self.sizes += self.marker - self.skipped
        self.first = np.cumsum(self.sizes) - self.sizes

    def labels(self, what: str) -> np.ndarray | None:
        """Return the events' "types" or "vertices", or None if the sequences have none."""
        columns = [getattr(sequence, what) for sequence in self.sequences]
        lacks = [c is None and len(s) > 0 for c, s in zip(columns, self.sequences, strict=True)]
        if all(column is None for column in columns) and any(lacks):
            return None
        if any(lacks):
            raise ValueError(f"Sequence {lacks.index(True)} has no {what}, but others have.")
        parts = zip(columns, self.skipped, strict=True)
        return join_labels([column[skip:] for column, skip in parts if column is not None], what)

    def labels_at(self, what: str, rows: np.ndarray) -> np.ndarray:
        """Return the "types" or "vertices" of the events at these rows of `steps`."""
        n_markers = np.searchsorted(self.first[self.marker], rows)
        return np.asarray(self.labels(what))[rows - n_markers]

    def steps(
        self,
        types: np.ndarray | None,
        vertices: np.ndarray | None,
        periods: np.ndarray,
        zone: str | None,
        y: np.ndarray | None,
    ) -> Steps:
        """Lay the events out for a model that knows these types, vertices and periods."""
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        last = self.first + self.sizes - 1
        parts = zip(self.sequences, self.skipped, strict=True)
        elapsed = np.concatenate([sequence.elapsed[skip:] for sequence, skip in parts])
        times = self._with_markers(elapsed, self.start[self.marker])
        following = np.roll(times, -1)
        following[last] = self.end
        wait, start = following - times, self.start[owner]
        scored = ~np.isnan(wait) & ~(following < start)
        observed = scored.copy()
        observed[last] = False
        steps = Steps(
            sequence=owner,
            position=np.arange(len(owner)) - self.first[owner],
            types=self._codes("types", types),
            vertices=self._codes("vertices", vertices),
            phases=self._phases(periods, zone),
            wait=wait,
            silence=np.fmax(start - times, 0),
            observed=observed,
            scored=scored,
        )
        if y is not None:
            check_waits(y, steps.known_silence(last), "y")
            wait[last], observed[last], scored[last] = y, True, True
        return steps

    def _with_markers(self, events: np.ndarray, markers: Any) -> np.ndarray:
        at = self.first[self.marker]
        return np.insert(events, at - np.arange(len(at)), markers)

    def _codes(self, what: str, known: np.ndarray | None) -> np.ndarray:
        if known is None:
            return self._with_markers(np.zeros((self.sizes - self.marker).sum(), np.int64), START)
        labels = self.labels(what)
        if labels is None:
            raise ValueError(
                f"The model was fitted with {what}, but these sequences have none. Pass each as "
                f"EventSequence(times, {what}=...)."
            )
        return self._with_markers(encode_labels(labels, known, what), START)

    def _phases(self, periods: np.ndarray, zone: str | None) -> np.ndarray:
        if len(periods) == 0:
            return np.empty((self.sizes.sum(), 0))
        clocks = []
        for sequence, skip, marker in zip(self.sequences, self.skipped, self.marker, strict=True):
            if marker and sequence._start is not None:
                clocks.append(sequence._start.wall_clock(zone).since())
            clocks.append(sequence._stamps[skip:].wall_clock(zone).since())
        return np.concatenate(clocks)[:, None] % periods / periods


def find_resolution(waits: np.ndarray, largest_time: float) -> float:
    """Return the least step between distinct waits, zero among them, that is not rounding error.

    That is the tick of the clock that recorded them, or next to nothing if they are continuous.
    """
    noise = max(1e-7 * np.median(waits[waits > 0]), 4 * np.spacing(largest_time))
    differences = np.diff(np.unique(waits), prepend=0)
    return float(differences[differences > noise].min(initial=waits.max()))


def check_waits(waits: np.ndarray, silence: np.ndarray, what: str) -> None:
    """Refuse waits that are not one a sequence, or that end while nothing is known to happen."""
    if waits.shape != silence.shape:
        raise ValueError(
            f"{what} needs one wait for each of the {len(silence)} sequences; got {waits.shape}."
        )
    early = ~(waits >= silence * (1 - 1e-9))
    if early.any():
        index = early.argmax()
        raise ValueError(
            f"{what} is the wait after each last event, so it cannot be negative or fall before "
            f"the sequence's start or end; sequence {index} has {waits[index]:g}, and needs at "
            f"least {silence[index]:g}."
        )
