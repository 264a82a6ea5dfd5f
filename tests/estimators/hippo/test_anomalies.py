import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from sktime_ext import HiPPOAnomalyDetector

SEEDS = range(4)
NORMAL = {
    "noise": lambda rng, n: rng.normal(size=n),
    "slow noise": lambda rng, n: lfilter([1], [1, -0.9], rng.normal(size=n)),
    "counts": lambda rng, n: rng.poisson(0.3, n),
    "cycle": lambda rng, n: np.sin(np.arange(n) / 8.3) + rng.normal(0, 0.1, n),
    "switching": lambda rng, n: 5 * (np.arange(n) // 310 % 2) + rng.normal(0, 0.1, n),
    "rising": lambda rng, n: np.arange(n) / 200 + rng.normal(size=n),
}
cycle = NORMAL["cycle"]
FAULTS = {
    "spike": lambda x, _: x + 6 * (np.arange(len(x)) == len(x) // 2),
    "frozen": lambda x, _: np.full_like(x, x[0]),
    "noisy": lambda x, rng: x + rng.normal(0, 1.5, len(x)),
    "shifted": lambda x, _: x + 3,
}


def plant(x, fault, start, rng):
    x[start : start + 40] = FAULTS[fault](x[start : start + 40], rng)


def assert_found_once(found, start, end):
    assert len(found) == 1
    assert start - 64 < found["start"][0] < end
    assert start < found["end"][0] < end + 64


@pytest.fixture(scope="module")
def machine():
    """A detector of three named channels with gaps, and a later recording of them."""
    rng = np.random.default_rng(0)
    x = np.array([cycle(rng, 1500), rng.normal(size=1500), rng.random(1500) < 0.1])
    x[0, rng.random(1500) < 0.05], x[1, 1100:1150] = np.nan, np.nan
    frame = pd.DataFrame(x.T, columns=["wave", "noise", "flag"])
    return HiPPOAnomalyDetector().fit([frame[:1000]]), frame[1000:]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", NORMAL)
def test_new_normal_data_raises_no_alarm_and_scores_like_training_data(kind, seed):
    x = NORMAL[kind](np.random.default_rng(seed), 53_000)
    detector = HiPPOAnomalyDetector().fit([x[:3000]])
    (scores,) = detector.score_points([x])
    assert scores.max() < detector.threshold_
    assert scores[3000:].mean() < 1.5 * scores[:3000].mean()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("n_in_training", [0, 5])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_placed_even_if_training_had_a_few_like_it(fault, n_in_training, seed):
    rng = np.random.default_rng(seed)
    x = cycle(rng, 5000)
    for start in [*300 + 550 * np.arange(n_in_training), 4000]:
        plant(x, fault, start, rng)
    found = HiPPOAnomalyDetector().fit([x[:3000]]).find([x[3000:]])
    assert_found_once(found, 1000, 1040)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_faulty_one_of_twenty_channels_is_blamed_by_name(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.5, 1, (20, 1)) * cycle(rng, 1600) + rng.normal(0, 0.1, (20, 1600))
    names, units = [f"c{i}" for i in range(20)], 10 ** rng.uniform(-3, 3, 20)
    detector = HiPPOAnomalyDetector().fit([pd.DataFrame(x.T[:1000] * units, columns=names)])
    for fault in FAULTS:
        new, channel = x[:, 1000:].copy(), rng.integers(20)
        plant(new[channel], fault, 300, rng)
        found = detector.find([pd.DataFrame(new.T * units, columns=names)[names[::-1]]])
        assert found["channel"].tolist() == [names[channel]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_channel_that_stops_following_the_others_is_found(seed):
    rng = np.random.default_rng(seed)
    load = NORMAL["slow noise"](rng, 4000)
    x = load + rng.normal(0, 0.1, (4, 4000))
    x[2, 3500:] = x[2, :500] + (x[2, 3500] - x[2, 0]) * 0.9 ** np.arange(500)
    found = HiPPOAnomalyDetector().fit([x[:, :3000]]).find([x[:, 3000:]])
    assert set(found["channel"]) == {2}
    assert found["start"][0] > 400


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_cases_from_a_broken_sensor_are_outliers(seed):
    rng = np.random.default_rng(seed)
    swing = rng.choice([0, 0.3], (500, 1, 1)) * np.sin(np.arange(64) / 3 + rng.random((500, 2, 1)))
    X = 1 + swing + rng.normal(0, 0.01, swing.shape)
    detector, new = HiPPOAnomalyDetector().fit(X[:300]), X[300:]
    assert np.mean(detector.predict(new) == -1) < 0.05
    for broken in (new[:50, :, :1].repeat(64, 2), rng.normal(1, 0.2, (50, 2, 64)), 9.81 * new[:50]):
        assert (detector.predict(broken) == -1).all()


@pytest.mark.parametrize("value", [0, 0.1, 1e9])
def test_a_constant_channel_that_starts_to_move_is_an_anomaly(value):
    x = np.array([cycle(np.random.default_rng(0), 2000), np.full(2000, value)])
    detector = HiPPOAnomalyDetector().fit([x[:, :1000]])
    assert detector.find([x.astype(np.float32)]).empty
    x[1, 1500:] += 0.02 * value + 1e-9
    found = detector.find([x])
    assert found[["end", "channel"]].to_numpy().tolist() == [[2000, 1]]
    assert abs(found["start"][0] - 1500) < 64


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("in_training", ["none", "one", "scattered"])
def test_a_gap_is_an_anomaly_only_if_training_had_none(in_training, seed):
    rng = np.random.default_rng(seed)
    x = cycle(rng, 6000)
    x[4000:4300] = np.nan
    if in_training == "one":
        x[700:720] = np.nan
    elif in_training == "scattered":
        x[:-1][rng.random(5999) < 0.1] = np.nan
    detector = HiPPOAnomalyDetector().fit([x[:3000]])
    found = detector.find([x])[["start", "end"]].to_numpy().tolist()
    assert found == ([[4000, 4300]] if in_training == "none" else [])
    plant(x, "noisy", 5000, rng)
    assert_found_once(detector.find([x[4300:]]), 700, 740)


def test_contamination_is_the_share_of_training_points_and_cases_that_are_flagged():
    X = np.random.default_rng(0).normal(size=(40, 1, 60))
    detector = HiPPOAnomalyDetector(contamination=0.1).fit(X)
    assert np.sum(detector.predict(X) == -1) == 4
    assert_allclose(np.mean(np.array(detector.score_points(X)) > detector.threshold_), 0.1, 0.05)


def test_scores_do_not_depend_on_units_or_threads(machine):
    x = np.random.default_rng(0).normal(size=(2, 2500))
    (expected,) = HiPPOAnomalyDetector(n_threads=1).fit([x[:, :600]]).score_points([x])
    threaded = HiPPOAnomalyDetector(n_threads=2).fit([x[:, :600]])
    assert_array_equal(threaded.score_points([x])[0], expected)
    x = x * [[1e-9], [1e6]] + [[0], [1e10]]
    assert_allclose(threaded.fit([x[:, :600]]).score_points([x])[0], expected, atol=0.01)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(cuts=st.lists(st.integers(0, 500), max_size=6))
def test_a_stream_gives_the_batchs_scores_after_its_delay(machine, cuts):
    (detector, frame), parts = machine, []
    stream, edges = detector.stream(), [0, *sorted(cuts), 500]
    for start, stop in pairwise(edges):
        parts.append(stream.update(frame[start:stop]))
        assert sum(map(len, parts)) == max(stop - stream.delay_, 0)
        assert len(stream.pending()) == min(stop, stream.delay_)
    assert_array_equal(
        np.concatenate([*parts, stream.pending()]), detector.score_points([frame])[0]
    )


def test_a_stream_does_not_grow_and_a_refused_chunk_leaves_it(machine):
    detector, frame = machine
    stream, long = detector.stream(), pd.concat([frame[:256]] * 30, ignore_index=True)
    first, size = stream.update(long[:512]), len(pickle.dumps(stream))
    with pytest.raises(ValueError, match="lacks the channel"):
        stream.update(frame.rename(columns={"wave": "Wave"}))
    scores = np.r_[first, stream.update(long[512:]), stream.pending()]
    assert_array_equal(scores, detector.score_points([long])[0])
    assert len(pickle.dumps(stream)) == size


def test_the_saved_size_does_not_grow_with_the_training_data():
    x = np.random.default_rng(0).normal(size=40_000)
    sizes = [len(pickle.dumps(HiPPOAnomalyDetector(16).fit([x[:n]]))) for n in (4000, 40_000)]
    assert_allclose(*sizes, rtol=0.001)


@pytest.mark.parametrize(
    ("settings", "n", "message"),
    [
        ({}, 127, "too short.*127 time point.*at least 128"),
        ({"window": 100}, 1000, "at least 1,024, in recordings of 128"),
        ({"contamination": 0.6}, 200, "contamination must be"),
    ],
)
def test_too_little_data_and_bad_settings_are_named(settings, n, message):
    with pytest.raises(ValueError, match=message):
        HiPPOAnomalyDetector(**settings).fit([np.sin(np.arange(n))])


def test_a_recording_too_short_to_score_is_named(machine):
    detector, frame = machine
    with pytest.raises(ValueError, match=r"Case 1 has 3 time point.*takes 4"):
        detector.find([frame, frame[:3]])
