"""The filter bank's kernels against plain NumPy and closed forms."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore

from sktime_ext import HiPPOFeaturizer
from sktime_ext._numerics.cleaning import gaps, readings
from sktime_ext._numerics.filter_bank import quantiles, ranks, summaries
from sktime_ext._numerics.filter_bank.filters import draw_filters, filter_features, with_thresholds
from sktime_ext._numerics.filter_bank.legendre import cell_weights
from sktime_ext._numerics.filter_bank.pooling import LANES, STATISTICS


def packed(cases):
    cases = [np.atleast_2d(case).astype(float) for case in cases]
    return np.hstack(cases), np.cumsum([0, *(case.shape[1] for case in cases)])


def responses(case, filters, group):
    """Return (n_steps, LANES), one step of the method at a time."""
    x = case[filters.channels[group]]
    if filters.standardized[group]:
        deviation = x.std(axis=1, keepdims=True)
        x = (x - x.mean(axis=1, keepdims=True)) / np.where(deviation > 0, deviation, 1)
    if filters.differenced[group]:
        x = np.diff(x)
    stride, width = filters.stride[group], filters.width[group]
    bins = [x[:, start : start + stride].mean(axis=1) for start in range(0, x.shape[1], stride)]
    n_padding = max(width // 2 * filters.padded[group], -((len(bins) - width) // 2))
    padding = [x.sum(axis=1) / max(x.shape[1], 1)] * n_padding
    windows = np.lib.stride_tricks.sliding_window_view(padding + bins + padding, width, axis=0)
    return np.einsum("tcw,cwf->tf", windows, filters.taps[group, :, :width])


def statistics(response, thresholds):
    result = []
    for threshold in thresholds:
        above = response > threshold
        runs = [len(list(run)) for is_above, run in groupby(above) if is_above]
        excess = (response - threshold)[above].sum() / max(above.sum(), 1)
        result.append(np.sqrt(above.mean()) - np.sqrt(1 - above.mean()))
        result += [*np.sqrt([len(runs) / len(above), max(runs, default=0) / len(above), excess])]
    extremes = np.array([response.max(), response.min()])
    return [*result, *(extremes / np.sqrt(np.maximum(abs(extremes), 1e-3)))]


@pytest.mark.parametrize(("n_channels", "length"), [(1, 1), (1, 2), (2, 9), (1, 700), (20, 131)])
def test_pooled_responses_match_their_definition(n_channels, length):
    rng = np.random.default_rng(length)
    filters = draw_filters(8, n_channels, 150, rng)
    filters = with_thresholds(filters, *packed(rng.normal(size=(5, n_channels, 150))), rng)
    case = rng.normal(0.5, 2, (n_channels, length))
    features = filter_features(*packed([case]), filters).reshape(8, len(STATISTICS), LANES)
    for group in range(8):
        for lane, response in enumerate(responses(case, filters, group).T):
            expected = statistics(response, filters.thresholds[group, :, lane])
            assert_allclose(features[group, :, lane], expected, atol=2e-4)


def test_thresholds_split_the_responses_into_quarters():
    rng = np.random.default_rng(0)
    cases = rng.normal(size=(40, 1, 100))
    filters = with_thresholds(draw_filters(8, 1, 100, rng), *packed(cases), rng)
    for group in range(8):
        pooled = np.vstack([responses(case, filters, group) for case in cases])
        below = (pooled[:, None] < filters.thresholds[group]).mean(axis=(0, 2))
        assert_allclose(below, [1 / 8, 3 / 8, 5 / 8, 7 / 8], atol=0.07)


def test_filters_cover_every_channel():
    filters = draw_filters(8, 100, 50, np.random.default_rng(0))
    assert set(filters.channels[filters.taps.any(axis=(2, 3))]) == set(range(100))


@pytest.mark.parametrize("length", [4, 16, 48])
def test_legs_coefficients_are_the_featurizers(length):
    x = np.random.default_rng(0).normal(size=length if length <= 16 else 16)
    x = np.repeat(x, length // len(x))  # constant within each of the 16 cells
    coefficients = summaries.legs_coefficients(*packed([x]), cell_weights(16, 6).T.copy())
    assert_allclose(coefficients[..., 0], HiPPOFeaturizer(6).fit_transform(x[None]), atol=1e-9)


def test_summaries_use_only_the_readings():
    case = [[np.nan, 1, np.nan, 5, 3], [np.nan] * 5]
    read, never_read = summaries.summarize_readings(*packed([case]), 0.25)[0].T
    values, times = np.array([1, 5, 3]), np.array([1.5, 3.5, 4.5]) / 5
    expected = {"mean": 3, "last": 3, "deviation": values.std(), "change": 3}
    expected["recent"] = np.average(values, weights=np.exp(times / 0.25))
    expected["trend"] = np.cov(values, times, bias=True)[0, 1]
    expected |= {"first": 1, "min": 1, "max": 5, "share_read": 0.6, "last_read": 1}
    expected |= {"first_read": 0.2, "mean_time_read": times.mean()}
    assert dict(zip(summaries.READINGS, read, strict=True)) == pytest.approx(expected)
    assert_array_equal(never_read, [np.nan] * 9 + [0, 0, 1, 0.5])


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.floats(-1e3, 1e3) | st.just(np.nan), min_size=1, max_size=12))
def test_without_a_shared_curve_gaps_are_interpolated(series):
    values, bounds = packed([series])
    read = np.flatnonzero(~np.isnan(series))
    expected = np.interp(range(len(series)), read, values[0, read]) if len(read) else 0
    gaps.fill_gaps(values, bounds, np.zeros((1, 1)), gaps.Copying())
    assert_allclose(values[0], expected, atol=1e-9)


def test_gaps_follow_a_curve_that_the_cases_share():
    rng = np.random.default_rng(0)
    cases = rng.normal(size=40) * rng.uniform(1, 2, (30, 1)) + rng.normal(size=(30, 1))
    curves = gaps.fit_shared_curves(*packed(cases), 40)
    values, bounds = packed([np.where(np.arange(40) % 3, cases[0], np.nan)])
    gaps.fill_gaps(values, bounds, curves, gaps.Copying())
    assert_allclose(values[0], cases[0], atol=1e-4)
    assert not gaps.fit_shared_curves(*packed(rng.normal(size=(30, 40))), 40).any()


def filled(series, seed):
    is_missing = np.random.default_rng(seed).random(len(series)) < 0.2
    is_missing[[0, -1]] = False
    values, bounds = packed([np.where(is_missing, np.nan, series)])
    gaps.fill_gaps(values, bounds, np.zeros((1, 1)), gaps.Copying())
    return values[0]


@pytest.mark.parametrize("seed", range(3))
def test_gaps_keep_a_fast_oscillation_and_the_roughness_of_noise(seed):
    oscillation = np.resize([0.0, 3.0, -1.0, 1.0], 400) + np.arange(400) / 50
    assert_allclose(filled(oscillation, seed), oscillation, atol=1e-9)
    noise = np.random.default_rng([seed, 1]).normal(size=4000)
    # Lines would take away a sixth of the steps' deviation.
    assert np.diff(filled(noise, seed)).std() == pytest.approx(np.diff(noise).std(), rel=0.05)


@pytest.mark.parametrize("n_faulty", [1, 10])
def test_only_codes_for_no_reading_saturate_and_none_is_erased(n_faulty):
    cases = np.random.default_rng(0).lognormal(size=(50, 80))  # a heavy tail of real spikes
    cases[-1] *= 100  # loud throughout
    cases[:n_faulty, 7] = -9999
    values, bounds = packed(cases)
    units = readings.fit_units(values, bounds)
    excess = readings.to_common_unit(values, bounds, units)
    restored = values.reshape(cases.shape) * units.scale + units.center
    assert_array_equal(~np.isclose(restored, cases)[:-1], (cases == -9999)[:-1])
    assert_allclose(restored[:, 7] + excess[:, 0, 0] * units.scale, cases[:, 7])


def test_a_channel_is_bounded_by_itself_and_keeps_its_shape():
    cases = np.random.default_rng(0).normal(size=(50, 2, 80))
    ranges = readings.fit_ranges(cases.mean(axis=2), cases.std(axis=2))
    values, bounds = packed([cases[0] * [[1], [10]] + [[0], [7]]])
    readings.bound_cases(values, bounds, readings.levels_and_sizes(values, bounds), ranges)
    assert_array_equal(values[0], cases[0, 0])
    assert_allclose(values[1], zscore(cases[0, 1]) * ranges.size[1, 1] + ranges.level[1, 1])


def test_interval_quantiles_are_those_of_numpy():
    x = np.random.default_rng(0).normal(size=18)
    table = quantiles.interval_quantiles(*packed([x]), np.array([[18, 1, 1], [9, 3, 3]]))
    halves = np.array([x[:9], x[4:13], x[9:]])
    expected = np.quantile(halves, [0, 0.5, 1], axis=1).T - np.outer(halves.mean(1), [0, 1, 0])
    assert_allclose(table[0, len(quantiles.VIEWS) :][:9], expected.ravel(), atol=1e-6)


def test_ranks_follow_the_quantiles_and_ignore_rounding():
    column = np.arange(17.0) ** 3
    table = np.column_stack([column, 1 + 1e-12 * column])
    features = ranks.rank_features(table, *ranks.fit_ranks(table))
    rank = np.linspace(-1, 1, 17)
    assert_allclose(features, np.column_stack([rank, rank**2, 0 * rank, 0 * rank]))
