"""Pairs of embeddings, and how well each row picks out its partner."""

from typing import NamedTuple, Self

import numpy as np

TEMPERATURES = np.geomspace(0.0125, 0.4, 13)
_BLOCK = 2048  # rows; a block of similarities is this squared


class Pairs(NamedTuple):
    """Row i of X goes with row i of Y. Equal rows of a side have equal ids."""

    X: np.ndarray
    Y: np.ndarray
    x_ids: np.ndarray
    y_ids: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, Y: np.ndarray) -> Self:
        """Return the pairs, with their ids."""
        return cls(X, Y, _row_ids(X), _row_ids(Y))

    def take(self, rows: np.ndarray) -> "Pairs":
        """Return some of the pairs."""
        return Pairs(*(each[rows] for each in self))

    def repeats(self) -> np.ndarray:
        """Mark [i, j] where pair j is another pair with the same X or Y, and so no wrong answer."""
        same = (self.x_ids[:, None] == self.x_ids) | (self.y_ids[:, None] == self.y_ids)
        np.fill_diagonal(same, False)
        return same

    def groups(self) -> np.ndarray:
        """Return ids that keep repeats together in a split, such as an image's captions."""
        fewer, more = sorted([self.x_ids, self.y_ids], key=np.max)
        # A side with very few distinct rows holds classes, which both halves of a split need.
        return fewer if fewer.max() >= len(fewer) // 20 else more


def unit_rows(Z: np.ndarray) -> np.ndarray:
    """Scale the rows to unit length in place, and return them. A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", Z, Z, dtype=np.float64))
    Z *= (1 / np.where(lengths > 0, lengths, 1)).astype(Z.dtype)[:, None]
    return Z


def contrastive_losses(pairs: Pairs) -> np.ndarray:
    """Return the symmetric contrastive loss at each of `TEMPERATURES`, for a few mapped pairs."""
    cosines = (unit_rows(pairs.X) @ unit_rows(pairs.Y).T).astype(np.float32)
    cosines[pairs.repeats()] = -np.inf
    losses = np.zeros(len(TEMPERATURES))
    for index, temperature in enumerate(TEMPERATURES.tolist()):
        # Cosines of -1 to 1 give exponents of at most 80 in size, which float32 can hold.
        odds = np.exp(cosines / temperature)
        totals = np.log(odds.sum(axis=0, dtype=float) * odds.sum(axis=1, dtype=float))
        losses[index] = np.mean(totals / 2 - np.log(odds.diagonal(), dtype=float))
    return losses


def top_1(pairs: Pairs, weights: np.ndarray | None = None) -> float:
    """Return the share of the rows of X whose nearest row of Y is a partner. All are unit rows."""
    n = len(pairs.X)
    nearest, best = np.zeros(n, np.intp), np.full(n, -np.inf)
    for start in range(0, n, _BLOCK):
        rows = slice(start, start + _BLOCK)
        for first in range(0, n, _BLOCK):
            cosines = pairs.X[rows] @ pairs.Y[first : first + _BLOCK].T
            columns = cosines.argmax(axis=1)
            highest = cosines[np.arange(len(cosines)), columns]
            nearest[rows] = np.where(highest > best[rows], first + columns, nearest[rows])
            best[rows] = np.maximum(highest, best[rows])
    known = pairs.x_ids * n + pairs.y_ids
    return float(np.average(np.isin(pairs.x_ids * n + pairs.y_ids[nearest], known), 0, weights))


def _row_ids(X: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0, by a 64-bit hash of their bits."""
    factors = np.random.default_rng(0).integers(2**63, size=2 * X.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(X), np.uint64)
    for start in range(0, len(X), _BLOCK):
        block = X[start : start + _BLOCK]
        # Adding zero makes -0.0 equal to 0.0.
        words = np.add(block, 0, dtype=np.result_type(X, np.float32), order="C").view(np.uint32)
        hashes[start : start + _BLOCK] = words @ factors[: words.shape[1]]
    _, first_rows, ids = np.unique(hashes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[ids]  # in order of appearance, whatever the hashes
