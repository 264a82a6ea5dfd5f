"""The anomaly detector: accuracy, alarms, blame and speed; and the recipe for clustering.

DATA holds ``series/`` (see series_data.py), ``activity/hapt.npz`` (see bench_time_points.py) and:

``anomaly/recordings.npz``: recordings of TSB-AD (Liu and Paparrizos 2024), as NAME_X and NAME_y.
``anomaly/published.csv``: each one's name, family, channels ("one" or "many"), n_train
and peers' VUS-PR.

`accuracy` imports TSB-AD's metric as ``vus.vus_pr(y, score, vus.period(x))``: put it on PYTHONPATH.
"""

import numpy as np
import pandas as pd
from bench_time_points import load_activity
from harness import best_times, peak_megabytes, run, table, timed
from scipy.signal import lfilter
from series_data import load, published
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktime_ext import HiPPOAnomalyDetector, HiPPOFilterBank
from sktime_ext.series import sliding_windows

NORMAL = {
    "Gaussian noise": lambda rng, n: rng.normal(size=n),
    "AR(1) noise, 0.99": lambda rng, n: lfilter([1], [1, -0.99], rng.normal(size=n)),
    "Poisson counts": lambda rng, n: rng.poisson(0.3, n),
    "Student's t, 4 degrees": lambda rng, n: rng.standard_t(4, n),
    "A noisy cycle": lambda rng, n: np.sin(np.arange(n) / 8.3) + rng.normal(0, 0.1, n),
}


def recordings(data):
    listed = pd.read_csv(data / "anomaly" / "published.csv")
    with np.load(data / "anomaly" / "recordings.npz") as arrays:
        return [(r, arrays[f"{r.name}_X"], arrays[f"{r.name}_y"]) for r in listed.itertuples()]


def accuracy(data):
    from vus import period, vus_pr

    def measure(row, x, y):
        detector = HiPPOAnomalyDetector().fit([x[:, : row.n_train]])
        found = detector.find([x])[["start", "end"]].to_numpy()
        true = np.flatnonzero(np.diff(y > 0, prepend=False, append=False)).reshape(-1, 2)
        meets = (found[:, :1] < true[:, 1]) & (found[:, 1:] > true[:, 0])
        ours = vus_pr(y, detector.score_points([x])[0], period(x[0]))
        precision = meets.any(axis=1).mean() if len(found) else np.nan
        results = ours, row.TSPulse, row.StreamVAE, precision, meets.any(axis=0).mean()
        return row.channels, row.family, *results

    header = "channels", "family", "VUS-PR", "TSPulse", "StreamVAE", "precision", "recall"
    results = pd.DataFrame([measure(*each) for each in recordings(data)], columns=header)
    results = pd.concat([results, results.assign(family="all")])
    table(header, results.groupby(list(header[:2])).mean().reset_index().itertuples(index=False))


def alarms(_):
    def count(make, n_train, seed):
        x = make(np.random.default_rng(seed), n_train + 50_000)
        return len(HiPPOAnomalyDetector().fit([x[:n_train]]).find([x[n_train:]]))

    sizes = 1000, 5000, 20_000
    rows = (
        (name, *(np.mean([count(make, n, seed) for seed in range(10)]) for n in sizes))
        for name, make in NORMAL.items()
    )
    table(("false stretches in 50,000 points, after training on", *map(str, sizes)), rows)


def guard(data):
    train, test = (
        np.array(windows)[labels > 0]
        for windows, labels, _ in (
            sliding_windows(*part, length=128, step=128) for part in load_activity(data)
        )
    )
    detector, rng = HiPPOAnomalyDetector().fit(train), np.random.default_rng(0)
    frozen = test[..., :1].repeat(128, axis=2)
    kinds = {
        "as recorded": test,
        "frozen": frozen,
        "one axis frozen": np.concatenate([frozen[:, :1], test[:, 1:]], axis=1),
        "noise": rng.normal(train.mean((0, 2))[:, None], train.std((0, 2))[:, None], test.shape),
        "in m/s², not g": test * 9.81,
        "in mg": test * 1000,
        "divided by 9.81": test / 9.81,
    }
    scores = {name: detector.score_samples(windows) for name, windows in kinds.items()}
    limits = detector.offset_, np.quantile(scores["as recorded"], 0.01)
    rows = ((name, *(100 * np.mean(s < limit) for limit in limits)) for name, s in scores.items())
    table(("windows", "flagged by predict, %", "at 1% false alarms, %"), rows)


def blame(_):
    def is_right(fault, seed):
        rng, channel = np.random.default_rng(seed), seed % 20
        shared = [make(rng, 4000) for make in NORMAL.values()]
        x = lfilter([0.2], [1, -0.9], rng.normal(size=(20, 4000)))
        x += rng.normal(size=(20, 2)) @ [shared[1] / 7, shared[-1]] * (seed % 2)
        x[channel, 3500:3560] = fault(x[channel, 3500:3560], x[channel].std(), rng)
        found = HiPPOAnomalyDetector().fit([x[:, :3000]]).find([x[:, 3000:]])
        return found.query("start < 560 and end > 500")["channel"].tolist() == [channel]

    faults = {
        "a spike of 8 deviations": lambda x, s, _: x + 8 * s * (np.arange(60) == 30),
        "frozen": lambda x, *_: x[0],
        "noise of 2 deviations": lambda x, s, rng: x + rng.normal(0, 2 * s, 60),
        "a shift of 3 deviations": lambda x, s, _: x + 3 * s,
    }
    rows = (
        (name, 100 * np.mean([is_right(f, s) for s in range(20)])) for name, f in faults.items()
    )
    table(("fault", "found and rightly blamed, %"), rows)


def speed(data):
    import stumpy
    from vus import period

    warm = np.random.default_rng(0).normal(size=(2, 500))
    HiPPOAnomalyDetector().fit([warm]), stumpy.stump(warm[0], 50)
    ours = theirs = 0
    for row, x, _ in recordings(data):
        detector, first = HiPPOAnomalyDetector(), x[0].astype(float)
        ours += timed(lambda: detector.fit([x[:, : row.n_train]]).score_points([x]))[1]  # noqa: B023
        theirs += timed(lambda: stumpy.stump(first, period(first)))[1]  # noqa: B023
    table(("ours, s", "stumpy on the first channel, s", "ratio"), [(ours, theirs, theirs / ours)])


def scale(_):
    def row(n):
        x = NORMAL["A noisy cycle"](np.random.default_rng(0), n)
        detector, fitting = timed(lambda: HiPPOAnomalyDetector().fit([x[: n // 4]]))
        megabytes, scoring = timed(lambda: peak_megabytes(lambda: detector.score_points([x])))
        stream = detector.stream()
        live = best_times({"": lambda: [stream.update(each) for each in x[:1000]]})[""]
        return n, fitting, scoring, megabytes, live * 1e3

    row(4000)
    header = "points", "fit on a quarter, s", "score, s", "MB", "one sample live, µs"
    table(header, map(row, (10**5, 10**6, 10**7)))


def clustering(data):
    def indices(name):
        X, y, *_ = load(data, name)
        if not isinstance(X, np.ndarray) or np.isnan(X).any() or len(X) <= 16:
            return np.nan, np.nan
        means = KMeans(len(set(y)), n_init=10, random_state=0)
        steps = HiPPOFilterBank(2000, random_state=0), StandardScaler(), PCA(16, random_state=0)
        found = (
            make_pipeline(*steps, means).fit_predict(X),
            means.fit_predict(X.reshape(len(X), -1)),
        )
        return [adjusted_rand_score(y, each) for each in found]

    results = pd.DataFrame(map(indices, published(data, "classification").index)).dropna()
    table(("sets", "the recipe", "k-means on the samples"), [(len(results), *results.mean())])


if __name__ == "__main__":
    run(__doc__, accuracy, alarms, guard, blame, speed, scale, clustering)
