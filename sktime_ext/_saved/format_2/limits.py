"""Limits that no reading reaches, for models that were trained without them."""

from typing import Any

import numpy as np


def open_units(center: np.ndarray, scale: np.ndarray) -> dict[str, Any]:
    margin = np.full(len(center), np.inf)
    return {"center": center, "scale": scale, "margin": margin, "n_bodies": 1.0, "outer_share": 0.0}


def open_ranges(n_channels: int) -> dict[str, np.ndarray]:
    everywhere = np.array([[-np.inf], [np.inf]]).repeat(n_channels, axis=1)
    return {"level": everywhere, "size": everywhere.clip(0)}
