import numpy as np
import pytest

from sktime_ext._numerics.points.boosting import fit_trees, predict_trees


@pytest.mark.parametrize("seed", range(3))
def test_multiplying_trees_carry_a_growth_over_to_a_season_not_yet_seen_with_it(seed):
    rng, t = np.random.default_rng(seed), np.arange(3000)
    table = np.array([t % 12, t // 1500, t % 1500 // 375], np.float32)
    mean = 50 * (1 + (t % 12 == 8) * 4) * (1 + t // 1500) * np.array([1, 2, 3, 1])[t % 1500 // 375]
    y, known, new = rng.poisson(mean[:2250]), table[:, :2250].copy(), table[:, 2250:2625].copy()
    errors = []
    for zero in (None, -y.mean() / y.std()):
        given = (y - y.mean()) / y.std(), np.ones(2250), t[:2250] // 100 % 4, np.ones(3)
        trees, _ = fit_trees(known, *given, zero, seed, 1)
        errors.append(abs(y.mean() + y.std() * predict_trees(trees, new) - mean[2250:2625]).mean())
    assert errors[1] < errors[0]
