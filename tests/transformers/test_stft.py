import tracemalloc

import librosa
import numpy as np
import pandas as pd
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktime_ext import STFTFeaturizer

ROUNDING = {np.float32: 2e-6, np.float64: 1e-13}
both_types = pytest.mark.parametrize("dtype", list(ROUNDING))


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def frames_of(X, **parameters):
    return STFTFeaturizer(output="sequence", **parameters).fit_transform(X)


def assert_close(actual, expected, share):
    assert_allclose(actual, expected, rtol=0, atol=share * abs(expected).max())
    assert actual.shape == expected.shape


def textbook_stft(x, n_fft, hop, center=True):
    x = np.pad(x.astype(float), n_fft // 2 * center)
    x = np.pad(x, (0, max(0, n_fft - len(x))))
    window = scipy.signal.get_window("hann", n_fft)
    return np.fft.rfft(sliding_window_view(x, n_fft)[::hop] * window).T


def tones(n_cases=40):
    rng = np.random.default_rng(0)
    y = np.arange(n_cases) % 2
    phases = 2 * np.pi * np.outer(10 + y, np.arange(200) / 100) + rng.uniform(0, 7, (n_cases, 1))
    return np.sin(phases) + 0.5 * rng.standard_normal(phases.shape), y


@both_types
@pytest.mark.parametrize(
    "parameters",
    [
        {"n_fft": 512},
        {"n_fft": 400, "hop_length": 160, "center": False},
        {"n_fft": 255, "win_length": 100, "window": ("kaiser", 8)},
        {"n_fft": 64, "win_length": 33, "window": np.arange(33.0), "hop_length": 100},
    ],
)
def test_spectra_equal_librosa(parameters, dtype):
    X = noise(3, 2, 2000, dtype=dtype)
    spectra = librosa.stft(X, **parameters)
    spectra = spectra.reshape(3, -1, spectra.shape[-1])
    for scale, expected in [
        ("complex", spectra),
        ("magnitude", abs(spectra)),
        ("power", abs(spectra) ** 2),
    ]:
        actual = frames_of(X, scale=scale, **parameters)
        assert actual.dtype == expected.dtype
        assert_close(actual, expected, ROUNDING[dtype])


@both_types
@pytest.mark.parametrize("edges", [{}, {"fmin": 100, "fmax": 3000}, {"fmin": 1200}])
def test_mel_bands_and_mfccs_equal_librosa(edges, dtype):
    X = noise(2, 3000, dtype=dtype)
    magnitude = np.array([abs(textbook_stft(x, 256, 64)) for x in X])
    bank = librosa.filters.mel(sr=8000, n_fft=256, n_mels=40, dtype=float, **edges)
    decibels = 10 * np.log10(bank @ magnitude**2)
    for parameters, expected in [
        ({"scale": "magnitude"}, bank @ magnitude),
        ({"scale": "power"}, bank @ magnitude**2),
        ({}, decibels),
        ({"n_mfcc": 13}, scipy.fft.dct(decibels, axis=1, norm="ortho")[:, :13]),
    ]:
        actual = frames_of(X, n_fft=256, n_mels=40, sample_rate=8000, **edges, **parameters)
        assert actual.dtype == dtype
        assert_close(actual, expected, 10 * ROUNDING[dtype])


@both_types
@pytest.mark.parametrize("n_fft", [*range(1, 37), 98, 210, 509, 1009, 1042, 4096, 2**15])
def test_every_kind_of_fft_size(n_fft, dtype):
    x, hop = noise(3 * n_fft + 20, dtype=dtype), max(1, n_fft // 4)
    actual = frames_of([x], n_fft=n_fft, scale="complex")[0]
    assert_close(actual, textbook_stft(x, n_fft, hop), ROUNDING[dtype])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    lengths=st.lists(st.integers(1, 300), min_size=1, max_size=5),
    n_fft=st.integers(2, 70),
    hop=st.integers(1, 90),
    center=st.booleans(),
)
def test_ragged_and_short_cases_follow_the_definition(lengths, n_fft, hop, center):
    X = [noise(2, n) + i for i, n in enumerate(lengths)]
    Z = frames_of(X, n_fft=n_fft, hop_length=hop, center=center, scale="complex")
    for case, spectra in zip(X, Z, strict=True):
        expected = np.vstack([textbook_stft(x, n_fft, hop, center) for x in case])
        assert_allclose(spectra, expected, atol=1e-12, strict=True)


@both_types
def test_decibels_are_exact_over_the_whole_range(dtype):
    x = np.geomspace(1e-5, 1e15, 4001).astype(dtype)
    stft = STFTFeaturizer(1, output="sequence").fit([np.array([-1, 1], dtype)])
    assert stft.floor_ == pytest.approx(1e-12)
    assert_close(stft.transform([x])[0][0], 20 * np.log10(x.astype(float)), ROUNDING[dtype] / 10)
    assert_allclose(stft.transform([0 * x])[0], -120, rtol=1e-6)


@pytest.mark.parametrize("n_segments", [1, 3])
@pytest.mark.parametrize(("n", "hop"), [(472, 16), (300_000, 16), (1_200_000, 1000)])
def test_pooling_equals_numpy_whether_or_not_a_case_fits_a_block(n, hop, n_segments):
    X = noise(2, 2, n) * np.linspace(1, 5, n)
    parameters = {"n_fft": 64, "hop_length": hop, "scale": "magnitude"}
    frames = np.array([[abs(textbook_stft(x, 64, hop)) for x in case] for case in X])
    assert_close(frames_of(X, **parameters), frames.reshape(2, 66, -1), 1e-13)
    parts = np.split(frames, np.arange(1, n_segments) * frames.shape[-1] // n_segments, axis=-1)
    names = "max", "std", "mean", "min"
    expected = np.stack([getattr(p, name)(axis=-1) for p in parts for name in names], axis=2)
    table = STFTFeaturizer(pooling=names, n_segments=n_segments, **parameters).fit_transform(X)
    assert_close(table, expected.reshape(2, -1), 1e-12)


def test_segments_share_the_frame_of_a_one_sample_case():
    stft = STFTFeaturizer(8, scale="power", n_segments=3).fit([np.ones(50)])
    assert_allclose(stft.transform([[2.0]]).reshape(3, 2, 5), [[[4] * 5, [0] * 5]] * 3)


@both_types
@pytest.mark.parametrize("output", ["features", "sequence"])
def test_a_case_depends_on_neither_its_batch_nor_the_threads(output, dtype):
    sizes = [(3, 1e-4), (150_000, 1e4), (700, 1), *[(9000, 1)] * 20]
    X = [noise(3, n, dtype=dtype) * gain for n, gain in sizes]
    stft = STFTFeaturizer(64, output=output, n_threads=3).fit(X)
    together = stft.transform(X)
    for case, result in zip(X, together, strict=True):
        assert_array_equal(stft.set_params(n_threads=1).transform([case])[0], result)


def test_a_loud_training_case_does_not_floor_a_quiet_one():
    quiet = 1e-6 * noise(500)
    beside = STFTFeaturizer(64).fit_transform([quiet, 1e3 * noise(500), np.zeros(500)])
    assert_allclose(beside[0], STFTFeaturizer(64).fit_transform([quiet])[0])


@pytest.mark.parametrize("gain", [1e-25, 1e-6, 1e25])
@pytest.mark.parametrize("mel", [{}, {"n_mels": 10, "sample_rate": 8000}])
def test_a_change_of_unit_only_shifts_the_decibels(gain, mel):
    X = noise(2, 600, dtype=np.float32)
    X[:, 200:400] = 0
    assert_allclose(
        frames_of(X * gain, **mel) - 20 * np.log10(gain), frames_of(X, **mel), atol=2e-3
    )
    magnitude = frames_of(X, scale="magnitude", **mel)
    assert_close(frames_of(X * gain, scale="magnitude", **mel) / gain, magnitude, 1e-6)


def test_an_offset_does_not_raise_the_floor():
    X = 1e-3 * noise(1, 2000)
    parameters = {"n_fft": 64, "center": False}
    assert_allclose(
        frames_of(X + 1e5, **parameters)[:, 2:], frames_of(X, **parameters)[:, 2:], atol=1e-3
    )


@pytest.mark.parametrize("value", [0, 7])
def test_constant_training_data_gives_finite_features(value):
    assert np.isfinite(STFTFeaturizer().fit_transform(np.full((2, 100), value))).all()


def test_any_memory_layout_equals_a_float_copy(tmp_path):
    X = (noise(3, 2, 500) * 8000).astype(np.int16)
    np.save(tmp_path / "X.npy", X)
    expected = STFTFeaturizer().fit_transform(X.astype(float))
    for same in [
        X,
        X.astype(">i2"),
        np.asfortranarray(X),
        X.repeat(2, axis=2)[:, :, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
    ]:
        assert_array_equal(STFTFeaturizer().fit_transform(same), expected)


def test_nan_padding_equals_the_unpadded_list():
    X = noise(2, 1, 300)
    X[0, :, 100:] = np.nan
    cases = [X[0, :, :100], X[1]]
    assert_array_equal(STFTFeaturizer().fit_transform(X), STFTFeaturizer().fit_transform(cases))
    padded, listed = frames_of(X, n_fft=16), frames_of(cases, n_fft=16)
    assert_array_equal(padded[0, :, :26], listed[0])
    assert np.isnan(padded[0, :, 26:]).all()


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize(("n", "where"), [(100, 50), (100, 98), (2_000_100, 2_000_098)])
def test_a_bad_sample_is_named_even_outside_every_frame(value, word, n, where):
    X = np.ones((2, 1, n), np.float32)
    stft = STFTFeaturizer(8, hop_length=1000, center=False).fit(X)
    X[1, 0, where] = value
    for method in stft.transform, stft.fit:
        with pytest.raises(ValueError, match=f"Case 1 contains {word} .* point {where}"):
            method(X)


@pytest.mark.parametrize("scale", ["log", "power", "magnitude", "complex"])
def test_overflow_is_an_error(scale):
    stft = STFTFeaturizer(64, scale=scale, output="sequence").fit(noise(1, 100))
    with pytest.raises(ValueError, match=r"overflows float32.*pass float64"):
        stft.transform(np.full((1, 100), 1e38, np.float32))


@pytest.mark.parametrize(
    ("parameters", "n", "n_fft"),
    [
        ({}, 1, 8),
        ({}, 30, 16),
        ({}, 1000, 256),
        ({}, 10**6, 2048),
        ({"win_length": 400}, 100, 512),
        ({"window": np.ones(20)}, 1000, 32),
        ({"n_mels": 40, "sample_rate": 16_000}, 30, 128),
    ],
)
def test_auto_n_fft_is_fixed_at_fit(parameters, n, n_fft):
    stft = STFTFeaturizer(**parameters).fit([np.ones(n)])
    assert stft.n_fft_ == n_fft
    assert stft.transform([np.ones(77)]).shape == (1, 2 * parameters.get("n_mels", n_fft // 2 + 1))


def test_mfccs_take_as_many_bands_as_the_fft_fills():
    X = noise(1, 100)
    assert STFTFeaturizer(2048, sample_rate=22_050, n_mfcc=13).fit(X).n_mels_ == 128
    n_mels = STFTFeaturizer(64, sample_rate=8000, n_mfcc=13).fit(X).n_mels_
    assert librosa.filters.mel(sr=8000, n_fft=64, n_mels=n_mels).any(axis=1).all()
    assert not librosa.filters.mel(sr=8000, n_fft=64, n_mels=n_mels + 1).any(axis=1).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_fft": 32, "n_mels": 40, "sample_rate": 8000}, "n_mels=40.*n_fft=32"),
        ({"n_mels": 4}, "need sample_rate"),
        ({"n_mfcc": 9, "n_mels": 8, "sample_rate": 100}, "n_mfcc=9 exceeds the 8"),
        ({"n_mfcc": 4, "sample_rate": 100, "scale": "power"}, 'needs scale="log"'),
        ({"n_mels": 4, "sample_rate": 100, "fmax": 60}, "fmax=60"),
        ({"n_mels": 4, "sample_rate": 9, "scale": "complex", "output": "sequence"}, "no phase"),
        ({"fmin": 5}, "need n_mels"),
        ({"sample_rate": np.nan}, "sample_rate must be positive"),
        ({"scale": "complex"}, 'needs output="sequence"'),
        ({"scale": "db"}, "scale must be one of"),
        ({"n_fft": 2**21}, "n_fft"),
        ({"n_fft": 16, "win_length": 32}, "exceeds n_fft=16"),
        ({"window": "han-n"}, "not a scipy window"),
        ({"window": [0, 0]}, "not all zero"),
        ({"window": [1, 1], "win_length": 3}, "win_length=3"),
        ({"pooling": ()}, "one statistic or more"),
        ({"pooling": "mode"}, "pooling must be one of"),
    ],
)
def test_bad_parameters_are_refused_at_fit(parameters, message):
    with pytest.raises(ValueError, match=message):
        STFTFeaturizer(**parameters).fit(noise(2, 100))


@pytest.mark.parametrize("parameters", [{"output": "sequence"}, {"n_segments": 10**6}])
def test_a_huge_output_is_refused(parameters):
    stft = STFTFeaturizer(2**16, hop_length=1, **parameters).fit([np.ones(9)])
    with pytest.raises(ValueError, match="GiB"):
        stft.transform([np.broadcast_to(1.0, 10**7)])


def test_pooling_a_long_recording_takes_little_memory():
    X = np.broadcast_to(np.int16(1), (1, 1, 20_000_000))
    STFTFeaturizer().fit_transform(X[:, :, :100])
    tracemalloc.start()
    STFTFeaturizer(n_threads=2).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_feature_names_label_their_columns():
    X = np.zeros((1, 2, 160))
    X[0, 1, 80:] = np.cos(2 * np.pi * 3 * np.arange(80) / 16)
    stft = STFTFeaturizer(16, scale="power", pooling=["min", "mean"], n_segments=2)
    table = stft.set_output(transform="pandas").fit_transform(X)
    assert isinstance(table, pd.DataFrame)
    assert table.iloc[0].idxmax() == "ch1_seg1_mean_bin3"
    with pytest.raises(ValueError, match=r'set_output\(transform="default"\)'):
        stft.set_params(output="sequence").fit_transform(X)
    assert stft.get_feature_names_out()[-1] == "ch1_bin8"


@pytest.mark.parametrize("gain", [1, 1e-6])
def test_defaults_tell_10_from_11_hz(gain):
    X, y = tones()
    model = make_pipeline(STFTFeaturizer(), StandardScaler(), RidgeClassifier())
    assert cross_val_score(model, gain * X, y).mean() > 0.95


def test_every_n_fft_of_a_grid_scores_when_it_sets_the_next_steps_channels():
    X, y = tones()
    first = STFTFeaturizer(output="sequence")
    model = make_pipeline(first, STFTFeaturizer(8), StandardScaler(), RidgeClassifier())
    search = GridSearchCV(model, {"stftfeaturizer-1__n_fft": [32, 50, 64]}, error_score="raise")
    assert (search.fit(list(X), y).cv_results_["mean_test_score"] > 0.7).all()


@both_types
@pytest.mark.parametrize(
    "parameters",
    [{}, {"n_fft": 51, "win_length": 40}, {"n_fft": 50, "window": "hamming", "hop_length": 25}],
)
@pytest.mark.parametrize("shape", [(3, 2, 1001), (3, 1001), (1, 1, 200_001)])
def test_inverse_restores_the_series(shape, parameters, dtype):
    X = noise(*shape, dtype=dtype)
    stft = STFTFeaturizer(scale="complex", output="sequence", **parameters)
    back = stft.inverse_transform(stft.fit_transform(X))
    assert back.dtype == dtype
    assert_close(back, X, ROUNDING[dtype])


def test_inverse_of_unequal_lengths_listed_or_padded():
    X = noise(2, 2, 90)
    X[0, :, 37:] = np.nan
    stft = STFTFeaturizer(16, scale="complex", output="sequence").fit(X)
    assert_allclose(stft.inverse_transform(stft.transform(X), [37, 90]), X, atol=1e-13)
    back = stft.inverse_transform(stft.transform([X[0, :, :37], X[1]]))
    assert_allclose(back[0], X[0, :, :36], atol=1e-13)
    assert_allclose(back[1], X[1, :, :88], atol=1e-13)


def test_inverse_of_edited_spectra_equals_scipy():
    stft = STFTFeaturizer(64, scale="complex", output="sequence")
    Z = stft.fit_transform(noise(2, 640))
    Z[:, 10:] = 0
    expected = scipy.signal.istft(Z / stft.window_.sum(), nperseg=64, noverlap=48)[1]
    assert_close(stft.inverse_transform(Z), expected, 1e-13)


def test_a_fill_value_in_one_case_changes_no_other_case():
    X = noise(9, 200).astype(np.float64)
    wild = np.vstack([X, X[:1]])
    wild[-1, 7] = 9.97e36  # netCDF's mark for a missing value
    assert_allclose(STFTFeaturizer().fit(wild).transform(X), STFTFeaturizer().fit_transform(X))


def test_inverse_refuses_what_it_cannot_invert():
    stft = STFTFeaturizer(16, scale="complex", output="sequence")
    Z = stft.fit_transform(noise(2, 100))
    for arguments, message in [
        ((abs(Z),), "expected complex"),
        ((Z[0],), r"single case as \[case\]"),
        ((Z, 0), "n_timepoints must be"),
        ((Z, 10**12), "GiB"),
        ((Z + np.array([0, np.nan])[:, None, None],), "Case 1 of Z contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            stft.inverse_transform(*arguments)
    with pytest.raises(ValueError, match="drops the phase"):
        stft.set_params(scale="log").fit(noise(2, 100)).inverse_transform(Z)
