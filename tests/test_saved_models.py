"""Saved models open whole: those saved now, and those that each released format wrote.

``python tests/test_saved_models.py`` writes the present format's folder under ``saved/``. A
released format's files never change.
"""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import sktime_ext as se
from sktime_ext._base import FORMAT_VERSION
from sktime_ext.events import EventSequence

SAVED = Path(__file__).parent / "saved"

# Closed forms, since numpy does not promise that its random streams stay the same.
SERIES = [np.sin(np.outer([0.3, 0.7], np.arange(40 + 3 * i) * (1 + i % 2)) + i) for i in range(8)]
LABELS = np.array(["slow", "fast"] * 4)
TABLE = np.sin(np.outer(np.arange(30), [0.5, 1.3, 2.1, 2.9]) ** 1.5)
HOURS = np.arange(200) * 5
STAMPS = np.datetime64("2021-03-01T00") + HOURS
EVENTS = [
    EventSequence(STAMPS[np.arange(1, 12) ** 2 // (1 + i % 3) + i], list("abcabbacaba"), vertices)
    for i, vertices in enumerate([[0, 1, 2, 1, 1, 0, 2, 2, 1, 0, 1]] * 6)
]
SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 3, "random_state": 0}
SMALL |= {"device": "cpu"}

# name: (estimator, X, y, method)
MODELS = {
    "stft": (se.STFTFeaturizer(32, sample_rate=100, n_mels=6, n_mfcc=4), SERIES, None, "transform"),
    "hippo": (se.HiPPOFeaturizer(6, "legt"), SERIES, None, "transform"),
    "zca": (se.ZCAWhitener(), TABLE, None, "transform"),
    "zca-wide": (se.ZCAWhitener(shrinkage="auto"), TABLE.T, None, "transform"),
    "bochner": (se.BochnerTimeEncoder(4, trend=True), STAMPS, np.sin(HOURS / 7), "transform"),
    "classifier": (se.ConformerClassifier(**SMALL), SERIES, LABELS, "predict_proba"),
    "regressor": (se.ConformerRegressor(**SMALL), SERIES, TABLE[:8, :2], "predict"),
    "hawkes": (se.TransformerHawkesRegressor(**SMALL), EVENTS, None, "score_samples"),
    "hawkes-graph": (
        se.TransformerHawkesRegressor(**SMALL, head="softplus", graph=[(0, 1), (1, 2)]),
        EVENTS,
        None,
        "score_samples",
    ),
}


def fit(name):
    estimator, X, y, _ = MODELS[name]
    return estimator.fit(X, y)


def output(name, model):
    _, X, _, method = MODELS[name]
    return getattr(model, method)(X)


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    file.seek(0)
    return joblib.load(file)


def through_skops(model):
    trusted = [f"{type(model).__module__}.{type(model).__name__}"]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


@pytest.mark.parametrize("name", MODELS)
def test_round_trips_are_exact(name):
    model = fit(name)
    saved = pickle.dumps(model)
    assert b"torch" not in saved
    for copy in (pickle.loads(saved), through_joblib(model), through_skops(model)):
        assert_array_equal(output(name, copy), output(name, model))
        assert vars(copy).keys() == vars(model).keys()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_opens_whole(version, name):
    model, expected = pickle.loads((SAVED / f"format_{version}" / f"{name}.pickle").read_bytes())
    assert_allclose(output(name, model), expected, rtol=1e-4, atol=1e-5)
    assert vars(model).keys() == vars(fit(name)).keys()


if __name__ == "__main__":
    folder = SAVED / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        model = fit(name)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, output(name, model))))
