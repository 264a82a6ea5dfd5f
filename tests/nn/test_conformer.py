import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from sktime_ext._training.devices import build_seeded
from sktime_ext.nn import (
    Augmentation,
    ConformerEncoder,
    ConvolutionModule,
    ConvSubsampling,
    Dropout,
    Packing,
    RelativeSelfAttention,
    SequencePooling,
)


def noise(*shape):
    return torch.tensor(np.random.default_rng(0).normal(size=shape))


def test_attention_is_the_transformer_xl_formula():
    attention = build_seeded(lambda: RelativeSelfAttention(8, 2), 0).double()
    attention.content_bias.data, attention.position_bias.data = noise(2, 2, 1, 1, 4)
    x = noise(5, 8)
    q, k, v = attention.qkv(attention.norm(x)).view(5, 3, 2, 4).unbind(1)
    u, w = attention.content_bias[:, 0, 0], attention.position_bias[:, 0, 0]
    scores = torch.empty(5, 5, 2, dtype=x.dtype)
    for i, j in np.ndindex(5, 5):
        angles = torch.tensor((i - j) / 10_000 ** (np.arange(4) / 4))
        r = attention.position(torch.cat([angles.sin(), angles.cos()])).view(2, 4)
        scores[i, j] = ((q[i] + u) * k[j] + (q[i] + w) * r).sum(1) / 2
    expected = attention.out(torch.einsum("ijh,jhd->ihd", scores.softmax(1), v).flatten(1))
    assert_close(attention(x, Packing(x[None])), expected)


def test_attention_gradient_matches_finite_differences():
    attention = build_seeded(lambda: RelativeSelfAttention(4, 2), 0).double()
    packing = Packing(torch.empty(2, 4, 4), [4, 2])
    assert torch.autograd.gradcheck(lambda x: attention(x, packing), noise(6, 4).requires_grad_())


def test_convolution_module_matches_channels_first_layers():
    module = build_seeded(lambda: ConvolutionModule(6, 5), 0).double()
    x = noise(3, 7, 6).requires_grad_()
    expected = module.out(module.depthwise(module.gate(x).mT).mT.flatten(0, 1))
    actual = module(x.flatten(0, 1), Packing(x))
    assert_close(actual, expected)
    inputs, direction = [x, module.depthwise.weight], noise(21, 6)
    assert_close(*(torch.autograd.grad(out, inputs, direction) for out in (actual, expected)))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    lengths=st.lists(st.integers(1, 90), min_size=1, max_size=4),
    factor=st.sampled_from([1, 2, 3, 7, 12, 17, 32]),
    kind=st.sampled_from(["attentive", "mean", "max", "mean-max"]),
    training=st.booleans(),
)
def test_padding_reaches_nothing(lengths, factor, kind, training):
    """In training this covers BatchNorm's statistics as well."""

    def run(x):
        parts = (
            ConvSubsampling(2, 8, factor),
            ConformerEncoder(8, 2, 2, 5),
            SequencePooling(8, kind),
        )
        front, encoder, pooling = torch.nn.ModuleList(parts).double().train(training)
        frames, counts = front(x, lengths)
        assert counts == [-(-n // factor) for n in lengths]
        return pooling(encoder(frames, counts), counts)

    tight = noise(len(lengths), max(lengths), 2)
    loose = torch.full((len(lengths), max(lengths) + 45, 2), torch.nan, dtype=tight.dtype)
    for i, n in enumerate(lengths):
        loose[i, :n] = tight[i, :n]
    assert_close(build_seeded(lambda: run(loose), 0), build_seeded(lambda: run(tight), 0))


def test_mean_max_pooling_values():
    x = torch.tensor([[[1.0], [3.0], [50.0]]])
    assert SequencePooling(1, "mean-max")(x, [2]).tolist() == [[2, 3]]


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    dropout = Dropout(p)
    dropout.generator = torch.Generator().manual_seed(0)
    result = dropout(torch.ones(100_001, 8))
    assert_close((result == 0).float().mean(0), torch.full([8], p), atol=0.007, rtol=0)
    assert result.mean() == pytest.approx(1, abs=0.005)
    assert dropout.eval()(result) is result


@pytest.mark.parametrize("ordered", [False, True])
def test_augmentation_reads_no_padding_and_fades_to_nothing(ordered):
    augmentation = Augmentation(3, 4, ordered)
    augmentation.generator = torch.Generator().manual_seed(0)
    x, lengths = noise(2, 20, 3).float(), torch.tensor([20.0, 8.0])
    x[1, 8:] = 1e6
    assert 0.1 < (augmentation(x, lengths) - x)[1, :8].abs().max() < 100
    for _ in range(100):
        augmentation.steer(torch.tensor(0.5), target=0.05)
    result = augmentation(x, lengths)
    assert_close(result[0], x[0], atol=1e-4, rtol=0)
    assert_close(result[1, :8], x[1, :8], atol=1e-4, rtol=0)


def test_attention_in_blocks_gives_the_same_values_and_gradients(monkeypatch):
    encoder = build_seeded(lambda: ConformerEncoder(8, 1, 2, 3), 0).double()
    x = torch.linspace(0, 900, 3 * 23 * 8, dtype=torch.float64).sin().view(3, 23, 8)

    def results():
        output = encoder(x, [23, 9, 17])
        return output, *torch.autograd.grad((output * x).sum(), list(encoder.parameters()))

    whole = results()
    monkeypatch.setattr("sktime_ext.nn.conformer._MAX_SCORES", 2 * 3 * 23 * 5)
    torch.testing.assert_close(results(), whole)
