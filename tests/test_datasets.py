import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sktime_ext.datasets import ExponentialHawkes, make_hawkes
from sktime_ext.events import EventSequence

BASELINE = np.array([0.3, 0.1])
EXCITATION = np.array([[0.2, 0.6], [0.1, 0.4]])
DECAY = np.array([3.0, 0.7])
PROCESS = ExponentialHawkes(BASELINE, EXCITATION, DECAY)


def intensity(t, sequence):
    past = sequence.times < t
    lags, types = t - sequence.times[past], sequence.types[past]
    return BASELINE + EXCITATION[:, types] @ (DECAY[types] * np.exp(-DECAY[types] * lags))


@pytest.mark.parametrize(("start", "end"), [(None, None), (0, 6), (2.5, None), (5, 7)])
def test_likelihood_is_the_definition(start, end):
    sequence = EventSequence([1.0, 1.2, 3.0, 4.5], [1, 0, 0, 1], start=start, end=end)
    opens, closes = 1.0 if start is None else start, end or 4.5
    events = list(zip(sequence.times, sequence.types, strict=True))[start is None :]
    expected = sum(np.log(intensity(t, sequence)[k]) for t, k in events if t >= opens)
    total = integrate.quad(
        lambda t: intensity(t, sequence).sum(), opens, closes, points=[1, 1.2, 3, 4.5]
    )
    assert_allclose(PROCESS.score_samples([sequence]), expected - total[0])


def test_rates_are_the_stationary_ones():
    counts = sum(np.bincount(s.types) for s in PROCESS.sample(10, 10_000, random_state=0))
    assert_allclose(counts / 1e5, np.linalg.solve(np.eye(2) - EXCITATION, BASELINE), rtol=0.03)


def test_each_types_compensator_gaps_are_exponential():
    (sequence,) = PROCESS.sample(1, 2500, random_state=0)
    for k in range(2):
        times, types = sequence.times[sequence.types == k], sequence.types
        spent = 1 - np.exp(-DECAY[types] * np.maximum(times[:, None] - sequence.times, 0))
        compensator = BASELINE[k] * times + spent @ EXCITATION[k, types]
        assert stats.kstest(np.diff(compensator), "expon").pvalue > 0.01


def test_seeds_and_empty_sequences():
    first, second = (make_hawkes(20, 1.0, random_state=3) for _ in range(2))
    assert min(map(len, first)) == 0 < max(map(len, first))
    for a, b in zip(first, second, strict=True):
        assert_array_equal(a.times, b.times)
        assert (a.start, a.end) == (0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ExponentialHawkes([1], [[1.0]]).sample(), "explodes"),
        (lambda: ExponentialHawkes([1], [[-0.1]]), "0 or more"),
        (lambda: ExponentialHawkes([1, 1, 1]), "shape"),
        (lambda: make_hawkes(10, 1e9), "limit"),
        (lambda: PROCESS.score([EventSequence([0, 1], [0, 2])]), "from 0 to 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
