"""Where and how networks run, as opposed to what is measured."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rest_repro._files import digest_of
from rest_repro._option import at_least, option
from rest_repro._options import EmbedOptions
from rest_repro._store import cache_root
from rest_repro.features._hardware import nvidia_gpus, processor
from rest_repro.features._threads import usable_cores

if TYPE_CHECKING:
    import torch


@dataclass(kw_only=True)
class Execution(EmbedOptions):
    cache: Path = field(default_factory=cache_root)
    keep_features: int | None = option(
        None,
        "The features of a target with more images leave the cache once it is scored.",
        check=at_least(0),
    )
    deadline: float = math.inf  # on the monotonic clock
    times_latency: bool = True  # False gives only the latencies that the cache has

    def keeps(self, images: int) -> bool:
        """Whether the features of so many images of one target stay in the cache."""
        return self.keep_features is None or images <= self.keep_features

    @property
    def dtype(self) -> str:
        """What `precision` stands for. Only `half` on device `auto` has to ask torch."""
        if self.precision != "half":
            return self.precision
        device = self.torch_device().type if self.device == "auto" else self.device
        return "bfloat16" if device == "cpu" else "float16"

    def hardware(self) -> str:
        """Stands for the device that would run, without asking torch: it changes when that may have."""
        settings = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")]
        return digest_of(self.device, processor(), usable_cores(), nvidia_gpus(), settings)

    def torch_device(self) -> "torch.device":
        from rest_repro.features._device import resolve_device

        return resolve_device(self.device)

    def device_name(self) -> str:
        from rest_repro.features._device import device_name

        return device_name(self.torch_device())

    def unused_gpu(self) -> str:
        """Why `auto` passes over this machine's GPU, and the remedy. Otherwise ""."""
        import torch

        from rest_repro.features._device import gpu_trouble

        return gpu_trouble(torch.device("cuda")) if self.device == "auto" else ""


@contextmanager
def exact_float32(*, deterministic: bool = False) -> Iterator[None]:
    """Turn TF32 off on CUDA: it keeps ten bits of mantissa, too few to give the CPU's answer."""
    from torch.backends import cuda, cudnn

    # Since torch 2.9, the older switch may not even be read once a caller has set the newer.
    switches: list[tuple[object, str, object]]
    if hasattr(cudnn, "conv"):
        switches = [(owner, "fp32_precision", "ieee") for owner in (cudnn.conv, cuda.matmul)]
    else:
        switches = [(owner, "allow_tf32", False) for owner in (cudnn, cuda.matmul)]
    if deterministic:
        switches += [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
    with ExitStack() as stack:
        for owner, name, value in switches:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
