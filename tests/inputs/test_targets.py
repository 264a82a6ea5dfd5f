import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy.sparse import csr_array

from sktime_ext._inputs.series.collections import read_cases
from sktime_ext._inputs.series.targets import (
    accuracy,
    read_classes,
    read_point_labels,
)

LARGE = [2**60 + 1, 2**60, 2**60 + 1]  # equal as floats
BINS = pd.cut([1, 5, 9], [0, 4, 10])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (pd.Series(LARGE, dtype="Int64"), LARGE),
        (pd.Series(LARGE, dtype="int64[pyarrow]"), LARGE),
        (pd.Series(LARGE, dtype="category"), LARGE),
        (pd.Series(LARGE, dtype=object), LARGE),
        (pl.Series(LARGE), LARGE),
        (pa.chunked_array([LARGE]), LARGE),
        (torch.tensor(LARGE), LARGE),
        (pd.Series([True, False], dtype="boolean"), [True, False]),
        (pd.Series(["b", "a"], dtype="string"), ["b", "a"]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
        (BINS, list(BINS)),
        (pd.Series(BINS), list(BINS)),
    ],
)
def test_labels_keep_their_values_and_type(y, expected):
    labels = read_classes(y, "Model")
    assert labels.tolist() == expected
    assert type(labels.tolist()[0]) is type(expected[0])
    assert accuracy(y, labels) == 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pd.Series([1, None], dtype="Int64"), "label of case 1 is missing"),
        (pl.Series(["a", None]), "label of case 1 is missing"),
        (["a", np.nan], "label of case 1 is missing"),
        (pd.cut([1, 50], [0, 4, 10]), "label of case 1 is missing"),
        (["a", 1], "mixes labels of types int and str"),
        ([0.5, 1.2], "Unknown label type"),
        (pd.Series([["a"], ["a", "b"]]), "MultiLabelBinarizer"),
        ([[0, 1], [1, 0]], "should be a 1d array"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        read_classes(y, "Model")


@pytest.mark.parametrize(
    "hold", [list, csr_array, pl.DataFrame, lambda y: pd.DataFrame(y, dtype="Int64")]
)
def test_an_indicator_is_read_where_allowed(hold):
    y = np.array([[0, 1], [1, 1], [0, 0]])
    assert read_classes(hold(y), "Model", allow_indicator=True).tolist() == (y == 1).tolist()
    assert accuracy(hold(y), np.ones((3, 2), int), [1, 2, 1]) == 0.5
    with pytest.raises(ValueError, match="case 1 has 2 in column 0"):
        read_classes(hold(2 * y), "Model", allow_indicator=True)


def test_point_labels_lose_their_padding_and_must_fit_their_recording():
    cases = read_cases([[1, 2, np.nan], [1, 2, 3, 4]])
    for first in (["a", "b"], ["a", "b", None]):
        labels = read_point_labels([first, list("aabb")], cases)
        assert [row.tolist() for row in labels] == [list("ab"), list("aabb")]
    with pytest.raises(ValueError, match=r"Case 1 has 4 time points.*shape \(3,\)"):
        read_point_labels([[0, 1], [0, 1, 1]], cases)
    with pytest.raises(ValueError, match="2 recordings, but y has 4"):
        read_point_labels([0, 1, 1, 0], cases)
