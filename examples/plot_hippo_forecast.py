"""
Forecasting from HiPPO memory
=============================

Forecast the next day's total of bike rentals from the last four weeks of hourly counts. Plain lags
spend a feature on every hour. HiPPO fits the weeks into as many features as it is given. (For
forecasts from a table, without building features, use ``HiPPOForecaster``.)

Pass the folder that holds ``tabular/bike_sharing_hour.csv``: the ``hour.csv`` of the UCI Bike
Sharing data (Fanaee-T and Gama 2013, https://archive.ics.uci.edu/dataset/275). Without it, as in
the manual, the rentals are simulated.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sktime_ext import HiPPOFeaturizer

HISTORY, HORIZON = 4 * 168, 24

if len(sys.argv) > 1:
    table = pd.read_csv(Path(sys.argv[1]) / "tabular" / "bike_sharing_hour.csv")
    hour = pd.to_datetime(table["dteday"], format="mixed") + pd.to_timedelta(table["hr"], "h")
    rentals = table["cnt"].set_axis(hour).asfreq("h", fill_value=0).to_numpy(float)  # no row: none
    source = "Washington, D.C."
else:
    rng, hour = np.random.default_rng(0), np.arange(2 * 365 * 24)
    rush = 0.2 + sum(np.exp(-(((hour % 24 - peak) / 2) ** 2)) for peak in (8, 17))
    season = 1.2 - 0.6 * np.cos(2 * np.pi * hour / (365 * 24))
    weather = np.exp(np.convolve(rng.normal(0, 0.05, len(hour)), np.ones(24), "same"))
    rentals = rng.poisson(300 * rush * season * weather * np.where(hour % 168 < 120, 1, 0.7))
    source = "simulated"

# %%
# A case is the history up to one hour. The gap keeps each training target out of the test period.

windows = sliding_window_view(rentals, HISTORY + HORIZON)[::5]
X, y = windows[:, :HISTORY], windows[:, HISTORY:].sum(axis=1)
folds = TimeSeriesSplit(5, gap=HORIZON // 5 + 1)


def error(features):
    model = make_pipeline(features, StandardScaler(), RidgeCV(np.logspace(-2, 5, 8)))
    return -cross_val_score(model, X, y, cv=folds, scoring="neg_mean_absolute_error").mean()


def lags(n):
    return FunctionTransformer(lambda X: X[:, -n:])


sizes = [4, 8, 16, 32, 64, 128]
errors = {
    "plain lags": [error(lags(n)) for n in sizes],
    "legt, four weeks": [error(HiPPOFeaturizer(n, "legt")) for n in sizes],
    "lagt, fading over two days": [error(HiPPOFeaturizer(n, "lagt", 48)) for n in sizes],
}
every_lag = error(lags(HISTORY))
print(pd.DataFrame(errors, index=pd.Index(sizes, name="features")).round())
print(f"all {HISTORY} lags: {every_lag:.0f}")

# %%
# A few lags see only the last hours. A few coefficients already hold the level of recent days.

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, values in errors.items():
    ax.loglog(sizes, values, "o-", label=name)
ax.axhline(every_lag, color="0.5", linestyle="--", label=f"all {HISTORY} lags")
ax.set(xlabel="Features", ylabel="Mean absolute error (rentals a day)", yscale="linear")
ax.set_xticks(sizes, map(str, sizes))
ax.minorticks_off()
ax.set_title(f"The next 24 hours' rentals ({source})")
ax.legend()
plt.show()
