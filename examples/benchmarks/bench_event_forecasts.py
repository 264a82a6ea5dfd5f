"""TransformerHawkesRegressor's forecasts over a horizon, beside published figures and the truth.

The data folder has:

``events/cdnow.csv``: Fader and Hardie's CDNOW sample, with the columns customer and date
``events/taxi/{train,test}.json``: https://huggingface.co/datasets/easytpp/taxi
``process/{helpdesk,sepsis,bpi2013_incidents}.csv.gz``: process logs from 4TU.ResearchData, with
    the columns case, fold (as in nneans/PaCT), time and activity, and then the attributes
"""

from functools import partial

import event_data
import numpy as np
import pandas as pd
from harness import best_times, run, table, timed
from scipy.linalg import expm

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.datasets import ExponentialHawkes
from sktime_ext.events import to_sequences

Model = partial(TransformerHawkesRegressor, random_state=0, verbose=False)
DELETION_COSTS = np.array([0.05, 0.5, 1, 1.5, 2, 3, 4])


def purchases(data):
    """CDNOW, trained up to September 1997: who buys within 30 days, and how often in 273."""
    log, cut = event_data.purchases(data), pd.Timestamp("1997-09-30")
    X = to_sequences(log[log["date"] <= cut], time="date", sequence="customer")

    def true_counts(days):
        later = log[(log["date"] > cut) & (log["date"] <= cut + pd.Timedelta(days=days))]
        return later["customer"].value_counts().reindex([s.name for s in X], fill_value=0).values

    def measure(seed):
        model, truth = Model(random_state=seed).fit(X), true_counts(273)
        brier = np.mean((model.predict_event_proba(X, "30D") - (true_counts(30) > 0)) ** 2)
        counts, seconds = timed(partial(model.predict_count, X, "273D"))
        return (
            seed,
            brier,
            np.sqrt(np.mean((counts - truth) ** 2)),
            counts.sum(),
            truth.sum(),
            seconds,
        )

    header = "seed", "30-day Brier", "273-day RMSE", "total", "true total", "seconds"
    table(header, map(measure, range(3)))


def processes(data):
    """The next activity (finishing is one) and the remaining time, after every prefix of a case."""

    def measure(name):
        train, test = event_data.process_log(data, name)
        model = Model().fit(train)
        prefixes = [case.head(n + 1) for case in test for n in range(len(case))]
        following = np.concatenate([np.append(case.types[1:], "finish") for case in test])
        proba = model.predict_event_proba(prefixes, by_type=True)
        proba = np.column_stack([proba, 1 - proba.sum(axis=1)])
        accuracy = np.mean(np.append(model.types_, "finish")[proba.argmax(axis=1)] == following)
        left = np.concatenate([case.elapsed[-1] - case.elapsed for case in test])
        low, median, high = model.predict_remaining_time(prefixes, [0.1, 0.5, 0.9]).T
        covered = np.mean((low <= left) & (left <= high))
        return name, 100 * accuracy, abs(median - left).mean() / event_data.DAY, 100 * covered

    header = "log", "next activity, %", "remaining time MAE, days", "80% interval covers, %"
    table(header, map(measure, ["helpdesk", "sepsis", "bpi2013_incidents"]))


def transport_distance(ours, theirs):
    """The cheapest way to move, delete and add times, averaged over the costs of a deletion."""
    costs = np.outer(np.arange(len(theirs) + 1), DELETION_COSTS)
    for time in ours:
        before = costs.copy()
        costs[0] += DELETION_COSTS
        for j, other in enumerate(theirs, 1):
            unmatched = np.minimum(before[j], costs[j - 1]) + DELETION_COSTS
            costs[j] = np.minimum(unmatched, before[j - 1] + abs(time - other))
    return costs[-1].mean()


def ahead(data, n=20):
    """Taxi's last 20 events: five futures are merged, by the mean wait and the commonest type."""
    splits = event_data.taxi(data)

    def errors(sequence, waits, types):
        times, true_times = (
            waits.mean(axis=0).cumsum(),
            sequence.times[-n:] - sequence.times[-n - 1],
        )
        types, true_types = (
            np.array([np.bincount(k).argmax() for k in types.T]),
            sequence.types[-n:],
        )
        parts = [(times[types == k], true_times[true_types == k]) for k in range(10)]
        rmse = np.sqrt(np.mean([(len(ours) - len(theirs)) ** 2 for ours, theirs in parts]))
        return sum(transport_distance(*part) for part in parts), rmse

    def measure(seed):
        model, test = Model(random_state=seed).fit(splits["train"]), splits["test"]
        futures = model.sample([s.head(-n) for s in test], n, n_samples=5, random_state=seed)
        return seed, *np.mean(list(map(errors, test, futures["wait"], futures["type"])), axis=0)

    table(("seed", "transport distance", "RMSE of the counts"), map(measure, range(3)))


def expected_count(process, sequence, horizon):
    """Solve the linear equations of each type's mean excitement and of the mean count."""
    n, decay = len(process.baseline), process.decay
    left = decay[sequence.types] * np.exp(-decay[sequence.types] * (sequence.end - sequence.times))
    rates = np.zeros((n + 2, n + 2))  # of the n excitements, the count, and a constant 1
    rates[:n, :n] = decay[:, None] * (process.excitation - np.eye(n))
    rates[:n, -1] = decay * process.baseline
    rates[n, :n], rates[n, -1] = process.excitation.sum(axis=0), process.baseline.sum()
    return expm(rates * horizon)[n] @ np.r_[np.bincount(sequence.types, left, n), 0, 1]


def simulated(data):
    """The influence matrix and the count over 10 units of time, where the truth is known."""
    cases = {
        "two types": ExponentialHawkes(),
        "one causes the other": ExponentialHawkes([0.4, 0.2], [[0, 0], [0.6, 0.4]], 1.0),
        "a chain of three": ExponentialHawkes(
            [0.3, 0.1, 0.1], [[0.3, 0, 0], [0.6, 0, 0], [0, 0.4, 0.2]], [1, 3, 0.5]
        ),
    }

    def measure(name, process):
        train, test = process.sample(400, random_state=0), process.sample(100, random_state=1)
        model = Model().fit(train)
        error = abs(model.influence(train) - process.excitation).max()
        ratios = model.predict_count(test, 10) / [expected_count(process, s, 10) for s in test]
        return name, sum(map(len, train)), error, 100 * (ratios.mean() - 1), 100 * ratios.std()

    header = "process", "events", "largest influence error", "count bias, %", "count spread, %"
    table(header, (measure(*case) for case in cases.items()))


def speed(data):
    """Events per second, for 30 events in each of 16 futures of each Taxi test sequence."""
    splits = event_data.taxi(data)
    model = Model(max_epochs=2).fit(splits["train"])

    def measure(n_sequences, n_history):
        X = [sequence.head(n_history) for sequence in splits["test"][:n_sequences]]
        seconds = best_times({"": partial(model.sample, X, 30, n_samples=16)}, repeats=2)[""]
        return n_sequences, n_history, round(n_sequences * 16 * 30 / seconds)

    sizes = [(1, 18), (40, 18), (400, 18), (400, 36)]
    table(("sequences", "events of history", "events per second"), (measure(*s) for s in sizes))


if __name__ == "__main__":
    run(__doc__, purchases, processes, ahead, simulated, speed)
