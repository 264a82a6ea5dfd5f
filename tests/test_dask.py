"""On two worker processes, results equal the local ones, also if one of them dies."""

import os
from unittest import mock

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sktime_ext import BochnerTimeEncoder, HiPPOFeaturizer, STFTFeaturizer, ZCAWhitener
from sktime_ext.cluster import RecoveringClient

rng = np.random.default_rng(0)
TABLE = rng.normal(size=(600, 5)) @ rng.normal(size=(5, 5)) + 1e6
WIDE = rng.normal(size=(40, 300))
SERIES = rng.normal(size=(24, 2, 64)).astype(np.float32)
PADDED = np.where(np.arange(64) < np.linspace(20, 64, 24)[:, None, None], SERIES, np.nan)
STAMPED = np.stack([SERIES[:, 0], rng.uniform(1, 2, (24, 64)).cumsum(axis=1)], axis=1)
HOURS = np.arange("2024-01-01", "2024-01-20", dtype="M8[h]")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        # Dask puts its workers' thread limits in our environment, for later tests to inherit.
        mock.patch.dict(os.environ),
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status port, not 8787
        ) as cluster,
        RecoveringClient(cluster) as client,
    ):
        yield client


@pytest.fixture
def die_once(client, tmp_path):
    """A function that ends the first worker to call it, with all that the worker holds."""
    marker, test_process = tmp_path / "died", os.getpid()
    client.wait_for_workers(2, timeout=120)

    def die():
        assert os.getpid() != test_process
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    yield die
    assert marker.exists()
    client.wait_for_workers(2, timeout=120)


def dying_midway(X, die):
    def read(block, block_id):
        if block_id[0] == X.numblocks[0] // 2:
            die()
        return block

    return X.map_blocks(read, meta=X._meta)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("computed too early")


@pytest.mark.parametrize(
    ("whitener", "X", "chunks"),
    [
        (ZCAWhitener(), TABLE, (70, 2)),
        (ZCAWhitener("pca", 3), TABLE, ((1, 0, 299, 300), 5)),
        (ZCAWhitener("zca-cor", shrinkage="auto"), TABLE, (200, 5)),
        (ZCAWhitener("cholesky"), WIDE, (15, 300)),
        (ZCAWhitener(), PADDED, (5, 1, 30)),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_whitener_fits_on_the_workers(client, whitener, X, chunks, weighted):
    weights = np.arange(len(X)) % 3 if weighted else None
    lazy_weights = da.from_array(weights, 7) if weighted else None
    remote = clone(whitener).fit(da.from_array(X, chunks), sample_weight=lazy_weights)
    local = clone(whitener).fit(X, sample_weight=weights)
    assert remote.n_samples_seen_ == local.n_samples_seen_
    assert_allclose(remote.transform(X), local.transform(X), atol=1e-6)


@pytest.mark.parametrize(
    ("transformer", "X"),
    [
        (ZCAWhitener("pca", 2), TABLE),
        (ZCAWhitener(), PADDED),
        (STFTFeaturizer(16), SERIES),
        (STFTFeaturizer(16, output="sequence"), SERIES[:, 0]),
        (STFTFeaturizer(16, output="sequence"), PADDED),
        (HiPPOFeaturizer(4), PADDED),
        (HiPPOFeaturizer(4, output="sequence", stride=5), PADDED),
        (HiPPOFeaturizer(4, "legt", window=20, time_channel=1), STAMPED),
        (BochnerTimeEncoder(trend=True), HOURS),
        (BochnerTimeEncoder(), HOURS.astype(str)[:, None]),
        (BochnerTimeEncoder(4), TABLE),
    ],
)
def test_transform_is_lazy_and_equals_the_local_one(client, transformer, X):
    expected = transformer.fit_transform(X)
    with dask.config.set(scheduler=refuse_to_compute):
        lazy = transformer.transform(da.from_array(X, [-(-n // 3) for n in X.shape]))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_allclose(lazy.compute(), expected, rtol=1e-5, atol=1e-5)


def test_filtered_rows_and_the_inverse(client):
    X = da.from_array(TABLE, (100, 5))
    some = X[X[:, 0] > 1e6]  # of unknown length
    whitener = ZCAWhitener().fit(some)
    white = whitener.transform(some)
    assert_allclose(np.cov(white.compute().T), np.eye(5), atol=1e-6)
    assert_allclose(whitener.inverse_transform(white).compute(), some.compute(), rtol=1e-12)


def test_a_later_fit_does_not_change_a_lazy_result(client):
    whitener = ZCAWhitener().fit(TABLE)
    expected, lazy = whitener.transform(TABLE), whitener.transform(da.from_array(TABLE))
    whitener.fit(2 * TABLE)
    assert_allclose(lazy.compute(), expected)


def test_blocks_that_would_grow_are_cut():
    with dask.config.set({"array.chunk-size": 100 * 64 * 8}):
        lazy = BochnerTimeEncoder().fit(HOURS).transform(da.from_array(HOURS, -1))
    assert lazy.chunks == ((100, 100, 100, 100, 56), (64,))


def test_errors_reach_the_caller(client):
    whitener = ZCAWhitener()
    with pytest.raises(ValueError, match="NaN"):
        whitener.fit(da.from_array(np.r_[TABLE, TABLE * np.nan], 300))
    assert not hasattr(whitener, "n_features_in_")
    with pytest.raises(ValueError, match="expecting 5 features"):
        whitener.fit(TABLE).transform(da.ones((10, 4)))


@pytest.mark.slow
def test_a_worker_dies_during_fit(die_once):
    remote = ZCAWhitener().fit(dying_midway(da.from_array(TABLE, (30, 5)), die_once))
    assert remote.n_samples_seen_ == len(TABLE)
    assert_allclose(remote.whitening_, ZCAWhitener().fit(TABLE).whitening_, rtol=1e-7)


@pytest.mark.slow
def test_a_worker_dies_during_transform(die_once):
    encoder = BochnerTimeEncoder().fit(HOURS)
    lazy = encoder.transform(dying_midway(da.from_array(HOURS, 30), die_once))
    assert_array_equal(lazy.compute(), encoder.transform(HOURS))


def search_scores(scoring=None):
    steps = ZCAWhitener(), STFTFeaturizer(output="sequence"), HiPPOFeaturizer(), RidgeClassifier()
    grid = {"stftfeaturizer__n_fft": [8, 16], "hippofeaturizer__order": [2, 4]}
    search = GridSearchCV(
        make_pipeline(*steps), grid, scoring=scoring, cv=3, refit=False, error_score="raise"
    )
    return search.fit(SERIES, np.arange(24) % 2).cv_results_["mean_test_score"]


@pytest.mark.parametrize("with_death", [False, True])
def test_grid_search(client, request, with_death):
    die = request.getfixturevalue("die_once") if with_death else None
    test_process = os.getpid()

    def margin(model, X, y):
        if die and os.getpid() != test_process and model[1].n_fft == 16:
            die()
        return np.mean(model.decision_function(X) * (2 * y - 1))

    expected = search_scores(margin)
    # Without a death the stock client must do.
    with (
        Client(client.cluster, set_as_default=False) as stock,
        joblib.parallel_config(backend="dask", client=client if die else stock),
    ):
        assert_allclose(search_scores(margin), expected, atol=1e-5)
