"""
Forecasting many stores at once
===============================

One ``HiPPOForecaster`` learns from the daily sales of 30 simulated stores, whose sizes differ a
thousandfold. It is told of promotions, and forecasts four weeks with intervals. A back-test
compares it with repeating the last week.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sktime_ext import HiPPOForecaster
from sktime_ext.plot import SeriesForecastDisplay
from sktime_ext.series import RollingSplit

N_STORES, HORIZON = 30, 28

rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=300)
shape = N_STORES, len(days)
promotion = rng.random(shape) < 0.1
means = np.geomspace(0.3, 300, N_STORES)[:, None] * np.exp(rng.normal(0, 0.015, shape).cumsum(1))
means *= np.array([1, 0.9, 0.9, 1, 1.2, 1.6, 0.7])[days.day_of_week] * (1 + 0.8 * promotion)
means[20, -HORIZON - 7 :] *= 2  # its neighbour closed a week before the last forecast
X = pd.DataFrame(
    {
        "store": np.arange(N_STORES).repeat(len(days)),
        "day": np.tile(days, N_STORES),
        "promotion": promotion.ravel(),
    }
)
y = rng.poisson(means).ravel()

# %%
# ``RollingSplit`` cuts all stores at the same dates.

for train, test in RollingSplit("day", HORIZON, n_splits=2).split(X):
    model = HiPPOForecaster(HORIZON, series="store").fit(X.iloc[train], y[train])
    low, median, high = model.predict_quantiles(X.iloc[test], [0.1, 0.5, 0.9]).T
    last_week = np.tile(y[train].reshape(N_STORES, -1)[:, -7:], HORIZON // 7).ravel()
    print(
        f"from {X['day'][test[0]]:%d %b}: mean error {abs(median - y[test]).mean():.1f}, "
        f"repeating last week {abs(last_week - y[test]).mean():.1f}; "
        f"the 80% intervals cover {((low <= y[test]) & (y[test] <= high)).mean():.0%}"
    )

# %%
# The largest store, the one whose sales doubled, and one that mostly sells nothing.

figure, axes = plt.subplots(3, figsize=(8, 7), layout="constrained", sharex=True)
for store, ax in zip([29, 20, 0], axes, strict=True):
    SeriesForecastDisplay.from_estimator(model, X.iloc[test], y[test], series=store, ax=ax)
    ax.set(title=f"Store {store}", xlabel="", ylabel="Sales")
plt.show()
