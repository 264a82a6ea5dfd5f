"""Feed the readers of series and long tables random input, and print any unclear outcome.

``python fuzz_series.py SEED COUNT``. A call must give finite numbers, or an error that the
package raised on purpose. It runs in a process of its own, so that a crash is seen as one.
"""

import datetime as dt
import decimal
import sys
import traceback
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from sktime_ext import HiPPOFeaturizer, SlidingDFT, STFTFeaturizer
from sktime_ext.series import sliding_windows, to_cases

ODD_CELLS = [None, np.nan, np.inf, pd.NA, "", "#DIV/0!", "7", True, 1e300, -(2**63), [1, 2], b"x"]
ODD_CELLS += [dt.date(2020, 1, 1), pd.NaT, decimal.Decimal("1.5"), 2j]


def pick(*choices):
    return choices[rng.integers(len(choices))]


def numbers(n):
    values = pd.Series(rng.integers(0, 99, n))
    return values.astype(
        pick(*["f8"] * 6, "f4", "f2", "u1", "i8", "Int32", "Float32", "category", bool)
    )


def times(n):
    ticks = pd.Series(pick(np.arange(n), rng.integers(0, 9, n).cumsum(), rng.integers(0, 99, n)))
    dates = pd.to_datetime(ticks, unit=pick("s", "h", "D")).dt.as_unit(pick("s", "us", "ns"))
    aware = dates.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    large = ticks * pick(1, 10**14) + 1_700_000_000 * 10**9
    return pick(ticks, ticks / 7, large, dates, aware, dates.astype(str), dates - dates.min())


def keys(n):
    codes = pd.Series(pick(np.sort, np.array)(rng.integers(0, 3, n)))
    return pick(
        codes, codes / 2, codes.astype(str), codes.astype(str).astype("category"), codes > 0
    )


def spoiled(column):
    if len(column) == 0 or rng.random() < 0.75:
        return column
    if rng.random() < 0.6:
        return column.mask(rng.random(len(column)) < pick(0.01, 0.3, 1))
    cells = column.to_numpy(object, copy=True)
    cells[rng.integers(len(cells))] = pick(*ODD_CELLS)
    return pd.Series(cells, dtype=object).infer_objects()


def in_any_library(frame):
    try:
        return pick(pd.DataFrame, pd.DataFrame, pl.from_pandas, pa.Table.from_pandas)(frame)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):  # it cannot hold such cells
        return frame


def table(**makers):
    n = pick(0, 1, 2, 9, 9, 40, 1500)
    return pd.DataFrame({name: spoiled(make(n)) for name, make in makers.items()})


def collection(**makers):
    frames = [table(**makers) for _ in range(pick(1, 1, 3))]
    nested = pd.DataFrame({name: [f[name].to_numpy() for f in frames] for name in makers})
    return pick(
        lambda: list(map(in_any_library, frames)),
        lambda: [frame.to_numpy().T for frame in frames],
        lambda: [frame.to_numpy().T.tolist() for frame in frames],
        lambda: [frame["x"] for frame in frames],
        lambda: frames[0].to_numpy()[None],
        lambda: in_any_library(nested),
        lambda: nested["x"],
        lambda: in_any_library(frames[0]),
    )()


def featurize():
    model = pick(STFTFeaturizer(8), HiPPOFeaturizer(3), HiPPOFeaturizer(3, "legt"))
    model.fit(collection(x=numbers, y=numbers))
    assert np.isfinite(model.transform(collection(y=numbers, x=numbers))).all()


def featurize_timed():
    hippo = HiPPOFeaturizer(3, pick("legs", "lagt"), time_channel=pick(0, "t"))
    assert np.isfinite(hippo.fit_transform(collection(t=times, x=numbers))).all()
    assert np.isfinite(hippo.stream().update(in_any_library(table(x=numbers, t=times)))).all()


def slide():
    assert np.isfinite(SlidingDFT(4).update(in_any_library(table(x=numbers, y=numbers)))).all()


def split():
    given = in_any_library(table(id=keys, t=times, name=keys, x=numbers))
    layout = pick({"variable": "name", "value": "x"}, {"keep": "name"}, {"channels": ["x", "z"]})
    time = pick({}, {"time": "t"}, {"time": "t", "every": pick(5, 1e-12, "1D", "1month")})
    X, info = to_cases(given, case=pick("id", ["id", "name"]), **layout, **time)
    assert len(X) == len(info)
    assert all(len(case) > 0 for case in X)


def cut():
    frame = table(x=numbers, label=keys)
    recording = in_any_library(frame[["x"]])
    windows, labels, _ = sliding_windows([recording], [frame["label"]], length=pick(1, 5), step=7)
    assert len(windows) == len(labels)


def report(job):
    try:
        job()
    except Exception as error:
        stack = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in stack if "sktime_ext" in frame.filename]
        on_purpose = isinstance(error, ValueError | TypeError) and stack[-1].line.startswith(
            "raise"
        )
        if not (on_purpose and (stack[-1] in ours or "sklearn" in stack[-1].filename)):
            print(job.__name__, (ours or stack)[-1].line, repr(error)[:200])


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[1]))
    warnings.simplefilter("ignore")
    for _ in range(int(sys.argv[2])):
        report(pick(featurize, featurize_timed, slide, split, split, cut))
