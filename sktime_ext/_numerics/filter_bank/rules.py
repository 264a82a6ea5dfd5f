"""Random rules over ranks, which let a linear model learn interactions as a forest of trees does.

A rule is a product of conditions such as "the mean of channel 2 is in its top third".
"""

from typing import NamedTuple

import numpy as np

from ..kernels import kernel

_N_CONDITIONS = 4  # from 2 to 4, each further one lowered the error on the benchmark sets
# A condition goes from false to true over this much of the ranks' range of 2, so that no
# prediction jumps.
_RAMP = 0.25


class Rules(NamedTuple):
    """A condition is ``slope * row[column] + offset``, clipped to between 0 and 1."""

    columns: np.ndarray  # each is (n_rules, n_conditions)
    slopes: np.ndarray
    offsets: np.ndarray


def draw_rules(table: np.ndarray, columns: np.ndarray, n_rules: int, seed: int) -> Rules:
    """Return rules on these `columns` of ranks from -1 to 1, with thresholds from random rows."""
    rng, shape = np.random.default_rng([seed, 2]), (n_rules, _N_CONDITIONS)
    columns = rng.choice(columns, shape)
    thresholds = table[rng.integers(len(table), size=shape), columns]
    slopes = (rng.choice([-1, 1], shape) / _RAMP).astype(np.float32)
    return Rules(columns, slopes, 0.5 - slopes * thresholds)


@kernel
def rule_features(
    table: np.ndarray, columns: np.ndarray, slopes: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return how far each row meets each rule, from 0 to 1."""
    zero, one = np.float32(0), np.float32(1)
    out = np.empty((len(table), len(columns)), np.float32)
    for row in range(len(table)):
        for rule in range(len(columns)):
            product = one
            for k in range(columns.shape[1]):
                met = slopes[rule, k] * table[row, columns[rule, k]] + offsets[rule, k]
                product *= min(max(met, zero), one)
            out[row, rule] = product
    return out
