"""Numbers that cannot be used as times: rounded too coarsely, or dates spelled in digits."""

import numpy as np

# A typical gap must span this many of its type's smallest steps: rounding then moves it under 3%.
MIN_STEPS_PER_GAP = 32

YEARS = range(1900, 2100)  # that users' dates lie in
# The least and the greatest value of each two-digit field after the year.
_FIELDS = {"%m": (1, 12), "%d": (1, 31), "%H": (0, 24), "%M": (0, 59), "%S": (0, 60)}
# By the number of fields: how many distinct values it takes to rule out a coincidence.
_ENOUGH_DISTINCT = {1: 6, 2: 3, 3: 4, 4: 5, 5: 6}


def check_numbers(values: np.ndarray, what: str) -> None:
    """Refuse numbers, none of them missing, whose differences are not the time between them."""
    if len(values) == 0:
        return
    least, greatest = float(values.min()), float(values.max())
    if values.dtype.kind == "f" and _is_coarse(values, least, greatest):
        raise _coarse_error(what, max(least, greatest, key=abs), values.dtype)
    if pattern := _date_pattern(values, least, greatest):
        raise ValueError(
            f"{what} has numbers such as {int(values[0])}, which could be dates written as digits "
            "or plain numbers. If they are dates, convert them with "
            f'pandas.to_datetime(column.astype("int64").astype(str), format="{pattern}"). '
            f"If they are plain numbers, subtract {int(least)} from them."
        )


def check_step(values: np.ndarray, gap: float, what: str) -> None:
    """Refuse float32 times that are too coarse for a model of times `gap` apart."""
    largest = float(np.abs(values).max())
    step = float(np.spacing(np.float32(largest)))
    # Times that passed `check_numbers` at fit have room to grow fourfold.
    if step > 1 and 0 < gap < step * MIN_STEPS_PER_GAP / 4:
        raise _coarse_error(what, largest, np.dtype(np.float32))


def _coarse_error(what: str, value: float, dtype: np.dtype) -> ValueError:
    """Return the error for times that rounding to `dtype` has moved by much of a gap."""
    return ValueError(
        f"{what} has times near {value:g}, where {dtype} moves in steps of "
        f"{abs(np.spacing(dtype.type(value))):g}: too coarse for the gaps between them. Load them "
        f"as datetimes, int64 or float64, or count them from the first before casting to {dtype}."
    )


def _is_coarse(values: np.ndarray, least: float, greatest: float) -> bool:
    largest = max(-least, greatest)
    exact_integers = largest <= 2 / float(np.finfo(values.dtype).eps)
    is_narrow = values.itemsize < 8
    far_from_zero = largest > 2 * (greatest - least)
    if exact_integers and not (is_narrow and far_from_zero and (values % 1).any()):
        return False
    distinct = np.unique(values)
    if len(distinct) == 1:
        return is_narrow and not exact_integers
    steps = np.abs(np.spacing(distinct[:-1]))
    return bool(np.median(np.diff(distinct.astype(np.float64)) / steps) < MIN_STEPS_PER_GAP)


def _date_pattern(values: np.ndarray, least: float, greatest: float) -> str | None:
    """Return a format such as "%Y%m%d" if every value is such a date, and the reading matters."""
    n_fields = (len(f"{least:.0f}") - 4) // 2
    scale = 100.0**n_fields
    in_years = YEARS.start * scale <= least and greatest < YEARS.stop * scale
    if n_fields not in _ENOUGH_DISTINCT or not in_years:
        return None
    if least // 100 == greatest // 100:  # only the last field changes, so both readings agree
        return None
    distinct = np.unique(values).astype(np.float64)
    if len(distinct) < _ENOUGH_DISTINCT[n_fields] or (distinct % 1).any():
        return None
    codes = list(_FIELDS)[:n_fields]
    for place, code in enumerate(reversed(codes)):
        field = distinct // 100**place % 100
        if field.min() < _FIELDS[code][0] or field.max() > _FIELDS[code][1]:
            return None
    return "%Y" + "".join(codes)
