"""Products of soft thresholds on ranks, which a regressor saved in format 2 predicts from."""

import numpy as np


def rule_features(
    table: np.ndarray, columns: np.ndarray, slopes: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return how far each row meets each rule. The other arguments are (n_rules, n_conditions)."""
    return (slopes * table[:, columns] + offsets).clip(0, 1).prod(axis=2)
