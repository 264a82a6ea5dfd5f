"""What all the methods of a fitted model share: its state, and how it reads sequences."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ..._inputs.events.waits import (
    read_targets,
)
from ..._training.estimator import NeuralEstimator
from ...events import extend_ends, read_sequences
from .forecaster import Forecaster
from .network import build_network
from .scales import Scales
from .steps import Log, Steps
from .vocabulary import Vocabulary


class FittedHawkes(NeuralEstimator):
    """Keeps the fitted state as plain values, and builds the objects that work on it."""

    time_scale_: float
    resolution_: float
    can_finish_: bool
    _network_: dict[str, Any]
    _export_: float | None  # when the training log ended

    def _store_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Keep the vocabulary as plain values, which is how it is saved."""
        self._clock_: dict[str, Any] = {"kind": vocabulary.kind, "zone": vocabulary.zone}
        self.periods_, self._typed_ = vocabulary.periods, vocabulary.types is not None
        self.types_ = np.zeros(1, int) if vocabulary.types is None else vocabulary.types
        self.vertices_, self.edges_ = vocabulary.vertices, vocabulary.edges
        self._attributes_ = vocabulary.attributes
        self.features_ = [attribute["name"] for attribute in vocabulary.attributes]

    @property
    def _vocabulary(self) -> Vocabulary:
        types = self.types_ if self._typed_ else None
        labels = types, self.vertices_, self.edges_, self._attributes_
        return Vocabulary(self._clock_["kind"], self._clock_["zone"], self.periods_, *labels)

    @property
    def _scales(self) -> Scales:
        limits = self._network_["max_history"], self._network_["longest_lag"]
        return Scales(self.time_scale_, self.resolution_, *limits)

    def _build_module(self) -> nn.Module:
        return build_network(self._network_, self._vocabulary, self._scales)

    def _read_log(self, X: Any, last_only: bool = False) -> Log:
        check_is_fitted(self)
        sequences = extend_ends(read_sequences(X, self, reset=False), self._export_)
        return Log(sequences, self._scales.max_history, last_only)

    def _read(self, X: Any, y: Any = None, *, last_only: bool = False) -> Steps:
        """Lay out `X` for the fitted model; with `last_only`, just what the last states need."""
        log = self._read_log(X, last_only)
        return self._vocabulary.encode(log, read_targets(y))

    def _forecaster(self, *, double: bool = True) -> Forecaster:
        module, device = self._predictor()
        return Forecaster(module, device, self._vocabulary, self._scales, double)
