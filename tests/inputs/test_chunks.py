import numpy as np
import pandas as pd
import pytest

from sktime_ext._inputs.series.chunks import finite_samples, read_chunk


@pytest.mark.parametrize(
    ("chunk", "n_channels", "expected", "dtype"),
    [
        (3, 1, [[3]], np.float64),
        (np.float32([1, 2]), 1, [[1, 2]], np.float32),
        (np.int16([[1, 2], [3, 4]]).T, None, [[1, 3], [2, 4]], np.float64),
        (pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}), 2, [[1, 2, 3], [4, 5, 6]], np.float64),
        ([], 2, [[], []], np.float64),
    ],
)
def test_chunks_become_channels_by_time(chunk, n_channels, expected, dtype):
    values = finite_samples(read_chunk(chunk, n_channels).values)
    assert values.tolist() == expected
    assert values.dtype == dtype
    assert values.flags.c_contiguous


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (np.ones((5, 2)), r"shape \(5, 2\).*chunk\.T"),
        (np.ones(2), r"chunk\[:, None\]"),
        (np.ones((2, 2, 2)), r"expected \(2, n_timepoints\)"),
        ([[1, 2], [3, np.nan]], "NaN at channel 1, time point 1"),
        ([["a"], ["b"]], "must hold numbers"),
    ],
)
def test_bad_chunks_are_refused(chunk, message):
    with pytest.raises(ValueError, match=message):
        finite_samples(read_chunk(chunk, 2).values)


def test_nan_can_be_allowed_but_not_infinity():
    assert np.isnan(finite_samples(np.array([[np.nan]]), allow_nan=True)).all()
    with pytest.raises(ValueError, match="infinity at channel 0, time point 1"):
        finite_samples(np.array([[np.nan, -np.inf]]), allow_nan=True)
