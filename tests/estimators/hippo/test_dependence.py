"""Copies, overlapping windows and groups are found, and held out together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktime_ext._inputs.series.collections import read_cases
from sktime_ext.estimators.hippo.dependence import find_dependence


def dependence_of(cases, strata=None, groups=None):
    strata = np.zeros(len(cases), int) if strata is None else strata
    return find_dependence(read_cases(cases, allow_nan=True), strata, groups, 1)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.integers(0, 99),
    st.integers(1, 20),
    st.integers(1, 12),
    st.sampled_from(["floats", "counts", "gaps", "scaled"]),
)
def test_no_training_window_shares_half_its_samples_with_a_judged_one(
    seed, n_recordings, step, kind
):
    rng = np.random.default_rng(seed)
    shape = n_recordings, 2, 40 + 200 * step // n_recordings
    recordings = rng.poisson(3, shape) if kind == "counts" else rng.normal(size=shape)
    if kind == "gaps":
        recordings[:, 0][rng.random(shape[::2]) < 0.2] = np.nan
    places = rng.permutation(
        [(r, t) for r in range(shape[0]) for t in range(0, shape[2] - 39, step)]
    )
    cases = [recordings[r, :, t : t + 40] for r, t in places]
    if kind == "scaled":
        cases = [(case - case.mean()) / case.std() for case in cases]
    distinct, _, folds, worth = dependence_of(cases)
    recording, start = places[distinct].T
    assert_array_equal(np.sort(np.concatenate([f.judged for f in folds])), range(len(cases)))
    assert worth < 0.7
    for fold in folds:
        trained = np.setdiff1d(range(len(cases)), fold.left_out)
        same = recording[fold.judged, None] == recording[trained]
        assert not (same & (abs(start[fold.judged, None] - start[trained]) < 10)).any()
        assert len(trained) > len(cases) / 2


@pytest.mark.parametrize("kind", ["noise", "counts", "smooth", "constant"])
def test_independent_cases_are_held_out_one_at_a_time(kind):
    rng = np.random.default_rng(0)
    cases = {
        "noise": rng.normal(size=(500, 60)),
        "counts": rng.poisson(0.05, (500, 8)),
        "smooth": np.sin(rng.uniform(0.05, 0.1, (500, 1)) * np.arange(60) + rng.random((500, 1))),
        "constant": rng.normal(size=(500, 1)).repeat(60, axis=1),
    }[kind]
    found = dependence_of(cases)
    assert len(found.distinct) == 500
    assert sum(len(fold.judged) for fold in found.folds) <= 10


@pytest.mark.parametrize("length", [4, 200])
def test_copies_are_merged_whatever_their_labels_but_not_across_groups(length):
    cases = np.tile(np.random.default_rng(0).normal(size=(30, length)), (2, 1))
    found = dependence_of(cases, np.arange(60) // 30)
    assert_array_equal(found.copy_of[:30], found.copy_of[30:])
    assert len(dependence_of(cases, groups=np.arange(60) // 30).distinct) == 60


def test_a_class_with_one_recording_is_held_out_in_blocks():
    recordings = np.random.default_rng(0).normal(size=(20, 200))
    cases = [row[t : t + 30] for row in recordings for t in range(0, 170, 10)]
    classes = np.arange(20).repeat(17)
    distinct, _, folds, _ = dependence_of(cases, classes)
    for fold in folds:
        assert len(set(np.delete(classes[distinct], fold.left_out))) == 20
