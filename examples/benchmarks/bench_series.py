"""Long tables and occlusion. All data is simulated."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from harness import best_times, peak_megabytes, run, table, timed
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktime_ext import ConformerClassifier, HiPPOClassifier, STFTFeaturizer
from sktime_ext.inspection import occlusion
from sktime_ext.series import to_cases

CHANNELS = ["a", "b", "c", "d"]
BURST_HEADER = "model", "channels", "length", "accuracy, %", "peak on the burst, %", "s per case"


def long_table(n_cases, n_rows=10_000_000):
    rng, rows, length = np.random.default_rng(0), np.arange(n_rows), n_rows // n_cases
    columns = {"id": rows // length, "t": rows % length, "label": rows // length % 2}
    return pd.DataFrame(columns | {name: rng.random(n_rows) for name in CHANNELS})


def split(frame):
    return to_cases(frame, case="id", time="t", keep="label")


def time_row(name, frame):
    """The peer only splits the table: it sorts no times, fills no gaps and checks no labels."""
    calls = {"ours": lambda: split(frame), "peer": lambda: list(frame.groupby("id", sort=False))}
    times = best_times(calls, repeats=2)
    return name, times["ours"], times["peer"], times["peer"] / times["ours"]


def selecting(data):
    """Against groupby with only the channels left in each group, as an estimator needs."""
    rows = []
    for n_cases in (1000, 10_000):
        frame = long_table(n_cases)
        ours = best_times({"": partial(split, frame)}, repeats=2)[""]
        theirs = timed(partial(select_channels, frame))[1]
        rows.append((n_cases, ours, theirs, theirs / ours))
    table(("cases", "to_cases, s", "groupby and select, s", "speed-up"), rows)


def select_channels(frame):
    return [group[CHANNELS] for _, group in frame.groupby("id", sort=False)]


def memory(data):
    frame = long_table(1000)
    rows = [("in order", frame), ("shuffled", frame.sample(frac=1, random_state=0))]
    size = frame.memory_usage().sum() / 1e6
    shares = [(name, peak_megabytes(partial(split, each)) / size) for name, each in rows]
    table(("10 million rows", "peak memory / table"), shares)


def tables(data):
    """10 million rows of 4 channels."""
    frame = long_table(10_000)
    dated = frame.assign(
        id=frame["id"].astype("category").cat.rename_categories("unit{}".format).astype(str),
        t=pd.to_datetime(frame["t"], unit="s"),
    )
    order = np.random.default_rng(0).permutation(len(frame))
    forms = {
        "1,000 cases": lambda: long_table(1000),
        "10,000 cases": lambda: frame,
        "10,000 cases, text ids and datetimes": lambda: dated,
        "10,000 cases, shuffled": lambda: frame.take(order),
        "100,000 cases": lambda: long_table(100_000),
    }
    table(
        ("table", "to_cases, s", "groupby, s", "speed-up"),
        (time_row(name, make()) for name, make in forms.items()),
    )
    polars = pl.from_pandas(frame)
    times = best_times({"ours": lambda: split(polars), "peer": lambda: polars.partition_by("id")})
    table(("polars, 10,000 cases", "s"), times.items())


def planted(n_cases, n_channels, length, width, seed):
    """Return noise whose odd cases have a tone of `width` samples in the middle channel."""
    rng = np.random.default_rng(seed)
    X, starts = (
        rng.normal(size=(n_cases, n_channels, length)),
        rng.integers(length - width, size=n_cases),
    )
    for case, start in zip(X[1::2], starts[1::2], strict=True):
        case[n_channels // 2, start : start + width] += 3 * np.sin(0.9 * np.arange(width))
    return X, np.arange(n_cases) % 2, starts[1::2]


def burst_row(name, model, n_channels, length, width):
    model.fit(*planted(200, n_channels, length, width, seed=11)[:2])
    X, y, starts = planted(100, n_channels, length, width, seed=12)
    support, seconds = timed(lambda: occlusion(model, X[1::2]))
    channel, time = np.unravel_index(support.reshape(50, -1).argmax(axis=1), X.shape[1:])
    hits = (channel == n_channels // 2) & (starts <= time) & (time < starts + width)
    return name, n_channels, length, 100 * model.score(X, y), 100 * hits.mean(), seconds / 50


def bursts(data):
    """Whether the peak of occlusion lies on a planted burst, in 50 new cases."""
    linear = make_pipeline(STFTFeaturizer(), StandardScaler(), LogisticRegression())
    settings = [
        ("HiPPOClassifier", HiPPOClassifier(random_state=0), 6, 256, 32),
        ("STFT, logistic regression", linear, 6, 256, 32),
        ("STFT, logistic regression", linear, 1, 8000, 400),
    ]
    table(BURST_HEADER, (burst_row(*setting) for setting in settings))


def network_bursts(data):
    """The same through the networks, which takes some minutes."""
    network = ConformerClassifier(random_state=0)
    frames = make_pipeline(STFTFeaturizer(output="sequence"), ConformerClassifier(random_state=0))
    settings = [("Conformer", network, 6, 256, 32), ("STFT, Conformer", frames, 1, 8000, 400)]
    table(BURST_HEADER, (burst_row(*setting) for setting in settings))


if __name__ == "__main__":
    run(__doc__, tables, selecting, memory, bursts, network_bursts)
