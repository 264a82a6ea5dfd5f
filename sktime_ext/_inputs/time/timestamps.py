"""Columns of datetimes, durations or numbers, in whatever container, read into `Times`."""

import datetime as dt
import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import narwhals as nw
import numpy as np

from ..._numerics.periods.calendar import DAY, WEEK, YEAR
from ..arrays import as_array, result_dtype
from .numbers import check_numbers
from .text import parse_text
from .zones import EPOCH, clock_offsets, parse_offset, zone_name, zone_of_offsets

Kind = Literal["datetime", "duration", "number"]

_NANO = 10**9
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
_NAT = np.iinfo(np.int64).min
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": _NANO}
_LONGEST_PERIOD_TEXT = 100  # characters; matching takes time quadratic in them
_FLOAT64 = np.dtype(np.float64)
_UNITS = {
    1e-9: "ns nanosecond",
    1e-6: "us microsecond",
    1e-3: "ms millisecond",
    1.0: "s S sec second",
    60.0: "m min minute",
    3600.0: "h H hr hour",
    DAY: "d D day",
    WEEK: "w W week",
    YEAR / 12: "mo month",
    YEAR: "y Y year",
}
_UNIT_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}


@dataclass(frozen=True)
class Times:
    """One column of times. The unit is the second for datetimes and durations.

    `values` sorts as the times do, and may be a view of the user's memory: never write to it.
    """

    values: np.ndarray  # int64 ticks (from the epoch in UTC, if aware), or float64; 0 if missing
    missing: np.ndarray  # bool
    kind: Kind
    ticks_per_unit: int = 1
    zone: str | None = None  # as in `zones`; None unless these are aware datetimes
    offsets: np.ndarray | None = None  # seconds from UTC, where `zone` lists several
    dtype: np.dtype = _FLOAT64  # of results: float32 only for float32 numbers

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Times":
        offsets = None if self.offsets is None else self.offsets[rows]
        clock = self.kind, self.ticks_per_unit, self.zone
        return Times(self.values[rows], self.missing[rows], *clock, offsets, self.dtype)

    def exact(self, row: int) -> int | float:
        """Return one time as a plain number: whole nanoseconds for datetimes and durations."""
        value = self.values[row].item()
        return value if self.kind == "number" else value * (_NANO // self.ticks_per_unit)

    def earliest(self) -> int | float:
        """Return the least time that is not missing, in the form of `exact`."""
        present = self[~self.missing] if self.missing.any() else self
        return present.exact(int(present.values.argmin()))

    def since(self, origin: int | float = 0) -> np.ndarray:
        """Return float64 units after `origin` (in the form of `exact`), and NaN where missing.

        The origin is subtracted before anything is rounded, so close times stay apart.
        """
        if self.kind != "number":
            seconds, nanoseconds = divmod(int(origin), _NANO)
            whole = self.values // self.ticks_per_unit
            rest = (self.values - whole * self.ticks_per_unit) * (_NANO // self.ticks_per_unit)
            elapsed = (whole - seconds) + (rest - nanoseconds) / _NANO
        elif self.values.dtype.kind == "i" and abs(origin) < 2**62:
            elapsed = (self.values - int(origin)) - float(origin - int(origin))
        else:
            elapsed = (self.values - float(origin)) - float(origin - type(origin)(float(origin)))
        elapsed[self.missing] = np.nan
        return elapsed

    def wall_clock(self, zone: str | None, fitted_at: int | float | None = None) -> "Times":
        """Return the naive times that a clock in `zone` shows; naive times are their own.

        `fitted_at` is a time at which `zone` was seen, in the form of `exact`.
        """
        if self.zone is None or zone is None:
            return self
        present = ~self.missing if self.missing.any() else slice(None)
        offsets = np.zeros(len(self), np.int64)
        offsets[present] = clock_offsets(
            self.values[present] // self.ticks_per_unit,
            self.zone if self.offsets is None else self.offsets[present],
            zone,
            None if fitted_at is None else int(fitted_at) // _NANO,
        )
        values = self.values + offsets * self.ticks_per_unit
        return replace(self, values=values, zone=None, offsets=None)

    def check_like(self, kind: str, zone: str | None, what: str, other: str = "fit") -> None:
        """Refuse times that cannot be compared with those of `kind` and `zone`, seen at `other`."""
        ours, theirs = _describe(self.kind, self.zone), _describe(kind, zone)
        if ours != theirs and not self.missing.all():
            advice = " Give both a time zone, or neither." * (self.kind == kind)
            raise ValueError(f"{what} holds {ours}, but {other} had {theirs}.{advice}")


def read_times(column: Any, what: str = "X", *, check: bool = True) -> Times:
    """Read a 1D array, list, pandas Series or Index, or polars Series; errors call it `what`.

    `check` refuses numbers that are too coarsely rounded, or that look like dates (20240131).
    Turn it off for lengths of time, and where a fit has already settled what the numbers are.
    """
    times = _from_any(column, what)
    if check and times.kind == "number":
        values = times.values[~times.missing] if times.missing.any() else times.values
        if times.dtype != _FLOAT64:
            is_half = "float16" in str(getattr(column, "dtype", "")).lower()
            values = values.astype(np.float16 if is_half else np.float32)
        check_numbers(values, what)
    return times


def read_period(period: Any, kind: str, what: str = "periods") -> float:
    """Return a positive length of time in the unit of a column of `kind`.

    It is a number, a timedelta, or text such as "1D", "90min" or "1h 30min". Months and years
    have their mean Gregorian lengths.
    """
    if isinstance(period, str):
        term = r"\s*(\d+\.?\d*|\.\d+)?\s*([A-Za-z]{3,}?(?=s?\b)|[A-Za-z]+)s?\s*"
        terms = re.findall(term, period) if len(period) <= _LONGEST_PERIOD_TEXT else []
        if not terms or re.sub(term, "", period) or any(u not in _UNIT_SECONDS for _, u in terms):
            raise ValueError(
                f"{what}: cannot read {period!r:.60} as a length of time. Write a number and one "
                'of ns, us, ms, s, min, h, D, W, month or year, such as "12h" or "7D".'
            )
        length = sum(float(count or 1) * _UNIT_SECONDS[unit] for count, unit in terms)
    elif isinstance(period, dt.timedelta | np.timedelta64):
        length = read_times([period], what).since()[0]
    elif isinstance(period, Real) and not isinstance(period, bool):
        length, kind = float(period), "any"
    else:
        raise ValueError(f'{what} takes numbers, timedeltas or text such as "1D"; got {period!r}.')
    if kind == "number":
        raise ValueError(
            f"{what} has {period!r}, but the times are plain numbers, whose unit is unknown. Give "
            "it as a number in that unit, or convert the times to datetimes."
        )
    if not 0 < length < math.inf:
        raise ValueError(f"{what} must be positive and finite; got {period!r}.")
    return float(length)


def describe_period(length: float, kind: str) -> str:
    """Return a length of time as short text that `read_period` reads, such as "12h"."""
    if kind == "number":
        return f"{length:.6g}"
    units = ("Y", "D", "h", "min", "s", "ms", "us")
    unit = next((unit for unit in units if length >= _UNIT_SECONDS[unit]), "ns")
    return f"{length / _UNIT_SECONDS[unit]:.5g}{unit}"


def missing_objects(items: np.ndarray) -> np.ndarray:
    """Mark None, NaN, NaT and pandas' NA in a 1D array of objects."""
    # Comparing pandas' NA with itself gives no boolean.
    nulls = {each for each in set(map(type, items)) if each.__name__ in ("NoneType", "NAType")}
    return np.fromiter((type(item) in nulls or item != item for item in items), bool, len(items))


def _describe(kind: str, zone: str | None) -> str:
    if kind != "datetime":
        return f"{kind}s"
    return "naive datetimes (no time zone)" if zone is None else "time-zone-aware datetimes"


def _also_missing(times: Times, missing: np.ndarray) -> Times:
    if not missing.any():
        return times
    return replace(
        times, values=np.where(missing, 0, times.values), missing=times.missing | missing
    )


def _with_offsets(times: Times, offsets: np.ndarray, name: str | None = None) -> Times:
    zone = name or zone_of_offsets(offsets[~times.missing])
    return replace(times, zone=zone, offsets=offsets if "," in zone else None)


def _from_any(column: Any, what: str) -> Times:
    if isinstance(column, list | tuple):
        # numpy would round large integers beside a float, and make text of NaN beside text.
        column = np.fromiter(column, object, len(column))
    elif not isinstance(column, np.ndarray) and nw.dependencies.is_pandas_index(column):
        column = column.to_series()
    elif isinstance(column, getattr(nw.dependencies.get_pyarrow(), "Array", ())):
        column = nw.dependencies.get_pyarrow().chunked_array([column])
    if not isinstance(column, np.ndarray) and nw.dependencies.is_into_series(column):
        return _from_series(column, what)
    if np.ma.isMaskedArray(column):
        return _also_missing(_from_any(column.data, what), np.ma.getmaskarray(column))
    array = as_array(column, what) if hasattr(column, "detach") else np.asarray(column)
    if array.ndim != 1:
        raise ValueError(f"{what} must be one column of times; got shape {array.shape}.")
    if array.dtype.kind in "Mm":
        return _from_datetime64(array)
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "ascii", "replace")
    if array.dtype.kind in "OTU":
        return _from_objects(array.astype(object, copy=False), what)
    return _from_numbers(array, what)


def _from_series(native: Any, what: str) -> Times:
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return _from_any(native.to_numpy(), what)
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if (rules := getattr(getattr(native, "dtype", None), "tz", None)) is not None:  # pandas
        zone = zone_name(rules)
        if zone is None and isinstance(rules, dt.timezone):
            zone = zone_of_offsets(np.array([int(rules.utcoffset(None).total_seconds())]))
        if zone is not None:  # or else only each stamp knows its offset
            return replace(_from_any(native.dt.tz_convert(None), what), zone=zone)
    elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return replace(_from_any(utc.to_numpy(), what), zone=dtype.time_zone)
    elif dtype.is_integer():  # with a null, numpy would get floats
        times = _from_numbers(series.fill_null(0).to_numpy(), what)
        return _also_missing(times, series.is_null().to_numpy())
    elif dtype.is_float() or dtype in (nw.Datetime, nw.Duration, nw.Date):
        return _from_any(series.to_numpy(), what)
    return _from_any(series.to_list(), what)


def _from_numbers(array: np.ndarray, what: str) -> Times:
    array = as_array(array, what)
    if array.dtype.kind == "f" or (array.dtype == np.uint64 and (array >= 2**63).any()):
        values = array.astype(np.float64, copy=False)
        missing = ~np.isfinite(values)
        if missing.any() and np.isinf(values).any():
            raise ValueError(f"{what} contains infinity, at row {np.isinf(values).argmax()}.")
    else:
        values = array.astype(np.int64, copy=False)
        missing = values == _NAT  # what a cast to integers makes of NaT
    values = np.where(missing, 0, values) if missing.any() else values
    return Times(values, missing, "number", dtype=result_dtype(array.dtype))


def _number_array(numbers: Any, what: str) -> np.ndarray:
    try:
        array = np.array(numbers)
        return array.astype(np.float64) if array.dtype == object else array
    except OverflowError:
        raise ValueError(f"{what} has a number too large for float64.") from None


def _from_datetime64(array: np.ndarray) -> Times:
    unit = np.datetime_data(array.dtype)[0]
    if unit not in TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    values = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    missing = values == _NAT
    values = np.where(missing, 0, values) if missing.any() else values
    kind: Kind = "datetime" if array.dtype.kind == "M" else "duration"
    return Times(values, missing, kind, TICKS_PER_SECOND[unit])


def _from_objects(items: np.ndarray, what: str) -> Times:
    types = set(map(type, items))
    if types <= {float} or types == {int}:
        return _from_numbers(_number_array(items.tolist(), what), what)
    if types == {str}:
        return _from_text(items, what)
    missing = missing_objects(items)
    present = items[~missing]
    types = set(map(type, present))
    if len(present) == 0:
        return Times(np.zeros(len(items)), missing, "number")
    is_text = [issubclass(each, str) for each in types]
    # Text among numbers is a spreadsheet's column with a bad cell, which the text reader names.
    if any(is_text) and all(issubclass(each, str | int | float) for each in types):
        return _from_text(np.where(missing, "", np.fromiter(map(str, items), object)), what)
    if any(is_text):
        cells = np.array([item if isinstance(item, str) else "" for item in items], object)
        missing = missing | (_from_text(cells, what).missing & [isinstance(i, str) for i in items])
        present = items[~missing]
    times, offsets = (
        _from_datetimes(present, what) if types == {dt.datetime} else _from_items(present, what)
    )
    values, stated = np.zeros(len(items), times.values.dtype), np.zeros(len(items), np.int64)
    values[~missing] = times.values
    times = replace(times, values=values, missing=missing)
    if offsets[0] is None:
        return times
    stated[~missing] = offsets
    zones = {id(rules := getattr(item, "tzinfo", None)): rules for item in present}
    names = set(map(zone_name, zones.values()))
    return _with_offsets(times, stated, names.pop() if len(names) == 1 else None)


def _from_datetimes(items: np.ndarray, what: str) -> tuple[Times, Any]:
    """Do what `_from_items` does, ten times as fast, for Python's own datetimes."""
    offsets = np.fromiter(map(dt.datetime.utcoffset, items), object, len(items))
    n_naive = offsets.tolist().count(None)
    if 0 < n_naive < len(items):
        return _from_items(items, what)
    lags = items - (_NAIVE_EPOCH if n_naive else EPOCH)
    stamps = (lags // dt.timedelta(microseconds=1)).astype(np.int64).view("M8[us]")
    return _from_datetime64(stamps), offsets if n_naive else offsets // dt.timedelta(seconds=1)


def _from_items(items: np.ndarray, what: str) -> tuple[Times, Any]:
    """Return the times of objects that are not missing, and each one's UTC offset or None."""
    kinds, numbers, offsets = zip(*(_read_item(item, what) for item in items), strict=True)
    pairs = set(zip(kinds, offsets, strict=True))
    found = {_describe(kind, None if offset is None else "UTC") for kind, offset in pairs}
    if len(found) > 1:
        raise ValueError(f"{what} mixes {' and '.join(sorted(found))}.")
    if kinds[0] == "number":
        narrow = all(isinstance(item, np.float32) for item in items)
        array = _number_array(numbers, what)
        return _from_numbers(array.astype(np.float32) if narrow else array, what), offsets
    scale = 1000 if max(map(abs, numbers)) >= 2**63 else 1  # nanoseconds end in the year 2262
    ticks = np.array([number // scale for number in numbers], np.int64)
    return Times(ticks, np.zeros(len(items), bool), kinds[0], _NANO // scale), offsets


def _read_item(item: Any, what: str) -> tuple[Kind, int | float, int | None]:
    """Return the kind, the value in the form of `Times.exact`, and the UTC offset if aware."""
    if isinstance(item, dt.datetime):
        offset = item.utcoffset()
        lag = item - (_NAIVE_EPOCH if offset is None else EPOCH)
        return (
            "datetime",
            _nanoseconds(lag),
            None if offset is None else int(offset.total_seconds()),
        )
    if isinstance(item, dt.timedelta):
        return "duration", _nanoseconds(item), None
    if isinstance(item, dt.date):
        return "datetime", _nanoseconds(item - EPOCH.date()), None
    if isinstance(item, dt.time):
        return "duration", _read_item(dt.datetime.combine(EPOCH, item, None), what)[1], None
    if isinstance(item, str | np.datetime64 | np.timedelta64):
        one = _from_any(np.array([item]), what)
        return one.kind, one.exact(0), parse_offset(one.zone) if one.zone else None
    if hasattr(item, "to_timestamp"):  # a pandas Period is its first instant
        return _read_item(item.to_timestamp(), what)
    if isinstance(item, Real | Decimal | np.bool_):
        return "number", int(item) if isinstance(item, Integral) else float(item), None
    raise TypeError(
        f"{what}: each argument must be a string in ISO 8601, a datetime, a duration or a number; "
        f"got {type(item).__name__}."
    )


def _nanoseconds(lag: dt.timedelta) -> int:
    seconds = lag.days * 86_400 + lag.seconds
    return seconds * _NANO + lag.microseconds * 1000 + getattr(lag, "nanoseconds", 0)


def _from_text(items: np.ndarray, what: str) -> Times:
    parsed = parse_text(items, what)
    if isinstance(parsed, np.ndarray):
        return _from_objects(parsed, what)
    times = _from_datetime64(parsed.clock)
    if parsed.offsets is None:
        return times
    times = replace(times, values=times.values - parsed.offsets * times.ticks_per_unit)
    # A stated "+00:00" may be a local clock, which summer time moves. "Z" never is.
    only_zero = not (parsed.says_utc or parsed.offsets.any())
    return _with_offsets(times, parsed.offsets, "+00:00" if only_zero else None)
