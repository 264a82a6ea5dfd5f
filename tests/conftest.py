import os

import pytest
import torch


def pytest_configure(config):
    """Give each of pytest-xdist's workers one thread, so that they do not compete for the cores."""
    if config.getoption("numprocesses"):
        for library in ("OMP", "MKL", "NUMBA"):  # each can reset the OpenMP pool that torch uses
            os.environ.setdefault(f"{library}_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A statistical test runs on its first seed by default, and on the others under `-m slow`."""
    first_seeds = {}
    for item in items:
        seed = getattr(getattr(item, "callspec", None), "params", {}).get("seed")
        if (
            seed is not None
            and first_seeds.setdefault((item.path, item.originalname), seed) != seed
        ):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
