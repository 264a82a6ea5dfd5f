"""The online form of HiPPOFeaturizer."""

from typing import Any

import numpy as np

from .._base import check_output_size
from .._inputs.series import time_channel as clocks
from .._inputs.series.channels import Case, Names, time_origin
from .._inputs.series.chunks import finite_samples, read_chunk
from .._inputs.series.plausibility import warn_if_rescaled
from .._numerics.hippo.measures import Settings
from .._numerics.hippo.memory import Past, advance, empty_past
from .._saved import Stream
from ._hippo_batch import diverged


class HiPPOStream(Stream):
    """The memory of one series that arrives in chunks. Made by :meth:`HiPPOFeaturizer.stream`.

    It holds one state per channel, or for an exact ``legt``, ``chebt`` or ``fout`` memory the
    samples in the window. It can be pickled at any point. Later changes to the featurizer do not
    reach it.

    Attributes
    ----------
    n_samples_seen_ : int
        Time points taken in so far.
    """

    def __init__(
        self,
        settings: Settings,
        n_channels: int,
        names: Names,
        levels: dict[str, Any] | None,
        *,
        stride: int | None,
        time_channel: int | None,
        time_kind: str,
        step: float,
    ) -> None:
        self._settings, self._stride = settings._asdict(), stride  # no stride: final states only
        self._n_channels, self._names, self._levels = n_channels, names, levels
        self._time_channel, self._time_kind, self._step = time_channel, time_kind, step
        n_signals = n_channels - (time_channel is not None)
        self._pasts = [empty_past(settings.order)._asdict()] * n_signals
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
            The samples, of which there may be none. NaN is a missing sample. A DataFrame has a
            row per time point.

        Returns
        -------
        Z : ndarray of shape (n_features,) or (n_features, n_new_frames)
            The features of the series so far or, with ``output="sequence"``, the frames that this
            chunk completes. They are float32 while all samples have been.
        """
        case = read_chunk(chunk, self._n_channels, self._names, self._time_channel)
        samples = finite_samples(case.values, allow_nan=True)
        warn_if_rescaled([case.values], self._time_channel, self._levels, "The chunk")
        n_new = samples.shape[1]
        n_seen = self.n_samples_seen_ + n_new
        dtype = "float64" if n_new and samples.dtype == np.float64 else self._dtype
        if self._time_channel is None:
            times = np.arange(self.n_samples_seen_ + 1.0, n_seen + 1.0)
            result, self._pasts = self._advance(times, samples, n_seen, dtype)
        else:
            clock, origin, points = self._read_times(case, samples, self._time_channel)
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
        self, case: Case, samples: np.ndarray, channel: int
    ) -> tuple[np.ndarray, Any, np.ndarray]:
        """Return the new clock and origin, and the samples not yet used, with their times first."""
        if samples.size == 0:
            return self._clock, self._origin, self._waiting
        clocks.check_kind(case.times, self._time_kind, "The chunk")
        started = self._clock[clocks.COUNT] > 0
        if case.times is None:
            stamps = case.values[channel]  # `samples` has int64 stamps rounded
            origin: Any = self._origin if started else clocks.origin_of(stamps)
            times, dtype = clocks.as_times(stamps, origin), stamps.dtype
        else:
            origin = self._origin if started else time_origin(case.times)
            times, dtype = case.times.since(origin), case.times.dtype
        clock, values = (
            self._clock.copy(),
            np.delete(samples, channel, axis=0).astype(np.float64, order="C"),
        )
        clocks.extend_clocks(
            clock[None], times, values, np.array([0, len(times)]), lambda _: "The chunk"
        )
        clocks.check_resolution(clock, dtype, "The stream", ended=False)
        return clock, origin, np.hstack([self._waiting, np.vstack([times, values])])

    def _advance(
        self, times: np.ndarray, values: np.ndarray, n_seen: int, dtype: str
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        settings, stride, n = Settings(**self._settings), self._stride, len(times)
        counts = (
            np.arange(stride - (n_seen - n) % stride, n + 1, stride) if stride else np.array([n])
        )
        shape = len(values), settings.order, len(counts)
        check_output_size(len(values) * settings.order * len(counts) * 8, "Pass shorter chunks.")
        result, pasts, regular = np.empty(shape, dtype), [], self._time_channel is None
        for out, past, row in zip(result, self._pasts, values, strict=True):
            try:
                out[:], new = advance(settings, Past(**past), times, row, counts, regular=regular)
            except FloatingPointError:
                raise diverged("The chunk") from None
            pasts.append(new._asdict())
        frames = result.reshape(len(values) * settings.order, len(counts))
        return frames if stride else frames[:, 0], pasts
