"""Every network's fit, predictions, checkpoint and saving, on a simulated CUDA device."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from skorch.callbacks import Callback, LRScheduler

import sktime_ext as se
from sktime_ext.events import EventSequence
from sktime_ext.nn import hawkes

RNG = np.random.default_rng(0)
Y = np.arange(12) % 2
X = [RNG.normal(size=(2, 20 + index)) + label for index, label in enumerate(Y)]
X[3][1, 5] = np.nan
TIMES = RNG.exponential(size=(8, 6)).cumsum(axis=1)
EVENTS = [
    EventSequence(row, list("abaabb"), [0, 1, 2, 1, 0, 1], end=end, features={"size": row**2})
    for row, end in zip(TIMES, [np.inf, 30] * 4, strict=True)
]
ROWS = RNG.normal(size=(600, 6))
SMALL = {"d_model": 8, "n_layers": 1, "n_heads": 2, "max_epochs": 2, "dropout": 0.1}
SMALL |= {"random_state": 0, "device": "cuda"}


class Network(NamedTuple):
    estimator: object
    data: tuple
    answers: object


def event_answers(model):
    return [
        model.score_samples(EVENTS),
        model.predict(EVENTS[1::2]),
        model.predict_quantiles(EVENTS[1::2], [0.5]),
        model.predict_type_proba(EVENTS[1::2]),
        model.predict_intensity(EVENTS[1::2], [1.0]),
        model.predict_count(EVENTS[1::2], 2.0, random_state=0),
        model.sample(EVENTS[1::2], 2, random_state=0)["wait"],
        model.predict_remaining_time(EVENTS[1::2], random_state=0),
        model.influence(EVENTS),
    ]


NETWORKS = {
    "classifier": Network(
        se.ConformerClassifier(**SMALL, n_features=200),
        (X, Y),
        lambda model: [model.predict_proba(X), model.embed(X), model.attention(X[0])],
    ),
    "regressor": Network(
        se.ConformerRegressor(**SMALL, n_features=200, pooling="attentive", augment=True),
        (X, Y * 2.5),
        lambda model: [model.predict(X)],
    ),
    "segmenter": Network(
        se.ConformerSegmenter(**SMALL, window=16, early_stopping=True),
        (X, [np.arange(case.shape[1]) // 10 % 2 for case in X]),
        lambda model: model.predict_proba(X),
    ),
    "hawkes": Network(
        se.TransformerHawkesRegressor(**SMALL, graph=[(0, 1)], periods=[5.0]),
        (EVENTS,),
        event_answers,
    ),
    "hawkes-softplus": Network(
        se.TransformerHawkesRegressor(**SMALL, head="softplus"),
        (list(TIMES),),
        lambda model: [model.score_samples(TIMES), model.predict(TIMES)],
    ),
    "aligner": Network(
        se.ContrastiveAligner(max_epochs=2, device="cuda", random_state=0),
        (ROWS, ROWS + RNG.normal(size=ROWS.shape)),
        lambda model: [model.transform(ROWS), len(model.history_) / 2 - 1],
    ),
}
each_network = pytest.mark.parametrize("name", NETWORKS)


class CrashOnce(Callback):
    is_armed = False  # on the class, so that both fits have the same callback

    def on_epoch_begin(self, net, **kwargs):
        assert next(net.module_.parameters()).is_cuda
        if CrashOnce.is_armed and len(net.history) == 2:
            CrashOnce.is_armed = False
            raise KeyboardInterrupt


class RecordTensors(Callback):
    def on_epoch_end(self, net, **kwargs):
        norm = next(net.module_.parameters()).detach().norm()
        net.history.record("norms", {"first": norm, "twice": [norm, norm]})


def assert_same_answers(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def test_the_simulation_refuses_what_cuda_does(cuda):
    with cuda():
        on_gpu = torch.ones(3, device="cuda")
        with pytest.raises(RuntimeError, match="two devices"):
            on_gpu + torch.ones(3)
        with pytest.raises(RuntimeError, match="generator"):
            on_gpu.normal_(generator=torch.Generator())
        with pytest.raises(TypeError, match="numpy"):
            np.asarray(on_gpu * 2)
        saved = pickle.dumps(on_gpu)
    if not torch.cuda.is_available():
        with pytest.raises(RuntimeError, match="CUDA"):
            pickle.loads(saved)


@each_network
# "meta" stands for a GPU as the default device: a tensor that is made there holds no values.
@pytest.mark.parametrize("default_device", ["cpu", "meta"])
def test_a_model_fitted_on_the_gpu_answers_alike_on_a_machine_without(name, default_device, cuda):
    estimator, data, answers = NETWORKS[name]
    callbacks = [CrashOnce(), RecordTensors(), LRScheduler("StepLR", step_size=1)]
    with cuda():
        torch.set_default_device(default_device)
        try:
            model = clone(estimator).set_params(callbacks=callbacks).fit(*data)
            expected, saved = answers(model), pickle.dumps(model)
            assert_same_answers(answers(pickle.loads(saved)), expected)
        finally:
            torch.set_default_device(None)
    loaded = pickle.loads(saved)
    assert_same_answers(answers(loaded), expected)
    assert isinstance(loaded.history_[-1]["norms"]["twice"][1], float)


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "aligner"])
def test_a_gpu_fit_resumes_and_goes_on(name, cuda, tmp_path):
    estimator, data, answers = NETWORKS[name]
    model = clone(estimator).set_params(callbacks=[CrashOnce()])
    with cuda():
        expected = answers(model.fit(*data))
        CrashOnce.is_armed = True
        with pytest.raises(KeyboardInterrupt):
            model.set_params(checkpoint=tmp_path).fit(*data)
        assert_same_answers(answers(model.fit(*data)), expected)
        assert len(model.set_params(warm_start=True).fit(*data).history_) == 4


@pytest.mark.parametrize("kind", [se.HiPPOClassifier, se.HiPPORegressor, se.ConformerRegressor])
def test_gpu_tensors_may_be_cases_targets_weights_and_groups(kind, cuda):
    arrays = np.stack([case[:, :20] for case in X]), Y, 1.0 + Y, np.arange(12) // 2
    model = kind(n_features=200, random_state=0)
    model.set_params(**SMALL if kind is se.ConformerRegressor else {})
    with cuda():
        tensors = [torch.tensor(array, device="cuda") for array in arrays]
        assert model.fit(*tensors).score(*tensors[:3]) == model.fit(*arrays).score(*arrays[:3])


def test_gpu_tensors_may_be_events(cuda):
    model = se.TransformerHawkesRegressor(**SMALL)

    def answers(wrap):
        types, times = wrap(np.arange(6) % 2), wrap(TIMES)
        events = [EventSequence(row, types, types, features={"x": row}) for row in times]
        on_table = clone(model).fit(times, times[:, 0])
        return [
            model.fit(events).predict_quantiles(events, wrap([0.5])),
            model.predict_count(events, wrap(np.ones(8)), random_state=0),
            on_table.score(times, times[:, 0]),
        ]

    with cuda():
        assert_same_answers(answers(lambda x: torch.tensor(x, device="cuda")), answers(np.asarray))


def test_attention_keeps_within_the_limits_of_cudas_kernel(monkeypatch):
    attend, calls = torch.nn.functional.scaled_dot_product_attention, []

    def spy(queries, keys, values, bias):
        calls.append((len(queries), queries.requires_grad))
        return attend(queries, keys, values, bias)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    block, n = hawkes.LagAttentionBlock(4, 1, 0.0).requires_grad_(False), 2**16 + 1
    phasors = torch.ones(n, 2, 1, 2, dtype=torch.complex64)
    block(torch.ones(n, 2, 4), phasors, torch.zeros(n, 1, 2, 3, requires_grad=True))
    assert calls == [(2**16 - 1, True), (2, True)]
