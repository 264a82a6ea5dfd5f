"""The online form of HiPPOFeaturizer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import check_output_size
from .._inputs import time_channel as clocks
from .._inputs.chunks import read_chunk
from .._inputs.series import _is_frame, as_array
from .._numerics.hippo.measures import Settings
from .._numerics.hippo.memory import Past, advance, empty_past
from .._saved import Versioned
from ._hippo_batch import diverged

if TYPE_CHECKING:
    from .hippo import HiPPOFeaturizer


class HiPPOStream(Versioned):
    """The memory of one series that arrives in chunks. Made by :meth:`HiPPOFeaturizer.stream`.

    It holds a state a channel, or for an exact ``legt``, ``chebt`` or ``fout`` memory the samples
    in the window. It can be pickled at any point.

    Parameters
    ----------
    featurizer : HiPPOFeaturizer
        A fitted transformer. Later changes to it do not reach the stream.

    Attributes
    ----------
    n_samples_seen_ : int
        Time points taken in so far.
    """

    def __init__(self, featurizer: HiPPOFeaturizer) -> None:
        self._settings: tuple = tuple(featurizer._settings())
        self._stride = int(featurizer.stride) if featurizer.output == "sequence" else None
        self._time_channel, self._step = featurizer._time_channel(), featurizer.step_
        self._n_channels = featurizer.n_channels_in_
        self._pasts: list[tuple] = [tuple(empty_past(featurizer.order))] * featurizer._n_signals()
        self._dtype = "float32"
        self._clock, self._origin = np.zeros(4), 0
        # The first stamped sample is as long as the second, so it has to wait for it.
        self._waiting = np.empty((len(self._pasts) + 1, 0))
        self.n_samples_seen_ = 0

    def update(self, chunk: Any) -> np.ndarray:
        """Take in the next samples. A chunk that is refused leaves the stream as it was.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            The samples, of which there may be none. NaN is a missing sample.

        Returns
        -------
        Z : ndarray of shape (n_features,) or (n_features, n_new_frames)
            The features of the series so far or, with ``output="sequence"``, the frames that this
            chunk completes. They are float32 while all samples have been.
        """
        samples = read_chunk(chunk, self._n_channels, allow_nan=True)
        n_new = samples.shape[1]
        n_seen = self.n_samples_seen_ + n_new
        dtype = "float64" if n_new and samples.dtype == np.float64 else self._dtype
        if self._time_channel is None:
            times = np.arange(self.n_samples_seen_ + 1.0, n_seen + 1.0)
            result, self._pasts = self._advance(times, samples, n_seen, dtype)
        else:
            clock, origin, points = self._read_times(chunk, samples, self._time_channel)
            times = points[0] - clocks.start_times(clock, self._step)
            waits = clock[clocks.COUNT] < 2
            n_ready = 0 if waits and self._stride else len(times)
            result, pasts = self._advance(times[:n_ready], points[1:, :n_ready], n_seen, dtype)
            self._clock, self._origin = clock, origin
            self._pasts, self._waiting = (
                (self._pasts, points) if waits else (pasts, points[:, :0].copy())
            )
        self.n_samples_seen_, self._dtype = n_seen, dtype
        return result

    def _read_times(
        self, chunk: Any, samples: np.ndarray, channel: int
    ) -> tuple[np.ndarray, int, np.ndarray]:
        """Return the new clock and origin, and the samples not yet used, with their times first."""
        if samples.size == 0:
            return self._clock, self._origin, self._waiting
        given = np.atleast_2d(as_array(chunk))  # `samples` has int64 stamps rounded
        stamps = (given.T if _is_frame(chunk) else given)[channel]
        origin = self._origin if self._clock[clocks.COUNT] else clocks.origin_of(stamps)
        times, clock = clocks.as_times(stamps, origin), self._clock.copy()
        values = np.delete(samples, channel, axis=0).astype(np.float64, order="C")
        clocks.extend_clocks(
            clock[None], times, values, np.array([0, len(times)]), lambda _: "The chunk"
        )
        clocks.check_resolution(clock, stamps.dtype, "The stream", ended=False)
        return clock, origin, np.hstack([self._waiting, np.vstack([times, values])])

    def _advance(
        self, times: np.ndarray, values: np.ndarray, n_seen: int, dtype: str
    ) -> tuple[np.ndarray, list[tuple]]:
        settings, stride, n = Settings(*self._settings), self._stride, len(times)
        counts = (
            np.arange(stride - (n_seen - n) % stride, n + 1, stride) if stride else np.array([n])
        )
        shape = len(values), settings.order, len(counts)
        check_output_size(len(values) * settings.order * len(counts) * 8, "Pass shorter chunks.")
        result, pasts, regular = np.empty(shape, dtype), [], self._time_channel is None
        for out, past, row in zip(result, self._pasts, values, strict=True):
            try:
                out[:], past = advance(settings, Past(*past), times, row, counts, regular=regular)
            except FloatingPointError:
                raise diverged("The chunk") from None
            pasts.append(tuple(past))
        frames = result.reshape(len(values) * settings.order, len(counts))
        return frames if stride else frames[:, 0], pasts
