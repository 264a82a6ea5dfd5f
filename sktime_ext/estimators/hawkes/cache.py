"""The network run one event at a time, on many sequences whose keys and values it keeps."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._numerics.attention import advance, attend
from ..._training.devices import CPU_POSITIONS
from ...nn.next_event import NextEvent
from .scales import Scales


class Events(NamedTuple):
    """What the network reads of each of some events."""

    waits: np.ndarray  # since the event before, in the user's unit
    types: np.ndarray
    vertices: np.ndarray
    phases: np.ndarray
    attributes: np.ndarray  # indices into the cache's `attribute_table`

    def take(self, rows: Any) -> "Events":
        return Events(*(column[rows] for column in self))


class Cache:
    """Slots that each hold one sequence's present window: its events, keys, values and counts.

    `module` is a float64 network on the CPU. Its states equal those of its ``forward``.
    """

    def __init__(self, module: Any, scales: Scales, n_slots: int, n_periods: int) -> None:
        self.module, self.scales = module, scales
        block, window = module.blocks[0], (n_slots, scales.max_history)
        self._n_type_counts = module.indicators(torch.zeros(1)).shape[1]
        n_vertices = len(module.graph.embedding) if module.graph else 0
        self.attribute_table: Tensor | None = None
        self.events = Events(
            waits=np.zeros(window),
            types=np.zeros(window, int),
            vertices=np.zeros(window, int),
            phases=np.zeros((*window, n_periods)),
            attributes=np.zeros(window, int),
        )
        self.lengths, self.times = np.zeros(n_slots, int), np.zeros(window)
        self.counts = np.zeros((n_slots, len(module.spans), self._n_type_counts + 2 * n_vertices))
        self.states = np.zeros((n_slots, module.type_embedding.shape[1]))
        shape = n_slots, block.n_heads, scales.max_history, 2, 2 * block.n_pairs
        self.keys_and_values = [np.zeros(shape, np.float32) for _ in module.blocks]
        if module.graph:  # the first row and column are for an unknown vertex
            self._similarity = module.graph.similarity(module.graph(torch.arange(-1, n_vertices)))

    def restart(self, slots: np.ndarray, lengths: np.ndarray, events: Events) -> None:
        """Replace what these slots hold by windows of `events`, given end to end."""
        self.lengths[slots] = 0
        owners = np.repeat(slots, lengths)
        for first in range(0, len(owners), CPU_POSITIONS):
            rows = slice(first, first + CPU_POSITIONS)
            self._extend(owners[rows], events.take(rows))

    def append(self, slots: np.ndarray, events: Events) -> None:
        """Add one event to each of these slots. A full window first drops its earlier half."""
        size = self.scales.max_history
        full = slots[self.lengths[slots] == size]
        if len(full):
            kept = np.arange(size - size // 2, size)
            later_halves = self.events.take((full.repeat(len(kept)), np.tile(kept, len(full))))
            self.restart(full, np.full(len(full), len(kept)), later_halves)
        self._extend(slots, events)

    def copy(self, sources: np.ndarray, targets: np.ndarray) -> None:
        """Make the slots `targets` hold what `sources` do."""
        used = slice(self.lengths[sources].max(initial=0))
        for column in (*self.events, self.times):
            column[targets, used] = column[sources, used]
        for layer in self.keys_and_values:
            layer[targets, :, used] = layer[sources, :, used]
        self.lengths[targets], self.counts[targets] = self.lengths[sources], self.counts[sources]

    def next_event(self, slots: np.ndarray) -> NextEvent:
        """Return the distribution that follows the last event of each slot."""
        states, scores = torch.from_numpy(self.states[slots]), None
        if self.module.graph:
            counts = torch.from_numpy(self.counts[slots, :, self._n_type_counts :])
            scores = self.module.graph.score_counts(states, counts)
        return self.module.next_event(states, scores)

    def _extend(self, slots: np.ndarray, events: Events) -> None:
        """Do the module's ``forward`` for these events, reading the earlier ones from the cache."""
        module, graph, tensor = self.module, self.module.graph, torch.from_numpy
        types, vertices = tensor(events.types), tensor(events.vertices)
        indicators = module.indicators(types)
        if graph:
            indicators = torch.cat([indicators, graph.indicators(vertices)], -1)
        lags, spans = self.scales.lags(events.waits), module.spans.numpy()
        positions, counts = advance(
            slots, lags, indicators.numpy(), spans, self.lengths, self.times, self.counts
        )
        for column, values in zip(self.events, events, strict=True):
            column[slots, positions] = values

        times = tensor(self.times[slots, positions])
        gaps = tensor(self.scales.gaps(events.waits, follows=positions > 0))
        type_counts = tensor(counts[..., : self._n_type_counts]).flatten(1)
        x = module.embed(times, gaps, types, tensor(events.phases), type_counts)
        if graph:
            x += graph(vertices)
        if self.attribute_table is not None:
            x += self.attribute_table[events.attributes]
        bias, phasors = self._bias(slots, positions), module.phasors(times)
        for block, layer in zip(module.blocks, self.keys_and_values, strict=True):
            read = attend(slots, positions, block.before_attention(x, phasors).numpy(), bias, layer)
            x = block.after_attention(x, tensor(read), phasors)
        is_last = positions + 1 == self.lengths[slots]
        self.states[slots[is_last]] = module.norm(x).numpy()[is_last]

    def _bias(self, slots: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return attention's bias (n, n_heads, longest). What lies past an event is never read."""
        used = positions.max() + 1
        lags = abs(self.times[slots, positions, None] - self.times[slots, :used])
        distances = abs(positions[:, None] - np.arange(used, dtype=float))
        bias = self.module.recency(*(torch.from_numpy(a)[:, None] for a in (lags, distances)))
        if self.module.graph:
            places = np.maximum(self.events.vertices[slots, :used], -1) + 1
            own = np.take_along_axis(places, positions[:, None], 1)
            bias[:, :, 0] += self._similarity[:, own, places].transpose(0, 1)
        return bias[:, :, 0].contiguous().numpy()
