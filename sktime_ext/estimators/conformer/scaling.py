"""From cases in the user's units to the bounded numbers that the network reads.

Every scale is robust, so that no wild case or reading decides it. In shapes, n is cases, c is
channels and t is time points. NaN marks both gaps and padding.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from ..._training.batches import budget_batches

Series = np.ndarray | list[np.ndarray]  # cases of shape (c, t_i)

_BLOCK_VALUES = 2**18  # cases are surveyed in blocks that stay in the cache
_SOFT_CLIP = 2.0  # values are nearly unchanged within this many deviations, then logarithmic
# A case's range leaves out this share of its readings at each end. A reading is wild if it lies
# this many ranges from the middle, which is 16 deviations of Gaussian noise.
_WILD_READINGS = {"share": 0.01, "distance": 3.5}
_WILD_CASES = 0.05  # the share of cases, at each end, left out of the data set's scales
_MIN_READINGS = 20  # from fewer, a deviation is off by more than a sixth
_MOST_BOUND = 50.0  # in deviations; only a sentinel lies further out
# Levels and log sizes that differ by less than this are rounding, as in data that came
# standardised. Dividing by their spread would make a feature of that.
_LEAST_SPREAD = 0.05
_LEAST_KNEE = 1.0  # a level within a typical case's size of the usual one is never compressed
# Where cases share one curve that has more of the variance than this, as spectra do, the
# network also reads each case's difference from it.
_SHARED_VARIANCE = 0.9
_MIN_CASES_FOR_CURVE = 8  # the mean of fewer would be close to a training case


class Scaling(TypedDict):
    """All that `scale_cases` needs, as it is saved."""

    mean: np.ndarray  # (c,)
    scale: np.ndarray  # (c,)
    by_case: bool  # whether each case is then centred and sized by itself
    wild_readings: dict[str, float]
    bound: np.ndarray  # (c,); scaled values are clipped to it
    soft_clip: float  # infinite for none
    gap_channels: np.ndarray  # those that had gaps in training
    curve: np.ndarray | None  # (c, t); what all cases share
    curve_scale: np.ndarray | None  # (c,); the size of the differences from it
    statistics: dict[str, np.ndarray] | None  # their knee, centre, spread, low and high
    lengths: np.ndarray  # the shortest and longest training case


class Scaled(NamedTuple):
    """A batch as the network reads it, in float32 or float64."""

    values: np.ndarray  # (n, t, c); then c differences from the shared curve, if there is one
    gaps: np.ndarray  # (n, t, n_gap_channels); 0 at a reading, and growing with the time since
    statistics: np.ndarray  # (n, 2c): each channel's level and size, or (n, 0)
    duration: np.ndarray  # (n,)


def auto_normalize(cases: Series) -> str:
    """Return "case", unless a typical channel has too few readings to have a level and a size."""
    some = cases[:: -(-len(cases) // 1000)]
    readings = np.concatenate([np.isfinite(case).sum(axis=1) for case in some])
    varying = readings[readings > 1]  # static attributes do not count
    return "case" if len(varying) and np.median(varying) >= _MIN_READINGS else "global"


def measure_scaling(cases: Series, by_case: bool, whole_cases: bool) -> Scaling:
    """Learn the scaling from training cases. Windows of a recording are not `whole_cases`."""
    lengths = np.array([case.shape[1] for case in cases])
    summaries = [_summarise(x, n) for x, n in _blocks(cases, lengths)]
    level, size, has_gap = (np.concatenate(part) for part in zip(*summaries, strict=True))
    mean = _quantile(level, 0.5)
    scale = np.hypot(_robust_rms(level - mean), _robust_rms(size))
    if by_case:  # channels are weighed against each other by how much they move within a case
        usual_size = _quantile(np.where(size > 0, size, np.nan), 0.5)
        scale = np.where(usual_size > 0, usual_size, scale)
    scaling = Scaling(
        mean=mean,
        scale=np.where(scale > 0, scale, 1.0),
        by_case=by_case,
        wild_readings=dict(_WILD_READINGS),
        bound=np.full(len(mean), _MOST_BOUND),
        soft_clip=_SOFT_CLIP,
        gap_channels=np.flatnonzero(has_gap.any(axis=0)),
        curve=None,
        curve_scale=None,
        statistics=None,
        lengths=np.array([lengths.min(), lengths.max()]),
    )
    if by_case:
        statistics = _statistics((level - mean) / scaling["scale"], size / scaling["scale"])
        scaling["statistics"] = _measure_statistics(statistics)
    if whole_cases:
        scaling["bound"] = _measure_bound(cases, lengths, scaling)
    if whole_cases and lengths.min() == lengths.max() and len(cases) >= _MIN_CASES_FOR_CURVE:
        scaling["curve"], scaling["curve_scale"] = _measure_curve(cases, lengths, scaling)
    return scaling


def scale_cases(cases: Series, scaling: Scaling, dtype: str = "f4") -> Scaled:
    """Return cases of shape (c, t_i) as one padded batch. No case's result depends on another."""
    lengths = np.array([case.shape[1] for case in cases])
    x, statistics = _standardise(_pad(cases, lengths), scaling)
    x, gaps = _fill_gaps(_clip(x, scaling), lengths, scaling["gap_channels"])
    if scaling["curve"] is not None and scaling["curve_scale"] is not None:
        difference = (x - _curve_at(scaling["curve"], lengths)) / scaling["curve_scale"][:, None]
        x = np.concatenate([x, _soften(difference, scaling["soft_clip"])], axis=1)
    if (known := scaling["statistics"]) is not None:
        statistics = _compress(statistics, known["knee"]).clip(known["low"], known["high"])
        statistics = np.nan_to_num((statistics - known["centre"]) / known["spread"])
        statistics = _soften(statistics, scaling["soft_clip"])
    values, gaps = (np.ascontiguousarray(part.swapaxes(1, 2), dtype) for part in (x, gaps))
    duration = _duration(lengths, scaling["lengths"])
    return Scaled(values, gaps, statistics.astype(dtype), duration.astype(dtype))


def _pad(cases: Series, lengths: np.ndarray) -> np.ndarray:
    """Return (n, c, t) in float64, so that a large offset costs the signal no digits."""
    x = np.empty((len(cases), len(cases[0]), lengths.max()))
    for row, case, n in zip(x, cases, lengths, strict=True):
        row[:, :n], row[:, n:] = case, np.nan
    return x


def _blocks(cases: Series, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    for group in budget_batches(lengths * len(cases[0]), _BLOCK_VALUES):
        yield _pad([cases[i] for i in group], lengths[group]), lengths[group]


def _summarise(x: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    has_gap = np.isnan(x).sum(axis=2) > (x.shape[2] - lengths)[:, None]
    return *_level_and_size(x, _WILD_READINGS), has_gap


def _level_and_size(x: np.ndarray, wild: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return means and deviations (n, c), which are NaN for a channel that has no reading.

    A wild reading counts as the edge of the others' range. All others count as they are, so that
    cases that came standardised have equal statistics, from which nothing can be memorised.
    """
    ranked = np.sort(x, axis=2)  # NaN goes last
    count = (~np.isnan(x)).sum(axis=2, keepdims=True)
    n_wild = np.where(count >= 8, np.ceil(wild["share"] * count), 0).astype(int)
    low, high = (np.take_along_axis(ranked, at, 2) for at in (n_wild, count - 1 - n_wild))
    above, span = ranked - low, high - low  # from a reading, so that constants stay exact
    # Where all other readings are equal, the few extreme ones are the signal.
    is_wild = (abs(above - span / 2) > wild["distance"] * span) & (span > 0)
    above = np.where(is_wild, above.clip(0, span), above)
    read, count = np.arange(x.shape[2]) < count, np.maximum(count, 1)
    mean = above.sum(axis=2, keepdims=True, where=read) / count
    variance = np.square(above - mean).sum(axis=2, keepdims=True, where=read) / count
    return (low + mean)[..., 0], np.where(np.isnan(low), np.nan, np.sqrt(variance))[..., 0]


def _standardise(x: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Return `x` with unit size, and the statistics that were taken out of each case."""
    x = (x - scaling["mean"][:, None]) / scaling["scale"][:, None]
    if not scaling["by_case"]:
        return x, np.empty((len(x), 0))
    level, size = _level_and_size(x, scaling["wild_readings"])
    # One size for all channels keeps the shape of a path, and a quiet channel quiet.
    shared = np.sqrt(np.nansum(size**2, axis=1) / np.maximum((size > 0).sum(axis=1), 1))
    shared = np.where(shared > 0, shared, 1)
    return (x - level[..., None]) / shared[:, None, None], _statistics(level, size)


def _statistics(level: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return (n, 2c). A constant channel's size is left unknown, for want of a logarithm."""
    return np.hstack([level, np.log(np.where(size > 0, size, np.nan))])


def _clip(x: np.ndarray, scaling: Scaling) -> np.ndarray:
    bound = scaling["bound"][:, None]
    return _soften(x.clip(-bound, bound), scaling["soft_clip"])


def _soften(x: np.ndarray, width: float) -> np.ndarray:
    return x if np.isinf(width) else width * np.arcsinh(x / width)


def _compress(statistics: np.ndarray, knee: np.ndarray) -> np.ndarray:
    """Take logarithms beyond the knee, so that levels of any order of size can be told apart."""
    return knee * np.arcsinh(statistics / knee)


def _fill_gaps(
    x: np.ndarray, lengths: np.ndarray, gap_channels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate across gaps, zero the padding, and say how long each gap has lasted."""
    time = np.arange(x.shape[2])
    x = np.where(time < lengths[:, None, None], x, 0)
    missing = np.isnan(x)
    if not missing.any():
        return x, np.zeros((len(x), len(gap_channels), len(time)))
    read = ~missing & (time < lengths[:, None, None])
    before = np.maximum.accumulate(np.where(read, time, -1), axis=2)
    after = np.minimum.accumulate(np.where(read, time, len(time))[..., ::-1], axis=2)[..., ::-1]
    # Beyond the first and last reading the line is flat, so one reading is a static attribute.
    left = np.where(before < 0, after, before).clip(max=len(time) - 1)
    right = np.where(after == len(time), left, after)
    start, end = np.take_along_axis(x, left, 2), np.take_along_axis(x, right, 2)
    line = start + (end - start) * (time - left) / np.maximum(right - left, 1)
    filled = np.where(missing, np.where(read.any(axis=2, keepdims=True), line, 0), x)
    waited = np.where(missing, time - before, 0)[:, gap_channels]
    return filled, np.log1p(waited) / 2


def _curve_at(curve: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the shared curve for a batch. It ends flat, under a case that is longer."""
    return curve[:, np.arange(lengths.max()).clip(max=curve.shape[1] - 1)]


def _duration(lengths: np.ndarray, training_range: np.ndarray) -> np.ndarray:
    """Return log lengths, scaled so that the training range spans -2 to 2 or less."""
    shortest, longest = np.log(training_range)
    centred = np.log(lengths).clip(shortest, longest) - (shortest + longest) / 2
    return 4 * centred / max(longest - shortest, 0.2)


def _quantile(values: np.ndarray, q: float) -> np.ndarray:
    """Return each column's quantile without its NaN, or 0 where it has nothing else."""
    ranked, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    place = np.rint(q * np.maximum(count - 1, 0)).astype(int)
    if q != 0.5:  # of few cases, the most extreme one is left out all the same
        place = np.where(count >= 8, place.clip(1, np.maximum(count - 2, 1)), place)
    return np.nan_to_num(np.take_along_axis(ranked, place[None], 0)[0])


def _robust_rms(values: np.ndarray) -> np.ndarray:
    """Return each column's root mean square, with the largest few values capped."""
    cap = _quantile(abs(values), 1 - _WILD_CASES)
    capped = np.minimum(abs(values), np.where(cap > 0, cap, np.inf))  # a rare flag is no outlier
    count = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return np.sqrt(np.nansum(capped**2, axis=0) / count)


def _measure_statistics(statistics: np.ndarray) -> dict[str, np.ndarray]:
    # Both kinds are measured from a typical case. The knee is two deviations of a Gaussian.
    knee = np.maximum(3 * _quantile(abs(statistics), 0.5), _LEAST_KNEE)
    statistics = _compress(statistics, knee)
    centre = _quantile(statistics, 0.5)
    spread = np.maximum(_robust_rms(statistics - centre), _LEAST_SPREAD)
    low, high = _quantile(statistics, _WILD_CASES), _quantile(statistics, 1 - _WILD_CASES)
    # Room for a rare class or an extreme target, but none for values the network never saw.
    room = np.maximum(high - low, spread)
    return {
        "knee": knee,
        "centre": centre,
        "spread": spread,
        "low": low - room,
        "high": high + room,
    }


def _measure_bound(cases: Series, lengths: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return twice the peak that nearly all cases stay under."""
    scaled = (_standardise(x, scaling)[0] for x, _ in _blocks(cases, lengths))
    peaks = np.concatenate([np.fmax.reduce(abs(x), axis=2) for x in scaled])
    usual = _quantile(peaks, 1 - _WILD_CASES)
    return np.where(usual > 0, (2 * usual).clip(2, _MOST_BOUND), _MOST_BOUND)


def _measure_curve(
    cases: Series, lengths: np.ndarray, scaling: Scaling
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the mean of equally long cases and their spread about it, if that is small."""
    total, squares = np.zeros((2, len(cases[0]), lengths[0]))
    for x, n in _blocks(cases, lengths):
        x, _ = _fill_gaps(_clip(_standardise(x, scaling)[0], scaling), n, np.arange(0))
        total, squares = total + x.sum(axis=0), squares + np.square(x).sum(axis=0)
    curve = total / len(cases)
    left_over = (squares / len(cases) - curve**2).mean(axis=1).clip(0)
    if left_over.sum() >= (1 - _SHARED_VARIANCE) * (left_over + curve.var(axis=1)).sum():
        return None, None
    return curve, np.sqrt(left_over).clip(1e-4)  # below that lies the rounding of float32 input
