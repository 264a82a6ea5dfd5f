import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktime_ext import STFTFeaturizer

X = np.random.default_rng(0).standard_normal((2, 600))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    sizes=st.lists(st.integers(0, 60), min_size=1, max_size=10).filter(sum),
    n_fft=st.integers(1, 40),
    hop=st.integers(1, 50),
    center=st.booleans(),
    scale=st.sampled_from(["log", "complex"]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_any_chunking_equals_the_batch_result(sizes, n_fft, hop, center, scale, dtype):
    x = X[:, : sum(sizes)].astype(dtype)
    stft = STFTFeaturizer(n_fft, hop, center=center, scale=scale, output="sequence").fit([x])
    stream, parts = stft.stream(), []
    for chunk in np.split(x, np.cumsum(sizes)[:-1], axis=1):
        parts.append(stream.update(chunk))
        stream = pickle.loads(pickle.dumps(stream))
    assert_array_equal(np.hstack([*parts, stream.flush()]), stft.transform([x])[0], strict=True)


def test_a_frame_comes_with_its_last_sample():
    stream = STFTFeaturizer(16, hop_length=4).fit(X).stream()
    counts = [stream.update(sample).shape[1] for sample in X[0, :20]]
    assert np.flatnonzero(counts).tolist() == [7, 11, 15, 19]


def test_flush_starts_a_new_series_and_refitting_does_not_reach_the_stream():
    stft = STFTFeaturizer(64, sample_rate=8000, n_mfcc=5, output="sequence")
    expected, stream = stft.fit_transform(X), stft.stream()
    stft.set_params(n_fft=128).fit(X)
    for x, frames in zip(X, expected, strict=True):
        assert_array_equal(np.hstack([stream.update(x), stream.flush()]), frames)
    assert stream.flush().shape == (5, 0)


def test_the_state_neither_grows_nor_keeps_the_callers_buffer():
    stream, buffer = STFTFeaturizer(32, center=False).fit(X).stream(), X[0].copy()
    stream.update(buffer)
    saved = pickle.dumps(stream)
    buffer[:] = 0
    assert pickle.dumps(stream) == saved
    for _ in range(50):
        stream.update(buffer)
    assert len(pickle.dumps(stream)) < len(saved) + 8 * 32


@pytest.mark.parametrize("chunk", [[1, np.nan], np.ones((2, 5)), "text", np.full(99, 1e200)])
def test_a_bad_chunk_leaves_the_state_as_it_was(chunk):
    stream = STFTFeaturizer(16).fit(X).stream()
    stream.update(X[0, :21])
    saved = pickle.dumps(stream)
    with pytest.raises(ValueError, match=r"chunk|too large"):
        stream.update(chunk)
    assert pickle.dumps(stream) == saved
