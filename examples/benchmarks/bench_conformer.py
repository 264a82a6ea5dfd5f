"""Accuracy, calibration and speed of the Conformer estimators, on default settings.

The data folder is described in data.py and series_data.py. `throughput` needs torchaudio installed
(it need not load).
"""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from conformer_peer import TorchaudioClassifier
from data import archive, spoken_digits
from harness import compare, run, table, timed
from scipy.special import softmax
from series_data import load, published
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback, EpochScoring

from sktime_ext import ConformerClassifier, ConformerRegressor, HiPPOClassifier, STFTFeaturizer

SEEDS = range(3)
SCORES = ("accuracy %", "log loss", "calibration error", "fit s")


def scores(model, X, y, X_test, y_test):
    """Return SCORES; calibration error is over ten equal bins of the top probability."""
    seconds = timed(lambda: model.fit(X, y))[1]
    probabilities = model.predict_proba(X_test)
    right = model.classes_[probabilities.argmax(1)] == y_test
    confidence = probabilities.max(1)
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), right - confidence)
    loss = log_loss(y_test, probabilities.astype(np.float32), labels=model.classes_)
    return 100 * right.mean(), loss, abs(gaps).sum() / len(right), seconds


def over_seeds(make, *split, seeds=SEEDS):
    """Return the mean of each score, and each seed's accuracy."""
    results = np.array([scores(make(random_state=seed), *split) for seed in seeds])
    return *results.mean(0), " ".join(f"{accuracy:.1f}" for accuracy in results[:, 0])


def network_outputs(model, X):
    """Return the outputs of the network alone."""
    with torch.no_grad():
        return model.module_.head(torch.from_numpy(model.embed(X))).double().numpy()


def compare_parts(split, **parameters):
    """Return the scores of one fit, and of its network and its quick model alone."""
    X, y, X_test, y_test = split
    model = ConformerClassifier(random_state=0, **parameters)
    seconds = timed(lambda: model.fit(X, y))[1]
    parts = {
        "blend": model.predict_proba(X_test),
        "network": softmax(network_outputs(model, X_test), axis=1),
        "quick": HiPPOClassifier(random_state=0).fit(X, y).predict_proba(X_test),
    }
    row = {
        f"{k}, %": 100 * np.mean(model.classes_[p.argmax(1)] == y_test) for k, p in parts.items()
    }
    row |= {f"{k}, log loss": log_loss(y_test, p, labels=model.classes_) for k, p in parts.items()}
    return row | {"blend_": model.blend_, "fit, s": seconds}


def accuracy(data):
    peers = published(data, "classification")
    rows = pd.DataFrame({name: compare_parts(load(data, name)) for name in peers.index}).T
    rows[["HIVE-COTE 2, %", "MultiRocket-Hydra, %"]] = 100 * peers[["HC2", "MRHydra"]]
    rows.loc["Mean"] = rows.mean()
    table(("set", *rows.columns), rows.itertuples())


def network_alone(data):
    """With blend=0: whether the network that predicts is the one that was trained."""

    def row(name):
        X, y, X_test, y_test = load(data, name)
        seen = EpochScoring("accuracy", on_train=True, name="seen")
        model = ConformerClassifier(blend=0, callbacks=[seen], random_state=0).fit(X, y)
        shares = model.history_[-1]["seen"], model.score(X, y), model.score(X_test, y_test)
        return name, *(100 * share for share in shares)

    header = "set", "last epoch's batches, %", "predict on training cases, %", "test, %"
    table(header, map(row, published(data, "classification").index))


def training_time(data):
    """Accuracy against the length of training, on the sets where the network adds most."""
    rows = []
    for n_steps in (300, 1000, 3000):
        results = []
        for split in (load(data, name) for name in ("GestureMidAirD1", "Handwriting", "Libras")):
            n_batches = -(-len(split.y_train) // 16)
            results.append(compare_parts(split, max_epochs=round(n_steps / n_batches)))
        rows.append((n_steps, *pd.DataFrame(results).mean()))
    table(("steps", *results[0]), rows)


def noise_labels(_):
    def confidence(n_cases, seed):
        X = np.random.default_rng(seed).normal(size=(n_cases + 500, 64))
        model = ConformerClassifier(random_state=seed).fit(X[:n_cases], np.arange(n_cases) % 2)
        return float(model.predict_proba(X[n_cases:]).max(axis=1).mean())

    rows = ((n, *(confidence(n, seed) for seed in SEEDS)) for n in (30, 100))
    table(("cases", *(f"mean confidence, seed {seed}" for seed in SEEDS)), rows)


def busy_machine(data):
    """A default fit, beside some processes for each core that never wait."""
    X, y, _, _ = load(data, "ECG200")
    model = ConformerClassifier(random_state=0)
    clone(model).set_params(max_epochs=1).fit(X, y)  # loads the kernels
    rows, script = [], [sys.executable, "-c", "while True: pass"]
    for per_core in (0, 1, 3):
        others = [subprocess.Popen(script) for _ in range(per_core * os.cpu_count())]
        try:
            rows.append((per_core, timed(lambda: model.fit(X, y))[1], model.predict_proba(X).var()))
        finally:
            for process in others:
                process.kill()
    table(("other processes per core", "fit, s", "checksum of the predictions"), rows)


def log_mel():
    return STFTFeaturizer(n_fft=256, hop_length=80, n_mels=40, sample_rate=8000, output="sequence")


def on_recordings(waves, labels, test, seeds):
    def make(random_state):
        return make_pipeline(log_mel(), ConformerClassifier(random_state=random_state))

    X, X_test = ([waves[i] for i in np.flatnonzero(mask)] for mask in (~test, test))
    return over_seeds(make, X, labels[~test], X_test, labels[test], seeds=seeds)


def digits(data):
    waves, spoken, _, test = spoken_digits(data)
    table(SCORES, [on_recordings(waves, spoken, test, [0])[:4]])


def unseen_speakers(data):
    waves, spoken, speakers, _ = spoken_digits(data)
    rows = ((s, *on_recordings(waves, spoken, speakers == s, [0])[:4]) for s in np.unique(speakers))
    table(("left out", *SCORES), rows)


def tones(kind, n, seed):
    """Return noisy tones of random phase whose two classes differ by a tenth, in `kind` alone."""
    rng = np.random.default_rng(seed)
    y, cases = np.arange(n) % 2, []
    for label in y:
        of = {"frequency": 1.0, "amplitude": 1.0, "duration": 1.0} | {kind: 1 + label / 10}
        seconds = np.arange(int(128 * of["duration"])) / 128
        tone = of["amplitude"] * np.sin(2 * np.pi * (10 * of["frequency"] * seconds + rng.random()))
        cases.append(tone + rng.normal(0, 0.1, len(tone)))
    return cases, y


def fragile_labels(_):
    rows = (
        (kind, *over_seeds(ConformerClassifier, *tones(kind, 60, 0), *tones(kind, 400, 1)))
        for kind in ("frequency", "amplitude", "duration")
    )
    table(("classes differ in", *SCORES, "by seed"), rows)


def regression(data):
    def ratios(name, peer_error):
        X, y, X_test, y_test = load(data, name)
        models = (ConformerRegressor(random_state=seed).fit(X, y) for seed in SEEDS)
        return [root_mean_squared_error(y_test, m.predict(X_test)) / peer_error for m in models]

    peers = published(data, "regression")["DrCIF"]
    rows = pd.DataFrame({name: ratios(name, error) for name, error in peers.items()}).T
    rows.loc["Geometric mean"] = np.exp(np.log(rows).mean())
    rows["mean"] = rows.mean(axis=1)
    table(("RMSE / DrCIF's", *(f"seed {seed}" for seed in SEEDS), "mean"), rows.itertuples())


def epoch_seconds(X, y, batch_size, n_rounds, **settings):
    """Return the fastest epoch of ours with and without augmentation, and of torchaudio's."""
    rounds = []
    for _ in range(n_rounds):  # in turn, so that a slow spell of the machine falls on all three
        settings |= {"batch_size": batch_size, "max_epochs": 2, "device": "cpu", "blend": 0}
        models = [ConformerClassifier(augment=a, **settings).fit(X, y) for a in ("auto", False)]
        epoch = partial(TorchaudioClassifier(models[0]).epoch, X, y, batch_size)
        ours = [min(row["dur"] for row in model.history_) for model in models]
        rounds.append([*ours, min(timed(epoch)[1] for _ in range(2))])
    return np.min(rounds, axis=0)


def throughput(data):
    waves, spoken, _, test = spoken_digits(data)
    X = log_mel().fit_transform([waves[i] for i in np.flatnonzero(~test)])
    tasks = {
        "spoken digits, unequal": (X, spoken[~test], 32, 2),
        "ArticularyWordRecognition, equal": (
            *archive(data, "ArticularyWordRecognition", "TRAIN"),
            16,
            3,
        ),
    }

    def rows():
        for name, task in tasks.items():
            for settings in ({}, {"dropout": 0.1}, {"dropout": 0.1, "subsampling": 1}):
                ours, plain, peer = epoch_seconds(*task, **settings)
                yield name, settings or "default", ours, plain, peer, peer / ours, peer / plain

    header = "s per epoch", "settings", "ours", "augment=False", "torchaudio", "ratio", "plain"
    table(header, rows())


def float_types(data):
    X, y, X_test, _ = load(data, "FloodModeling1")
    model = ConformerRegressor(max_epochs=1).fit(X, y)
    calls = {t: partial(model.predict, X_test.astype(t)) for t in ("float32", "float64")}
    compare("the regressor's predict", calls)


def scaling(_):
    import psutil

    class Memory(Callback):
        peak = 0

        def on_grad_computed(self, net, **kwargs):
            self.peak = max(self.peak, psutil.Process().memory_info().rss)

    def rows():
        for n, length in [(10_000, 16), (100_000, 16), (24, 10_000), (24, 100_000)]:
            rng = np.random.default_rng(0)
            y = np.arange(n + 100) % 2
            X = rng.standard_normal((n + 100, length), np.float32)
            X += np.sin(np.outer(0.5 + y / 2, np.arange(length)) + rng.uniform(0, 7, (n + 100, 1)))
            start, memory = time.perf_counter(), Memory()
            model = ConformerClassifier(callbacks=[memory], random_state=0).fit(X[:n], y[:n])
            seconds = time.perf_counter() - start
            yield n, length, seconds, memory.peak / 1e6, 100 * model.score(X[n:], y[n:])

    table(("cases", "length", "fit s", "process MB", "accuracy %"), rows())


if __name__ == "__main__":
    parts = accuracy, network_alone, training_time, regression, digits, unseen_speakers
    run(
        __doc__,
        *parts,
        fragile_labels,
        noise_labels,
        busy_machine,
        throughput,
        float_types,
        scaling,
    )
