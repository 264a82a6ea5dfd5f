"""Distributions of the next event's wait, type and vertex, for a batch of n histories.

In shapes and in ``einsum``: n histories, t waits, k types, v vertices, g groups, c components.
A mark is a type or a vertex. One below zero is unknown, and is summed over.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from numpy.polynomial.legendre import leggauss
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

_LOG_WAIT_RANGE = 32.0  # quantiles are sought from exp(-32) to exp(32) mean waits
_NODES, _WEIGHTS = leggauss(96)


class NextEvent(ABC):
    """What follows each of n histories. Waits run from the history's last event."""

    @abstractmethod
    def log_survival(self, waits: Tensor) -> Tensor:
        """Return the log-probability that nothing happens within `waits`, of shape (n, t)."""

    @abstractmethod
    def intensity(self, waits: Tensor, marks: str) -> Tensor:
        """Return the intensity at `waits` (n, t), with the further axes `marks`: k, v or kv."""

    @abstractmethod
    def log_likelihood(
        self,
        wait: Tensor,
        observed: Tensor,
        types: Tensor,
        vertices: Tensor,
        width: Tensor | None = None,
    ) -> Tensor:
        """Return the log-density of an event at `wait` where `observed`, and elsewhere of silence.

        With `width`, the log-probability of an event in ``[wait, wait + width]`` stands in for
        the density. All have shape (n,).
        """

    @abstractmethod
    def mean(self, silence: Tensor) -> Tensor:
        """Return the expected wait, given that it exceeds `silence` (n,)."""

    @abstractmethod
    def mark_proba(self, silence: Tensor, marks: str) -> Tensor:
        """Return the probabilities of the `marks`, given that the wait exceeds `silence` (n,)."""

    def given_open(self, is_open: Tensor) -> "NextEvent":
        """Return the distributions, given that an event comes wherever `is_open` (n,)."""
        return self

    def mark_proba_at(self, waits: Tensor, marks: str) -> Tensor:
        """Return the probabilities of the `marks` of an event at each of `waits` (n, t)."""
        intensity = self.intensity(waits, marks)
        return intensity / intensity.sum(tuple(range(2, intensity.ndim)), keepdim=True)

    def quantiles(self, levels: Tensor, silence: Tensor, n_halvings: int = 40) -> Tensor:
        """Return the waits at `levels` (n, t), given `silence` (n,), by bisecting their logs."""
        silence = silence[:, None]
        goal = self.log_survival(silence) + torch.log1p(-levels)
        log_extra = torch.zeros_like(goal)
        for halving in range(1, n_halvings + 1):
            too_early = self.log_survival(silence + log_extra.exp()) - goal
            log_extra += too_early.sign() * (_LOG_WAIT_RANGE / 2**halving)
        return silence + log_extra.exp()

    def proba_within(self, silence: Tensor, until: Tensor, marks: str = "") -> Tensor:
        """Return the probability that the event comes by `until` (n,), given `silence` (n,).

        With `marks`, it is split by the event's marks. `until` may be infinite.
        """
        bounded = until.isfinite()
        until = torch.where(bounded, until, silence)
        log_later = self.log_survival(torch.stack([silence, until], 1)).diff()[:, 0].clamp(max=0)
        log_later = torch.where(bounded, log_later, -math.inf)
        total = -log_later.expm1()
        if not marks:
            return total
        later = _scale_rows(self.mark_proba(until, marks), log_later.exp())
        parts = (self.mark_proba(silence, marks) - later).clamp(min=1e-30)
        return _scale_rows(parts, total / parts.flatten(1).sum(1))

    def sample(self, uniforms: Tensor, silence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Turn `uniforms` (n, t, 3) into waits, types and vertices (n, t), given `silence` (n,)."""
        waits = self.quantiles(uniforms[..., 0], silence, n_halvings=24)  # to six digits
        joint = self.mark_proba_at(waits, "kv")
        marks = _choose(joint.flatten(2), uniforms[..., 1])
        return waits, marks // joint.shape[-1], marks % joint.shape[-1]


@dataclass
class MayFinish(NextEvent):
    """A next event that may never come. `mean` and `mark_proba` suppose that it does."""

    event: NextEvent  # given that it comes
    logits: Tensor  # (n,): the log-odds that the sequence is finished

    def log_survival(self, waits: Tensor) -> Tensor:
        """Return the log-probability that nothing happens within `waits`, which may be infinite."""
        bounded = waits.isfinite()
        later = self.event.log_survival(torch.where(bounded, waits, 0))
        logits = self.logits[:, None]
        return logsigmoid(-logits) + torch.where(bounded, later.logaddexp(logits), logits)

    def comes(self, waits: Tensor) -> Tensor:
        """Return the probability that an event is still to come after `waits` (n, t) of silence."""
        return self.log_odds_to_come(waits).sigmoid()

    def log_odds_to_come(self, waits: Tensor) -> Tensor:
        """Return the logit of `comes`."""
        return self.event.log_survival(waits) - self.logits[:, None]

    def given_open(self, is_open: Tensor) -> "MayFinish":
        """Return the distributions, given that an event comes wherever `is_open` (n,)."""
        return MayFinish(self.event, self.logits.masked_fill(is_open, -math.inf))

    def intensity(self, waits: Tensor, marks: str) -> Tensor:
        """Return the event's intensity, times the probability that it is still to come."""
        rates = self.event.intensity(waits, marks)
        return rates * self.comes(waits).view(*rates.shape[:2], *[1] * len(marks))

    def log_likelihood(
        self,
        wait: Tensor,
        observed: Tensor,
        types: Tensor,
        vertices: Tensor,
        width: Tensor | None = None,
    ) -> Tensor:
        """Explain a silence by a late event or by none; an infinite one, by none."""
        bounded = wait.isfinite()
        finite = torch.where(bounded, wait, 0)
        event = self.event.log_likelihood(finite, observed, types, vertices, width)
        silent = torch.where(bounded, event.logaddexp(self.logits), self.logits)
        return logsigmoid(-self.logits) + torch.where(observed, event, silent)

    def mean(self, silence: Tensor) -> Tensor:
        """Return the expected wait, given that the event comes."""
        return self.event.mean(silence)

    def quantiles(self, levels: Tensor, silence: Tensor, n_halvings: int = 40) -> Tensor:
        """Return the waits at `levels` (n, t), given that the event comes."""
        return self.event.quantiles(levels, silence, n_halvings)

    def mark_proba(self, silence: Tensor, marks: str) -> Tensor:
        """Return the probabilities of the `marks`, given that the event comes."""
        return self.event.mark_proba(silence, marks)

    def mark_proba_at(self, waits: Tensor, marks: str) -> Tensor:
        """Return the probabilities of the `marks` of an event at each of `waits` (n, t)."""
        return self.event.mark_proba_at(waits, marks)

    def proba_within(self, silence: Tensor, until: Tensor, marks: str = "") -> Tensor:
        """Return the probability that an event comes, and does so by `until` (n,)."""
        within = self.event.proba_within(silence, until, marks)
        return _scale_rows(within, self.comes(silence[:, None])[:, 0])

    def sample(self, uniforms: Tensor, silence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Draw as the event does, with an infinite wait where the sequence finishes."""
        comes = self.comes(silence[:, None]) if silence.any() else (-self.logits[:, None]).sigmoid()
        finishes = uniforms[..., 0] >= comes
        levels = torch.where(finishes, 0.5, uniforms[..., 0] / comes)
        rescaled = torch.cat([levels[..., None], uniforms[..., 1:]], -1)
        waits, types, vertices = self.event.sample(rescaled, silence)
        return waits.masked_fill(finishes, math.inf), types, vertices


@dataclass
class LogisticMixture(NextEvent):
    """A mixture of logistic densities cut off at zero, in groups that share their marks.

    A component's hazard is ``sigmoid(wait / scale - shape) / scale``. A very negative shape makes
    it exponential and a large one a narrow peak. The hazard is always finite and the tail always
    exponential, so no rare component can blow up the mean.
    """

    log_weights: Tensor  # (n, c), with the components of a group side by side
    log_scales: Tensor  # (n, c)
    shapes: Tensor  # (n, c)
    log_types: Tensor  # (n, g, k)
    log_vertices: Tensor | None = None  # (n, g, v); None for a single vertex

    def __post_init__(self) -> None:
        self._rates = (-self.log_scales).exp()
        self._log_uncut = self.log_weights - logsigmoid(self.shapes)

    def log_survival(self, waits: Tensor) -> Tensor:
        """Return the log-probability that nothing happens within `waits`, of shape (n, t)."""
        return self._surviving(waits)[1].logsumexp(-1)

    def intensity(self, waits: Tensor, marks: str) -> Tensor:
        """Return the components' hazards, weighted by their chances of having survived."""
        z, surviving = self._surviving(waits)
        return self._mix(surviving.softmax(-1) * z.sigmoid() * self._rates[:, None], marks)

    def log_likelihood(
        self,
        wait: Tensor,
        observed: Tensor,
        types: Tensor,
        vertices: Tensor,
        width: Tensor | None = None,
    ) -> Tensor:
        """Sum survival times hazard times the marks' probabilities over the components."""
        z, surviving = (part[:, 0] for part in self._surviving(wait[:, None]))
        if width is None:
            event = logsigmoid(z) - self.log_scales
        else:  # a difference of two sigmoids, in a form that does not cancel
            step = width[:, None] * self._rates
            event = logsigmoid(z + step) + torch.log(-torch.expm1(-step))
        marks = _pick(self.log_types, types)
        if self.log_vertices is not None:
            marks = marks + _pick(self.log_vertices, vertices)
        event = (event.unflatten(1, (marks.shape[1], -1)) + marks[..., None]).flatten(1)
        return (surviving + torch.where(observed[:, None], event, 0)).logsumexp(-1)

    def mean(self, silence: Tensor) -> Tensor:
        """Return the expected wait in closed form: a survivor is again a cut logistic."""
        z, surviving = (part[:, 0] for part in self._surviving(silence[:, None]))
        return silence + (surviving.softmax(-1) * cut_logistic_mean(-z) / self._rates).sum(-1)

    def mark_proba(self, silence: Tensor, marks: str) -> Tensor:
        """Return the groups' marks, weighted by their chances of having survived."""
        return self._mix(self._surviving(silence[:, None])[1].softmax(-1), marks)[:, 0]

    def mark_proba_at(self, waits: Tensor, marks: str) -> Tensor:
        """Weigh the components in logarithms, since all their hazards may underflow."""
        z, surviving = self._surviving(waits)
        log_density = surviving + logsigmoid(z) - self.log_scales[:, None]
        return self._mix(log_density.softmax(-1), marks)

    def sample(self, uniforms: Tensor, silence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Draw a component, then its wait in closed form, and the marks of its group."""
        if silence.any():
            weights = self._surviving(silence[:, None])[1][:, 0].softmax(-1)
        else:
            weights = self.log_weights.exp()
        upper = weights.cumsum(-1)
        levels = uniforms[..., 0] * upper[:, -1:]
        chosen = torch.searchsorted(upper, levels).clamp(max=upper.shape[1] - 1)
        # The rest of the same uniform number gives the wait, so stratified draws stay stratified.
        survival = ((upper.gather(1, chosen) - levels) / weights.gather(1, chosen)).clamp(1e-300, 1)
        rates, shapes = self._rates.gather(1, chosen), self.shapes.gather(1, chosen)
        log_tail = logsigmoid(shapes - silence[:, None] * rates) + survival.log()
        z = torch.log(-log_tail.expm1()) - log_tail
        waits = torch.maximum((z + shapes) / rates, silence[:, None])
        history = torch.arange(len(chosen), device=chosen.device)[:, None]
        group = chosen // (upper.shape[1] // self.log_types.shape[1])
        types = _choose(self.log_types[history, group].exp(), uniforms[..., 1])
        if self.log_vertices is None:
            return waits, types, torch.zeros_like(types)
        return waits, types, _choose(self.log_vertices[history, group].exp(), uniforms[..., 2])

    def _surviving(self, waits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the standardized waits, and log(weight * survival), each of shape (n, t, c)."""
        z = waits[..., None] * self._rates[:, None] - self.shapes[:, None]
        return z, self._log_uncut[:, None] + logsigmoid(-z)

    def _mix(self, weights: Tensor, marks: str) -> Tensor:
        groups = weights.unflatten(-1, (self.log_types.shape[1], -1)).sum(-1)
        one_vertex = torch.zeros_like(self.log_types[..., :1])
        vertices = one_vertex if self.log_vertices is None else self.log_vertices
        tables = [(self.log_types if mark == "k" else vertices).exp() for mark in marks]
        return torch.einsum(f"ntg,{','.join('ng' + m for m in marks)}->nt{marks}", groups, *tables)


@dataclass
class SoftplusIntensity(NextEvent):
    """The intensity ``base + softness * softplus(slope * wait + level)`` of Zuo et al. 2020."""

    levels: Tensor  # (n, k, v)
    slopes: Tensor  # (k, v)
    softness: Tensor  # (k, v)
    base: Tensor  # (k, v)

    def log_survival(self, waits: Tensor) -> Tensor:
        """Return minus the integral of the intensity, of shape (n, t)."""
        return -self._integral(torch.zeros_like(waits), waits)

    def intensity(self, waits: Tensor, marks: str) -> Tensor:
        """Return the intensity at `waits` (n, t), summed over the axes that `marks` lacks."""
        rates = self.base + self.softness * softplus(self._argument(waits))
        return torch.einsum(f"ntkv->nt{marks}", rates)

    def log_likelihood(
        self,
        wait: Tensor,
        observed: Tensor,
        types: Tensor,
        vertices: Tensor,
        width: Tensor | None = None,
    ) -> Tensor:
        """Return the log-intensity of the marks, less the integral over all marks."""
        rates = self.intensity((wait if width is None else wait + width / 2)[:, None], "kv")[:, 0]
        k, v = (torch.arange(size, device=wait.device) for size in rates.shape[1:])
        of_type = (types[:, None] == k) | (types[:, None] < 0)
        at_vertex = (vertices[:, None] == v) | (vertices[:, None] < 0)
        event = (rates * of_type[:, :, None] * at_vertex[:, None]).sum((1, 2))
        if width is not None:
            chance = -torch.expm1(-self._integral(wait[:, None], width[:, None]))[:, 0]
            event = chance * event / rates.sum((1, 2))
        return self.log_survival(wait[:, None])[:, 0] + torch.where(observed, event.log(), 0)

    def mean(self, silence: Tensor) -> Tensor:
        """Return the expected wait by quadrature."""
        waits, weights = self._quadrature(silence)
        weights = weights * self.intensity(waits, "")
        return (weights * waits).sum(-1) / weights.sum(-1)

    def mark_proba(self, silence: Tensor, marks: str) -> Tensor:
        """Return the integral of each mark's intensity times the survival, by quadrature."""
        waits, weights = self._quadrature(silence)
        mass = torch.einsum("nt,nt...->n...", weights, self.intensity(waits, marks))
        return mass / mass.sum(tuple(range(1, mass.ndim)), keepdim=True)

    def _argument(self, waits: Tensor) -> Tensor:
        return self.levels[:, None] + self.slopes * waits[..., None, None]

    def _integral(self, start: Tensor, width: Tensor) -> Tensor:
        average = mean_softplus(self._argument(start), self.slopes * width[..., None, None])
        return width * (self.base + self.softness * average).sum((-2, -1))

    def _quadrature(self, silence: Tensor) -> tuple[Tensor, Tensor]:
        """Return Gauss-Legendre waits, even in the log, and their weights times the survival."""
        tails = silence.new_tensor([1e-5, 1 - 1e-7]).expand(len(silence), 2)
        low, high = (self.quantiles(tails, silence, 12) - silence[:, None]).log().split(1, dim=1)
        extra = torch.lerp(low - 0.01, high + 0.01, silence.new_tensor((_NODES + 1) / 2)).exp()
        waits = silence[:, None] + extra
        survival = (-self._integral(silence[:, None], extra)).exp()
        return waits, silence.new_tensor(_WEIGHTS) * extra * survival


def cut_logistic_mean(location: Tensor) -> Tensor:
    """Return the mean of the positive part of a logistic distribution with scale 1."""
    location = location.clamp(min=-30)  # by there it is exponential, and the ratio would be 0 / 0
    return softplus(location) / location.sigmoid()


def mean_softplus(start: Tensor, rise: Tensor) -> Tensor:
    """Return the mean of softplus over ``[start, start + rise]``, in closed form."""
    # Over a short stretch the closed form cancels, and two Gauss points are as good as exact.
    short = rise.abs() < 0.25
    middle, offset = start + rise / 2, rise / math.sqrt(12)
    gauss = (softplus(middle - offset) + softplus(middle + offset)) / 2
    exact = _softplus_integral(start + rise) - _softplus_integral(start)
    return torch.where(short, gauss, exact / torch.where(short, 1, rise))


def _softplus_integral(x: Tensor) -> Tensor:
    """Return the dilogarithm ``-Li2(-exp(x))``, by its Bernoulli series and its reflection."""
    positive = x > 0
    u = softplus(torch.where(positive, -x, x))
    v = u * u
    series = u + v / 4 + u * v * (1 / 36 - v * (1 / 3600 - v * (1 / 211_680 - v / 10_886_400)))
    return torch.where(positive, x * x / 2 + math.pi**2 / 6 - series, series)


def _choose(proba: Tensor, uniforms: Tensor) -> Tensor:
    """Draw an index of the last axis of `proba`, by inverting its distribution function."""
    return (proba.cumsum(-1)[..., :-1] < uniforms[..., None]).sum(-1)


def _scale_rows(values: Tensor, factors: Tensor) -> Tensor:
    return values * factors.view(-1, *[1] * (values.ndim - 1))


def _pick(log_proba: Tensor, marks: Tensor) -> Tensor:
    """Return each group's log-probability (n, g) of one mark per history; an unknown one has 0."""
    index = marks.clamp(min=0).expand(log_proba.shape[1], 1, -1)
    return log_proba.permute(1, 2, 0).gather(1, index)[:, 0].T * (marks >= 0)[:, None]
