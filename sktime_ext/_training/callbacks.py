"""What a user's skorch callbacks ask of the fit, and what sets one list of them apart."""

from copy import copy
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from skorch.callbacks import Callback, EpochTimer, PrintLog, ProgressBar
from torch import Tensor

_ONLY_REPORT = PrintLog, ProgressBar, EpochTimer


def instances(callbacks: list[Any] | None) -> list[Callback]:
    """Return the callbacks without their names; skorch also takes a bare class."""
    bare = [item[1] if isinstance(item, tuple | list) else item for item in callbacks or []]
    return [item() if isinstance(item, type) else item for item in bare]


def has(callbacks: list[Any] | None, kind: type) -> bool:
    """Say whether one of the callbacks is of this kind."""
    return any(isinstance(callback, kind) for callback in instances(callbacks))


def without_state(callbacks: list[Any] | None) -> list[Any] | None:
    """Return copies without what a fit left in them, such as an optimizer with its GPU tensors."""

    def bare(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return type(item)(map(bare, item))
        if isinstance(item, Callback):
            item = copy(item)
            item.__dict__ = {k: value for k, value in vars(item).items() if not k.endswith("_")}
        return item

    return bare(callbacks)


def need_validation(callbacks: list[Any] | None) -> bool:
    """Say whether a callback scores validation data, or may monitor it."""
    for callback in instances(callbacks):
        monitor = getattr(callback, "monitor", None)
        scores = getattr(callback, "on_train", True) is False
        if scores or callable(monitor) or str(monitor).startswith("valid"):
            return True
    return False


def fingerprint(callbacks: list[Any] | None) -> list[Any]:
    """Return plain values that differ where callbacks could train another model."""
    acting = [c for c in instances(callbacks) if type(c) not in _ONLY_REPORT]
    for callback in acting:
        callback.initialize()  # some rewrite their parameters then, as an earlier fit has made them
    return _describe(acting)


def _describe(value: Any, depth: int = 0) -> Any:
    """Return what defines `value`, the same in any process. Lambdas cannot be pickled."""
    if value is None or isinstance(value, bool | int | float | str | bytes | np.ndarray):
        return value
    if isinstance(value, type | MethodType):
        return value.__qualname__
    if isinstance(value, Tensor):
        return value.detach().float().cpu().numpy()
    parts: Any = []
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, FunctionType):
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = value.__code__, value.__defaults__, enclosed
    elif isinstance(value, CodeType):
        parts = value.co_code, value.co_consts, value.co_names
    elif hasattr(value, "__dict__"):
        parts = [(name, v) for name, v in sorted(vars(value).items()) if not name.endswith("_")]
    elif " at 0x" not in repr(value):
        return repr(value)
    # Objects can refer to each other in a circle; settings lie nearer the top than this.
    inner = [_describe(part, depth + 1) for part in parts] if depth < 10 else []
    return [type(value).__qualname__, *inner]
