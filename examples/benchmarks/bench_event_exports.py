"""Event logs as they are exported: open cases, outcomes and unusual cases.

The data folder has:

``process/{helpdesk,sepsis,bpi2013_incidents}.csv.gz``: process logs from 4TU.ResearchData, with
    the columns case, fold (as in nneans/PaCT), time and activity, and then the attributes
``outcomes/NAME.parquet``: the labelled logs of Teinemaa et al. 2019, with the columns case, time,
    activity, label and split, and the attributes
``outcomes/published.csv``: each one's name, max_prefix, and the AUCs of Stevens and De Smedt
"""

import warnings
from functools import partial
from itertools import chain

import event_data
import numpy as np
import pandas as pd
from event_data import DAY
from harness import best_times, run, table
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from sktime_ext import EventFeaturizer, TransformerHawkesRegressor
from sktime_ext.datasets import make_hawkes
from sktime_ext.events import EventSequence, cut_at, prefixes, to_sequences

Model = partial(TransformerHawkesRegressor, random_state=0, verbose=False)
EXPORT_DATES = {
    "helpdesk": ["2011-06-01", "2012-06-01", "2013-06-01"],
    "sepsis": ["2014-05-01", "2014-08-01", "2014-11-01"],
    "bpi2013_incidents": ["2012-05-05", "2012-05-10", "2012-05-15"],
}
CLASSIFIERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "forest": RandomForestClassifier(random_state=0),
    "boosting": HistGradientBoostingClassifier(random_state=0),
}


def each_export(data):
    """Yield each log's name and date, its cases then, the open ones' positions and later events."""
    for name, dates in EXPORT_DATES.items():
        train, test = event_data.process_log(data, name)
        for date in dates:
            past, future = cut_at(train + test, f"{date}T00:00Z")
            is_open = np.flatnonzero([not case.finished for case in past])
            lags = [future[i].elapsed - future[i].window[0] for i in is_open]
            yield name, date, past, is_open, lags


def workloads(model, cases, lags):
    """The forecast number of events over the true one, for 7 and for 30 days."""
    return [
        model.predict_count(cases, days * DAY).sum() / (np.concatenate(lags) <= days * DAY).sum()
        for days in (7, 30)
    ]


def median_given_age(past, ages):
    """The median remaining time of the finished cases that lasted longer than each age."""
    lasted = np.array([case.elapsed[-1] for case in past if case.finished])
    return np.array([np.median(lasted[lasted > a]) - a if a < lasted.max() else 0 for a in ages])


def exports(data):
    """The open cases' workload and remaining time, from a model that is told which are open."""

    def measure(name, date, past, is_open, lags):
        model, cases = Model().fit(past), [past[i] for i in is_open]
        left = np.array([lag[-1] for lag in lags])
        low, median, high = model.predict_remaining_time(cases, [0.1, 0.5, 0.9]).T
        plain = median_given_age(past, [case.window[1] for case in cases])
        errors = (abs(forecast - left).mean() / DAY for forecast in (median, plain))
        covered = 100 * np.mean((low <= left) & (left <= high))
        return name, date, len(cases), *workloads(model, cases, lags), *errors, covered

    header = "log", "date", "open", "7 days", "30 days", "MAE, days", "by age", "80% covers"
    table(header, (measure(*export) for export in each_export(data)))


def unmarked(data):
    """The same exports without `finished`, on up to 300 of the cases that were in fact open."""

    def measure(name, date, past, is_open, lags):
        end = f"{date}T00:00Z"
        X = [
            EventSequence(
                pd.to_datetime(case.times, utc=True), case.types, end=end, features=case.features
            )
            for case in past
        ]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = Model().fit(X)
        is_warned = any("finished=" in str(warning.message) for warning in caught)
        step = 1 + len(is_open) // 300
        cases = [X[i] for i in is_open[::step]]
        median = np.median(model.predict_remaining_time(cases)) / DAY
        return name, date, is_warned, *workloads(model, cases, lags[::step]), median

    header = "log", "date", "warned", "7 days", "30 days", "median remaining days"
    table(header, (measure(*export) for export in each_export(data)))


def outcome_prefixes(data, name, max_length):
    """The training and the test prefixes of a labelled log, each with their labels."""
    log = pd.read_parquet(data / "outcomes" / f"{name}.parquet")
    features = log.columns.difference(["case", "time", "activity", "label", "split"])
    for split in ("train", "test"):
        rows = log[log["split"] == split]
        X, case = prefixes(
            to_sequences(rows, "time", "case", "activity", features=features), max_length
        )
        yield X, rows.groupby("case")["label"].first().to_numpy()[case]


def outcomes(data):
    """The AUC over all test prefixes. The first classifier was chosen on the training cases."""
    rows = []
    for log in pd.read_csv(data / "outcomes" / "published.csv").itertuples():
        (X, y), (X_test, y_test) = outcome_prefixes(data, log.name, log.max_prefix)
        featurizer = EventFeaturizer().fit(X)
        train, test = featurizer.transform(X), featurizer.transform(X_test)
        scores = [model.fit(train, y).predict_proba(test)[:, 1] for model in CLASSIFIERS.values()]
        rows.append((log.name, *(100 * roc_auc_score(y_test, s) for s in scores), log.LR, log.XGB))
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0)))
    table(("log", *CLASSIFIERS, "published logistic", "published XGBoost"), rows)


def without(case, step):
    kept = np.arange(len(case)) != step
    features = {name: column[kept] for name, column in case.features.items()}
    times = pd.to_datetime(case.times[kept], utc=True)
    return EventSequence(times, case.types[kept], features=features, finished=True)


def skipped(data):
    """The AUC of Helpdesk's test tickets against copies that lack one of the usual steps."""
    train, test = event_data.process_log(data, "helpdesk")
    model = Model().fit(train)

    def measure(step):
        once = [case for case in test if (case.types == step).sum() == 1 and len(case) > 2]
        X = test + [without(case, (case.types == step).argmax()) for case in once]
        is_whole = np.arange(len(X)) < len(test)
        return step, *(roc_auc_score(is_whole, model.score_samples(X, p)) for p in (False, True))

    steps = "Assign seriousness", "Take in charge ticket", "Resolve ticket", "Closed"
    table(("skipped step", "sum", "per_event=True"), map(measure, steps))


def occurrence(data):
    """Calibration: of a type in a known process, and of admission to intensive care in sepsis."""

    def report(title, proba, happened, edges):
        bins = pd.DataFrame({"p": proba, "y": happened}).groupby(np.digitize(proba, edges))
        rows = [(len(rows), rows["p"].mean(), rows["y"].mean()) for _, rows in bins]
        table((title, "forecast", "happened"), [*rows, ("all", proba.mean(), happened.mean())])
        brier = [
            brier_score_loss(happened, p) for p in (proba, np.full(len(proba), happened.mean()))
        ]
        print(f"\nBrier {brier[0]:.4f}, of the test rate {brier[1]:.4f}", end="; ")
        print(f"AUC {roc_auc_score(happened, proba):.3f}")

    model = Model().fit(make_hawkes(400, random_state=0))
    past, future = cut_at(make_hawkes(4000, 21, random_state=1), 20)
    happened = np.array([1 in later.types for later in future])
    report(
        "Hawkes", model.predict_occurrence_proba(past, 1)[:, 1], happened, [0.25, 0.35, 0.5, 0.7]
    )

    def admissions(fold):
        train, test = event_data.process_log(data, "sepsis", fold)
        model = Model().fit(train)
        cuts = [(case, n) for case in test for n in (1, 5, 9) if n <= len(case)]
        proba = model.predict_occurrence_proba([case.head(n) for case, n in cuts])
        happened = ["Admission IC" in case.types[n:] for case, n in cuts]
        return proba[:, model.types_.tolist().index("Admission IC")], happened

    folds = pd.read_csv(data / "process" / "sepsis.csv.gz")["fold"].unique()
    proba, happened = map(np.concatenate, zip(*map(admissions, folds), strict=True))
    report("sepsis", proba, happened, [0.03, 0.06, 0.12, 0.25])


def featurizer_speed(data):
    """Events per second of `transform`, and the time for all prefixes of one long sequence."""

    def measure(name, X):
        featurizer = EventFeaturizer().fit(X)
        seconds = best_times({"": partial(featurizer.transform, X)}, repeats=3)[""]
        return name, len(featurizer.get_feature_names_out()), round(sum(map(len, X)) / seconds)

    def logs():
        yield "1,000 simulated sequences of 1,000 events", make_hawkes(1000, 900, random_state=0)
        for name in EXPORT_DATES:
            log = pd.read_csv(data / "process" / f"{name}.csv.gz")
            yield name, to_sequences(log, "time", "case", "activity", finished=True)
            yield f"{name} with attributes", list(chain(*event_data.process_log(data, name)))

    table(("log", "columns", "events per second"), (measure(*log) for log in logs()))

    def all_prefixes(duration):
        X = make_hawkes(1, duration, random_state=0)
        seconds = best_times({"": lambda: EventFeaturizer().fit_transform(prefixes(X)[0])}, 1)[""]
        return len(X[0]), seconds

    table(
        ("events", "seconds to make, fit and transform all prefixes"), map(all_prefixes, [1e4, 1e5])
    )


def latency(data):
    """Milliseconds for the remaining time of one case, over 20 running test cases."""

    def measure(name):
        train, test = event_data.process_log(data, name)
        model = Model().fit(train)
        cases = [case.head(1 + len(case) // 3) for case in test[:: len(test) // 20]]
        for q in (0.5, [0.1, 0.5, 0.9]):
            calls = {i: partial(model.predict_remaining_time, [c], q) for i, c in enumerate(cases)}
            times = 1e3 * np.array(list(best_times(calls, repeats=1).values()))
            yield name, q, np.median(times), times.max()

    table(("log", "q", "median", "slowest"), (row for log in EXPORT_DATES for row in measure(log)))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*left out of the fit: they began")  # the incidents
    run(__doc__, exports, unmarked, outcomes, skipped, occurrence, featurizer_speed, latency)
