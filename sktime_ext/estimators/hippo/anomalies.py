"""The detector of anomalies in recordings without labels."""

from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._base import check_choice, check_count
from ..._numerics.anomalies.scorer import (
    finish,
    in_blocks,
    join_channels,
    push,
    score_recordings,
    start_state,
)
from ..._numerics.anomalies.stretches import find_stretches
from ..._numerics.anomalies.training import choose_sizes, fit_anomalies
from .base import MAX_WINDOW, SeriesEstimator
from .point_stream import RecordingStream

if TYPE_CHECKING:
    import pandas as pd

_AUTO_SHARE = 0.01  # of many training cases, which `predict` flags at least


class HiPPOAnomalyDetector(OutlierMixin, SeriesEstimator):
    """Find what is unusual in recordings, after learning from ones that are mostly normal.

    It compares the HiPPO-LegT memory of each channel's windows, at several sizes, with prototypes
    from training. It needs no labels, and there is nothing to tune.

    Parameters
    ----------
    window : int or "auto", default="auto"
        Time points in the longest window, rounded up to a power of two. "auto" is 512, or about an
        eighth of the training data or half a recording if that is less.
    contamination : float or "auto", default="auto"
        The share of the training data to flag, up to 0.5: of its time points in `find`, and of
        its cases in `predict`. "auto" flags what normal data reaches less than once in 50,000
        points. From 100 training cases on, `predict` then flags at least 1% of them.
    n_threads : int or None, default=None
        Threads that share the work. None follows the process's BLAS and OpenMP limits.

    Attributes
    ----------
    window_ : int
        Time points in the longest window.
    threshold_ : float
        The score above which `find` reports a time point. You may set it.
    offset_ : float
        What `decision_function` subtracts from `score_samples`.
    model_ : dict
        The channels' units and the prototypes, as plain arrays.
    n_channels_in_ : int
        The number of channels seen in `fit`.
    channel_names_in_ : ndarray of str
        The names of those channels, if they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOAnomalyDetector
    >>> x = np.sin(np.arange(6000) / 8) + np.random.default_rng(0).normal(0, 0.1, 6000)
    >>> x[5000:5060] = x[5000]  # the sensor freezes
    >>> found = HiPPOAnomalyDetector().fit([x[:3000]]).find([x])
    >>> found[["start", "end"]].round(-2).to_numpy()
    array([[5000, 5100]])
    """

    def __init__(
        self,
        window: int | str = "auto",
        contamination: float | str = "auto",
        *,
        n_threads: int | None = None,
    ) -> None:
        self.window = window
        self.contamination = contamination
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is normal. A few anomalies in `X` are found, and not learnt.

        Parameters
        ----------
        X : list or array
            Recordings of shape ``(n_channels, n_timepoints)``, or DataFrames with one row per
            time point, of any lengths. NaN is a missing value.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted detector.
        """
        with self._fitting():
            check_count(self.window, "window", at_most=MAX_WINDOW, or_=["auto"])
            share = self._read_contamination()
            cases = self._read_training_cases(X)
            self._levels_ = None  # another unit is for the scores to show, not for a warning
            sizes = choose_sizes(cases.lengths, self.window)
            self.model_, scores = fit_anomalies(cases.data, sizes, self.n_threads)
            self.window_, self.threshold_ = int(sizes[-1]), self.model_["threshold"]
            self.offset_ = -self.threshold_
            if share is not None:
                scores = [
                    each for each, _ in score_recordings(self.model_, cases.data, self.n_threads)
                ]
                self.threshold_ = float(np.quantile(np.concatenate(scores), 1 - share))
                self.offset_ = float(np.quantile([-each.max() for each in scores], share))
            elif len(cases) * _AUTO_SHARE >= 1:
                of_cases = float(np.quantile([-each.max() for each in scores], _AUTO_SHARE))
                self.offset_ = max(self.offset_, of_cases)
        return self

    def score_points(self, X: Any) -> list[np.ndarray]:
        """Return how unusual each time point is.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        list of ndarray of shape (n_timepoints,)
            For each recording without its NaN padding: 0 or more, and higher where more unusual.
        """
        return [scores for scores, _ in self._score(X)]

    def find(self, X: Any) -> "pd.DataFrame":
        """Return the stretches whose score is above `threshold_`.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        pandas.DataFrame
            A row for each stretch, in order. "case" is its recording's position in `X`, and
            "start" and "end" are positions in that, with "end" just past the stretch. "score" is
            its highest, and "channel" the name or position of the channel most to blame.
        """
        import pandas as pd

        rows = []
        for case, (scores, channels) in enumerate(self._score(X)):
            for start, end in find_stretches(scores, self.threshold_, self.window_):
                blamed = np.bincount(channels[start:end], scores[start:end]).argmax()
                rows.append((case, start, end, scores[start:end].max(), blamed))
        types = {"case": int, "start": int, "end": int, "score": float, "channel": int}
        table = pd.DataFrame(rows, columns=list(types)).astype(types)
        if hasattr(self, "channel_names_in_"):
            table["channel"] = self.channel_names_in_[table["channel"]]
        return table

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how normal each whole case is: the opposite of its points' highest score.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        ndarray of shape (n_cases,)
            Lower where more unusual, as for scikit-learn's outlier detectors.
        """
        return -np.array([scores.max() for scores in self.score_points(X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        ndarray of shape (n_cases,)
            One number for each whole case.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for each normal case, and -1 for each outlier.

        Parameters
        ----------
        X : list or array
            Recordings, as in `fit`.

        Returns
        -------
        ndarray of int of shape (n_cases,)
            The sign of `decision_function`.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def stream(self) -> "AnomalyStream":
        """Return a stream that scores one recording as it arrives, ``window_ - 1`` points late.

        Returns
        -------
        AnomalyStream
            At the start of a recording.
        """
        check_is_fitted(self)
        return AnomalyStream(self)

    def _read_contamination(self) -> float | None:
        if isinstance(self.contamination, str):
            check_choice(self.contamination, "contamination", ["auto"])
            return None
        if not 0 < check_scalar(self.contamination, "contamination", Real) <= 0.5:
            raise ValueError(
                "contamination must be 'auto', or above 0 and at most 0.5; got "
                f"{self.contamination!r}."
            )
        return float(self.contamination)

    def _score(self, X: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        cases = self._read_fitted(X)
        if cases.lengths.min() < (shortest := self.model_["sizes"][0]):
            raise ValueError(
                f"Case {cases.lengths.argmin()} has {cases.lengths.min()} time point(s), and it "
                f"takes {shortest} to score one. To score samples as they come, use stream()."
            )
        return score_recordings(self.model_, cases.data, self.n_threads)


class AnomalyStream(RecordingStream):
    """Scores of one recording that arrives in chunks, equal to those for all of it at once.

    Made by :meth:`HiPPOAnomalyDetector.stream`. Its size does not grow, and it can be pickled at
    any point. Later changes to the detector do not reach it.

    Attributes
    ----------
    delay_ : int
        A point is scored once this many further ones have come.
    n_samples_seen_ : int
        Time points taken in so far.
    """

    def __init__(self, detector: HiPPOAnomalyDetector) -> None:
        super().__init__(detector)
        self.delay_, self._recent = detector.window_ - 1, start_state(self._state)

    def update(self, chunk: Any) -> np.ndarray:
        """Take in the next samples. A chunk that is refused leaves the stream as it was.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            The samples, of which there may be none. NaN is a missing sample. A DataFrame has a
            row per time point.

        Returns
        -------
        ndarray of shape (n_scored,)
            The final scores of the next points, up to the last `delay_` that have come.
        """
        model, samples = self._state, self._read(chunk)
        parts = [push(model, self._recent, block, 1) for block in in_blocks(model, samples)]
        self.n_samples_seen_ += samples.shape[1]
        return join_channels(np.concatenate(parts, axis=1))

    def pending(self) -> np.ndarray:
        """Return the scores that the points still waiting would get if the recording ended now.

        This gives an alarm without the delay, and the end of a recording. The stream can go on.

        Returns
        -------
        ndarray of shape (n_pending,)
            For the last `delay_` points, or all if there are fewer.
        """
        return join_channels(finish(self._state, self._recent))
