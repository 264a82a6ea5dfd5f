"""The estimators under threads, worker processes and a read-only install."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose
from sklearn.base import clone

import sktime_ext as se

SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 1, "random_state": 0}
TRANSFORMERS = """
import numpy as np, sktime_ext as se
X = np.random.default_rng(0).normal(size=(300, 2, 2000))
jobs = [(se.STFTFeaturizer(n_threads=2), X), (se.HiPPOFeaturizer(n_threads=2), list(X))]
jobs += [(se.ZCAWhitener(n_threads=2), X)]
jobs += [(se.BochnerTimeEncoder(n_threads=2), X.reshape(-1, 1)[:50_000])]
def run(i):
    return np.asarray(jobs[i][0].fit_transform(jobs[i][1]))
"""


def jobs():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 2, 2000)), np.arange(8) % 2
    return [
        (se.STFTFeaturizer(n_threads=2), X, None),
        (se.HiPPOFeaturizer(n_threads=2), list(X), None),
        (se.ZCAWhitener(n_threads=2), X, None),
        (se.BochnerTimeEncoder(n_threads=2), rng.random((50_000, 1)), None),
        (se.ConformerRegressor(**SMALL, device="cpu"), X[:8, :, :40], y),
        (se.TransformerHawkesRegressor(**SMALL, device="cpu"), rng.random((8, 20)).cumsum(1), None),
    ]


def test_no_fit_or_prediction_changes_process_state():
    """In a new process, where no earlier test has made the same change already."""
    script = """
import os, pickle, random, sys, warnings
import numpy as np, torch, torch._dynamo  # torch's optimizers import it, and it sets a variable
from threadpoolctl import threadpool_info
jobs = pickle.load(sys.stdin.buffer)
def state():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    seeds = pickle.dumps([torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()])
    modes = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(), np.geterr()
    return pools, seeds, modes, dict(os.environ)
before = state()
for estimator, X, y in jobs:
    model = estimator.fit(X, y)
    (model.transform if hasattr(model, "transform") else model.predict)(X)
for was, now in zip(before, state()):
    assert now == was
"""
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(jobs()), check=True)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib_workers_give_the_serial_result(backend):
    def run(estimator, X, y):
        model = clone(estimator).fit(X, y)
        return np.asarray((model.transform if hasattr(model, "transform") else model.predict)(X))

    expected = [run(*job) for job in jobs()]
    results = Parallel(2, backend=backend)(delayed(run)(*job) for job in jobs() for _ in range(2))
    for index, result in enumerate(results):
        assert_allclose(result, expected[index // 2], rtol=1e-3, atol=1e-6)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_threaded_work_gives_the_same_result():
    script = f"""{TRANSFORMERS}
import multiprocessing
expected = [run(i) for i in range(4)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    for result, wanted in zip(pool.map(run, range(4)), expected):
        np.testing.assert_allclose(result, wanted, atol=1e-9)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "sktime_ext"
    shutil.copytree(Path(se.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Files stand where the folders would go, since permissions do not stop root.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "py.typed")
    )
    script = """
import sktime_ext as se
se.STFTFeaturizer, se.HiPPOFeaturizer, se.ZCAWhitener, se.SlidingDFT
print(se.__file__, se.BochnerTimeEncoder(3).fit_transform([[0.0], [1.0], [5.0]]).shape)
"""
    settings = {"cwd": tmp_path, "env": os.environ | blocked, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], check=True, **settings)
    assert done.stdout.strip() == f"{package / '__init__.py'} (3, 6)"
    assert not list(tmp_path.rglob("*.nb?"))
