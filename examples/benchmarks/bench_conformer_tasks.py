"""The Conformers on a long table with gaps, and on damaged series.

DATA holds ``series/`` (see series_data.py) and:

``icu/set_a.parquet``, ``icu/set_b.parquet``: the PhysioNet Challenge 2012, with one reading per row
in the columns stay, minute, variable, value and died.
"""

import numpy as np
import pandas as pd
from harness import run, table, timed
from series_data import load
from sklearn.metrics import roc_auc_score

from sktime_ext import ConformerClassifier
from sktime_ext.series import to_cases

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


if __name__ == "__main__":
    run(__doc__, icu, gaps)
