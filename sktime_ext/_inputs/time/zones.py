"""Time zones as plain text, and their offsets from UTC for whole arrays.

A zone is an IANA name, a clock that never changes ("UTC", "UTC+05:30"), or the offsets that stamps
stated ("+01:00", "+01:00,+02:00"), which give no rule for the offset at another time.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from ..._numerics.periods.calendar import DAY

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SUMMER_SHIFT = 3600  # the most that summer time moves a clock
_ERA_BITS = 25  # changes of offset are looked up for 2**25 s, about a year, at a time
_CALENDAR = -62_000_000_000, 253_000_000_000  # the seconds that `datetime` can hold


def zone_name(zone: tzinfo | None) -> str | None:
    """Return the IANA name of a zoneinfo, pytz or dateutil zone, if it has one."""
    in_path = re.search(r"zoneinfo/([\w/+-]+)", repr(zone))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or (in_path and in_path[1])


def parse_offset(text: str) -> int | None:
    """Return the seconds of an offset such as "Z", "+02" or "-03:30", and None for other text."""
    if text in ("Z", "UTC", "GMT"):
        return 0
    pattern = r"(?:UTC|GMT)?([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?::([0-5]\d))?)?(?: UTC)?"
    match = re.fullmatch(pattern, text)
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


def clock_offsets(
    seconds: np.ndarray, own: str | np.ndarray, zone: str, seen_at: int | None
) -> np.ndarray:
    """Return the offsets that put epoch seconds on the wall clock of `zone`.

    `own` is the stamps' own zone or offsets. `seen_at` is an epoch second when `zone` held.
    """
    is_stated = zone.startswith(("+", "-")) or "," in zone
    if not is_stated:
        return utc_offsets(seconds, zone)
    offsets = utc_offsets(seconds, own) if isinstance(own, str) else own
    if "," in zone:
        seen = zone_of_offsets(offsets)
        if seen and not set(seen.split(",")) <= set(zone.split(",")):
            raise ValueError(
                f"The times at fit had the UTC offsets {zone} and no named zone, so the wall "
                f"clock of times with {seen} is unknown. Convert all to one named zone."
            )
        return offsets
    # An offset close to the one at fit is the same place in another season, so the stamp's own
    # clock is the right one. Any other offset is another place, and is converted.
    fitted = parse_offset(zone) or 0
    same_place = np.abs(offsets - fitted) <= _SUMMER_SHIFT
    # Zero nearly always means UTC. It is a local clock only where it fits British summer time.
    with_zero = same_place & (offsets != fitted) & (offsets * fitted == 0)
    if with_zero.any():
        british = offsets == utc_offsets(seconds, "Europe/London")
        if seen_at is None:
            british &= fitted == 0
        else:
            british &= fitted == utc_offsets(np.array([seen_at]), "Europe/London")
        same_place &= ~with_zero | (british & (not isinstance(own, str) or own != "UTC"))
    return np.where(same_place, offsets, fitted)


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
    for day in range(start, start + (1 << _ERA_BITS), int(DAY)):
        end = min(day + int(DAY), start + (1 << _ERA_BITS) - 1)
        if offset(end) != runs[-1][1]:
            first = day + bisect_left(range(day, end), True, key=lambda s: offset(s) != runs[-1][1])
            runs.append((first, offset(first)))
    return np.array(runs)
