"""Saved state: its format version, and the steps that upgrade each older format.

A step takes the attributes of one class as a format saved them, and changes them in place to
what the next format expects. It sees plain values only. A parameter that the next format adds
gets the value that keeps the model's output as it was.
"""

from typing import Any

from . import format_1

FORMAT_VERSION = 2
_UPGRADES = {1: format_1.STEPS}  # by the format that they read, then by the name of the class


class Versioned:
    """Stamps saved state with the format version, and upgrades older state on loading."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade(type(self), state))


def upgrade(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a saved instance of `cls`, in the present format."""
    state = dict(state)
    version = state.pop("_format_version", 1)  # format 1 did not stamp event sequences
    check_format(version, cls.__name__)
    # Base classes go first. A user's subclass is upgraded as the class that it extends.
    names = [c.__name__ for c in reversed(cls.__mro__) if c.__module__.startswith("sktime_ext.")]
    for older in range(version, FORMAT_VERSION):
        for name in names:
            if step := _UPGRADES[older].get(name):
                step(state)
    return state


def check_format(version: int, what: str) -> None:
    """Refuse state that a later release saved."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {what} was saved in format {version}, and this sktime_ext reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sktime_ext to load it."
        )
