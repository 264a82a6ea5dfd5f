"""Encodings of time whose inner products depend on the lag alone."""

import math

import torch
from torch import Tensor, nn

_FASTEST, _SLOWEST = 4.0, 1 / 64  # the first frequencies, for times whose typical gap is 1


class TimeEncoding(nn.Module):
    """Maps t to ``a [cos(w t), sin(w t)] / sqrt(n)``; a subclass gives the n frequencies w.

    The inner product of two encodings is the mean of ``a**2 cos(w lag)``: by Bochner's theorem,
    a translation-invariant kernel. Nothing is random, in training or after it.

    Parameters
    ----------
    n_frequencies : int
        Half the size of the encoding.
    """

    def __init__(self, n_frequencies: int) -> None:
        super().__init__()
        self.n_frequencies = n_frequencies

    def frequencies(self) -> Tensor:
        """Return the angular frequencies, of shape (n_frequencies,)."""
        raise NotImplementedError

    def amplitudes(self) -> Tensor | float:
        """Return each frequency's amplitude."""
        return 1.0

    def phasors(self, times: Tensor) -> Tensor:
        """Return the complex numbers ``a exp(i w t)``, of shape (..., n_frequencies)."""
        phase, amplitudes = times[..., None] * self.frequencies(), self.amplitudes()
        return torch.complex(amplitudes * phase.cos(), amplitudes * phase.sin())

    def forward(self, times: Tensor) -> Tensor:
        """Encode times of any shape as (..., 2 * n_frequencies): the cosines, then the sines."""
        phasors = self.phasors(times)
        return torch.cat([phasors.real, phasors.imag], -1) / math.sqrt(self.n_frequencies)


class SinusoidalEncoding(TimeEncoding):
    """The fixed frequencies ``10000 ** (-i / n)`` of Zuo et al. 2020.

    Parameters
    ----------
    n_frequencies : int
        Half the size of the encoding.
    """

    ladder: Tensor

    def __init__(self, n_frequencies: int) -> None:
        super().__init__(n_frequencies)
        ladder = 10_000 ** -(torch.arange(n_frequencies) / n_frequencies)
        self.register_buffer("ladder", ladder, persistent=False)

    def frequencies(self) -> Tensor:
        """Return the fixed ladder."""
        return self.ladder


class BochnerEncoding(TimeEncoding):
    """Free frequencies: the non-parametric Bochner encoding of Xu et al. 2019.

    Parameters
    ----------
    n_frequencies : int
        Half the size of the encoding.

    Examples
    --------
    >>> import torch
    >>> from sktime_ext.nn.time_encoding import BochnerEncoding
    >>> a, b, c, d = BochnerEncoding(8)(torch.tensor([0.0, 1.5, 7.0, 8.5]))
    >>> bool(torch.isclose(a @ b, c @ d, atol=1e-5))
    True
    """

    def __init__(self, n_frequencies: int) -> None:
        super().__init__(n_frequencies)
        self.log_frequencies = nn.Parameter(_log_ladder(n_frequencies))

    def frequencies(self) -> Tensor:
        """Return the frequencies, learned as logarithms so that all move at a like rate."""
        return self.log_frequencies.exp()


class BochnerNormalEncoding(TimeEncoding):
    """A normal spectrum, reparameterised as ``mean + std * z`` (Xu et al. 2019).

    z holds evenly spaced quantiles of the standard normal, in place of random draws.

    Parameters
    ----------
    n_frequencies : int
        Half the size of the encoding.
    """

    z: Tensor

    def __init__(self, n_frequencies: int) -> None:
        super().__init__(n_frequencies)
        self.register_buffer("z", torch.special.ndtri(_levels(n_frequencies)), persistent=False)
        self.mean = nn.Parameter(torch.tensor(0.5))  # at 0, w and -w would repeat each other
        self.log_std = nn.Parameter(torch.tensor(0.0))

    def frequencies(self) -> Tensor:
        """Return the quantiles of the learned normal."""
        return self.mean + self.log_std.exp() * self.z


class BochnerFlowEncoding(TimeEncoding):
    """Frequencies from a learned inverse CDF, at evenly spaced levels (Xu et al. 2019).

    The logarithm of the inverse CDF is a line plus a sum of rising steps, so it is monotone.

    Parameters
    ----------
    n_frequencies : int
        Half the size of the encoding.
    n_steps : int, default=8
        The number of steps.
    """

    levels: Tensor

    def __init__(self, n_frequencies: int, n_steps: int = 8) -> None:
        super().__init__(n_frequencies)
        self.register_buffer("levels", _levels(n_frequencies), persistent=False)
        half_range = math.log(_FASTEST / _SLOWEST) / 2
        self.shift = nn.Parameter(torch.tensor(math.log(_FASTEST * _SLOWEST) / 2))
        self.log_slope = nn.Parameter(torch.tensor(math.log(half_range)))
        self.log_heights = nn.Parameter(torch.full((n_steps,), math.log(half_range / 2 / n_steps)))
        self.log_sharpness = nn.Parameter(torch.full((n_steps,), math.log(n_steps)))
        self.centres = nn.Parameter(_levels(n_steps))

    def inverse_cdf(self, levels: Tensor) -> Tensor:
        """Return the frequency below which each share `levels` of the spectrum lies."""
        steps = torch.tanh((levels[..., None] - self.centres) * self.log_sharpness.exp())
        line = self.shift + self.log_slope.exp() * (levels - 0.5)
        return (line + (steps * self.log_heights.exp()).sum(-1)).exp()

    def frequencies(self) -> Tensor:
        """Return the inverse CDF at the fixed levels."""
        return self.inverse_cdf(self.levels)


class MercerEncoding(TimeEncoding):
    """Harmonics of learned base frequencies, with learned coefficients (Xu et al. 2019).

    Each base frequency contributes the truncated Fourier series of one periodic kernel.

    Parameters
    ----------
    n_frequencies : int
        Half the size of the encoding.
    n_harmonics : int, default=4
        Harmonics of each base frequency.
    """

    def __init__(self, n_frequencies: int, n_harmonics: int = 4) -> None:
        super().__init__(n_frequencies)
        self.n_harmonics = n_harmonics
        n_bases = math.ceil(n_frequencies / n_harmonics)
        self.log_bases = nn.Parameter(_log_ladder(n_bases) - math.log(n_harmonics) / 2)
        self.log_coefficients = nn.Parameter(torch.zeros(n_frequencies))

    def frequencies(self) -> Tensor:
        """Return every harmonic of the first base, then of the second, and so on."""
        harmonics = torch.arange(1, self.n_harmonics + 1, device=self.log_bases.device)
        return (self.log_bases.exp()[:, None] * harmonics).flatten()[: self.n_frequencies]

    def amplitudes(self) -> Tensor:
        """Return the square roots of the Fourier coefficients."""
        return (self.log_coefficients / 2).exp()


TIME_ENCODINGS: dict[str, type[TimeEncoding]] = {
    "sinusoidal": SinusoidalEncoding,
    "bochner": BochnerEncoding,
    "bochner-normal": BochnerNormalEncoding,
    "bochner-flow": BochnerFlowEncoding,
    "mercer": MercerEncoding,
}


def _levels(n: int) -> Tensor:
    return (torch.arange(n) + 0.5) / n


def _log_ladder(n: int) -> Tensor:
    return torch.linspace(math.log(_FASTEST), math.log(_SLOWEST), n)
