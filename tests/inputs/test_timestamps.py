import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktime_ext._inputs.timestamps import read_period, read_times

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
        (["20210304"], "ISO 8601"),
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
