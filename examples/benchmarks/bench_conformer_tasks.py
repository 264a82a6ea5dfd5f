"""The Conformers on a long table with gaps, on damaged series, and on whole recordings.

DATA holds ``series/`` (see series_data.py) and:

``icu/set_a.parquet``, ``icu/set_b.parquet``: the PhysioNet Challenge 2012, with one reading per row
in the columns stay, minute, variable, value and died.
``activity/hapt.npz``: the accelerometer of HAPT (Reyes-Ortiz et al. 2016; UCI) at 50 Hz, end to
end, as X, y (0 is unlabelled), recording, subject and test_subjects.
"""

import numpy as np
import pandas as pd
from harness import best_times, run, table, timed
from series_data import load
from sklearn.metrics import f1_score, roc_auc_score

from sktime_ext import ConformerClassifier, ConformerSegmenter
from sktime_ext.series import to_cases

SAMPLE_RATE = 50
GAP_SETS = "ArrowHead", "ECG200", "ItalyPowerDemand", "Libras", "RacketSports"


def icu(data):
    def read(name):
        readings = pd.read_parquet(data / "icu" / f"{name}.parquet")
        columns = {"case": "stay", "time": "minute", "variable": "variable", "value": "value"}
        X, stays = to_cases(readings, **columns, keep="died", every=60)
        return X, stays["died"]

    (X_a, y_a), (X_b, y_b) = read("set_a"), read("set_b")
    model, seconds = timed(lambda: ConformerClassifier(random_state=0).fit(X_a, y_a))
    auroc = roc_auc_score(y_b, model.predict_proba(X_b)[:, 1])
    table(("AUROC on set b", "blend_", "fit, s"), [(auroc, model.blend_, seconds)])


def gaps(data):
    def accuracy(name, share):
        X, y, X_test, y_test = load(data, name)
        rng = np.random.default_rng(0)
        X, X_test = (np.where(rng.random(x.shape) < share, np.nan, x) for x in (X, X_test))
        return 100 * ConformerClassifier(random_state=0).fit(X, y).score(X_test, y_test)

    rows = ((name, accuracy(name, 0), accuracy(name, 0.2)) for name in GAP_SETS)
    table(("set", "accuracy, %", "with a fifth removed, %"), rows)


def activity(data):
    with np.load(data / "activity" / "hapt.npz") as arrays:
        cuts = np.flatnonzero(np.diff(arrays["recording"])) + 1
        X, y = np.split(arrays["X"].T, cuts, axis=1), np.split(arrays["y"], cuts)
        is_test = np.isin(arrays["subject"][np.r_[0, cuts]], arrays["test_subjects"])
    (X, y), (X_test, y_test) = (
        ([X[i] for i in part], [y[i] for i in part])
        for part in map(np.flatnonzero, (~is_test, is_test))
    )
    model, seconds = timed(lambda: ConformerSegmenter(unlabelled=0, random_state=0).fit(X, y))
    predicted, truth = np.concatenate(model.predict(X_test)), np.concatenate(y_test)
    predicting = best_times({"predict": lambda: model.predict(X_test)}, repeats=2)["predict"]
    row = (
        100 * model.score(X_test, y_test),
        f1_score(truth[truth > 0], predicted[truth > 0], average="macro"),
        seconds,
        round(len(truth) / SAMPLE_RATE / predicting),
    )
    table(("accuracy, %", "macro F1", "fit, s", "prediction, times real time"), [row])


if __name__ == "__main__":
    run(__doc__, icu, gaps, activity)
