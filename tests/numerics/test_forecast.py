"""The parts of a forecast, against closed forms and the models that made the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sktime_ext._numerics.forecast import quantiles
from sktime_ext._numerics.forecast.effects import Sample, fit_effects
from sktime_ext._numerics.forecast.seasons import find_season

each_seed = pytest.mark.parametrize("seed", range(3))


@each_seed
def test_effects_are_told_from_a_wandering_level_a_trend_and_a_season(seed):
    rng, times = np.random.default_rng(seed), np.arange(1000)
    on_saturdays = rng.random(1000) < np.where(times % 7 == 5, 0.7, 0.05)
    columns = np.column_stack([on_saturdays, times / 1000, rng.normal(size=1000)])
    y = 0.5 * on_saturdays + times / 500 + (times % 7 == 5) + rng.normal(0, 0.02, 1000).cumsum()
    y = np.where(rng.random(1000) < 0.1, np.nan, y + rng.normal(0, 0.05, 1000))
    effects = fit_effects(Sample(y, columns, times % 7, np.array([0, 1000])))
    assert_allclose(effects.means, [0.5, 0, 0], atol=0.03)


@each_seed
def test_a_season_is_found_only_where_there_is_one(seed):
    noise = np.random.default_rng(seed).normal(size=(5, 400))
    wave = np.sin(2 * np.pi * np.arange(400) / 17) * 3
    assert find_season(list(wave + noise), [7], 100) == [17]
    assert find_season(list(wave + noise), [17], 100) == []
    assert find_season(list(noise), [], 100) == find_season(list(noise.cumsum(1)), [], 100) == []


def test_a_gaussians_other_quantiles_and_its_mean_above_a_floor():
    known, levels = stats.norm(1, 2).ppf(quantiles.LEVELS)[None], np.array([0.001, 0.33, 0.999])
    assert_allclose(quantiles.at_levels(known, levels)[0], stats.norm(1, 2).ppf(levels))
    expected = stats.norm(1, 2).expect(lambda x: x, lb=0)
    assert_allclose(quantiles.mean_of(known, np.zeros(1)), expected, rtol=1e-3)


@each_seed
@pytest.mark.parametrize("is_informed", [True, False])
def test_calibration_trusts_only_what_helps_and_then_covers(seed, is_informed):
    centres, other, noise = np.random.default_rng(seed).normal(0, [[3], [3], [2]], (3, 5000))
    learned = (centres if is_informed else other)[:, None] + stats.norm.ppf(quantiles.LEVELS)
    errors, ones = centres + noise, np.ones(5000)
    calibration = quantiles.fit_calibration(learned, ones, errors, -np.inf * ones, 5000, 1)
    assert calibration.trust > 0.8 if is_informed else calibration.trust < 0.2
    low, high = quantiles.at_levels(calibration.quantiles(learned, ones), np.array([0.1, 0.9])).T
    assert ((low < errors) & (errors < high)).mean() == pytest.approx(0.8, abs=0.01)


def test_intervals_from_few_horizons_cover_new_errors():
    """Each history has four horizons, and the errors within one are the same."""
    rng, n_covered, n_histories = np.random.default_rng(0), 0, 300
    ones, gaussian = np.ones(200), np.tile(stats.norm.ppf(quantiles.LEVELS), (200, 1))
    for _ in range(n_histories):
        errors = rng.normal(size=4).repeat(50)
        calibration = quantiles.fit_calibration(gaussian, ones, errors, -np.inf * ones, 200, 50)
        ends = quantiles.at_levels(calibration.quantiles(gaussian, ones), np.array([0.1, 0.9]))[0]
        n_covered += np.diff(stats.norm.cdf(ends))[0]
    assert 0.75 < n_covered / n_histories < 0.88
