import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sktime.utils.estimator_checks import check_estimator

from sktime_ext import HiPPOForecaster
from sktime_ext.adapters import to_sktime


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Forecasters' predict_proba requires skpro")
@pytest.mark.filterwarnings(r"ignore::DeprecationWarning:sktime\.")  # its own calls of pandas
def test_sktimes_own_checks():
    adapter = to_sktime(HiPPOForecaster(max_iter=2))
    results = check_estimator(adapter, raise_exceptions=True, verbose=False)
    assert set(results.values()) == {"PASSED"}


@pytest.mark.parametrize("as_periods", [False, True])
def test_a_panel_gets_the_estimators_own_forecasts(as_periods):
    rng, days = np.random.default_rng(0), pd.date_range("2024", periods=60)
    table = pd.DataFrame({"store": np.repeat(["a", "b"], 60), "day": np.tile(days, 2)})
    table["offer"] = 1.0 * (rng.random(120) < 0.3)
    sales = 10 + 5 * table["offer"] + rng.normal(size=120)
    past, newer = table["day"] < days[50], table["day"].isin(days[50:57])
    future = table["day"] >= days[57]
    model = HiPPOForecaster(3, series="store", max_iter=5).fit(table[past], sales[past])
    expected = model.update(table[newer], sales[newer]).predict_quantiles(table[future], [0.5, 0.9])

    indexed = table.assign(day=table["day"].dt.to_period("D")) if as_periods else table
    X = indexed.set_index(["store", "day"])
    y = sales.to_frame("sales").set_axis(X.index)
    past, newer, future = past.to_numpy(), newer.to_numpy(), future.to_numpy()
    adapter = to_sktime(HiPPOForecaster(max_iter=5)).fit(y[past], X[past], fh=[1, 2, 3])
    predicted = adapter.update(y[newer], X[newer]).predict(X=X[future])
    pd.testing.assert_frame_equal(predicted, y[future].assign(sales=expected[:, 0]))
    interval = adapter.predict_interval(X=X[future], coverage=0.8)
    assert_allclose(interval["sales", 0.8, "upper"], expected[:, 1])
