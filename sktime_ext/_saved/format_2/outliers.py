"""The estimators that leave out outliers, from format 2 to format 3."""

from typing import Any

import numpy as np


def add_ignored(state: dict[str, Any]) -> None:
    """Format 2 always left outliers out, and did not record which."""
    state["ignore_outliers"] = True
    if any(name.endswith("_") for name in state):
        state["ignored_"] = np.arange(0)


def upgrade_time_encoder(state: dict[str, Any]) -> None:
    """Format 2 read a month's last day as another time than its first."""
    for column in state.get("_columns_", []):
        encoding = column["encoding"] = dict(column["encoding"])
        encoding.update(outliers=encoding.pop("strays"), months=[])
