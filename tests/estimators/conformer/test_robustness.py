"""Outliers, gaps, blending, several labels and validation data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax
from skorch.callbacks import Callback, EpochScoring

from sktime_ext import ConformerClassifier, ConformerRegressor, HiPPOClassifier
from sktime_ext.estimators.conformer.blending import fit_blend

SMALL = {"d_model": 16, "n_layers": 1, "n_heads": 2, "max_epochs": 25, "lr": 0.01, "device": "cpu"}
SEEDS = pytest.mark.parametrize("seed", range(3))


def tones(n, seed):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    phase = np.outer(5 + 3 * y, np.linspace(0, 1, 64)) + rng.random((n, 1))
    return np.sin(2 * np.pi * phase) + rng.normal(0, 0.1, (n, 64)), y


def spoil(X, fault):
    X = X.copy()
    if fault == "loud":
        return X * 30
    X[:, 20] = -9999
    return X


@SEEDS
@pytest.mark.parametrize("fault", ["loud", "sentinel"])
def test_the_network_survives_an_outlier_in_training_and_in_new_cases(fault, seed):
    (X, y), (new, truth) = tones(60, seed), tones(100, seed + 10)
    X[:1] = spoil(X[:1], fault)
    model = ConformerClassifier(**SMALL, blend=0, random_state=seed).fit(X, y)
    assert model.score(X, y) >= 0.97
    assert model.score(np.vstack([new, spoil(new, fault)]), np.tile(truth, 2)) >= 0.97


@SEEDS
def test_sizes_that_span_a_million_hide_neither_the_shape_nor_the_size(seed):
    def cases(n, seed):
        X, y = tones(n, seed)
        exponent = np.random.default_rng(seed).choice([-3, -2, 2, 3], n)
        return X * 10.0 ** exponent[:, None], y + 2 * (exponent > 0)

    model = ConformerClassifier(**SMALL, blend=0, random_state=seed).fit(*cases(80, seed))
    assert model.score(*cases(100, seed + 10)) >= 0.97


def test_the_last_epochs_train_the_network_that_predicts():
    class Compare(Callback):
        def on_batch_end(self, net, batch, training, **kwargs):
            if len(net.history) == net.max_epochs:
                in_training = net.module_(**batch[0].inputs).detach()
                assert_allclose(net.module_.eval()(**batch[0].inputs).detach(), in_training)
                self.n_compared_ = getattr(self, "n_compared_", 0) + 1

    compare = Compare()
    ConformerClassifier(**SMALL | {"max_epochs": 8}, callbacks=[compare]).fit(*tones(32, 0))
    assert compare.n_compared_ == 2


@pytest.mark.parametrize("blend", [0.3, 1])
def test_a_fixed_blend_mixes_the_log_probabilities_of_the_two_models(blend):
    X, y = tones(20, 0)
    settings = SMALL | {"max_epochs": 2, "random_state": 0}
    parts = ConformerClassifier(**settings, blend=0), HiPPOClassifier(random_state=0)
    network, quick = (np.log(part.fit(X, y).predict_proba(X)) for part in parts)
    model = ConformerClassifier(**settings, blend=blend).fit(X, y)
    expected = softmax((1 - blend) * network + blend * quick, axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    assert model.blend_ == blend


@SEEDS
def test_the_blend_finds_the_model_that_knows(seed):
    rng = np.random.default_rng(seed)
    informed, confident_noise = log_softmax(rng.normal(0, 2, (2, 2000, 3)), axis=2)
    y = (informed + rng.gumbel(size=informed.shape)).argmax(axis=1)  # a draw from `informed`
    weights = fit_blend(np.stack([confident_noise, informed]), y, np.ones(2000))[:2]
    assert weights == pytest.approx((0, 1), abs=0.12)  # three standard errors


@SEEDS
def test_labels_that_are_noise_get_little_confidence(seed):
    X = np.random.default_rng(seed).normal(size=(300, 40))
    model = ConformerClassifier(**SMALL | {"max_epochs": 50}, random_state=seed)
    model.fit(X[:80], np.arange(80) % 2)
    assert model.predict_proba(X[80:]).max(axis=1).mean() < 0.7


def test_withheld_cases_join_halfway():
    class Count(Callback):
        def on_train_end(self, net, **kwargs):
            self.sizes_ = [sum(row) for row in net.history[:, "batches", :, "train_batch_size"]]

    count = Count()
    ConformerClassifier(**SMALL | {"max_epochs": 4}, callbacks=[count]).fit(*tones(40, 0))
    assert count.sizes_ == [30, 30, 40, 40]


@SEEDS
def test_that_a_value_is_missing_and_a_static_attribute_can_be_the_label(seed):
    def cases(n, seed):
        rng, y = np.random.default_rng(seed), np.arange(n) % 4
        X = rng.normal(size=(n, 3, 24))
        X[:, 1][rng.random((n, 24)) < 0.1 + 0.7 * (y[:, None] % 2)] = np.nan
        X[:, 2, 0], X[:, 2, 1:] = 40 + 30 * (y // 2) + rng.normal(0, 3, n), np.nan
        return X, y

    model = ConformerClassifier(**SMALL, blend=0, random_state=seed).fit(*cases(96, seed))
    assert model.score(*cases(200, seed + 10)) >= 0.95


@SEEDS
@pytest.mark.parametrize("blend", ["auto", 0])
def test_an_indicator_matrix_trains_one_classifier(blend, seed):
    def cases(n, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 2, (n, 3))
        waves = np.sin(np.outer([0.3, 0.9, 2.0], np.arange(64)) + rng.uniform(0, 7, (n, 3, 1)))
        return (y[..., None] * waves).sum(axis=1) + rng.normal(0, 0.1, (n, 64)), y

    (X, y), (new, truth) = cases(96, seed), cases(100, seed + 10)
    model = ConformerClassifier(**SMALL, blend=blend, random_state=seed).fit(X, y)
    assert model.score(new, truth) >= 0.95
    assert_array_equal(model.predict(new), model.predict_proba(new) > 0.5)


@pytest.mark.parametrize("kind", [ConformerClassifier, ConformerRegressor])
def test_validation_data_decides_the_stop_and_is_not_trained_on(kind):
    (X, y), (X_val, y_val) = tones(32, 0), tones(20, 1)
    sizes = EpochScoring(lambda net, X, y: len(y), on_train=True, name="n_trained")
    model = kind(**SMALL | {"max_epochs": 40}, blend=0, callbacks=[sizes], random_state=0)
    history = model.fit(X, y, X_val=X_val, y_val=1 - y_val).history_
    assert {row["n_trained"] for row in history} == {32}
    losses = [row["valid_loss"] for row in history]
    assert len(losses) == np.argmin(losses) + 11 < 40
    if kind is ConformerClassifier:
        loss = -np.log(model.predict_proba(X_val)[np.arange(20), 1 - y_val]).mean()
    else:
        loss = np.mean((model.predict(X_val) - (1 - y_val)) ** 2) / y.var()
    assert loss == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"X_val": np.ones((2, 64))}, "X_val and y_val go together"),
        ({"X_val": np.ones((2, 64)), "y_val": [0, 1, 1]}, "2 cases, but y_val has 3"),
        ({"X_val": np.ones((2, 64)), "y_val": [0, 7]}, "y_val has the label 7"),
    ],
)
def test_bad_validation_data_is_named(validation, message):
    with pytest.raises(ValueError, match=message):
        ConformerClassifier().fit(*tones(8, 0), **validation)


@pytest.mark.parametrize("kind", [ConformerClassifier, ConformerRegressor])
def test_parameters_set_after_fit_change_no_output(kind):
    X, y = tones(12, 0)
    model = kind(**SMALL | {"max_epochs": 2}).fit(X, y)
    expected = model.predict(X), model.embed(X)
    model.set_params(**{name: "nonsense" for name in model.get_params() if name != "device"})
    for actual, wanted in zip((model.predict(X), model.embed(X)), expected, strict=True):
        assert_array_equal(actual, wanted)
