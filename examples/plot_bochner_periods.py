"""
The periods in hourly bike rentals
==================================

Given timestamps and a target, ``BochnerTimeEncoder`` finds the target's periods, and a linear
model on its features forecasts weeks ahead.

With no argument the rentals are simulated. Given a folder with ``tabular/bike_sharing_hour.csv``
(see ``benchmarks/bench_bochner.py``), they are those of Washington in 2011 and 2012 (Fanaee-T and
Gama 2013).
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sktime_ext import BochnerTimeEncoder

if len(sys.argv) > 1:
    path = Path(sys.argv[1]) / "tabular" / "bike_sharing_hour.csv"
    frame = pd.read_csv(path, parse_dates=["timestamp"])
    when, rentals, source = frame["timestamp"], frame["cnt"].to_numpy(), "Washington"
else:
    when = pd.Series(pd.date_range("2011-01-01", "2012-12-31", freq="h"))
    hour, weekend = when.dt.hour, when.dt.day_of_week >= 5
    commute = np.exp(-((hour - 8) ** 2) / 2) + np.exp(-((hour - 17.5) ** 2) / 4)
    leisure = np.exp(-((hour - 14) ** 2) / 24)
    season = 1 - 0.4 * np.cos(2 * np.pi * when.dt.day_of_year / 365)
    rate = season * (10 + np.where(weekend, 300 * leisure, 350 * commute + 100 * leisure))
    rentals, source = np.random.default_rng(0).negative_binomial(20, 20 / (20 + rate)), "simulated"

# %%
# Fit on everything before October 2012. The strongest periods come first.

past = when < "2012-10-01"
model = make_pipeline(BochnerTimeEncoder(), Ridge()).fit(when[past], rentals[past])
encoder = model[0]
print(*encoder.period_names_[0, :12])

# %%
# Besides the day and its harmonics there are fractions of the week, such as 12.923 hours (a 13th),
# which make weekends differ from working days. Those within minutes of a day's harmonic let its
# strength follow the season.

hours = encoder.periods_[0] / 3600
# The first columns are the cosines and the sines. Those after them carry the trend.
waves = encoder.transform(when[past])[:, : 2 * len(hours)]
sums = (rentals[past] - rentals[past].mean()) @ waves
amplitudes = 2 * np.hypot(*sums.reshape(2, -1)) * len(hours) ** 0.5 / past.sum()
week = when.between("2012-10-15", "2012-10-22")

figure, (top, bottom) = plt.subplots(2, figsize=(9, 6.5), layout="constrained")
top.stem(hours, amplitudes, basefmt=" ")
for name, length, amplitude in zip(encoder.period_names_[0], hours, amplitudes, strict=True):
    if name in ("1Y", "7D", "1D", "12h", "8h", "4.8h"):
        top.annotate(name, (length, amplitude), xytext=(6, 3), textcoords="offset points")
top.set(xscale="log", xlabel="Period, hours", ylabel="Amplitude, rentals per hour")
top.set(title=f"Periods found ({source})", ylim=(0, 1.1 * amplitudes.max()))
bottom.plot(when[week], rentals[week], color="0.6", label="Rentals")
bottom.plot(when[week], model.predict(when[week]).clip(0), label="Forecast from the time alone")
bottom.xaxis.set_major_formatter(DateFormatter("%a %d %b"))
bottom.set(title="The third week after the training data", ylabel="Rentals per hour")
bottom.margins(y=0.15)
bottom.legend(ncols=2, loc="upper right")
plt.show()
