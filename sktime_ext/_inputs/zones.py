"""Time zones as plain text, and their offsets from UTC for whole arrays.

A zone is an IANA name, a fixed offset such as "+05:30", or several offsets joined by commas:
stamps that each state their offset, with no rule to give the offset at another time.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400
_ERA_BITS = 25  # changes of offset are looked up for 2**25 s, about a year, at a time
_CALENDAR = -62_000_000_000, 253_000_000_000  # the seconds that `datetime` can hold


def zone_name(zone: tzinfo | None) -> str | None:
    """Return the IANA name of a zoneinfo, pytz or dateutil zone, if it has one."""
    in_path = re.search(r"zoneinfo/([\w/+-]+)", repr(zone))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or (in_path and in_path[1])


def parse_offset(text: str) -> int | None:
    """Return the seconds of an offset such as "Z", "+02" or "-03:30", and None for other text."""
    if text in ("Z", "UTC"):
        return 0
    match = re.fullmatch(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?::([0-5]\d))?)?", text)
    if match is None:
        return None
    sign, hours, minutes, seconds = match.groups("0")
    return int(sign + "1") * (3600 * int(hours) + 60 * int(minutes) + int(seconds))


def zone_of_offsets(offsets: np.ndarray) -> str:
    """Return the zone of stamps that state these offsets, in seconds."""
    names = []
    for offset in np.unique(offsets).tolist():
        clock = str(timedelta(seconds=abs(offset))).zfill(8).removesuffix(":00")
        names.append("UTC" if offset == 0 else "-+"[offset > 0] + clock)
    return ",".join(names)


def utc_offsets(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Return the offset, in seconds, of a named or fixed zone at each epoch second."""
    fixed = parse_offset(zone)
    if fixed is not None or len(seconds) == 0:
        return np.full(len(seconds), fixed or 0)
    seconds = np.clip(seconds, *_CALENDAR)
    eras = seconds >> _ERA_BITS
    present = np.flatnonzero(np.bincount(eras - eras.min())) + eras.min()
    starts, offsets = np.concatenate([_changes(zone, era) for era in present.tolist()]).T
    return offsets[np.searchsorted(starts, seconds, side="right") - 1]


@lru_cache(maxsize=4096)
def _changes(zone: str, era: int) -> np.ndarray:
    """Return a row (first second, offset) for each run of one offset in an era."""
    rules = ZoneInfo(zone)

    def offset(second: int) -> int:
        shift = (EPOCH + timedelta(seconds=second)).astimezone(rules).utcoffset()
        return int(shift.total_seconds()) if shift else 0

    start = era << _ERA_BITS
    runs = [(start, offset(start))]
    for day in range(start, start + (1 << _ERA_BITS), _DAY):
        end = min(day + _DAY, start + (1 << _ERA_BITS) - 1)
        if offset(end) != runs[-1][1]:
            first = day + bisect_left(range(day, end), True, key=lambda s: offset(s) != runs[-1][1])
            runs.append((first, offset(first)))
    return np.array(runs)
