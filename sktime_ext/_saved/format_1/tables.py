"""The whitener and the time encoder, from format 1 to format 2."""

from typing import Any

import numpy as np


def upgrade_whitener(state: dict[str, Any]) -> None:
    if "_factors_" in state:
        state["_is_rotated_"] = state["method"].startswith("pca")
    if "_moments_" not in state:
        return
    if "n_channels_in_" in state:
        state["_levels_"] = None
    moments = state["_moments_"] = dict(state["_moments_"])
    rows, weights = moments.pop("rows"), moments.pop("weights")
    moments["root"] = (
        None if rows is None else _root(rows - moments["mean"], weights, moments["n_squares"])
    )


def _root(centred: np.ndarray, weights: np.ndarray, n_squares: int) -> np.ndarray:
    """Return a root of the rows' products that lies along their principal axes."""
    squares = centred**2
    squares = squares.sum(axis=1, keepdims=True) if n_squares == 1 else squares[:, :n_squares]
    root = np.hstack([centred, squares, np.ones((len(centred), 1))]) * np.sqrt(weights)[:, None]
    columns = root[:, : centred.shape[1]]
    sizes = np.linalg.norm(columns, axis=0)
    standardised = columns / np.where(sizes > 0, sizes, np.inf)
    return np.linalg.eigh(standardised @ standardised.T)[1].T[::-1] @ root


def upgrade_time_encoder(state: dict[str, Any]) -> None:
    state["holidays"] = None
    if "_clocks_" not in state:
        return
    state["_is_sampled_"] = state["spectrum"] not in ("auto", "geometric", "mercer", "learned")
    state["_columns_"] = []
    fits = zip(state.pop("_clocks_"), state["periods_"], state["wall_clock_"], strict=True)
    for clock, periods, on_wall in fits:
        zone = clock["zone"]
        if zone is not None and zone[0] in "+-" and "," not in zone:
            zone = f"UTC{zone}"  # in format 1 one offset held all year
        encoding: dict[str, Any] = {
            "span": clock["span"],
            "calendar_origin": None,  # months had their mean length, on the wall clock (clock 1)
            "waves": {
                "periods": np.array(periods),
                "clocks": on_wall.astype(np.int64),
                "phases": np.zeros(len(periods)),
            },
            "holidays": np.empty(0, np.int64),
            "listed": {},
            "rules": [],
            "holiday_waves": [],
            "trends": [],
            "linear": bool(state["trend"]),
            "strays": np.empty(0),
        }
        kept = {key: clock[key] for key in ("kind", "origin", "wall_origin")}
        state["_columns_"].append(kept | {"zone": zone, "gap": 0.0, "encoding": encoding})
