"""Long tables, windows and occlusion. All data is simulated."""

import numpy as np
import pandas as pd
import polars as pl
from harness import best_times, peak_megabytes, run, table

from sktime_ext.series import to_cases

CHANNELS = ["a", "b", "c", "d"]


def long_table(n_cases, n_rows=10_000_000):
    rng, rows, length = np.random.default_rng(0), np.arange(n_rows), n_rows // n_cases
    columns = {"id": rows // length, "t": rows % length, "label": rows // length % 2}
    return pd.DataFrame(columns | {name: rng.random(n_rows) for name in CHANNELS})


def split(frame):
    return to_cases(frame, case="id", time="t", keep="label")


def time_row(name, frame):
    """The peer only splits the table: it sorts no times, fills no gaps and checks no labels."""
    times = best_times(
        {
            "ours": lambda: split(frame),
            "rows": lambda: [group for _, group in frame.groupby("id", sort=False)],
            "channels": lambda: [group[CHANNELS] for _, group in frame.groupby("id", sort=False)],
        },
        repeats=1,
    )
    share = peak_megabytes(lambda: split(frame)) / (frame.memory_usage(deep=True).sum() / 1e6)
    return name, *times.values(), share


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
        ("table", "to_cases, s", "groupby, s", "groupby and channels, s", "peak memory / table"),
        (time_row(name, make()) for name, make in forms.items()),
    )
    polars = pl.from_pandas(frame)
    times = best_times({"ours": lambda: split(polars), "peer": lambda: polars.partition_by("id")})
    table(("polars, 10,000 cases", "s"), times.items())


if __name__ == "__main__":
    run(__doc__, tables)
