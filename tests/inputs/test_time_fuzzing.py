"""Damaged text gives the right times or a clear error. A crash would end only the subprocess."""

import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import cache

from sktime_ext._inputs.time.timestamps import read_period, read_times

SPELLINGS = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S+02:00"
PIECES = [*"0123456789-+:/. TZe,\t\0é\uff11\ud800", "UTC", "24", "00", "9" * 400]


def damage(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice([*PIECES, ""]) + text[start + rng.randint(0, 2) :]
    return text


@cache
def clean_column(spelling, n_rows):
    text = [(datetime(2023, 3, 1) + timedelta(hours=k)).strftime(spelling) for k in range(n_rows)]
    return text, read_times(text).since()


def fuzz_times(rng, n_rows):
    text, clean = clean_column(rng.choice(SPELLINGS), n_rows)
    text = text.copy()
    row = rng.randrange(n_rows)
    text[row] = damage(text[row], rng)
    try:
        seconds = read_times(text).since()
    except ValueError as error:
        message = str(error)
    else:
        assert all(seconds[k] == clean[k] for k in range(n_rows) if k != row), text[row]
        check_against_python(text[row], seconds[row])
        return
    assert f"row {row}" in message, (text[row], message)


def check_against_python(text, seconds):
    """Compare a stamp with Python's reading, if it is ISO 8601 and Python has one."""
    if text[4:5] + text[7:8] != "--" or text[10:11] not in " T":
        return
    try:
        expected = datetime.fromisoformat(text)
    except ValueError:
        return
    expected = expected.replace(tzinfo=expected.tzinfo or UTC)
    assert abs(seconds - expected.timestamp()) < 1e-4, text


def fuzz_periods(rng):
    text = damage(rng.choice(["1D", "90min", "1h 30min", "2.5 weeks"]), rng)
    try:
        length = read_period(text, "datetime")
    except ValueError as error:
        message = str(error)
    else:
        assert 0 < length < float("inf"), text
        return
    assert message.startswith("periods"), (text, message)


def test_damaged_times_and_periods():
    subprocess.run([sys.executable, "-W", "error", __file__, "60"], check=True)


if __name__ == "__main__":
    generator = random.Random(0)
    for _ in range(int(sys.argv[1])):
        fuzz_times(generator, 1200)
        for _ in range(10):
            fuzz_times(generator, 3)
            fuzz_periods(generator)
