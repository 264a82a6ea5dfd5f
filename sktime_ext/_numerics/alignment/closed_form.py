"""Shrunk whitening of both sides, then the SVD of their cross-covariance."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..blocks import BLOCK_ROWS
from ..whitening.maps import solve
from ..whitening.moments import diagonalise, measure
from ..whitening.row_blocks import affine
from .retrieval import TEMPERATURES, Pairs, contrastive_losses

# The first of each of these settings did best on translations. The others are taken if their
# held-out loss is clearly lower: small differences in that loss do not predict retrieval.
_ODDS = 1.0, 0.2, 0.003, 3.0  # of the shrinkage, as multiples of the columns per pair
_POWERS = 2.7, 1.5, 0.6  # of the singular values
# The weakest component is replaced by a constant, at this share of a typical row's length. Scaling
# to unit length then keeps some information on the length, which is alike within a pair.
_ANCHORS = 0.8, 0.0
_FEWEST_FOR_ANCHOR = 16  # with fewer components, none can be given up
_CLEARLY_LOWER = 0.85
# Training is most accurate somewhat above the temperature that minimizes the closed form's loss.
_WARMER = 1.4
_UNIT_RATIO = 8  # a column further than this from the median deviation is in other units


class Side(NamedTuple):
    """The principal axes of one kind of embedding."""

    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (d, r): centered rows to principal scores
    variances: np.ndarray  # (r,)

    def whitening(self, shrinkage: float) -> np.ndarray:
        """Return the factors that whiten the scores, under a shrunk covariance."""
        target = self.variances.sum() / len(self.mean)
        return 1 / np.sqrt((1 - shrinkage) * self.variances + shrinkage * target)


class Map(NamedTuple):
    """Rows go to ``(X - mean) @ whitening @ rotation + bias``."""

    mean: np.ndarray
    whitening: np.ndarray
    rotation: np.ndarray
    bias: np.ndarray
    variances: np.ndarray  # of the whitened columns, which shrinkage leaves unequal

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Return the mapped rows, before they are scaled to unit length."""
        return (X - self.mean) @ self.whitening @ self.rotation + self.bias

    def anchored(self, anchor: float) -> "Map":
        """Return the map with one more, constant output: `anchor` times a typical row's length."""
        if anchor == 0:
            return self
        length = np.sqrt(self.variances @ np.square(self.rotation).sum(axis=1))
        rotation = np.pad(self.rotation, [(0, 0), (0, 1)])
        return self._replace(rotation=rotation, bias=np.append(self.bias, anchor * length))

    def whiten(self, X: np.ndarray) -> np.ndarray:
        """Return the whitened rows in float32."""
        return affine(X, self.whitening, self.mean, np.dtype(np.float32), None)


Maps = tuple[Map, Map]  # of X and of Y


class Decomposition(NamedTuple):
    """Both sides' whitening, and the SVD of the cross-covariance after it."""

    sides: tuple[Side, Side]
    gains: tuple[np.ndarray, np.ndarray]  # that whiten each side's scores
    vectors: tuple[np.ndarray, np.ndarray]  # the left and the right singular vectors
    values: np.ndarray

    def maps(self, power: float, width: int) -> Maps:
        """Return both maps. A `power` of the singular values weights the components."""
        weights = (self.values[:width] / (self.values[0] or 1)) ** power
        weights /= np.sqrt(np.square(weights).mean()) or 1
        bias = np.zeros(len(weights))
        x_map, y_map = (
            Map(
                side.mean,
                side.axes * gains,
                vectors[:, :width] * weights,
                bias,
                side.variances * gains**2,
            )
            for side, gains, vectors in zip(self.sides, self.gains, self.vectors, strict=True)
        )
        return x_map, y_map


class Summary(NamedTuple):
    """All that the closed form needs to know of the pairs."""

    x: Side
    y: Side
    cross: np.ndarray  # the cross-covariance of the principal scores

    def decompose(self, shrinkage: float) -> Decomposition:
        """Whiten both sides with this shrinkage, and take the SVD."""
        gains = self.x.whitening(shrinkage), self.y.whitening(shrinkage)
        left, values, right = np.linalg.svd(self.cross * gains[0][:, None] * gains[1], False)
        # Each pair of vectors can have either sign. This one does not depend on LAPACK's choice.
        signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(values))])
        return Decomposition((self.x, self.y), gains, (left * signs, right.T * signs), values)


class Choice(NamedTuple):
    """The settings of the closed form, and the temperature for refining it."""

    shrinkage: float
    power: float
    anchor: float
    temperature: float

    def maps(self, summary: Summary, width: int) -> Maps:
        """Return the closed form, with room left for the anchor. Refining is best done without."""
        return summary.decompose(self.shrinkage).maps(self.power, width - (self.anchor > 0))


def summarise(pairs: Pairs, used: np.ndarray) -> Summary:
    """Return the summary of the pairs that the mask `used` marks."""
    x, y = _side(pairs.X, used), _side(pairs.Y, used)
    rows = np.flatnonzero(used)
    is_wide = len(rows) < max(len(x.mean), len(y.mean))  # then the scores are the smaller form
    cross = np.zeros(
        (len(x.variances), len(y.variances)) if is_wide else (len(x.mean), len(y.mean))
    )
    for start in range(0, len(rows), BLOCK_ROWS):
        some = rows[start : start + BLOCK_ROWS]
        a, b = pairs.X[some] - x.mean, pairs.Y[some] - y.mean
        cross += (a @ x.axes).T @ (b @ y.axes) if is_wide else a.T @ b
    return Summary(x, y, (cross if is_wide else x.axes.T @ cross @ y.axes) / (len(rows) - 1))


def choose(
    folds: list[tuple[Summary, Pairs]],
    columns_per_pair: float,
    n_components: int,
    shrinkage: float | None,
) -> Choice:
    """Return the settings with the least loss on held-out pairs. `shrinkage` fixes that one."""
    odds = columns_per_pair * np.array(_ODDS)
    shrinkages = (odds / (1 + odds)).tolist() if shrinkage is None else [shrinkage]
    anchors = _ANCHORS if n_components >= _FEWEST_FOR_ANCHOR else (0.0,)
    shapes = list(product(_POWERS, anchors))
    losses = np.zeros((len(shrinkages), len(shapes), len(TEMPERATURES)))
    for (summary, held_out), (row, share) in product(folds, enumerate(shrinkages)):
        decomposition = summary.decompose(share)
        for column, (power, anchor) in enumerate(shapes):
            x_map, y_map = decomposition.maps(
                _scaled_power(power, share), n_components - (anchor > 0)
            )
            maps = x_map.anchored(anchor), y_map.anchored(anchor)
            losses[row, column] += held_out_losses(maps, held_out)
    least = losses.min(axis=-1)
    best = least.argmin() if least.min() < _CLEARLY_LOWER * least[0, 0] else 0
    row, column = divmod(int(best), len(shapes))
    (power, anchor), share = shapes[column], shrinkages[row]
    temperature = _WARMER * float(TEMPERATURES[losses[row, shapes.index((power, 0.0))].argmin()])
    return Choice(share, _scaled_power(power, share), anchor, temperature)


def _scaled_power(power: float, shrinkage: float) -> float:
    return power * max(1 - shrinkage, 0.2)  # shrinkage has already damped the weak components


def part_way(start: Maps, end: Maps, share: float) -> Maps:
    """Return the maps that lie a `share` of the way from `start` to `end`."""
    x_map, y_map = (
        a._replace(
            rotation=a.rotation + share * (b.rotation - a.rotation),
            bias=a.bias + share * (b.bias - a.bias),
        )
        for a, b in zip(start, end, strict=True)
    )
    return x_map, y_map


def best_share(start: Maps, end: Maps, anchor: float, held_out: Pairs) -> float:
    """Return how far toward `end` the held-out pairs gain, from 0 to 1."""
    shares = np.linspace(0, 1, 5).tolist()
    losses = []
    for share in shares:
        x_map, y_map = part_way(start, end, share)
        maps = x_map.anchored(anchor), y_map.anchored(anchor)
        losses.append(held_out_losses(maps, held_out).min())
    return shares[int(np.argmin(losses))]


def held_out_losses(maps: Maps, pairs: Pairs) -> np.ndarray:
    """Return the contrastive loss of the mapped pairs at each of `TEMPERATURES`."""
    return contrastive_losses(pairs._replace(X=maps[0].apply(pairs.X), Y=maps[1].apply(pairs.Y)))


def _side(X: np.ndarray, used: np.ndarray) -> Side:
    moments = measure(X, None if used.all() else used.astype(np.float64), 0, None)
    assert moments is not None
    # Shrinkage toward one variance would erase columns in small units, so those are rescaled.
    spread = np.sqrt(moments.variances)
    factors = np.ones(len(spread))
    if spread.any():
        median = np.median(spread[spread > 0])
        is_odd = (spread > median * _UNIT_RATIO) | (spread < median / _UNIT_RATIO)
        np.divide(median, spread, out=factors, where=is_odd & (spread > 0))
    scaled, all_factors = moments._replace(mean=moments.mean * factors), np.append(factors, 1)
    if moments.root is not None:
        scaled = scaled._replace(root=moments.root * all_factors)
    elif moments.products is not None:
        scaled = scaled._replace(products=moments.products * all_factors * all_factors[:, None])
    diagonalise(scaled)
    principal = solve(scaled, "pca", None, 0.0)[0]
    return Side(moments.mean, principal.axes * factors[:, None], principal.variances)
