"""Columns of text that hold year-first datetimes, or numbers.

pandas parses the dates. This module finds the cells that it must not be given ("today", "2021.5")
and takes off the offsets from UTC, which the wall clock needs and pandas does not report by row.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .zones import parse_offset

_MISSING = {"", "nat", "nan", "none", "null", "na", "n/a", "#n/a", "<na>"}
# A cell's layout is its text with every digit as 0. Even a long column has few of them.
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_DATE = r"0000-00?(-00?)?|0000/00?(/00?)?|0000\.00?\.00?|00000000(?=T)"
_LAYOUT = re.compile(rf"(?P<clock>\s*({_DATE})([T ]0[0:.]*)?)\s*(?P<zone>[-+ZUG].*?)?\s*")


class Stamps(NamedTuple):
    """Datetimes as their text gave them."""

    clock: np.ndarray  # datetime64, without the offset; NaT if missing
    offsets: np.ndarray | None  # seconds from UTC; None for naive text
    says_utc: bool  # "Z" or "UTC", as opposed to an offset that happens to be zero


def parse_text(items: np.ndarray, what: str) -> Stamps | np.ndarray:
    """Return the datetimes in an array of str objects, or its numbers with None where missing."""
    cells = items.tolist()
    layouts, layout_of = _factorize(_layouts(cells))
    matches = [_LAYOUT.fullmatch(layout) for layout in layouts]
    is_date = np.array([match is not None for match in matches], bool)[layout_of]
    missing = np.array([layout.strip().lower() in _MISSING for layout in layouts], bool)[layout_of]
    is_number = np.array([_as_number(layout) is not None for layout in layouts], bool)[layout_of]
    # The majority of the cells decide the column's format, so that an error names the cell that
    # differs.
    if (is_number & ~missing).sum() > is_date.sum():
        if not (is_number | missing).all():
            row = int((is_number | missing).argmin())
            raise ValueError(
                f"{what} has the text {str(cells[row])[:60]!r} at row {row}, among numbers. "
                "Correct that cell, or leave it empty if the time is unknown."
            )
        return np.where(missing, np.array(None), np.array(list(map(_as_number, cells)), object))

    clocks, offsets, says_utc = _split_offsets(items, matches, layout_of)
    stamps = _to_datetime64(clocks if is_date.all() else np.where(is_date, clocks, np.array(None)))
    has_zone = np.array([bool(match and match["zone"]) for match in matches], bool)[layout_of]
    unread = (np.isnat(stamps) & ~missing) | np.isnan(offsets)
    if unread.any():
        row = int(unread.argmax())
        raise ValueError(
            f"{what} has the text {str(cells[row])[:60]!r} at row {row}, which is not a valid date "
            'in ISO 8601, year first ("2021-03-04", "2021-03-04T09:30:00+01:00"). The order of day '
            "and month is never guessed: correct that cell, or convert the column to datetimes."
        )
    if not has_zone.any():
        return Stamps(stamps, None, False)
    if not (has_zone | missing).all():
        raise ValueError(
            f"{what} mixes text with a time zone (row {has_zone.argmax()}) and naive text, "
            f"without one (row {(has_zone | missing).argmin()}). Give every time a zone, or none."
        )
    return Stamps(stamps, offsets.astype(np.int64), says_utc)


def _layouts(cells: list[str]) -> list[str]:
    layouts = "\n".join(cells).translate(_DIGITS_TO_ZERO).split("\n")  # far quicker than by cell
    if len(layouts) == len(cells):
        return layouts
    return [cell.translate(_DIGITS_TO_ZERO) for cell in cells]


def _factorize(texts: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct texts, and the position of each text among them."""
    if texts and texts.count(texts[0]) == len(texts):
        return texts[:1], np.zeros(len(texts), np.intp)
    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    return list(positions), np.fromiter(map(positions.__getitem__, texts), np.intp, len(texts))


def _as_number(text: str) -> int | float | None:
    try:
        return int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    except ValueError:
        return None


def _split_offsets(
    items: np.ndarray, matches: Sequence[re.Match[str] | None], layout_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the text of the clocks, the offsets (NaN if unreadable), and if all are named UTC."""
    clocks, offsets, says_utc = items.copy(), np.zeros(len(items)), True
    for index, match in enumerate(matches):
        if match is None or match.end("clock") == match.end():
            continue
        rows, end = layout_of == index, match.end("clock")
        cells = items[rows].tolist()
        clocks[rows] = [cell[:end] for cell in cells]
        if match["zone"]:
            zones, zone_of = _factorize([cell[end:] for cell in cells])
            seconds = [parse_offset(zone.strip()) for zone in zones]
            offsets[rows] = np.array(seconds, float)[zone_of]
            says_utc &= "0" not in match["zone"]
    return clocks, offsets, says_utc


def _to_datetime64(clocks: np.ndarray) -> np.ndarray:
    import pandas as pd  # here, since importing it takes longer than most fits

    return pd.to_datetime(clocks, format="ISO8601", errors="coerce", cache=False).to_numpy()
