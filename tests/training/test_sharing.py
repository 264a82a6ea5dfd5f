import itertools
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from skorch.callbacks import Callback

from sktime_ext import ConformerClassifier
from sktime_ext._training import sharing


class CountThreads(Callback):
    def on_epoch_end(self, net, **kwargs):
        self.count_ = threading.active_count()


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_busy_cores_start_an_idle_team_that_changes_no_result(two_threads, monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(40, 200)), np.arange(40) % 2

    def fit(running_share):
        """Fit on a clock by which each step takes a second."""
        clocks = {
            "perf_counter": itertools.count(),
            "thread_time": itertools.count(0, running_share),
        }
        monkeypatch.setattr(
            sharing, "time", type("", (), {k: v.__next__ for k, v in clocks.items()})
        )
        model = ConformerClassifier(max_epochs=3, blend=0, device="cpu", random_state=0)
        model.set_params(callbacks=[threads := CountThreads()]).fit(X, y)
        return model.predict_proba(X), threads.count_ - threading.active_count()

    (quiet, n_quiet), (busy, n_busy) = fit(1.0), fit(0.5)
    assert (n_quiet, n_busy) == (0, 1)
    assert_array_equal(busy, quiet)
    assert torch.get_num_threads() == 2
