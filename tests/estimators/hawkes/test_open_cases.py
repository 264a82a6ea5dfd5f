"""Logs as they are exported: open cases, today's date, and what may still happen to a case."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.estimators.hawkes.exports import find_survivors
from sktime_ext.events import EventSequence, cut_at, to_sequences

STEPS = ["open", "assign", "solve", "close"]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]


def small(**parameters):
    defaults = {"d_model": 16, "n_layers": 1, "max_epochs": 15, "lr": 0.03, "random_state": 0}
    return TransformerHawkesRegressor(**defaults | parameters)


def tickets(n, rng, days=40):
    """Waits are exponential with a mean of 4. One assignment in five is escalated."""
    X = []
    for opened in rng.uniform(0, days, n):
        steps = [*STEPS[:2], *["escalate"] * (rng.random() < 0.2), *STEPS[2:]]
        times = opened + np.r_[0, rng.exponential(4, len(steps) - 1).cumsum()]
        X.append(EventSequence(times, steps, finished=True))
    return X


def survivors(X):
    return find_survivors(X, np.array([case.finished for case in X]))


def ticket(n_steps, **options):
    return EventSequence(4.0 * np.arange(n_steps), STEPS[:n_steps], **options)


@pytest.fixture(scope="module", params=SEEDS)
def export(request):
    past, future = cut_at(tickets(1500, np.random.default_rng(request.param)), 40)
    return small(random_state=request.param).fit(past), past, future


def test_the_open_cases_workload_and_remaining_time(export):
    model, past, future = export
    cases = [case for case in past if not case.finished]
    later = [f.times - 40 for case, f in zip(past, future, strict=True) if not case.finished]
    assert_allclose(model.predict_event_proba(cases), 1)
    for days in (3, 30):
        true = (np.concatenate(later) <= days).sum()
        assert model.predict_count(cases, days, n_samples=16).sum() == pytest.approx(true, rel=0.15)
    low, high = model.predict_remaining_time(cases, [0.1, 0.9], n_samples=50).T
    left = np.array([times[-1] for times in later])
    assert low.min() > 0
    assert 0.72 < np.mean((low < left) & (left < high)) < 0.88
    assert stats.kstest(model.rescaled_times(past), "expon").statistic < 0.04


def test_the_remaining_time_runs_from_the_end(export):
    model, q = export[0], [0.1, 0.5, 0.9]
    silent = [ticket(3, end=8 + days, finished=False) for days in (0, 6, 18)]
    # Only the closing is left, so this is the wait for it, less the silence.
    expected = model.predict_quantiles(silent, q) - [[0], [6], [18]]
    assert_allclose(model.predict_remaining_time(silent, q, n_samples=2000), expected, rtol=0.15)
    assert_allclose(expected[:2, 1], 4 * np.log(2), rtol=0.3)


def test_a_quantile_is_the_same_whichever_others_are_asked_for(export):
    model, X = export[0], [ticket(1), ticket(2, end=9, finished=False), ticket(4)]
    together = model.predict_remaining_time(X, [0.2, 0.5, 0.999], n_samples=99)
    for column, q in enumerate([0.2, 0.5]):
        assert_allclose(model.predict_remaining_time(X, q, n_samples=99), together[:, column])


def test_occurrence_is_calibrated(export):
    model, X = export[0], [ticket(1), ticket(2), ticket(3), ticket(4, finished=True)]
    ever, soon = (
        pd.DataFrame(model.predict_occurrence_proba(X, horizon), columns=model.types_)
        for horizon in (np.inf, 6)
    )
    assert_allclose(ever["escalate"], [0.2, 0.2, 0, 0], atol=0.06)
    assert_allclose(ever["close"], [1, 1, 1, 0], atol=0.03)
    within = stats.gamma(np.arange(1, 5), scale=4).cdf(6)  # of one to four waits
    assert_allclose(soon["escalate"], [0.2 * within[1], 0.2 * within[0], 0, 0], atol=0.05)
    assert_allclose(
        soon["close"], [*(0.8 * within[2:0:-1] + 0.2 * within[:1:-1]), within[0], 0], atol=0.08
    )
    assert (ever[:3] > 0).all(axis=None)


@pytest.mark.parametrize("head", ["mixture", "softplus"])
def test_occurrence_agrees_with_samples_where_types_repeat(head):
    rng = np.random.default_rng(0)
    X = [
        EventSequence(rng.uniform(0, 9, 9), rng.choice(3, 9, p=[0.6, 0.3, 0.1])) for _ in range(30)
    ]
    model, n = small(head=head, max_epochs=2).fit(X), 500
    futures = model.sample(X[:2], horizon=2.0, n_samples=n, random_state=0)
    shares = np.mean([[np.isin(range(3), f.types) for f in each] for each in futures], axis=1)
    proba = model.predict_occurrence_proba(X[:2], 2.0, n_samples=n)
    assert_allclose(proba, shares, atol=2 / n**0.5)
    assert_allclose(model.predict_occurrence_proba(X[1:2], 2.0, n_samples=n), proba[1:], rtol=1e-6)


def test_a_skipped_step_ranks_low_per_event(export):
    rng = np.random.default_rng(9)
    X = tickets(400, rng)
    for i, case in enumerate(X[:100]):
        kept = case.types != rng.choice(STEPS[1:3])
        X[i] = EventSequence(case.times[kept], case.types[kept], finished=True)
    scores = export[0].score_samples(X, per_event=True)
    assert_allclose(scores * [len(case) - 1 for case in X], export[0].score_samples(X))
    assert roc_auc_score(np.arange(400) >= 100, scores) > 0.95


@pytest.mark.parametrize("head", ["mixture", "softplus"])
def test_an_open_case_is_the_part_of_an_unknown_one_that_is_not_finished(head):
    model = small(head=head, max_epochs=1).fit(cut_at(tickets(30, np.random.default_rng(0)), 40)[0])
    for window in ({"end": 11}, {"end": 11, "start": 6}, {}):
        X = [ticket(2, **window, finished=finished) for finished in (None, False, True)]
        unknown, is_open, finished = np.exp(model.score_samples(X))
        assert_allclose(is_open + finished, unknown)
        assert_allclose(model.predict_event_proba(X), [is_open / unknown, 1, 0])
        assert all(map(len, model.sample(X[1:2], horizon=np.inf, n_samples=20, random_state=0)[0]))


def test_an_export_that_does_not_say_what_is_finished_warns_and_still_forecasts(export):
    X = [EventSequence(case.times, case.types, end=40) for case in export[1]]
    with pytest.warns(UserWarning, match=r"\['close'\] are seldom followed.*finished="):
        model = small(max_epochs=3).fit(X)
    assert np.isfinite(model.predict_remaining_time(X[:5], 0.9)).all()


@pytest.mark.parametrize("seed", range(5))
def test_only_an_export_that_lacks_the_early_finishes_has_survivors(seed):
    X = tickets(500, np.random.default_rng(seed), 60)
    for today in (12, 20, 60):
        assert not survivors(cut_at(X, today)[0]).any()
    past = cut_at([case for case in X if case.times[-1] > 30], 60)[0]
    first = min(case.times[-1] for case in past if case.finished)
    assert_array_equal(survivors(past), [case.times[0] < first for case in past])


@pytest.mark.parametrize("seed", SEEDS)
def test_survivors_are_left_out_and_named(seed):
    X = tickets(2000, np.random.default_rng(seed), 60)
    past = cut_at([case for case in X if case.times[-1] > 40], 60)[0]
    with pytest.warns(UserWarning, match="left out of the fit: they began before 40"):
        model = small(random_state=seed).fit(past)
    assert_array_equal(model.ignored_, np.flatnonzero(survivors(past)))
    median = stats.gamma(3.2, scale=4).median()
    assert model.predict_remaining_time([ticket(1)])[0] == pytest.approx(median, rel=0.15)
    assert len(small(max_epochs=1, ignore_outliers=False).fit(past).ignored_) == 0


@pytest.mark.parametrize("zone", [None, "Europe/Rome"])
def test_lapsed_customers_scored_alone_get_the_forecasts_of_the_whole_log(zone):
    rng = np.random.default_rng(0)
    days = pd.to_datetime(rng.uniform(0, 200, 150), unit="D", origin="2024-01-01", utc=True)
    log = pd.DataFrame({"id": rng.integers(50, size=150), "time": days.tz_convert(zone)})
    X, last = to_sequences(log, sequence="id"), log.groupby("id")["time"].max()
    model = pickle.loads(pickle.dumps(small(max_epochs=1).fit(X)))

    def answers(X):
        simulated = model.predict_count(X, "30D", n_samples=4)
        return np.c_[model.predict_event_proba(X, "30D"), simulated, model.score_samples(X)]

    whole = answers(X)
    for is_lapsed in (last < last.median(), last == last.min()):
        rows = log[log["id"].isin(last.index[is_lapsed])]
        assert_allclose(answers(to_sequences(rows, sequence="id")), whole[is_lapsed], rtol=1e-6)
    # An end that was stated stands, and so does a later one that was inferred.
    then = to_sequences(rows, sequence="id", end=last.min())
    assert_allclose(model.predict(then), model.predict(to_sequences(rows, sequence="id", end=None)))
    log.loc[150] = 99, last.max() + pd.Timedelta("5D")
    assert (model.predict(to_sequences(log, sequence="id"))[:-1] > model.predict(X)).all()
