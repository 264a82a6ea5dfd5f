"""The quick model of time points: which points it trains on, and how it runs over recordings.

Its state is a dict of arrays and plain values, so any estimator can save it as its own.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._inputs.series.cases import Cases
from ..._inputs.series.outlying_targets import stand_out
from ..._inputs.series.targets import UNLABELLED, segment_length
from ..._numerics.blocks import LARGE_BLOCK, SMALL_BLOCK
from ..._numerics.cleaning.outliers import find_outliers
from ..._numerics.models.folds import N_FOLDS, dealing_order
from ..._numerics.models.stack import Run
from ..._numerics.points.channels import spread_sample
from ..._numerics.points.intervals import Errors, error_quantiles, find_limits, fit_errors
from ..._numerics.points.table import Layout, describe_rows, fit_layout, table_at
from ..._numerics.points.views import Points, fit_for_classes, fit_for_numbers, score_table
from ..._numerics.threads import map_blocks
from ..._progress import progress_bar

State = dict[str, Any]

_MOST_POINTS = 20_000  # trained on; twice as many gain a tenth of a point
_LONGEST_WINDOW = 4096
_N_FOLDS = 4  # each has its own boosted trees, which all run at every prediction
_N_BLOCKS = 16  # into which long recordings are cut, so that each fold has some of every season
_MOST_STRIDE = 16
_SKEWED = 0.5  # the skewness from which a distribution is usually called skewed


class Sample:
    """The time points that a model trains on, as places in all recordings laid end to end."""

    def __init__(self, cases: Cases, places: np.ndarray) -> None:
        self.cases, self.places = cases, places
        starts = cases.lengths.cumsum() - cases.lengths
        self.recording = np.searchsorted(starts, places, "right") - 1
        self.point = places - starts[self.recording]

    def table(self, layout: Layout, n_threads: int | None) -> np.ndarray:
        """Return the table's columns for these points."""
        stretch = self.recording * 2**32 + self.point // SMALL_BLOCK
        parts = np.split(np.arange(len(stretch)), np.flatnonzero(np.diff(stretch)) + 1)

        def read(part: np.ndarray) -> np.ndarray:
            return table_at(layout, self.cases[self.recording[part[0]]], self.point[part])

        return np.concatenate(map_blocks(read, parts, n_threads), axis=1)

    def folds(self, groups: np.ndarray | None, strata: np.ndarray) -> np.ndarray:
        """Return each point's fold: of whole groups, whole recordings, or blocks of long ones."""
        block = np.zeros(1) if groups is None else groups[self.recording]
        if np.ptp(block) == 0:
            is_long = np.bincount(self.recording)[self.recording] > len(strata) / _N_FOLDS
            in_turn = np.arange(len(strata)) * _N_BLOCKS // len(strata)
            block = self.recording * _N_BLOCKS + in_turn * is_long
        block = np.unique(block, return_inverse=True)[1]
        return (np.argsort(dealing_order(block, strata)) % _N_FOLDS)[block]


def fit_labels(
    cases: Cases,
    codes: list[np.ndarray],
    class_weights: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    *,
    causal: bool,
    window: int | str,
    seed: int,
    n_threads: int | None,
    verbose: bool | int | str,
) -> State:
    """Fit a model of each recording's class indices, where they are not `UNLABELLED`."""
    every, rng = np.concatenate(codes), np.random.default_rng(seed)
    counts = np.bincount(every[every != UNLABELLED], minlength=len(class_weights))
    # A rare class gets more than its share of the points.
    quotas = np.minimum(counts, np.ceil(_MOST_POINTS * np.sqrt(counts) / np.sqrt(counts).sum()))
    quotas = counts if counts.sum() <= _MOST_POINTS else quotas.astype(int)
    chosen = [_spread(np.flatnonzero(every == k), n, rng) for k, n in enumerate(quotas)]
    sample = Sample(cases, np.sort(np.concatenate(chosen)))
    y = every[sample.places]

    # The longest window sees a few segments, and the points between two predictions are under
    # a sixtieth of a short one.
    sizes = _sizes(cases, window, 4 * segment_length(codes, 0.5), ratio=4)
    stride = int(np.clip(segment_length(codes, 0.1) // 64, 1, _MOST_STRIDE))
    layout = fit_layout(cases.data, sizes, ahead=not causal)
    points = Points(
        sample.table(layout, n_threads),
        weights[sample.recording] * class_weights[y],
        counts[y] / quotas[y],
        sample.folds(groups, y),
    )
    with progress_bar(verbose, "Models", 4, "model") as bar:
        run = Run(seed, n_threads, bar.update)
        model = fit_for_classes(points, describe_rows(layout), y, len(counts), run)
    return {"layout": layout, "stride": stride, "model": model}


def outlying_points(cases: Cases, y: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Mark the targets that are far from all others, and that the readings do not explain."""
    known = np.flatnonzero(~np.isnan(y))
    is_ignored, is_far = np.zeros(len(y), bool), find_outliers(y[known])
    if is_far.any():
        usual = _spread(known[~is_far], _MOST_POINTS, np.random.default_rng(0))
        sample = Sample(cases, np.sort(np.r_[usual, known[is_far]]))
        layout = fit_layout(cases.data, 4 ** np.arange(3), ahead=False)
        table, is_marked = sample.table(layout, n_threads).T, np.isin(sample.places, known[is_far])
        is_ignored[known[is_far]] = ~stand_out(table, is_marked)
    return is_ignored


def fit_numbers(
    cases: Cases,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    *,
    causal: bool,
    window: int | str,
    seed: int,
    n_threads: int | None,
    verbose: bool | int | str,
) -> State:
    """Fit a model of the targets of all recordings, laid end to end, where they are not NaN."""
    known = np.flatnonzero(~np.isnan(y))
    sample = Sample(cases, _spread(known, _MOST_POINTS, np.random.default_rng(seed)))
    y = y[sample.places]
    mean, scale = float(y.mean()), float((y - y[0]).std())
    standardized = (y - mean) / (scale or 1)
    # Effects multiply on a target that is never negative and has a long upper tail.
    zero = -mean / scale if y.min() >= 0 and np.mean(standardized**3) > _SKEWED else None

    # A recording's age and first levels can be judged only against many others.
    from_start = len(np.unique(sample.recording)) >= N_FOLDS
    sizes = _sizes(cases, window, _LONGEST_WINDOW, ratio=2)
    layout = fit_layout(cases.data, sizes, ahead=not causal, from_start=from_start, with_lags=True)
    points = Points(
        sample.table(layout, n_threads),
        weights[sample.recording],
        np.ones(len(y)),
        sample.folds(groups, standardized),
    )
    with progress_bar(verbose, "Models", 6, "model") as bar:
        run = Run(seed, n_threads, bar.update)
        model, held_out = fit_for_numbers(points, describe_rows(layout), standardized, zero, run)
    errors = fit_errors(held_out, standardized - held_out, points.weights)
    target = {"mean": mean, "scale": scale, "limits": find_limits(y), "errors": errors._asdict()}
    return {"layout": layout, "stride": 1, "model": model, "target": target}


def as_targets(state: State, outputs: np.ndarray, levels: np.ndarray | None = None) -> np.ndarray:
    """Return a regressor's predictions in the user's unit or, with `levels`, their quantiles."""
    target, values = state["target"], outputs[0].astype(np.float64)
    low, high = target["limits"]
    if levels is not None:
        values = values + error_quantiles(Errors(**target["errors"]), values, levels)
    return np.minimum(np.maximum(target["mean"] + target["scale"] * values, low), high)


def map_outputs(
    state: State, cases: Cases, use: Callable[[int, slice, np.ndarray], None], n_threads: int | None
) -> None:
    """Call ``use(recording, points, outputs)`` for each stretch, from any thread and in any order.

    `outputs` is (n_outputs, n_points).
    """
    layout, stride = state["layout"], state["stride"]
    # A stretch is long beside the windows that lead up to it, unless its table would be too large.
    fitting = max(8 * LARGE_BLOCK // len(describe_rows(layout).size), 1) * stride
    span = min(max(2 * layout["sizes"][-1], fitting // 16), fitting)

    def run(job: tuple[int, int]) -> None:
        index, start = job
        stop = min(start + span, cases.lengths[index])
        use(index, slice(start, stop), outputs_between(state, cases[index], start, stop))

    map_blocks(run, list(_stretches(cases.lengths, span)), n_threads)


def outputs_between(state: State, recording: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return (n_outputs, stop - start). The model runs on one point in each `stride`."""
    layout, stride = state["layout"], state["stride"]
    points = np.arange(start - start % stride, stop, stride)
    if layout["ahead"]:  # each stands for the points on both sides of it
        points = np.minimum(points + stride // 2, recording.shape[1] - 1)
    outputs = score_table(state["model"], table_at(layout, recording, points))
    return outputs.repeat(stride, axis=1)[:, start % stride :][:, : stop - start]


def _stretches(lengths: np.ndarray, span: int) -> Iterator[tuple[int, int]]:
    return ((index, start) for index, n in enumerate(lengths) for start in range(0, n, span))


def _spread(places: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    return places[spread_sample(len(places), n, rng)]


def _sizes(cases: Cases, window: int | str, wanted: float, ratio: int) -> np.ndarray:
    """Return the sizes of the windows, each `ratio` times the one before."""
    if isinstance(window, str):
        # Within half a recording, and half a block of the folds.
        lengths = cases.lengths
        room = min(np.average(lengths, weights=lengths), lengths.sum() / _N_BLOCKS) / 2
        longest = 2 ** round(np.log2(max(min(wanted, room, _LONGEST_WINDOW), 1)))
    else:
        longest = 1 << (int(window) - 1).bit_length()
    return np.unique(np.maximum(longest // ratio ** np.arange(longest.bit_length() + 1), 1))
