import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from sktime_ext.nn import time_encoding as encodings

every_encoding = pytest.mark.parametrize("name", encodings.TIME_ENCODINGS)


def perturbed(name, n_frequencies=10):
    encoding, generator = encodings.TIME_ENCODINGS[name](n_frequencies), torch.Generator()
    for parameter in encoding.parameters():
        parameter.data += torch.randn(parameter.shape, generator=generator.manual_seed(0)) / 2
    return encoding.double()


@every_encoding
@given(st.floats(-1e3, 1e3), st.floats(0, 50))
@settings(derandomize=True, deadline=None, max_examples=20)
def test_inner_products_depend_on_the_lag_alone(name, origin, lag):
    times = torch.tensor([0, lag, origin, origin + lag], dtype=torch.float64)
    a, b, c, d = perturbed(name)(times)
    assert_close(a @ b, c @ d)


@every_encoding
def test_deterministic_and_trainable(name):
    encoding, times = perturbed(name), torch.arange(6.0).double().view(2, 3)
    encoded = encoding.train()(times)
    assert encoded.shape == (2, 3, 20)
    assert torch.equal(encoded, encoding.eval()(times))
    if name != "sinusoidal":
        gradients = torch.autograd.grad(encoded.sum(), list(encoding.parameters()))
        assert all(gradient.abs().min() > 0 for gradient in gradients)


def test_sinusoidal_frequencies_are_the_transformers():
    assert_close(encodings.SinusoidalEncoding(4).frequencies(), torch.tensor([1, 0.1, 0.01, 0.001]))


def test_a_normal_spectrum_gives_a_modulated_gaussian_kernel():
    encoding, lags = perturbed("bochner-normal", 2000), torch.linspace(0, 3, 20).double()
    expected = (encoding.mean * lags).cos() * (-((encoding.log_std.exp() * lags) ** 2) / 2).exp()
    assert_close(encoding(lags) @ encoding(lags[0]), expected, atol=2e-3, rtol=0)


def test_the_learned_inverse_cdf_rises():
    assert (perturbed("bochner-flow").inverse_cdf(torch.linspace(0, 1, 200)).diff() > 0).all()


def test_one_mercer_base_is_periodic():
    encoding, time = perturbed("mercer", 4), torch.tensor(0.3).double()
    period = 2 * torch.pi / encoding.log_bases[0].exp()
    assert_close(encoding(time), encoding(time + period))
    assert not torch.allclose(encoding(time), encoding(time + period / 2))
