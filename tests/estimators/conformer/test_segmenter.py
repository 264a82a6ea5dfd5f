import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback, EpochScoring

from sktime_ext import ConformerSegmenter, HiPPOSegmenter
from sktime_ext.estimators.conformer.scaling import measure_scaling
from sktime_ext.estimators.conformer.windows import WindowData, WindowItems, Windows, predict_pieces
from sktime_ext.nn.dropout import set_generator

SMALL = {"d_model": 16, "n_layers": 1, "n_heads": 2, "max_epochs": 30, "lr": 0.01}
SMALL |= {"random_state": 0, "device": "cpu"}
BRIEF = SMALL | {"max_epochs": 2}
NAMES = np.array(["rest", "walk", "run"])


def recordings(n, seed):
    rng, X, y = np.random.default_rng(seed), [], []
    for _ in range(n):
        codes = np.repeat(rng.integers(0, 3, 12), rng.integers(40, 120, 12))
        wave = np.sin(np.cumsum(np.array([0, 0.5, 1.5])[codes])) * (codes > 0)
        X.append(np.stack([wave, np.zeros(len(wave))]) + rng.normal(0, 0.1, (2, len(wave))))
        y.append(NAMES[codes])
    return X, y


@pytest.fixture(scope="module")
def model():
    return ConformerSegmenter(**SMALL).fit(*recordings(4, 0))


@pytest.mark.parametrize("seed", range(3))
def test_new_recordings_are_labelled_and_unlabelled_points_do_not_count(seed):
    (X, y), (new, truth) = recordings(6, seed), recordings(3, seed + 10)
    y = [np.where(np.arange(len(row)) % 200 < 80, "?", row) for row in y]
    model = ConformerSegmenter(**SMALL | {"random_state": seed}, unlabelled="?", blend=0).fit(X, y)
    assert model.classes_.tolist() == sorted(NAMES)
    # One point in twenty lies within two points of a boundary.
    assert model.score(new, truth) > 0.95
    predicted = model.predict(new)
    hidden = [np.where(p == t, t, "?") for p, t in zip(predicted, truth, strict=True)]
    assert model.score(new, hidden) == 1


def test_any_way_to_mark_unlabelled_points_gives_the_same_model():
    X, y = recordings(2, 0)
    known = [np.arange(len(row)) % 7 > 0 for row in y]
    results = []
    for mark, unlabelled in [("?", "?"), (None, np.nan), (pd.NA, np.nan)]:
        marked = [
            pd.Series(row, dtype=object).where(k, mark) for row, k in zip(y, known, strict=True)
        ]
        results.append(ConformerSegmenter(**BRIEF, unlabelled=unlabelled).fit(X, marked))
    for result in results[1:]:
        assert_array_equal(result.predict_proba(X)[0], results[0].predict_proba(X)[0])


def test_a_recording_of_any_length_gives_the_same_result_in_any_batch(model):
    whole = recordings(1, 5)[0][0]
    X = [whole[:, :n] for n in (1, 7, model.window_ - 1, model.window_ + 1, 700)]
    for case, together, labels in zip(X, model.predict_proba(X), model.predict(X), strict=True):
        assert together.shape == (3, case.shape[1])
        assert_allclose(together, model.predict_proba([case])[0], atol=1e-5)
        assert_array_equal(labels, model.classes_[together.argmax(axis=0)])


class Echo(torch.nn.Module):
    """Gives each point its own value, and as a second output the first value of its window."""

    step_scale = torch.ones(1)
    subsampling = type("Subsampling", (), {"factor": 1})

    def forward(self, values, **others):
        return torch.cat([values, values[:, :1].expand_as(values)], 2)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 400), min_size=1, max_size=4), st.integers(1, 90))
def test_windows_cover_each_point_once_and_fade_into_each_other(lengths, window):
    X = [np.arange(n, dtype=float)[None] for n in lengths]
    scaling = measure_scaling(X, False, False)
    scaling["units"] |= {"center": np.zeros(1), "scale": np.ones(1), "margin": np.full(1, np.inf)}
    scaling["soft_clip"] = np.inf
    scaling["bound"] *= np.inf
    pieces = list(predict_pieces(Echo(), X, scaling, window))
    for index, n in enumerate(lengths):
        own, origin = np.vstack([p.logits for p in pieces if p.recording == index]).T
        assert_allclose(own, np.arange(n))
        # A hard seam would jump by the hop. The fade's steepest slope is pi / 2 times the mean.
        hop, overlap = window - window // 4, max(window // 4, 1)
        assert np.diff(origin).max(initial=0) <= np.pi / 2 * hop / overlap + 1e-3


def test_prediction_memory_is_that_of_the_result():
    X, y = recordings(2, 0)
    model = ConformerSegmenter(**BRIEF).fit(X, [row == "run" for row in y])
    peaks = []
    for n in (100_000, 400_000):
        recording = np.random.default_rng(0).normal(size=(2, n))
        tracemalloc.start()
        model.predict([recording])
        peaks.append(tracemalloc.get_traced_memory()[1] - n)  # one byte per label
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("seed", range(3))
def test_time_warps_move_the_labels_with_the_signal(seed):
    class Check(Callback):
        def on_train_begin(self, net, X, **kwargs):
            batch = next(X.in_order())
            set_generator(net.criterion_, torch.Generator().manual_seed(seed))
            draws = [net.criterion_.augment(batch) for _ in range(10)]
            labels = torch.cat([warped.targets["y"] for warped in draws])
            self.moved_ = (labels != batch.targets["y"].repeat(10, 1)).float().mean()
            size = (
                torch.cat([warped.inputs["values"] for warped in draws]).diff(dim=1)[..., 0].abs()
            )
            is_loud = labels[:, 1:] == 1
            self.quiet_share_ = size[~is_loud].quantile(0.95) / size[is_loud].median()

    y, check = np.arange(2000) // 50 % 2, Check()
    signal = y * np.sin(np.arange(2000))
    ConformerSegmenter(**BRIEF, augment=True, callbacks=[check]).fit([signal], [y])
    assert check.moved_ > 0.2
    assert check.quiet_share_ < 0.05


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 900), min_size=1, max_size=4), st.floats(0.05, 0.5))
def test_no_training_window_overlaps_a_held_out_one(lengths, fraction):
    X = [1000.0 * index + np.arange(n)[None] for index, n in enumerate(lengths)]
    windows = Windows(X, [np.zeros(n, int) for n in lengths], 33)
    items = WindowItems(WindowData(windows, None, None, None))
    train, valid = items.split(fraction, np.random.default_rng(0))
    if valid is None:
        assert len(windows.cases) <= 4
        return
    points = [{t for i in part.indices for t in windows.cases[i][0]} for part in (train, valid)]
    assert all(points)
    assert points[0].isdisjoint(points[1])


def test_validation_recordings_are_scored_by_their_labelled_points():
    (X, y), (X_val, y_val) = recordings(2, 0), recordings(1, 1)
    X_val, y_val = [X_val[0][:, :150]], [np.where(np.arange(150) < 50, "?", y_val[0][:150])]
    model = ConformerSegmenter(**BRIEF, unlabelled="?", blend=0, callbacks=[EpochScoring(None)])
    model.fit(X, y, X_val=X_val, y_val=y_val)
    best = min(model.history_, key=lambda row: row["valid_loss"])
    assert best["score"] == model.score(X_val, y_val)


def test_weights_decide_between_labels_that_the_signal_cannot_tell_apart():
    X, y = [np.zeros(300), np.zeros(100)], [np.zeros(300, int), np.ones(100, int)]
    model = ConformerSegmenter(**SMALL | {"max_epochs": 80}, window=20, batch_size=64)
    for class_weight, weight, share in [("balanced", None, 0.5), (None, [1, 9], 0.75)]:
        model.set_params(class_weight=class_weight).fit(X, y, weight)
        assert model.predict_proba(X)[0][1].mean() == pytest.approx(share, abs=0.04)


def test_it_works_in_a_grid_search_on_named_channels_with_gaps():
    X, y = recordings(4, 0)
    frames = [pd.DataFrame(case.T, columns=["x", "z"]).mask(case.T > 1.1) for case in X]
    search = GridSearchCV(ConformerSegmenter(**BRIEF), {"window": [64, 200]}, cv=2).fit(frames, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    swapped = search.predict_proba([frames[0][["z", "x"]]])
    assert_array_equal(swapped[0], search.predict_proba(frames[:1])[0])


def test_parameters_set_after_fit_change_no_output():
    X, y = recordings(1, 0)
    model = ConformerSegmenter(**BRIEF, unlabelled="run").fit(X, y)
    expected = model.score(X, y), model.predict_proba(X)[0]
    model.set_params(**{name: "nonsense" for name in model.get_params() if name != "device"})
    assert model.score(X, y) == expected[0]
    assert_array_equal(model.predict_proba(X)[0], expected[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: [y[0], y[1][:-1]], r"Case 1 has \d+ time points, but its labels"),
        (lambda y: y[:1], "2 recordings, but y has 1"),
        (lambda y: [np.full(len(row), "rest") for row in y], "only one class"),
        (lambda y: [np.linspace(0, 1, len(row)) for row in y], "continuous values"),
    ],
)
def test_bad_labels_are_named(model, change, message):
    X, y = recordings(2, 0)
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, change(y))


def test_the_blend_lies_between_the_network_and_the_quick_model():
    X, y = recordings(2, 0)
    network, half, quick = (
        np.log(ConformerSegmenter(**BRIEF, blend=blend).fit(X, y).predict_proba(X)[0])
        for blend in (0, 0.5, 1)
    )
    assert_allclose(np.diff(half, axis=0), np.diff(network + quick, axis=0) / 2, atol=1e-3)
    alone = HiPPOSegmenter(random_state=0).fit(X, y).predict_proba(X)[0]
    assert_allclose(np.exp(quick), alone, atol=1e-5)
