"""A linear map of a table's rows and of random units on them, many time points at a time."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels import inner, kernel
from ..simd.lanes import MAX_LANES as LANES
from ..simd.lanes import at_least, at_most, full, load, store
from ..simd.tiles import new_tile, read_tile, write_tile


class UnitModel(NamedTuple):
    """``intercepts + linear @ table + coef @ squash(biases + weights @ table[rows])``."""

    intercepts: np.ndarray  # (n_outputs,)
    linear_rows: np.ndarray  # (n_linear,)
    linear: np.ndarray  # (n_linear, n_outputs)
    rows: np.ndarray  # (n_units, n_inputs)
    weights: np.ndarray  # (n_units, n_inputs)
    biases: np.ndarray  # (n_units,)
    coef: np.ndarray  # (n_units, n_outputs)


@kernel(fastmath={"contract"})
def unit_outputs(
    table: np.ndarray, rows: np.ndarray, weights: np.ndarray, biases: np.ndarray
) -> np.ndarray:
    """Return (n_units, n_points), in float32 like the table."""
    out = np.empty((len(rows), table.shape[1]), np.float32)
    tile, outputs = new_tile(len(table), table), new_tile(len(rows), table)
    for start in range(0, table.shape[1], LANES):
        read_tile(table, start, tile)
        for unit in range(len(rows)):
            store(outputs, unit, _unit(tile, rows, weights, biases, unit))
        write_tile(outputs, start, out)
    return out


@kernel(fastmath={"contract"})
def predict_units(
    table: np.ndarray,
    intercepts: np.ndarray,
    linear_rows: np.ndarray,
    linear: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    coef: np.ndarray,
) -> np.ndarray:
    """Return (n_outputs, n_points). No digit depends on the other points."""
    out = np.empty((len(intercepts), table.shape[1]), np.float32)
    tile, sums = new_tile(len(table), table), new_tile(len(intercepts), table)
    for start in range(0, table.shape[1], LANES):
        read_tile(table, start, tile)
        for output in range(len(intercepts)):
            store(sums, output, full(sums, intercepts[output]))
        for index in range(len(linear_rows)):
            _add_to_sums(load(tile, linear_rows[index]), linear, index, sums)
        for unit in range(len(rows)):
            _add_to_sums(_unit(tile, rows, weights, biases, unit), coef, unit, sums)
        write_tile(sums, start, out)
    return out


@inner(fastmath={"contract"}, inline="always")
def _unit(
    tile: np.ndarray, rows: np.ndarray, weights: np.ndarray, biases: np.ndarray, unit: int
) -> Any:
    """Return a cubic that is close to tanh, and far quicker. It is flat from 1.5 on."""
    x = full(tile, biases[unit])
    for k in range(rows.shape[1]):
        x = x + load(tile, rows[unit, k]) * weights[unit, k]
    x = at_least(at_most(x, 1.5), -1.5)
    return x - x * x * x * (4 / 27)


@inner(fastmath={"contract"}, inline="always")
def _add_to_sums(x: Any, coef: np.ndarray, index: int, sums: np.ndarray) -> None:
    for output in range(coef.shape[1]):
        store(sums, output, load(sums, output) + x * coef[index, output])
