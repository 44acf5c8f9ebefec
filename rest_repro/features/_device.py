"""Which device runs a network, and what to expect of it."""

import torch

from rest_repro._errors import FatalInputError


def resolve_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind in present if present[kind]))
    device = torch.device(name)
    if not present[device.type] or (
        device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
    ):
        raise FatalInputError(f"This machine has no device '{name}' that torch can use. Try auto or cpu.")
    return device


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def is_emulated(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether this is a 16-bit type on a CPU that has no fast kernels for it."""
    short = {torch.float16: "fp16", torch.bfloat16: "bf16"}.get(dtype)
    if device.type != "cpu" or short is None:
        return False
    supported = getattr(torch.ops.mkldnn, f"_is_mkldnn_{short}_supported", None)
    return supported is not None and not supported()
