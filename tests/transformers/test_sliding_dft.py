import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from sktime_ext import SlidingDFT


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def fft_at_every_sample(x, n_fft):
    return np.fft.fft(sliding_window_view(np.pad(x.astype(float), (n_fft - 1, 0)), n_fft)).T


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    sizes=st.lists(st.integers(0, 60), min_size=1, max_size=6).filter(sum),
    n_fft=st.integers(1, 50),
    n_channels=st.integers(1, 3),
    data=st.data(),
)
def test_any_chunking_equals_an_fft_at_every_sample(sizes, n_fft, n_channels, data):
    bins = data.draw(st.none() | st.lists(st.integers(0, n_fft - 1), min_size=1, max_size=20))
    X, stream, parts = noise(n_channels, sum(sizes)), SlidingDFT(n_fft, bins), []
    for chunk in np.split(X, np.cumsum(sizes)[:-1], axis=1):
        parts.append(stream.update(chunk))
        stream = pickle.loads(pickle.dumps(stream))
    expected = np.vstack([fft_at_every_sample(x, n_fft)[bins or slice(n_fft // 2 + 1)] for x in X])
    assert_allclose(np.hstack(parts), expected, atol=1e-11, strict=True)


def test_a_long_chunk_on_threads_equals_short_chunks():
    x = noise(200_000, dtype=np.float32)
    whole, chopped = SlidingDFT(64, n_threads=3), SlidingDFT(64)
    assert_array_equal(
        np.hstack([whole.update(chunk) for chunk in np.split(x, [7, 199_990])]),
        np.hstack([chopped.update(chunk) for chunk in np.split(x, 200)]),
    )


def test_as_accurate_after_1e8_float32_samples_as_after_1e3():
    x, stream = noise(1_000_003, dtype=np.float32) + 100, SlidingDFT(1000, bins=[1, 333])

    def error(chunk):
        last = stream.update(chunk)[:, -1]
        assert last.dtype == np.complex64
        return abs(last / np.fft.fft(chunk[-1000:].astype(float))[stream.bins] - 1).max()

    assert error(x[:1000]) < 1e-7
    size = len(pickle.dumps(stream))
    assert max(error(x) for _ in range(100)) < 1e-7
    assert len(pickle.dumps(stream)) < size + 8


def test_a_huge_sample_leaves_no_trace_two_windows_later():
    x = noise(200)
    x[5] = 1e30
    assert_allclose(SlidingDFT(32).update(x)[:, 69:], fft_at_every_sample(x, 32)[:17, 69:])


@pytest.mark.parametrize("chunk", [[1, np.inf], np.ones((2, 5)), [1j], [1e308]])
def test_a_bad_chunk_leaves_the_state_as_it_was(chunk):
    stream = SlidingDFT(16)
    stream.update(noise(21))
    saved = pickle.dumps(stream)
    with pytest.raises(ValueError, match=r"chunk|too large"):
        stream.update(chunk)
    assert pickle.dumps(stream) == saved


@pytest.mark.parametrize("bins", [[], [16], [-1], [1.5], 3])
def test_bad_bins_are_refused(bins):
    with pytest.raises(ValueError, match="bins must be a list of integers from 0 to"):
        SlidingDFT(16, bins)


def test_size_limits():
    with pytest.raises(ValueError, match="n_fft"):
        SlidingDFT(2**21)
    with pytest.raises(ValueError, match="GiB"):
        SlidingDFT(2**16).update(np.zeros(10**6))
