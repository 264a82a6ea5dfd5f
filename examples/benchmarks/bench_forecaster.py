"""HiPPOForecaster on panels, single series and covariates, and its speed.

The data folder holds:

- ``panels/NAME.parquet``: long tables with the columns ``series``, ``time`` and ``y``, from M3, M4
  (Makridakis et al.), the tourism competition (Athanasopoulos et al.), ``expsmooth``'s hospital
  (Hyndman et al.) and the electricity prices of Lago et al. ``panels/published.csv`` has each
  task's horizon, season and windows, and the pretrained models' MASE from fev and GIFT-Eval.
- ``forecast/`` and ``tabular/bike_sharing_hour.csv``, as for ``bench_bochner.py``.

``ets`` needs the ``statsforecast`` package, and ``single`` runs ``prophet`` if it is there.
"""

import logging
import resource
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from harness import best_times, run, table, timed
from sklearn.ensemble import HistGradientBoostingRegressor

from sktime_ext import HiPPOForecaster

LEVELS = [0.1, 0.5, 0.9]


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def warm_up():
    """Load the compiled kernels and torch's optimizer, which a process does once."""
    X = pd.DataFrame({"time": pd.date_range("2024", periods=50), "x": np.arange(50) % 3})
    HiPPOForecaster().fit(X, np.arange(50) % 5).predict(X)


def back_test(frame, horizon, n_windows):
    """Fit once, then forecast each window and take it in. Returns the quantiles by row."""
    X, y = frame.drop(columns="y"), frame["y"]
    window = frame.groupby("series").cumcount(ascending=False).to_numpy() // horizon
    past, quantiles = window >= n_windows, np.full((len(frame), 3), np.nan)
    model = HiPPOForecaster(horizon, series="series", verbose=False).fit(X[past], y[past])
    for rows in (window == each for each in range(n_windows - 1, -1, -1)):
        quantiles[rows] = model.predict_quantiles(X[rows], LEVELS)
        model.update(X[rows], y[rows])
    return quantiles


def read_panel(data, name):
    return pd.read_parquet(data / "panels" / f"{name}.parquet")


def panels(data):
    warm_up()
    results = []

    def row(task):
        frame = read_panel(data, task.name)
        quantiles, seconds = timed(partial(back_test, frame, task.horizon, task.windows))
        series, y = frame["series"], frame["y"]
        window = y.groupby(series).cumcount(ascending=False) // task.horizon
        changes, errors = y.groupby(series).diff(task.season).abs(), abs(y - quantiles[:, 1])
        mase = np.mean(
            [
                errors[window == each].groupby(series).mean()
                / changes[window > each].groupby(series).mean()
                for each in range(task.windows)
            ]
        )
        is_covered = (quantiles[:, 0] <= y) & (y <= quantiles[:, 2])
        results.append((mase / task.anchor, 100 * is_covered[window < task.windows].mean()))
        return task.name, mase, task.anchor, *results[-1], seconds

    tasks = pd.read_csv(data / "panels" / "published.csv").itertuples()
    table(("task", "MASE", "pretrained", "ratio", "80% covers", "seconds"), map(row, tasks))
    ratios, coverages = np.transpose(results)
    print(f"\nratio {geometric_mean(ratios):.3f}, coverage {coverages.mean():.1f}")


def single(data):
    listed = pd.read_csv(data / "forecast" / "electricity_holidays.csv", parse_dates=["date"])
    logging.getLogger("cmdstanpy").disabled = True

    def prophet(past, future, has_holidays):
        if not find_spec("prophet"):
            return np.nan
        from prophet import Prophet

        events = listed.set_axis(["ds", "holiday"], axis=1) if has_holidays else None
        return Prophet(holidays=events, uncertainty_samples=0).fit(past).predict(future)["yhat"]

    def row(name, horizon, has_holidays=False):
        frame = pd.read_csv(data / "forecast" / f"{name}.csv", parse_dates=["time"])
        frame = frame.rename(columns={"time": "ds"})
        dates = dict(zip(listed["date"], listed["name"], strict=True)) if has_holidays else None
        results = []
        for start in len(frame) - horizon * np.arange(4, 0, -1):
            past, future = frame[:start], frame[start : start + horizon]
            model = HiPPOForecaster(horizon, holidays=dates, verbose=False)
            model.fit(past[["ds"]], past["y"])
            low, ours, high = model.predict_quantiles(future, LEVELS).T
            y, theirs = future["y"].to_numpy(), np.asarray(prophet(past, future, has_holidays))
            results.append([abs(ours - y), abs(theirs - y), 100 * ((low <= y) & (y <= high))])
        return name + ", with holidays" * has_holidays, *np.mean(results, axis=(0, 2))

    series = [("co2", 52), ("airline", 12), ("retail", 12), ("electricity", 365)]
    rows = (row(*each) for each in [*series, (*series[-1], True)])
    table(("series", "MAE, ours", "MAE, Prophet", "80% covers"), rows)


def bikes(data):
    frame = pd.read_csv(data / "tabular" / "bike_sharing_hour.csv", parse_dates=["timestamp"])
    known = ["holiday", "workingday", "weathersit", "temp", "atemp", "hum", "windspeed"]
    X, y, times = frame[["timestamp", *known]], frame["cnt"], frame["timestamp"]
    n_test, hour = 16 * 168, pd.Timedelta(hours=1)
    hours = ((times - times.iloc[-1]) // hour + n_test - 1).to_numpy()  # from the test's start
    past = hours < 0

    def row(name, horizon, lags):
        model = HiPPOForecaster(horizon, verbose=False).fit(X[past], y[past])
        ours = []
        for rows in (hours // 168 == week for week in range(n_test // 168)):
            if horizon == 1:  # a row inside the history is forecast from the row before it
                model.update(X[rows], y[rows])
            ours.extend(model.predict(X[rows]))
            model.update(X[rows], y[rows])
        lagged = {f"lag_{k}": y.set_axis(times).reindex(times - k * hour).to_numpy() for k in lags}
        features = frame[[*known, "hr", "weekday", "mnth", "yr"]].assign(**lagged)
        peers = (
            HistGradientBoostingRegressor(loss=loss, max_iter=500, random_state=0)
            for loss in ("squared_error", "absolute_error", "poisson")
        )
        theirs = [peer.fit(features[past], y[past]).predict(features[~past]) for peer in peers]
        return name, *(abs(each - y[~past]).mean() for each in (ours, *theirs))

    tasks = ("an hour", 1, [1, 2, 3, 24, 25, 168, 169]), ("a week", 168, [168, 336, 504, 672])
    header = "ahead", "MAE, ours", "boosting, squared error", "absolute error", "Poisson"
    table(header, (row(*each) for each in tasks))


def ets(data):
    from statsforecast.models import AutoETS

    frame = read_panel(data, "m3_monthly")
    histories = [each.to_numpy()[:-18] for _, each in frame.groupby("series")["y"]]
    warm_up()
    AutoETS(12).forecast(histories[0], 18)
    ours = timed(partial(back_test, frame, 18, 1))[1]
    theirs = timed(lambda: [AutoETS(12).forecast(each, 18) for each in histories])[1]
    table(("ours, s", "AutoETS on one thread, s", "ratio"), [(ours, theirs, theirs / ours)])


def scale(data):
    n_series, length, rng = 100_000, 200, np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=length)
    X = pd.DataFrame({"item": np.arange(n_series).repeat(length), "day": np.tile(days, n_series)})
    y = rng.poisson(np.outer(rng.lognormal(2, 2, n_series), 1 + (days.day_of_week > 4))).ravel()
    warm_up()
    model, fit = timed(partial(HiPPOForecaster(series="item", verbose=False).fit, X, y))
    predict = timed(lambda: model.predict(model.future()))[1]
    rows = pd.DataFrame({"item": 7, "day": pd.date_range(days[-1], periods=30)})
    new, ahead = rows[1:2], rows[2:]
    live = best_times({"live": lambda: model.update(new, [5]).predict(ahead)}, 20)["live"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # from kB, as Linux has it
    header = "fit, s", "28 days of all, s", "peak of the process, GB", "update and predict one, ms"
    table(header, [(fit, predict, peak, 1e3 * live)])


if __name__ == "__main__":
    run(__doc__, panels, single, bikes, ets, scale)
