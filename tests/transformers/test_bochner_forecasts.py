"""The manual's recipe, with no scaler and no tuned penalty: trends, calendars and holidays."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

from sktime_ext import BochnerTimeEncoder

seeds = pytest.mark.parametrize("seed", range(3))
DAYS = pd.date_range("2016-01-01", "2021-12-31")
# Dates that move from year to year, as Easter does.
FEASTS = DAYS[np.random.default_rng(0).choice(len(DAYS), 40, replace=False)]


def forecast(times, y, horizon, **parameters):
    """Return the fitted encoder, and the forecast of the last `horizon` rows."""
    X, y = np.asarray(times)[:, None], np.asarray(y)
    model = make_pipeline(BochnerTimeEncoder(**parameters), Ridge())
    model.fit(X[:-horizon], y[:-horizon])
    return model[0], model.predict(X[-horizon:])


def names(encoder):
    return [name.removeprefix("x0_") for name in encoder.get_feature_names_out()]


@pytest.mark.parametrize("step", ["YS", "QE", "MS", "ME", "W", "D", "h", None])
@pytest.mark.parametrize("scale", [1, -1e-6])
def test_a_straight_line_goes_on(step, scale):
    times = pd.date_range("1900", periods=144, freq=step) if step else np.arange(144)
    encoder, predicted = forecast(times, scale * np.arange(144), 24)
    assert_allclose(predicted / scale, np.arange(120, 144), atol=0.5)
    assert names(encoder)[-1] == "trend"


@seeds
@pytest.mark.parametrize("parameters", [{}, {"periods": ["1 year"]}])
@pytest.mark.parametrize("n_years", [4, 12])
def test_a_season_that_grows_with_its_trend(seed, parameters, n_years):
    rng, months = np.random.default_rng(seed), np.arange(12 * n_years)
    truth = (100 + 2 * months) * (1 + 0.15 * rng.normal(size=12))[months % 12]
    times = pd.date_range("2000", periods=len(months), freq="MS")
    _, predicted = forecast(times, truth * rng.normal(1, 0.01, len(months)), 12, **parameters)
    assert np.abs(predicted / truth[-12:] - 1).mean() < 0.02  # twice the noise


def test_a_random_walk_stays_where_it_ended():
    errors, n_trends = [], 0
    for seed in range(30):
        y = np.random.default_rng(seed).normal(size=400).cumsum()
        encoder, predicted = forecast(DAYS[:400], y, 50)
        errors.append([np.abs(predicted - y[-50:]).mean(), np.abs(y[-51] - y[-50:]).mean()])
        n_trends += "trend" in names(encoder)
    ours, last_value = np.mean(errors, axis=0)
    assert ours < 1.2 * last_value  # which is the best possible forecast
    assert n_trends <= 3


@seeds
def test_noise_gets_no_extra_columns(seed):
    encoder, _ = forecast(DAYS, np.random.default_rng(seed).standard_t(3, len(DAYS)), 1)
    assert len(names(encoder)) == 2 * encoder.periods_.size


def test_each_output_has_its_own_trend():
    steps = np.arange(200)
    y = np.c_[steps, np.minimum(steps, 100)]
    assert_allclose(forecast(DAYS[:200], y, 20)[1], y[-20:], atol=1)


@pytest.mark.parametrize(
    ("step", "days"),
    [("D", 1), ("B", 1), ("W", 7), ("MS", 30), ("ME", 30), ("BME", 30), ("QS", 90)],
)
@pytest.mark.parametrize("with_y", [False, True])
def test_no_column_is_spent_on_what_the_times_cannot_resolve(step, days, with_y):
    times = pd.date_range("2010", "2020", freq=step)
    y = np.random.default_rng(0).normal(size=12)[times.month - 1] if with_y else None
    encoder = BochnerTimeEncoder().fit(times, y)
    assert encoder.transform(times).std(axis=0).min() > 0.01
    assert encoder.periods_.min() >= 1.9 * days * 86_400


def test_months_and_years_follow_the_calendar():
    yearly = BochnerTimeEncoder(periods=["1 year"]).fit(DAYS)
    assert_allclose(*yearly.transform(["1900-12-25T06:00", "2024-12-25T06:00"]), atol=1e-9)
    monthly = BochnerTimeEncoder(periods=["1 month"]).fit(DAYS)
    Z = monthly.transform(pd.date_range("2019", periods=30, freq="MS"))
    assert_allclose(Z - Z[0], 0, atol=1e-9)


@seeds
@pytest.mark.parametrize("step", ["D", "B"])
@pytest.mark.parametrize(
    ("offset", "name"),
    [
        ("MS", "day_1"),
        ("ME", "last_day"),
        ("BMS", "business_day_1"),
        ("BME", "last_business_day"),
        ("BQE", "last_business_day_of_quarter"),
        ("WOM-3FRI", "Fri_3"),
    ],
)
def test_days_that_stand_out(seed, step, offset, name):
    times = pd.date_range(DAYS[0], DAYS[-1], freq=step)
    spikes = times.isin(pd.date_range(DAYS[0], DAYS[-1], freq=offset))
    truth = 8 * spikes + (times.day_of_week == 0)
    y = truth + np.random.default_rng(seed).normal(0, 0.5, len(times))
    encoder, predicted = forecast(times, y, 365)
    assert name in names(encoder)
    assert r2_score(y[-365:], predicted) > 0.95 * r2_score(y[-365:], truth[-365:])


def test_days_are_those_of_the_wall_clock():
    hours = pd.date_range("2020", "2021", freq="h", tz="Asia/Tokyo")
    encoder = BochnerTimeEncoder(holidays=["2020-05-05"]).fit(hours, 1.0 * hours.is_month_end)
    Z = pd.DataFrame(encoder.transform(hours.tz_convert("UTC")), columns=names(encoder))
    assert_array_equal(Z["last_day"], hours.is_month_end)
    assert_array_equal(Z["holiday"], hours.date == dt.date(2020, 5, 5))


class LazyHolidays(dict):
    """Fills in a year when asked about it, as the objects of the `holidays` package do."""

    def get(self, date):
        self.update({day.date(): "feast" for day in FEASTS[FEASTS.year == date.year]})
        return super().get(date)


@pytest.mark.parametrize(
    "holidays",
    [
        FEASTS,
        set(FEASTS.date),
        list(FEASTS.strftime("%Y-%m-%d")),
        pl.Series(FEASTS),
        FEASTS.tz_localize("Asia/Tokyo"),
        pd.Series("feast", FEASTS),
        dict.fromkeys(FEASTS, "feast"),
        LazyHolidays(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_holidays_that_close_working_days(holidays):
    truth = 10.0 * ((DAYS.day_of_week < 5) & ~DAYS.isin(FEASTS))
    y = truth + np.random.default_rng(0).normal(0, 0.5, len(DAYS))
    n_given = len(holidays)
    _, predicted = forecast(DAYS, y, 730, holidays=holidays)
    assert np.abs(predicted - truth[-730:])[DAYS[-730:].isin(FEASTS)].mean() < 1
    assert len(holidays) == n_given


def test_each_named_holiday_has_its_own_effect():
    truth = 10.0 * DAYS.isin(FEASTS[:20]) - 10.0 * DAYS.isin(FEASTS[20:])
    holidays = dict(zip(FEASTS, ["fair"] * 20 + ["fast"] * 20, strict=True))
    encoder, predicted = forecast(DAYS, truth, 365, holidays=holidays)
    assert {"holiday", "holiday_fair", "holiday_fast"} <= set(names(encoder))
    assert r2_score(truth[-365:], predicted) > 0.95


@pytest.mark.parametrize("label", ["left", "right"])
def test_holidays_in_weekly_totals(label):
    weekly = pd.Series(1.0 * DAYS.isin(FEASTS), DAYS).resample("W", label=label, closed=label).max()
    _, predicted = forecast(weekly.index, weekly, 100, holidays=FEASTS)
    assert r2_score(weekly[-100:], predicted) > 0.95


def test_a_holiday_has_its_own_daily_cycle():
    hours = pd.date_range(DAYS[0], DAYS[-1], freq="3h")
    on_holiday = hours.normalize().isin(FEASTS)
    truth = np.sin(2 * np.pi * np.asarray(hours.hour) / 24) * ~on_holiday
    _, predicted = forecast(hours, truth, 6000, holidays=FEASTS)
    assert np.abs(predicted - truth[-6000:])[on_holiday[-6000:]].max() < 0.1


def tides(seed):
    hours, rng = np.arange(2000), np.random.default_rng(seed)
    y = np.sin(2 * np.pi * hours / 24) + np.sin(2 * np.pi * hours / 12.42) + hours / 1000
    return np.datetime64("2024-01-01T00") + hours, y + rng.normal(0, 0.2, 2000), rng.integers(2000)


@seeds
@pytest.mark.parametrize("outlier", [-999, 1e30, np.datetime64("1970"), np.datetime64("9999")])
def test_one_outlier_is_as_good_as_missing(seed, outlier):
    times, y, row = tides(seed)
    clean = BochnerTimeEncoder().fit(np.delete(times, row), np.delete(y, row))
    later = times + 2000
    (times if isinstance(outlier, np.datetime64) else y)[row] = outlier
    with pytest.warns(UserWarning, match=f"1 outlier.* row {row},"):
        encoder = BochnerTimeEncoder().fit(times, y)
    assert_allclose(np.sort(encoder.periods_[0, :2]), [12.42 * 3600, 86_400], rtol=1e-3)
    assert_allclose(encoder.transform(later), clean.transform(later), atol=1e-9)


@seeds
def test_an_outlying_time_does_not_flatten_the_next_models_trend(seed):
    times, y, _ = tides(seed)
    times[5] = np.datetime64("1970")
    with pytest.warns(UserWarning, match="1 outlier"):
        assert r2_score(y[-200:], forecast(times, y, 200)[1]) > 0.9


@seeds
def test_many_codes_do_not_hide_the_periods(seed):
    times, y, _ = tides(seed)
    y[np.random.default_rng(seed).choice(2000, 15, replace=False)] = -9999
    with pytest.warns(UserWarning, match="outlier"):
        periods = BochnerTimeEncoder().fit(times, y).periods_[0, :2]
    assert_allclose(np.sort(periods), [12.42 * 3600, 86_400], rtol=1e-3)
