"""A simulated CUDA device, for a torch that has only the CPU.

Tensors keep real values, and a flag on their storage says that they are on the GPU. Operations
follow CUDA's rules for mixing devices, and pickles of flagged tensors need a GPU to load. No CUDA
kernel runs. It relies on private parts of torch, so only the tests use it.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
TAKE_ANY_DEVICES = {aten.copy_, aten.set_, aten._has_compatible_shallow_copy_type}
PROPERTIES_ON_GPU = {"device": torch.device("cuda:0"), "is_cuda": True, "is_cpu": False}


def is_flagged(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def flag(tensor, on_gpu):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().on_gpu = on_gpu
    return tensor


def names_cuda(value):
    return isinstance(value, str | torch.device) and torch.device(value).type == "cuda"


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class Generator(torch.Generator):
    """A CPU generator that remembers whether it was asked for on the GPU."""

    gpu_generators = {}  # noqa: RUF012

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if names_cuda(device):
            cls.gpu_generators[generator._cdata] = generator
        return generator

    def __init__(self, device="cpu"):
        pass


class Autocast(torch.autocast):
    def __init__(self, device_type, *args, **kwargs):
        super().__init__("cpu", *args, **kwargs)


class DeviceRules(TorchDispatchMode):
    """Refuses what CUDA refuses, and flags the results, in backward passes too."""

    in_gpu_backward = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.overloadpacket in TAKE_ANY_DEVICES:
            return func(*args, **kwargs)
        inputs = tensors_in((args, kwargs))
        on_gpu = any(map(is_flagged, inputs))
        with torch._C.DisableTorchFunction():
            if on_gpu:
                self.refuse_cpu_inputs(func, args, inputs)
            generator = kwargs.get("generator")
            if generator and inputs and (generator._cdata in Generator.gpu_generators) != on_gpu:
                raise RuntimeError(f"{func} got a generator of the other device")
            result = func(*args, **kwargs)
        if on_gpu or (self.in_gpu_backward and not inputs):  # gradients start from fresh zeros
            for tensor in tensors_in(result):
                flag(tensor, True)
        return result

    @staticmethod
    def refuse_cpu_inputs(func, args, inputs):
        is_indexing = func.overloadpacket in TAKE_CPU_INDICES and is_flagged(args[0])
        indices = {id(index) for index in args[1]} if is_indexing else set()
        for tensor in inputs:
            is_written = func._schema.is_mutable and tensor is args[0]
            is_scalar = tensor.ndim == 0 and not is_written
            if not (is_flagged(tensor) or is_scalar or id(tensor) in indices):
                raise RuntimeError(f"{func} got tensors on two devices")


class DeviceNames(TorchFunctionMode):
    """Turns a request for CUDA into the flag, and the flag into the answer "cuda"."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        on_gpu = bool(args) and isinstance(args[0], Tensor) and is_flagged(args[0])
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")
            return (
                PROPERTIES_ON_GPU[attribute]
                if on_gpu and attribute in PROPERTIES_ON_GPU
                else func(*args)
            )
        if name in ("numpy", "__array__") and on_gpu and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("to", "cpu", "cuda"):
            return self.move(name, *args, **kwargs)
        if (device := kwargs.get("device")) is not None:
            return flag(func(*args, **kwargs | {"device": "cpu"}), names_cuda(device))
        if name in ("new_tensor", "__deepcopy__"):
            return flag(func(*args, **kwargs), on_gpu)
        with (
            patch.object(DeviceRules, "in_gpu_backward", on_gpu)
            if name == "backward"
            else ExitStack()
        ):
            return func(*args, **kwargs)

    @staticmethod
    def move(method, tensor, *args, **kwargs):
        to_gpu = is_flagged(tensor) if method == "to" else method == "cuda"
        dtype = tensor.dtype
        for target in (*args, *kwargs.values()):
            if isinstance(target, Tensor):
                to_gpu, dtype = is_flagged(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                to_gpu = names_cuda(target)
        must_copy = to_gpu != is_flagged(tensor) or kwargs.get("copy", False)
        return flag(tensor.to(dtype, copy=must_copy), to_gpu)


def saved_location(storage):
    return "cuda:0" if getattr(storage, "on_gpu", False) else None


def restore_storage(storage, location):
    storage.on_gpu = location.startswith("cuda")
    return storage if storage.on_gpu else None


@contextmanager
def simulate_cuda():
    loaders = [(0, saved_location, restore_storage), *torch.serialization._package_registry]
    with (
        patch("torch.cuda.device_count", lambda: 1),
        patch("torch.cuda.get_device_capability", lambda device=None: (9, 0)),
        patch("torch.Generator", Generator),
        patch("torch.autocast", Autocast),
        patch("torch.serialization._package_registry", loaders),
        DeviceNames(),
        DeviceRules(),
    ):
        yield


@pytest.fixture
def cuda():
    """Return the context in which ``device="cuda"`` is simulated."""
    return simulate_cuda
