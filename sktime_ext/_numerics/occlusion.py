"""Stretches of a series, what hides them, and the map that their effects add up to."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

# A case is cut into this many windows, once for each. A model may make up for a short gap in a
# pattern, which only wide windows then show; narrow ones say where it lies.
_WINDOWS_PER_CASE = (8, 16, 32)


class Window(NamedTuple):
    """The time points `start` to `stop` of one channel."""

    channel: int
    start: int
    stop: int


class Background(NamedTuple):
    """What a channel looks like where nothing happens."""

    levels: np.ndarray  # (n_channels,)
    noise: np.ndarray  # (n_channels,) standard deviations


def list_windows(case: np.ndarray, channels: list[int], width: int | None) -> list[Window]:
    """Return half-overlapping windows that cover `channels`, without those that are all NaN."""
    length = case.shape[1]
    widths = {width} if width else {-(-length // count) for count in _WINDOWS_PER_CASE}
    spans = set()
    for size in widths:
        size = min(size, length)
        starts = [*range(0, length - size, -(-size // 2)), length - size]
        spans |= {(start, start + size) for start in starts}
    present = ~np.isnan(case)
    return [
        Window(channel, start, stop)
        for channel in channels
        for start, stop in sorted(spans)
        if present[channel, start:stop].any()
    ]


def background(case: np.ndarray) -> Background:
    """Return each channel's median and the strength of its white noise.

    Without the noise a hidden stretch would be silence, which stands out in a spectrum in decibels.
    """
    levels, noise = np.zeros((2, len(case)))
    for index, channel in enumerate(case):
        values = channel[~np.isnan(channel)].astype(np.float64)
        if len(values) > 0:
            levels[index] = np.median(values)
        if len(values) > 2:
            # Second differences remove a smooth signal, and multiply white noise's variance by 6.
            noise[index] = np.median(np.abs(np.diff(values, 2))) / (ndtri(0.75) * np.sqrt(6))
    return Background(levels, noise)


def hide(
    case: np.ndarray, filler: Background, windows: list[Window], dtype: np.dtype
) -> np.ndarray:
    """Return one copy of `case` per window, with `filler` in it. Missing values stay missing."""
    copies = np.empty((len(windows), *case.shape), dtype)
    copies[:] = case
    # Each window has noise of its own, so that its chance effects average out where they overlap.
    rng = np.random.default_rng(windows[0])
    for copy, (channel, start, stop) in zip(copies, windows, strict=True):
        stretch = copy[channel, start:stop]
        values = rng.normal(filler.levels[channel], filler.noise[channel], len(stretch))
        np.copyto(stretch, values, where=~np.isnan(stretch))
    return copies


def effect_map(case: np.ndarray, windows: list[Window], effects: np.ndarray) -> np.ndarray:
    """Return at each point a weighted mean of the effects of the windows that cover it."""
    totals, weights = np.zeros(case.shape), np.zeros(case.shape)
    for (channel, start, stop), effect in zip(windows, effects, strict=True):
        taper = np.hanning(stop - start + 2)[1:-1]  # makes a peak, where equal weights make steps
        totals[channel, start:stop] += taper * effect
        weights[channel, start:stop] += taper
    return np.divide(
        totals, weights, out=np.zeros(case.shape), where=~np.isnan(case) & (weights > 0)
    )
