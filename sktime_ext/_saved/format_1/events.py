"""Event sequences and the Hawkes model, from format 1 to format 2."""

from collections.abc import Callable
from typing import Any

STEPS: dict[str, Callable[[dict[str, Any]], None]] = {}
