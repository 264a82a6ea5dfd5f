import pickle

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from sktime_ext import HiPPOClassifier, HiPPORegressor
from sktime_ext._inputs.series.collections import read_cases
from sktime_ext.estimators.hippo.quick_model import fit_quick, predict_quick

seeds = pytest.mark.parametrize("seed", range(3))


def tones(rng, n, frequencies=(10, 11), amplitudes=(1, 1), noise=0.3):
    y = np.arange(n) % 2
    phases = 2 * np.pi * np.outer(np.take(frequencies, y), np.arange(100) / 100)
    waves = np.take(amplitudes, y)[:, None] * np.sin(phases + rng.uniform(0, 7, (n, 1)))
    return waves + noise * rng.normal(size=waves.shape), y


def fitted(X, y, seed=0, sample_weight=None, **settings):
    return HiPPOClassifier(random_state=seed, **settings).fit(X, y, sample_weight)


@seeds
@pytest.mark.parametrize("difference", ["frequency", "amplitude", "level", "duration", "gaps"])
def test_classes_may_differ_in_one_thing_only(difference, seed):
    rng = np.random.default_rng(seed)
    frequencies = (10, 11) if difference == "frequency" else (10, 10)
    X, y = tones(rng, 100, frequencies, (1, 1.3) if difference == "amplitude" else (1, 1))
    if difference == "level":
        X += 0.3 * y[:, None]
    if difference == "duration":
        X = [case[: 80 + 10 * label] for case, label in zip(X, y, strict=True)]
    if difference == "gaps":  # the values say nothing: interpolation restores a constant
        X = np.where(rng.random(X.shape) < 0.1 + 0.3 * y[:, None], np.nan, 1.0)
    assert fitted(X[:40], y[:40], seed).score(X[40:], y[40:]) >= 0.95


@seeds
@pytest.mark.parametrize("fault", ["loud", "quiet", "code"])
def test_a_fault_in_a_training_case_or_in_new_cases_does_no_harm(fault, seed):
    rng = np.random.default_rng(seed)
    X, y = tones(rng, 160, noise=0.8)
    faulty = {
        "loud": 30 * X,
        "quiet": X / 30,
        "code": np.where(np.arange(100) == 41, -9999, X),
    }[fault]
    clean = fitted(X[:60], y[:60], seed).score(X[60:], y[60:])
    model = fitted(np.vstack([faulty[:1], X[1:60]]), y[:60], seed)
    assert model.score(X[60:], y[60:]) >= clean - 0.03
    assert model.score([*faulty[60:-1], X[-1]], y[60:]) >= clean - 0.03


@seeds
def test_a_fifth_of_all_samples_may_be_missing(seed):
    rng = np.random.default_rng(seed)
    X, y = tones(rng, 260, noise=0.8)
    thinned = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    clean, gappy = (fitted(Z[:60], y[:60], seed).score(Z[60:], y[60:]) for Z in (X, thinned))
    assert gappy >= clean - 0.03


@seeds
def test_the_effect_of_one_attribute_may_depend_on_another(seed):
    attributes = np.random.default_rng(seed).normal(size=(700, 6))
    X, y = attributes[..., None].repeat(12, axis=2), np.sign(attributes[:, 0]) * attributes[:, 1]
    # No sum of effects of single attributes explains any of y.
    assert HiPPORegressor(random_state=seed).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.5


@seeds
def test_gaps_in_new_cases_alone_are_not_taken_for_smoothness(seed):
    rng = np.random.default_rng(seed)
    y, noise = np.arange(260) % 2, rng.normal(size=(260, 401))
    X = noise[:, 1:] + 0.3 * y[:, None] * noise[:, :-1]  # class 1 is the smoother
    model = fitted(X[:60], y[:60], seed)
    thinned = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    # Filled with lines, nearly all cases look like class 1.
    assert abs(model.predict(thinned[60:]).mean() - 0.5) < 0.15


@seeds
@pytest.mark.parametrize("mark", ["loudness", "spike"])
def test_a_rare_class_may_be_what_looks_like_a_fault(mark, seed):
    X, _ = tones(np.random.default_rng(seed), 500, (10, 10))
    y = np.arange(500) % 50 == 0
    X[y] = 30 * X[y] if mark == "loudness" else X[y] + 500 * (np.arange(100) == 20)
    assert fitted(X[:250], y[:250], seed).score(X[250:], y[250:]) == 1


@seeds
def test_static_and_rarely_read_channels_are_used(seed):
    rng = np.random.default_rng(seed)
    X = np.full((400, 4, 20), np.nan)  # the last channel is never read
    X[:, 0] = rng.normal(size=(400, 20))
    X[:, 1, 0] = age = rng.normal(60, 15, 400)
    was_tested = rng.random(400) < 0.3
    X[was_tested, 2, 9] = 7.0
    y = (abs(age - 60) > 15) | was_tested
    chances = fitted(X[:200], y[:200], seed).predict_proba(X[200:])[:, 1]
    assert roc_auc_score(y[200:], chances) > 0.97


def test_confidence_on_noise_is_near_chance():
    confidences = []
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(120, 50))
        model = fitted(X[:60], np.arange(60) % 2, seed)
        confidences.append(model.predict_proba(X[60:]).max(axis=1).mean())
    assert np.mean(confidences) < 0.58


@seeds
def test_probabilities_are_calibrated(seed):
    rng = np.random.default_rng(seed)
    X, y = tones(rng, 700, (6, 14))
    y ^= rng.random(700) < 0.2
    chances = fitted(X[:300], y[:300], seed).predict_proba(X[300:])
    assert chances.max(axis=1).mean() == pytest.approx(0.8, abs=0.06)
    assert log_loss(y[300:], chances) < 0.58  # the labels' entropy is 0.5, and chance 0.69


@pytest.mark.parametrize("copies", [(1, 1), (3, 3), (5, 2)])
def test_one_distinct_case_per_class_is_enough(copies):
    X, y = tones(np.random.default_rng(0), 40, (5, 15), noise=0.1)
    model = fitted(X[:2].repeat(copies, axis=0), y[:2].repeat(copies))
    assert model.score(X, y) == 1


def test_copies_of_a_case_do_not_predict_each_other():
    X, y = np.random.default_rng(0).normal(size=(90, 50)), np.arange(40) % 2
    oversampled = fitted(np.tile(X[:40], (3, 1)), np.tile(y, 3))
    assert_allclose(oversampled.predict_proba(X), fitted(X[:40], y).predict_proba(X))


def test_neither_order_nor_unit_of_the_cases_matters():
    X, y = tones(np.random.default_rng(0), 60, noise=1.5)
    expected, by_class = fitted(X, y).predict_proba(X), np.argsort(y)
    assert_array_equal(fitted(X[by_class], y[by_class]).predict_proba(X), expected)
    assert_allclose(fitted(X * 1e-6 + 3, y).predict_proba(X * 1e-6 + 3), expected, atol=1e-3)


def test_no_digit_depends_on_the_batch_or_the_threads():
    X, y = tones(np.random.default_rng(0), 150, noise=1.5)
    model = fitted(X, y, n_threads=1)
    alone = np.vstack([model.predict_proba(case[None]) for case in X])
    assert_array_equal(fitted(X, y, n_threads=3).predict_proba(X), alone)


@seeds
def test_balanced_class_weights_raise_the_rare_classs_recall(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(700) < 0.12
    X = rng.normal(size=(700, 16)) + 0.3 * y[:, None]
    plain, balanced = (
        recall_score(y[300:], fitted(X[:300], y[:300], seed, class_weight=w).predict(X[300:]))
        for w in (None, "balanced")
    )
    assert balanced > plain + 0.2


@seeds
def test_a_heavy_class_weight_does_not_hide_a_clear_difference(seed):
    X, y = tones(np.random.default_rng(seed), 100, (6, 14))
    assert fitted(X[:40], y[:40], seed, class_weight={0: 1, 1: 100}).score(X[40:], y[40:]) == 1


def test_a_class_of_weight_zero_is_never_predicted():
    X, _ = tones(np.random.default_rng(0), 30)
    model = fitted(X, np.arange(30) % 3, class_weight={0: 1, 1: 0, 2: 1})
    assert model.predict_proba(X)[:, 1].max() < 1e-6


def test_an_indicator_y_gives_each_label_its_own_chance():
    rng = np.random.default_rng(0)
    present = rng.random((160, 2)) < 0.5
    waves = np.sin(np.outer([0.3, 1.1], np.arange(100)) + rng.uniform(0, 7, (160, 2, 1)))
    X = (present[..., None] * waves).sum(axis=1) + 0.2 * rng.normal(size=(160, 100))
    y = np.column_stack([present, np.zeros(160), np.ones(160)]).astype(int)
    model = fitted(X[:80], y[:80])
    assert_array_equal(model.predict(X[80:]), y[80:])
    assert_allclose(model.predict_proba(X[80:]), y[80:], atol=0.3)
    with pytest.raises(ValueError, match="class_weight needs one label per case"):
        fitted(X, y, class_weight="balanced")


@seeds
@pytest.mark.parametrize("n_features", ["auto", 400], ids=["wide", "tall"])
def test_targets_of_any_kind_and_unit_are_learned(n_features, seed):
    rng = np.random.default_rng(seed)
    speed, level = rng.uniform(0.3, 0.6, (2, 500, 1))
    X = np.sin(speed * np.arange(60) + rng.uniform(0, 7, (500, 1))) + level
    contrast = X[:, :20].mean(axis=1) - X[:, 40:].mean(axis=1)
    y = np.column_stack([1e-200 * speed, 1e9 + level, 1e200 * contrast])
    model = HiPPORegressor(n_features, random_state=seed).fit(X[:400], y[:400])
    errors = (model.predict(X[400:]) - y[400:]) / np.ptp(y, axis=0)
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.03


@pytest.mark.parametrize("task", ["classes", "labels", "numbers"])
def test_left_out_outputs_are_as_good_as_those_of_new_cases(task):
    X, y = tones(np.random.default_rng(0), 600, noise=2.0)
    targets, weights = y if task == "classes" else y[:, None], 1.0 * (np.arange(600) < 300)
    state, left_out, _ = fit_quick(read_cases(X), targets, weights, task, 0)
    new, _ = predict_quick(state, read_cases(X[300:]))
    expected = roc_auc_score(y[300:], new[:, -1])
    assert roc_auc_score(y[:300], left_out[:, -1]) == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("kind", [HiPPOClassifier, HiPPORegressor])
def test_a_saved_model_is_plain_and_holds_no_cases(kind, tmp_path):
    X, y = tones(np.random.default_rng(0), 200)
    model = kind(600, random_state=0).fit(X, y)
    saved = skops.io.dumps(model)
    trusted = [f"{kind.__module__}.{kind.__name__}"]
    assert skops.io.get_untrusted_types(data=saved) == trusted
    joblib.dump(model, tmp_path / "model")
    for loaded in (skops.io.loads(saved, trusted), joblib.load(tmp_path / "model")):
        assert_array_equal(loaded.predict(X), model.predict(X))
    # Only the trees grow with the cases.
    few = kind(600, random_state=0).fit(X[:20], y[:20])
    for each in (model, few):
        del each.model_["models"]["forest"]
    assert len(pickle.dumps(model)) == pytest.approx(len(pickle.dumps(few)), abs=100)


def test_too_large_a_system_is_refused():
    X = np.random.default_rng(0).normal(size=(20_001, 32))
    with pytest.raises(ValueError, match="n_features can be at most 20,000; got 30,000"):
        HiPPORegressor(30_000).fit(X, X[:, 0])


@pytest.mark.parametrize("verbose", [True, "auto"])
def test_progress_is_shown_on_request(verbose, capsys):
    fitted(*tones(np.random.default_rng(0), 10), verbose=verbose)
    assert ("10/10" in capsys.readouterr().err) == (verbose is True)
