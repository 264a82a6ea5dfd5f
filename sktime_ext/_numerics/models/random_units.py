"""Random tanh units of a few columns each, with which a ridge model learns interactions."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

_N_INPUTS = 4
_SPREAD = 2.0  # of a unit's input, in deviations; from 1.5 to 2.5 is as accurate


class RandomUnits(NamedTuple):
    """Unit k is ``tanh(weights[k] @ row[columns[k]] + biases[k])``."""

    columns: np.ndarray
    weights: np.ndarray
    biases: np.ndarray


def draw_units(table: np.ndarray, n_units: int, rng: np.random.Generator) -> RandomUnits:
    """Return units on the standardized columns of a float32 table, each centred on a random row."""
    deviations = table.std(axis=0)
    varying = np.flatnonzero(deviations > 1e-5)  # columns are of order 1, so less is rounding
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
    return np.hstack([table, np.tanh((matrix @ table.T).T + biases, order="C")])
