import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback

from sktime_ext import ConformerClassifier, ConformerRegressor, STFTFeaturizer

SMALL = {"d_model": 16, "n_layers": 1, "n_heads": 2, "max_epochs": 15, "random_state": 0}
SMALL |= {"device": "cpu", "lr": 0.01}


def bumps(n, seed=0):
    """Return cases sorted by class: a bump up, or a bump down."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) * 2 // n
    bump = np.exp(-((np.arange(30) - rng.uniform(8, 22, (n, 1))) ** 2) / 18)
    return bump * (2 * y[:, None] - 1) + rng.normal(0, 0.1, (n, 30)), y


def tones(kind, n, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    cases = []
    for label in y:
        time = np.arange(100 + 10 * label * (kind == "duration")) / 100
        wave = np.sin(2 * np.pi * ((10 + label * (kind == "frequency")) * time + rng.random()))
        cases.append(
            wave * (1 + 0.2 * label * (kind == "amplitude")) + rng.normal(0, 0.1, len(time))
        )
    return cases, y


@pytest.mark.parametrize("kind", ["frequency", "amplitude", "duration"])
@pytest.mark.parametrize("seed", range(2))
def test_augmentation_does_not_erase_the_label(kind, seed):
    model = ConformerClassifier(**SMALL | {"max_epochs": 60, "random_state": seed}, blend=0)
    assert model.fit(*tones(kind, 64, seed)).score(*tones(kind, 100, seed + 10)) >= 0.95


@pytest.mark.parametrize(
    ("kind", "is_limited"), [("frequency", True), ("amplitude", True), ("duration", False)]
)
def test_a_telling_statistic_limits_the_augmentation(kind, is_limited):
    class Limit(Callback):
        def on_train_begin(self, net, **kwargs):
            self.value = net.criterion_.distortion.augmentation.limit

    limit = Limit()
    settings = SMALL | {"max_epochs": 1, "normalize": "global", "blend": 0, "callbacks": [limit]}
    ConformerClassifier(**settings).fit(*tones(kind, 40, 0))
    assert (limit.value < 0.3) == is_limited


def test_the_regressor_augments_only_on_request():
    X, y = bumps(20)
    auto, off, on = (
        ConformerRegressor(**SMALL | {"max_epochs": 2}, blend=0, augment=a).fit(X, y).predict(X)
        for a in ("auto", False, True)
    )
    assert_array_equal(auto, off)
    assert not np.allclose(auto, on)


@pytest.mark.parametrize(
    "names",
    [
        np.array(["down", "up"]),
        np.array([False, True]),
        np.array([1, 20], np.int32),
        pd.Categorical(["a", "b"]),
    ],
)
def test_predictions_are_the_users_labels(names):
    (X, y), (new, truth) = bumps(40), bumps(20, 1)
    predicted = ConformerClassifier(**SMALL).fit(X, names[y]).predict(new)
    assert_array_equal(predicted, names[truth])
    assert predicted.dtype == np.asarray(names).dtype


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e3, 1e10)])
def test_units_do_not_matter(scale, offset):
    X, y = bumps(20)
    model = ConformerClassifier(**SMALL | {"max_epochs": 3})
    expected = model.fit(X, y).predict_proba(X)
    X = X * scale + offset
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-2)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_tiny_data_fits(early_stopping):
    X = [np.full(n, float(n)) for n in (1, 1, 2, 3, 9, 20)]
    model = ConformerClassifier(**SMALL, batch_size=1, early_stopping=early_stopping)
    probabilities = model.fit(X, list("aabbbc")).predict_proba(X)
    assert_allclose(probabilities.sum(1), np.ones(6), rtol=1e-6)
    assert model.classes_.tolist() == list("abc")


@pytest.mark.parametrize("kind", [ConformerClassifier, ConformerRegressor])
def test_weight_zero_leaves_the_case_out(kind):
    X, y = bumps(20)
    weight = np.arange(20) % 3
    X[weight == 0] *= 1000
    model, kept = kind(**SMALL | {"max_epochs": 3}), weight > 0
    expected = model.fit(X[kept], y[kept], sample_weight=weight[kept]).embed(X)
    assert_array_equal(model.fit(X, y, sample_weight=weight).embed(X), expected)


@pytest.mark.parametrize(
    ("class_weight", "weight", "share"),
    [(None, 1, 0.25), ("balanced", 1, 0.5), ({"no": 1, "yes": 9}, 1, 0.75), (None, 9, 0.75)],
)
def test_probabilities_follow_the_weighted_class_shares(class_weight, weight, share):
    y = np.array(["yes", "no", "no", "no"] * 4)
    model = ConformerClassifier(**SMALL | {"max_epochs": 80}, class_weight=class_weight, dropout=0)
    model.fit(np.zeros((16, 4)), y, sample_weight=np.where(y == "yes", weight, 1))
    assert model.predict_proba(np.zeros((1, 4)))[0, 1] == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("blend", ["auto", 0])
def test_the_regressor_fits_targets_in_any_units(blend, seed):
    rng = np.random.default_rng(seed)
    size, slope = rng.uniform(1, 2, (2, 150, 1))
    X = size * np.sin(np.arange(24)) + slope * np.linspace(-1, 1, 24)
    y = np.hstack([size * 1e-6, slope + 1e9, np.full_like(size, 7)])
    model = ConformerRegressor(**SMALL | {"max_epochs": 40, "random_state": seed}, blend=blend).fit(
        X[:100], y[:100]
    )
    errors = model.predict(X[100:]) - y[100:]
    # The targets are exact functions of X, so 96% of their variance is little to ask.
    assert (np.sqrt(np.mean(errors**2, 0)) <= 0.2 * y.std(0)).all()


@pytest.mark.parametrize(
    ("parameters", "overfits"),
    [({}, False), ({"blend": 0}, False), ({"blend": 0, "early_stopping": False}, True)],
)
def test_the_regressor_does_not_learn_noise_by_heart(parameters, overfits):
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(400, 24)), rng.normal(size=400)
        model = ConformerRegressor(**SMALL | {"max_epochs": 60, "random_state": seed}, **parameters)
        scores.append(model.fit(X[:100], y[:100]).score(X[100:], y[100:]))
    assert [score < -0.15 for score in scores] == [overfits] * 3, scores


def test_warm_start_goes_on_and_can_take_new_classes():
    X, y = bumps(40)
    model = ConformerClassifier(**SMALL, warm_start=True).fit(X, y)
    weights = model.module_.encoder.blocks[0].attention.qkv.weight.detach().numpy().copy()
    model.set_params(max_epochs=1, lr=1e-6, random_state=1).fit(X[:20], y[:20])
    assert model.score(X, y) == 1
    assert [row["epoch"] for row in model.history_] == list(range(1, 17))
    model.fit(X, np.array(list("abcd"))[np.arange(40) // 10])
    assert model.predict_proba(X).shape == (40, 4)
    tuned = model.module_.encoder.blocks[0].attention.qkv.weight.detach()
    assert_allclose(tuned, weights, atol=1e-4)
    with pytest.raises(ValueError, match="d_model cannot change"):
        model.set_params(d_model=32).fit(X, y)


def test_attention_rows_sum_to_one():
    X, y = bumps(8)
    model = ConformerClassifier(**SMALL | {"max_epochs": 1}, subsampling=4).fit(X, y)
    assert_allclose(model.attention(X[0]).sum(3), np.ones((1, 2, 8)), rtol=1e-5)


def test_long_series_are_subsampled_and_too_many_frames_are_refused():
    X, y = np.random.default_rng(0).normal(size=(4, 100_000)), [0, 1, 0, 1]
    model = ConformerClassifier(**SMALL | {"max_epochs": 1}).fit(X, y)
    assert 20 < 100_000 / model.subsampling_ < 100
    with pytest.raises(ValueError, match=r"Case 0 has 100,000 time points.*4,096 frames"):
        model.set_params(subsampling=1).fit(X, y)


def test_a_parallel_grid_search_scores_everything_and_predicts_in_a_new_process(tmp_path):
    X, y = tones("frequency", 12, 0)
    pipeline = make_pipeline(
        STFTFeaturizer(output="sequence"), ConformerClassifier(**SMALL | {"max_epochs": 2})
    )
    grid = {"stftfeaturizer__n_fft": [16, 32], "conformerclassifier__d_model": [8, 16]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    script = (
        "import pickle, sys; search, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump(search.predict_proba(X), sys.stdout.buffer)"
    )
    job = pickle.dumps((search, X))
    done = subprocess.run(
        [sys.executable, "-c", script], input=job, capture_output=True, check=True
    )
    assert_array_equal(pickle.loads(done.stdout), search.predict_proba(X))


def test_batches_of_like_lengths_do_not_give_the_class_away():
    def waves(seed):
        rng, y = np.random.default_rng(seed), np.arange(96) % 2
        return [np.sin(np.arange(40 + 80 * label) / 2 + 7 * rng.random()) for label in y], y

    assert ConformerClassifier(**SMALL, blend=0).fit(*waves(0)).score(*waves(1)) == 1
