"""The series contract, which scikit-learn's checks do not reach: 3D, ragged and messy input."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from sktime_ext import (
    ConformerClassifier,
    ConformerRegressor,
    ConformerSegmenter,
    HiPPOAnomalyDetector,
    HiPPOClassifier,
    HiPPOFeaturizer,
    HiPPOFilterBank,
    HiPPOPointRegressor,
    HiPPORegressor,
    HiPPOSegmenter,
    SlidingDFT,
    STFTFeaturizer,
    ZCAWhitener,
)
from sktime_ext._inputs.series.collections import read_cases


class Halves:
    """Takes a label per case like the others, and gives it to the case's second half."""

    def fit(self, X, y):
        with suppress(ValueError):  # bad input is for the estimator to refuse
            lengths = read_cases(X, allow_nan=True).lengths
            y = [(np.arange(n) >= n // 2) * label for n, label in zip(lengths, y, strict=True)]
        return super().fit(X, y)

    def predict(self, X):
        if hasattr(self, "predict_proba"):
            return self.predict_proba(X)
        return [row[None] for row in super().predict(X)]


class HalvesSegmenter(Halves, ConformerSegmenter):
    pass


class HalvesQuickSegmenter(Halves, HiPPOSegmenter):
    pass


class HalvesPointRegressor(Halves, HiPPOPointRegressor):
    pass


class PointScores(HiPPOAnomalyDetector):
    def predict(self, X):
        return [row[None] for row in self.score_points(X)]


SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 2, "random_state": 0}
ESTIMATORS = {
    "stft": STFTFeaturizer(n_fft=16),
    "stft-sequence": STFTFeaturizer(n_fft=16, output="sequence"),
    "hippo": HiPPOFeaturizer(order=6),
    "hippo-sequence": HiPPOFeaturizer(order=6, measure="legt", output="sequence"),
    "filter-bank": HiPPOFilterBank(300, random_state=0),
    "quick-classifier": HiPPOClassifier(n_features=300, random_state=0),
    "quick-regressor": HiPPORegressor(n_features=300, random_state=0),
    "anomalies": PointScores(window=1),
    "zca": ZCAWhitener(),
    "classifier": ConformerClassifier(**SMALL, subsampling=4, device="cpu"),
    "regressor": ConformerRegressor(**SMALL, subsampling=4, device="cpu"),
    "segmenter": HalvesSegmenter(**SMALL, subsampling=4, device="cpu", blend=0),
    "quick-segmenter": HalvesQuickSegmenter(random_state=0),
    "point-regressor": HalvesPointRegressor(random_state=0),
}
X = np.random.default_rng(0).integers(-30_000, 30_000, (8, 3, 50)).astype(float)
X.flags.writeable = False
Y = np.arange(8) % 2
RAGGED = [case[:, :n] for case, n in zip(X, [50, 7, 33, 18, 49, 25, 2, 40], strict=True)]


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return clone(ESTIMATORS[request.param])


def apply(fitted, cases):
    method = "predict_proba" if is_classifier(fitted) else "predict"
    return getattr(fitted, "transform" if hasattr(fitted, "transform") else method)(cases)


def results(estimator, cases):
    return apply(clone(estimator).fit(cases, Y), cases)


def assert_same_cases(actual, expected, tolerance=1e-4):
    """Compare case by case, each on its own scale, whatever NaN pads it."""
    for got, wanted in zip(actual, expected, strict=True):
        got, wanted = (
            np.atleast_1d(case)[np.isfinite(np.atleast_1d(case))] for case in (got, wanted)
        )
        assert wanted.size
        assert_allclose(got, wanted, rtol=0, atol=tolerance * max(abs(wanted).max(), 1e-300))


def memory_mapped(cases, folder):
    np.save(folder / "cases.npy", cases)
    return np.load(folder / "cases.npy", mmap_mode="r")


def object_array(cases):
    return pd.Series(list(cases)).to_numpy()


def nested_frame(cases):
    return pd.DataFrame({f"c{i}": [pd.Series(case[i]) for case in cases] for i in range(3)})


def nan_padded(cases):
    widths = [((0, 0), (0, 55 - case.shape[1])) for case in cases]
    return np.stack(
        [np.pad(c, w, constant_values=np.nan) for c, w in zip(cases, widths, strict=True)]
    )


@pytest.mark.parametrize(
    "hold",
    [
        pytest.param(lambda x, _: x.astype(np.int16), id="int16"),
        pytest.param(lambda x, _: x.astype(">f8"), id="big-endian"),
        pytest.param(lambda x, _: np.asfortranarray(x), id="fortran"),
        pytest.param(lambda x, _: np.repeat(x[..., ::-1], 2, 2)[..., ::-2], id="strided"),
        pytest.param(memory_mapped, id="memory-mapped"),
        pytest.param(lambda x, _: torch.tensor(x, requires_grad=True), id="tensor"),
        pytest.param(lambda x, _: list(torch.tensor(x)), id="tensors"),
        pytest.param(lambda x, _: x.tolist(), id="lists"),
    ],
)
def test_any_array_gives_what_a_float_copy_does(estimator, hold, tmp_path):
    assert_same_cases(results(estimator, hold(X, tmp_path)), results(estimator, X))


@pytest.mark.parametrize(
    "hold",
    [
        object_array,
        nested_frame,
        nan_padded,
        pytest.param(lambda cases: np.ma.masked_invalid(nan_padded(cases)), id="masked"),
        pytest.param(lambda cases: [pd.DataFrame(case.T) for case in cases], id="frames"),
        pytest.param(
            lambda cases: pl.DataFrame({f"c{i}": [c[i].tolist() for c in cases] for i in range(3)}),
            id="polars-lists",
        ),
    ],
)
def test_any_ragged_container_gives_what_a_list_does(estimator, hold):
    actual = results(estimator, hold(RAGGED))
    if isinstance(actual, pd.DataFrame | pl.DataFrame):  # the whitener keeps its container
        actual = [np.array(list(row)) for row in actual.to_numpy()]
    assert_same_cases(actual, results(estimator, RAGGED))


def test_a_case_does_not_depend_on_its_batch(estimator):
    estimator.fit(X, Y)
    cases = [X[0, :, :9] * 1e-6, np.tile(X[1], 9) * 30, X[2, :, :1], X[3]]
    alone = [apply(estimator, [case])[0] for case in cases]
    assert_same_cases(apply(estimator, cases), alone)
    assert len({np.shape(result)[:1] for result in alone}) == 1
    assert all(np.isfinite(result).all() for result in alone)


def test_input_is_not_modified(estimator):
    cases = nan_padded(RAGGED)
    results(estimator, cases)
    assert_array_equal(cases, nan_padded(RAGGED))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [n for n, e in ESTIMATORS.items() if hasattr(e, "transform")])
def test_float_type_is_kept(name, dtype):
    for cases in (X.astype(dtype), [case.astype(dtype) for case in RAGGED]):
        assert results(ESTIMATORS[name], cases)[0].dtype == dtype


def test_swapped_axes_are_named(estimator):
    with pytest.raises(ValueError, match=r"\(n_channels, n_timepoints\).*case\.T"):
        estimator.fit([case.T for case in RAGGED], Y)
    with pytest.raises(ValueError, match=r"n_channels, n_timepoints.*transpose\(0, 2, 1\)"):
        apply(estimator.fit(X, Y), X.transpose(0, 2, 1))


@pytest.mark.parametrize("container", [np.array, list])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_value_names_its_case(estimator, value, container):
    bad = X.copy()
    bad[5, 1, 20] = value
    if np.isnan(value) and get_tags(estimator).input_tags.allow_nan:  # a missing sample
        assert np.isfinite(results(estimator, container(bad))).all()
        return
    with pytest.raises(ValueError, match=r"Case 5 contains (NaN|infinity)"):
        apply(estimator.fit(X, Y), container(bad))
    with pytest.raises(ValueError, match=r"Case 5 contains (NaN|infinity)"):
        results(estimator, container(bad))


@pytest.mark.parametrize("empty", [np.empty((3, 0)), np.full((3, 4), np.nan)])
def test_an_empty_case_is_named_and_leaves_no_model(estimator, empty):
    estimator.fit(X, Y)
    with pytest.raises(ValueError, match="Case 7 is empty"):
        estimator.fit([*RAGGED[:7], empty], Y)
    with pytest.raises(NotFittedError):
        apply(estimator, X)


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["stft-sequence", "hippo-sequence", "zca"])
def test_sequences_cannot_be_frames(name, container):
    with pytest.raises(ValueError, match=r'set_output\(transform="default"\)'):
        clone(ESTIMATORS[name]).set_output(transform=container).fit_transform(X)


@pytest.mark.parametrize("name", ["stft-sequence", "hippo-sequence", "zca"])
def test_sequences_feed_the_conformer_in_cross_validation(name):
    pipeline = make_pipeline(ESTIMATORS[name], ESTIMATORS["classifier"])
    scores = cross_val_score(pipeline, RAGGED, Y, cv=2, scoring="neg_log_loss", error_score="raise")
    assert np.isfinite(scores).all()


NAMES = ["temp", "rpm", "load"]
FRAMES = [pd.DataFrame(case.T, columns=NAMES) for case in RAGGED]


def cells_of(frames):
    return {name: [frame[name].to_numpy() for frame in frames] for name in frames[0]}


TABLES = {
    "pandas": list,
    "nullable": lambda frames: [frame.convert_dtypes() for frame in frames],
    "arrow-backed": lambda frames: [frame.astype("double[pyarrow]") for frame in frames],
    "objects": lambda frames: [frame.astype(object) for frame in frames],
    "polars": lambda frames: list(map(pl.from_pandas, frames)),
    "pyarrow": lambda frames: list(map(pa.Table.from_pandas, frames)),
    "record batches": lambda frames: list(map(pa.RecordBatch.from_pandas, frames)),
    "nested pandas": lambda frames: pd.DataFrame(cells_of(frames)),
    "nested polars": lambda frames: pl.from_arrow(pa.table(cells_of(frames))),
    "nested pyarrow": lambda frames: pa.table(cells_of(frames)),
    "nested arrow-backed": lambda f: pa.table(cells_of(f)).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def fitted(request):
    return clone(ESTIMATORS[request.param]).fit(FRAMES, Y)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(container=st.sampled_from(list(TABLES)), order=st.permutations(NAMES))
def test_any_table_in_any_column_order_gives_the_same_result(fitted, container, order):
    given = TABLES[container]([frame[order] for frame in FRAMES])
    assert_same_cases(apply(fitted, given), apply(fitted, RAGGED), tolerance=1e-6)


@pytest.mark.parametrize("container", TABLES)
def test_gaps_are_the_same_in_every_table(container):
    frames = [frame.mask(frame > 20_000) for frame in FRAMES[:6]]
    hippo, given = HiPPOFeaturizer(4), TABLES[container](frames)
    expected = hippo.fit_transform([frame.to_numpy().T for frame in frames])
    assert_array_equal(hippo.fit_transform(given), expected)
    assert hippo.channel_names_in_.tolist() == NAMES


def test_the_cases_of_one_fit_are_matched_by_name(estimator):
    mixed = [frame[NAMES[::-1]] if i % 2 else frame for i, frame in enumerate(FRAMES)]
    assert_same_cases(results(estimator, mixed), results(estimator, RAGGED))


@pytest.mark.parametrize("container", ["pandas", "pyarrow", "nested polars"])
def test_another_channel_name_is_an_error(fitted, container):
    renamed = [frame.rename(columns={"rpm": "RPM"}) for frame in FRAMES]
    with pytest.raises(
        ValueError, match=r"lacks the channel\(s\) 'rpm'.*unknown channel\(s\) 'RPM'"
    ):
        apply(fitted, TABLES[container](renamed))


def test_feature_names_use_the_channels_names():
    assert STFTFeaturizer(8).fit(FRAMES).get_feature_names_out()[10] == "rpm_mean_bin0"
    pipeline = make_pipeline(STFTFeaturizer(8, output="sequence"), HiPPOFeaturizer(2))
    assert pipeline.fit(FRAMES).get_feature_names_out()[-1] == "load_bin4_legs1"


@pytest.mark.parametrize("hold", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "start",
    [
        lambda: STFTFeaturizer(8).fit(FRAMES).stream(),
        lambda: HiPPOFeaturizer(4).fit(FRAMES).stream(),
        lambda: SlidingDFT(8),
    ],
)
def test_streams_match_channels_by_name(start, hold):
    named, plain = start(), start()
    named.update(hold(FRAMES[0])), plain.update(RAGGED[0])
    assert_array_equal(named.update(hold(FRAMES[2][NAMES[::-1]])), plain.update(RAGGED[2]))
    with pytest.raises(ValueError, match=r"lacks the channel\(s\) 'load'"):
        named.update(hold(FRAMES[0][NAMES[:2]]))


@pytest.mark.parametrize("container", [np.array, list])
def test_stereo_clips_in_the_wrong_order_get_a_warning(estimator, container):
    clips = np.random.default_rng(0).normal(size=(8, 200, 2))
    with pytest.warns(UserWarning, match=r"200 channels.*transpose them"):
        estimator.fit(container(clips), Y)


def test_a_short_spectrogram_is_not_taken_for_a_transposed_recording():
    steps = STFTFeaturizer(64, output="sequence"), ZCAWhitener(), HiPPOFeaturizer(2)
    assert make_pipeline(*steps).fit_transform(X).shape == (8, 3 * 33 * 2)


@pytest.mark.parametrize("n_cases", [1, 8])
@pytest.mark.parametrize(
    "estimator", [name for name in ESTIMATORS if name != "anomalies"], indirect=True
)
def test_audio_in_another_sample_format_gets_a_warning(estimator, n_cases):
    integers, floats = X.astype(np.int16), X / 2**15
    for train, test in [(floats, integers), (floats, X), (integers, floats)]:
        with pytest.warns(UserWarning, match="another scale.*int16"):
            apply(estimator.fit(train, Y), test[:n_cases])


OTHER_VALUES = {
    STFTFeaturizer: {
        "n_fft": 128,
        "hop_length": 3,
        "win_length": 9,
        "window": "boxcar",
        "center": False,
        "sample_rate": 7.0,
        "n_mels": 9,
        "n_mfcc": 2,
        "scale": "complex",
        "output": None,
        "pooling": "max",
        "n_segments": 3,
        "n_threads": 2,
        "fmin": 1.0,
        "fmax": 2.0,
    },
    HiPPOFeaturizer: {
        "order": 50,
        "measure": "fout",
        "window": 3.0,
        "discretization": "bilinear",
        "output": None,
        "stride": 4,
        "time_channel": 1,
        "n_threads": 2,
    },
}


@pytest.mark.parametrize(
    "featurizer",
    [
        STFTFeaturizer(32, sample_rate=100, n_mels=5),
        STFTFeaturizer(32, sample_rate=100, n_mels=5, n_mfcc=4, output="sequence"),
        HiPPOFeaturizer(6),
        HiPPOFeaturizer(6, "legt", output="sequence"),
    ],
)
def test_parameters_set_after_fit_change_no_output(featurizer):
    def outputs(model):
        streamed = model.stream().update(X[0])
        inverse = model.inverse_transform(np.ones((1, 18))) if hasattr(model, "order") else None
        return model.transform(X), model.get_feature_names_out(), streamed, inverse

    others = OTHER_VALUES[type(featurizer)].copy()
    others["output"] = "features" if featurizer.output == "sequence" else "sequence"
    assert others.keys() == featurizer.get_params().keys()
    expected = outputs(clone(featurizer).fit(X))
    for name, value in others.items():
        actual = outputs(clone(featurizer).fit(X).set_params(**{name: value}))
        for got, wanted in zip(actual, expected, strict=True):
            assert_array_equal(got, wanted, err_msg=name)


@pytest.mark.parametrize(
    "featurizer",
    [
        HiPPOFeaturizer(3, "legt", pd.Timedelta("1D"), time_channel="when"),
        STFTFeaturizer(window=pd.Series(np.hanning(8)), pooling=pd.Index(["max"])),
    ],
)
def test_pandas_objects_as_parameters_load_through_skops(featurizer):
    frame = FRAMES[0]
    if isinstance(featurizer, HiPPOFeaturizer):
        frame = frame.assign(when=pd.date_range("2021", periods=len(frame), freq="h"))
    expected = featurizer.fit_transform([frame])
    loaded = skops.io.loads(skops.io.dumps(featurizer), trusted=[type(featurizer)])
    assert_array_equal(loaded.transform([frame]), expected)
    assert_array_equal(clone(loaded).fit_transform([frame]), expected)
