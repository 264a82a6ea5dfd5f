"""The axis of a panel, against pandas' own ranges, and its splits by date."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext import HiPPOForecaster
from sktime_ext.series import RollingSplit


def smoothers(X, y=None, **parameters):
    y = np.ones(len(X)) if y is None else y
    return HiPPOForecaster(max_iter=0, **parameters).fit(X, y)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    ("step", "n", "seasons"),
    [
        ("30min", 400, [48, 336]),
        ("h", 200, [24, 168]),
        ("bh", 400, [8, 40]),
        ("D", 50, [7]),
        ("B", 50, [5]),
        ("W-WED", 30, [52]),
        ("MS", 30, [12]),
        ("ME", 30, [12]),
        ("QE", 9, [4]),
        ("YE", 9, []),
    ],
)
def test_the_future_continues_the_grid(step, n, seasons, zone):
    times = pd.date_range("2024-02-28", periods=2 * n, freq=step, tz=zone)
    model = smoothers(pd.DataFrame({"when": times[:n].delete([3])}))
    assert model.seasons_ == seasons
    assert model.future(n)["when"].tolist() == times[n:].tolist()


@pytest.mark.parametrize("end", ["2024-03-30", "2024-04-02", "2024-10-26", "2024-10-29"])
def test_the_daily_cycle_keeps_to_the_wall_clock(end):
    times = pd.date_range(end=end, periods=700, freq="h", tz="Europe/Berlin")
    model = smoothers(pd.DataFrame({"when": times}), 10 + 50 * (times.hour == 8))
    future = model.future(72)
    assert_allclose(model.predict(future), 10 + 50 * (future["when"].dt.hour == 8), atol=1)


def test_a_naive_hour_that_comes_twice_is_refused_with_advice():
    times = pd.date_range("2024-10-26", periods=50, freq="h", tz="Europe/Berlin")
    with pytest.raises(ValueError, match=r"row 26 .* row 27.*give the times a zone"):
        smoothers(pd.DataFrame({"when": times.tz_localize(None)}))


def test_business_days_have_no_weekend():
    times = pd.bdate_range("2024-01-01", periods=60).delete([20, 41])
    model = smoothers(pd.DataFrame({"when": times}), times.day_of_week + 1)
    assert_allclose(model.predict(model.future(10)), [1, 2, 3, 4, 5] * 2, atol=0.05)
    with pytest.raises(ValueError, match=r"row 0 .*2024-03-30.*never had a row"):
        model.predict(pd.DataFrame({"when": pd.to_datetime(["2024-03-30"])}))


@pytest.mark.parametrize(("step", "late"), [("D", "12h"), ("h", "7min"), ("MS", "9D"), ("W", "1D")])
@pytest.mark.parametrize("n", [30, 200])
def test_one_time_off_the_grid_is_named(step, late, n):
    X = pd.DataFrame({"when": pd.date_range("2000", periods=n, freq=step)})
    X.loc[17, "when"] += pd.Timedelta(late)
    with pytest.raises(ValueError, match=r"no regular grid: .*row 17"):
        smoothers(X)


def test_each_series_keeps_its_own_weekday():
    weeks = [pd.date_range("2024", periods=20, freq=step) for step in ("W-MON", "W-FRI")]
    X = pd.concat(pd.DataFrame({"key": k, "when": each[:18]}) for k, each in enumerate(weeks))
    assert smoothers(X, series="key").future(2)["when"].tolist() == [*weeks[0][18:], *weeks[1][18:]]


MONTHS = pd.date_range("2020", periods=30, freq="MS")


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(index=MONTHS),
        pd.DataFrame(index=MONTHS.to_period().rename("month")),
        pd.DataFrame({"month": MONTHS.to_period()}),
        pd.DataFrame({"month": MONTHS.strftime("%Y-%m-%d")}),
        pd.Series(MONTHS),
        MONTHS.to_numpy(),
        pl.DataFrame({"month": MONTHS.strftime("%Y-%m-%d").tolist()}),
    ],
)
def test_the_times_are_found_in_any_container(X):
    model = smoothers(X[:24], np.arange(24) % 12)
    assert_allclose(model.predict(X[24:]), np.arange(6), atol=0.3)
    assert_array_equal(model.predict(model.future(6)), model.predict(X[24:]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": MONTHS, "b": MONTHS}, r"time= .* \['a', 'b'\]"),
        ({"a": np.random.default_rng(0).random(30).cumsum()}, "no regular grid"),
        ({"a": MONTHS[:1]}, "no series has two rows"),
        ({"a": MONTHS, "b": MONTHS - MONTHS[0]}, "'b' of X holds times"),
    ],
)
def test_unclear_times_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        smoothers(pd.DataFrame(X))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=60), st.integers(1, 4), st.integers(1, 3))
def test_splits_follow_each_other_to_the_end(days, horizon, n_splits):
    days, splitter = np.array(days), RollingSplit("day", horizon, n_splits)
    X, distinct = pl.DataFrame({"day": days}), np.unique(days)
    if len(distinct) <= horizon * n_splits:
        with pytest.raises(ValueError, match="Lower horizon or n_splits"):
            list(splitter.split(X))
        return
    windows = distinct[-horizon * n_splits :].reshape(splitter.get_n_splits(), horizon)
    for (train, test), window in zip(splitter.split(X), windows, strict=True):
        assert_array_equal(test, np.flatnonzero(np.isin(days, window)))
        assert_array_equal(train, np.flatnonzero(days < window[0]))


@pytest.mark.parametrize(
    ("step", "horizon", "size"), [("MS", "3 months", 3), ("D", "7D", 7), ("B", "14D", 10)]
)
def test_a_split_may_be_a_length_of_time(step, horizon, size):
    X = pd.DataFrame({"when": pd.date_range("2024-02-01", periods=70, freq=step, tz="Europe/Rome")})
    tests = [test for _, test in RollingSplit(None, horizon, 5).split(X)]
    assert_array_equal(tests, np.arange(70 - 5 * size, 70).reshape(5, size))
