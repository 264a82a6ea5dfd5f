import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sktime_ext.nn.next_event import LogisticMixture, MayFinish, SoftplusIntensity, mean_softplus

GRID = np.concatenate([[0], np.geomspace(1e-5, 2e3, 40_000)])
UNKNOWN = torch.tensor([-1])


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.fixture(params=["mixture", "softplus"])
def event(request):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return torch.tensor(rng.normal(size=shape))

    if request.param == "softplus":
        slopes = -normal(3, 2).abs()  # the case that needs the base rate
        return SoftplusIntensity(
            normal(1, 3, 2), slopes, normal(3, 1).exp(), normal(3, 1).exp() / 50
        )
    marks = normal(1, 2, 3).log_softmax(-1), normal(1, 2, 2).log_softmax(-1)
    return LogisticMixture(normal(1, 4).log_softmax(-1), normal(1, 4), 3 * normal(1, 4), *marks)


def by_integration(event, silence=0.0):
    """Return waits, the survival, and the density of each mark, from the intensity alone."""
    waits = silence + GRID
    intensity = event.intensity(torch.tensor(waits)[None], "kv")[0].numpy()
    survival = np.exp(-integrate.cumulative_trapezoid(intensity.sum((1, 2)), waits, initial=0))
    return waits, survival, intensity * survival[:, None, None]


@pytest.mark.parametrize("silence", [0.0, 1.5])
def test_forecasts_follow_from_the_intensity(event, silence):
    waits, survival, density = by_integration(event, silence)
    given, marks = tensor(silence), np.trapezoid(density, waits, axis=0)
    assert_allclose(event.mean(given), silence + np.trapezoid(survival, waits), rtol=1e-4)
    assert_allclose(event.mark_proba(given, "kv")[0], marks, atol=1e-5)
    assert_allclose(event.mark_proba(given, "v")[0], marks.sum(0), atol=1e-5)
    quantiles = event.quantiles(tensor([0.01, 0.5, 0.99]), given)[0]
    assert_allclose(np.interp(quantiles, waits, 1 - survival), [0.01, 0.5, 0.99], atol=1e-6)
    at = density[25_000].sum(1)
    assert_allclose(event.mark_proba_at(tensor([waits[25_000]]), "k")[0, 0], at / at.sum())


def test_likelihood_follows_from_the_intensity(event):
    waits, survival, density = by_integration(event)
    i, yes, k, v = 25_000, torch.tensor([True]), torch.tensor([2]), torch.tensor([1])
    wait = tensor(waits[i])
    for arguments, expected in [
        ((yes, k, v), density[i, 2, 1]),
        ((yes, UNKNOWN, v), density[i, :, 1].sum()),
        ((yes, UNKNOWN, UNKNOWN), density[i].sum()),
        ((~yes, k, v), survival[i]),
        ((yes, k, v, tensor(1e-12)), density[i, 2, 1] * 1e-12),
        (
            (yes, UNKNOWN, UNKNOWN, tensor(waits[i + 900] - waits[i])),
            survival[i] - survival[i + 900],
        ),
    ]:
        assert_allclose(event.log_likelihood(wait, *arguments).exp(), expected, rtol=1e-6)


@pytest.mark.parametrize("silence", [0.0, 1.5])
def test_an_event_that_may_not_come_follows_from_its_intensity(event, silence):
    event, given, never = MayFinish(event, tensor(-0.5)), tensor(silence), tensor(np.inf)
    waits, survival, density = by_integration(event, silence)
    i = 28_000
    early = np.trapezoid(density[: i + 1], waits[: i + 1], axis=0)
    assert_allclose(event.proba_within(given, tensor(waits[i]), "kv")[0], early, atol=3e-5)
    assert_allclose(event.proba_within(given, never), 1 - survival[-1], atol=1e-6)
    finish = event.log_likelihood(never, torch.tensor([False]), UNKNOWN, UNKNOWN)
    assert_allclose((finish - event.log_survival(given[None])[0]).exp(), survival[-1], atol=1e-6)

    uniforms = torch.tensor(np.random.default_rng(0).random((1, 10_000, 3)))
    drawn, types, vertices = (part[0].numpy() for part in event.sample(uniforms, given))
    shares = np.bincount((2 * types + vertices)[drawn <= waits[i]], minlength=6) / len(drawn)
    assert_allclose(shares, early.ravel(), atol=0.02)  # four standard errors at the most
    assert_allclose(np.isinf(drawn).mean(), survival[-1], atol=0.02)


def test_far_tails_stay_finite(event):
    far, yes = tensor(1e9), torch.tensor([True])
    assert event.log_likelihood(far, yes, UNKNOWN, UNKNOWN, tensor(1e-6)).isfinite()
    assert 1e9 < event.mean(far) < 1e9 + 1e3
    assert_allclose(event.mark_proba(far, "k").sum(), 1)


def test_one_component_is_scipys_logistic_cut_at_zero():
    one = torch.zeros(1, 1, 1).double()
    event = LogisticMixture(one[0], tensor([0.5]).log(), tensor([3.0]), one, one)
    logistic, waits = stats.logistic(1.5, 0.5), [0.0, 1.0, 4.0]
    expected = logistic.logsf(waits) - logistic.logsf(0)
    assert_allclose(event.log_survival(tensor(waits))[0], expected, atol=1e-12)


@given(st.floats(-30, 30), st.floats(-30, 30))
@settings(derandomize=True, deadline=None)
def test_mean_softplus(start, rise):
    expected = integrate.quad(lambda u: np.logaddexp(0, start + rise * u), 0, 1, epsabs=0)[0]
    assert_allclose(mean_softplus(tensor(start), tensor(rise)), expected, rtol=2e-6)


def test_mean_softplus_has_right_gradients_on_every_branch():
    start, rise = tensor(0.0, 0.0, -3.0, 2.0), tensor(0.0, 1.0, 3.0, -0.1)
    assert torch.autograd.gradcheck(mean_softplus, (start.requires_grad_(), rise.requires_grad_()))
