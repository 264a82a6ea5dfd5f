"""HiPPOClassifier and HiPPORegressor: accuracy, scale and gaps.

    python examples/benchmarks/bench_hippo_models.py --data DATA [PART ...]

DATA holds ``series/`` (see series_data.py) and, for the part icu, ``icu/set_a.parquet`` and
``icu/set_b.parquet``: the PhysioNet Challenge 2012 with columns stay, minute, variable, value and
died. The part scale needs Linux.
"""

import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from harness import best_times, run, table, timed
from series_data import load, published
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import cross_val_score

from sktime_ext import HiPPOClassifier, HiPPORegressor
from sktime_ext.series import to_cases

SEEDS = range(3)


def accuracy(data):
    peers = published(data, "classification")
    rows = []
    for name in peers.index:
        X_train, y_train, X_test, y_test = load(data, name)
        scores, losses = [], []
        for seed in SEEDS:
            model = HiPPOClassifier(random_state=seed, verbose=False).fit(X_train, y_train)
            chances = model.predict_proba(X_test)
            scores.append(100 * np.mean(model.classes_[chances.argmax(axis=1)] == y_test))
            losses.append(log_loss(y_test, chances, labels=model.classes_))
        others = 100 * peers.loc[name, ["TIGER", "HC2"]].astype(float).bfill().to_numpy()
        rows.append([np.mean(scores), *others, np.mean(losses), *scores])
    rows = np.array([*rows, np.mean(rows, axis=0)])
    header = "set", "accuracy, %", "TIGER, %", "HIVE-COTE 2, %", "log loss"
    table(header, [(n, *row[:4]) for n, row in zip([*peers.index, "Mean"], rows, strict=True)])
    print("\nMean accuracy of each seed:", rows[-1, 4:].round(2))


def regression(data):
    ratios = {}
    for name, peer_error in published(data, "regression")["DrCIF"].items():
        X_train, y_train, X_test, y_test = load(data, name)
        models = [HiPPORegressor(random_state=seed).fit(X_train, y_train) for seed in SEEDS]
        errors = [root_mean_squared_error(y_test, model.predict(X_test)) for model in models]
        ratios[name] = np.mean(errors) / peer_error
    ratios["Geometric mean"] = np.exp(np.mean(np.log(list(ratios.values()))))
    table(("set", "RMSE / DrCIF's"), ratios.items())


def fit_many(n_cases):
    """Return the seconds to fit and to predict noisy tones, the peak memory and the accuracy."""
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n_cases + 2000)
    phases = (0.3 + 0.02 * y[:, None]) * np.arange(128) + rng.uniform(0, 7, (len(y), 1))
    X = np.sin(phases) + rng.normal(size=phases.shape)
    HiPPOClassifier().fit(X[:20], y[:20]).predict(X[:20])  # loads the kernels
    model, fit_seconds = timed(lambda: HiPPOClassifier(random_state=0).fit(X[2000:], y[2000:]))
    _, predict_seconds = timed(lambda: model.predict(X[2000:]))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return n_cases, fit_seconds, predict_seconds, gigabytes, 100 * model.score(X[:2000], y[:2000])


def scale(data):
    # A process for each size, so that each has its own peak of memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = pool.map(fit_many, [1_000, 4_000, 4_200, 10_000, 100_000])
        table(("cases", "fit, s", "predict, s", "peak memory, GB", "accuracy, %"), rows)


def groups(data):
    """What it costs to hold out whole groups, and not single cases."""
    rows = []
    for name in ("ECG200", "Strawberry", "LSST"):
        X, y, _, _ = load(data, name)
        fit = partial(HiPPOClassifier(random_state=0).fit, X, y)
        calls = {"plain": fit, "groups": partial(fit, groups=np.arange(len(y)) % 20)}
        times = best_times(calls, repeats=2)
        rows.append((name, len(y), times["plain"], times["groups"] / times["plain"]))
    table(("set", "cases", "fit, s", "with 20 groups / without"), rows)


def gaps(data):
    drops = {}
    for name in published(data, "classification").index:
        X_train, y_train, X_test, y_test = load(data, name)
        rng = np.random.default_rng(0)
        thinned = [np.where(rng.random(X.shape) < 0.2, np.nan, X) for X in (X_train, X_test)]
        clean, gappy = (
            100 * HiPPOClassifier(random_state=0).fit(train, y_train).score(test, y_test)
            for train, test in [(X_train, X_test), thinned]
        )
        drops[name] = clean - gappy
    large = [(name, drop) for name, drop in drops.items() if drop > 3]
    table(("set", "points lost"), [*large, ("Mean of all", np.mean(list(drops.values())))])


def icu(data):
    def read(name):
        readings = pd.read_parquet(data / "icu" / f"{name}.parquet")
        columns = {"case": "stay", "time": "minute", "variable": "variable", "value": "value"}
        X, stays = to_cases(readings, **columns, keep="died", every=60)
        return X, stays["died"]

    (X_a, y_a), (X_b, y_b) = read("set_a"), read("set_b")
    model = HiPPOClassifier(random_state=0)
    within = cross_val_score(model, X_a, y_a, scoring="roc_auc").mean()
    _, seconds = timed(lambda: model.fit(X_a, y_a))
    across = roc_auc_score(y_b, model.predict_proba(X_b)[:, 1])
    table(("AUROC, 5 folds of set a", "AUROC, set b", "fit, s"), [(within, across, seconds)])


if __name__ == "__main__":
    run(__doc__, accuracy, regression, scale, groups, gaps, icu)
