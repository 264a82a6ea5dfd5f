"""Simulating many futures of each sequence, one event at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..._numerics.blocks import SMALL_BLOCK
from ..._progress import progress_bar
from ..._training.devices import CPU_POSITIONS, predicting
from ...nn.next_event import MayFinish, NextEvent
from .cache import Cache, Events
from .draws import Draws
from .forecaster import VALUES_PER_BATCH, Forecaster
from .steps import Steps, ranges, window_start

MAX_EVENTS = 10_000  # in one future up to a horizon
_CACHE_VALUES = 2**25
_SURE_AFTER = 1024  # events, from which a future's pace is trusted to last
_LONG_FUTURE = 100  # events
_RARE = 0.01  # of the futures; so few take little time to follow until their pace is sure


@dataclass
class Futures:
    """Futures, each at the event that was drawn last. Times are in the user's unit."""

    sequence: np.ndarray
    sample: np.ndarray  # the future's number among those of its sequence
    step: np.ndarray  # the event's number in its future
    wait: np.ndarray  # after the event before; infinite if the sequence finished instead
    time: np.ndarray  # after the sequence's last real event
    types: np.ndarray
    vertices: np.ndarray
    clock: np.ndarray  # `time` as the sum of recorded waits, up to the event before
    finishing: np.ndarray  # the sum of the probabilities of finishing, since its first event
    integral: np.ndarray  # of the intensity within the horizon since then, if that was asked for
    # These two have a column for each type if `track_types` was asked for, and otherwise none.
    is_new: np.ndarray  # whether no earlier event of the future had the type
    type_proba: np.ndarray  # that this event has the type and is within the horizon; 0 at step 0

    def __len__(self) -> int:
        return len(self.sequence)

    def __getitem__(self, rows: Any) -> "Futures":
        return Futures(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Futures") -> "Futures":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Futures(*map(np.concatenate, pairs))


# Called with the events that were just drawn, and whether each falls within its horizon.
Recorder = Callable[[Futures, np.ndarray], None]


@dataclass
class Simulator:
    """Continues the sequences of `steps`, given the silence after each."""

    forecaster: Forecaster  # on the CPU, in float64
    steps: Steps  # only the last window of each sequence
    origins: np.ndarray  # each sequence's ``origin``
    seeds: np.ndarray  # one per sequence
    horizons: np.ndarray | None  # None goes on for `n_events` events, and never finishes
    n_events: float = np.inf
    finishing_share: float = 0.0  # of the training waits
    verbose: bool | int | str = False

    def __post_init__(self) -> None:
        self._module, self._scales = self.forecaster.module, self.forecaster.scales
        self._last = last = self.steps.last
        position = self.steps.position[last]
        self._lengths = position + 1 - window_start(position, self._scales.max_history)
        self.silence = self.steps.known_silence(last)
        self.until = self.silence + (np.inf if self.horizons is None else self.horizons)
        self.is_finished = np.isinf(self.steps.wait[last]) & (self.horizons is not None)

    def run(
        self,
        n_samples: int,
        record: Recorder,
        *,
        integrate: bool = False,
        track_types: bool = False,
    ) -> None:
        """Draw `n_samples` futures of each unfinished sequence. `record` may bring `until` forward.

        `integrate` and `track_types` fill in the optional columns of `Futures`.
        """
        self._n_tracked = self.forecaster.vocabulary.n_types * track_types
        self._draws, self._integrates = Draws(self.seeds, n_samples), integrate
        sequences = np.flatnonzero(~self.is_finished)
        sequences = sequences[np.argsort(self._lengths[sequences], kind="stable")]
        if len(sequences) == 0:
            return
        total = len(sequences) * n_samples
        bar = progress_bar(self.verbose, "Simulating", total, "future")
        with bar, predicting(self.forecaster.device):
            n_slots, n_futures = self._capacity(total)
            n_histories = max(1, min(len(sequences), n_slots // 2, n_futures // n_samples))
            n_periods = len(self.forecaster.vocabulary.periods)
            cache = Cache(self._module, self._scales, n_slots + n_histories, n_periods)
            if self._usual_count(sequences) > _LONG_FUTURE:
                # A few trial futures detect an explosion quickly; all of them would take minutes.
                few = sequences[:: max(1, len(sequences) // 4)][:n_histories]
                self._run_group(cache, few, np.arange(1), lambda *_: None, lambda _: None)
            for group in _blocks(sequences, n_histories):
                for samples in _blocks(np.arange(n_samples), n_futures):
                    self._run_group(cache, group, samples, record, bar.update)

    def _capacity(self, total: int) -> tuple[int, int]:
        """Return how many futures fit in the cache, and how many first events can be drawn."""
        vocabulary, module = self.forecaster.vocabulary, self._module
        n_marks, size = vocabulary.n_types * vocabulary.n_vertices, self._scales.max_history
        per_slot = 2 * len(module.blocks) * module.type_embedding.shape[1] * size
        per_draw = module.head.cost + 16 * vocabulary.n_vertices + n_marks
        n_slots = min(total, CPU_POSITIONS, _CACHE_VALUES // per_slot, VALUES_PER_BATCH // per_draw)
        return max(1, n_slots), max(1, min(SMALL_BLOCK, VALUES_PER_BATCH // (8 * n_marks)))

    def _usual_count(self, sequences: np.ndarray) -> float:
        """Return the length of a future at the training log's pace, and refuse one too long."""
        if self.horizons is None or self.n_events <= MAX_EVENTS:
            return 0.0
        longest = sequences[self.horizons[sequences].argmax()]
        if self.horizons[longest] == 0:
            return 0.0
        share_per_event = self._scales.unit / self.horizons[longest] + self.finishing_share
        if share_per_event * MAX_EVENTS < 1:
            raise _explodes(longest)
        return 1 / share_per_event

    def _run_group(
        self,
        cache: Cache,
        sequences: np.ndarray,
        samples: np.ndarray,
        record: Recorder,
        count_done: Callable[[int], Any],
    ) -> None:
        """Simulate these futures. The first slots hold the histories, and the rest take turns."""
        history_slot = np.zeros(len(self._last), int)
        history_slot[sequences] = np.arange(len(sequences))
        self._load_histories(cache, sequences)

        def going_on(drawn: Futures) -> np.ndarray:
            within = (drawn.time <= self.until[drawn.sequence]) & np.isfinite(drawn.time)
            record(drawn, within)
            goes_on = within & (drawn.step + 1 < self.n_events)
            count_done(len(drawn) - int(goes_on.sum()))
            return goes_on

        first = self._draw_first(cache, sequences, samples)
        waiting = first[going_on(first)]
        active, slots = first[:0], np.empty(0, int)
        free = np.arange(len(sequences), len(cache.lengths))
        while len(active) or len(waiting):
            if n_new := min(len(free), len(waiting)):
                cache.copy(history_slot[waiting.sequence[:n_new]], free[:n_new])
                active, slots = active + waiting[:n_new], np.concatenate([slots, free[:n_new]])
                waiting, free = waiting[n_new:], free[n_new:]
            active = self._draw_next(cache, slots, active, history_slot[active.sequence])
            goes_on = going_on(active)
            free = np.concatenate([slots[~goes_on], free])
            active, slots = active[goes_on], slots[goes_on]
            self._check_pace(active, len(first))

    def _load_histories(self, cache: Cache, sequences: np.ndarray) -> None:
        """Put each sequence's last window in a slot, from the first slot on."""
        steps, lengths = self.steps, self._lengths[sequences]
        rows = ranges(self._last[sequences] + 1 - lengths, lengths)
        if self._module.attributes is not None:
            inputs = {k: torch.from_numpy(v[rows]) for k, v in steps.attributes.items()}
            real, simulated = self._module.attributes.embed(
                inputs["numbers"].double(), inputs["categories"], inputs["updates"].double()
            )
            # A simulated event's row in the table is the slot of its history.
            cache.attribute_table = torch.cat([simulated[lengths.cumsum() - 1], real])
        events = Events(
            waits=np.where(steps.position[rows] > 0, steps.wait[rows - 1], 0),
            types=steps.types[rows],
            vertices=steps.vertices[rows],
            phases=steps.phases[rows],
            attributes=len(sequences) + np.arange(len(rows)),
        )
        cache.restart(np.arange(len(sequences)), lengths, events)

    def _draw_first(self, cache: Cache, sequences: np.ndarray, samples: np.ndarray) -> Futures:
        sequence, sample = sequences.repeat(len(samples)), np.tile(samples, len(sequences))
        step, zeros = np.zeros(len(sample), int), np.zeros(len(sample))
        uniforms = self._draws.uniforms(sequence, sample, step).reshape(len(sequences), -1, 3)
        is_open = torch.from_numpy(self.steps.is_open[self._last[sequences]])
        event = cache.next_event(np.arange(len(sequences))).given_open(is_open)
        wait, types, vertices = self._sample(event, uniforms, self.silence[sequences])
        is_new = np.ones((len(sample), self._n_tracked), bool)
        totals = zeros, zeros, zeros, is_new, np.zeros(is_new.shape)
        return Futures(sequence, sample, step, wait, wait, types, vertices, *totals)

    def _draw_next(
        self, cache: Cache, slots: np.ndarray, futures: Futures, attributes: np.ndarray
    ) -> Futures:
        """Let the network read each future's latest event, and draw the one after it."""
        # The network has only ever read waits as the clock records them.
        recorded = np.round(futures.wait / self._scales.resolution) * self._scales.resolution
        clock, last = futures.clock + recorded, self._last[futures.sequence]
        times = self.origins[futures.sequence] + self.steps.elapsed[last]
        phases = self.forecaster.vocabulary.phases_after(self.steps.phases[last], times, clock)
        cache.append(slots, Events(recorded, futures.types, futures.vertices, phases, attributes))

        event, step, unit = cache.next_event(slots), futures.step + 1, self._scales.unit
        uniforms = self._draws.uniforms(futures.sequence, futures.sample, step)
        wait, types, vertices = self._sample(event, uniforms[:, None], np.zeros(len(slots)))
        finishing = event.logits.sigmoid().numpy() if isinstance(event, MayFinish) else 0
        integral, type_proba = futures.integral, futures.type_proba
        time_left = torch.from_numpy((self.until[futures.sequence] - futures.time) / unit)
        if self._integrates:
            waited = time_left.minimum(torch.from_numpy(wait / unit))
            integral = integral - event.log_survival(waited[:, None])[:, 0].numpy()
        if self._n_tracked:
            type_proba = event.proba_within(torch.zeros_like(time_left), time_left, "k").numpy()
        return replace(
            futures,
            step=step,
            wait=wait,
            time=futures.time + wait,
            types=types,
            vertices=vertices,
            clock=clock,
            finishing=futures.finishing + finishing,
            integral=integral,
            is_new=futures.is_new & (futures.types[:, None] != np.arange(self._n_tracked)),
            type_proba=type_proba,
        )

    def _sample(
        self, event: NextEvent, uniforms: np.ndarray, silence: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.horizons is None and isinstance(event, MayFinish):
            event = event.event
        given = torch.from_numpy(uniforms), torch.from_numpy(silence / self._scales.unit)
        wait, types, vertices = (part.numpy().ravel() for part in event.sample(*given))
        return wait * self._scales.unit, types, vertices

    def _check_pace(self, futures: Futures, n_futures: int) -> None:
        """Refuse a future that would pass MAX_EVENTS at its pace.

        Early on it must do so by far, and not alone: one of many may just be in a long loop.
        """
        if self.horizons is None or self.n_events <= MAX_EVENTS:
            return
        long = futures[futures.step >= _LONG_FUTURE]
        covered = (long.time - self.silence[long.sequence]) / self.horizons[long.sequence]
        # The summed probabilities of finishing count as progress toward the horizon.
        done = np.minimum(covered + long.finishing, 1)
        margin = np.maximum(_SURE_AFTER / long.step, 1) ** 2
        too_long = long.step > done * MAX_EVENTS * margin
        if too_long.sum() > _RARE * n_futures or (too_long & (margin == 1)).any():
            raise _explodes(long.sequence[too_long.argmax()])


def _blocks(items: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (items[first : first + size] for first in range(0, len(items), size))


def _explodes(sequence: int) -> ValueError:
    return ValueError(
        f"A future of sequence {sequence} would have more than {MAX_EVENTS:,} events, which is the "
        "limit: the process explodes over this horizon, or does not finish. Use a shorter horizon. "
        "If sequences do finish, fit the model with finished= or end=np.inf."
    )
