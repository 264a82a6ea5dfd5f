"""skorch's callbacks, and the checkpoint, on the shared training path."""

import errno
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from skorch import callbacks as cb

from sktime_ext import ConformerClassifier, ConformerRegressor, TransformerHawkesRegressor

RNG = np.random.default_rng(0)
Y = np.arange(24) % 2
X = [RNG.normal(size=(2, RNG.integers(10, 30))) + label for label in Y]
NOISE = np.arange(24) // 12  # labels on which the validation loss soon rises
TIMES = RNG.exponential(size=(20, 12)).cumsum(axis=1)
SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 4, "dropout": 0.1}
SMALL |= {"random_state": 0, "device": "cpu"}


def small(**parameters):
    return ConformerClassifier(**SMALL | parameters)


def weights(model):
    return torch.cat([t.flatten() for t in model.module_.state_dict().values()]).numpy()


class Crash(cb.Callback):
    """Its state is on the class, so every fit has the same callback."""

    epoch = None
    epochs_run = ()

    def on_epoch_begin(self, net, **kwargs):
        Crash.epochs_run += (len(net.history),)
        if len(net.history) == Crash.epoch:
            raise KeyboardInterrupt


class FinalLoss(cb.Callback):
    def on_epoch_end(self, net, dataset_valid, **kwargs):
        self.valid_, self.recorded_ = dataset_valid, net.history[:, "valid_loss"]

    def on_train_end(self, net, **kwargs):
        (batch,) = self.valid_.in_order()
        self.loss_ = net.validation_step(batch)["loss"].item()


@pytest.fixture
def crash(monkeypatch):
    def at(epoch):
        monkeypatch.setattr(Crash, "epoch", epoch)
        monkeypatch.setattr(Crash, "epochs_run", ())

    monkeypatch.setattr("sktime_ext._training.checkpoint._SAVING_SHARE", np.inf)  # every epoch
    return at


@pytest.mark.parametrize("monitor", [None, "valid_loss_best"])
def test_load_init_state_goes_on_from_the_trained_weights(monitor, tmp_path):
    saver = cb.Checkpoint(dirname=tmp_path, monitor=monitor)
    model = small(max_epochs=25, lr=0.02, callbacks=[saver, cb.LoadInitState(saver)])
    first = weights(model.fit(X, Y))
    model.fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert len(model.history_) == 25
    if monitor is None:
        assert_array_equal(weights(model), first)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["stopping", "checkpoint"])
def test_load_best_restores_the_weights_that_were_validated(kind, seed, tmp_path):
    keeper = {
        "stopping": cb.EarlyStopping(patience=4, threshold=0, load_best=True),
        "checkpoint": cb.Checkpoint(dirname=tmp_path, load_best=True),
    }[kind]
    final = FinalLoss()
    small(max_epochs=20, lr=0.03, random_state=seed, callbacks=[keeper, final]).fit(X, NOISE)
    assert final.loss_ == pytest.approx(min(final.recorded_), rel=1e-5)


def test_watching_a_fit_does_not_change_it():
    scoring = cb.EpochScoring("accuracy", on_train=True, use_caching=False)
    assert_array_equal(weights(small(callbacks=[scoring]).fit(X, Y)), weights(small().fit(X, Y)))


def test_weights_that_a_callback_sets_between_epochs_stay():
    class SetBias(cb.Callback):
        def on_epoch_end(self, net, **kwargs):
            if len(net.history) == 2:
                torch.nn.init.constant_(net.module_.head.bias, 5)

    assert_allclose(small(callbacks=[SetBias()]).fit(X, Y).module_.head.bias.detach(), 5, atol=0.1)


def test_fits_that_share_a_checkpoint_folder_do_not_mix(tmp_path):
    def halve(factor):
        return [cb.LRScheduler("LambdaLR", lr_lambda=lambda epoch: factor**epoch)]

    variants = [{}, {"lr": 0.1}, {"callbacks": [cb.Freezer("head*")]}]
    variants += [{"callbacks": halve(0.5)}, {"callbacks": halve(0.1)}]
    small(checkpoint=tmp_path).fit(X, 1 - Y)
    for parameters in variants:
        shared = small(checkpoint=tmp_path, **parameters).fit(X, Y)
        assert_array_equal(weights(shared), weights(small(**parameters).fit(X, Y)))
        shared.fit(X, Y)  # finds its own file again
    assert len(list(tmp_path.iterdir())) == 1 + len(variants)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"early_stopping": True},
        {"callbacks": [cb.LRScheduler("StepLR", step_size=2, gamma=0.5)]},
        {"callbacks": [cb.LRScheduler("CosineAnnealingLR", T_max=20, step_every="batch")]},
        {"callbacks": [cb.LRScheduler("ReduceLROnPlateau", patience=1, threshold=0.9)]},
        {"callbacks": [cb.Freezer("encoder*", at=2)]},
        {"callbacks": [cb.EarlyStopping(patience=5, threshold=0.9, load_best=True)]},
    ],
    ids=["plain", "stopping", "step", "cosine", "plateau", "freezer", "skorch-stopping"],
)
def test_a_resumed_fit_ends_as_the_unbroken_one(parameters, crash, tmp_path):
    model = small(max_epochs=9, **parameters)
    model.set_params(callbacks=[*parameters.get("callbacks", []), Crash()])
    crash(None)
    unbroken = clone(model).fit(X, Y)
    model.set_params(checkpoint=tmp_path)
    crash(4)
    with pytest.raises(KeyboardInterrupt):
        clone(model).fit(X, Y)
    for epochs_left in (range(4, len(unbroken.history_) + 1), []):  # then it has finished
        crash(None)
        resumed = clone(model).fit(X, Y)
        assert Crash.epochs_run == tuple(epochs_left)
        assert_array_equal(weights(resumed), weights(unbroken))
        assert [row["lr"] for row in resumed.history_] == [row["lr"] for row in unbroken.history_]


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_model(tmp_path):
    model = small(max_epochs=6, early_stopping=True, checkpoint=tmp_path / "saved")
    (tmp_path / "job").write_bytes(pickle.dumps((model, X, Y)))
    script = """
import os, pickle, sys
from skorch.callbacks import Callback
class Die(Callback):
    def on_epoch_begin(self, net, **kwargs):
        if len(net.history) == int(sys.argv[2]):
            os._exit(9)
model, X, y = pickle.load(open(sys.argv[1], "rb"))
pickle.dump(model.set_params(callbacks=[Die()]).fit(X, y).embed(X), sys.stdout.buffer)
"""
    command = [sys.executable, "-c", script, tmp_path / "job"]
    assert subprocess.run([*command, "4"]).returncode == 9
    resumed = subprocess.run([*command, "1"], capture_output=True, check=True)  # no first epoch
    unbroken = model.set_params(checkpoint=None).fit(X, Y)
    assert_array_equal(pickle.loads(resumed.stdout), unbroken.embed(X))


@pytest.mark.parametrize("n_bytes", [0, 300])
def test_a_damaged_checkpoint_is_named(n_bytes, tmp_path):
    small(checkpoint=tmp_path).fit(X, Y)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:n_bytes])
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        small(checkpoint=tmp_path).fit(X, Y)


def test_a_full_disk_loses_no_training(tmp_path, monkeypatch):
    def fill_disk(state, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_disk)
    with pytest.warns(UserWarning, match=f"{tmp_path.name}.*No space left"):
        model = small(checkpoint=tmp_path).fit(X, Y)
    assert_array_equal(weights(model), weights(small().fit(X, Y)))
    assert not list(tmp_path.iterdir())


def test_a_skorch_checkpoint_that_cannot_write_says_so(tmp_path):
    others = dict.fromkeys(["f_optimizer", "f_criterion", "f_history"])
    saver = cb.Checkpoint(dirname=tmp_path, f_params="absent/params.pt", **others)
    with pytest.warns(UserWarning, match="could not save to .*absent/params.pt"):
        small(callbacks=[saver]).fit(X, Y)


def test_print_log_prints(capsys):
    small(callbacks=[cb.PrintLog()]).fit(X, Y)
    header, _, *rows = capsys.readouterr().out.splitlines()
    assert "train_loss" in header
    assert len(rows) == SMALL["max_epochs"]


@pytest.mark.parametrize(
    ("kind", "data", "scoring"),
    [
        (ConformerClassifier, (X, Y), "accuracy"),
        (ConformerClassifier, (X, Y), "neg_log_loss"),
        (ConformerClassifier, (X, Y), None),
        (ConformerRegressor, (X, Y), "r2"),
        (ConformerRegressor, (X, Y), None),
        (TransformerHawkesRegressor, (TIMES,), "neg_mean_absolute_error"),
        (TransformerHawkesRegressor, (TIMES,), None),
    ],
)
def test_scoring_callbacks_agree_with_and_without_a_cache(kind, data, scoring):
    scorers = {
        "cached": cb.EpochScoring(scoring, name="cached"),
        "fresh": cb.EpochScoring(scoring, name="fresh", use_caching=False),
        "batch": cb.BatchScoring(scoring, name="batch", use_caching=False),
    }
    model = kind(**SMALL, batch_size=32, callbacks=list(scorers.values())).fit(*data)
    for row in model.history_:
        assert [row["fresh"], row["batch"]] == pytest.approx([row["cached"]] * 2)
        if scoring == "neg_log_loss" or (scoring is None and len(data) == 1):
            assert row["cached"] == pytest.approx(-row["valid_loss"], rel=1e-4)


def test_a_callable_monitor_and_a_pickled_net_work_beside_the_progress_bar(tmp_path):
    saver = cb.Checkpoint(
        monitor=BestValidation(), f_pickle="net.pickle", dirname=tmp_path, load_best=True
    )
    model = small(callbacks=[saver], verbose=True).fit(X, Y)
    assert_array_equal(
        weights(pickle.loads((tmp_path / "net.pickle").read_bytes())), weights(model)
    )


class BestValidation:
    def __call__(self, net):
        return net.history[-1, "valid_loss_best"]


def test_everything_can_be_frozen_and_is_thawed_for_the_next_fit():
    def parameters(model):
        return torch.nn.utils.parameters_to_vector(model.module_.parameters()).detach().clone()

    model = small(warm_start=True).fit(X, Y)
    before = parameters(model)
    assert torch.equal(parameters(model.set_params(callbacks=[cb.Freezer("*")]).fit(X, Y)), before)
    assert not torch.equal(parameters(model.set_params(callbacks=None).fit(X, Y)), before)


@pytest.mark.parametrize(("clipping", "bound"), [([], 1), ([cb.GradientNormClipping(5)], 5)])
def test_a_clipping_callback_replaces_the_built_in_bound(clipping, bound):
    norms = []

    class Norm(cb.Callback):
        def on_grad_computed(self, net, named_parameters, **kwargs):
            norms.append(torch.cat([p.grad.flatten() for _, p in named_parameters]).norm().item())

    small(lr=1.0, callbacks=[*clipping, Norm()]).fit(X, NOISE)
    assert max(norms) == pytest.approx(bound, rel=1e-3)


@pytest.mark.gpu
def test_a_gpu_fit_resumes(crash, tmp_path):
    model = small(device="cuda", early_stopping=True, subsampling=2, callbacks=[Crash()])
    crash(3)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path).fit(X, Y)
    crash(None)
    assert len(model.fit(X, Y).history_) == 4
    assert Crash.epochs_run == (3, 4)


def test_the_partial_file_of_a_killed_run_is_removed(crash, tmp_path):
    model = small(callbacks=[Crash()], checkpoint=tmp_path)
    crash(3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    (saved,) = tmp_path.iterdir()
    saved.with_suffix(".0f3a.partial").write_bytes(b"half")
    crash(None)
    model.fit(X, Y)
    assert list(tmp_path.iterdir()) == [saved]
