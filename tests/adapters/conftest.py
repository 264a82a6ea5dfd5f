import numpy as np
import pandas as pd
import pytest

from sktime_ext import (
    ConformerClassifier,
    ConformerRegressor,
    ConformerSegmenter,
    HiPPOClassifier,
    HiPPOFeaturizer,
    HiPPOFilterBank,
    HiPPORegressor,
    HiPPOSegmenter,
    STFTFeaturizer,
    ZCAWhitener,
)

SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 1, "random_state": 0}
ESTIMATORS = {
    "stft": STFTFeaturizer(),
    "stft-sequence": STFTFeaturizer(output="sequence"),
    "hippo": HiPPOFeaturizer(4),
    "hippo-sequence": HiPPOFeaturizer(4, output="sequence"),
    "filter-bank": HiPPOFilterBank(300, random_state=0),
    "quick-classifier": HiPPOClassifier(n_features=300, random_state=0),
    "quick-regressor": HiPPORegressor(n_features=300, random_state=0),
    "zca": ZCAWhitener(),
    "classifier": ConformerClassifier(**SMALL),
    "regressor": ConformerRegressor(**SMALL),
}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return ESTIMATORS[request.param]


@pytest.fixture
def classifier():
    return ConformerClassifier(**SMALL | {"max_epochs": 30})


@pytest.fixture
def regressor():
    return ConformerRegressor(**SMALL)


@pytest.fixture(params=["quick", "conformer"])
def segmenter(request):
    if request.param == "quick":
        return HiPPOSegmenter(unlabelled=0, random_state=0)
    return ConformerSegmenter(**SMALL | {"max_epochs": 3}, unlabelled=0)


@pytest.fixture
def recording():
    """Two named channels whose level is 5 or 7 by turns, and those labels with a gap of 0."""
    labels = np.repeat([5, 7, 0, 7, 5], 40)
    noise = np.random.default_rng(0).normal(0, 0.1, (200, 2))
    return pd.DataFrame(labels[:, None] * [1, -1] + noise, columns=["a", "b"]), labels


@pytest.fixture
def tones():
    """Twelve two-channel cases of unequal length, slow and fast by turns, and their labels."""
    rng = np.random.default_rng(0)
    X = [
        np.sin((0.4 + 1.5 * (i % 2)) * np.arange(40 + i)) + rng.normal(0, 0.2, (2, 40 + i))
        for i in range(12)
    ]
    return X, np.array(["slow", "fast"] * 6)
