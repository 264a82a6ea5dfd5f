import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktime_ext._base import Estimator
from sktime_ext._inputs.series import read_series


class Reader(Estimator):
    def fit(self, X):
        return self


def read(X):
    return read_series(Estimator(), X, reset=True)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 3), st.integers(0, 3))
def test_nan_padding_is_cut_off(lengths, n_channels, spare):
    padded = np.random.default_rng(0).normal(size=(len(lengths), n_channels, max(lengths) + spare))
    for case, n in zip(padded, lengths, strict=True):
        case[:, n:] = np.nan
    cases = read(padded)
    assert cases.lengths.tolist() == lengths
    for case, original, n in zip(cases, padded, lengths, strict=True):
        assert_array_equal(case, original[:, :n])
        assert np.shares_memory(case, padded)


def test_a_bad_value_is_located_past_the_first_block():
    X = np.zeros((2, 2, 300_000), np.float32)
    X[1, 1, 299_000] = np.inf
    with pytest.raises(
        ValueError, match="Case 1 contains infinity at channel 1, time point 299000"
    ):
        read(X)


def test_a_table_keeps_its_width_and_other_containers_need_not():
    estimator = Estimator()
    read_series(estimator, np.ones((2, 5)), reset=True)
    assert read_series(estimator, [np.ones(9)], reset=False).lengths.tolist() == [9]
    with pytest.raises(ValueError, match="expecting 5 features"):
        read_series(estimator, np.ones((2, 9)), reset=False)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "no cases"),
        (np.ones(5), "Expected 2D array"),
        (np.ones((2, 2, 2, 2)), r"got shape \(2, 2, 2, 2\)"),
        (np.ones((2, 2, 2), complex), "Complex data"),
        (["a.wav", "b.wav"], "Case 0 must hold numbers"),
        ([[[1, 2], [3]]], "Case 0 is not a rectangular array"),
        (np.array([[[1, 2], [3, np.nan]]]), "in all its channels"),
        (pd.DataFrame({"x": [1.0, 2.0]}, index=[[0, 0], [0, 1]]), "MultiIndex"),
    ],
)
def test_errors_name_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        read(X)


@pytest.mark.parametrize("columns", [list("abc"), range(3)])
def test_a_frame_like_the_fitted_one_reads_the_same_and_another_is_refused(columns):
    frame, estimator = pd.DataFrame([[1, 2.5, 3], [4, 5.5, 6]], columns=columns), Reader()
    expected = read_series(estimator, frame, reset=True).data
    assert_array_equal(read_series(estimator, frame, reset=False).data, expected)
    other = frame.iloc[:, ::-1] if "a" in columns else frame.iloc[:, :2]
    with pytest.raises(ValueError, match=r"same order|expecting 3 features"):
        read_series(estimator, other, reset=False)
