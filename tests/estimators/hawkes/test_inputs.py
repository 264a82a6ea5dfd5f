"""Event logs as users hold them."""

import datetime as dt
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch.callbacks import Callback

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.datasets import make_hawkes
from sktime_ext.estimators.hawkes.scales import find_resolution
from sktime_ext.events import EventSequence, to_sequences

TIMES = [sequence.times for sequence in make_hawkes(20, 30, random_state=0)]
PLACED = [EventSequence(times, vertices=np.arange(len(times)) % 3) for times in TIMES[:4]]
both_heads = pytest.mark.parametrize("head", ["mixture", "softplus"])


def small(**parameters):
    defaults = {"d_model": 8, "n_layers": 1, "max_epochs": 2, "random_state": 0}
    return TransformerHawkesRegressor(**defaults | parameters)


@pytest.fixture(scope="module")
def typed():
    return small().fit([EventSequence(t, np.resize(["in", "out"], len(t))) for t in TIMES])


def test_a_seed_fixes_the_model_in_threads_and_moves_no_global_generator():
    def states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return (
            torch.get_rng_state().tolist(),
            numpy_state[1].tolist(),
            numpy_state[2],
            random.getstate(),
        )

    def forecast(seed):
        return small(random_state=seed).fit(TIMES).sample(TIMES, 2, random_state=0)["wait"]

    before = states()
    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(forecast, [0, 0, 1])
    assert_array_equal(first, second)
    assert not np.array_equal(first, other)
    assert states() == before


class Interrupt(Callback):
    def on_batch_end(self, net, **kwargs):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("parameters", "X", "error"),
    [
        ({"callbacks": [Interrupt()]}, TIMES, KeyboardInterrupt),
        ({"lr": 1e30}, TIMES, ValueError),
        ({}, [[1.0], [2.0, 2.0]], ValueError),
    ],
)
def test_a_failed_fit_leaves_no_model(parameters, X, error):
    model = small().fit(TIMES).set_params(**parameters)
    with pytest.raises(error):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.predict(TIMES)


@both_heads
@pytest.mark.parametrize("shape", [(1, 100), (40, 20)])
def test_a_regular_clock(head, shape):
    X = np.broadcast_to(np.arange(shape[1]), shape)
    model = TransformerHawkesRegressor(head=head, random_state=0).fit(X)
    assert_allclose(model.predict(X), 1, rtol=0.05)


@both_heads
@pytest.mark.parametrize(("factor", "shift"), [(3600, 0), (3600, 1.7e9), (1e-6, 0)])
def test_the_unit_and_the_origin_do_not_matter(head, factor, shift):
    moved = [times * factor + shift for times in TIMES]
    model, other = small(head=head).fit(TIMES), small(head=head).fit(moved)
    assert_allclose(other.predict(moved), model.predict(TIMES) * factor, rtol=1e-3)
    assert_allclose(other.score(moved), model.score(TIMES) - np.log(factor), atol=1e-3)


@pytest.mark.parametrize(("head", "seed"), [("softplus", 0), *(("mixture", s) for s in range(3))])
def test_ties_cannot_inflate_the_likelihood(head, seed):
    minutes = np.random.default_rng(seed).integers(3, size=(200, 20))
    X = np.datetime64("2024-01-01") + minutes.cumsum(axis=1).astype("m8[m]")
    train, held_out = X[:60], X[60:]
    settings = {"max_epochs": 75, "batch_size": 30, "lr": 0.03, "random_state": seed}
    model = small(head=head, periods=None, **settings).fit(train)
    assert model.resolution_ == 60
    assert model.predict_events(X)["log_likelihood"].max() < -np.log(60)
    # Three waits are equally likely, so no model beats a third for each on new data. The softplus
    # intensity cannot fall to zero after the last of them.
    loss = np.log(1 / 3 / 60) - model.score(held_out)
    assert -0.005 < loss < (0.05 if head == "mixture" else 0.3)
    if head == "mixture":
        # The sampling error of 1,140 training and 2,660 test waits, 999 times in 1,000. Leaving
        # the ties unspread would give a third.
        distance = stats.kstest(model.rescaled_times(held_out), "expon").statistic
        assert distance < 1.95 * np.sqrt(1 / 1140 + 1 / 2660)


@given(st.sampled_from([1e-3, 1 / 3600, 0.1, 60]), st.sampled_from([0, 1e6]), st.integers(0, 9))
@settings(derandomize=True, deadline=None, max_examples=30)
def test_the_resolution_is_the_tick(tick, origin, least):
    times = origin + tick * np.random.default_rng(0).integers(least, 40, 200).cumsum()
    assert_allclose(find_resolution(np.diff(times), times[-1]), tick, rtol=1e-5)


def test_a_shuffled_log_gives_the_same_model():
    rows = [(i, t, "ab"[j % 2]) for i, times in enumerate(TIMES) for j, t in enumerate(times)]
    log = pd.DataFrame([*rows, (99, 1.0, "a")], columns=["id", "time", "what"])
    X, shuffled = (
        to_sequences(table, sequence="id", type="what")
        for table in (log, log.sample(frac=1, random_state=0))
    )
    model = small().fit(X)
    assert_array_equal(small().fit(shuffled).predict(shuffled), model.predict(X))
    assert model.types_.tolist() == ["a", "b"]
    assert model.predict(X[-1:]) > 0
    assert model.score_samples(X[-1:]) == 0
    with pytest.raises(ValueError, match="no scored event"):
        model.score(X[-1:])


def test_a_new_type_is_read_as_history_and_scores_below_the_rarest(typed):
    new = EventSequence([0, 1, 1.5], ["in", "out", "never seen"])
    events = typed.predict_events([new])
    known = typed.predict_events([EventSequence(new.times, ["in", "out", k]) for k in typed.types_])
    least = known["log_likelihood"][1::2].min()
    assert_allclose(events["log_likelihood"][1], least - np.log(10), 1e-5)
    assert_allclose(typed.score_samples([new]), events["log_likelihood"].sum(), 1e-5)
    assert events["type"].tolist() == ["out", "never seen"]
    assert typed.evaluate([new])["accuracy"] <= 0.5
    assert typed.predict([new]) != typed.predict([EventSequence([0, 1, 9], new.types)])


def test_a_new_vertex_scores_below_the_rarest():
    scores = (
        small().fit(PLACED).score_samples([EventSequence([0, 1], None, [0, v]) for v in range(4)])
    )
    assert_allclose(scores[3], scores[:3].min() - np.log(10), 1e-5)


def test_another_spelling_of_a_type_is_warned_of(typed):
    with pytest.warns(UserWarning, match="'in', 'IN '"):
        typed.predict([EventSequence([0, 1], ["IN ", "out"])])
    with pytest.warns(UserWarning, match="'A', 'a'"):
        small().fit([EventSequence([0, 1, 3], ["a", "A", "b"])])
    with pytest.warns(UserWarning, match="Unicode form"):
        small().fit([EventSequence([0, 1, 3], ["caf\u00e9", "cafe\u0301", "b"])])


@pytest.mark.parametrize(("end", "shifts"), [(None, [-365]), ("auto", [-20_000, 365])])
def test_one_wrong_date_does_not_decide_the_model(end, shifts):
    seconds = np.resize([300, 10], 23).cumsum() + 500 * np.arange(50)[:, None]
    clean = np.datetime64("2024-03-01") + seconds.astype("m8[s]")

    def forecast(days):
        times = clean.copy()
        times[7, 11] += np.timedelta64(days, "D")
        names = np.repeat([f"pump {n}" for n in range(50)], 23)
        X = to_sequences(pd.DataFrame({"id": names, "time": times.ravel()}), sequence="id", end=end)
        # One fit's forecast of the short wait varies by a third, on clean data too.
        models = [small(max_epochs=15, lr=0.03, random_state=seed).fit(X) for seed in range(3)]
        return np.mean([model.predict([clean[0, :5], clean[0, :6]]) for model in models], axis=0)

    expected = forecast(0)
    assert 4 * expected[0] < expected[1] < 600
    for days in shifts:
        with pytest.warns(UserWarning, match="'pump 7'"):
            assert (abs(np.log(forecast(days) / expected)) < np.log(2)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_heavy_tail_is_not_taken_for_wrong_dates(seed):
    rng = np.random.default_rng(seed)
    for waits in (rng.pareto(0.7, (100, 5)), rng.lognormal(0, 4, (100, 5))):
        model = small(max_epochs=1, batch_size=100).fit(waits.cumsum(axis=1))
        assert_allclose(model.time_scale_, waits[:, 1:].mean())


def test_class_labels_as_y_are_named():
    classes = np.arange(len(TIMES)) % 2
    for y in (
        classes == 1,
        np.take(["churned", "stayed"], classes),
        pd.Series(classes, dtype="category"),
    ):
        with pytest.raises(ValueError, match="class labels"):
            small().fit(TIMES, y)
    with pytest.warns(UserWarning, match="class labels"):
        small().fit(TIMES, classes)
    small().fit([np.cumsum([0, 1, 2, 1, 2])] * len(classes), 1 + classes)  # these are waits


@pytest.mark.parametrize(
    "parameters",
    [
        {"periods": [pd.Timedelta("1D")]},
        {"periods": pd.to_timedelta(["1D", "7D"])},
        {"periods": [dt.timedelta(hours=12), "1W"]},
        {"graph": pd.DataFrame({"source": [0, 1], "target": [1, 2]})},
        {"graph": nx.path_graph(3)},
        {"graph": sparse.eye_array(3, k=1, format="csr")},
    ],
)
def test_whatever_saves_also_loads(parameters):
    times = np.datetime64("2024-01-01") + np.arange(9) ** 2 * np.timedelta64(1, "h")
    features = {"size": np.arange(9), "team": ["red", None, "blue"] * 3}
    X = [
        EventSequence(
            times, ["x" * 99, "y", "y"] * 3, np.arange(9) % 3, end=np.inf, features=features
        )
    ]
    model = small(max_epochs=1, **parameters).fit(X)
    saved = skops.io.dumps([model, X])
    loaded, loaded_X = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert loaded.score(loaded_X) == model.score(X)
    assert clone(loaded).fit(X).score(X) == model.score(X)


def test_gaps_from_seconds_to_months():
    rng = np.random.default_rng(0)
    # Each sequence has its own pace, which the mean gap cannot know.
    gaps = np.exp(rng.uniform(0, 16, (160, 1))) * rng.exponential(size=(160, 20))
    model = TransformerHawkesRegressor(random_state=0).fit(gaps[:60].cumsum(axis=1))
    summary = model.evaluate(gaps[60:].cumsum(axis=1))
    assert summary["log_likelihood"] > stats.expon.logpdf(gaps[60:], scale=gaps.mean()).mean()
    assert summary["rmse"] < np.sqrt(np.mean((gaps[60:, 1:] - gaps[:60].mean()) ** 2))
    assert np.isfinite(model.score([[0, 1e-9, 1e12, 1e12]]))


def test_a_long_sequence_takes_linear_memory():
    model, peaks = small().fit(TIMES), []
    for n in [20_000, 200_000]:
        X = [np.random.default_rng(0).exponential(size=n).cumsum()]
        tracemalloc.start()
        score = model.score(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert -1.5 < score < -0.98  # the true process scores -1
    assert peaks[1] < 11 * peaks[0]


def test_padded_rows_equal_the_list():
    padded = pd.DataFrame(map(pd.Series, TIMES)).to_numpy()
    model = small().fit(padded)
    assert_array_equal(model.predict(padded), small().fit(TIMES).predict(TIMES))
    with pytest.raises(ValueError, match=r"list\(X\)"):
        model.predict(padded[:, :5])


def test_zones_and_durations():
    local = [
        pd.to_datetime(t * 1e4, unit="s", origin="2024-03-29").tz_localize("UTC") for t in TIMES
    ]
    local = [times.tz_convert("Europe/Rome") for times in local]
    model = small(periods=["1D"]).fit(local)
    assert_allclose(
        model.predict([t.tz_convert("Asia/Tokyo") for t in local]), model.predict(local)
    )
    text = [[time.isoformat() for time in times] for times in [local[0][:2], *local]]
    assert_allclose(
        small(periods="1D").fit(text).predict(text[1:]),
        small(periods="1D").fit([local[0][:2], *local]).predict(local),
    )
    hour = [pd.Timedelta(hours=1)] * len(local)
    assert model.score(local, hour) == model.score(local, [3600] * len(local))
    for other, message in [(TIMES, "holds numbers"), ([local[0].tz_localize(None)], "time zone")]:
        with pytest.raises(ValueError, match=message):
            model.predict(other)


@pytest.mark.parametrize(
    "graph",
    [
        nx.Graph([(1, 0), (1, 2), (2, 3)]),
        sparse.eye_array(4, k=1) * 0.3,
        pd.DataFrame({"source": [0, 2, 2, 1], "target": [1, 1, 3, 0]}),
    ],
)
def test_every_form_of_a_graph(graph):
    model = small(graph=graph).fit(PLACED)
    expected = small(graph=[(0, 1), (1, 2), (2, 3)]).fit(PLACED)
    assert_array_equal(model.vertices_, [0, 1, 2, 3])
    assert_array_equal(model.predict_vertex_proba(PLACED), expected.predict_vertex_proba(PLACED))


def test_warm_start_keeps_the_scales():
    model = small(warm_start=True).fit(TIMES)
    scale = model.time_scale_
    model.fit([2 * times for times in TIMES])
    assert (model.time_scale_, len(model.history_)) == (scale, 4)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, pd.DataFrame({"id": [1, 1, 2], "time": [0.0, 1.0, 2.0]}), "to_sequences"),
        ({}, [PLACED[0], TIMES[0]], "Sequence 1 has no vertices"),
        ({}, [EventSequence([0, 1], [1, 2]), EventSequence([0], ["1"])], "text as types"),
        ({}, [EventSequence(range(5000), range(5000))], "5,000 event types"),
        ({}, [EventSequence(range(3000), None, range(3000))], "3,000 vertices"),
        ({"max_history": 10**6}, TIMES, "max_history"),
        ({"periods": "1D"}, TIMES, "plain numbers"),
        ({"graph": [(0, 1)]}, TIMES, "needs events with vertices"),
        ({"graph": [("0", "1")]}, PLACED, "both as text"),
        ({"graph": [(7, 8)]}, PLACED, "No event is at a vertex"),
        ({"graph": np.eye(3)}, PLACED, "scipy.sparse"),
    ],
)
def test_fit_names_the_cause(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        small(**parameters).fit(X)


def test_predictions_name_the_cause(typed):
    X = [EventSequence([0, 1], ["in", "out"], end=3)]
    for call, message in [
        (lambda: typed.predict(TIMES), "fitted with types"),
        (lambda: typed.predict([EventSequence([0], [1])]), "both as text"),
        (lambda: typed.predict_vertex(X), "without vertices"),
        (lambda: typed.predict_quantiles(X, [5, 95]), "between 0 and 1"),
        (lambda: typed.predict_type(X, wait=1), "needs at least 2"),
        (lambda: typed.predict_type(X, wait=[3, 4]), "one wait for each"),
        (lambda: typed.predict_intensity(X, [-1]), "negative"),
        (lambda: typed.sample(X, 10**6, n_samples=10**6), "limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
