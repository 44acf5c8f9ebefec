"""Where and how networks run, as opposed to what is measured."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rest_repro._errors import unknown_name
from rest_repro._store import cache_root

if TYPE_CHECKING:
    import torch

PRECISIONS = ("float32", "half", "float16", "bfloat16")


@dataclass(frozen=True)
class Execution:
    device: str = "auto"
    precision: str = "float32"
    cache: Path = field(default_factory=cache_root)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise unknown_name("device", self.device, ("auto", "cpu", "cuda", "cuda:0", "mps"))
        if self.precision not in PRECISIONS:
            raise unknown_name("precision", self.precision, PRECISIONS)

    @property
    def dtype(self) -> str:
        """What `precision` stands for. Only `half` on device `auto` has to ask torch."""
        if self.precision != "half":
            return self.precision
        device = self.torch_device().type if self.device == "auto" else self.device
        return "bfloat16" if device == "cpu" else "float16"

    def torch_device(self) -> "torch.device":
        from rest_repro.features._device import resolve_device

        return resolve_device(self.device)

    def device_name(self) -> str:
        from rest_repro.features._device import device_name

        return device_name(self.torch_device())
