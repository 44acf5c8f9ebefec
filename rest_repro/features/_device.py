"""Which device runs a network, and what to expect of it."""

import os

import torch
from torch import nn

from rest_repro._errors import FatalInputError
from rest_repro._retry import first_line
from rest_repro.features._hardware import nvidia_gpus
from rest_repro.features._limits import allows_channels_last

_REMEDY = (
    "Unless it is only busy, install a build of torch and torchvision for that GPU and driver: "
    "pytorch.org/get-started lists them, and those for CUDA 12.6 suit older ones."
)


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return next(device for device in map(torch.device, ("cuda", "mps", "cpu")) if _works(device))
    if not _works(device := torch.device(name)):
        remedy = (gpu_trouble(device) if device.type == "cuda" else "") or "Try auto or cpu."
        raise FatalInputError(f"This machine has no device '{name}' that torch can use. {remedy}")
    return device


def gpu_trouble(device: torch.device) -> str:
    """Why torch cannot use an NVIDIA GPU that this machine has, and the remedy. Otherwise ""."""
    gpus = nvidia_gpus()
    if torch.cuda.is_available():
        error = _kernel_error(device) if (device.index or 0) < torch.cuda.device_count() else ""
        cause = error and f"fails on it ({error})"
    elif not gpus or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        cause = ""
    elif torch.version.cuda:
        cause = f"is built for CUDA {torch.version.cuda}, and cannot start it with that driver"
    else:
        cause = "is built without CUDA"
    gpu = f" ({gpus[0].replace(', ', ', driver ')})" if gpus else ""
    return cause and f"There is a GPU{gpu}, but torch {torch.__version__} {cause}. {_REMEDY}"


def _works(device: torch.device) -> bool:
    if device.type != "cuda":
        return device.type == "cpu" or torch.backends.mps.is_available()
    present = torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return present and not _kernel_error(device)


def _kernel_error(device: torch.device) -> str:
    """torch calls a GPU available even where it has no kernels for it, so only running one tells."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        return first_line(error)
    return ""


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def move(module: nn.Module, device: torch.device) -> None:
    """A user's module may come with channels-last weights, which not every device can take."""
    if not allows_channels_last(device.type):
        module.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    module.to(device)


def free_memory(device: torch.device) -> None:
    """cuBLAS and cuDNN allocate outside torch's pool, so they cannot use the blocks that it keeps."""
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def is_emulated(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether this is a 16-bit type on a CPU that has no fast kernels for it."""
    short = {torch.float16: "fp16", torch.bfloat16: "bf16"}.get(dtype)
    if device.type != "cpu" or short is None:
        return False
    supported = getattr(torch.ops.mkldnn, f"_is_mkldnn_{short}_supported", None)
    return supported is not None and not supported()
