"""What a forecaster's table looked like at fit, so that later tables are read and made alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from ..series.long_table import check_spelling
from ..series.time_grid import Layout
from .axis import Axis, find_axis
from .covariates import Covariate, fit_covariate, read_covariates
from .history import History
from .table import Placed, Table, as_table, place_rows, read_keys_and_times


@dataclass(frozen=True)
class Schema:
    """The roles of the columns, and the axis of time."""

    names: list[Any]  # of all columns
    time: Any
    keys: list[Any]
    covariates: list[Covariate]
    axis: Axis
    library: str
    types: list[str]  # of the keys and the time, by their names in narwhals

    def place(self, X: Any, numbers: Mapping[Any, int], histories: Sequence[History]) -> Placed:
        """Read a table whose series may have `numbers` among the `histories`."""
        needed = [*self.keys, *(each.name for each in self.covariates)]
        frame, _ = as_table(X, needed, self.time)
        table = read_keys_and_times(frame, self.time, self.keys, check=False)
        for name, now, then in zip(self.keys, table.keys[0], next(iter(numbers)), strict=True):
            if isinstance(now, str) != isinstance(then, str):  # or all would pass for new series
                raise ValueError(
                    f"Column {name!r} has keys like {now!r}, but fit had {then!r}. Convert it to "
                    "the type that it had then."
                )
        found = [numbers.get(key, -1) for key in table.keys]
        offsets = [histories[number].offset if number >= 0 else np.nan for number in found]
        return self._placed(table, np.array(found), np.array(offsets))

    def make_table(self, keys: list[Any], positions: np.ndarray, offsets: np.ndarray) -> Any:
        """Return the table of the series with these keys, at (n_series, n_steps) `positions`."""
        times = self.axis.values(positions, offsets[:, None]).ravel()
        if times.dtype.kind in "Mm" and self.axis.ticks_per_unit == 1 and self.library != "pandas":
            times = times.astype(times.dtype.name.replace("[s]", "[ms]"))  # polars has no seconds
        columns = {
            name: list(each) for name, each in zip(self.keys, zip(*keys, strict=True), strict=True)
        }
        backend: Any = self.library
        frame = nw.from_dict({self.time: times}, backend=backend)
        if self.axis.zone is not None:
            stamps = frame.get_column(self.time).dt.replace_time_zone("UTC")
            frame = frame.with_columns(stamps.dt.convert_time_zone(self.axis.zone))
        if columns:
            repeated = nw.from_dict(columns, backend=backend)[
                np.arange(len(times)) // positions.shape[1]
            ]
            frame = nw.concat([nw.maybe_reset_index(repeated), frame], how="horizontal")
        if self.library == "polars":  # which joins only columns of one type
            plain = ("Int", "UInt", "Categorical", "Date")
            kinds = zip(frame.columns, self.types, strict=True)
            frame = frame.with_columns(
                nw.col(name).cast(getattr(nw, kind))
                for name, kind in kinds
                if kind.startswith(plain) and kind != "Datetime"
            )
        return frame.to_native()

    def to_state(self) -> dict[str, Any]:
        """Return the schema as arrays and plain values."""
        covariates = [each._asdict() for each in self.covariates]
        return vars(self) | {"axis": self.axis._asdict(), "covariates": covariates}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Return the schema that `to_state` gave."""
        covariates = [Covariate(**each) for each in state["covariates"]]
        return cls(**{**state, "axis": Axis(**state["axis"]), "covariates": covariates})

    def _placed(self, table: Table, numbers: np.ndarray, offsets: np.ndarray) -> Placed:
        positions, offsets = place_rows(table, self.axis, offsets)
        covariates = read_covariates(table.frame, self.covariates)
        return Placed(
            table, numbers, offsets, positions, covariates, [each.name for each in self.covariates]
        )


def fit_schema(X: Any, time: Any, keys: list[Any]) -> tuple[Schema, Placed]:
    """Find the roles of the columns and the axis, and read the table with them."""
    frame, time = as_table(X, keys, time)
    if len({time, *keys}) <= len(keys):
        raise ValueError(f"time and series must name different columns; got {time!r} and {keys}.")
    table = read_keys_and_times(frame, time, keys, check=True)
    for name, labels in zip(keys, zip(*table.keys, strict=True), strict=True):
        check_spelling(list(labels), name)
    others = [name for name in frame.columns if name not in [time, *keys]]
    covariates = [fit_covariate(frame.get_column(name)) for name in others]
    n_series, n_readings = len(table.keys), len(frame) * (1 + len(others))
    advice = "Round the times, or sum the rows of each period.", "Check it for a wrong time."
    layout = Layout(
        table.series, n_series, 16 + 8 * len(others), n_readings, table.name_series, *advice
    )
    axis = find_axis(table.times, layout, table.first_rows, f"Column {time!r}")
    types = [type(frame.schema[name]).__name__ for name in [*keys, time]]
    schema = Schema(frame.columns, time, keys, covariates, axis, str(frame.implementation), types)
    return schema, schema._placed(table, np.full(n_series, -1), np.full(n_series, np.nan))
