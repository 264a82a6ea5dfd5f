"""Holidays, as dates or as a mapping of dates to names."""

import datetime as dt
import re
from collections.abc import Mapping
from copy import deepcopy
from itertools import compress
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from .numbers import YEARS
from .timestamps import DAY, read_times


def read_holidays(holidays: Any) -> dict[str, np.ndarray]:
    """Return the sorted days since 1970 of each name. Dates without a name are under ""."""
    if holidays is None:
        return {}
    dates, names = _dates_and_names(holidays)
    if names and all(isinstance(name, Real | np.bool_) for name in names):  # flags, by date
        dates, names = list(compress(dates, np.nan_to_num(np.array(names, float)))), None
    if len(dates) == 0:
        return {}
    times = read_times(dates, "holidays", check=False)
    if times.missing.any():
        raise ValueError(f"holidays has a missing date, at position {times.missing.argmax()}.")
    if times.kind != "datetime":
        raise ValueError(
            f"holidays must be dates, or a mapping of dates to names; got {times.kind}s."
        )
    days = (times.wall_clock(times.zone).since() // DAY).astype(np.int64)
    by_name: dict[str, list[int]] = {}
    for day, name in zip(days.tolist(), names or [""] * len(days), strict=True):
        # That package joins the names of holidays that fall on one day.
        for part in name.split("; ") if isinstance(name, str) else [""]:
            by_name.setdefault(part.strip(), []).append(day)
    return {name: np.unique(by_name[name]) for name in sorted(by_name)}


def plain_holidays(holidays: Any) -> dict[str, str] | None:
    """Return the same holidays as a dict of ISO dates to names, which any format can save."""
    if holidays is None:
        return None
    names: dict[str, list[str]] = {}
    for name, days in read_holidays(holidays).items():
        for date in days.astype("M8[D]").astype(str).tolist():
            names.setdefault(date, []).append(name)
    return {date: "; ".join(names[date]) for date in sorted(names)}


def _dates_and_names(holidays: Any) -> tuple[Any, list[Any] | None]:
    if isinstance(holidays, Mapping):
        if type(holidays) is not dict:
            holidays = deepcopy(holidays)
            for year in YEARS:  # the `holidays` package fills in a year once it is asked about it
                holidays.get(dt.date(year, 1, 1))
        return list(holidays), list(holidays.values())
    if nw.dependencies.is_into_dataframe(holidays):
        raise ValueError(
            "holidays is a table. Pass its column of dates, or dict(zip(dates, names)) to give "
            "each holiday a column of its own."
        )
    if nw.dependencies.is_pandas_series(holidays) and holidays.index.dtype.kind not in "iu":
        named_by_date = holidays.dtype.kind != "M" and not re.match(r"\d{4}", str(holidays.iloc[0]))
        if named_by_date:
            return holidays.index, holidays.to_numpy(object, na_value=np.nan).tolist()
    if isinstance(holidays, str | dt.date | np.datetime64):
        return [holidays], None
    return holidays if hasattr(holidays, "__array__") else list(holidays), None
