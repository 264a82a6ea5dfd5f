"""Saved objects open whole: those saved now, and those that each released format wrote.

``python tests/test_saved_models.py`` adds the missing files of the installed package's format
under ``saved/``. A released format's files never change.
"""

import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sktime_ext as se
from sktime_ext import _saved
from sktime_ext._saved import FORMAT_VERSION
from sktime_ext.adapters import to_aeon, to_sktime
from sktime_ext.events import EventSequence

SAVED = Path(__file__).parent / "saved"

# Closed forms, since numpy does not promise that its random streams stay the same.
SERIES = [np.sin(np.outer([0.3, 0.7], np.arange(40 + 3 * i) * (1 + i % 2)) + i) for i in range(8)]
PANEL = np.stack([case[:, :40] for case in SERIES])
FRAMES = [pd.DataFrame(case.T, columns=["temp", "rpm"]) for case in SERIES]
TIMED = [np.vstack([np.arange(case.shape[1]) ** 1.2, case]) for case in SERIES]
LABELS = np.array(["slow", "fast"] * 4)
GAPPED = np.where(np.arange(PANEL.size).reshape(PANEL.shape) % 7 == 3, np.nan, PANEL)
INDICATOR = np.arange(8)[:, None] // [1, 2] % 2
POINT_LABELS = np.tile(np.arange(40) // 14, (8, 1))
SENSORS = np.concatenate([PANEL, PANEL**2, np.cos(3 * PANEL)], axis=1)  # enough for slow factors
WEAR = abs(PANEL[:, 0]).cumsum(axis=1)
TABLE = np.sin(np.outer(np.arange(30), [0.5, 1.3, 2.1, 2.9]) ** 1.5)
NAMED_TABLE = pd.DataFrame(TABLE, columns=list("abcd"))
HOURS = np.arange(200) * 5
STAMPS = np.datetime64("2021-03-01T00") + HOURS
DATED = [frame.assign(when=STAMPS[: len(frame)]) for frame in FRAMES]
LOCAL_STAMPS = pd.DataFrame({"when": pd.to_datetime(STAMPS, utc=True).tz_convert("Europe/Berlin")})
MONTHS = (np.datetime64("2010-01") + np.arange(96)).astype("datetime64[D]")
SHOPS = pd.DataFrame({"store": np.repeat(["a", "b"], 40), "offer": np.arange(80) % 5 == 0})
SHOPS["day"] = np.tile(pd.date_range("2021-03-01", periods=40), 2)
SALES = 9 + np.sin(np.arange(80) ** 1.5) + 3 * SHOPS["offer"]
EVENTS = [
    EventSequence(STAMPS[np.arange(1, 12) ** 2 // (1 + i % 3) + i], list("abcabbacaba"), vertices)
    for i, vertices in enumerate([[0, 1, 2, 1, 1, 0, 2, 2, 1, 0, 1]] * 6)
]
WATCHED = [EventSequence(np.arange(1, 4 + i) ** 1.3, start=0, end=25) for i in range(6)]
SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 3, "random_state": 0}
SMALL |= {"device": "cpu"}
BLENDED = SMALL | {"n_features": 200}


class Case(NamedTuple):
    make: Callable  # returns the object to save
    use: Callable  # returns an array that depends on all of its state
    since: int = 1  # the first format that has it
    data: tuple = ()  # what an estimator was fitted on
    needs: str = "numpy"


def fitted(build, X, y=None, method="transform", **options):
    return Case(
        lambda: build().fit(X, y), lambda model: getattr(model, method)(X), data=(X, y), **options
    )


def stream(build, X, **options):
    def make():
        started = build()
        started.update(X[..., :21])
        return started

    return Case(make, lambda started: started.update(X[..., 21:]), **options)


def describe(sequence):
    bounds = [sequence.start, sequence.end, sequence.name]
    parts = [sequence.times, sequence.elapsed, sequence.types, sequence.vertices, bounds]
    return np.array([str(item) for part in parts for item in np.ravel(part)])


def finished_sequence(i):
    features = {"amount": [1.5, np.nan, 40.0 + i, 7], "channel": ["web", "shop", None, "web"]}
    return EventSequence(np.arange(4) ** (1 + i / 9), list("abac"), end=np.inf, features=features)


def adapted(adapt, build, method, needs):
    return Case(
        lambda: adapt(build()).fit(PANEL, LABELS),
        lambda model: np.asarray(getattr(model, method)(PANEL)),
        needs=needs,
    )


CASES = {
    "stft": fitted(lambda: se.STFTFeaturizer(32, sample_rate=100, n_mels=6, n_mfcc=4), SERIES),
    "stft-frames": fitted(lambda: se.STFTFeaturizer(16), FRAMES),
    "stft-complex": fitted(
        lambda: se.STFTFeaturizer(16, scale="complex", output="sequence"), PANEL
    ),
    "hippo": fitted(lambda: se.HiPPOFeaturizer(6, "legt"), SERIES),
    "hippo-timed": fitted(lambda: se.HiPPOFeaturizer(5, time_channel=0), TIMED),
    "zca": fitted(lambda: se.ZCAWhitener(), TABLE),
    "zca-named": fitted(lambda: se.ZCAWhitener("pca", n_components=2), NAMED_TABLE),
    "zca-few-rows": fitted(lambda: se.ZCAWhitener(), TABLE[:9]),
    "zca-wide": fitted(lambda: se.ZCAWhitener(shrinkage="auto"), TABLE.T),
    "zca-wide-unshrunk": fitted(lambda: se.ZCAWhitener(), TABLE.T),
    "zca-series": fitted(lambda: se.ZCAWhitener(), PANEL),
    "bochner": fitted(lambda: se.BochnerTimeEncoder(4, trend=True), STAMPS, np.sin(HOURS / 7)),
    "bochner-local": fitted(lambda: se.BochnerTimeEncoder(), LOCAL_STAMPS),
    "bochner-monthly": fitted(
        lambda: se.BochnerTimeEncoder(), MONTHS, np.arange(96) / 9 + np.arange(96) % 12
    ),
    "classifier": fitted(
        lambda: se.ConformerClassifier(**BLENDED), SERIES, LABELS, "predict_proba"
    ),
    "classifier-attentive": fitted(
        lambda: se.ConformerClassifier(**BLENDED, pooling="attentive", subsampling=4, dropout=0.1),
        FRAMES,
        LABELS,
        "predict_proba",
    ),
    "regressor": fitted(lambda: se.ConformerRegressor(**BLENDED), SERIES, TABLE[:8, :2], "predict"),
    "classifier-gaps": fitted(
        lambda: se.ConformerClassifier(**BLENDED), GAPPED, INDICATOR, "predict_proba", since=2
    ),
    "segmenter": Case(
        lambda: se.ConformerSegmenter(**SMALL, unlabelled=0).fit(PANEL, POINT_LABELS),
        lambda model: np.array(model.predict_proba(PANEL)),
        since=2,
        data=(PANEL, POINT_LABELS),
    ),
    "quick-segmenter": fitted(
        lambda: se.HiPPOSegmenter(random_state=0), GAPPED, POINT_LABELS, "predict_proba", since=3
    ),
    "point-regressor": fitted(
        lambda: se.HiPPOPointRegressor(random_state=0), SENSORS, WEAR, "predict", since=3
    ),
    "point-stream": stream(
        lambda: se.HiPPOPointRegressor(random_state=0).fit(SENSORS, WEAR).stream([0.1, 0.9]),
        SENSORS[0],
        since=3,
    ),
    "anomalies": fitted(lambda: se.HiPPOAnomalyDetector(4), PANEL, None, "score_points", since=3),
    "anomaly-stream": stream(
        lambda: se.HiPPOAnomalyDetector(4).fit(GAPPED).stream(), GAPPED[0], since=3
    ),
    "forecaster": Case(
        lambda: se.HiPPOForecaster(
            3, series="store", holidays=["2021-03-15"], max_iter=3, device="cpu"
        ).fit(SHOPS, SALES),
        lambda model: model.predict_quantiles(model.future().assign(offer=True), [0.1, 0.5]),
        since=3,
    ),
    "aligner": fitted(
        lambda: se.ContrastiveAligner(random_state=0, device="cpu"), TABLE, TABLE**3, since=2
    ),
    "filter-bank": fitted(lambda: se.HiPPOFilterBank(200, random_state=0), FRAMES, since=2),
    "quick-classifier": fitted(
        lambda: se.HiPPOClassifier(200, random_state=0), GAPPED, LABELS, "predict_proba", since=2
    ),
    "quick-regressor": fitted(
        lambda: se.HiPPORegressor(200, random_state=0), SERIES, TABLE[:8, 0], "predict", since=2
    ),
    "quick-three-classes": fitted(
        lambda: se.HiPPOClassifier(200, random_state=0),
        PANEL,
        np.arange(8) % 3,
        "predict_proba",
        since=3,
    ),
    "hippo-dated": fitted(
        lambda: se.HiPPOFeaturizer(4, "legt", window=pd.Timedelta("2D"), time_channel="when"),
        DATED,
        since=2,
    ),
    "bochner-holidays": fitted(
        lambda: se.BochnerTimeEncoder(holidays={"2021-04-02": "Good Friday"}),
        STAMPS,
        HOURS / 300 + np.sin(HOURS / 24 * 2 * np.pi),
        since=2,
    ),
    "hawkes-attributes": fitted(
        lambda: se.TransformerHawkesRegressor(**SMALL),
        [finished_sequence(i) for i in range(6)],
        method="score_samples",
        since=2,
    ),
    "event-featurizer": fitted(
        lambda: se.EventFeaturizer(), [finished_sequence(i) for i in range(6)], since=3
    ),
    "sequence-open": Case(
        lambda: EventSequence([1, 2], end=9, finished=False),
        lambda s: np.r_[describe(s), [str(s.finished)]],
        since=3,
    ),
    "stft-named-stream": Case(
        lambda: se.STFTFeaturizer(16).fit(FRAMES).stream(),
        lambda started: started.update(FRAMES[0][["rpm", "temp"]]),
        since=2,
    ),
    "sequence-attributes": Case(
        lambda: finished_sequence(0),
        lambda s: np.r_[describe(s), [str(v) for row in s.features.values() for v in row]],
        since=2,
    ),
    "hawkes": fitted(lambda: se.TransformerHawkesRegressor(**SMALL), EVENTS, None, "score_samples"),
    "hawkes-graph": fitted(
        lambda: se.TransformerHawkesRegressor(**SMALL, head="softplus", graph=[(0, 1), (1, 2)]),
        EVENTS,
        method="score_samples",
    ),
    "hawkes-watched": fitted(
        lambda: se.TransformerHawkesRegressor(**SMALL, time_encoding="mercer"),
        WATCHED,
        method="predict",
    ),
    "stft-stream": stream(lambda: se.STFTFeaturizer(16).fit(PANEL).stream(), PANEL[0]),
    "hippo-stream": stream(lambda: se.HiPPOFeaturizer(4).fit(PANEL).stream(), PANEL[0]),
    "hippo-timed-stream": stream(
        lambda: se.HiPPOFeaturizer(4, "legt", time_channel=0).fit(TIMED).stream(), TIMED[0]
    ),
    "sliding-dft": stream(lambda: se.SlidingDFT(8, bins=[1, 3]), PANEL[0]),
    "sequence": Case(lambda: EventSequence([3.5, 1, 2], [7, 8, 7], start=0, end=9), describe),
    "sequence-local": Case(
        lambda: EventSequence(
            LOCAL_STAMPS["when"][:4], list("abab"), [1, 2, 2, 1], end="2021-04-01T00:00Z", name="x"
        ),
        describe,
    ),
    "sktime-transformer": adapted(to_sktime, lambda: se.HiPPOFeaturizer(4), "transform", "sktime"),
    "sktime-classifier": adapted(
        to_sktime, lambda: se.ConformerClassifier(**BLENDED), "predict_proba", "sktime"
    ),
    "aeon-transformer": adapted(to_aeon, lambda: se.ZCAWhitener(), "transform", "aeon"),
    "aeon-classifier": adapted(
        to_aeon, lambda: se.ConformerClassifier(**BLENDED), "predict_proba", "aeon"
    ),
}
RELEASED = [
    (version, name)
    for name, case in CASES.items()
    for version in range(case.since, FORMAT_VERSION + 1)
]
ESTIMATORS = [(version, name) for version, name in RELEASED if CASES[name].data]


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    file.seek(0)
    return joblib.load(file)


def from_skops(data):
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


def load(version, name):
    """Return a released format's object, and what it gave then."""
    pytest.importorskip(CASES[name].needs)
    return pickle.loads((SAVED / f"format_{version}" / f"{name}.pickle").read_bytes())


def assert_same_output(actual, expected):
    if np.asarray(expected).dtype.kind == "U":
        assert_array_equal(actual, expected)
    else:
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_round_trips_are_exact(name):
    case = CASES[name]
    pytest.importorskip(case.needs)
    model = case.make()
    saved = pickle.dumps(model)
    assert b"torch" not in saved
    copies = [pickle.loads(saved), through_joblib(model), from_skops(skops.io.dumps(model))]
    expected = case.use(model)
    for copy in copies:
        assert_array_equal(case.use(copy), expected)
        assert vars(copy).keys() == vars(model).keys()


@pytest.mark.parametrize("name", [name for name in CASES if "stream" in name or "dft" in name])
def test_a_stream_goes_on_from_a_read_only_file(name, tmp_path):
    started = CASES[name].make()
    joblib.dump(started, tmp_path / "stream")
    mapped = joblib.load(tmp_path / "stream", mmap_mode="r")
    assert_array_equal(CASES[name].use(mapped), CASES[name].use(started))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.data])
def test_skops_needs_to_trust_only_the_estimator(name):
    model = CASES[name].make()
    untrusted = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    assert untrusted == [f"{type(model).__module__}.{type(model).__name__}"]


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_every_released_format_opens_whole(version, name):
    pickled, expected = load(version, name)
    archive = (SAVED / f"format_{version}" / f"{name}.skops").read_bytes()
    saved_again = pickle.loads(pickle.dumps(pickled))
    for model in (pickled, from_skops(archive), saved_again):
        assert repr(model)
        assert_same_output(CASES[name].use(model), expected)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_steps_are_listed_under_names_that_saved_files_hold(version):
    saved = b"".join(path.read_bytes() for path in SAVED.glob(f"format_{version}/*.pickle"))
    assert [name for name in _saved._UPGRADES[version] if name.encode() not in saved] == []


def test_a_step_reads_a_nested_object_as_it_was_saved(monkeypatch):
    monkeypatch.setitem(_saved._UPGRADES[2], "STFTFeaturizer", [dict.clear])
    started, expected = load(1, "stft-stream")
    assert_same_output(CASES["stft-stream"].use(started), expected)


@pytest.mark.parametrize(("version", "name"), ESTIMATORS)
def test_a_released_estimator_has_every_parameter_and_fits_again(version, name):
    model, _ = load(version, name)
    assert model.get_params().keys() == CASES[name].make().get_params().keys()
    refitted = clone(model).fit(*CASES[name].data)
    unknown = {"channel_names_in_"} if version == 1 else set()  # it did not record them
    assert vars(refitted).keys() - unknown == vars(model).keys()
    assert np.isfinite(CASES[name].use(refitted)).all()


@pytest.mark.parametrize(("version", "name"), ESTIMATORS)
def test_a_released_estimator_goes_on_learning(version, name):
    model, expected = load(version, name)
    X, y = CASES[name].data
    if hasattr(model, "warm_start"):
        # At this rate only BatchNorm's statistics can move, and a cold start would be far off.
        before = {key: value.clone() for key, value in model.module_.named_parameters()}
        model.set_params(warm_start=True, max_epochs=1, lr=1e-9).fit(X, y)
        assert len(model.history_) == SMALL["max_epochs"] + 1
        for key, value in model.module_.named_parameters():
            assert_allclose(value.detach(), before[key].detach(), atol=1e-6)
    elif hasattr(model, "partial_fit"):
        twice = clone(model).fit(X).partial_fit(X)
        assert_same_output(model.partial_fit(X).transform(X), twice.transform(X))
    else:
        assert np.shape(CASES[name].use(model.fit(X, y)))[0] == len(expected)


if __name__ == "__main__":
    folder = SAVED / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in [name for version, name in RELEASED if version == FORMAT_VERSION]:
        path = folder / f"{name}.pickle"
        if not path.exists():
            model = CASES[name].make()
            expected = CASES[name].use(pickle.loads(pickle.dumps(model)))  # using moves a stream on
            path.write_bytes(pickle.dumps((model, expected)))
        if not path.with_suffix(".skops").exists():
            model, _ = pickle.loads(path.read_bytes())
            skops.io.dump(model, path.with_suffix(".skops"), compression=8)  # zipfile.ZIP_DEFLATED
