"""The likelihood is real, and the forecasts agree with it."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import expm
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.datasets import ExponentialHawkes, make_hawkes
from sktime_ext.events import EventSequence, hold_out_last, to_windows

NODES, WEIGHTS = np.polynomial.legendre.leggauss(200)


def small(**parameters):
    defaults = {"d_model": 8, "n_layers": 1, "max_epochs": 2, "random_state": 0}
    return TransformerHawkesRegressor(**defaults | parameters)


def placed(n_sequences, seed):
    """Sequences with text types and three vertices."""
    rng = np.random.default_rng(seed)
    return [
        EventSequence(s.times, np.take(["a", "b"], s.types), rng.integers(3, size=len(s)), 0, 20)
        for s in make_hawkes(n_sequences, 20, random_state=seed)
    ]


def rebuilt(sequence, **changes):
    names = "times", "types", "vertices", "start", "end"
    return EventSequence(**{name: getattr(sequence, name) for name in names} | changes)


@pytest.fixture(scope="module", params=["mixture", "softplus"])
def model(request):
    # So short a history makes every sequence span several windows.
    return small(head=request.param, max_history=7, graph=[(0, 1)], n_layers=2).fit(placed(40, 0))


@pytest.fixture(scope="module")
def X():
    return sorted(placed(4, 1), key=len, reverse=True)


def integrated_intensity(model, history, low, high):
    rates = model.predict_intensity([history], low + (high - low) * (NODES + 1) / 2)[0]
    return (high - low) / 2 * WEIGHTS @ rates.sum(axis=1)


@pytest.mark.parametrize(("start", "end"), [(None, None), (0, 20), (11.5, 25)])
def test_score_is_what_integrating_the_intensity_gives(model, X, start, end):
    sequence = rebuilt(X[0], start=start, end=end)
    times, opens = sequence.times, sequence.times[0] if start is None else start
    total, compensators = 0.0, []
    for i in range(1 if start is None else np.searchsorted(times, start), len(times)):
        history, last = sequence.head(i), times[i - 1] if i else start
        rates = model.predict_intensity([history], [times[i] - last], by_vertex=True)[0, 0]
        total += np.log(rates["ab".index(sequence.types[i]), sequence.vertices[i]])
        compensators += [
            integrated_intensity(model, history, max(opens - last, 0), times[i] - last)
        ]
    total -= sum(compensators) + integrated_intensity(
        model, sequence, 0, (end or times[-1]) - times[-1]
    )
    assert_allclose(model.score_samples([sequence]), total, rtol=1e-6)
    assert_allclose(model.score([sequence]), total / len(compensators), rtol=1e-6)
    assert_allclose(model.rescaled_times([sequence]), compensators, atol=1e-4)


@pytest.mark.parametrize("changed", [3, 7, 12])
def test_a_later_event_changes_no_earlier_term(model, X, changed):
    sequence, later = X[0], np.arange(len(X[0])) >= changed
    other = rebuilt(
        sequence,
        times=sequence.times + 0.7 * later,
        types=np.where(later, np.where(sequence.types == "a", "b", "a"), sequence.types),
        vertices=(sequence.vertices + later) % 3,
        end=None,
    )
    before, after = model.predict_events([sequence]), model.predict_events([other])
    assert_allclose(after["log_likelihood"][:changed], before["log_likelihood"][:changed])
    assert after["log_likelihood"][changed] != before["log_likelihood"][changed]
    assert_allclose(after["predicted_wait"][: changed + 1], before["predicted_wait"][: changed + 1])


def test_no_state_reads_beyond_max_history(model, X):
    for n in range(8, 14):
        history = X[0].head(n)
        other = rebuilt(history, times=history.times - 5 * (np.arange(n) < n - 7), start=-9)
        assert_allclose(model.embed([other]), model.embed([history]), atol=1e-12)


def test_one_pass_equals_predicting_from_each_history(model, X):
    events = model.predict_events(X)
    histories = [sequence.head(i) for sequence in X for i in range(len(sequence))]
    assert_allclose(events["predicted_wait"], model.predict(histories), rtol=2e-4)
    assert_array_equal(events["type"], np.concatenate([sequence.types for sequence in X]))
    assert_array_equal(events["predicted_type"], model.predict_type(histories))
    assert_array_equal(
        events["predicted_vertex_given_time"], model.predict_vertex(histories, events["wait"])
    )
    summary, errors = model.evaluate(X), events["predicted_wait"] - events["wait"]
    assert_allclose(summary["log_likelihood"], model.score(X))
    assert_allclose(
        [summary["rmse"] ** 2, summary["mae"]], np.mean([errors**2, abs(errors)], 1), 2e-4
    )
    assert summary["accuracy"] == np.mean(events["predicted_type"] == events["type"])
    timed = events["predicted_type_given_time"]
    assert summary["accuracy_given_time"] == np.mean(timed == events["type"])


def test_samples_agree_with_the_forecasts(model, X):
    futures, levels = model.sample(X, n_samples=4000, random_state=0), np.array([0.05, 0.5, 0.9])
    shares = (futures["wait"] <= model.predict_quantiles(X, levels)[:, None]).mean(axis=1)
    assert_allclose(shares, np.broadcast_to(levels, shares.shape), atol=0.025)
    assert (futures["wait"].min(axis=(1, 2)) > [20 - sequence.times[-1] for sequence in X]).all()
    standard_errors = futures["wait"].std(axis=(1, 2)) / np.sqrt(4000)
    assert (abs(futures["wait"].mean(axis=(1, 2)) - model.predict(X)) < 4 * standard_errors).all()
    assert_allclose(
        (futures["type"] == model.types_).mean(1), model.predict_type_proba(X), atol=0.03
    )
    assert_allclose(
        (futures["vertex"] == [0, 1, 2]).mean(1), model.predict_vertex_proba(X), atol=0.03
    )


def test_y_is_one_more_wait_of_unknown_marks(model, X):
    history = X[0].head(9)
    last = np.log(model.predict_intensity([history], [0.8]).sum())
    last -= integrated_intensity(model, history, 0, 0.8)
    expected = (model.score_samples([history])[0] + last) / 10
    assert_allclose(model.score([history], [0.8]), expected, rtol=1e-6)
    silent = rebuilt(history, end=history.times[-1] + 0.5)
    assert_allclose(model.score([silent], [0.8]), expected, rtol=1e-6)
    with pytest.raises(ValueError, match=r"sequence 0 has 0\.2, and needs at least 0\.5"):
        model.score([silent], [0.2])


def test_weights_repeat_sequences(model, X):
    assert_allclose(model.score(X, sample_weight=[2, 0, 1, 0]), model.score([X[0], X[0], X[2]]))


def test_windows_add_up(model, X):
    whole = rebuilt(X[0], start=None)
    parts = model.score_samples(to_windows(whole, 30))
    assert_allclose(parts.sum(), model.score_samples([whole]), 1e-6)


def kolmogorov_distance(rescaled):
    return stats.kstest(rescaled, "expon").statistic


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_comes_close_to_the_true_process(seed):
    process = ExponentialHawkes()
    train, held_out = process.sample(200, 50, seed), process.sample(40, 200, 10 + seed)
    model = TransformerHawkesRegressor(max_epochs=8, random_state=seed).fit(train)
    # The best Poisson process is 0.13 nats worse than the truth.
    assert -0.02 < model.score(held_out) - process.score(held_out) < 0.003
    # A p-value would detect any error of estimation, given enough events, so this bounds its size.
    # A sample of n is within 1.95 / sqrt(n) of its distribution 999 times in 1,000, and the model
    # learns from one sample and is tested on another. The best Poisson process is 0.1 away.
    rescaled = model.rescaled_times(held_out)
    bound = 1.95 * np.sqrt(1 / len(rescaled) + 1 / sum(map(len, train)))
    assert kolmogorov_distance(rescaled) < bound < 0.03
    histories, waits = hold_out_last([s.head(n) for s in held_out for n in range(2, 150, 3)])
    low, high = model.predict_quantiles(histories, [0.05, 0.95]).T
    error = np.sqrt(0.9 * 0.1 / len(waits))
    assert abs(np.mean((low < waits) & (waits < high)) - 0.9) < 3.3 * error

    assert_allclose(model.influence(train), process.excitation, atol=0.08)
    # From rest, the mean rates rise to their limit as exp(-decay (1 - excitation) t) falls.
    fading = 2.0 * (np.eye(2) - process.excitation)
    limit = np.linalg.solve(fading / 2.0, process.baseline)
    shortfall = np.linalg.solve(
        fading, (np.eye(2) - expm(-20 * fading)) @ (limit - process.baseline)
    )
    count = model.predict_count([EventSequence([], start=0.0)], 20, n_samples=1024)
    # The training events cluster, so their own rate has a standard error of 2%.
    assert_allclose(count, (20 * limit - shortfall).sum(), rtol=0.06)


@pytest.mark.parametrize("duration", [3.0, 10.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_true_model_passes_the_goodness_of_fit_test_on_short_sequences(duration, seed):
    model = small(head="softplus", max_epochs=1).fit(make_hawkes(3, 20, random_state=0))
    with torch.no_grad():  # make it the Poisson process of rate 1
        head = model.module_.head
        head.log_softness.fill_(-10), head.slopes.zero_(), model.module_.finish.bias.fill_(-30)
        head.log_base.fill_(np.log(model.time_scale_) / head.gain)
    X = ExponentialHawkes([0.5, 0.5], np.zeros((2, 2))).sample(1000, duration, seed)
    rescaled = model.rescaled_times(X)
    assert len(rescaled) == sum(map(len, X))
    assert stats.kstest(rescaled, "expon").pvalue > 0.001
    faster = ExponentialHawkes([0.6, 0.6], np.zeros((2, 2))).sample(1000, duration, seed)
    assert stats.kstest(model.rescaled_times(faster), "expon").pvalue < 1e-6


def test_the_silence_before_end_is_learned_from():
    # At rate 0.2, the few waits that fit within a window of 1 average a third.
    X = ExponentialHawkes([0.2], [[0.0]]).sample(1500, 1.0, random_state=0)
    model = small(max_epochs=10, batch_size=128, lr=0.05).fit(X)
    rates = model.predict_intensity([EventSequence([], start=0.0)], np.linspace(0, 1, 50))
    assert_allclose(rates.mean(), 0.2, rtol=0.2)


def test_the_true_graph_beats_no_edges_and_a_shuffled_graph():
    vertices = np.arange(30)
    ring = np.column_stack([vertices, np.roll(vertices, 1)])
    spread = 0.35 * (np.roll(np.eye(30), 1, 0) + np.roll(np.eye(30), -1, 0))
    drawn = ExponentialHawkes(np.full(30, 0.01), spread).sample(60, 30, random_state=0)
    X = [EventSequence(s.times, None, s.types, s.start, s.end) for s in drawn]
    true, *others = (
        TransformerHawkesRegressor(graph=graph, random_state=0).fit(X[:15]).score(X[15:])
        for graph in [ring, [], np.random.default_rng(0).permutation(30)[ring]]
    )
    assert true > max(others) + 0.2


def test_the_wall_clock_is_read_from_datetimes():
    rng, days = np.random.default_rng(0), np.arange(400)
    hours = rng.uniform(0, 24, 400)
    seconds = (3600 * (24 * days + hours)).astype("m8[s]")
    X = [
        EventSequence(
            np.datetime64("2023-01-01") + first + np.array([0, 60], "m8[s]"), ["call", then]
        )
        for first, then in zip(seconds, np.where(abs(hours - 13) < 6, "open", "shut"), strict=True)
    ]
    model = small(max_epochs=12, lr=0.03).fit(X[:300])
    assert_array_equal(model.periods_, [86_400, 604_800])
    assert model.evaluate(X[300:])["accuracy"] > 0.9


@pytest.mark.parametrize("name", ["sinusoidal", "bochner-normal", "bochner-flow", "mercer"])
def test_every_time_encoding_trains(name):
    X = make_hawkes(20, random_state=0)
    model = small(time_encoding=name, max_epochs=4, early_stopping=False).fit(X)
    assert model.history_[-1]["train_loss"] < model.history_[0]["train_loss"]
    assert model.score(X) != small(max_epochs=4, early_stopping=False).fit(X).score(X)


def test_model_selection():
    X = make_hawkes(12, 20, random_state=0)
    histories, y = hold_out_last(X)
    search = GridSearchCV(small(), {"lr": [1e-9, 0.03]}, cv=2, error_score="raise")
    assert search.set_params(estimator__head="softplus").fit(X).best_params_ == {"lr": 0.03}
    assert search.fit(histories, y).predict(histories).shape == y.shape
    errors = cross_val_score(small(), histories, y, cv=2, scoring="neg_mean_absolute_error")
    predicted = small().fit(histories[6:], y[6:]).predict(histories[:6])
    assert_allclose(-errors[0], abs(predicted - y[:6]).mean())
    windows = to_windows(make_hawkes(1, 200, random_state=0)[0], 4)
    assert (cross_val_score(small(), windows, cv=TimeSeriesSplit(2)) < 0).all()


def test_validation_data_gives_the_validation_loss():
    train, held_out = make_hawkes(12, 20, random_state=0), make_hawkes(6, 20, random_state=1)
    model = small(max_epochs=3, early_stopping=True).fit(train, X_val=held_out)
    n_events = sum(map(len, held_out))
    total = model.score_samples(held_out).sum() + n_events * np.log(model.time_scale_)
    best = min(epoch["valid_loss"] for epoch in model.history_)
    assert_allclose(best, -total / (n_events + len(held_out)), rtol=1e-3)


def answers(model, X):
    events = model.predict_events(X)
    return [
        *(events["predicted_wait"], events["log_likelihood"], model.predict(X), model.embed(X)),
        *(model.score_samples(X), model.predict_type_proba(X), model.predict_event_proba(X, 1)),
        *(model.predict_count(X, 2, n_samples=4), model.sample(X, 2, random_state=0)["wait"]),
    ]


def test_a_callers_autocast_changes_no_prediction(model, X):
    with torch.autocast("cpu", torch.bfloat16):
        inside = answers(model, X)
    for ours, theirs in zip(inside, answers(model, X), strict=True):
        assert_array_equal(ours, theirs)


def test_setting_any_parameter_after_fit_changes_no_output(model, X):
    changes = {"head": "mixture" if model.head == "softplus" else "softplus", "graph": [(1, 2)]}
    changes |= {"time_encoding": "mercer", "periods": [3.0], "max_history": 3, "dropout": 0.5}
    changes |= {"d_model": 64, "n_layers": 5, "n_heads": 4, "max_epochs": 9, "batch_size": 1}
    changes |= {"graph_penalty": 7.0, "alpha": 0.0, "lr": 1.0, "weight_decay": 1.0}
    changes |= {"early_stopping": True, "validation_fraction": 0.5, "callbacks": []}
    changes |= {"warm_start": True, "checkpoint": "unused", "device": "cpu", "precision": "bf16"}
    changes |= {"random_state": 5, "verbose": False, "ignore_outliers": False}
    assert changes.keys() == model.get_params().keys()
    changed = deepcopy(model).set_params(**changes)
    for other in (changed, pickle.loads(pickle.dumps(changed))):
        for ours, theirs in zip(answers(other, X), answers(model, X), strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.gpu
@pytest.mark.parametrize("head", ["mixture", "softplus"])
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_a_gpu_trains_as_well_and_predicts_the_same(head, precision, X):
    settings = {"head": head, "graph": [(0, 1)], "periods": [5.0], "max_epochs": 6}
    model = small(device="cuda", precision=precision, **settings).fit(placed(40, 0))
    on_cpu = small(device="cpu", **settings).fit(placed(40, 0))
    assert abs(model.score(X) - on_cpu.score(X)) < 0.05

    def answers():
        waits = model.sample(X, 3, random_state=0)["wait"]
        return model.score_samples(X), model.predict(X), model.predict_intensity(X, [1.0]), waits

    on_gpu = answers()
    model.set_params(device="cpu")
    for ours, theirs in zip(on_gpu, answers(), strict=True):
        assert_allclose(ours, theirs, rtol=1e-5)
