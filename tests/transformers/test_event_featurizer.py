import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from sktime_ext import EventFeaturizer
from sktime_ext.events import EventSequence, prefixes, to_sequences
from sktime_ext.transformers._event_histories import Histories


def as_table(*scales, **parameters):
    return EventFeaturizer(*scales, **parameters).set_output(transform="pandas")


def random_cases(n, seed, unit=1.0):
    rng, X = np.random.default_rng(seed), []
    for size in rng.integers(1, 12, n):
        features = {
            "amount": np.where(rng.random(size) < 0.3, np.nan, rng.lognormal(size=size)),
            "team": rng.choice(np.array(["x", "y", None]), size),
            "vip": rng.random() < 0.5,
        }
        marks = rng.choice(list("abc"), size), rng.integers(2, size=size)
        times = rng.uniform(0, 20, size) * unit
        X.append(EventSequence(times, *marks, end=20 * unit, features=features))
    return X


events = st.tuples(st.integers(0, 9), st.sampled_from("ab"), st.none() | st.integers(-5, 5))


@given(st.lists(events, min_size=1, max_size=8), st.integers(0, 3))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_each_column_is_its_definition(events, silence):
    train = EventSequence([0, 1, 2, 3], list("abab"), features={"x": [1, 2, 7, None]})
    log = pd.DataFrame(events, columns=["t", "k", "x"]).sort_values("t", kind="stable")
    now, known = log["t"].max() + silence, log["x"].dropna().astype(float)
    sequence = EventSequence(log["t"], log["k"], end=now, features={"x": log["x"]})
    row = as_table([2], normalize=False).fit([train]).transform([sequence]).iloc[0]
    expected = {"age": now - log["t"].min(), "x_sum": known.sum(), "x_count": len(known)}
    for stem, rows in [("", log), *((f"type={k}_", log[log["k"] == k]) for k in "ab")]:
        lags = now - rows["t"]
        expected[f"{stem}recency"] = lags.min() if len(rows) else expected["age"]
        expected[f"{stem}count"], expected[f"{stem}count_2"] = len(rows), np.exp(-lags / 2).sum()
    expected |= {f"type={k}_last": log["k"].iloc[-1] == k for k in "ab"}
    known = known if len(known) else pd.Series([2.0])
    expected |= {f"x_{name}": known.agg(name) for name in ("mean", "min", "max")}
    expected["x_last"] = known.iloc[-1]
    assert row.to_dict() == pytest.approx({name: float(v) for name, v in expected.items()})


def test_normalized_columns():
    features = {"x": [10, 1e9, 30], "team": ["red", "red", "red"], "vip": True}
    X = [EventSequence([0, 2, 6], list("aab"), end=8, features=features)]
    other = EventSequence([0], ["c"], features={"x": 20, "team": "blue", "vip": False})
    row = as_table([1, 4]).fit([*X, other]).transform(X).iloc[0]
    expected = {"age": np.log(5), "recency": np.log(2), "count": np.log(4), "type=c_recency": 0}
    expected |= {"type=a_recency": np.exp(-6 / 4), "type=b_count_4": np.log1p(np.exp(-0.5))}
    expected |= {"x_min": 0, "x_last": 2 / 3, "x_max": 1, "vip_last": 1, "team=red_last": 1}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert not {"team=blue_last", "team=red_count", "vip_mean"} & set(row.index)


def test_a_gap_keeps_the_latest_category_and_a_new_one_replaces_it():
    featurizer = as_table(normalize=False).fit(random_cases(30, 0))
    X = [
        EventSequence([0, 1, 2], list("aaz"), [0] * 3, features={"amount": 1, "vip": 1, "team": t})
        for t in (["y", "x", None], ["x", "x", "new"], None)
    ]
    table = featurizer.transform(X)
    assert table["team=x_last"].tolist() == [1, 0, 0]
    assert table["team=x_count"].tolist() == [1, 2, 0]
    assert table.loc[0, ["count", "type=a_count", "type=a_last"]].tolist() == [3, 2, 0]


@pytest.mark.parametrize("normalize", [True, False])
def test_a_row_depends_neither_on_its_batch_nor_on_shared_memory(normalize):
    X = random_cases(8, 0)
    X += prefixes(X)[0]
    X = [X[i] for i in np.random.default_rng(0).integers(len(X), size=80)]
    featurizer = EventFeaturizer(normalize=normalize).fit(X)
    together = featurizer.transform(X)
    assert np.isfinite(together).all()
    assert_array_equal(together, [featurizer.transform([deepcopy(s)])[0] for s in X])


def test_prefixes_are_read_in_one_pass_and_their_identifiers_are_not_kept():
    X = random_cases(40, 0)
    assert len(Histories(prefixes(X)[0]).times) == sum(map(len, X))
    named = [EventSequence(s.times, features={"who": f"customer {i}"}) for i, s in enumerate(X)]
    with pytest.warns(UserWarning, match="'who' is read as categories"):
        assert b"customer" not in pickle.dumps(EventFeaturizer().fit(prefixes(named)[0]))


def test_a_prefix_that_was_given_other_columns_is_read_on_its_own():
    whole = EventSequence([0, 1, 2], list("aab"))
    changed = whole.head(2)
    changed.types = np.array(["b", "b"])
    table = as_table(normalize=False).fit_transform([whole, changed])
    assert table["type=b_count"].tolist() == [1, 2]


def test_the_unit_of_time_does_not_matter():
    hours, seconds = (EventFeaturizer().fit_transform(random_cases(20, 0, u)) for u in (1, 3600))
    assert_allclose(hours, seconds, atol=1e-9)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "X",
    [
        [[3.0], [4.0]],
        [[1.0, 1.0]],
        [EventSequence([], start=0, end=4), EventSequence([1], ["a"], features={"x": np.inf})],
        [EventSequence([0, 1], finished=True, features={"x": None, "y": [1, -np.inf]})],
        [EventSequence([0, 1], ["x", "x"], features={"type": "x"})] * 2,
        [EventSequence([], start=0)],
    ],
    ids=["single events", "ties", "empty", "unknown attributes", "clashing names", "no event"],
)
def test_sparse_logs_give_finite_columns_with_distinct_names(X, normalize):
    table = as_table(normalize=normalize).fit_transform(X)
    assert np.isfinite(table.to_numpy()).all()
    assert table.columns.is_unique


def test_customers_scored_alone_are_described_as_in_the_whole_log():
    days = pd.to_datetime(["2024-01-01", "2024-01-09", "2024-02-01", "2024-06-30"])
    log = pd.DataFrame({"id": [1, 1, 2, 3], "time": days})
    featurizer = as_table(["7D", pd.Timedelta("30D")], normalize=False)
    whole = featurizer.fit_transform(to_sequences(log, sequence="id"))
    assert whole.columns.tolist() == ["age", "recency", "count", "count_7D", "count_30D"]
    assert whole.loc[1, "recency"] == 150 * 86_400
    saved = skops.io.dumps(featurizer)
    untrusted = skops.io.get_untrusted_types(data=saved)
    assert len(untrusted) == 1
    featurizer = skops.io.loads(saved, untrusted).set_params(normalize=True, scales=[1])
    for n in (1, 2):
        alone = featurizer.transform(to_sequences(log[log["id"] <= n], sequence="id"))
        assert_array_equal(alone, whole[:n])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("column", ["events", ["events"]])
def test_a_column_of_sequences_in_a_column_transformer(library, column):
    X = random_cases(9, 0)
    table = library.DataFrame({"events": X, "size": np.arange(9.0)})
    joined = make_column_transformer((EventFeaturizer(), column), remainder="passthrough")
    expected = np.column_stack([EventFeaturizer().fit_transform(X), np.arange(9)])
    assert_array_equal(joined.fit_transform(table), expected)
    assert joined.get_feature_names_out()[0] == "eventfeaturizer__age"


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_model_learns_an_outcome_that_depends_on_when_things_happened(seed):
    X = random_cases(1500, seed)
    is_recent = [(s.types[s.times > 16] == "a").any() for s in X]
    has_large = [np.nan_to_num(s.features["amount"]).max() > 3 for s in X]
    y = np.logical_or(is_recent, has_large)
    model = make_pipeline(EventFeaturizer(), LogisticRegression(max_iter=500))
    assert roc_auc_score(y[1000:], model.fit(X[:1000], y[:1000]).decision_function(X[1000:])) > 0.9


def test_what_cannot_be_read_is_named():
    X = random_cases(9, 0)
    featurizer = EventFeaturizer().fit(X)
    for call, message in [
        (lambda: featurizer.transform([[0, 1]]), "fitted with types"),
        (lambda: featurizer.transform([X[0], EventSequence([0], ["a"], [0])]), "Sequence 1 has no"),
        (lambda: featurizer.transform([EventSequence(["2024-01-01"])]), "datetimes"),
        (lambda: featurizer.transform(pd.DataFrame({"time": [1, 2]})), "to_sequences"),
        (lambda: EventFeaturizer(["7D"]).fit(X), "plain numbers"),
        (lambda: EventFeaturizer([]).fit(X), "at least one"),
        (lambda: EventFeaturizer(normalize="yes").fit(X), "normalize"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
