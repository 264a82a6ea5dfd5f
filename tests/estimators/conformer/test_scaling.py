import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore

from sktime_ext.estimators.conformer.scaling import measure_scaling, scale_cases

NAN = np.nan


def random_cases(seed, share_missing=0.0):
    rng = np.random.default_rng(seed)
    cases = [rng.normal(size=(3, n)) * [[1], [50], [0.01]] for n in rng.integers(1, 60, 20)]
    for case in cases:
        case[1:][rng.random(case[1:].shape) < share_missing] = NAN
    return cases


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([0, 0.3, 1]), st.integers(-9, 9))
def test_neither_the_unit_nor_the_batch_changes_a_case(seed, by_case, share_missing, exponent):
    cases = random_cases(seed, share_missing)
    together = scale_cases(cases, measure_scaling(cases, by_case, True))
    converted = [(case + 1e4) * 10.0**exponent for case in cases]
    scaling = measure_scaling(converted, by_case, True)
    for index, case in enumerate(converted):
        alone = scale_cases([case], scaling)
        n = case.shape[1]
        assert_allclose(alone.values[0], together.values[index, :n], atol=1e-4, equal_nan=False)
        assert_array_equal(alone.gaps[0], together.gaps[index, :n])
        assert_allclose(alone.statistics[0], together.statistics[index], atol=1e-4, equal_nan=False)


def test_a_case_is_scaled_by_its_own_mean_and_deviation():
    cases = np.random.default_rng(0).exponential(size=(10, 1, 200))
    expected = 2 * np.arcsinh(zscore(cases[0, 0]) / 2)
    scaled = scale_cases(cases[:1], measure_scaling(cases, True, True))
    assert_allclose(scaled.values[0, :, 0], expected, atol=1e-5)


@pytest.mark.parametrize("by_case", [False, True])
@pytest.mark.parametrize("fault", ["sentinel", "loud"])
def test_one_wild_case_moves_no_scale(fault, by_case):
    cases = np.random.default_rng(0).normal(size=(40, 1, 100))
    spoiled = cases.copy()
    spoiled[0] = np.where(np.arange(100) == 7, -9999, cases[0]) if fault == "sentinel" else 1e6
    clean, robust = (
        scale_cases(cases[1:], measure_scaling(data, by_case, True)) for data in (cases, spoiled)
    )
    assert_allclose(robust.values, clean.values, atol=0.05)


def test_gaps_are_bridged_and_timed():
    case = np.array([[NAN, 0, NAN, NAN, 3, NAN], [NAN, NAN, 1, NAN, NAN, NAN], [NAN] * 6, [0] * 6])
    scaling = measure_scaling([case], False, False)
    scaling["units"] |= {"center": np.zeros(4), "scale": np.ones(4), "margin": np.full(4, np.inf)}
    scaling["soft_clip"] = np.inf
    scaled = scale_cases([case], scaling)
    assert_allclose(scaled.values[0].T, [[0, 0, 1, 2, 3, 3], [1] * 6, [0] * 6, [0] * 6])
    waited = [[1, 0, 1, 2, 0, 1], [1, 2, 0, 1, 2, 3], [1, 2, 3, 4, 5, 6]]
    assert_allclose(np.expm1(2 * scaled.gaps[0].T), waited, atol=1e-5)


@pytest.mark.parametrize(("noise", "n_values"), [(0.01, 2), (1, 1)])
def test_the_difference_from_a_shared_curve_is_read_where_it_is_small(noise, n_values):
    cases = np.sin(np.arange(80) / 9) + np.random.default_rng(0).normal(0, noise, (30, 1, 80))
    values = scale_cases(cases, measure_scaling(cases, True, True)).values
    assert values.shape[2] == n_values
    assert values[..., -1].std() == pytest.approx(0.9, abs=0.05)  # a softly clipped Gaussian
