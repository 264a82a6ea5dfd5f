"""The forecaster's network trains on a simulated CUDA device, and forecasts without one."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal

from sktime_ext import HiPPOForecaster
from sktime_ext.nn import ForecastNetwork


@pytest.mark.parametrize("default_device", ["cpu", "meta"])
def test_a_model_fitted_on_the_gpu_answers_alike_without(default_device, cuda, monkeypatch):
    X = pd.DataFrame({"day": pd.date_range("2024", periods=60), "offer": np.arange(60) % 3})
    y, forward, devices = np.random.default_rng(0).poisson(5, 60), ForecastNetwork.forward, set()

    def spy(self, origins, *others, **named):
        devices.add((self.training, origins.device.type))
        return forward(self, origins, *others, **named)

    monkeypatch.setattr(ForecastNetwork, "forward", spy)
    with cuda():
        torch.set_default_device(default_device)
        try:
            model = HiPPOForecaster(3, max_iter=2, device="cuda").fit(X, y)
            expected, saved = model.predict(X), pickle.dumps(model)
        finally:
            torch.set_default_device(None)
    assert devices == {(True, "cuda"), (False, "cpu")}
    assert_array_equal(pickle.loads(saved).predict(X), expected)
