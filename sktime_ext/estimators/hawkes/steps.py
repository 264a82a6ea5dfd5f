"""Event sequences as one flat table, with a row per event."""

from dataclasses import dataclass

import numpy as np

from ..._inputs.labels import UNKNOWN
from ...events import EventSequence, join_marks


@dataclass
class Steps:
    """One row per event, with the wait that followed it. Times are in the user's unit.

    A sequence that has no event before its start begins with a marker there.
    """

    sequence: np.ndarray  # whose row it is
    position: np.ndarray  # the row's index in that sequence
    elapsed: np.ndarray  # its time, on the scale of the sequence's `elapsed`
    types: np.ndarray  # indices into the model's types, or UNKNOWN, or START
    vertices: np.ndarray
    phases: np.ndarray  # (n_rows, n_periods), in cycles of the clock
    wait: np.ndarray  # until the next event, or else the end; infinite if finished; NaN if unknown
    silence: np.ndarray  # how much of the wait came before the start, and is taken as given
    observed: np.ndarray  # whether an event that is scored ends the wait
    scored: np.ndarray  # whether the wait counts in the likelihood
    is_open: np.ndarray  # whether no event ends the wait, and one is known to be still to come
    attributes: dict[str, np.ndarray]  # the inputs of the attribute embedding, if there is one

    def __getitem__(self, rows: np.ndarray) -> "Steps":
        columns = {name: value[rows] for name, value in vars(self).items() if name != "attributes"}
        return Steps(**columns, attributes={k: v[rows] for k, v in self.attributes.items()})

    @property
    def last(self) -> np.ndarray:
        """The last row of each sequence."""
        return np.flatnonzero(np.diff(self.sequence, append=-1))

    def known_silence(self, rows: np.ndarray) -> np.ndarray:
        """Return how long nothing happened after these last rows, not counting a known finish."""
        wait = self.wait[rows]
        return np.fmax(np.where(np.isinf(wait), 0, wait), self.silence[rows])

    def has_next(self, rows: np.ndarray) -> np.ndarray:
        """Return whether another row of the same sequence follows each."""
        return self.position[np.minimum(rows + 1, len(self.wait) - 1)] > self.position[rows]

    def next_marks(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the type and vertex that follow each row, or UNKNOWN."""
        follows = self.has_next(rows)
        types, vertices = self.types[rows + follows], self.vertices[rows + follows]
        return np.where(follows, types, UNKNOWN), np.where(follows, vertices, UNKNOWN)


def window_start(position: np.ndarray, max_history: int) -> np.ndarray:
    """Return the first position that the state at `position` reads.

    Windows overlap by half and are counted from the first event, so that no state depends on
    how long its sequence goes on.
    """
    stride = max_history - max_history // 2
    return np.maximum((position - max_history) // stride + 1, 0) * stride


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return each ``range(start, start + count)``, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


class Log:
    """The part of some sequences that a model can reach: context beyond its history is left out.

    With `last_only`, that is what the state after each last event reads.
    """

    def __init__(self, sequences: list[EventSequence], max_history: int, last_only: bool) -> None:
        self.sequences = sequences
        self.start, self.end = np.array([sequence.window for sequence in sequences]).T
        self.is_open = np.array([sequence.finished is False for sequence in sequences])
        self.has_marker = np.zeros(len(sequences), bool)
        n_events = np.array([len(sequence) for sequence in sequences])
        first_scored = np.zeros(len(sequences), int)
        for index in np.flatnonzero(~np.isnan(self.start)):
            n_before = np.searchsorted(sequences[index].elapsed, self.start[index])
            self.has_marker[index], first_scored[index] = n_before == 0, max(n_before - 1, 0)
        cut = window_start(
            n_events + self.has_marker - 1 if last_only else first_scored, max_history
        )
        self.skipped = np.where(cut > 0, cut - self.has_marker, 0)  # events, per sequence
        self.has_marker &= cut == 0
        self.sizes = n_events + self.has_marker - self.skipped  # rows, per sequence
        self.first = np.cumsum(self.sizes) - self.sizes

    def labels(self, what: str) -> np.ndarray | None:
        """Return the events' "types" or "vertices", or None if the sequences have none."""
        return join_marks(self.sequences, what, self.skipped)

    def labels_at(self, what: str, rows: np.ndarray) -> np.ndarray:
        """Return the "types" or "vertices" of the events at these rows."""
        n_markers = np.searchsorted(self.first[self.has_marker], rows)
        return np.asarray(self.labels(what))[rows - n_markers]

    def elapsed(self) -> np.ndarray:
        """Return each row's time, on the scale of its sequence's `elapsed`."""
        parts = zip(self.sequences, self.skipped, strict=True)
        times = np.concatenate([sequence.elapsed[skip:] for sequence, skip in parts])
        return self.with_markers(times, self.start[self.has_marker])

    def wall_clock(self, zone: str | None) -> np.ndarray:
        """Return what the clock of `zone` showed at each row."""
        parts = zip(self.sequences, 1 + self.skipped - self.has_marker, strict=True)
        return np.concatenate([sequence.wall_clock(zone)[skip:] for sequence, skip in parts])

    def with_markers(self, events: np.ndarray, markers: np.ndarray | int) -> np.ndarray:
        """Turn values per event into values per row."""
        at = self.first[self.has_marker]
        return np.insert(events, at - np.arange(len(at)), markers, axis=0)
