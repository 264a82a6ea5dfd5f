"""Saved state: its format version, and the steps that upgrade each older format.

A step takes the attributes of one class as a format saved them, and changes them in place to
what the next format expects. A parameter that the next format adds gets the value that keeps the
model's output as it was. Steps are listed under the class names that saved files hold, which never
change.
"""

from copy import deepcopy
from typing import Any

from . import format_1, format_2

FORMAT_VERSION = 3
_UPGRADES = {1: format_1.STEPS, 2: format_2.STEPS}  # by the format that they read
_NESTED = {1: format_1.NESTED}  # the classes whose state another object's step reads


class Versioned:
    """Stamps saved state with the format version, and upgrades older state on loading."""

    # A nested object is loaded, and so upgraded, before the one that holds it. That one's step
    # finds the nested state here as it was saved. A slot is not saved again.
    __slots__ = ("__dict__", "__weakref__", "_as_saved")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if _saved_name(type(self)) in _NESTED.get(state.get("_format_version", 1), ()):
            self._as_saved = dict(state)
        vars(self).update(upgrade(type(self), state))


class Stream(Versioned):
    """State that changes as samples arrive, and so is never a view of a read-only file."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        vars(self).update(deepcopy(vars(self)))


def upgrade(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a saved instance of `cls`, in the present format."""
    state = dict(state)
    version = state.pop("_format_version", 1)  # format 1 did not stamp event sequences
    check_format(version, cls.__name__)
    for older in range(version, FORMAT_VERSION):
        for step in _UPGRADES[older].get(_saved_name(cls), ()):
            step(state)
    return state


def _saved_name(cls: type) -> str:
    """Return the name of `cls` or, for a user's subclass, of the class that it extends."""
    return next(each.__name__ for each in cls.__mro__ if each.__module__.startswith("sktime_ext."))


def check_format(version: int, what: str) -> None:
    """Refuse state that a later release saved."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {what} was saved in format {version}, and this sktime_ext reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sktime_ext to load it."
        )
