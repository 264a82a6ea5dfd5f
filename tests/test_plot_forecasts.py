import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext import HiPPOForecaster
from sktime_ext.plot._forecasts import SeriesForecastDisplay


def test_the_display_shows_one_series_after_its_history():
    days = pd.date_range("2024", periods=50, tz="Asia/Tokyo")
    X = pd.DataFrame({"store": np.repeat(["a", "b"], 50), "day": days.append(days)})
    y, is_past = np.random.default_rng(0).normal(10, 1, 100), X["day"] < days[45]
    model = HiPPOForecaster(5, series="store", max_iter=0).fit(X[is_past], y[is_past])
    future, truth = X[~is_past][::-1], y[~is_past][::-1]
    ax = Figure().subplots()
    shown = SeriesForecastDisplay.from_estimator(model, future, truth, series="a", level=0.9, ax=ax)
    assert_allclose(shown.line_.get_ydata(), model.predict(X[45:50]))
    assert_allclose(shown.bounds.T, model.predict_quantiles(X[45:50], [0.05, 0.95]))
    assert_array_equal(shown.times, days[45:].tz_localize(None))
    assert_array_equal(shown.observed[1], y[25:50])
    assert ax.get_title() == "a"
    with pytest.raises(ValueError, match="no row of series 'c'"):
        SeriesForecastDisplay.from_estimator(model, series="c", ax=ax)
