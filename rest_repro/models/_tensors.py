"""Read the tensors of a checkpoint file without running anything that it holds."""

import pickle
import pickletools
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from rest_repro._errors import InputError
from rest_repro.models._built import brief

# What torch.compile, FSDP and activation checkpointing put in the middle of a key.
WRAPPERS = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
NOT_CHECKPOINTS = {
    b"<": "is a web page, not a checkpoint",
    b"version https://git-lfs": "is a Git LFS pointer, not the checkpoint itself",
}
MAX_DEPTH = 32


class Inert:
    """Takes the place of every class and function that a checkpoint names, such as its training arguments."""

    state: Any = None

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class InertMapping:
    """For subclasses of dict, since torch's reader fills only the plain containers."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


class InertList:
    """For subclasses of list, likewise."""

    def __new__(cls, *args: Any) -> Any:
        return []


def read_tensors(files: Sequence[Path]) -> dict[str, Tensor]:
    """Every tensor, under its path through the wrapper dictionaries, such as `state_dict.fc.weight`."""
    tensors = {
        WRAPPERS.sub("", key): tensor for file in files for key, tensor in _flatten(read_checkpoint(file), "")
    }
    if not tensors:
        raise InputError(f"{files[0].name} holds no named tensors. Save the model's state_dict().")
    return tensors


def read_checkpoint(path: Path) -> Any:
    """A file's content, with placeholders for all but tensors and plain values."""
    remedy = "Download or save it again."
    try:
        with path.open("rb") as file:
            start = file.read(512)
        if start[8:9] == b"{":
            return load_file(path)
        for signature, problem in NOT_CHECKPOINTS.items():
            if start.lstrip().startswith(signature):
                raise InputError(f"{path} {problem}. {remedy}")
        if start[257:262] == b"ustar":
            raise InputError(
                f"{path} is a tar archive. Either it needs unpacking, or it has torch's oldest format, which "
                "cannot be read without running pickled code. torchvision's present files hold the same "
                "weights as its old ones: name the model without the file."
            )
        zipped = start.startswith(b"PK")
        with torch.serialization.safe_globals([(_placeholder(name), name) for name in _named(path, zipped)]):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} cannot be read without running pickled code, which is never done. Save only the "
            "tensors, with safetensors or torch.save(model.state_dict(), PATH)."
        ) from error
    except Exception as error:  # a damaged file can fail anywhere in three readers
        raise InputError(f"{path} is damaged or is not a checkpoint ({brief(error)}). {remedy}") from error


def _named(path: Path, zipped: bool) -> set[str]:
    """The classes and functions that a file's pickles name."""
    if not zipped:
        with path.open("rb") as file:
            # The format before torch 1.6: a magic number, a version, facts of the machine, then the object.
            return {name for _ in range(4) for name in _globals(file)}
    with zipfile.ZipFile(path) as archive:
        members = {Path(name).name: name for name in archive.namelist()}
        if "constants.pkl" in members:
            raise InputError(f"{path} is a TorchScript program, which is never run. Save its state_dict().")
        with archive.open(members["data.pkl"]) as member:
            return set(_globals(member))


def _globals(file: IO[bytes]) -> Iterator[str]:
    for opcode, argument, _ in pickletools.genops(file):
        if opcode.name == "GLOBAL":
            module, name = str(argument).split(" ", 1)
            # The pickles use Python 2's names, which torch's reader translates.
            module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
            name = {"long": "int", "unicode": "str", "xrange": "range"}.get(name, name)
            yield f"{module}.{name}"


def _placeholder(name: str) -> type:
    """torch prefers its own short list of safe names, so these stand only for all the others."""
    if name.startswith("torch."):
        return Inert
    if re.search(r"(dict|CfgNode|Munch|Bunch)$", name, re.IGNORECASE):
        return InertMapping
    return InertList if re.search(r"(list|deque)$", name, re.IGNORECASE) else Inert


def _flatten(value: Any, path: str, parents: tuple[int, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    if id(value) in parents or len(parents) > MAX_DEPTH:
        return
    parents = (*parents, id(value))
    if isinstance(value, Tensor) and path:
        yield path.removesuffix("."), value
    elif isinstance(value, Inert) and isinstance(value.state, dict):  # torch.save(model)
        for part in ("_parameters", "_buffers", "_modules"):
            yield from _flatten(value.state.get(part), path, parents)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(key, str):
                yield from _flatten(item, f"{path}{key}.", parents)
