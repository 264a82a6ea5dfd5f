"""How many events of each type one event causes directly.

An event is removed from its sequence while all later events stay. The intensity that is lost,
integrated over the time after it, is the expected number of its direct offspring.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ...nn.next_event import NextEvent
from .forecaster import Forecaster
from .steps import Steps, ranges

_MOST_PROBES = 2000  # events that are removed, one at a time
_PROBES_PER_TYPE = 8, 500  # the fewest and the most
_PROBES_PER_BATCH = 256
_SHORTEST_LAG = 1 / 64  # in mean waits
_LEAST_EXPOSURE = 0.2  # the share of a type's probes that must be observed at a lag


def influence(forecaster: Forecaster, steps: Steps, longest_wait: float) -> np.ndarray:
    """Return the matrix whose ``[k, j]`` is the effect of an event of type j on those of type k."""
    n_types = forecaster.vocabulary.n_types
    matrix = np.full((n_types, n_types), np.nan)
    n_probes = int(np.clip(_MOST_PROBES // n_types, *_PROBES_PER_TYPE))
    # Lags double from bin to bin, up to where a whole window of events has passed.
    reach = max(forecaster.scales.max_history, longest_wait) / _SHORTEST_LAG
    edges = np.r_[0, 2.0 ** np.arange(np.log2(reach) + 1)] * _SHORTEST_LAG * forecaster.scales.unit
    for cause in np.unique(steps.types[steps.types >= 0]):
        probes = _choose_probes(steps, cause, n_probes)
        if len(probes):
            batches = np.array_split(probes, -(-len(probes) // _PROBES_PER_BATCH))
            sums = [_sum_effects(forecaster, steps, batch, edges) for batch in batches]
            effects, exposure = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
            seen = exposure >= _LEAST_EXPOSURE * len(probes)
            matrix[:, cause] = (effects[seen] / exposure[seen, None]).sum(axis=0)
    return matrix


def _choose_probes(steps: Steps, cause: int, n_probes: int) -> np.ndarray:
    """Return rows of this type, spread over the log; first events only if there is no other."""
    rows = np.flatnonzero((steps.types == cause) & steps.scored)
    has_past = steps.position[rows] > 0
    rows = rows[has_past] if has_past.any() else rows
    return rows[np.linspace(0, len(rows) - 1, min(n_probes, len(rows))).astype(int)]


def _sum_effects(
    forecaster: Forecaster, steps: Steps, probes: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the integrated intensity (n_bins, n_types) that the probes add, summed over them.

    Also return how many probes were observed over each bin of lags, counting parts of a bin.
    """
    size = forecaster.scales.max_history
    n_before = np.minimum(steps.position[probes], max(size // 2, 1))
    n_after = np.minimum(steps.last[steps.sequence[probes]] - probes, max(size // 2 - 1, 0))
    # The state changes at each later event, so the bins are cut into pieces there.
    later = probes[:, None] + np.minimum(np.arange(n_after.max() + 1), n_after[:, None])
    lags = steps.elapsed[later] - steps.elapsed[probes, None]
    observed_until = lags[:, -1] + np.nan_to_num(steps.wait[probes + n_after], posinf=edges[-1])
    cuts = np.sort(np.hstack([lags, np.broadcast_to(edges, (len(probes), len(edges)))]))
    cuts = np.minimum(cuts, np.minimum(observed_until, edges[-1])[:, None])
    probe, piece = np.nonzero(np.diff(cuts) > 0)
    pieces = np.column_stack([cuts[probe, piece], cuts[probe, piece + 1]])
    n_passed = np.minimum((lags[probe] <= pieces[:, :1]).sum(axis=1) - 1, n_after[probe])
    bins = np.searchsorted(edges, pieces[:, 0], side="right") - 1

    sums = []
    for removed in (False, True):
        copies, first = _surroundings(steps, probes, n_before, n_after, removed)
        position = n_before[probe] + n_passed - removed
        # Before the first event of a sequence with no start, nothing is expected.
        begun = position >= 0
        rows = (first[probe] + position)[begun]
        waits = (
            pieces[begun] + (steps.elapsed[probes[probe[begun]]] - copies.elapsed[rows])[:, None]
        )
        total = np.zeros((len(edges) - 1, forecaster.vocabulary.n_types))
        if len(rows):
            waits = np.maximum(waits, 0) / forecaster.scales.unit
            np.add.at(total, bins[begun], forecaster.ask(copies, rows, _integrate, waits=waits)[""])
        sums.append(total)
    exposure = np.bincount(bins, np.diff(pieces)[:, 0], len(edges) - 1) / np.diff(edges)
    return sums[0] - sums[1], exposure


def _surroundings(
    steps: Steps, probes: np.ndarray, n_before: np.ndarray, n_after: np.ndarray, removed: bool
) -> tuple[Steps, np.ndarray]:
    """Return the events around each probe as a sequence of their own, and its first row."""
    sizes = n_before + 1 + n_after
    rows = ranges(probes - n_before, sizes)
    if removed:
        rows, sizes = rows[rows != probes.repeat(sizes)], sizes - 1
    copies = replace(
        steps[rows],
        sequence=np.arange(len(probes)).repeat(sizes),
        position=ranges(np.zeros_like(sizes), sizes),
        wait=np.diff(steps.elapsed[rows], append=np.nan),
    )
    return copies, np.cumsum(sizes) - sizes


def _integrate(_: Tensor, event: NextEvent, waits: Tensor) -> dict[str, Tensor]:
    """Integrate the total intensity exactly, and share it out as in the middle of the stretch."""
    shares = event.mark_proba_at(waits.mean(1, keepdim=True), "k")[:, 0]
    return {"": -event.log_survival(waits).diff() * shares}
