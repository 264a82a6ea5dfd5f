"""The shared training path, through the classifier."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from skorch import callbacks as skorch_callbacks
from skorch.callbacks import Callback

from sktime_ext import ConformerClassifier
from sktime_ext._training.batches import Batches, Items, split_validation
from sktime_ext._training.task import Batch, Task

RNG = np.random.default_rng(0)
Y = np.arange(24) % 2
X = [RNG.normal(size=(2, RNG.integers(10, 30))) + label for label in Y]


def small(**parameters):
    defaults = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 4, "random_state": 0}
    defaults["dropout"] = 0.1  # so that seeding and resuming have its randomness to get right
    return ConformerClassifier(**{**defaults, "device": "cpu", **parameters})


def probabilities(**parameters):
    return small(**parameters).fit(X, Y).predict_proba(X)


class Interrupt(Callback):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_batch_end(self, net, **kwargs):
        if len(net.history) == self.epoch:
            raise KeyboardInterrupt


def test_a_seed_fixes_the_model_in_threads_too_and_moves_no_global_generator():
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps([torch.get_rng_state().numpy(), legacy, random.getstate()])

    before = states()
    expected = probabilities()
    with ThreadPoolExecutor(3) as pool:
        *same, other = pool.map(lambda seed: probabilities(random_state=seed), [0, 0, 1])
    pickle.loads(pickle.dumps(small().fit(X, Y)))
    assert states() == before
    assert_array_equal(same, [expected, expected])
    assert not np.allclose(other, expected)


@pytest.mark.parametrize(
    ("parameters", "error"),
    [
        ({"callbacks": [Interrupt(2)]}, KeyboardInterrupt),
        ({"callbacks": [Interrupt(2), skorch_callbacks.EarlyStopping()]}, KeyboardInterrupt),
        ({"lr": 1e30}, ValueError),
        ({"n_heads": 3}, ValueError),
    ],
)
def test_a_failed_fit_raises_and_leaves_no_model(parameters, error):
    model = small().fit(X, Y).set_params(**parameters)
    with pytest.raises(error):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_failed_warm_start_leaves_the_model_that_it_began_with():
    model = small(warm_start=True).fit(X, Y)
    expected = model.predict_proba(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[Interrupt(2)]).fit(X, Y + 5)
    assert_array_equal(model.predict_proba(X), expected)
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_stops_and_keeps_the_best_epoch(seed):
    class Keep(Callback):
        def on_epoch_end(self, net, dataset_valid, **kwargs):
            self.valid = dataset_valid

        def on_train_end(self, net, **kwargs):
            (batch,) = self.valid.in_order()
            self.loss = net.validation_step(batch)["loss"].item()

    keep = Keep()
    model = small(early_stopping=True, max_epochs=40, lr=0.03, augment=False, callbacks=[keep])
    # Each case has a twin of the other class, so whatever is learned raises the validation loss.
    model.set_params(random_state=seed, blend=0).fit(X[:12] * 2, np.r_[Y[:12], 1 - Y[:12]])
    losses = [row["valid_loss"] for row in model.history_]
    assert len(losses) == np.argmin(losses) + 11 < 40
    assert keep.loss == pytest.approx(min(losses))


def test_skorch_callbacks_work():
    callbacks = [
        ("rate", skorch_callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)),
        skorch_callbacks.GradientNormClipping(0.5),
        skorch_callbacks.EpochScoring("accuracy", name="accuracy", lower_is_better=False),
        skorch_callbacks.EpochScoring("neg_log_loss", name="likelihood", on_train=True),
        skorch_callbacks.EarlyStopping(patience=2, threshold=10, threshold_mode="abs"),
    ]
    history = small(max_epochs=9, lr=0.01, callbacks=callbacks).fit(X, Y).history_
    assert [row["lr"] for row in history] == [0.01, 0.005, 0.0025]
    assert all(row["accuracy"] in np.arange(5) / 4 and row["likelihood"] < 0 for row in history)


def test_progress_is_shown_only_when_asked_or_on_a_terminal(capsys):
    small().fit(X, Y)
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(X, Y)
    assert "8/8" in capsys.readouterr().err


def test_ambient_torch_modes_do_not_matter():
    expected = probabilities()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_array_equal(probabilities(), expected)
    model = small().fit(X, Y)
    expected = model.attention(X[0])
    with torch.autocast("cpu"):
        assert_array_equal(model.attention(X[0]), expected)


@pytest.mark.parametrize("seed", range(3))
def test_bf16_trains_and_float32_predicts(seed):
    model = small(precision="bf16", max_epochs=30, lr=0.02, random_state=seed).fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert {p.dtype for p in model.module_.parameters()} == {torch.float32}


@pytest.mark.parametrize("pooling", ["attentive", "mean-max"])
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_a_step_moves_nothing_between_host_and_device_but_its_batch(pooling, precision):
    transfers = {"tensor", "as_tensor", "new_tensor", "item", "tolist", "numpy", "cpu", "nonzero"}
    transfers |= {"__bool__", "__float__", "__int__", "__index__", "masked_select"}
    counts = []

    class Count(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            counts[-1] += func.__name__ in transfers
            return func(*args, **(kwargs or {}))

    for batch_size in (12, 4):  # the same epochs, in 4 and 12 steps
        counts.append(0)
        model = small(pooling=pooling, precision=precision, subsampling=4, batch_size=batch_size)
        with Count():
            model.set_params(max_epochs=2).fit(X, Y)
    assert (counts[1] - counts[0]) / 8 == 1  # the tensor of the batch's lengths


def test_seeds_of_any_size_work():
    first, again, other = (probabilities(random_state=2**255 + i) for i in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_auto_never_picks_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    assert small(device="auto").fit(X, Y).module_.head.weight.is_cpu


def test_an_absent_device_is_refused_at_fit_and_passed_over_at_predict():
    with pytest.raises(ValueError, match="not available"):
        small(device="cuda:99").fit(X, Y)
    model = small().fit(X, Y).set_params(device="cuda:99")
    assert_array_equal(model.predict_proba(X), probabilities())


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.floats(0.01, 0.99))
def test_the_validation_split_is_a_partition_that_trains_on_every_class(strata, fraction):
    strata = np.array(strata)
    train, valid = split_validation(strata, fraction, np.random.default_rng(0))
    assert sorted([*train, *valid]) == list(range(len(strata)))
    assert set(strata[train]) == set(strata)


def test_batches_cover_each_item_once_with_little_padding():
    class Numbers(list):
        def batch(self, indices):
            return Batch({}, {"y": indices}, len(indices))

    lengths = np.random.default_rng(0).integers(10, 1000, 1000)
    items = Items(Numbers(range(1000)), np.arange(1000) % 4, lengths)
    batches = Batches(items, 32, Task(), torch.device("cpu"))
    groups = [batch.targets["y"].numpy() for batch in batches.shuffled(np.random.default_rng(0))]
    assert sorted(np.concatenate(groups)) == list(range(1000))
    assert {len(group) for group in groups} == {31, 32}
    assert sum(len(g) * lengths[g].max() for g in groups) < 1.4 * lengths.sum()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_model_trained_on_a_gpu_predicts_alike_on_the_cpu(precision):
    before = torch.cuda.get_rng_state()
    model = small(device="auto", precision=precision, max_epochs=30, lr=0.02, subsampling=2).fit(
        X, Y
    )
    assert next(model.module_.parameters()).is_cuda
    assert model.score(X, Y) > 0.9
    assert torch.equal(before, torch.cuda.get_rng_state())
    saved = pickle.dumps(model)
    assert b"torch" not in saved
    on_cpu = pickle.loads(saved).set_params(device="cpu")
    assert_allclose(on_cpu.predict_proba(X), model.predict_proba(X), atol=2e-3)  # TF32
    assert model.attention(X[0]).shape[:2] == (1, 2)
