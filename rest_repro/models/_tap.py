"""The module that gives a model's penultimate activations and logits in one pass."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rest_repro.models._layers import Layers
from rest_repro.models._trace import CONVOLUTIONS, operation_name, tensors_in

# What the tapped layer saw in this thread's pass. No module keeps it, so copies and threads are safe.
_pass = threading.local()


def _record(inputs: Tensor, output: Tensor) -> None:
    if getattr(_pass, "seen", None) is not None:
        _pass.seen.append((inputs, output.clone()))  # the model may go on to change its output in place


def _record_module(module: nn.Module, args: Any, kwargs: Any, output: Tensor) -> None:
    _record(next(tensors_in((args, kwargs))), output)


class RecordOperation(TorchFunctionMode):
    """For a classifier that is applied as a function of its weight, where no hook would fire."""

    def __init__(self, operation: str) -> None:
        super().__init__()
        self.operation = operation

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if operation_name(func) == self.operation:
            operands = list(tensors_in((args, kwargs)))
            _record(operands[1 if self.operation == "addmm" else 0], output)
        return output


class Tap(nn.Module):
    """Maps a normalised NCHW batch to (penultimate activations, logits or None), one row an image."""

    def __init__(self, model: nn.Module, run: Callable[[nn.Module, Tensor], Tensor], layers: Layers) -> None:
        super().__init__()
        self.model, self.run = model, run
        self.classifies, self.own_logits = layers.classifies, layers.own_logits
        call = layers.tapped
        self.occurrence = call.occurrence if call else None
        self.channels_first = call is not None and call.operation in CONVOLUTIONS
        self.operation = call.operation if call and not call.as_module else None
        if call and call.as_module:
            model.get_submodule(call.name).register_forward_hook(_record_module, with_kwargs=True)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        seen: list[tuple[Tensor, Tensor]] = []
        _pass.seen = seen
        try:
            with RecordOperation(self.operation) if self.operation else nullcontext():
                output = self.run(self.model, images)
        finally:
            _pass.seen = None
        rows = images.shape[0]
        if self.occurrence is None:
            return _pooled(output, rows, channels_first=not _channels_last(output)), None
        inputs, own = seen[self.occurrence]
        logits = _pooled(own if self.own_logits else output, rows, self.channels_first)
        return _pooled(inputs, rows, self.channels_first), logits if self.classifies else None


def _channels_last(maps: Tensor) -> bool:
    """Whether features are tokens or NHWC maps, as Swin's are."""
    return maps.ndim == 3 or (maps.ndim == 4 and maps.shape[1] == maps.shape[2] != maps.shape[3])


def _pooled(values: Tensor, rows: int, channels_first: bool) -> Tensor:
    """The average over positions."""
    if values.ndim <= 2:
        return values.reshape(rows, -1)  # squeeze() drops the rows of a batch of one
    return values.flatten(2).mean(2) if channels_first else values.flatten(1, -2).mean(1)
