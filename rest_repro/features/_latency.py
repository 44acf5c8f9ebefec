"""The time of one image through a network as its library ships it, which is what deploying it costs."""

import time

import torch
from torch import nn

from rest_repro.features._device import move

_PASSES = 7
_BUDGET_SECONDS = 1.0


def latency(module: nn.Module, size: tuple[int, int], device: torch.device) -> float:
    """The least seconds of a few float32 passes, after one to warm up. Moves `module` to the device."""
    move(module, device)
    image = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0)).to(device)

    @torch.inference_mode()
    def one_pass() -> float:
        start = time.perf_counter()
        module(image)[0].cpu()  # the copy waits for an accelerator to finish
        return time.perf_counter() - start

    one_pass()
    seconds: list[float] = []
    while len(seconds) < _PASSES and sum(seconds) < _BUDGET_SECONDS:
        seconds.append(one_pass())
    return min(seconds)  # other programs can only slow a pass down
