"""A channel of a series that holds its timestamps.

A series' clock is four numbers: its first, second and last stamp, and how many it has had.
"""

from collections.abc import Callable

import numpy as np

from ..._numerics.blocks import SMALL_BLOCK
from ..._numerics.kernels import kernel
from ..time.numbers import MIN_STEPS_PER_GAP
from ..time.timestamps import Times
from .cases import Cases
from .packed import group_cases, pack

FIRST, SECOND, LAST, COUNT = range(4)


def origin_of(stamps: np.ndarray) -> int:
    """Return what to subtract from stamps that float64 could not hold; 0 for all others."""
    return int(stamps[0]) if stamps.dtype.kind in "iu" and stamps.itemsize == 8 else 0


def as_times(stamps: np.ndarray, origin: int) -> np.ndarray:
    """Return a float64 copy of `stamps`, less `origin`."""
    if origin and stamps.dtype.kind in "iu":
        return (stamps.astype(np.uint64) - np.uint64(origin % 2**64)).view(np.int64).astype(float)
    return stamps.astype(np.float64) - origin


def pack_timed(cases: Cases, group: slice, channel: int) -> tuple[np.ndarray, ...]:
    """Return what `pack` does, with the times set apart: (values, bounds, times)."""
    values, bounds = pack(cases, group)
    times = values[channel]
    data = cases.data[group]
    dtypes = {data.dtype} if isinstance(data, np.ndarray) else {case.dtype for case in data}
    if any(dtype.kind in "iu" for dtype in dtypes):
        times = np.concatenate([as_times(case[channel], origin_of(case[channel])) for case in data])
    return values[1:] if channel == 0 else np.delete(values, channel, axis=0), bounds, times


def read_clocks(cases: Cases, channel: int) -> np.ndarray:
    """Check every case's stamps, in bounded memory, and return the (n_cases, 4) clocks."""
    clocks = np.zeros((len(cases), 4))
    for group in group_cases(cases.lengths * cases.n_channels):
        first = group.start

        def name(index: int, first: int = first) -> str:
            return f"Case {first + index}"

        if cases.lengths[first] <= SMALL_BLOCK:
            values, bounds, times = pack_timed(cases, group, channel)
            extend_clocks(clocks[group], times, values, bounds, name)
            continue
        origin = origin_of(cases[first][channel])
        for start in range(0, cases.lengths[first], SMALL_BLOCK):
            part = cases[first][:, start : start + SMALL_BLOCK]
            values = np.delete(part, channel, axis=0).astype(np.float64, order="C")
            times, bounds = as_times(part[channel], origin), np.array([0, part.shape[1]])
            extend_clocks(clocks[group], times, values, bounds, name, start)
    for index in np.flatnonzero(
        _is_coarse(clocks, np.dtype(np.float32)) | _is_stuck(clocks)
    ).tolist():
        dtype = cases[index].dtype if cases.times is None else cases.times.dtype
        check_resolution(clocks[index], dtype, f"Case {index}", ended=True)
    return clocks


def extend_clocks(
    clocks: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    name: Callable[[int], str],
    offset: int = 0,
) -> None:
    """Add to `clocks` the next times of cases laid end to end; raise if they are out of order."""
    index, point = _extend(clocks, times, values, bounds)
    if index < 0:
        return
    stamp, where = times[bounds[index] + point], f"at time point {offset + point}"
    if np.isnan(stamp):
        raise ValueError(f"{name(index)} has values with no timestamp (NaN) {where}.")
    if np.isinf(stamp):
        raise ValueError(f"{name(index)} contains infinity in its time channel, {where}.")
    raise ValueError(
        f"{name(index)} has timestamps that run backwards {where}, by "
        f"{clocks[index, LAST] - stamp:g}. Sort it by time, or check time_channel."
    )


def kind_of(times: Times | None) -> str:
    """Return what a time channel holds: "datetime", "duration" or "number"."""
    return "number" if times is None else times.kind


def check_kind(times: Times | None, fitted_kind: str, name: str) -> None:
    """Refuse plain numbers after a fit on datetimes or durations, and the other way round."""
    kind = kind_of(times)
    if (kind == "number") != (fitted_kind == "number") and not (times and times.missing.all()):
        raise ValueError(
            f"{name} has {kind}s in its time channel, but fit had {fitted_kind}s, and the unit of "
            "plain numbers is unknown. Use the same kind in both."
        )


def check_resolution(clock: np.ndarray, dtype: np.dtype, name: str, *, ended: bool) -> None:
    """Refuse stamps that rounding to their type has moved by much of a gap."""
    stuck = ended and _is_stuck(clock)
    if stuck or (dtype.kind == "f" and _is_coarse(clock, dtype)):
        fault = "are all equal" if stuck else f"are {mean_gaps(clock):g} apart on average"
        raise ValueError(
            f"{name} has timestamps near {clock[LAST]:g} that {fault}. If {dtype} is too coarse "
            "for their gaps, keep them in float64 or int64, or count them from the first."
        )


def mean_gaps(clocks: np.ndarray) -> np.ndarray:
    """Return the mean time between stamps; 0 where there is but one."""
    return (clocks[..., LAST] - clocks[..., FIRST]) / np.maximum(clocks[..., COUNT] - 1, 1)


def start_times(clocks: np.ndarray, lone_gap: float) -> np.ndarray:
    """Return when each series began: its first sample is as long as its second, or `lone_gap`."""
    first = clocks[..., FIRST]
    return first - np.where(clocks[..., COUNT] > 1, clocks[..., SECOND] - first, lone_gap)


def _is_stuck(clocks: np.ndarray) -> np.ndarray:
    return (clocks[..., COUNT] > 1) & (clocks[..., LAST] == clocks[..., FIRST])


def _is_coarse(clocks: np.ndarray, dtype: np.dtype) -> np.ndarray:
    stamps, gaps = clocks[..., :COUNT], mean_gaps(clocks)
    tick = np.ldexp(float(np.finfo(dtype).eps), np.frexp(np.abs(stamps).max(axis=-1))[1] - 1)
    # Whole numbers, in a type that could have held fractions, were not rounded.
    whole = (tick < 1) & (gaps >= 1) & (stamps % 1 == 0).all(axis=-1)
    return (gaps > 0) & (gaps < MIN_STEPS_PER_GAP * tick) & ~whole


@kernel
def _extend(
    clocks: np.ndarray, times: np.ndarray, values: np.ndarray, bounds: np.ndarray
) -> tuple[int, int]:
    for case in range(len(clocks)):
        count = clocks[case, COUNT]
        last = clocks[case, LAST] if count else -np.inf
        stamps, n_in_order = times[bounds[case] : bounds[case + 1]], 0
        for k in range(len(stamps) - 1):
            n_in_order += stamps[k] <= stamps[k + 1]
        skips = len(stamps) > 3 and n_in_order == len(stamps) - 1 and stamps[-1] < np.inf
        for point, stamp in enumerate(stamps):
            if skips and point == 2:  # the rest is known to be in order
                last, count = stamps[-1], count + len(stamps) - 2
                break
            if stamp >= last and abs(stamp) < np.inf:
                if count < 2:
                    clocks[case, int(count)] = clocks[case, SECOND] = stamp
                last, count = stamp, count + 1
                continue
            for channel in range(len(values)):
                if not (np.isnan(stamp) and np.isnan(values[channel, bounds[case] + point])):
                    clocks[case, LAST] = last
                    return case, point
        if count:
            clocks[case, LAST], clocks[case, COUNT] = last, count
    return -1, -1
