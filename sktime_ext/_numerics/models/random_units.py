"""Random tanh units of a few columns each, with which a ridge model learns interactions."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..cleaning.readings import RESOLUTION

_N_INPUTS = 4
_BLOCK_ROWS = 64  # their transposes stay in the cache
_SPREAD = 2.0  # of a unit's input, in deviations; from 1.5 to 2.5 is as accurate


class RandomUnits(NamedTuple):
    """Unit k is ``tanh(weights[k] @ row[columns[k]] + biases[k])``."""

    columns: np.ndarray
    weights: np.ndarray
    biases: np.ndarray


def draw_units(table: np.ndarray, n_units: int, rng: np.random.Generator) -> RandomUnits:
    """Return units on the standardized columns of a float32 table, each centred on a random row."""
    deviations = table.std(axis=0)
    varying = np.flatnonzero(deviations > RESOLUTION)
    columns = rng.choice(varying, (n_units if len(varying) else 0, _N_INPUTS))
    weights = rng.normal(size=columns.shape)
    weights *= _SPREAD / np.linalg.norm(weights, axis=1, keepdims=True) / deviations[columns]
    centers = table[rng.integers(len(table), size=(len(columns), 1)), columns]
    biases = rng.normal(size=len(columns)) - (weights * centers).sum(axis=1)
    return RandomUnits(columns.astype(np.int32), weights.astype("f4"), biases.astype("f4"))


def with_units(table: np.ndarray, units: RandomUnits) -> np.ndarray:
    """Return the table followed by the units' outputs. No digit depends on the other rows."""
    columns, weights, biases = units
    starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    matrix = csr_array((weights.ravel(), columns.ravel(), starts), (len(columns), table.shape[1]))
    out = np.empty((len(table), table.shape[1] + len(biases)), np.float32)
    for start in range(0, len(table), _BLOCK_ROWS):
        rows, part = table[start : start + _BLOCK_ROWS], out[start : start + _BLOCK_ROWS]
        part[:, : table.shape[1]] = rows
        part[:, table.shape[1] :] = np.tanh(matrix @ rows.T + biases[:, None]).T
    return out
