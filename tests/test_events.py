import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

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
        pd.DataFrame(LOG).convert_dtypes(dtype_backend="pyarrow"),
        pa.table(LOG),
    ],
    ids=["text", "typed", "index", "empty row", "polars", "polars typed", "arrow types", "arrow"],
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
        (pa.table({"id": [1, 1], "time": [0.0, 1.0]}), "to_sequences"),
        ([[np.array([0.5, 2.0]), np.array([1.0])]], "one array per type.*EventSequence"),
        (np.ones((2, 3, 4)), "one array per type.*EventSequence"),
        (np.arange(5.0), r"\[times\]"),
        (EventSequence([1, 2]), r"\[sequence\]"),
        ([[0, 1], [0, np.nan, 2]], "Sequence 1: .*NaN"),
        ([], "no sequences"),
    ],
)
def test_what_is_not_sequences_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        as_sequences(X)


@pytest.mark.parametrize("end", ["2024-04-01", np.inf])
def test_sequences_are_saved_as_plain_values(end):
    features = {"shop": LOG["shop"], "user": LOG["user"]}
    sequence = EventSequence(LOG["time"], LOG["what"], end=end, features=features, name="all")
    by_skops = skops.io.loads(skops.io.dumps(sequence), ["sktime_ext.events.EventSequence"])
    for loaded in (pickle.loads(pickle.dumps(sequence)), by_skops):
        assert repr(loaded) == repr(sequence)
        assert_equal(loaded.features, sequence.features)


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


FUZZ = """
import json, pathlib, random, sys
from sktime_ext.events import read_easytpp

rng, path = random.Random(0), pathlib.Path(sys.argv[1])
odd = [None, True, "", "1", "0000-00-00", [], [1], {}, -1, 10**30, 10**400, 1e308, float("nan")]
for trial in range(300):
    n = rng.choice([1, 3, 1200])
    record = {"time_since_start": [0.5 * i for i in range(n)], "type_event": [0] * n}
    key = rng.choice(list(record))
    if trial % 3 == 0:
        record[key] = rng.choice(odd)
    elif trial % 3 == 1:
        record[key][rng.randrange(n)] = rng.choice(odd)
    text = json.dumps([record])
    if trial % 3 == 2:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", "[" * 10**5, ",", "e9", '"']) + text[at + 1 :]
    path.write_text(text)
    try:
        (sequence,) = read_easytpp(path)
    except ValueError as error:
        assert str(path) in str(error), error
    else:
        (written,) = json.loads(text)
        assert sequence.times.tolist() == sorted(map(float, written["time_since_start"])), text
        assert len(sequence.types) == len(sequence)
"""


def test_a_damaged_easytpp_file_gives_its_values_or_a_clear_error(tmp_path):
    command = [sys.executable, "-c", FUZZ, tmp_path / "dev.json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def test_auto_end_is_the_last_time_of_a_log_of_several_dated_sequences():
    table = pd.DataFrame(LOG)
    last = np.datetime64("2024-03-31T12:00")
    assert [s.end for s in to_sequences(table, sequence="user")] == [last, last]
    assert to_sequences(table)[0].end is None
    assert to_sequences(table.assign(user="al"), sequence="user")[0].end is None
    assert to_sequences(table, sequence="user", end=None)[0].end is None
    assert to_sequences(table, "shop", sequence="user")[0].end is None


@pytest.mark.parametrize("wrong", ["2025-03-01", "9999-12-31"])
def test_auto_end_is_not_a_stray_date(wrong):
    days = np.datetime_as_string(np.datetime64("2024-01-01") + np.arange(90))
    table = pd.DataFrame({"id": np.arange(91) % 5, "time": [*days, wrong]})
    with pytest.warns(UserWarning, match="Sequence 0 .* row 90"):
        stray, *others = to_sequences(table, sequence="id")
    assert stray.end == np.datetime64(wrong)
    assert {sequence.end for sequence in others} == {np.datetime64(days[-1], "us")}


def test_finished_sequences():
    table = pd.DataFrame(LOG)
    assert [s.end for s in to_sequences(table, sequence="user", end=np.inf)] == [np.inf] * 2
    closed = table.assign(until=[np.inf if u == "bo" else "2024-05-01" for u in LOG["user"]])
    al, bo = to_sequences(closed, sequence="user", end="until")
    assert (al.end, bo.end) == (np.datetime64("2024-05-01"), np.inf)
    assert bo.head(3).end is None
    assert [window.end for window in to_windows(EventSequence([0, 4], end=np.inf), 2)] == [
        2,
        np.inf,
    ]
    numbers = pl.DataFrame({"id": [1, 2, 3], "time": [1, 2, 3], "until": [np.inf, 5.0, None]})
    assert [s.end for s in to_sequences(numbers, sequence="id", end="until")] == [np.inf, 5, None]


ATTRIBUTES = {
    "time": [2, 0, 1],
    "amount": [1.5, None, 3.0],
    "items": [None, 4, 5],
    "urgent": [True, None, False],
    "team": ["red", "blue", None],
}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(ATTRIBUTES),
        pd.DataFrame(ATTRIBUTES).convert_dtypes(),
        pd.DataFrame(ATTRIBUTES).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(ATTRIBUTES).astype({"team": "category", "amount": object}),
        pl.DataFrame(ATTRIBUTES),
        pl.DataFrame(ATTRIBUTES).cast({"team": pl.Categorical, "amount": pl.Decimal(9, 2)}),
        pa.table(ATTRIBUTES),
    ],
)
def test_every_table_gives_the_same_features(table):
    expected = {"amount": [np.nan, 3, 1.5], "items": [4, 5, np.nan], "urgent": [np.nan, 0, 1]}
    expected |= {"team": ["blue", None, "red"]}
    (from_log,) = to_sequences(table, features=list(expected))
    for given_as in (table, ATTRIBUTES):
        direct = EventSequence(ATTRIBUTES["time"], features=given_as)
        for name, values in expected.items():
            assert_array_equal(direct.features[name], values)
            assert_array_equal(from_log.features[name], values)
            assert_array_equal(from_log.head(2).features[name], values[:2])


def test_other_forms_of_features():
    assert_equal(
        EventSequence([1, 0], features=[[1, 2], [3, 4]]).features, {"0": [3, 1], "1": [4, 2]}
    )
    codes = EventSequence([0, 1], features={"shop": pd.Series([7, None], dtype="category")})
    assert codes.features["shop"].tolist() == ["7", None]
    delays = EventSequence([0, 1], features={"delay": pd.Series(pd.to_timedelta(["1h", None]))})
    assert_array_equal(delays.features["delay"], [3600, np.nan])
    for features, message in [
        ({"a": [1, 2, 3]}, "2 times but 3 values of feature 'a'"),
        ({"a": [[1], [2]]}, "not a collection"),
        ({"due": pd.Series(pd.to_datetime(["2024-01-01"] * 2))}, "'due' holds datetimes"),
        (np.ones((3, 2)), "one row for each"),
    ]:
        with pytest.raises(ValueError, match=message):
            EventSequence([0, 1], features=features)


@pytest.mark.parametrize("role", ["sequence", "type", "vertex", "features"])
def test_one_long_label_takes_no_more_memory_than_the_table(role):
    labels = ["x" * 2000, *["a", "b"] * 10_000]
    table = pd.DataFrame({"time": np.arange(len(labels)), "label": labels})
    tracemalloc.start()
    to_sequences(table, **{role: "label"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(labels)  # at a fixed width, each row would take 8,000 bytes


@pytest.mark.parametrize("role", ["sequence", "type", "vertex"])
def test_spellings_of_one_label_are_warned_of(role):
    table = pd.DataFrame({"time": range(4), "who": ["anna", " anna ", "ANNA", "bob"]})
    with pytest.warns(UserWarning, match="Column 'who' .* ' anna ', 'ANNA', 'anna'"):
        to_sequences(table, **{role: "who"})


def test_year_first_text_gives_its_instants():
    hours = pd.date_range("2023-03-01", periods=720, freq="h")
    text = [f"{t.year}/{t.month}/{t.day} {t.hour}:00" for t in hours]
    assert_array_equal(to_sequences(pd.DataFrame({"time": text}))[0].times, hours)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2023-03-01 10:00"] * 600 + ["0000-00-00"], "row 600"),
        (np.float32(1.7e9 + 30 * np.arange(1000)), "float32"),
        ([20231230, 20231231, 20240101, 20240102], "dates written as digits"),
        (["0.5", "1.5", "#DIV/0!"], "#DIV/0!"),
    ],
)
def test_times_that_would_be_misread_are_refused(times, message):
    for library in (pd, pl):
        with pytest.raises(ValueError, match=message):
            to_sequences(library.DataFrame({"time": times}))
    with pytest.raises(ValueError, match=message):
        as_sequences([times])
