"""Event sequences as a table of numbers, for any classifier or regressor."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, check_choice, check_output_size
from .._inputs.events.attributes import is_missing
from .._inputs.events.columns import (
    common_categories,
    distinct_marks,
    encode_marks,
    feature_names,
    rank_knots,
)
from .._inputs.labels import encode_labels
from .._inputs.time.timestamps import describe_period, read_period
from .._saved.plain import plain_durations
from ..events import (
    check_clocks,
    export_time,
    extend_ends,
    read_sequences,
    shared_clock,
)
from ._event_histories import SUMMARIES, Histories
from ._featurizer import check_input_features

_N_AUTO_SCALES = 3  # each adds a column for every type
_LONGEST_AUTO_SCALE = 64  # in mean waits; the plain count stands for all longer ones

Attribute = dict[str, Any]  # plain values, since it is saved


class EventFeaturizer(TransformerMixin, Estimator):
    r"""Describe each event sequence by a row of counts, recencies and summaries of attributes.

    A sequence is described as it stands at its ``end``, or without a finite one at its last event.
    To predict the outcome of running cases, train on :func:`sktime_ext.events.prefixes`.

    Parameters
    ----------
    scales : "auto" or list, default="auto"
        The time constants of the fading counts: numbers, timedeltas or text such as "7D". "auto"
        is three, from the median wait to the age of a long sequence.
    normalize : bool, default=True
        Whether to put all columns on a scale of about 1, with no heavy tails, as linear models
        need. False gives plain counts, times in their unit, and the attributes' own values.

    Attributes
    ----------
    scales_ : ndarray of shape (n_scales,)
        The sorted time constants, in the unit of the times, which is the second for datetimes.
    types_, vertices_ : ndarray or None
        The sorted labels, if the events had any.
    features_ : list of str
        The sorted names of the events' attributes.
    n_features_in_ : int
        The width of `X`, if it was a 2D array of times.

    Notes
    -----
    At time t, the fading count of type k is the first LagT coefficient of its events, up to a
    factor:

    .. math:: \sum_{i : k_i = k} e^{-(t - t_i) / \text{scale}}.

    With `normalize`, a count c becomes log(1 + c), and the age and the time since the last event
    become log(1 + t / s), where s is the geometric mean of the scales. A type's recency fades from
    1 to 0 over the longest scale, and is 0 if the type has not occurred. Numbers are summarized by
    their ranks among the training values, from 0 to 1.

    Without it, the recency of a type that has not occurred is the age. Either way, a number that is
    not known yet is its training median.

    Examples
    --------
    >>> from sktime_ext import EventFeaturizer
    >>> from sktime_ext.events import EventSequence
    >>> X = [EventSequence([0, 3], ["visit", "order"], end=5, features={"amount": [None, 20]})]
    >>> featurizer = EventFeaturizer(scales=[2], normalize=False).set_output(transform="pandas")
    >>> table = featurizer.fit_transform(X)
    >>> table[["age", "type=order_recency", "type=order_count_2", "amount_last"]].round(2)
       age  type=order_recency  type=order_count_2  amount_last
    0  5.0                 2.0                0.37         20.0
    """

    def __init__(self, scales: Any = "auto", *, normalize: bool = True) -> None:
        self.scales = scales
        self.normalize = normalize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the labels, the scales, and how to summarize each attribute.

        Parameters
        ----------
        X : list or column of sequences, or array of shape (n_sequences, n_times)
            Each sequence is an EventSequence, or its times alone. NaN pads the rows of an array.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        with self._fitting():
            check_choice(self.normalize, "normalize", [True, False])
            self._normalizes_ = bool(self.normalize)
            sequences = read_sequences(X, self, reset=True)
            kind, zone = shared_clock(sequences)
            self._clock_: dict[str, Any] = {"kind": kind, "zone": zone}
            self._export_ = export_time(sequences)
            histories = Histories(sequences)
            self.scales_ = _read_scales(self.scales, kind, histories)
            self.types_ = distinct_marks(histories.marks("types"), "types")
            self.vertices_ = distinct_marks(histories.marks("vertices"), "vertices")
            self.features_ = feature_names(whole.features for whole in histories.wholes)
            self._attributes_ = [
                _learn_attribute(histories, name, self._normalizes_) for name in self.features_
            ]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return a row for each sequence. The prefixes of one sequence take one pass through it.

        Parameters
        ----------
        X : list or column of sequences, or 2D array
            As in `fit`. An event of a new type counts only in the columns of all events.

        Returns
        -------
        ndarray of shape (n_sequences, n_features_out)
            In the order of `get_feature_names_out`, with no NaN.
        """
        check_is_fitted(self)
        sequences = read_sequences(X, self, reset=False)
        check_clocks(sequences, self._clock_["kind"], self._clock_["zone"], "fit")
        n_columns = sum(1 for _ in self._names())
        check_output_size(8.0 * len(sequences) * n_columns, "Merge rare types, or pass fewer rows.")
        table = _Table(len(sequences), n_columns)
        self._fill(table, Histories(extend_ends(sequences, self._export_)))
        return table.values

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as "age", "type=order_count_7D", "amount_mean" and "team=red_last".

        Parameters
        ----------
        input_features : array-like of str, default=None
            Checked against `fit`, and otherwise not used.

        Returns
        -------
        feature_names_out : ndarray of str objects
            One name per column. A name that would repeat gets a number.
        """
        check_input_features(self, input_features)
        names, n_seen = [], Counter[str]()
        for name in self._names():
            n_seen[name] += 1
            names.append(name if n_seen[name] == 1 else f"{name}.{n_seen[name]}")
        return np.array(names, object)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"scales": plain_durations(self.scales)}

    def _names(self) -> Iterator[str]:
        fading = [f"count_{describe_period(s, self._clock_['kind'])}" for s in self.scales_]
        counts = ["recency", "count", *fading]
        yield from ["age", *counts]
        for mark, known in [("type", self.types_), ("vertex", self.vertices_)]:
            labels = [] if known is None else known.tolist()
            yield from (f"{mark}={label}_{count}" for label in labels for count in counts)
            yield from (f"{mark}={label}_last" for label in labels)
        for attribute in self._attributes_:
            name, labels = attribute["name"], attribute.get("categories")
            stems = [name] if labels is None else [f"{name}={label}" for label in labels]
            yield from (f"{stem}_{summary}" for summary in attribute["summaries"] for stem in stems)

    def _fill(self, table: "_Table", histories: Histories) -> None:
        """Write the columns that `_names` names."""
        scales, normalize, n_counts = self.scales_, self._normalizes_, 2 + len(self.scales_)
        overall = table.next_columns(1 + n_counts)
        overall[:, 0] = histories.age
        histories.count(np.zeros(len(histories.times), int), scales, False, overall[:, 1:])
        if normalize:
            overall[:, :2] /= np.exp(np.log(scales).mean())
            np.log1p(overall, out=overall)
        for what, known in [("types", self.types_), ("vertices", self.vertices_)]:
            if known is not None:
                codes = encode_marks(histories.marks(what), known, what)
                histories.count(codes, scales, normalize, table.next_columns(len(known) * n_counts))
                histories.mark_latest(codes, table.next_columns(len(known)))
        for attribute in self._attributes_:
            _fill_attribute(table, histories, attribute, normalize)


class _Table:
    """Zeros that are filled from left to right. Most columns of categories stay zero."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.values, self._n_taken = np.zeros((n_rows, n_columns)), 0

    def next_columns(self, n: int) -> np.ndarray:
        self._n_taken += n
        return self.values[:, self._n_taken - n : self._n_taken]


def _read_scales(scales: Any, kind: str, histories: Histories) -> np.ndarray:
    if not (isinstance(scales, str) and scales == "auto"):
        given = scales if np.ndim(scales) else [scales]
        if len(given) == 0:
            raise ValueError('scales must be "auto", or hold at least one length of time.')
        return np.unique([read_period(scale, kind, "scales") for scale in given])
    waits = np.diff(histories.times)[np.diff(histories.owner) == 0]
    # Sequences of one event each have no waits, but may have been silent since.
    waits = next(each[each > 0] for each in (waits, histories.age, np.ones(1)) if (each > 0).any())
    shortest, age = np.median(waits), np.quantile(np.r_[histories.times, histories.age], 0.9)
    longest = np.clip(age, 2**_N_AUTO_SCALES * shortest, _LONGEST_AUTO_SCALE * waits.mean())
    return np.geomspace(shortest, longest, _N_AUTO_SCALES)


def _learn_attribute(histories: Histories, name: str, normalize: bool) -> Attribute:
    """Return the `summaries` that differ, and the `categories`, or the `knots` and `scores`."""
    column = histories.attribute(name)
    is_given = ~is_missing(column)
    values, owner = column[is_given], histories.owner[is_given]
    varies = ((values[1:] != values[:-1]) & (np.diff(owner) == 0)).any()
    if column.dtype == object:
        summaries = ["last", "count"] if varies else ["last"]
        categories = common_categories(values, owner, name)
        return {"name": name, "summaries": summaries, "categories": categories}
    summaries = list(SUMMARIES[:-1] if varies else SUMMARIES[:1])
    if not is_given.all():
        summaries.append("count")
    knots, ranks = rank_knots(values)
    scores = (ranks - ranks[0]) / (np.ptp(ranks) or 1) if normalize else knots
    median = float(scores[abs(ranks - 0.5).argmin()])
    return {"name": name, "summaries": summaries, "knots": knots, "scores": scores, "fill": median}


def _fill_attribute(
    table: _Table, histories: Histories, attribute: Attribute, normalize: bool
) -> None:
    name, summaries = attribute["name"], attribute["summaries"]
    column = histories.attribute(name, "categories" in attribute)
    if "categories" in attribute:
        n_labels = len(attribute["categories"])
        codes = encode_labels(column, attribute["categories"], name)
        given_codes, unknown = codes.astype(float), np.flatnonzero(codes < 0)
        given_codes[unknown[is_missing(column[unknown])]] = np.nan
        histories.mark_latest(given_codes, table.next_columns(n_labels))
        if "count" in summaries:
            histories.count(codes, np.empty(0), normalize, table.next_columns(n_labels))
    else:
        knots = attribute["knots"]
        values = np.nan_to_num(column, nan=np.nan, neginf=knots[0], posinf=knots[-1])
        if normalize:
            is_given = ~np.isnan(values)
            values[is_given] = np.interp(values[is_given], knots, attribute["scores"])
        numbers = histories.summarise(values, attribute["fill"])
        if normalize:  # the sum and the count grow with the sequence
            numbers[:, -2:] = np.log1p(numbers[:, -2:])
        table.next_columns(len(summaries))[:] = numbers[:, list(map(SUMMARIES.index, summaries))]
