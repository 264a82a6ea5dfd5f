import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktime_ext._base import Estimator
from sktime_ext._inputs.series.collections import read_cases, read_series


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


def test_a_list_of_rows_keeps_its_width_as_an_array_does():
    estimator = Reader()
    read_series(estimator, np.ones((2, 5)).tolist(), reset=True)
    with pytest.raises(ValueError, match="expecting 5 features"):
        read_series(estimator, np.ones((2, 9)).tolist(), reset=False)


@pytest.mark.parametrize("outer", [[], [["b", "a"]]])
def test_the_advice_for_a_multi_index_keeps_the_order_of_the_cases(outer):
    index = pd.MultiIndex.from_product([*outer, [f"run{i}" for i in range(1, 13)], range(3)])
    X = pd.DataFrame({"x": np.arange(len(index))}, index)
    with pytest.raises(ValueError, match="MultiIndex") as error:
        read(X)
    advice = str(error.value).rpartition("pass ")[2].rstrip(".")
    assert_array_equal(np.hstack(read(eval(advice, {"X": X})).data), [X["x"]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("columns", "listed", "message"),
    [
        ({"id": [7, 8], "x": [[1, 2], [3]]}, False, "Column 'id' of X has the single value '7'"),
        ({"x": [[1, 2], [3]], "id": ["a", "b"]}, False, "Column 'id' of X has the single value"),
        ({"x": [[1], [3]], "y": [[1], [3, 4]]}, False, r"case 1, column 'y' has shape \(2,\)"),
        ({"unit": ["a", "a"], "x": [1, 2]}, False, "Column 'unit' of X .*to_cases"),
        ({"x": ["1", "#DIV/0!"]}, True, "Column 'x' of case 0 .* row 1 has the text '#DIV/0!'"),
        ({"at": np.arange(2).astype("M8[ms]"), "x": [1, 2]}, True, "'at' .* times.*time_channel"),
        ({"x": [1.0, np.inf]}, True, "infinity at channel 'x', time point 1"),
    ],
)
def test_a_bad_column_is_named_in_every_library(library, columns, listed, message):
    with pytest.raises(ValueError, match=message):
        read([library(columns)] if listed else library(columns))


LONG = np.column_stack([np.arange(40) // 10, np.arange(40) % 10, np.sin(np.arange(40))])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (LONG, "Columns 0 and 1 of X look like the id and the time.*to_cases"),
        (pl.DataFrame(LONG, ["engine", "cycle", "x"]), "Columns 'engine' and 'cycle'"),
        (pd.DataFrame(LONG[::-1], columns=["run_id", "n", "x"]), "Column 'run_id'.*to_cases"),
        (np.ones((4000, 2)), r"pass \[X.T\]"),
        (np.ones((5, 128, 9)), r"128 channels.*transpose\(0, 2, 1\)"),
    ],
)
def test_a_likelier_layout_is_named(X, message):
    with pytest.warns(UserWarning, match=message):
        read(X)


@pytest.mark.parametrize("shape", [(3, 963, 144), (3, 144, 62), (3, 12, 7), (2000, 24), (300, 2)])
def test_wide_and_short_data_that_people_have_gets_no_warning(shape):
    assert len(read(np.random.default_rng(0).integers(3, size=shape))) == shape[0]


def test_a_batch_in_another_unit_gets_a_warning_and_an_outlier_does_not():
    X, estimator = np.random.default_rng(0).normal(size=(6, 2, 900)), Reader()
    read_series(estimator, X, reset=True)
    for plausible in (30 * X, 1e4 * X[:1], 0 * X, [1e4 * X[0], *X], [1e-6 * X[0]]):
        read_series(estimator, plausible, reset=False)
    for factor in (1e3, 1e-3):
        with pytest.warns(UserWarning, match="another scale"):
            read_series(estimator, factor * X, reset=False)


def test_random_input_gives_a_result_or_a_clear_error():
    script = Path(__file__).with_name("fuzz_series.py")
    assert subprocess.check_output([sys.executable, script, "0", "300"], text=True) == ""


def test_a_case_that_lists_its_newest_row_first_is_refused():
    case = pd.DataFrame({"temp": [1.0, 2.0, 4.0]}, pd.date_range("2024-01-01", periods=3))
    with pytest.raises(ValueError, match=r"rows of case 1 .* \.sort_index\(\)"):
        read_cases([case, case[::-1]])
    assert read_cases([case[::-1].sort_index()])[0].tolist() == [[1, 2, 4]]


def test_plain_frames_may_follow_a_nullable_one():
    plain = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    nullable = plain.astype("Int64").mask(plain == 1)
    cases = read_cases([nullable, plain, plain.astype("f4"), plain > 2], allow_nan=True)
    expected = [[[np.nan, 2], [3, 4]], [[1, 2], [3, 4]], [[1, 2], [3, 4]], [[0, 0], [1, 1]]]
    assert_array_equal(list(cases), expected)
