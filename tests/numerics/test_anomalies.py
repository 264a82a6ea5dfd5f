import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sktime_ext._numerics.anomalies.prototypes import prototype_distances
from sktime_ext._numerics.anomalies.stretches import find_stretches, fit_threshold


def senses(windows, quiet):
    form = windows[1:-2].T
    return form, form / (np.linalg.norm(form, axis=1, keepdims=True) + quiet), windows[-2:].T


def test_a_distance_lies_between_the_nearest_two_parts_and_skips_a_match():
    rng = np.random.default_rng(0)
    prototypes, windows = rng.random((5, 11, 12), np.float32), rng.random((11, 37), np.float32)
    windows[:, 0] = prototypes[3, :, 7]
    for sense, actual in enumerate(prototype_distances(windows, prototypes, 0.1)):
        pairs = (cdist(senses(windows, 0.1)[sense], senses(p, 0.1)[sense]) for p in prototypes)
        first, second = np.sort([each.min(axis=1) for each in pairs], axis=0)[:2]
        assert_allclose(actual[0], second[0], atol=1e-4)
        assert_allclose(
            actual, first + (second - first) * np.minimum(2 - 2 * first / second, 1), 1e-3
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_of_a_pareto_tail_is_near_its_true_quantile(seed):
    scores = np.random.default_rng(seed).random(400_000) ** -0.25
    assert_allclose(fit_threshold([scores]), 200_000**0.25, rtol=0.25)


def test_stretches_are_joined_over_a_dip_and_cut_back_to_half_their_power():
    scores = np.zeros(100)
    scores[[0, 2]], scores[40:47], scores[97:] = 2, [2, 7, 8, 10, 8, 7, 2], 2
    assert find_stretches(scores, 1, 16).tolist() == [[0, 3], [42, 45], [97, 100]]
    assert find_stretches(scores, 10, 16).shape == (0, 2)
