import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.datasets import make_hawkes
from sktime_ext.events import EventSequence
from sktime_ext.plot import ForecastDisplay, InfluenceDisplay, IntensityDisplay

TYPES = ["$5 or $x^{", "_refund"]
X = [
    EventSequence(
        np.datetime64("2024-01-01") + (s.times * 3600).astype("m8[s]"),
        np.take(TYPES, s.types),
        end=np.inf,
    )
    for s in make_hawkes(20, 12, random_state=0)
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return TransformerHawkesRegressor(d_model=8, n_layers=1, max_epochs=2, random_state=0).fit(X)


def test_the_forecast_continues_the_count(model):
    history = X[0].head(3)
    display = ForecastDisplay.from_estimator(model, history, "4h")
    assert_array_equal(display.history_.get_ydata(), [1, 2, 3, 3])
    assert_array_equal(display.times[[0, -1]], history.times[-1] + np.array([0, 4], "m8[h]"))
    error = display.counts[:, -1].std() / np.sqrt(len(display.counts))
    expected = 3 + model.predict_count([history], "4h", n_samples=2000)[0]
    assert_allclose(display.line_.get_ydata()[[0, -1]], [3, expected], atol=4 * error)
    display.figure_.canvas.draw()


def test_a_forecast_to_the_finish(model):
    assert ForecastDisplay.from_estimator(model, X[0].head(3), np.inf, n_samples=9).counts.any()
    assert not ForecastDisplay.from_estimator(model, X[0], np.inf, n_samples=9).counts.any()
    assert IntensityDisplay.from_estimator(model, X[0]).times[-1] == X[0].times[-1]


def test_influence_shows_labels_as_text(model):
    display = InfluenceDisplay.from_estimator(model, X)
    assert_array_equal(display.image_.get_array(), model.influence(X))
    assert (display.ax_.get_xlabel(), len(display.ax_.texts)) == ("Cause", 4)
    display.figure_.canvas.draw()  # the first label is not valid mathtext
