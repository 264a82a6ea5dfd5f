import numpy as np
import pytest

from sktime_ext import (
    ConformerClassifier,
    ConformerRegressor,
    HiPPOClassifier,
    HiPPOFeaturizer,
    HiPPOFilterBank,
    HiPPORegressor,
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


@pytest.fixture
def tones():
    """Twelve two-channel cases of unequal length, slow and fast by turns, and their labels."""
    rng = np.random.default_rng(0)
    X = [
        np.sin((0.4 + 1.5 * (i % 2)) * np.arange(40 + i)) + rng.normal(0, 0.2, (2, 40 + i))
        for i in range(12)
    ]
    return X, np.array(["slow", "fast"] * 6)
