"""TransformerHawkesRegressor beside published figures, easy-tpp and classical Hawkes processes.

The data folder has, under ``events/``:

``taxi/{train,dev,test}.json``: https://huggingface.co/datasets/easytpp/taxi
``helpdesk.csv.gz``: the log of Tax, Verenich, La Rosa and Dumas 2017, with the columns sequence,
    time, type and split
``japan_quakes_raw.csv.gz``: the U.S. Geological Survey's catalogue for Japan, 1990 to 2019, as in
    EarthquakeNPP, with the columns time and magnitude
``japan_quakes.csv.gz`` and ``japan_quakes_edges.csv.gz``: the same by week and grid cell, and
    the pairs of cells that touch

The part ``speed`` needs ``pip install --no-deps easy-tpp`` and ``pip install omegaconf``.
"""

from functools import partial

import event_data
import numpy as np
from event_peers import ClassicalHawkes, EasyTHP
from harness import compare, peak_megabytes, run, table, timed
from scipy import stats

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.datasets import ExponentialHawkes, make_hawkes
from sktime_ext.events import hold_out_last
from sktime_ext.nn.time_encoding import TIME_ENCODINGS

Model = partial(TransformerHawkesRegressor, random_state=0, verbose=False)
MEASURES = "log_likelihood", "rmse", "accuracy_given_time"


def taxi(data):
    """Test figures for three seeds of the default head, and for the softplus head."""
    splits = event_data.taxi(data)

    def measure(**parameters):
        summary = Model(**parameters).fit(splits["train"]).evaluate(splits["test"])
        return [summary[name] for name in MEASURES]

    seeds = [measure(random_state=seed) for seed in range(3)]
    rows = [(f"mixture, seed {seed}", *row) for seed, row in enumerate(seeds)]
    rows += [("mixture, mean", *np.mean(seeds, axis=0)), ("softplus", *measure(head="softplus"))]
    table(("Taxi test", *MEASURES), rows)


def speed(data, goal=0.35):
    """The default fit, the time to reach a test log-likelihood, and one-step predictions."""
    splits = event_data.taxi(data)
    train, test = splits["train"], splits["test"]
    Model(max_epochs=1).fit(train[:50])  # torch loads its optimizers' code on first use
    model, seconds = timed(lambda: Model().fit(train))
    rows = [("ours, default fit", len(model.history_), seconds, model.score(test))]
    for n_epochs in range(1, 10):
        quick, seconds = timed(partial(Model(max_epochs=n_epochs).fit, train))
        if (score := quick.score(test)) >= goal:
            break
    rows.append((f"ours, to reach {goal}", n_epochs, seconds, score))

    peer = EasyTHP(len(model.types_), lr=1e-3, batch_size=64)
    padded_train, padded_test = peer.pad(train), peer.pad(test)
    epochs, best = [], -np.inf
    while best < goal and sum(epochs) < 60:
        epochs.append(timed(partial(peer.epoch, padded_train))[1])
        best = max(best, peer.score(padded_test))
    rows.append((f"easy-tpp THP, to reach {goal} or for a minute", len(epochs), sum(epochs), best))
    table(("Taxi", "epochs", "seconds", "test log-likelihood"), rows)
    calls = {
        "ours": partial(model.predict_events, test),
        "easy-tpp THP": partial(peer.predict_events, padded_test),
    }
    compare("predict_events", calls, repeats=3)


def simulated(data):
    """The distance from the true process, and calibration."""
    test = make_hawkes(20, 1000, random_state=1)
    histories, waits = hold_out_last([s.head(n) for s in test for n in range(2, 800, 3)])

    def measure(head, n_sequences):
        train = make_hawkes(n_sequences, random_state=0)
        model = Model(head=head).fit(train)
        low, high = model.predict_quantiles(histories, [0.05, 0.95]).T
        p_value = stats.kstest(model.rescaled_times(test), "expon").pvalue
        gap = model.score(test) - ExponentialHawkes().score(test)
        return head, sum(map(len, train)), gap, p_value, np.mean((low < waits) & (waits < high))

    header = (
        "head",
        "events",
        "log-likelihood minus the true one",
        "KS p-value",
        "90% interval covers",
    )
    table(header, (measure(head, n) for head in ("mixture", "softplus") for n in (400, 4000)))


def real(data):
    """Two raw tables, beside the mean gap and classical Hawkes processes. Times are in seconds."""

    def measure(name, splits):
        train, test = splits["train"], splits["test"]
        model = Model().fit(train)
        summary, waits = model.evaluate(test), model.predict_events(test)["wait"]
        decays = 10.0 ** np.arange(-7, 0.1, 0.5)
        single = max((ClassicalHawkes(d).fit(train) for d in decays), key=lambda m: m.score(train))
        classical = single.score(test), ClassicalHawkes(decays).fit(train).score(test)
        errors = summary["rmse"], np.sqrt(np.mean((waits - model.time_scale_) ** 2))
        scores = (f"{score:.3f}" for score in (summary["log_likelihood"], *classical))
        return name, *scores, *np.divide(errors, event_data.DAY)

    logs = {"Helpdesk": event_data.helpdesk(data), "Japan": event_data.quake_catalogue(data)}
    likelihoods = "log-likelihood", "Hawkes, best decay", "Hawkes, 15 decays"
    header = "test", *likelihoods, "RMSE, days", "mean gap's"
    table(header, (measure(*log) for log in logs.items()))


def graph(data):
    """Test log-likelihood with the true edges, none, and the vertices shuffled."""
    rng, grid = np.random.default_rng(0), event_data.grid_edges(7)
    weeks, cells = event_data.quake_weeks(data)

    def measure(name, train, test, edges):
        graphs = edges, None, rng.permutation(edges.max() + 1)[edges]
        return name, sum(map(len, train)), *(Model(graph=g).fit(train).score(test) for g in graphs)

    cases = [
        ("7 by 7 grid", *(event_data.on_graph(n, grid, rng) for n in (20, 200)), grid),
        ("Japan by week", weeks["train"], weeks["test"], cells),
    ]
    header = "data", "training events", "true graph", "no edges", "shuffled"
    table(header, (measure(*case) for case in cases))


def encodings(data):
    """Held-out log-likelihood for each time encoding."""
    rng, splits = np.random.default_rng(0), event_data.taxi(data)
    logs = {
        "Taxi dev": (splits["train"], splits["dev"]),
        "daily cycle": (event_data.daily_cycle(150, rng), event_data.daily_cycle(300, rng)),
        "lag by type": (event_data.typed_lags(200, rng), event_data.typed_lags(300, rng)),
    }
    rows = (
        (name, *(Model(time_encoding=name).fit(train).score(dev) for train, dev in logs.values()))
        for name in TIME_ENCODINGS
    )
    table(("time_encoding", *logs), rows)


def length(data):
    """One long sequence: seconds for an epoch and for a score, and the peak of numpy's memory."""

    def measure(duration):
        X, model = make_hawkes(1, duration, random_state=0), Model(max_epochs=1)
        seconds = timed(partial(model.fit, X))[1], timed(partial(model.score, X))[1]
        return len(X[0]), *seconds, peak_megabytes(partial(model.score, X))

    Model(max_epochs=1).fit(make_hawkes(5, random_state=0))
    table(("events", "one epoch, s", "score, s", "MB"), map(measure, [1e5, 1e6]))


if __name__ == "__main__":
    run(__doc__, taxi, speed, simulated, real, graph, encodings, length)
