"""The paths of open cases, on the pretend GPU."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.events import EventSequence

TIMES = np.random.default_rng(0).exponential(size=(9, 4)).cumsum(axis=1)
CASES = [
    EventSequence(row, list("abab"), end=30, finished=finished)
    for row, finished in zip(TIMES, [True, False, None] * 3, strict=True)
]


def answers(model):
    return np.r_[
        model.score_samples(CASES, per_event=True),
        model.rescaled_times(CASES),
        model.predict_event_proba(CASES, 2.0),
        model.predict_occurrence_proba(CASES, 2.0, n_samples=8).ravel(),
        model.predict_remaining_time(CASES, n_samples=8),
    ]


@pytest.mark.parametrize("default_device", ["cpu", "meta"])
def test_open_cases_are_learned_and_forecast_alike_on_the_gpu(default_device, cuda):
    model = TransformerHawkesRegressor(d_model=8, max_epochs=2, device="cuda", random_state=0)
    with cuda():
        torch.set_default_device(default_device)
        try:
            expected, saved = answers(model.fit(CASES)), pickle.dumps(model)
        finally:
            torch.set_default_device(None)
    on_cpu = pickle.loads(saved).set_params(device="cpu")
    assert_allclose(answers(on_cpu), expected, rtol=1e-4, atol=1e-5)
