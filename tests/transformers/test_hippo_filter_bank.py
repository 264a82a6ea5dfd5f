import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext import HiPPOFilterBank

X = np.random.default_rng(0).normal(size=(90, 2, 300)).cumsum(axis=2)
X.flags.writeable = False


@pytest.mark.parametrize("n_features", [1, 5, 288, 1001, "auto"])
def test_there_are_n_features_distinct_columns(n_features):
    bank = HiPPOFilterBank(n_features, random_state=0).fit(X[:8])
    width = 14_000 if n_features == "auto" else n_features
    assert bank.transform(X[:3]).shape == (3, width)
    assert len(set(bank.get_feature_names_out())) == bank.n_features_out_ == width


@pytest.mark.parametrize("n_features", [0, -3, 2.5, "many", None, 10**7])
def test_a_bad_n_features_is_refused(n_features):
    with pytest.raises((ValueError, TypeError), match="n_features"):
        HiPPOFilterBank(n_features).fit(X)


def test_a_column_depends_on_the_channels_that_it_names():
    def frames(cases):
        return [pd.DataFrame(case.T, columns=["temp", "rpm"]) for case in cases]

    bank = HiPPOFilterBank(3000, random_state=0).set_output(transform="pandas").fit(frames(X))
    other_rpm = np.stack([X[:20, 0], X[:20, 1, ::-1]], axis=1)
    changed = (bank.transform(frames(X[:20])) != bank.transform(frames(other_rpm))).any()
    names_rpm = changed.index.str.contains("rpm")
    assert not changed[~names_rpm].any()
    assert changed[names_rpm].mean() > 0.95


def test_no_digit_depends_on_the_batch_or_the_threads():
    cases = [*X[:70], X[70, :, :1], 1e4 * X[71], np.tile(X[72], 30), np.where(X[73] > 0, np.nan, 1)]
    bank = HiPPOFilterBank(2000, random_state=0, n_threads=1).fit(X)
    alone = np.vstack([bank.transform([case]) for case in cases])
    assert np.isfinite(alone).all()
    assert_array_equal(HiPPOFilterBank(2000, 0, n_threads=3).fit(X).transform(cases), alone)


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e150, 0), (1e-150, 0), (1, 1e6)])
def test_units_and_offsets_do_not_matter(gain, offset):
    expected = HiPPOFilterBank(2000, random_state=0).fit_transform(X[:20])
    actual = HiPPOFilterBank(2000, random_state=0).fit_transform(X[:20] * gain + offset)
    # Rounding can move a response across a threshold.
    assert np.mean(abs(actual - expected) > 1e-3) < 1e-3


def test_later_parameters_do_not_change_a_fitted_bank():
    bank = HiPPOFilterBank(500, random_state=0).fit(X)
    expected = bank.transform(X)
    assert_array_equal(bank.set_params(n_features=9, random_state=1).transform(X), expected)


@pytest.mark.parametrize("cases", [X, X[:, 0].astype(np.float32), 1e-6 * X + 50], ids=range(3))
def test_a_dask_array_gives_the_same_table_lazily(cases):
    result = HiPPOFilterBank(500, random_state=0).fit_transform(da.from_array(cases, 40))
    assert isinstance(result, da.Array)
    assert result.dtype == cases.dtype
    expected = HiPPOFilterBank(500, random_state=0).fit_transform(cases)
    assert_allclose(result.compute(scheduler="synchronous"), expected, rtol=0, atol=0)
