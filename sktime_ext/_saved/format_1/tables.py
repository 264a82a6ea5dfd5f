"""The whitener and the time encoder, from format 1 to format 2."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _time_encoder(state: dict[str, Any]) -> None:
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


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {"BochnerTimeEncoder": _time_encoder}
