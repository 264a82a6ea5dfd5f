"""Open and finished cases, and logs cut at a time or into prefixes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext.datasets import ExponentialHawkes
from sktime_ext.events import EventSequence, cut_at, prefixes, to_sequences, to_windows

LOG = {
    "case": ["a", "a", "b", "b", "b", "c"],
    "time": [f"2024-05-0{day}" for day in (3, 1, 2, 4, 5, 6)],
    "step": ["close", "open", "open", "close", "reopen", "open"],
}


def read(table, **options):
    return to_sequences(table, "time", "case", "step", **options)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "column",
    [
        [True, True, False, False, False, False],
        [True, False, False, False, False, False],
        [True, None, False, None, None, False],
        [1, 0, 0, 0, 0, 0],
    ],
    ids=["on every row", "turns true", "given once", "numbers"],
)
def test_a_column_says_which_cases_are_finished(library, column):
    X = read(library(LOG | {"done": column}), finished="done")
    assert [s.finished for s in X] == [True, False, False]
    assert [s.end for s in X] == [np.inf, *[np.datetime64("2024-05-06")] * 2]


@pytest.mark.parametrize(
    "closing", [["close"], ("close", "cancel"), {"close"}, pd.Series(["close"])]
)
def test_a_closing_type_finishes_a_case_unless_it_was_reopened(closing):
    X = read(pd.DataFrame(LOG), finished=closing, end="2024-06-01")
    assert [s.finished for s in X] == [True, False, False]
    assert [s.end for s in X] == [np.inf, *[np.datetime64("2024-06-01")] * 2]


def test_the_order_of_tied_last_rows_does_not_matter():
    table = pd.DataFrame({"case": 1, "time": [0, 5, 5], "step": ["open", "close", "note"]})
    for rows in (table, table[::-1]):
        for finished in (["close"], "done"):
            assert read(rows.assign(done=rows["step"] == "close"), finished=finished)[0].finished


def test_what_is_not_said_stays_unknown():
    table = pd.DataFrame(LOG).assign(done=[True, None, None, None, None, False])
    assert [s.finished for s in read(table, finished="done")] == [True, None, False]
    assert [s.finished for s in read(table)] == [None] * 3
    assert [s.finished for s in read(table, finished=False)] == [False] * 3
    assert [s.finished for s in read(table, end=np.inf)] == [True] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"finished": "is_close"}, "Sequence 'b': finished turns from true to false, at row 4"),
        ({"finished": "step"}, "'step' must hold True or False.*row 0 has 'close'"),
        ({"finished": "count"}, "row 2 has 2"),
        ({"finished": "close"}, r"no column 'close'.*\['close'\]"),
        ({"finished": [True] * 6}, "pass their name"),
        ({"finished": False, "end": np.inf}, "Sequence 'a': end is np.inf"),
        ({"finished": 2}, "True, False or None"),
    ],
)
def test_a_finished_that_cannot_be_read_is_named(options, message):
    table = pd.DataFrame(LOG).assign(is_close=lambda t: t["step"] == "close", count=range(6))
    with pytest.raises(ValueError, match=message):
        read(table, **options)


def test_closing_types_that_are_not_in_the_log_are_named():
    table = pd.DataFrame(LOG)
    with pytest.warns(UserWarning, match=r"No event has a type in finished=\['closed'\]"):
        read(table, finished=["closed"])
    with pytest.warns(UserWarning, match="differ only in case.*'reopen', 'Reopen'"):
        read(table, finished=["close", "Reopen"])
    with pytest.raises(ValueError, match="needs type="):
        to_sequences(table, finished=["close"])


@pytest.mark.parametrize("finished", [True, False, None])
def test_a_sequence_holds_finished(finished):
    sequence = EventSequence([0, 4], end=9, finished=finished)
    assert sequence.end == (np.inf if finished else 9)
    assert pickle.loads(pickle.dumps(sequence)).finished is finished
    assert sequence.head(1).finished is None
    assert [window.finished for window in to_windows(sequence, 2)] == [None, finished]


cases = st.tuples(st.lists(st.integers(0, 9), min_size=1, max_size=6), st.booleans())


@given(st.lists(cases, min_size=1, max_size=5), st.integers(0, 9))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_a_cut_is_the_export_of_that_day(cases, day):
    rows = [(i, t, is_closed) for i, (times, is_closed) in enumerate(cases) for t in times]
    log = pd.DataFrame([(-1, 0, True), *rows], columns=["case", "time", "done"])
    log = log.assign(step=range(len(log)), amount=np.arange(len(log)) / 2)
    past, future = cut_at(read(log, finished="done", end=9, features=["amount"]), day)
    log["done"] &= log.groupby("case")["time"].transform("max") <= day
    then = read(log[log["time"] <= day], finished="done", end=day, features=["amount"])
    assert list(map(repr, past)) == list(map(repr, then))
    for ours, exported, later in zip(past, then, future, strict=True):
        rest = log[(log["case"] == ours.name) & (log["time"] > day)].sort_values(["time", "step"])
        assert_array_equal(ours.types, exported.types)
        assert_array_equal(later.times, rest["time"])
        assert_array_equal(later.features["amount"], rest["amount"])
        assert (later.name, later.start) == (ours.name, day)


def test_a_cut_gives_away_no_return_and_invents_no_silence():
    X = [[1, 8], [1], EventSequence([1], end=3), EventSequence([7], start=2), EventSequence([7])]
    past, future = cut_at(X, 5)
    assert [(len(s), s.end, s.finished) for s in past] == [
        (1, 5, None),
        (1, 5, None),
        (1, 3, None),
        (0, 5, None),
    ]
    assert [len(s) for s in future] == [1, 0, 0, 1]


def test_a_cut_shares_out_the_likelihood_of_a_poisson_process():
    poisson = ExponentialHawkes([2.0], [[0.0]])
    X = poisson.sample(5, 10, random_state=0)
    past, future = cut_at(X, 3.3)
    parts = poisson.score_samples(past) + poisson.score_samples(future)
    assert_allclose(parts, poisson.score_samples(X))


def test_a_cut_needs_a_time_on_the_logs_clock():
    X = read(pd.DataFrame(LOG))
    for time in ("2024-05-03", pd.Timestamp("2024-05-03"), np.datetime64("2024-05-03", "ns")):
        assert [len(s) for s in cut_at(X, time)[0]] == [2, 1]
    for time, message in [(3, "numbers"), ("2024-05-03T00:00Z", "zone"), ("2020-01-01", "begun")]:
        with pytest.raises(ValueError, match=message):
            cut_at(X, time)


def test_prefixes():
    X = read(pd.DataFrame(LOG), finished=["close"])
    histories, case = prefixes(X)
    assert case.tolist() == [0, 0, 1, 1, 1, 2]
    assert [s.types[-1] for s in histories] == ["open", "close", "open", "close", "reopen", "open"]
    assert {(s.end, s.finished) for s in histories} == {(None, None)}
    assert np.shares_memory(histories[3].elapsed, X[1].elapsed)
    assert prefixes(X, max_length=2)[1].tolist() == [0, 0, 1, 1, 2]
    with pytest.raises(ValueError, match="max_length"):
        prefixes(X, 0)
