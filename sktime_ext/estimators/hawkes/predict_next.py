"""The methods that forecast the next event of each sequence."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..._inputs.arrays import read_levels
from ..._inputs.events.waits import check_waits, read_waits
from ...nn.next_event import NextEvent
from .fitted import FittedHawkes


class NextEventMethods(FittedHawkes):
    """When the next event comes, of what type and where."""

    def predict(self, X: Any) -> np.ndarray:
        """Return the expected wait after each last event, given that another event comes.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`. The silence until each ``end`` is taken as given.

        Returns
        -------
        ndarray of shape (n_sequences,)
            The waits.
        """
        return self._ask_last(X, lambda _, event, silence: event.mean(silence)) * self.time_scale_

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return quantiles of the wait after each last event, given that another event comes.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`. The silence until each ``end`` is taken as given.
        q : float or array-like of shape (n_q,)
            Levels strictly between 0 and 1. ``[0.05, 0.95]`` gives a 90% interval.

        Returns
        -------
        ndarray of shape (n_sequences, n_q)
            The waits.
        """
        levels = read_levels(q)

        def quantiles(_: Tensor, event: NextEvent, silence: Tensor) -> Tensor:
            return event.quantiles(silence.new_tensor(levels)[None], silence)

        return self._ask_last(X, quantiles, n_waits=len(levels)) * self.time_scale_

    def predict_type_proba(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the probabilities of the next event's type, given that it comes.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences, n_types)
            In the order of `types_`.
        """
        return self._mark_proba(X, wait, "k")

    def predict_type(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the next event's likeliest type.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences,)
            Labels from `types_`.
        """
        best = self.predict_type_proba(X, wait).argmax(axis=1)
        return self.types_[best]

    def predict_vertex_proba(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the probabilities of the next event's vertex.

        Parameters
        ----------
        X : list of sequences
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences, n_vertices)
            In the order of `vertices_`.
        """
        self._require_vertices()
        return self._mark_proba(X, wait, "v")

    def predict_vertex(self, X: Any, wait: Any = None) -> np.ndarray:
        """Return the next event's likeliest vertex.

        Parameters
        ----------
        X : list of sequences
            As in `fit`.
        wait : float or array-like of shape (n_sequences,), optional
            The wait for that event, if it is known.

        Returns
        -------
        ndarray of shape (n_sequences,)
            Labels from `vertices_`.
        """
        return self._require_vertices()[self._mark_proba(X, wait, "v").argmax(axis=1)]

    def predict_intensity(self, X: Any, waits: Any, by_vertex: bool = False) -> np.ndarray:
        """Return the rate of each type, at waits after each last event with none between.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.
        waits : array-like of shape (n_waits,)
            One grid for all the sequences.
        by_vertex : bool, default=False
            Whether to add a last axis of vertices.

        Returns
        -------
        ndarray of shape (n_sequences, n_waits, n_types[, n_vertices])
            Events per unit of time.
        """
        grid = read_waits(waits, "waits")
        if grid.min() < 0:
            raise ValueError(f"waits run from the last event, so none is negative; got {waits!r}.")
        if by_vertex:
            self._require_vertices()

        def intensity(_: Tensor, event: NextEvent, silence: Tensor) -> Tensor:
            shared = silence.new_tensor(grid / self.time_scale_)[None]
            return event.intensity(shared, "kv" if by_vertex else "k") / self.time_scale_

        return self._ask_last(X, intensity, n_waits=len(grid))

    def embed(self, X: Any) -> np.ndarray:
        """Return the hidden state after each last event.

        Parameters
        ----------
        X : list of sequences, or 2D array
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_sequences, d_model)
            One vector per sequence.
        """
        return self._ask_last(X, lambda states, _, silence: states)

    def _require_vertices(self) -> np.ndarray:
        check_is_fitted(self)
        if self.vertices_ is None:
            raise ValueError("The model was fitted on events without vertices.")
        return self.vertices_

    def _ask_last(self, X: Any, question: Any, *, n_waits: int = 1) -> np.ndarray:
        return self._forecaster().ask_last(self._read(X, last_only=True), question, n_waits=n_waits)

    def _mark_proba(self, X: Any, wait: Any, mark: str) -> np.ndarray:
        if wait is None:
            return self._ask_last(X, lambda _, event, silence: event.mark_proba(silence, mark))
        forecaster, steps = self._forecaster(), self._read(X, last_only=True)
        waits = read_waits(wait, "wait").repeat(1 if np.ndim(wait) else len(steps.last))
        check_waits(waits, steps.known_silence(steps.last), "wait")
        return forecaster.ask_last(
            steps, lambda _, event, __, at: event.mark_proba_at(at[:, None], mark)[:, 0], at=waits
        )
