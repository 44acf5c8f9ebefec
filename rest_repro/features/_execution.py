"""Where and how networks run, as opposed to what is measured."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from rest_repro._errors import unknown_name
from rest_repro._store import cache_root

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
        """The number type that `precision` stands for. Only `half` on device `auto` has to ask torch."""
        if self.precision != "half":
            return self.precision
        device = self.device
        if device == "auto":
            from rest_repro.features._device import resolve_device

            device = resolve_device(device).type
        return "bfloat16" if device == "cpu" else "float16"
