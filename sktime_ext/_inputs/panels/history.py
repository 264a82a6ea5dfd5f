"""The rows of each series, laid on its grid, of which a forecaster keeps the latest."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._base import check_output_size
from ..._numerics.blocks import SMALL_BLOCK
from ..._numerics.grids.cells import time_ranges
from .table import Placed


class History(NamedTuple):
    """One series, with NaN where it has no row or no value."""

    start: int  # the position of its first cell
    offset: float  # of its times from the axis's
    y: np.ndarray  # (n_cells,)
    covariates: np.ndarray  # (n_cells, n_covariates)
    is_signed: bool  # whether it was ever negative

    @property
    def stop(self) -> int:
        """The position after its last row."""
        return self.start + len(self.y)

    def latest(self, n: int) -> "History":
        """Return the cells from `n` before its last value on, as views."""
        if len(self.y) <= n:
            return self
        first = max(0, len(self.y) - int(np.isnan(self.y[::-1]).argmin()) - n)
        return self._replace(
            start=self.start + first, y=self.y[first:], covariates=self.covariates[first:]
        )


class Cells(NamedTuple):
    """Some histories, end to end."""

    y: np.ndarray
    covariates: np.ndarray
    positions: np.ndarray
    series: np.ndarray  # each cell's place among the histories
    bounds: np.ndarray  # (n_series + 1,)
    is_signed: np.ndarray  # (n_series,)

    @classmethod
    def of(cls, histories: Sequence[History]) -> "Cells":
        """Join histories."""
        packed = pack(histories)
        bounds = packed["bounds"]
        series = np.arange(len(histories)).repeat(np.diff(bounds))
        positions = np.arange(bounds[-1]) + (packed["starts"] - bounds[:-1])[series]
        return cls(
            packed["y"], packed["covariates"], positions, series, bounds, packed["is_signed"]
        )

    def sizes(self) -> np.ndarray:
        """Return each series' mean absolute value, or 1 if that is 0."""
        sums = np.bincount(self.series, np.nan_to_num(abs(self.y)))
        return np.where(sums > 0, sums / np.bincount(self.series, ~np.isnan(self.y)).clip(1), 1)


def in_blocks(n_cells: Any) -> Iterator[slice]:
    """Yield runs of series that have about a block of cells together."""
    edges = np.flatnonzero(np.diff(np.cumsum(n_cells) // SMALL_BLOCK)) + 1
    return map(slice, [0, *edges], [*edges, len(n_cells)])


def lay_out(placed: Placed, y: np.ndarray) -> list[History]:
    """Return the history of each series of a table, and refuse two rows in one cell."""
    table, _, offsets, positions, covariates, _ = placed
    first, last = np.full(len(offsets), positions.max()), np.full(len(offsets), positions.min())
    time_ranges(table.series, positions, first, last)
    bounds = np.r_[0, np.cumsum(last - first + 1)]
    _check_size(bounds[-1], covariates)
    cells, rows = (bounds[:-1] - first)[table.series] + positions, np.full(bounds[-1], -1)
    rows[cells] = np.arange(len(cells))
    if np.count_nonzero(rows >= 0) < len(cells):
        row = int((rows[cells] != np.arange(len(cells))).argmax())
        advice = " If the clocks went back, give the times a zone." * (table.times.zone is None)
        raise ValueError(
            f"Two rows have one series and time: {table.name_row(row)} and row {rows[cells[row]]}. "
            "Sum them, or name the column that tells them apart in series=."
            + advice
            * (table.times.kind == "datetime")
        )
    y, covariates = y[rows], covariates[rows]
    y[rows < 0] = covariates[rows < 0] = np.nan
    is_signed = np.logical_or.reduceat(y < 0, bounds[:-1])
    return unpack(
        {
            "starts": first,
            "offsets": offsets,
            "bounds": bounds,
            "y": y,
            "covariates": covariates,
            "is_signed": is_signed,
        }
    )


def merge(old: History, new: History) -> History:
    """Return a history with the rows of both. The newer table's values replace the older's."""
    start, stop = min(old.start, new.start), max(old.stop, new.stop)
    _check_size(stop - start, old.covariates)
    y = np.full(stop - start, np.nan)
    covariates = np.full((len(y), old.covariates.shape[1]), np.nan, np.float32)
    for part in old, new:
        cells = slice(part.start - start, part.stop - start)
        np.copyto(y[cells], part.y, where=~np.isnan(part.y))
        np.copyto(covariates[cells], part.covariates, where=~np.isnan(part.covariates))
    return History(start, old.offset, y, covariates, old.is_signed or new.is_signed)


def pack(histories: Sequence[History]) -> dict[str, np.ndarray]:
    """Return histories as a few arrays, with the cells of all end to end."""
    starts, offsets, y, covariates, is_signed = zip(*histories, strict=True)
    return {
        "starts": np.array(starts),
        "offsets": np.array(offsets),
        "bounds": np.cumsum([0, *map(len, y)]),
        "y": np.concatenate(y),
        "covariates": np.concatenate(covariates),
        "is_signed": np.array(is_signed),
    }


def unpack(packed: Mapping[str, Any]) -> list[History]:
    """Return the histories that `pack` took, as views."""
    starts, offsets, bounds, is_signed = (
        packed[name].tolist() for name in ("starts", "offsets", "bounds", "is_signed")
    )
    return [
        History(start, offset, packed["y"][a:b], packed["covariates"][a:b], signed)
        for start, offset, (a, b), signed in zip(
            starts, offsets, pairwise(bounds), is_signed, strict=True
        )
    ]


def _check_size(n_cells: int, covariates: np.ndarray) -> None:
    # A forecast takes about 64 bytes for each value of a history.
    check_output_size(64.0 * n_cells * (1 + covariates.shape[1]), "Check X for a wrong time.")
