"""What the displays share: axes, literal text, and the checks of their arguments."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

N_COLORS = 10  # in matplotlib's cycle; a legend of more tells nothing
MOST_TICKS = 40  # names that fit along an axis
MOST_MARKS = 2000  # events or points; more cannot be told apart
N_CURVE_POINTS = 200  # make a curve look smooth


class Display:
    """Holds what a plot shows. Once drawn it has `ax_` and `figure_`."""

    def _open(self, ax: Any, n_rows: int = 1, n_columns: int = 1, size: Any = None) -> Any:
        """Set and return `ax_`: new axes, those given, or one given Axes cut into panels."""
        import matplotlib.pyplot as plt

        n_panels = n_rows * n_columns
        if ax is None:
            ax = plt.subplots(n_rows, n_columns, figsize=size, layout="constrained")[1]
        elif isinstance(ax, plt.Axes) and n_panels > 1 and (cell := ax.get_subplotspec()):
            ax.set_axis_off()
            ax = cell.subgridspec(n_rows, n_columns).subplots()
        panels = np.ravel(ax)
        if len(panels) != n_panels:
            raise ValueError(f"This plot has {n_panels} panel(s), but ax has {len(panels)}.")
        self.ax_ = panels[0] if n_panels == 1 else panels.reshape(n_rows, n_columns).squeeze()
        self.figure_ = panels[0].figure
        return self.ax_


def literal(label: Any) -> str:
    """Return text that matplotlib shows as it is.

    It would read ``$...$`` as mathematics, and leave a leading underscore out of a legend.
    """
    from matplotlib import rcParams

    text = str(label).replace("$", r"\$") if rcParams["text.parse_math"] else str(label)
    return f" {text}" if text.startswith("_") else text


def check_kind(estimator: Any, attribute: str, expected: str) -> None:
    """Refuse an estimator that is unfitted, or lacks the fitted `attribute` of the right kind."""
    check_is_fitted(estimator)
    if not hasattr(estimator, attribute):
        raise TypeError(
            f"Expected a fitted {expected}; got {type(estimator).__name__}. Of a Pipeline pass the "
            "step, and of a search its best_estimator_."
        )


def check_index(index: Any, name: str, choices: Sized) -> int:
    """Return a position in `choices`; a negative one counts from the end."""
    check_scalar(index, name, Integral, min_val=-len(choices), max_val=len(choices) - 1)
    return int(index) % len(choices)
