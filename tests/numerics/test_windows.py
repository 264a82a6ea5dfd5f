import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import legendre
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext._numerics.hippo.windows import DEVIATION, READ, STEP, advance, empty_memory

X = np.random.default_rng(0).normal(size=(2, 900)).cumsum(axis=1).astype(np.float32)
SIZES = np.array([1, 4, 32, 512])


def windows(x, order=4):
    return advance(empty_memory(len(x), order, 512), x, SIZES, np.arange(x.shape[1]))


@pytest.mark.parametrize("order", [1, 3, 16])
@pytest.mark.parametrize("end", [0, 10, 256, 899])
def test_the_statistics_are_those_of_each_window(order, end):
    padded = np.r_[np.full(512, X[1, 0]), X[1, : end + 1]].astype(float)
    for size, found in zip(SIZES, windows(X, order)[1, :, :, end], strict=True):
        x, integrals = padded[-size:], legendre.legint(np.eye(order))
        weights = np.diff(legendre.legval(np.linspace(-1, 1, size + 1), integrals)) / 2
        assert_allclose(found[:order], np.sqrt(2 * np.arange(order) + 1) * (weights @ x), atol=1e-4)
        steps = abs(np.diff(padded[-size - 1 :]))
        assert_allclose(found[[DEVIATION, STEP, READ]], [x.std(), steps.mean(), 1], atol=1e-4)


def test_a_gap_holds_the_last_reading_and_leaves_the_mean_step():
    x = np.float32([[0, 2, np.nan, np.nan, 4, 6]])
    assert_allclose(windows(x)[0, 1, [0, STEP, READ], 5], [3.5, 2, 0.5])


def test_a_huge_reading_leaves_no_trace_once_it_is_out_of_the_window():
    spiked = X.copy()
    spiked[:, 100] = 1e15
    assert_array_equal(windows(spiked)[..., 613:], windows(X)[..., 613:])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 900), max_size=8))
def test_any_chunks_give_the_same_digits(cuts):
    x, memory = np.where(X % 1 < 0.2, np.float32("nan"), X), empty_memory(2, 4, 512)
    chunks = np.split(x, sorted(cuts), axis=1)
    parts = [advance(memory, chunk.copy(), SIZES, np.arange(chunk.shape[1])) for chunk in chunks]
    assert_array_equal(np.concatenate(parts, axis=3), windows(x))
