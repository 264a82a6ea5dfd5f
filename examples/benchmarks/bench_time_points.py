"""A label or a number at every time point: accuracy, intervals, streams and scale.

DATA holds:

``activity/hapt.npz``: the accelerometer of HAPT (Reyes-Ortiz et al. 2016; UCI) at 50 Hz, end to
end, as X, y (0 is unlabelled), recording, subject and test_subjects.
``turbofan/FD001.parquet``, ``FD002.parquet``: NASA's C-MAPSS, one cycle a row, with the columns
unit, cycle, rul, split and the settings and sensors.
``tabular/bike_sharing_hour.csv``: hourly rentals (Fanaee-T and Gama 2013; UCI).
"""

import numpy as np
import pandas as pd
from harness import best_times, peak_megabytes, run, table, timed
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import f1_score, root_mean_squared_error

from sktime_ext import HiPPOPointRegressor, HiPPOSegmenter
from sktime_ext.series import to_cases

COVER = ("80% interval covers", "in the lowest fifth", "in the highest fifth")


def simulated(n):
    """Return three channels, a number and a label for each of `n` time points."""
    rng = np.random.default_rng(0)
    x = lfilter([0.1], [1, -0.995], rng.normal(size=(3, n))).astype(np.float32)
    y = x[0] * x[1] + np.abs(x[2]) + rng.normal(0, 0.1, n).astype(np.float32)
    return x, y, np.digitize(y, [0, 1]).astype(np.int8)


def compile_kernels():
    x, y, labels = simulated(500)
    HiPPOPointRegressor().fit([np.vstack([x, x**2])], [y]).predict([np.vstack([x, x**2])])
    HiPPOSegmenter().fit([x], [labels]).predict([x])


def cover(model, X, y):
    low, high = np.hstack(model.predict_quantiles(X, [0.1, 0.9]))
    covered = (low <= np.hstack(y)) & (np.hstack(y) <= high)
    fifths = np.array_split(covered[np.argsort(np.hstack(model.predict(X)))], 5)
    return covered.mean(), fifths[0].mean(), fifths[-1].mean()


def load_activity(data):
    """Return the recordings and labels of the training subjects, and of the test subjects."""
    with np.load(data / "activity" / "hapt.npz") as arrays:
        cuts = np.flatnonzero(np.diff(arrays["recording"])) + 1
        X, y = np.split(arrays["X"].T, cuts, axis=1), np.split(arrays["y"], cuts)
        is_test = np.isin(arrays["subject"][np.r_[0, cuts]], arrays["test_subjects"])
    parts = map(np.flatnonzero, (~is_test, is_test))
    return [([X[i] for i in part], [y[i] for i in part]) for part in parts]


def on_activity(data, models):
    (X, y), (X_test, y_test) = load_activity(data)

    def row(model):
        seconds = timed(lambda: model.fit(X, y))[1]
        predicted, truth = np.hstack(model.predict(X_test)), np.hstack(y_test)
        f1 = f1_score(truth[truth > 0], predicted[truth > 0], average="macro")
        return model, 100 * model.score(X_test, y_test), f1, seconds

    compile_kernels()
    table(("model", "accuracy, %", "macro F1", "fit, s"), map(row, models))


def activity(data):
    settings = [(causal, seed) for causal in (False, True) for seed in range(3)]
    on_activity(data, [HiPPOSegmenter(c, unlabelled=0, random_state=s) for c, s in settings])


def conformer(data):
    from sktime_ext import ConformerSegmenter

    on_activity(data, [ConformerSegmenter(unlabelled=0, random_state=0)])


def turbofans(data):
    def rows():
        for name in ("FD001", "FD002"):
            cycles = pd.read_parquet(data / "turbofan" / f"{name}.parquet")
            (X, info), (X_test, test) = (
                to_cases(part.drop(columns="split"), case="unit", time="cycle", target="rul")
                for part in (cycles[cycles["split"] == split] for split in ("train", "test"))
            )
            y, y_test = ([np.minimum(row, 125) for row in each["rul"]] for each in (info, test))
            for seed in range(3):
                model = HiPPOPointRegressor(random_state=seed)
                seconds = timed(lambda: model.fit(X, y))[1]  # noqa: B023
                lasts = ([row[-1] for row in each] for each in (y_test, model.predict(X_test)))
                yield name, root_mean_squared_error(*lasts), seconds, *cover(model, X_test, y_test)
            # Without the cap, no targets are tied. The test engines are cut short, so a fair test
            # of the intervals is on further engines that ran to failure.
            covers, y = [], list(info["rul"])
            for fold in range(3):
                others = [i for i in range(len(X)) if i % 3 != fold]
                model.fit([X[i] for i in others], [y[i] for i in others])
                covers.append(cover(model, X[fold::3], y[fold::3]))
            yield f"{name}, no cap", "", "", *np.mean(covers, axis=0)

    compile_kernels()
    table(("set", "RMSE at the last cycle", "fit, s", *COVER), rows())


def bikes(data):
    hours = pd.read_csv(data / "tabular" / "bike_sharing_hour.csv")
    X, y, n = hours.loc[:, "season":"windspeed"], hours["cnt"].to_numpy(), len(hours) * 4 // 5
    ours = HiPPOPointRegressor(random_state=0).fit([X[:n]], [y[:n]])
    boosting = HistGradientBoostingRegressor(random_state=0).fit(X[:n], y[:n])
    errors = ours.predict([X[n:]])[0] - y[n:], boosting.predict(X[n:]) - y[n:]
    row = [
        f(each)
        for each in errors
        for f in (lambda e: np.sqrt(np.mean(e**2)), lambda e: abs(e).mean())
    ]
    header = ("RMSE", "MAE", "boosting's RMSE", "its MAE", *COVER)
    table(header, [(*row, *cover(ours, [X[n:]], [y[n:]]))])


def scale(_):
    def row(model, x, y):
        megabytes, seconds = timed(lambda: peak_megabytes(lambda: model.fit([x], [y])))
        rate = x.shape[1] / timed(lambda: model.predict([x]))[1] / 1e6
        if not model.causal:
            return model, x.shape[1], seconds, megabytes, rate, ""
        stream, samples = model.stream(), x[:, :1000].T[..., None].copy()
        per_thousand = best_times({"": lambda: [stream.update(each) for each in samples]})[""]
        return model, x.shape[1], seconds, megabytes, rate, per_thousand * 1e3

    compile_kernels()
    rows = (
        row(model, x, y if isinstance(model, HiPPOPointRegressor) else labels)
        for x, y, labels in map(simulated, (10**6, 10**7))
        for model in (HiPPOSegmenter(), HiPPOSegmenter(causal=True), HiPPOPointRegressor())
    )
    table(("model", "points", "fit, s", "MB", "million points a second", "one sample, µs"), rows)


if __name__ == "__main__":
    run(__doc__, activity, conformer, turbofans, bikes, scale)
