"""Devices, precision and seeding, with no change to torch's process-wide state."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

# The frames or events that a prediction takes at once. The CPU's stay in its cache.
CPU_POSITIONS, _GPU_POSITIONS = 2**11, 2**16
_RANDOM_FUNCTIONS = frozenset(
    {"rand", "randn", "randint", "randperm", "uniform_", "normal_", "kaiming_uniform_"}
)


def choose_device(name: str | torch.device, *, fall_back: bool = False) -> torch.device:
    """Resolve the ``device`` parameter. With `fall_back`, one that is absent gives the CPU."""
    counts = {"cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if name == "auto":
        # Never MPS: it lacks some of our kernels, and compiles a graph for each batch shape.
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be 'auto' or a torch device; got {name!r}.") from error
    if device.type not in counts or (device.index or 0) < counts[device.type]():
        return device
    if fall_back:
        return torch.device("cpu")
    raise ValueError(f"device={name!r} is not available on this machine; use device='auto'.")


def positions_per_batch(device: torch.device) -> int:
    """Return the number of frames or events of short sequences that a prediction takes at once."""
    return CPU_POSITIONS if device.type == "cpu" else _GPU_POSITIONS


def trains_in_bfloat16(precision: str, device: torch.device) -> bool:
    """Resolve the ``precision`` parameter."""
    if precision == "auto":
        return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return precision == "bf16"


def to_tensors(values: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """Upload the arrays among `values` without waiting for the device; the rest pass through."""
    return {name: _upload(value, device) for name, value in values.items()}


def _upload(value: Any, device: torch.device) -> Any:
    value = torch.from_numpy(value) if isinstance(value, np.ndarray) else value
    return value.to(device, non_blocking=device.type == "cuda") if hasattr(value, "to") else value


@contextmanager
def predicting(device: torch.device) -> Iterator[None]:
    """Run without gradients and in the module's own precision, whatever the caller has on."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False), _cpu_by_default():
        yield


@contextmanager
def learning(device: torch.device) -> Iterator[None]:
    """Run with gradients and without autocast, whatever the caller has on."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        _cpu_by_default(),
    ):
        yield


def _cpu_by_default() -> AbstractContextManager[Any]:
    """Undo ``torch.set_default_device``. Only then, since a device context slows every call."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


def build_seeded(build: Callable[[], nn.Module], seed: int) -> nn.Module:
    """Build a float32 module on the CPU, with initial weights that depend on `seed` alone."""
    with torch.device("cpu"), _DrawFrom(torch.Generator().manual_seed(seed)):
        module = build()
    return module if torch.get_default_dtype() == torch.float32 else module.float()


class _DrawFrom(TorchFunctionMode):
    """Redirects this thread's random calls; ``fork_rng`` would let other threads interfere."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if getattr(func, "__name__", "") in _RANDOM_FUNCTIONS and kwargs.get("generator") is None:
            kwargs["generator"] = self.generator
        return func(*args, **kwargs)
