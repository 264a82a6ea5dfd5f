"""BochnerTimeEncoder: forecast error, period finding, kernel error and speed.

``tabular/bike_sharing_hour.csv`` is ``hour.csv`` of the Bike Sharing data (Fanaee-T and Gama 2013,
https://archive.ics.uci.edu/dataset/275), with ``dteday`` and ``hr`` joined in a column
``timestamp``.

``forecast/`` has files with the columns time and y: weekly CO2 at Mauna Loa (Keeling), monthly
airline passengers (Box and Jenkins), monthly U.S. retail sales (Census Bureau) and daily German
electricity use (Open Power System Data). ``electricity_holidays.csv`` has dates and names.
``forecasts`` needs the ``prophet`` package.
"""

import logging
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch
from harness import best_times, compare, peak_megabytes, run, table, timed
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler

from sktime_ext import BochnerTimeEncoder
from sktime_ext._inputs.time.zones import utc_offsets


def field(name):
    return FunctionTransformer(lambda stamps: getattr(stamps.dt, name).to_frame())


def splines(name, period, n):
    knots = np.linspace(0, period, n + 1)[:, None]
    return make_pipeline(field(name), SplineTransformer(knots=knots, extrapolation="periodic"))


def bike(data):
    frame = pd.read_csv(data / "tabular" / "bike_sharing_hour.csv", parse_dates=["timestamp"])
    as_number = FunctionTransformer(lambda stamps: stamps.astype("int64").to_frame())
    encoders = {
        "BochnerTimeEncoder()": BochnerTimeEncoder(),
        "BochnerTimeEncoder(trend=True)": BochnerTimeEncoder(trend=True),
        "periodic splines of hour, weekday and month": make_union(
            splines("hour", 24, 12), splines("day_of_week", 7, 3), splines("month", 12, 6)
        ),
        "RBFSampler, 64 columns": make_pipeline(
            as_number, StandardScaler(), RBFSampler(n_components=64, random_state=0)
        ),
        "no time feature": "drop",
    }

    def error(encoder):
        weather = "passthrough", ["temp", "hum", "windspeed"]
        model = make_pipeline(make_column_transformer((encoder, "timestamp"), weather), Ridge())
        folds = TimeSeriesSplit(5, test_size=1000, gap=48)
        scoring = "neg_mean_absolute_error"
        return -cross_val_score(model, frame, frame["cnt"], cv=folds, scoring=scoring).mean()

    table(("time features", "MAE"), ((name, error(each)) for name, each in encoders.items()))


def forecasts(data):
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = True
    listed = pd.read_csv(data / "forecast" / "electricity_holidays.csv", parse_dates=["date"])

    def row(name, horizon, lag, holidays=False):
        frame = pd.read_csv(data / "forecast" / f"{name}.csv", parse_dates=["time"])
        frame = frame.rename(columns={"time": "ds"})
        dates = dict(zip(listed["date"], listed["name"], strict=True)) if holidays else None
        events = listed.set_axis(["ds", "holiday"], axis=1) if holidays else None
        results = []
        for start in len(frame) - horizon * np.arange(4, 0, -1):
            past, future = frame[:start], frame[start : start + horizon]
            ours = make_pipeline(BochnerTimeEncoder(holidays=dates), Ridge())
            theirs = Prophet(holidays=events, uncertainty_samples=0)
            times = (
                timed(partial(ours.fit, past["ds"], past["y"]))[1],
                timed(partial(theirs.fit, past))[1],
            )
            naive = np.resize(past["y"][-lag:], horizon)
            predicted = ours.predict(future["ds"]), theirs.predict(future)["yhat"], naive
            errors = np.abs(np.array(predicted) - future["y"].to_numpy()).mean(axis=1)
            results.append([*errors, *times])
        errors, times = np.split(np.array(results), [3], axis=1)
        return (
            name + ", with holidays" * holidays,
            *errors.mean(axis=0),
            *1e3 * np.median(times, axis=0),
        )

    series = [("co2", 52, 52), ("airline", 12, 12), ("retail", 12, 12), ("electricity", 365, 364)]
    header = "MAE, ours", "MAE, Prophet", "MAE, seasonal naive", "our fit, ms", "Prophet's fit, ms"
    table(("series", *header), (row(*each) for each in [*series, (*series[-1], True)]))


def month_ends(data):
    def row(name, step, offset):
        days = pd.date_range("2018", "2021-12-31", freq=step)
        rule = 5 * days.isin(pd.date_range("2018", "2022", freq=offset))
        y = rule + np.random.default_rng(0).normal(0, 0.5, len(days))
        past = days.year < 2021
        model = make_pipeline(BochnerTimeEncoder(), Ridge()).fit(days[past], y[past])
        return name, model.score(days[~past], y[~past]), r2_score(y[~past], rule[~past])

    cases = [
        ("first day", "D", "MS"),
        ("last day", "D", "ME"),
        ("last business day", "D", "BME"),
        ("the same, on business days only", "B", "BME"),
    ]
    table(("spike on the month's", "R2, ours", "R2, true rule"), (row(*each) for each in cases))


def zones(data):
    def on_wall_clock(seconds):
        stamps = pd.DatetimeIndex(seconds.view("M8[s]"), tz="UTC")
        return stamps.tz_convert("Europe/Berlin").tz_localize(None)

    for n in (1, 1000, 1_000_000):
        seconds = 1_600_000_000 + 60 * np.arange(n)
        functions = {
            "our table of offsets": lambda s=seconds: s + utc_offsets(s, "Europe/Berlin"),
            "pandas": partial(on_wall_clock, seconds),
        }
        compare(f"{n:,} instants onto the wall clock", functions, 20)


def planted(data):
    periods, rng = np.array([7.3137, 61.77]), np.random.default_rng(0)

    def signal(t):
        return np.sin(2 * np.pi * t / periods + [1, 2]) @ [1, 0.6]

    def row(n):
        t, later = rng.uniform(0, 2000, (n, 1)), rng.uniform(2000, 4000, (10_000, 1))
        y = signal(t) + 0.5 * rng.normal(size=n)
        encoder, seconds = timed(lambda: BochnerTimeEncoder().fit(t, y))
        model = Ridge().fit(encoder.transform(t[:100_000]), y[:100_000])
        score = r2_score(signal(later), model.predict(encoder.transform(later)))
        return f"{n:,}", np.abs(encoder.periods_[0, :2] / periods - 1).max(), score, seconds

    row(1000)  # load the compiled kernels
    header = "rows", "relative error of the periods", "R2 over the next span", "fit, s"
    table(header, map(row, (2000, 100_000, 1_000_000)))


def kernel(data):
    t = np.linspace(0, 4, 201)[:, None]

    def error(encoder):
        Z = encoder.fit_transform(t)
        return np.sqrt(np.mean((Z @ Z[0] - np.exp(-(t[:, 0] ** 2) / 2)) ** 2))

    ours = error(BochnerTimeEncoder(spectrum="gaussian", length_scale=1))
    theirs = np.mean(
        [error(RBFSampler(gamma=0.5, n_components=64, random_state=seed)) for seed in range(100)]
    )
    rows = [
        ("BochnerTimeEncoder", ours, 1.0),
        ("RBFSampler, mean of 100 seeds", theirs, theirs / ours),
    ]
    table(("64 columns, lags 0 to 4 l", "RMS error", "error / ours"), rows)


def speed(data):
    for n in (1_000_000, 1):
        compare_transforms(n)


def compare_transforms(n):
    seconds = 1_600_000_000 + np.random.default_rng(0).integers(0, 10**8, (1_000_000, 1))
    encoder = BochnerTimeEncoder().fit(seconds)
    sampler = RBFSampler(gamma=1e-10, n_components=64, random_state=0).fit(seconds)
    X, omega = seconds[:n], torch.tensor(2 * np.pi / encoder.periods_)

    def with_torch():
        phases = torch.from_numpy(X - seconds[0]).double() * omega
        return torch.cat([phases.cos(), phases.sin()], dim=1).div_(32**0.5)

    functions = {
        "BochnerTimeEncoder": lambda: encoder.transform(X),
        "torch cos and sin": with_torch,
        "RBFSampler": lambda: sampler.transform(X),
        "filling a new array of that size": lambda: np.ones((n, 64)),
    }
    compare(f"{n:,} times into 64 float64 columns", functions, repeats=3 if n > 1 else 200)
    lags = (X[:200, 0] - seconds.min()).tolist()
    turns = np.array([[float(t / Fraction(p) % 1) for p in encoder.periods_[0]] for t in lags])
    exact = np.c_[np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)] / 32**0.5
    print(f"\nLargest error: {np.abs(encoder.transform(X[:200]) - exact).max():.1e}")


def containers(data):
    stamps = pd.Series(pd.date_range("2020", periods=1_000_000, freq="min", tz="Europe/Berlin"))
    naive = stamps.dt.tz_localize(None)
    columns = {
        "datetime64": naive.to_numpy(),
        "pandas, with a zone": stamps,
        "polars, with a zone": pl.from_pandas(stamps),
        "ISO text": naive.to_numpy().astype(str).astype(object),
        "Python datetimes": naive.to_numpy("M8[us]").tolist(),
    }

    def row(name, X):
        encoder, fit = timed(lambda: BochnerTimeEncoder().fit(X))
        return name, fit, best_times({name: lambda: encoder.transform(X)}, 1)[name]

    table(
        ("1,000,000 times", "fit without y, s", "transform, s"), map(row, columns, columns.values())
    )
    encoder = BochnerTimeEncoder().fit(stamps)
    peak = peak_megabytes(lambda: encoder.transform(stamps))
    print(f"\nPeak memory for a 512 MB result: {peak:.0f} MB")


if __name__ == "__main__":
    run(__doc__, forecasts, month_ends, bike, planted, kernel, speed, containers, zones)
