"""Tasks as users bring them: overlapping windows, a few machines, rising levels, rare outcomes.

Each returns a `Task`, whose cases are later split by `key`: a time, or the number of a group.
The data sets are described in the other benchmarks, and:

``turbofan/FD001.parquet``, ``FD002.parquet``: NASA's C-MAPSS, one cycle a row, with the columns
unit, cycle, rul, split and the settings and sensors.
``panels/NAME.parquet``: long tables with the columns series, time and y.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from data import spoken_digits
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter, welch

from sktime_ext.series import to_cases


class Task(NamedTuple):
    """X is (n_cases, n_channels, n_timepoints). Floats in y are numbers, and all else classes."""

    X: np.ndarray
    y: np.ndarray
    key: np.ndarray
    has_groups: bool = False  # whether the model is given `key` as its groups


def join(tasks, **options):
    return Task(*(np.concatenate(part) for part in list(zip(*tasks, strict=True))[:3]), **options)


def ahead(values, target, length, step=1, horizon=1):
    """Return windows of (n_channels, n_timepoints), and the mean of the next `horizon` targets."""
    X = sliding_window_view(np.atleast_2d(values)[:, :-horizon], length, axis=1).swapaxes(0, 1)
    y = sliding_window_view(np.asarray(target, float)[length:], horizon).mean(axis=1)
    return Task(X[::step], y[::step], np.arange(len(y))[::step])


def turbofan(data, name, step, alarm=False):
    rows = pd.read_parquet(data / "turbofan" / f"{name}.parquet").query("split == 'train'")
    tasks = []
    for unit, engine in rows.query("unit <= 100").groupby("unit"):
        sensors = engine.filter(regex="sensor|setting").to_numpy(float)
        X, left = sliding_window_view(sensors, 30, axis=0)[::step], engine["rul"].to_numpy()
        y = left[29::step] < 30 if alarm else np.minimum(left[29::step], 125.0)
        tasks.append(Task(X, y, np.full(len(y), unit)))
    return join(tasks)


def activity(data, n_subjects, step, has_groups):
    with np.load(data / "activity" / "hapt.npz") as arrays:
        values, labels, subjects = arrays["X"], arrays["y"], arrays["subject"]
    X = sliding_window_view(values, 128, axis=0)[::step]
    y, last, key = labels[:-127:step], labels[127::step], subjects[:-127:step]
    used = (y == last) & (y >= 1) & (y <= 6) & (key <= n_subjects)
    return Task(X[used], y[used], key[used], has_groups)


def bikes(data, columns, length, step, horizon):
    rows = pd.read_csv(data / "tabular" / "bike_sharing_hour.csv")
    return ahead(rows[columns].to_numpy(float).T, rows["cnt"], length, step, horizon)


def one_series(data, name, length, horizon=1, step=1):
    y = pd.read_csv(data / "forecast" / f"{name}.csv")["y"].interpolate().to_numpy(float)
    return ahead(y, y, length, step, horizon)


def co2_with_a_code(data):
    y = pd.read_csv(data / "forecast" / "co2.csv")["y"].interpolate().to_numpy(float)
    return ahead(np.where(np.arange(len(y)) == 300, -9999, y), y, 52)


def prices(data, name, rises=False):
    rows = pd.read_parquet(data / "panels" / f"{name}.parquet")
    task = ahead(rows[["y", "day_ahead_1", "day_ahead_2"]].to_numpy().T, rows["y"], 168, 24, 24)
    return task._replace(y=task.y > task.X[:, 0, -24:].mean(axis=1)) if rises else task


def panel(data, name, n_series, length, step, relative=False):
    tasks = []
    for _, rows in list(pd.read_parquet(data / "panels" / f"{name}.parquet").groupby("series"))[
        :n_series
    ]:
        if len(rows) > length + 1:
            X, y, time, _ = ahead(rows["y"].to_numpy(float), rows["y"], length, step)
            level = X.mean(axis=(1, 2)) if relative else np.ones(len(y))
            tasks.append(Task(X / level[:, None, None], y / level, time - len(rows)))
    return join(tasks)


def purchases(data, count):
    rows = pd.read_csv(data / "events" / "cdnow.csv", parse_dates=["date"])
    counts = pd.crosstab(rows["customer"], rows["date"].dt.to_period("M")).to_numpy(float)
    later = counts[:, 9:15].sum(axis=1)
    key = np.random.default_rng(0).permutation(len(counts))
    return Task(counts[:, None, 3:9], later if count else later > 0, key)


@cache
def _stays(data):
    readings = pd.read_parquet(data / "icu" / "set_a.parquet")
    columns = {"case": "stay", "time": "minute", "variable": "variable", "value": "value"}
    cases, stays = to_cases(readings, **columns, keep="died", every=60)
    X = np.full((len(cases), cases[0].shape[1], 49), np.nan)
    for row, case in zip(X, cases, strict=True):
        row[:, : len(case)] = case.to_numpy().T
    return X, stays["died"].to_numpy() > 0


def icu(data, n_deaths):
    X, died = _stays(data)
    used = np.r_[np.flatnonzero(~died)[:3000], np.flatnonzero(died)[:n_deaths]]
    return Task(X[used], died[used], np.random.default_rng(0).permutation(len(used)))


def digit_spectra(data):
    waves, digits, speakers, _ = spoken_digits(data)
    spectra = np.log([welch(wave, nperseg=256)[1] + 1e-12 for wave in waves])
    return Task(spectra[:, None], digits, np.unique(speakers, return_inverse=True)[1], True)


def autoregression(data):
    x = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=2500))
    return ahead(x, x, 100, horizon=24)


def random_walk(data):
    x = np.random.default_rng(1).normal(0.1, 1, 2000).cumsum()
    return ahead(x, x, 50, horizon=5)


def sparse_demand(data):
    rng = np.random.default_rng(2)
    counts = rng.poisson(rng.lognormal(-1, 1, (40, 1)), (40, 150)).astype(float)
    return join([ahead(row, row, 28, 2, 7) for row in counts])


def rainfall(data):
    rng = np.random.default_rng(3)
    X = rng.lognormal(0, 1.2, (1200, 1, 60)) * (rng.random((1200, 1, 60)) < 0.3)
    runoff = X[:, 0] @ np.exp(-np.arange(60)[::-1] / 15)
    return Task(X, runoff + rng.normal(0, 1, 1200), np.arange(1200))


def machines(data):
    """Each of 20 machines has its own level and hum, and a fault adds a weak tone."""
    rng = np.random.default_rng(4)
    machine, time = np.arange(1600) // 80, np.arange(96)
    y = rng.random(1600) < rng.beta(1, 2, 20)[machine]
    hum = np.sin(rng.uniform(0.1, 0.5, 20)[machine, None] * time + rng.uniform(0, 7, (1600, 1)))
    fault = 0.4 * y[:, None] * np.sin(1.3 * time + rng.uniform(0, 7, (1600, 1)))
    X = rng.normal(0, 3, 20)[machine, None] + hum + fault + rng.normal(size=hum.shape)
    return Task(X[:, None], y, machine, True)


def one_of_many_sensors(data):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(800, 60, 40)) + rng.normal(size=(800, 60, 1))
    y = np.maximum(X[:, 41].mean(axis=1), 0) * (X[:, 7].mean(axis=1) > 0)
    return Task(X, y + rng.normal(0, 0.1, 800), np.arange(800))


TASKS = {
    "turbofan, every 10th window": partial(turbofan, name="FD001", step=10),
    "turbofan, every 2nd window": partial(turbofan, name="FD001", step=2),
    "turbofan, six conditions": partial(turbofan, name="FD002", step=5),
    "turbofan, failure within 30": partial(turbofan, name="FD001", step=5, alarm=True),
    "activity, 8 subjects": partial(activity, n_subjects=8, step=64, has_groups=False),
    "activity, 30 subjects, groups": partial(activity, n_subjects=30, step=256, has_groups=True),
    "bikes, next hour": partial(bikes, columns=["cnt"], length=168, step=5, horizon=1),
    "bikes, next day, with weather": partial(
        bikes, columns=["cnt", "temp", "hum", "workingday"], length=72, step=12, horizon=24
    ),
    "electricity, next day": partial(one_series, name="electricity", length=28),
    "electricity, next week": partial(one_series, name="electricity", length=90, horizon=7, step=2),
    "CO2, next week": partial(one_series, name="co2", length=52),
    "CO2, with a reading of -9999": co2_with_a_code,
    "airline, next month": partial(one_series, name="airline", length=24),
    "retail, next month": partial(one_series, name="retail", length=24),
    "prices, next day": partial(prices, name="epf_de"),
    "prices, up or down": partial(prices, name="epf_np", rises=True),
    "hospital, next month": partial(panel, name="hospital", n_series=200, length=24, step=4),
    "M4 hourly, raw": partial(panel, name="m4_hourly", n_series=150, length=48, step=31),
    "M3 monthly, over its mean": partial(
        panel, name="m3_monthly", n_series=100, length=24, step=1, relative=True
    ),
    "tourism, next quarter": partial(
        panel, name="tourism_quarterly", n_series=120, length=12, step=3
    ),
    "CDNOW, any purchase": partial(purchases, count=False),
    "CDNOW, purchases": partial(purchases, count=True),
    "ICU, 1% deaths": partial(icu, n_deaths=30),
    "ICU, 14% deaths": partial(icu, n_deaths=500),
    "digit spectra, groups": digit_spectra,
    "AR(1), mean of the next 24": autoregression,
    "random walk": random_walk,
    "sparse demand": sparse_demand,
    "rainfall to runoff": rainfall,
    "machines, groups": machines,
    "one of many sensors": one_of_many_sensors,
}
