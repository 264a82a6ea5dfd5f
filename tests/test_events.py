import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext.datasets import ExponentialHawkes
from sktime_ext.events import (
    EventSequence,
    as_sequences,
    hold_out_last,
    read_easytpp,
    to_sequences,
    to_windows,
)

LOG = {
    "user": ["bo", "al", "bo", "al", "bo"],
    "time": [f"2024-03-31 {clock}" for clock in ["09:30", "12:00", "09:00", "11:00", "09:30"]],
    "what": ["pay", "quit", "open", "open", "quit"],
    "shop": [7, 3, 7, 3, 5],
}
RECORDS = [
    {"seq_idx": 4, "time_since_start": [0.0, 0.5, 2.0], "type_event": [1, 0, 1]},
    {"seq_idx": 9, "time_since_start": [0.0, 3.0], "type_event": [2, 2]},
]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30))
@settings(derandomize=True, deadline=None)
def test_sorting_is_stable_and_marks_follow(times):
    rows = list(range(len(times)))
    sequence = EventSequence(times, rows, [str(row) for row in rows])
    expected = sorted(rows, key=times.__getitem__)
    assert sequence.types.tolist() == expected
    assert sequence.vertices.tolist() == list(map(str, expected))
    assert sequence.times.tolist() == sorted(times)


def test_epoch_nanoseconds_keep_their_lags():
    assert_array_equal(EventSequence(1_700_000_000 * 10**9 + np.arange(3)).elapsed, [0, 1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": [1.0, np.nan, 2.0]}, "missing time .* row 1"),
        ({"times": [1.0, np.inf]}, "infinity"),
        ({"times": []}, "needs a start"),
        ({"times": [1, 2], "types": ["a"]}, "2 times but 1 types"),
        ({"times": [1, 2], "types": ["a", None]}, "types has no value at row 1"),
        ({"times": [1, 2], "types": ["a", np.nan]}, "types has no value at row 1"),
        ({"times": [1, 2], "vertices": [(0, 1), (1, 1)]}, "one number or one text"),
        ({"times": [1, 5], "end": 4}, "before the last event"),
        ({"times": [1], "start": 4, "end": 3}, "before start"),
        ({"times": [1, 2], "end": "2024-01-01"}, "end holds naive datetimes"),
        ({"times": ["2024-01-01T00:00Z"], "end": "2024-01-02"}, "time zone"),
        ({"times": ["03/04/2021"]}, "never guessed"),
    ],
)
def test_bad_sequences_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        EventSequence(**arguments)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(LOG),
        pd.DataFrame(LOG).astype({"what": "category", "shop": "Int64", "time": "M8[ns]"}),
        pd.DataFrame(LOG, index=[5, 5, 1, 0, 9]),
        pd.DataFrame(LOG).reindex([0, 1, 99, 2, 3, 4]),
        pl.DataFrame(LOG),
        pl.DataFrame(LOG).with_columns(
            pl.col("time").str.to_datetime(), pl.col("what").cast(pl.Categorical)
        ),
    ],
    ids=["text", "typed", "index", "empty row", "polars", "polars typed"],
)
def test_to_sequences(table):
    al, bo = to_sequences(table, time="time", sequence="user", type="what", vertex="shop")
    assert (al.name, bo.name) == ("al", "bo")
    assert al.times[0] == np.datetime64("2024-03-31T11:00")
    assert_array_equal(bo.elapsed, [0, 1800, 1800])
    assert bo.types.tolist() == ["open", "pay", "quit"]
    assert_array_equal(bo.vertices, np.array([7, 7, 5]), strict=True)


def test_waits_are_real_time_across_a_clock_change():
    times = pd.to_datetime(["2024-03-31 01:00", "2024-03-31 04:00"]).tz_localize("Europe/Rome")
    assert to_sequences(pd.DataFrame({"time": times}))[0].elapsed[1] == 7200


def test_windows_from_a_value_or_a_column():
    table = pd.DataFrame({"id": [1, 1, 2], "time": [1.0, 2.0, 3.0], "left": [5.0, 5.0, None]})
    first, second = to_sequences(table, sequence="id", start=0, end="left")
    assert (first.start, first.end, second.start, second.end) == (0, 5, 0, None)
    with pytest.raises(ValueError, match="Sequence 1: end differs"):
        to_sequences(table, sequence="id", end="time")
    with pytest.raises(ValueError, match=r"Sequence 2: end .* before the last event"):
        to_sequences(table, sequence="id", end=2.5)


def test_bad_tables_name_the_cause():
    table = pd.DataFrame(LOG)
    with pytest.raises(ValueError, match=r"no column 'when'; it has \['user'"):
        to_sequences(table, time="when")
    with pytest.raises(ValueError, match="no events"):
        to_sequences(table[:0])
    for column in ["time", "user"]:
        holed = table.assign(**{column: table[column].where(table.index != 3)})
        with pytest.raises(ValueError, match=f"Column '{column}' has .* row 3"):
            to_sequences(holed, sequence="user")


def test_hold_out_last():
    X, y = hold_out_last(
        [
            EventSequence([1, 2, 5], list("abc"), end=9),
            EventSequence([4]),
            EventSequence([4], start=1),
            EventSequence([1, 2], start=3),
        ]
    )
    assert_array_equal(y, [3, 3])
    assert (X[0].types.tolist(), X[0].end) == (["a", "b"], None)
    assert (len(X[1]), X[1].start) == (0, 1)


@given(st.integers(1, 40), st.booleans(), st.booleans())
@settings(derandomize=True, deadline=None, max_examples=30)
def test_windows_share_out_the_likelihood(n, bounded, dated):
    process = ExponentialHawkes()
    (drawn,) = process.sample(1, 20, random_state=n)
    times = np.array([0, *drawn.times, 20])
    times = np.datetime64("2024-01-01") + (times * 1e3).astype("m8[ms]") if dated else times
    whole = EventSequence(times[1:-1], drawn.types, None, *(times[[0, -1]] if bounded else []))
    windows = to_windows(whole, n)
    assert len(windows) == n
    assert all((window.times < window.end).all() for window in windows[:-1])
    assert_allclose(process.score_samples(windows).sum(), process.score_samples([whole]))


def test_an_event_on_a_cut_is_scored_once():
    poisson = ExponentialHawkes([2.0], [[0.0]])
    windows = to_windows(EventSequence([0, 1, 2, 3, 4], start=0), 2)
    assert_allclose(poisson.score_samples(windows), np.array([2, 3]) * np.log(2) - 4)


def test_padded_rows_of_numbers_and_datetimes():
    rows = np.array([[3, 1, np.nan], [0, 1, 2]])
    for X in [
        rows,
        rows.tolist(),
        pd.DataFrame(rows),
        rows.astype("m8[s]") + np.datetime64(0, "s"),
    ]:
        assert [s.elapsed.tolist() for s in as_sequences(X)] == [[0, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame(LOG), "to_sequences"),
        (pl.DataFrame({"id": [1, 1], "time": [0.0, 1.0]}), "to_sequences"),
        (pd.DataFrame({"id": [1, 1], "time": [0.0, 1.0]}).to_records(), "to_sequences"),
        ([pd.DataFrame(LOG)], "to_sequences"),
        (np.arange(5.0), r"\[times\]"),
        (EventSequence([1, 2]), r"\[sequence\]"),
        ([[0, 1], [0, np.nan, 2]], "Sequence 1: .*NaN"),
        ([], "no sequences"),
    ],
)
def test_what_is_not_sequences_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        as_sequences(X)


def test_sequences_pickle():
    sequence = EventSequence(LOG["time"], LOG["what"], end="2024-04-01", name="all")
    assert repr(pickle.loads(pickle.dumps(sequence))) == repr(sequence)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
        "\r\n\r\n".join(map(json.dumps, RECORDS)) + "\r\n",
    ],
)
def test_read_easytpp(tmp_path, text):
    (tmp_path / "dev.json").write_bytes(text.encode())
    first, second = read_easytpp(tmp_path / "dev.json")
    assert (first.times.tolist(), first.types.tolist()) == ([0, 0.5, 2], [1, 0, 1])
    assert (second.name, second.start) == (9, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(RECORDS), "not a list or lines of JSON"),
        (b"", "no sequences"),
        (b'[{"time_since_start": [0]}]', "record 0 needs"),
        (b'[{"time_since_start": [0, 1], "type_event": [0]}]', "record 0: Got 2 times"),
    ],
)
def test_bad_easytpp_files(tmp_path, content, message):
    (tmp_path / "dev.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_easytpp(tmp_path / "dev.json")
