"""The series featurizers and their streams, from format 1 to format 2."""

from collections.abc import Callable
from typing import Any

STEPS: dict[str, Callable[[dict[str, Any]], None]] = {}
