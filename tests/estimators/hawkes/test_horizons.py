"""Finishing, attributes, and the forecasts that come from simulation."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.datasets import make_hawkes
from sktime_ext.estimators.hawkes.cache import Cache
from sktime_ext.estimators.hawkes.simulator import Futures, Simulator
from sktime_ext.events import EventSequence, to_sequences


def small(**parameters):
    defaults = {"d_model": 8, "n_layers": 1, "max_epochs": 2, "random_state": 0}
    return TransformerHawkesRegressor(**defaults | parameters)


def rich(n_sequences, seed, end=np.inf):
    """Sequences with types, vertices and three attributes, one of which has gaps."""
    rng, sequences = np.random.default_rng(seed), []
    for drawn in make_hawkes(n_sequences, 10, random_state=seed):
        n = len(drawn)
        amounts = np.where(rng.random(n) < 0.6, np.nan, rng.lognormal(size=n))
        features = {"amount": amounts, "team": rng.choice(["x", "y"], n), "vip": rng.random() < 0.5}
        types, vertices = np.take(["a", "b"], drawn.types), rng.integers(3, size=n)
        sequences.append(EventSequence(drawn.times, types, vertices, 0, end, features=features))
    return sequences


def with_features(sequence, **changes):
    columns = sequence.times, sequence.types, sequence.vertices, sequence.start, sequence.end
    return EventSequence(*columns, features=sequence.features | changes)


@pytest.fixture(scope="module", params=["mixture", "softplus"])
def model(request):
    settings = {"max_history": 7, "graph": [(0, 1)], "periods": [3.0], "n_layers": 2, "lr": 0.03}
    return small(head=request.param, **settings).fit(rich(60, 0))


@pytest.fixture(scope="module")
def X():
    longest, second, *_ = sorted(rich(6, 1, end=10.5), key=len, reverse=True)
    return [longest, second.head(3), second.head(0)]


def test_all_outcomes_sum_to_one(model, X):
    history = X[1]
    finished = EventSequence(
        history.times, history.types, history.vertices, 0, np.inf, features=history.features
    )
    finish = np.exp(np.diff(model.score_samples([history, finished])))
    by_type = model.predict_event_proba([history], by_type=True)
    assert 0.01 < finish < 0.99
    assert_allclose(by_type.sum() + finish, 1)
    assert_allclose(by_type / by_type.sum(), model.predict_type_proba([history]))
    median = model.predict_quantiles([history], 0.5)[0, 0]
    assert_allclose(model.predict_event_proba([history], median), by_type.sum() / 2)


def test_samples_counts_and_probabilities_agree(model, X):
    n = 600
    futures = model.sample(X, horizon=2.0, n_samples=n, random_state=0)
    counts = np.array([[[np.sum(f.types == k) for k in "ab"] for f in each] for each in futures])
    firsts = np.array([[[k in f.types[:1] for k in "ab"] for f in each] for each in futures])
    expected = model.predict_count(X, 2.0, by_type=True, n_samples=n)
    assert (abs(counts.mean(axis=1) - expected) < 4 * counts.std(axis=1) * np.sqrt(2 / n)).all()
    assert_allclose(firsts.mean(axis=1), model.predict_event_proba(X, 2.0, True), atol=2 / n**0.5)
    assert_allclose(expected.sum(axis=1), model.predict_count(X, 2.0, n_samples=n))
    assert_allclose(model.predict_count(X, 1e-4), model.predict_event_proba(X, 1e-4), rtol=1e-2)
    for each, start in zip(futures, [10.5, X[1].times[-1], 0], strict=True):
        assert_allclose([future.start for future in each], start)
        assert_allclose(np.unique([future.end for future in each]), [start + 2, np.inf])
        assert all((future.times >= start).all() for future in each)


def test_a_finished_sequence_has_no_future(model):
    X = rich(2, 2)
    assert not model.predict_event_proba(X).any()
    assert not model.predict_count(X, 5).any()
    assert not model.predict_remaining_time(X, [0.5, 0.99]).any()
    assert [(len(f), f.end) for (f,) in model.sample(X, horizon=5)] == [(0, np.inf)] * 2
    assert_allclose(model.predict(X), model.predict([s.head(len(s)) for s in X]))


def test_simulation_is_repeatable_and_ignores_the_rest_of_the_batch(model, X):
    for simulate in [
        lambda X: model.predict_count(X, 3.0, n_samples=16),
        lambda X: model.predict_remaining_time(X, 0.7, n_samples=3),
        lambda X: model.sample(X, 9, n_samples=3, random_state=0)["wait"],
    ]:
        together = simulate(X)
        assert_array_equal(simulate(X), together)
        assert_allclose([simulate([sequence])[0] for sequence in X], together, rtol=1e-6)
    first, second = model.sample([X[0], X[0]], 3, random_state=0)["wait"]
    assert (first != second).all()


@pytest.mark.parametrize("encoding", ["bochner", "mercer"])
@pytest.mark.parametrize("max_history", [1, 7, 64])
def test_each_simulated_state_is_the_networks_on_the_simulated_past(
    encoding, max_history, X, monkeypatch
):
    settings = {"graph": [(0, 1)], "periods": [3.0], "n_layers": 2, "time_encoding": encoding}
    model = small(max_history=max_history, max_epochs=1, **settings).fit(rich(9, 0))
    embedding = model.module_.attributes
    # A simulated event then reads as a real one whose attributes are missing.
    embedding.simulated.data.zero_()
    assert embedding.numbers.abs().min() > 0
    states, next_event = [], Cache.next_event

    def keep_state(cache, slots):
        states.append(cache.states[slots[0]].copy())
        return next_event(cache, slots)

    monkeypatch.setattr(Cache, "next_event", keep_state)
    history = X[0].head(10)
    future = {
        name: drawn[0, 0] for name, drawn in model.sample([history], 12, random_state=0).items()
    }
    recorded = np.round(future["wait"] / model.resolution_) * model.resolution_
    whole = EventSequence(
        np.append(history.times, history.times[-1] + recorded.cumsum()),
        np.append(history.types, future["type"]),
        np.append(history.vertices, future["vertex"]),
        start=0,
        features={name: [*column, *[None] * 12] for name, column in history.features.items()},
    )
    assert_allclose(states, model.embed([whole.head(10 + n) for n in range(12)]), atol=1e-5)


def test_an_events_attributes_inform_later_events_only(model, X):
    sequence, later = X[0], np.arange(len(X[0])) >= 8
    amounts, teams = sequence.features["amount"], sequence.features["team"]
    other = with_features(
        sequence, amount=np.where(later, 9.0, amounts), team=np.where(later, "new", teams)
    )
    before, after = (model.predict_events([s])["log_likelihood"] for s in (sequence, other))
    assert_array_equal(after[:9], before[:9])
    assert after[9] != before[9]


def test_an_attribute_is_remembered_beyond_the_history(model, X):
    def given_once(amount):
        return with_features(X[0], amount=[amount, *[None] * (len(X[0]) - 1)])

    low, high = model.predict([given_once(0.1), given_once(9.0)])
    assert low != high
    last = model.predict_events([given_once(9.0)])["predicted_wait"][-1]
    assert_allclose(model.predict([given_once(9.0).head(-1)]), last, rtol=2e-4)


def test_an_attributes_unit_and_tail_do_not_matter():
    X = rich(20, 0)
    expected = small().fit(X).score_samples(X)
    for change, tolerance in [(lambda a: 1e12 * a + 1e13, 1e-4), (lambda a: a**9, 1e-2)]:
        moved = [with_features(s, amount=change(s.features["amount"])) for s in X]
        assert_allclose(small().fit(moved).score_samples(moved), expected, rtol=tolerance)


def test_identifiers_are_not_kept():
    X = [
        with_features(s, order=[f"order {i}-{n}" for n in range(len(s))], who=f"customer {i}")
        for i, s in enumerate(rich(40, 0))
    ]
    with pytest.warns(UserWarning, match="'(order|who)' is read as categories"):
        saved = pickle.dumps(small().fit(X))
    assert b"order 1" not in saved
    assert b"customer" not in saved


def test_attributes_that_cannot_be_read_are_named(model, X):
    bare = EventSequence(X[0].times, X[0].types, X[0].vertices)
    with pytest.raises(ValueError, match="Sequence 1 has no feature 'amount'"):
        model.predict([X[0], bare])
    with pytest.raises(ValueError, match=r"'amount' held numbers at fit.*much"):
        model.predict([with_features(X[0], amount="much")])
    assert np.isfinite(model.predict([with_features(X[0], amount=np.inf, team=3, vip=None)]))
    amounts = [*map(str, np.arange(40) / 4), "n/a"]
    with pytest.warns(UserWarning, match="'amount' is read as categories.*'n/a'"):
        small().fit([EventSequence(np.arange(41), features={"amount": amounts})])


@pytest.mark.parametrize("form", ["{},46", "$2,{:03}.16", "{} EUR", "order-{}"])
def test_a_column_that_the_model_can_hardly_use_is_named(form):
    features = {"amount": [form.format(n) for n in range(41)], "team": list("ab" * 20 + "c")}
    with pytest.warns(UserWarning, match="'amount' is read as categories.* 0% of its values"):
        small().fit([EventSequence(np.arange(41), features=features)])


def tickets(n, rng):
    """An urgent ticket closes after one step of about 1, and another after two of about 3."""
    for urgent in rng.random(n) < 0.5:
        steps = ["open", "close"] if urgent else ["open", "wait", "close"]
        waits = rng.gamma(25, (1 if urgent else 3) / 25, len(steps))
        features = {"priority": ["high" if urgent else "low", *[None] * (len(steps) - 1)]}
        yield EventSequence(waits.cumsum(), steps, end=np.inf, features=features)


@pytest.mark.parametrize("seed", range(2))
def test_the_remaining_time_follows_the_attributes(seed):
    X = list(tickets(300, np.random.default_rng(seed)))
    model = small(d_model=16, max_epochs=30, lr=0.03, alpha=1, random_state=seed).fit(X)
    urgent, other = min(X, key=len), max(X, key=len)
    prefixes = [urgent.head(1), other.head(1), other.head(2), other.head(3)]
    # A mean of 150 waits that vary by a fifth has a standard error under 2%.
    assert_allclose(model.predict_remaining_time(prefixes), [1, 6, 3, 0], rtol=0.1)
    assert_allclose(model.predict_count(prefixes, np.inf), [1, 2, 1, 0], atol=0.1)
    assert_allclose(model.predict_event_proba(prefixes), [1, 1, 1, 0], atol=0.03)
    assert model.predict_remaining_time(prefixes, [0.1, 0.9]).shape == (4, 2)


@pytest.mark.parametrize("seed", range(2))
def test_customers_who_went_silent_are_learned_from_the_raw_table(seed):
    # After each purchase a customer leaves with probability 0.3, or comes back in about 10 days.
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(500), rng.geometric(0.3, 500))
    days = pd.Series(rng.exponential(10, len(customer))).groupby(customer).cumsum()
    days += rng.uniform(0, 200, 500)[customer]
    log = pd.DataFrame({"id": customer, "time": pd.to_datetime(days, unit="D")})[days < 200]
    X = to_sequences(log, sequence="id")
    model = small(max_epochs=20, lr=0.03, random_state=seed).fit(X)
    silent = np.array([(s.end - s.times[-1]) / np.timedelta64(1, "D") for s in X])
    staying = 0.7 * np.exp(-silent / 10)
    truth = staying / (staying + 0.3) * (1 - np.exp(-3))
    # With no end, every customer would get about 0.95.
    assert abs(model.predict_event_proba(X, "30D") - truth).mean() < 0.03
    for horizon in (pd.Timedelta(days=30), np.timedelta64(30, "D"), np.full(len(X), 30 * 86_400)):
        assert_array_equal(
            model.predict_event_proba(X, horizon), model.predict_event_proba(X, "30D")
        )
    (future,) = model.sample(X[:1], horizon="30D", random_state=0)[0]
    assert abs(future.start - X[0].end) < np.timedelta64(1, "us")


def test_the_simulated_clock_follows_daylight_saving():
    days = pd.date_range("2024-03-20 09:00", periods=20, freq="D", tz="Europe/Rome")
    vocabulary = small(max_epochs=1, periods="1D").fit([days])._vocabulary
    times = np.array([days[0].timestamp()])
    phases = vocabulary.phases_after(np.array([[9 / 24]]), times, days[-1].timestamp() - times)
    assert_allclose(phases, 9 / 24)


def test_one_future_in_a_long_loop_is_no_explosion():
    simulator = SimpleNamespace(horizons=np.array([np.inf]), n_events=np.inf, silence=np.zeros(1))

    def check(n_looping, n_steps):
        zeros = np.zeros(n_looping, int)
        Simulator._check_pace(simulator, Futures(zeros, zeros, zeros + n_steps, *[zeros] * 9), 500)

    check(1, 150)
    for n_looping, n_steps in (50, 150), (1, 1024):
        with pytest.raises(ValueError, match="explodes"):
            check(n_looping, n_steps)


def test_a_future_with_too_many_events_is_refused():
    X = make_hawkes(10, 20, random_state=0)
    model = small().fit(X)
    for call in [
        lambda: model.predict_count(X, 1e9),
        lambda: model.sample(X, horizon=np.inf),
        lambda: model.predict_remaining_time(X),
    ]:
        with pytest.raises(ValueError, match="more than 10,000 events"):
            call()
    (future,) = model.sample(X[:1], 5, horizon=1e9)[0]
    assert (len(future), future.end) == (5, None)
    # Now the pace of the training log tells nothing, and only the simulation can.
    model.module_.head.pooled.data[32:64] -= 12
    with pytest.raises(ValueError, match="explodes"):
        model.predict_count([sequence.head(5) for sequence in X], 1000)


def test_horizons_name_the_cause():
    X = [sequence.times for sequence in make_hawkes(5, 20, random_state=0)]
    model = small().fit(X)
    assert_allclose(model.predict_event_proba(X), 1)
    assert not model.predict_count(X, 0).any()
    for call, message in [
        (lambda: model.predict_count(X, "3D"), "plain numbers"),
        (lambda: model.predict_count(X, -1), "negative"),
        (lambda: model.predict_count(X, None), "horizon"),
        (lambda: model.predict_event_proba(X, np.nan), "NaN"),
        (lambda: model.predict_event_proba(X, [1, 2]), "one for each of the 5"),
        (lambda: model.predict_event_proba(X, pd.Timestamp("2024-01-01")), "not a date"),
        (lambda: model.predict_remaining_time(X), "end=np.inf"),
        (lambda: model.score([EventSequence([0, 1], end=np.inf)]), "Sequence 0 is finished"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_influence_of_a_type_that_is_absent_is_unknown(model, X):
    only_a = EventSequence(X[0].times, ["a"] * len(X[0]), X[0].vertices, features=X[0].features)
    assert_array_equal(np.isnan(model.influence([only_a])), [[False, True]] * 2)
