import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power, null_space
from sklearn.compose import ColumnTransformer
from sklearn.covariance import ledoit_wolf_shrinkage, shrunk_covariance
from sklearn.decomposition import PCA

from sktime_ext import ZCAWhitener
from sktime_ext._numerics.whitening.gram import centred_gram, is_worthwhile
from sktime_ext.transformers.zca import METHODS

each_method = pytest.mark.parametrize("method", METHODS)
tall_and_wide = pytest.mark.parametrize("shape", [(200, 6), (10, 20), (30, 300)])


def correlated(n=500, d=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / (2 * d**0.5)) + 3


def assert_white(Z, rank=None, atol=1e-9):
    """The covariance has `rank` eigenvalues 1, and the others are 0."""
    values = np.linalg.svd(Z.astype(float), compute_uv=False) ** 2 / (len(Z) - 1)
    assert_allclose(values, np.arange(len(values)) < (rank or Z.shape[1]), atol=atol)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_matrices_equal_their_definitions():
    X = correlated()
    covariance = np.cov(X.T)
    expected = {
        "zca": fractional_matrix_power(covariance, -0.5),
        "zca-cor": fractional_matrix_power(np.corrcoef(X.T), -0.5) / X.std(axis=0, ddof=1),
        "cholesky": np.linalg.cholesky(np.linalg.inv(covariance)).T,
    }
    for method, matrix in expected.items():
        whitener = ZCAWhitener(method).fit(X)
        assert_allclose(whitener.whitening_, matrix, atol=1e-11)
        assert_allclose(whitener.transform(X), (X - X.mean(axis=0)) @ matrix.T, atol=1e-10)


@pytest.mark.parametrize("n_components", [3, 0.8])
@tall_and_wide
def test_pca_equals_scikit_learn(shape, n_components):
    X = correlated(*shape)
    for method, seen in [("pca", X), ("pca-cor", X / X.std(axis=0, ddof=1))]:
        expected = PCA(n_components, whiten=True, svd_solver="full").fit_transform(seen)
        assert_allclose(
            ZCAWhitener(method, n_components, None).fit_transform(X), expected, atol=1e-9
        )


def test_zca_is_closest_to_the_input():
    X = correlated() * [1, 2, 3, 4, 5, 6]
    distance = {m: np.linalg.norm(ZCAWhitener(m).fit_transform(X) - X + X.mean(0)) for m in METHODS}
    assert min(distance, key=distance.get) == "zca"


@each_method
@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [
        ("f4", -3, 1),
        ("f8", -2.9, 1),
        ("f4", 1e2, 1),
        ("f4", 1e4, 1),
        ("f8", 1e8, 1),
        ("f4", 1e3, 1e-5),
        ("f4", 0, 1e-25),
    ],
)
def test_offsets_and_small_units(method, dtype, offset, scale):
    X = ((correlated(9000, 20) + offset) * scale).astype(dtype)
    Z = ZCAWhitener(method).fit_transform(X)
    assert Z.dtype == dtype
    assert_white(Z, atol=1e-4)
    assert_allclose(Z.mean(axis=0, dtype=float), 0, atol=1e-5)


@each_method
@pytest.mark.parametrize(("dtype", "atol"), [("f4", 1e-4), ("f8", 1e-9)])
@pytest.mark.parametrize(
    ("n", "d", "repeat"), [(500, 40, False), (500, 40, True), (30, 300, False)]
)
def test_units_that_differ_by_1e12(method, dtype, atol, n, d, repeat):
    units = np.random.default_rng(1).permutation(np.logspace(-6, 6, d))
    X = (correlated(n, d) * units).astype(dtype)
    X = np.c_[X, X[:, units.argmax()]] if repeat else X
    whitener = ZCAWhitener(method, shrinkage=None).fit(X)
    Z = whitener.transform(X)
    assert_white(Z, min(d, n - 1), atol)
    errors = (whitener.inverse_transform(Z) - X) / X.std(axis=0)
    assert_allclose(errors, 0, atol=atol)


def test_zca_stays_symmetric_across_units():
    X = correlated(500, 40) * np.random.default_rng(1).permutation(np.logspace(-6, 6, 40))
    matrix = ZCAWhitener().fit(X).whitening_
    assert_allclose(matrix, matrix.T, rtol=1e-6)


@pytest.mark.parametrize("smallest", [1e-1, 1e-2, 1e-3, 1e-4])
def test_float32_keeps_weak_directions(smallest):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(20, 20)))[0]
    X = (rng.normal(size=(20_000, 20)) * np.geomspace(1, smallest, 20) @ rotation).astype("f4")
    assert_white(ZCAWhitener().fit_transform(X), atol=1e-3)


def deficient(name):
    X = correlated(200, 8)
    return {
        "few rows": (correlated(10, 20), 9),
        "wide": (correlated(10, 300), 9),
        "constant": (np.c_[X[:, :3], np.full(200, 0.1), X[:, 3:]], 8),
        "repeated": (np.c_[X[:, 2], X], 8),
        "zero sum": (X - X.mean(axis=1, keepdims=True), 7),
    }[name]


@each_method
@pytest.mark.parametrize(("dtype", "atol"), [("f4", 1e-4), ("f8", 1e-9)])
@pytest.mark.parametrize("name", ["few rows", "wide", "constant", "repeated", "zero sum"])
def test_null_directions_give_zero(method, dtype, atol, name):
    X, rank = deficient(name)
    whitener = ZCAWhitener(method, shrinkage=None).fit(X.astype(dtype))
    Z = whitener.transform(X.astype(dtype))
    assert whitener.n_components_ == rank
    assert_white(Z, rank, atol)
    assert_allclose(whitener.inverse_transform(Z), X, atol=atol)
    null = null_space(X - X.mean(axis=0), rcond=1e-10).T
    if method.endswith("-cor"):  # at right angles after standardising
        null *= np.where(X.std(axis=0) > 1e-9, X.var(axis=0), 1)
    assert_allclose(whitener.transform(X.mean(axis=0) + null), 0, atol=atol)
    if method == "cholesky":
        assert_allclose(np.tril(whitener.whitening_, -1), 0, atol=atol)


@each_method
@pytest.mark.parametrize("shrinkage", [None, "auto", "few-rows"])
@pytest.mark.parametrize("d", [3, 300])
def test_constant_data_gives_zero(method, shrinkage, d):
    whitener = ZCAWhitener(method, shrinkage=shrinkage).fit(np.full((7, d), 0.1))
    assert_array_equal(whitener.transform(np.ones((2, d))), 0)


@each_method
@pytest.mark.parametrize("shrinkage", [None, "few-rows"])
def test_wide_data_takes_memory_like_its_own(method, shrinkage):
    X = np.random.default_rng(0).normal(size=(100, 50_000))
    whitener = ZCAWhitener(method, shrinkage=shrinkage)
    assert peak_bytes(lambda: whitener.fit(X).transform(X)) < 5 * X.nbytes


@each_method
@tall_and_wide
@pytest.mark.parametrize("shrinkage", [0.3, 1.0, "auto"])
def test_shrinkage_equals_scikit_learn(method, shape, shrinkage):
    X = correlated(*shape) * np.linspace(1, 5, shape[1])
    scale = X.std(axis=0, ddof=1) if method.endswith("-cor") else 1
    whitener = ZCAWhitener(method, shrinkage=shrinkage).fit(X)
    share = ledoit_wolf_shrinkage(X / scale) if shrinkage == "auto" else shrinkage
    assert whitener.shrinkage_ == pytest.approx(share)
    matrix = whitener.whitening_ * scale
    shrunk = shrunk_covariance(np.cov((X / scale).T), share)
    assert_allclose(matrix @ shrunk @ matrix.T, np.eye(shape[1]), atol=1e-9)
    new = correlated(5, shape[1], seed=1)
    assert_allclose(whitener.inverse_transform(whitener.transform(new)), new, atol=1e-9)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(METHODS),
    st.sampled_from([None, "auto", "few-rows"]),
    st.sampled_from([(60, 5), (20, 30), (40, 260), (120, 260), (300, 260)]),
    st.lists(st.floats(0, 1), max_size=4),
)
def test_weighted_chunks_equal_one_fit_on_repeats(method, shrinkage, shape, cuts):
    X = correlated(*shape) + np.linspace(1000, 1020, shape[0])[:, None]
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    whole = ZCAWhitener(method, shrinkage=shrinkage).fit(X.repeat(weights, axis=0))
    parts = ZCAWhitener(method, shrinkage=shrinkage)
    for rows in np.split(np.arange(len(X)), sorted(1 + int(cut * len(X)) for cut in cuts)):
        if len(rows):
            parts.partial_fit(X[rows], sample_weight=weights[rows])
    assert_allclose(parts.transform(X), whole.transform(X), atol=1e-5)


def test_one_row_at_a_time():
    X, whitener = correlated(20, 3), ZCAWhitener()
    with pytest.raises(ValueError, match="more than 1 sample"):
        whitener.partial_fit(X[:1]).transform(X)
    for row in X[1:]:
        whitener.partial_fit(row[None])
    assert_white(whitener.transform(X))


def test_a_bad_chunk_leaves_the_model_as_it_was():
    X = correlated()
    whitener = ZCAWhitener().partial_fit(X[:250])
    with pytest.raises(ValueError, match="NaN"):
        whitener.partial_fit(X[250:] * np.nan)
    assert_white(whitener.partial_fit(X[250:]).transform(X))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "f2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_fit_does_not_copy_a_memory_map(tmp_path, dtype, order):
    np.save(tmp_path / "X.npy", (1000 * correlated(200_000, 24)).astype(dtype, order))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    whitener = ZCAWhitener(n_threads=1)
    assert peak_bytes(lambda: whitener.fit(X)) < X.nbytes / 4
    assert_white(whitener.transform(X), atol=1e-4)


@pytest.mark.parametrize("d", [3, 40])
def test_thread_count_does_not_change_the_result(d):
    X = correlated(200_000 // d * 3 + 30_000, d)
    assert_array_equal(*(ZCAWhitener(n_threads=n).fit_transform(X) for n in (1, 4)))


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pd.Series(list(X)),
        lambda X: pl.Series(X),
        lambda X: torch.tensor(X, requires_grad=True),
        lambda X: list(torch.tensor(X)),
    ],
)
def test_tables_in_any_container(wrap):
    X = correlated(50)
    assert_allclose(ZCAWhitener().fit_transform(wrap(X)), ZCAWhitener().fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("lengths", [(40, 40, 40), (40, 7, 1), (5, 200_000, 9, 9)])
def test_series_are_whitened_across_channels(lengths):
    rows = correlated(sum(lengths), 3)
    weights = np.arange(1, len(lengths) + 1)
    table = ZCAWhitener("pca", 2).fit(rows, sample_weight=weights.repeat(lengths))

    def as_list(rows):
        return np.split(rows.T, np.cumsum(lengths)[:-1], axis=1)

    def as_padded(rows):
        widths = [((0, 0), (0, max(lengths) + 2 - n)) for n in lengths]
        pairs = zip(as_list(rows), widths, strict=True)
        return np.stack([np.pad(*pair, constant_values=np.nan) for pair in pairs])

    white = table.transform(rows)
    for wrap in (as_list, as_padded):
        whitener = ZCAWhitener("pca", 2).fit(wrap(rows), sample_weight=weights)
        Z = whitener.transform(wrap(rows))
        assert type(Z) is type(wrap(rows))
        results = [*Z, *whitener.inverse_transform(Z)]
        expected = [*wrap(white), *wrap(table.inverse_transform(white))]
        for result, case in zip(results, expected, strict=True):
            assert_allclose(result, case, atol=1e-9)


def test_unequal_vectors_are_series_of_one_channel():
    Z = ZCAWhitener().fit_transform([np.array([1.0, 2.0]), np.array([3.0])])
    assert_allclose(np.concatenate(Z), [-1, 0, 1])


@pytest.mark.parametrize("library", [pd, pl])
def test_column_names(library):
    frame = library.DataFrame(dict(zip("abc", correlated(50, 3).T, strict=True)))
    steps = [("z", ZCAWhitener(), ["a", "b"]), ("p", ZCAWhitener("pca", 1), ["b", "c"])]
    out = ColumnTransformer(steps).set_output(transform=library.__name__).fit_transform(frame)
    assert list(out.columns) == ["z__a", "z__b", "p__zcawhitener0"]


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"method": "ZCA"}, None, "method"),
        ({"n_components": 7}, None, "only 6"),
        ({"n_components": 1.5}, None, "share"),
        ({"shrinkage": 2}, None, "shrinkage"),
        ({}, np.full(500, 1 / 500), "sum to more than 1"),
        ({}, -np.ones(500), "negative"),
    ],
)
def test_bad_arguments(parameters, weights, message):
    with pytest.raises(ValueError, match=message):
        ZCAWhitener(**parameters).fit(correlated(), sample_weight=weights)


def test_bad_data():
    with pytest.raises(ValueError, match="too large"):
        ZCAWhitener().fit(correlated() * 1e200)
    with pytest.raises(ValueError, match="limited to 20,000 columns"):
        ZCAWhitener().fit(np.broadcast_to(1.0, (30_000, 25_000)))
    with pytest.raises(ValueError, match="fitted on a table"):
        ZCAWhitener().fit(correlated()).transform(np.ones((2, 6, 5)))
    with pytest.raises(ValueError, match="set_output"):
        ZCAWhitener().set_output(transform="pandas").fit_transform(correlated().reshape(5, 2, -1))


def population(name, d, rng):
    """Return a matrix that mixes independent columns."""
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0]
    return {
        "independent": np.eye(d),
        "power law": rotation / np.arange(1, d + 1)[:, None],
        "one factor": np.eye(d) + 3 / d**0.5,
    }[name]


@pytest.mark.parametrize("name", ["independent", "power law", "one factor"])
@pytest.mark.parametrize("rows_per_column", [0.02, 0.1, 0.5, 1, 1.01, 2, 3.9])
@pytest.mark.parametrize("seed", range(3))
def test_new_rows_have_a_variance_near_one(name, rows_per_column, seed):
    rng, d = np.random.default_rng(seed), (100, 100, 260)[seed]
    mixing = population(name, d, rng) * np.logspace(-3 * seed, 0, d)
    X, new = (rng.normal(size=(n, d)) @ mixing for n in (round(rows_per_column * d), 500))
    variance = np.mean(ZCAWhitener(METHODS[seed]).fit(X).transform(new) ** 2)
    assert 0.5 * (rows_per_column >= 0.5) < variance < 2


@each_method
@pytest.mark.parametrize("n_rows", [30, 40])
def test_few_rows_shrinks_the_correlations(method, n_rows):
    X = correlated(n_rows, 20) * np.logspace(-4, 4, 20)
    whitener = ZCAWhitener(method).fit(X)
    share, matrix = whitener.shrinkage_, whitener.whitening_ * X.std(axis=0, ddof=1)
    shrunk = (1 - share) * np.corrcoef(X.T) + share * np.eye(20)
    assert 0 < share < 1
    # Under two rows per column the covariance is also rescaled, by one factor for all directions.
    # The next test holds that factor to the variance of new rows.
    product = matrix @ shrunk @ matrix.T
    assert_allclose(product / (product[0, 0] if n_rows < 40 else 1), np.eye(20), atol=1e-7)


@pytest.mark.parametrize("n_rows", [10, 20, 30])
def test_few_rows_keep_the_variance_of_new_rows_near_one(n_rows):
    X = correlated(3000, 20)
    variances = [
        ZCAWhitener().fit(X[i : i + n_rows]).transform(X[1000:]).var() for i in range(0, 600, 30)
    ]
    assert 0.5 < np.mean(variances) < 2


@each_method
@pytest.mark.parametrize(("shape", "n_components"), [((80, 20), None), ((30, 300), 7)])
def test_enough_rows_are_not_shrunk(method, shape, n_components):
    X = correlated(*shape)
    unshrunk = ZCAWhitener(method, n_components, None).fit_transform(X)
    assert_array_equal(ZCAWhitener(method, n_components).fit_transform(X), unshrunk)


@pytest.mark.parametrize("seed", range(3))
def test_few_rows_on_a_few_topics_do_not_blow_up_other_topics(seed):
    rng = np.random.default_rng(seed)
    topics = rng.normal(size=(200, 100))
    X = topics[rng.integers(20, size=100)] + 0.5 * rng.normal(size=(100, 100))
    new = topics + 0.5 * rng.normal(size=(200, 100))
    assert 0.5 < ZCAWhitener().fit(X).transform(new).var() < 2


@pytest.mark.parametrize("repeats", [2, 5])
def test_repeated_rows_do_not_pass_for_more_data(repeats):
    X = correlated(600, 100)
    whitener = ZCAWhitener().fit(X[:60].repeat(repeats, axis=0))
    assert 0.5 < whitener.transform(X[60:]).var() < 2


@each_method
@pytest.mark.parametrize(("dtype", "offset"), [("f2", 1013), ("f2", 1900), ("f4", 2**23)])
def test_a_coarse_column_that_varies_is_kept(method, dtype, offset):
    X = correlated(1000, 5)
    X[:, 2] = offset + 1.5 * X[:, 2]
    assert_white(ZCAWhitener(method).fit_transform(X.astype(dtype)), atol=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("code", [-9999, 999_999, 99_999_999, 2**31 - 1, 9.97e36])
def test_one_outlying_row_costs_no_rank(dtype, code):
    X = correlated(1000, 5).astype(dtype)
    X[0] = code
    with pytest.warns(UserWarning, match="1 outlier.* row 0,"):
        whitener = ZCAWhitener().fit(X)
    assert whitener.n_components_ == 5
    variances = np.linalg.eigvalsh(np.cov(whitener.transform(X[1:]).T))
    assert_allclose(variances[1:], 1, atol=0.01)


def share_of_a_row(arrays, X):
    """Return the largest |correlation| of any row or column of `arrays` with a centred row."""
    rows = (X - X.mean(axis=0)) / np.linalg.norm(X - X.mean(axis=0), axis=1, keepdims=True)
    best = 0
    for array in (side for each in arrays if np.ndim(each) == 2 for side in (each, each.T)):
        for vectors in (
            array[:, : X.shape[1]],
            array[:, : X.shape[1]] - X.mean(axis=0)[: array.shape[1]],
        ):
            if vectors.shape[1] == X.shape[1]:
                lengths = np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
                best = max(best, np.abs(vectors / lengths @ rows.T).max())
    return best


def saved_arrays(whitener):
    state = whitener.__getstate__()
    return [*state.values(), *state["_moments_"].values(), *state["_factors_"].values()]


@pytest.mark.parametrize("shrinkage", [None, "auto", "few-rows"])
@pytest.mark.parametrize("method", ["zca", "pca-cor"])
def test_a_saved_model_holds_no_training_row(method, shrinkage):
    X = correlated(40, 300)
    whitener = ZCAWhitener(method, shrinkage=shrinkage).fit(X[:25]).partial_fit(X[25:])
    assert X[7, :4].tobytes() not in pickle.dumps(whitener)
    assert share_of_a_row([X], X) > 0.99
    assert share_of_a_row(saved_arrays(whitener), X) < 0.99


@pytest.mark.parametrize("method", ["zca", "zca-cor"])
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_loading_format_1_drops_its_rows_and_can_go_on(method, shrinkage):
    X, weights = correlated(60, 300), np.arange(1.0, 41)
    state = ZCAWhitener(method, shrinkage=shrinkage).fit(X[:40], None, weights).__getstate__()
    del state["_is_rotated_"]
    moments = {key: value for key, value in state["_moments_"].items() if key != "root"}
    state |= {"_format_version": 1, "_moments_": moments | {"rows": X[:40], "weights": weights}}
    loaded = ZCAWhitener.__new__(ZCAWhitener)
    loaded.__setstate__(state)
    assert share_of_a_row(saved_arrays(loaded), X[:40]) < 0.99
    whole = ZCAWhitener(method, shrinkage=shrinkage).fit(X, None, np.r_[weights, np.ones(20)])
    assert_allclose(loaded.partial_fit(X[40:]).transform(X), whole.transform(X), atol=1e-8)


@pytest.mark.parametrize(("method", "other"), [("zca", "pca"), ("pca", "cholesky")])
@tall_and_wide
def test_no_parameter_acts_after_fit(method, other, shape):
    X = correlated(*shape)
    whitener = ZCAWhitener(method).fit(X)

    def outputs():
        Z = whitener.transform(X)
        return Z, whitener.inverse_transform(Z), whitener.get_feature_names_out()

    expected = outputs()
    changes = {
        "method": other,
        "n_components": 2,
        "shrinkage": "auto",
        "n_threads": 1,
        "ignore_outliers": False,
    }
    assert changes.keys() == whitener.get_params().keys()
    for name, value in changes.items():
        whitener.set_params(**{name: value})
        for actual, before in zip(outputs(), expected, strict=True):
            assert_array_equal(actual, before)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table]), st.permutations(range(4)))
def test_container_and_column_order_do_not_matter(table, order):
    X = correlated(12, 4)
    named = table({f"c{k}": X[:, k] for k in order})
    expected = ZCAWhitener().fit_transform(X)[:, order]
    assert_allclose(ZCAWhitener().fit_transform(named), expected, atol=1e-9)


def test_names_are_kept_on_the_way_back():
    table = pd.DataFrame(correlated(50, 2), columns=["temp", "rpm"])
    whitener = ZCAWhitener().fit([table, table])
    assert whitener.get_feature_names_out().tolist() == ["temp", "rpm"]
    white = pd.DataFrame(whitener.transform([table])[0].T, columns=table.columns)
    assert_allclose(whitener.inverse_transform([white[["rpm", "temp"]]])[0].T, table)
    with pytest.raises(ValueError, match="another order"):
        ZCAWhitener().fit(table).inverse_transform(white[["rpm", "temp"]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_in_a_series_names_its_case(bad):
    cases = [correlated(n, 3).T for n in (40, 50, 60)]
    whitener = ZCAWhitener().fit(cases)
    cases[1][2, 7] = bad
    for method in (whitener.transform, whitener.fit):
        with pytest.raises(ValueError, match="Case 1 contains"):
            method(cases)


@pytest.mark.parametrize("d", [64, 75, 90, 96, 127])
def test_the_float32_kernel_equals_a_float64_product(d):
    X = correlated(9000, d).astype("f4")
    z = np.c_[X - X[0], np.ones(len(X))]
    products = centred_gram(X, X[0].copy(), 1)
    assert_allclose(products, z.T @ z, atol=1e-6 * len(X) * z.var(), rtol=1e-5)
    assert_array_equal(products, centred_gram(X, X[0].copy(), 3))


def test_a_large_float32_table_with_an_offset():
    X = np.random.default_rng(0).standard_normal((36_000, 256), "f4") + np.float32(1e4)
    assert is_worthwhile(X)
    Z = ZCAWhitener().fit_transform(X)
    assert_allclose(np.cov(Z.T), np.eye(256), atol=1e-4)
