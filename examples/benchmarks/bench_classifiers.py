"""Mean accuracy against time over 60 sets, for our classifiers and aeon's fastest ones.

DATA holds ``series/`` (see series_data.py). The peers need aeon. They take no NaN, so their padding
and gaps are zeros. Run it with ``OMP_NUM_THREADS=1``, as the peers get one thread.
The part `plot` draws the table in docs/benchmarks/classifiers.md.
"""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import run, table, timed
from series_data import load, published

from sktime_ext import ConformerClassifier, HiPPOClassifier

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks" / "classifiers.md"
COLUMNS = "mean accuracy, %", "fit, s per set", "predict, s per set"


def measure(model, data, prepare=np.asarray):
    """Return for each set the accuracy, and the seconds to fit and to predict."""
    model.set_params(random_state=0)
    for n_channels in (1, 2):  # compiles the kernels
        X = np.random.default_rng(0).normal(size=(10, n_channels, 30)).astype(np.float32)
        X[0, 0, 5] = np.nan
        model.fit(prepare(X), np.arange(10) % 2).predict(prepare(X))
    rows = []
    for name in published(data, "classification").index:
        X, y, X_test, y_test = load(data, name)
        _, fitting = timed(partial(model.fit, prepare(X), y))
        predicted, predicting = timed(partial(model.predict, prepare(X_test)))
        rows.append((100 * np.mean(predicted == y_test), fitting, predicting))
    return np.array(rows)


def report(models, data, prepare=np.asarray):
    rows = ((model, *measure(model, data, prepare).mean(axis=0)) for model in models)
    table(("classifier", *COLUMNS), rows)


def quick(data):
    report([HiPPOClassifier(1000), HiPPOClassifier()], data)


def short_conformer(data):
    report([ConformerClassifier(max_epochs=20)], data)


def conformer(data):
    report([ConformerClassifier()], data)


def peers(data):
    from aeon.classification import convolution_based as rockets

    kinds = rockets.MiniRocketClassifier, rockets.MultiRocketHydraClassifier
    report([kind(n_jobs=1) for kind in kinds], data, np.nan_to_num)


def sizes(data):
    """The quick model beside MiniRocket, on small sets and on each large one."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    n_cases = published(data, "classification")["n_train"]
    ours = measure(HiPPOClassifier(), data)
    theirs = measure(MiniRocketClassifier(n_jobs=1), data, np.nan_to_num)
    parts = {"up to 1,000 cases": n_cases <= 1000, "all": n_cases > 0}
    parts |= {name: n_cases.index == name for name in n_cases.index[n_cases > 1000]}
    rows = [
        (name, *ours[rows].mean(axis=0), *theirs[rows].mean(axis=0)) for name, rows in parts.items()
    ]
    table(
        ("sets", *(f"{who} {what}" for who in ("ours:", "MiniRocket:") for what in COLUMNS)), rows
    )


def plot(_):
    section = PAGE.read_text(encoding="utf-8").partition("## The tuning sets")[2]
    lines = [line for line in section.splitlines() if line[:2] == "| "]
    cells = pd.DataFrame([line.strip("| ").replace("`", "").split(" | ") for line in lines[1:]])
    figure, axes = plt.subplots(figsize=(7.5, 3.8), layout="constrained")
    for name, accuracy, seconds, _ in cells.itertuples(index=False):
        if seconds == "not run":
            axes.axhline(float(accuracy), color="gray", linestyle=":")
            across = axes.get_yaxis_transform()
            axes.text(0.5, float(accuracy), name, size=8, va="bottom", transform=across)
            continue
        point = float(seconds), float(accuracy)
        axes.plot(*point, "o", color="C0" if "Classifier" in name else "gray")
        label = name.removesuffix("()").replace("(", "\n(")
        axes.annotate(label, point, (0, 6), textcoords="offset points", ha="center", size=8)
    axes.set(xscale="log", xlabel="Fit, seconds per set", ylabel="Mean accuracy, %")
    axes.margins(0.12, 0.25)
    figure.savefig(PAGE.with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    run(__doc__, quick, short_conformer, conformer, peers, sizes, plot)
