"""Fingerprints of a live module: of its tensors, and of the code and attributes that use them."""

import functools
import hashlib
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from enum import Enum
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rest_repro._files import digest_of
from rest_repro.models._module import unwrapped

INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, Enum, np.generic)
NAMED = (torch.dtype, torch.device, torch.memory_format)
# The mode is reset on loading, and the rest is Python's or pickle's bookkeeping.
IRRELEVANT = frozenset(
    {"training", "__dict__", "__weakref__", "__annotations__", "__slotnames__", "_abc_impl"}
)
MAX_DEPTH = 100
MAX_VALUES = 2_000_000


def module_digests(module: nn.Module) -> tuple[str, str]:
    """The hash of a module's weights, and that of everything else which could change its output."""
    model = unwrapped(module)
    description = Description()
    description.add(model)
    tensors = [*model.named_parameters(), *model.named_buffers()]
    weights = digest_of([(name, description.tensor_digest(tensor)) for name, tensor in tensors])
    return weights, description.digest.hexdigest()


class Description:
    """A running hash of objects. What it cannot see into makes it unique: a miss, never a wrong hit."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is used twice
        self._tensors: dict[int, str] = {}

    def add(self, value: Any, depth: int = 0) -> None:
        if isinstance(value, PLAIN + NAMED):
            self._write(value)
        elif id(value) in self._seen and not isinstance(value, tuple):
            self._write(("again", self._seen[id(value)][0]))
        elif depth > MAX_DEPTH or len(self._seen) > MAX_VALUES:
            self._write(uuid.uuid4())
        else:
            if not isinstance(value, tuple):  # equal tuples are one object or several, as it happens
                self._seen[id(value)] = (len(self._seen), value)
            self._write(f"<{type(value).__name__}")
            for part in self._parts(value):
                self.add(part, depth + 1)
            self._write(">")

    def tensor_digest(self, tensor: Tensor) -> str:
        if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_quantized or tensor.is_sparse:
            return uuid.uuid4().hex
        if id(tensor) not in self._tensors:
            content = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            self._tensors[id(tensor)] = digest_of(
                tensor.dtype, tensor.shape, hashlib.sha256(content.data).hexdigest()
            )
        return self._tensors[id(tensor)]

    def _write(self, value: object) -> None:
        self.digest.update(f"{value!r}\0".encode(errors="backslashreplace"))

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Tensor):
            yield self.tensor_digest(value)
        elif isinstance(value, np.ndarray):
            yield from (
                value.shape,
                str(value.dtype),
                value.tolist() if value.dtype.hasobject else value.tobytes(),
            )
        elif isinstance(value, type):
            yield from _class_parts(value)
        elif isinstance(value, FunctionType):
            yield from _function_parts(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
        elif isinstance(value, ModuleType):
            yield from (value.__name__, str(vars(value).get("__version__")))
        elif isinstance(value, BuiltinFunctionType):
            yield from (value.__module__, value.__qualname__, value.__self__)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, property):
            yield value.fget
        else:
            yield from _object_parts(value)


def _object_parts(value: Any) -> Iterator[Any]:
    yield type(value)
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(value, key=repr)
    elif not hasattr(value, "__dict__") or any(vars(kind).get("__slots__") for kind in type(value).__mro__):
        yield uuid.uuid4().hex
    if hasattr(value, "__dict__"):
        yield from ((name, item) for name, item in vars(value).items() if name not in IRRELEVANT)


def _is_installed(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return False
    return module_name in sys.builtin_module_names or str(vars(module).get("__file__")).startswith(INSTALLED)


def _class_parts(kind: type) -> Iterator[Any]:
    yield from (kind.__module__, kind.__qualname__)
    if not _is_installed(kind.__module__):
        yield from (item for item in vars(kind).items() if item[0] not in IRRELEVANT)
        yield from kind.__bases__
    elif issubclass(kind, nn.Module) and kind is not nn.Module:
        # A library's methods may have been patched.
        yield from (item for item in vars(kind).items() if isinstance(item[1], FunctionType))
        yield from kind.__bases__


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield function.__code__
    if _is_installed(function.__globals__.get("__name__")):
        # Made at run time, as by a decorator or a factory, it may hold settings or the user's code.
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        yield from (
            cell for cell in cells if isinstance(cell, (*PLAIN, tuple, Tensor, FunctionType, nn.Module))
        )
        return
    yield from (function.__defaults__, function.__kwdefaults__)
    yield from (cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell))
    names = sorted(set(_names(function.__code__)))
    for name in names:
        value = function.__globals__.get(name)
        yield value
        if isinstance(value, ModuleType) and not _is_installed(value.__name__):
            yield from (vars(value).get(attribute) for attribute in names)


def _is_filled(cell: Any) -> bool:
    return cell != type(cell)()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
