"""From cases in the user's units to the bounded numbers that the network reads.

Units, limits and gaps are the quick model's. In shapes, n is cases, c is channels and t is time
points.
"""

from typing import Any, NamedTuple, TypedDict

import numpy as np

from ..._inputs.series.cases import Series
from ..._inputs.series.packed import pack_series
from ..._numerics.cleaning.gaps import interpolate_gaps
from ..._numerics.cleaning.readings import (
    Ranges,
    Units,
    bound_cases,
    fit_ranges,
    fit_units,
    levels_and_sizes,
    quantile,
    to_common_unit,
    trimmed_range,
)
from ...transformers._filter_features import sample_cases

_SOFT_CLIP = 2.0  # values are nearly unchanged within this many deviations, then logarithmic
_HARD_CLIP = 50.0  # in deviations; only a code such as -9999 lies further out
_OUTER_CASES = 0.05  # the share of cases, at each end, left out of the data set's scales
_MIN_READINGS = 20  # from fewer, a deviation is off by more than a sixth
# Levels and log sizes that differ by less than this are rounding, as in data that came
# standardized. Dividing by their spread would make a feature of that.
LEAST_SPREAD = 0.05
# Where cases share one curve that has more of the variance than this, as spectra do, the
# network also reads each case's difference from it.
_SHARED_VARIANCE = 0.9
_MIN_CASES_FOR_CURVE = 8  # the mean of fewer would be close to a training case


class Scaling(TypedDict):
    """All that `scale_cases` needs, as it is saved."""

    units: dict[str, Any]  # those of `Units`, with a typical deviation as the scale
    ranges: dict[str, np.ndarray] | None  # if given, each case is centered and sized by itself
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
    sample = [cases[i] for i in sample_cases(len(cases), len(cases[0]) * lengths.mean(), 0)]
    values, bounds = pack_series(sample)
    units = fit_units(values, bounds)
    to_common_unit(values, bounds, units)
    level, size = levels_and_sizes(values, bounds)
    center = quantile(level, 0.5)
    scale = np.hypot(_robust_rms(level - center), _robust_rms(size))
    if by_case:  # channels are weighed against each other by how much they move within a case
        usual_size = quantile(np.where(size > 0, size, np.nan), 0.5)
        scale = np.where(usual_size > 0, usual_size, scale)
    scale[scale == 0] = 1.0
    level, size = (level - center) / scale, size / scale
    units = Units(units.center + center * units.scale, units.scale * scale, units.margin / scale)
    scaling = Scaling(
        units=units._asdict(),
        ranges=fit_ranges(level, size)._asdict() if by_case else None,
        bound=np.full(len(scale), _HARD_CLIP),
        soft_clip=_SOFT_CLIP,
        gap_channels=np.flatnonzero(np.any([np.isnan(case).any(axis=1) for case in cases], axis=0)),
        curve=None,
        curve_scale=None,
        statistics=_measure_statistics(_statistics(level, size)) if by_case else None,
        lengths=np.array([lengths.min(), lengths.max()]),
    )
    if whole_cases and lengths.min() == lengths.max() and len(cases) >= _MIN_CASES_FOR_CURVE:
        scaling["curve"], scaling["curve_scale"] = _measure_curve(
            scale_cases(sample, scaling, "f8")
        )
    return scaling


def scale_cases(cases: Series, scaling: Scaling, dtype: str = "f4") -> Scaled:
    """Return cases of shape (c, t_i) as one padded batch. No case's result depends on another."""
    values, bounds = pack_series(cases)
    lengths, bound = np.diff(bounds), scaling["bound"][:, None]
    to_common_unit(values, bounds, Units(**scaling["units"]))
    statistics = np.empty((len(lengths), 0))
    if scaling["ranges"] and (known := scaling["statistics"]):
        statistics = _standardise(values, bounds, Ranges(**scaling["ranges"]))
        statistics = _compress(statistics, known["knee"]).clip(known["low"], known["high"])
        statistics = np.nan_to_num((statistics - known["centre"]) / known["spread"])
        statistics = _soften(statistics, scaling["soft_clip"])
    values = _soften(values.clip(-bound, bound), scaling["soft_clip"])
    gaps = _time_in_gaps(values[scaling["gap_channels"]], bounds)
    interpolate_gaps(values, bounds)
    x = _pad(values, lengths)
    if scaling["curve"] is not None and scaling["curve_scale"] is not None:
        # For a longer case, the curve is extended with its last value.
        curve = scaling["curve"].take(np.arange(lengths.max()), axis=1, mode="clip")
        difference = (x - curve.T) / scaling["curve_scale"]
        x = np.concatenate([x, _soften(difference, scaling["soft_clip"])], axis=2)
    parts = x, _pad(gaps, lengths), statistics, _duration(lengths, scaling["lengths"])
    return Scaled(*(part.astype(dtype) for part in parts))


def _pad(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return cases that lie end to end as (n, t, c), with zeros after each."""
    x = np.zeros((len(lengths), lengths.max(), len(values)))
    x[np.arange(x.shape[1]) < lengths[:, None]] = values.T
    return x


def _standardise(values: np.ndarray, bounds: np.ndarray, ranges: Ranges) -> np.ndarray:
    """Give each case level 0 and size 1, in place, and return the statistics taken out."""
    level, size = moments = levels_and_sizes(values, bounds)
    bounded_size = size * np.exp(bound_cases(values, bounds, moments, ranges)[1])
    # One size for all channels keeps the shape of a path, and a quiet channel quiet.
    shared = np.sqrt(np.nansum(bounded_size**2, axis=1) / np.maximum((size > 0).sum(axis=1), 1))
    values -= level.clip(*ranges.level).T.repeat(np.diff(bounds), axis=1)
    values /= np.where(shared > 0, shared, 1).repeat(np.diff(bounds))
    return _statistics(level, size)


def _statistics(level: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return (n, 2c). A constant channel's size is left unknown, for want of a logarithm."""
    return np.hstack([level, np.log(np.where(size > 0, size, np.nan))])


def _soften(x: np.ndarray, width: float) -> np.ndarray:
    return x if np.isinf(width) else width * np.arcsinh(x / width)


def _compress(statistics: np.ndarray, knee: np.ndarray) -> np.ndarray:
    """Take logarithms beyond the knee, so that levels of any order of size can be told apart."""
    return knee * np.arcsinh(statistics / knee)


def _time_in_gaps(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return a logarithm of the time since the last reading, or since before the case's start."""
    time, before_start = np.arange(bounds[-1]), (bounds[:-1] - 1).repeat(np.diff(bounds))
    last_read = np.maximum.accumulate(np.where(np.isnan(values), before_start, time), axis=1)
    return np.log1p(time - last_read) / 2


def _duration(lengths: np.ndarray, training_range: np.ndarray) -> np.ndarray:
    """Return log lengths, scaled so that the training range spans -2 to 2 or less."""
    shortest, longest = np.log(training_range)
    centred = np.log(lengths).clip(shortest, longest) - (shortest + longest) / 2
    return 4 * centred / max(longest - shortest, 0.2)


def _robust_rms(values: np.ndarray) -> np.ndarray:
    """Return each column's root mean square, with the largest few values capped."""
    _, cap = trimmed_range(abs(values), _OUTER_CASES)
    capped = np.minimum(abs(values), np.where(cap > 0, cap, np.inf))  # a rare flag is no outlier
    count = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return np.sqrt(np.nansum(capped**2, axis=0) / count)


def _measure_statistics(statistics: np.ndarray) -> dict[str, np.ndarray]:
    # Both kinds are measured from a typical case. The knee is two deviations of a Gaussian, and
    # at least that case's size.
    knee = np.maximum(3 * quantile(abs(statistics), 0.5), 1.0)
    statistics = _compress(statistics, knee)
    centre = quantile(statistics, 0.5)
    spread = np.maximum(_robust_rms(statistics - centre), LEAST_SPREAD)
    low, high = trimmed_range(statistics, _OUTER_CASES)
    # The limits leave room for a rare class or an extreme target, and clip values far outside
    # training.
    room = np.maximum(high - low, spread)
    return {
        "knee": knee,
        "centre": centre,
        "spread": spread,
        "low": low - room,
        "high": high + room,
    }


def _measure_curve(scaled: Scaled) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the mean of equally long cases and their spread about it, if that is small."""
    curve, left_over = scaled.values.mean(axis=0).T, scaled.values.var(axis=0).mean(axis=0)
    if left_over.sum() >= (1 - _SHARED_VARIANCE) * (left_over + curve.var(axis=1)).sum():
        return None, None
    return curve.copy(), np.sqrt(left_over).clip(1e-4)  # less is the rounding of float32 input
