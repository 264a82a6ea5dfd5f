"""Quantiles in dyadic intervals of a case, as QUANT has them (Dempster, Schmidt and Webb 2024).

Pooled filters forget where a shape occurred. These keep the place, to within an interval.
"""

from collections.abc import Iterator

import numpy as np
from scipy.fft import rfft

from .summaries import cell_means

VIEWS = ("values", "steps", "bends", "spectrum")
_MOST_CELLS = 2048  # finer detail is left to the filters
_N_LEVELS = 6
_CELLS_PER_QUANTILE = 4


def plan_quantiles(length: int, most_columns: int) -> np.ndarray:
    """Return a row (width, n_intervals, n_quantiles) for each level that fits `most_columns`.

    The first level's one interval is the whole case. Intervals overlap by half.
    """
    levels = np.arange(_N_LEVELS)
    widths, counts = min(length, _MOST_CELLS) >> levels, 2 ** (levels + 1) - 1
    plan = np.column_stack([widths, counts, -(-widths // _CELLS_PER_QUANTILE)])
    plan = plan[(widths > 0) & (len(VIEWS) * counts.cumsum() <= most_columns)]
    while count_quantiles(plan) > most_columns:  # the level with the most columns is thinned
        plan[(plan[:, 1] * (plan[:, 2] - 1)).argmax(), 2] -= 1
    return plan


def count_quantiles(plan: np.ndarray) -> int:
    """Return the number of columns for one channel."""
    return len(VIEWS) * int(plan[:, 1] @ plan[:, 2])


def interval_quantiles(values: np.ndarray, bounds: np.ndarray, plan: np.ndarray) -> np.ndarray:
    """Return the float32 table of cases without gaps."""
    columns = [np.empty((len(bounds) - 1, 0), np.float32)]
    if len(plan):
        views = np.stack(list(_views(cell_means(values, bounds, plan[0, 0]))), axis=2, dtype="f4")
    for width, n_intervals, n_quantiles in plan:
        starts = np.arange(n_intervals) * (plan[0, 0] - width) // max(n_intervals - 1, 1)
        ordered = np.stack([views[..., start : start + width] for start in starts], axis=3)
        ordered.sort()
        places = np.linspace(0, width - 1, n_quantiles) if n_quantiles > 1 else [width // 2]
        quantiles = ordered.take(np.round(places).astype(int), axis=4)
        # Every second one is relative to its interval's mean, and so sees spread without level.
        if n_quantiles > 1:
            quantiles[..., 1::2] -= np.einsum("...i->...", ordered)[..., None] / int(width)
        columns.append(quantiles.reshape(len(views), -1))
    return np.hstack(columns)


def _views(cells: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the `VIEWS`, each as long as the cells."""
    n_cells = cells.shape[2]
    padded = np.concatenate([*[cells[..., :1]] * 3, cells, *[cells[..., -1:]] * 2], axis=2)
    yield cells
    yield padded[..., 5:] - padded[..., :-5]  # over five cells, which smooths it
    yield padded[..., 4:-1] - 2 * cells + padded[..., 2:-3]
    centered = cells - cells.mean(axis=2, keepdims=True)
    yield np.sqrt(abs(rfft(centered, 2 * n_cells)[..., 1:]))
