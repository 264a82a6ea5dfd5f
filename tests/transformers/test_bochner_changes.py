"""The time encoder on what only looks like a fault: closing days, jumps and passing episodes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sktime_ext import BochnerTimeEncoder

seeds = pytest.mark.parametrize("seed", range(3))
DAYS = pd.date_range("2016-01-01", "2020-12-31")
WEEKLY = np.array([1, 1, 1, 1, 1.1, 1.3, 0.6])[DAYS.day_of_week]


def forecast(y, horizon, alpha=1.0, **parameters):
    model = make_pipeline(BochnerTimeEncoder(**parameters), Ridge(alpha))
    return model.fit(DAYS[:-horizon], y[:-horizon]).predict(DAYS[-horizon:])


def noise(seed):
    return np.random.default_rng(seed).normal(size=len(DAYS))


@seeds
@pytest.mark.parametrize("effect", [-100, -1000, 1e5])
@pytest.mark.parametrize("day", ["Christmas", "fourth Thursday of November"])
def test_a_special_day_is_found_however_strong(day, effect, seed):
    is_special = (DAYS.month == 12) & (DAYS.day == 25)
    if day != "Christmas":
        is_special = (DAYS.month == 11) & (DAYS.day_of_week == 3) & ((DAYS.day - 1) // 7 == 3)
    predicted = forecast(1000 + effect * is_special + 10 * noise(seed), 366)
    assert (predicted[is_special[-366:]] - 1000) / effect > 0.7


@seeds
@pytest.mark.parametrize("jump", [50, -8])
@pytest.mark.parametrize("n_days", [10, 40, 400])
@pytest.mark.parametrize("week", [0, 30])
def test_a_level_that_jumps_and_stays_is_followed(week, n_days, jump, seed):
    truth = 100 + week * WEEKLY + jump * (np.arange(len(DAYS)) >= len(DAYS) - 28 - n_days)
    assert abs(forecast(truth + noise(seed), 28) - truth[-28:]).mean() < 0.3 * abs(jump)


@seeds
@pytest.mark.filterwarnings("ignore:1 outlier")
@pytest.mark.parametrize("height", [10, 50, 500])
@pytest.mark.parametrize("n_days", [1, 2])
def test_a_spike_in_the_last_rows_is_not_chased(n_days, height, seed):
    truth = 100 + np.arange(len(DAYS)) / 100
    y = truth + noise(seed)
    y[-28 - n_days : -28] += height
    # Ridge itself spreads a spike that is kept over its coefficients.
    assert abs(np.mean(forecast(y, 28) - truth[-28:])) < 0.1 * height


@seeds
@pytest.mark.parametrize(("is_listed", "bound"), [(False, 3), (True, 1.5)])
def test_a_passing_episode_does_not_come_back(is_listed, bound, seed):
    truth = (100 + np.arange(len(DAYS)) / 50) * WEEKLY
    is_closed = (DAYS >= "2018-03-16") & (DAYS < "2018-07-02")
    y = truth * np.where(is_closed, 0.2, 1) + noise(seed)
    predicted = forecast(y, 366, holidays=DAYS[is_closed] if is_listed else None)
    assert abs(predicted - truth[-366:]).mean() < bound


@seeds
def test_small_counts_are_numbers(seed):
    counts = np.random.default_rng(seed).binomial(3, np.linspace(0, 1, len(DAYS)))
    assert_allclose(forecast(counts, 200), forecast(counts + 1e-6, 200), atol=1e-4)
    assert forecast(counts, 200).mean() == pytest.approx(counts[-200:].mean(), abs=0.2)


FEASTS = pd.to_datetime(["2016-03-27", "2017-04-16", "2018-04-01", "2019-04-21", "2020-04-12"])


@pytest.mark.parametrize("dtype", [bool, "boolean", int])
def test_holidays_as_flags_by_date(dtype):
    flags = pd.Series(DAYS.isin(FEASTS), DAYS).astype(dtype)
    expected = BochnerTimeEncoder(holidays=FEASTS).fit_transform(DAYS)
    assert_allclose(BochnerTimeEncoder(holidays=flags).fit_transform(DAYS), expected)


@seeds
@pytest.mark.parametrize("first", [-5, -3, 0])
def test_an_effect_that_lasts_six_days_around_a_holiday(first, seed):
    lasts = sum(DAYS.isin(FEASTS + pd.Timedelta(days=k)) for k in range(first, first + 6))
    holidays = dict.fromkeys(FEASTS, "feast") | {f"{y}-10-03": "other" for y in range(2016, 2021)}
    # The default penalty would take a fifth off an effect that was seen four times.
    predicted = forecast(100 + 20 * lasts + noise(seed), 366, alpha=0.01, holidays=holidays)
    assert_allclose(predicted[lasts[-366:] > 0], 120, atol=2)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("steps", [("MS", "ME"), ("ME", "MS"), ("QS", "QE"), ("QE", "QS")])
def test_either_end_of_a_month_stands_for_that_month(steps, zone):
    fitted, asked = (pd.date_range("2000", periods=72, freq=step, tz=zone) for step in steps)
    y = np.arange(72) / 9 + np.resize(np.random.default_rng(0).normal(size=12), 72)
    model = make_pipeline(BochnerTimeEncoder(), Ridge()).fit(fitted[:60], y[:60])
    assert_allclose(model.predict(asked), model.predict(fitted), atol=1e-3)
