import datetime as dt
import re
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktime_ext._inputs.time.timestamps import read_period, read_times

TEXT = ["2021-03-27T09:00:00", None, "2021-03-28T09:00:01"]
SECONDS = [1616835600, np.nan, 1616922001]
NAIVE = pd.to_datetime(pd.Series(TEXT))
BERLIN = NAIVE.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")


@pytest.mark.parametrize(
    "column",
    [
        *(np.array(TEXT, f"M8[{unit}]") for unit in ("s", "ms", "us", "ns")),
        TEXT,
        [TEXT[0], np.nan, TEXT[2]],
        [" 2021/03/27 09:00", "", "2021-03-28 09:00:01.000000000"],
        [NAIVE[0].to_pydatetime(), pd.NaT, TEXT[2]],
        list(NAIVE.to_numpy()),
        np.ma.array(np.array([TEXT[0], TEXT[0], TEXT[2]], "M8[s]"), mask=[0, 1, 0]),
        NAIVE,
        pd.DatetimeIndex(NAIVE),
        NAIVE.copy().astype("timestamp[us][pyarrow]"),  # pandas 3.0 overwrites the source's NaT
        NAIVE.astype("category"),
        NAIVE.dt.to_period("s"),
        pd.Series(TEXT),
        pd.Series(TEXT, dtype="string"),
        pl.Series(TEXT),
        pa.array(TEXT),
        pa.chunked_array([pa.array(NAIVE)]),
        ["2021/3/27 9:00", "N/A", "2021.03.28 9:00:01"],
        ["20210327T090000", "NaT", "20210328T090001"],
        np.array([TEXT[0], "", TEXT[2]], "S"),
        [NAIVE[0].to_pydatetime(), "", TEXT[2]],
        pl.from_pandas(NAIVE),
    ],
)
def test_naive_datetimes_in_any_container(column):
    times = read_times(column)
    assert (times.kind, times.zone) == ("datetime", None)
    assert_array_equal(times.since(), SECONDS)


@pytest.mark.parametrize(
    ("column", "zone"),
    [
        (BERLIN, "Europe/Berlin"),
        (list(BERLIN), "Europe/Berlin"),
        (pl.from_pandas(BERLIN), "Europe/Berlin"),
        (BERLIN.copy().astype("timestamp[us, tz=Europe/Berlin][pyarrow]"), "Europe/Berlin"),
        (BERLIN.dt.tz_convert("dateutil/Europe/Berlin"), "Europe/Berlin"),
        (pa.array(BERLIN), "Europe/Berlin"),
        (BERLIN.dt.tz_convert("UTC"), "UTC"),
        (BERLIN.dt.tz_convert(dt.timezone(-dt.timedelta(hours=3.5))), "-03:30"),
        (["2021-03-27T09:00:00Z", None, "2021-03-28 09:00:01 UTC"], "UTC"),
        (["2021-03-27T10:00+01", None, "2021-03-28T11:00:01+0200"], "+01:00,+02:00"),
    ],
)
def test_aware_datetimes_in_any_container(column, zone):
    times = read_times(column)
    assert times.zone == zone
    assert_array_equal(times.since(), SECONDS)
    assert_array_equal(times.wall_clock("Europe/Berlin").since() % 86400, [36000, np.nan, 39601])


def test_stated_offsets_give_the_wall_clock_or_an_error():
    times = read_times(["2021-03-27T09:00+01:00", "2021-03-28T09:00+02:00"])
    assert_array_equal(times.wall_clock(times.zone).since() % 86400, [32400, 32400])
    with pytest.raises(ValueError, match="named zone"):
        read_times(["2021-03-27T08:00Z"]).wall_clock(times.zone)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(-3 * 10**9, 5 * 10**9),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Africa/Casablanca"]),
)
def test_wall_clock_equals_zoneinfo(start, zone):
    stamps = [dt.datetime.fromtimestamp(start + k * 777_777, ZoneInfo(zone)) for k in range(50)]
    expected = read_times([stamp.replace(tzinfo=None) for stamp in stamps]).since()
    assert_array_equal(read_times(stamps).wall_clock(zone).since(), expected)


def test_wall_clock_changes_on_the_second():
    times = read_times(["2021-03-28T00:59:59Z", "2021-03-28T01:00:00Z"])
    assert np.diff(times.wall_clock("Europe/Berlin").since()) == 3601


@pytest.mark.parametrize("wrap", [list, pl.Series, lambda v: pd.Series(v, dtype="Int64")])
def test_epoch_nanoseconds_stay_exact_beside_a_null(wrap):
    times = read_times(wrap([1_700_000_000_000_000_001, None, 1_700_000_000_000_000_004]))
    assert_array_equal(times.since(times.earliest()), [0, np.nan, 3])


@pytest.mark.parametrize("wrap", [list, pd.to_datetime, lambda v: list(pd.to_datetime(v))])
def test_nanoseconds_of_datetimes_are_kept(wrap):
    times = read_times(wrap(["2021-01-01T00:00:00.000000001", "2021-01-01T00:00:00.000000004"]))
    assert_array_equal(times.since(times.earliest()), [0, 3e-9])


@pytest.mark.parametrize("wrap", [lambda v: v, pl.Series, lambda v: list(map(str, v))])
def test_dates_outside_the_nanosecond_range(wrap):
    dates = [dt.date(1500, 1, 1), dt.date(9999, 12, 31)]
    times = read_times(wrap(dates))
    assert times.since(times.earliest())[1] == (dates[1] - dates[0]).total_seconds()


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, lambda v: np.array(v, "m8[ms]")])
def test_durations(wrap):
    times = read_times(wrap([dt.timedelta(seconds=-1.5), None, dt.timedelta(days=1)]))
    assert times.kind == "duration"
    assert_array_equal(times.since(), [-1.5, np.nan, 86400])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["03/04/2021"], "day and month"),
        (["today"], "ISO 8601"),
        (["2021-13-01"], "ISO 8601"),
        (["2021-03-04 09:00 PM"], "ISO 8601"),
        (["2021-03-04 09:00+25:00"], "ISO 8601"),
        (["2021-03-04 09:00", "2021-03-04 09:00Z"], "mixes"),
        ([NAIVE[0], BERLIN[0]], "mixes naive"),
        ([NAIVE[0], 3], "mixes"),
        ([1.0, np.inf], "infinity, at row 1"),
        (np.zeros((2, 2)), "one column"),
    ],
)
def test_unclear_columns_are_refused(column, message):
    with pytest.raises(ValueError, match=message):
        read_times(column)


def test_naive_and_aware_times_are_not_compared():
    with pytest.raises(ValueError, match=r"naive.*aware"):
        read_times(NAIVE).check_like("datetime", "UTC", "X")


@pytest.mark.parametrize(
    ("period", "seconds"),
    [
        ("1D", 86400),
        ("D", 86400),
        ("2 weeks", 1209600),
        ("1h30min", 5400),
        ("250ms", 0.25),
        ("1.5s", 1.5),
        ("1 year", 31556952),
        (dt.timedelta(hours=2), 7200),
        (pd.Timedelta("7D"), 604800),
        (np.timedelta64(3, "m"), 180),
        (60, 60),
    ],
)
def test_periods(period, seconds):
    assert read_period(period, "datetime") == seconds


@pytest.mark.parametrize("period", ["1M", "", "5", "-1D", 0, -1, np.nan, None, True])
def test_bad_periods_are_refused(period):
    with pytest.raises(ValueError, match="periods"):
        read_period(period, "datetime")


def test_a_calendar_period_needs_a_known_unit():
    with pytest.raises(ValueError, match="unit is unknown"):
        read_period("1D", "number")


TEXT_CONTAINERS = [list, np.array, pd.Series, pl.Series, pa.array]
HOURLY = pd.date_range("2023-03-01", periods=1500, freq="h")


@pytest.mark.parametrize("wrap", TEXT_CONTAINERS)
def test_a_long_column_without_leading_zeros(wrap):
    text = [f"{t.year}/{t.month}/{t.day} {t.hour}:00" for t in HOURLY]
    assert_array_equal(read_times(wrap(text)).since(), HOURLY.as_unit("s").asi8)


@pytest.mark.parametrize("wrap", TEXT_CONTAINERS)
@pytest.mark.parametrize("bad", ["2023-03-01 24:00", "0000-00-00", "2023-02-30", "now", "17", "é"])
def test_a_bad_stamp_in_a_long_column_is_named(wrap, bad):
    text = list(map(str, HOURLY))
    text[1234] = bad
    with pytest.raises(ValueError, match=f"'{bad}' at row 1234"):
        read_times(wrap(text))


@pytest.mark.parametrize("cells", [["0.5", "1.5", "#DIV/0!", "3"], [0.5, None, "#DIV/0!", 3]])
def test_a_bad_cell_among_numbers_is_named(cells):
    with pytest.raises(ValueError, match=re.escape("'#DIV/0!' at row 2, among numbers")):
        read_times(pd.Series(cells))


def test_numbers_as_text_are_numbers():
    times = read_times([" 2021.5", "", "1.5e-3", "7"])
    assert times.kind == "number"
    assert_array_equal(times.since(), [2021.5, np.nan, 0.0015, 7])
    exact = read_times(["1700000000000000001", "1700000000000000004"])
    assert_array_equal(exact.since(exact.earliest()), [0, 3])


@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("step", [0.01, 1, 60, 3600])
def test_epoch_seconds_in_float32_are_refused(wrap, step):
    with pytest.raises(ValueError, match=r"float32.*too coarse"):
        read_times(wrap((1.7e9 + step * np.arange(1000)).astype("f4")))


@pytest.mark.parametrize(
    "values",
    [(1000 + np.arange(100) / 7).astype("f2"), (1.7e18 + np.arange(1000)).astype("f8")],
)
def test_other_coarse_floats_are_refused(values):
    with pytest.raises(ValueError, match="too coarse"):
        read_times(values)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(10**7, 10**7 + 500, dtype="f4"),
        np.random.default_rng(0).random(10**6, "f4"),
        (1.7e9 + 86400 * np.arange(100)).astype("f4"),
        1.7e18 + 1e9 * np.arange(100),
        20231201 + np.arange(500),
        20231201 + np.arange(20),
    ],
)
def test_numbers_that_are_sound_times_are_kept(values):
    assert_array_equal(read_times(values).since(), values)


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize(
    ("pattern", "step"), [("%Y%m", "MS"), ("%Y%m%d", "D"), ("%Y%m%d%H", "h"), ("%Y%m%d%H%M%S", "h")]
)
def test_dates_written_as_digits_get_advice_that_works(pattern, step, kind):
    dates = pd.date_range("2023-12-01", periods=60, freq=step)
    column = pd.Series(map(kind, dates.strftime(pattern)))
    with pytest.raises(ValueError, match=f'dates.*plain numbers.*format="{pattern}"'):
        read_times(column)
    converted = read_times(pd.to_datetime(column.astype("int64").astype(str), format=pattern))
    assert_array_equal(converted.since(), dates.as_unit("s").asi8)


@pytest.mark.parametrize(
    ("fitted", "given", "hour"),
    [
        ("2024-01-10T09:00+01:00", "2024-07-01T09:00+02:00", 9),
        ("2024-07-10T09:00-04:00", "2024-12-01T09:00-05:00", 9),
        ("2024-01-10T09:00+01:00", pd.Timestamp("2024-07-01T09:00", tz="Europe/Berlin"), 9),
        ("2024-01-10T09:00+00:00", "2024-07-01T09:00+01:00", 9),
        ("2024-07-10T09:00+01:00", "2024-12-01T09:00+00:00", 9),
        ("2024-01-10T09:00+01:00", "2024-01-11T08:00+00:00", 9),
        ("2024-07-10T09:00+01:00", "2024-12-01T08:00Z", 9),
        ("2024-01-10T09:00+01:00", "2024-01-11T17:00+09:00", 9),
        ("2024-01-10T09:00Z", "2024-07-01T09:00+01:00", 8),
    ],
)
def test_summer_time_after_one_stated_offset(fitted, given, hour):
    seen = read_times([fitted])
    wall = read_times([given]).wall_clock(seen.zone, seen.earliest())
    assert wall.since()[0] % 86400 == 3600 * hour
