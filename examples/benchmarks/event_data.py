"""Real and simulated event logs for the benchmarks of TransformerHawkesRegressor."""

import numpy as np
import pandas as pd

from sktime_ext.datasets import ExponentialHawkes
from sktime_ext.events import EventSequence, read_easytpp, to_sequences

DAY = 86_400


def taxi(data):
    """EasyTPP's Taxi split, in hours."""
    folder = data / "events" / "taxi"
    return {split: read_easytpp(folder / f"{split}.json") for split in ("train", "dev", "test")}


def helpdesk(data):
    """Tickets with text timestamps. The log has no dev split."""
    return _by_split(pd.read_csv(data / "events" / "helpdesk.csv.gz"), end=None)


def purchases(data):
    """CDNOW's purchases, one row per customer and day."""
    return pd.read_csv(data / "events" / "cdnow.csv", parse_dates=["date"])


def process_log(data, name, fold=1):
    """A log of finished cases with all its attributes: the other folds, and this one."""
    table = pd.read_csv(data / "process" / f"{name}.csv.gz")
    features = table.columns.difference(["case", "fold", "time", "activity"])
    return [
        to_sequences(rows, "time", "case", "activity", features=features, end=np.inf)
        for _, rows in table.groupby(table["fold"] == fold)
    ]


def quake_weeks(data):
    """The catalogue as weekly sequences in days, with grid cells as vertices; and the edges."""
    table = pd.read_csv(data / "events" / "japan_quakes.csv.gz")
    edges = pd.read_csv(data / "events" / "japan_quakes_edges.csv.gz").to_numpy()
    return _by_split(table, vertex="vertex", start=0, end=7), edges


def quake_catalogue(data):
    """The raw catalogue as one sequence: to 2013, 2014 to 2015, and 2016 on, each with its past."""
    table = pd.read_csv(data / "events" / "japan_quakes_raw.csv.gz")
    table["size"] = np.digitize(table["magnitude"], [4.0, 4.5, 5.0])
    years = {"train": (1990, 2014), "dev": (2014, 2016), "test": (2016, 2020)}
    return {
        split: to_sequences(
            table[table["time"] < str(end)], type="size", start=f"{start}-01-01", end=f"{end}-01-01"
        )
        for split, (start, end) in years.items()
    }


def _by_split(table, **columns):
    return {
        split: to_sequences(rows, sequence="sequence", type="type", **columns)
        for split, rows in table.groupby("split")
    }


def daily_cycle(n_sequences, rng):
    """Four days of a Poisson process with a morning and an evening peak, as datetimes."""
    sequences = []
    for _ in range(n_sequences):
        first = rng.uniform(0, 365 * DAY)
        seconds = first + rng.uniform(0, 4 * DAY, rng.poisson(4 * 40))
        angle = 2 * np.pi * seconds / DAY
        rate = np.exp(3 * np.cos(angle - 2.2) - 3) + 0.6 * np.exp(8 * np.cos(angle - 4.8) - 8)
        kept = np.concatenate([[first, first + 4 * DAY], seconds[rng.random(len(rate)) < rate]])
        start, end, *times = np.datetime64("2024-01-01") + (kept * 1000).astype("m8[ms]")
        sequences.append(EventSequence(np.array(times), start=start, end=end))
    return sequences


def typed_lags(n_sequences, rng):
    """Types 0 and 1 come at random. An event of type 2 follows type 0 by 2, and type 1 by 6."""
    sequences = []
    for _ in range(n_sequences):
        causes = rng.uniform(0, 50, rng.poisson(25))
        kinds = rng.integers(2, size=len(causes))
        times = np.concatenate([causes, causes + rng.normal(2 + 4 * kinds, 0.2)])
        types = np.concatenate([kinds, np.full(len(causes), 2)])
        sequences.append(EventSequence(times[times < 50], types[times < 50], start=0, end=50))
    return sequences


def on_graph(n_sequences, edges, rng):
    """A Hawkes process in which events spread along edges, with vertices and one type."""
    adjacency = np.zeros((edges.max() + 1,) * 2)
    adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
    baseline = np.full(len(adjacency), 0.3 / len(adjacency))
    process = ExponentialHawkes(baseline, 0.7 * adjacency / adjacency.sum(axis=0))
    return [
        EventSequence(sequence.times, vertices=sequence.types, start=0, end=30)
        for sequence in process.sample(n_sequences, 30, int(rng.integers(2**31)))
    ]


def grid_edges(side):
    """The edges of a square grid."""
    cells = np.arange(side * side).reshape(side, side)
    pairs = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    return np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
