"""Event sequences and the Hawkes model, from format 2 to format 3."""

from typing import Any


def upgrade_sequence(state: dict[str, Any]) -> None:
    """Format 2 had no open sequences, and did not record whether an end was inferred."""
    state.update(_finished=state["_finished"] or None, _infers_end=False)


def upgrade_hawkes(state: dict[str, Any]) -> None:
    """Format 2 did not record when the training log ended."""
    if "_network_" in state:
        state["_export_"] = None
