"""The live form of the models of time points."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._inputs.series.chunks import finite_samples, read_chunk
from ..._inputs.series.plausibility import warn_if_rescaled
from ..._numerics.blocks import BLOCK_ROWS
from ..._numerics.hippo.windows import Memory
from ..._numerics.points.table import Reader
from ..._numerics.points.views import score_table
from ..._saved import Stream
from .point_model import as_targets


class RecordingStream(Stream):
    """Takes one recording in chunks, with the channels that an estimator was fitted on."""

    def __init__(self, estimator: Any) -> None:
        names = getattr(estimator, "channel_names_in_", None)
        self._n_channels, self._levels = estimator.n_channels_in_, estimator._levels_
        self._names = None if names is None else names.tolist()
        self._state = deepcopy(estimator.model_)
        self.n_samples_seen_ = 0

    def _read(self, chunk: Any) -> np.ndarray:
        values = read_chunk(chunk, self._n_channels, self._names).values
        warn_if_rescaled([values], None, self._levels, "The chunk")
        return finite_samples(values, allow_nan=True)


class PointStream(RecordingStream):
    """Predictions for one recording that arrives in chunks, equal to those for all of it at once.

    Made by :meth:`HiPPOSegmenter.stream` and :meth:`HiPPOPointRegressor.stream`. Its size does not
    grow, and it can be pickled at any point. Later changes to the estimator do not reach it.

    Attributes
    ----------
    n_samples_seen_ : int
        Time points taken in so far.
    """

    def __init__(
        self, estimator: Any, classes: np.ndarray | None = None, levels: np.ndarray | None = None
    ) -> None:
        super().__init__(estimator)
        if self._state["layout"]["ahead"]:
            raise ValueError(
                f"This {type(estimator).__name__} reads the samples after each time point, so it "
                "cannot run live. Fit it with causal=True."
            )
        self._classes, self._quantile_levels = classes, levels
        memory, self._recent, self._first_sums = Reader.at_start(self._state["layout"])
        self._memory = memory._asdict()
        self._outputs = np.zeros((len(self._state["model"]["units"]["intercepts"]), 1), np.float32)

    def update(self, chunk: Any) -> np.ndarray:
        """Take in the next samples. A chunk that is refused leaves the stream as it was.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            The samples, of which there may be none. NaN is a missing sample. A DataFrame has a
            row per time point.

        Returns
        -------
        ndarray of shape (n_timepoints,), (n_classes, n_timepoints) or (n_quantiles, n_timepoints)
            The labels or numbers for these samples, or what else `stream` was asked for.
        """
        samples = self._read(chunk)
        starts = range(0, max(samples.shape[1], 1), BLOCK_ROWS)
        parts = [self._advance(samples[:, start : start + BLOCK_ROWS]) for start in starts]
        outputs = np.concatenate(parts, axis=1)
        if "target" in self._state:
            return as_targets(self._state, outputs, self._quantile_levels)
        return softmax(outputs, 0) if self._classes is None else self._classes[outputs.argmax(0)]

    def _advance(self, samples: np.ndarray) -> np.ndarray:
        state, stride, n = self._state, self._state["stride"], samples.shape[1]
        first = -self.n_samples_seen_ % stride
        reader = Reader(Memory(**self._memory), self._recent, self._first_sums)
        table = reader.read(state["layout"], samples, np.arange(first, n, stride))
        outputs = np.concatenate([self._outputs, score_table(state["model"], table)], axis=1)
        self._outputs, self.n_samples_seen_ = outputs[:, -1:].copy(), self.n_samples_seen_ + n
        return outputs.take(np.arange(stride - first, n + stride - first) // stride, axis=1)
