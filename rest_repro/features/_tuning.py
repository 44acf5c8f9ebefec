"""Make a network faster without changing what it computes."""

import copy
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from rest_repro._progress import log
from rest_repro.features._kernels import faster_on_cpu, fused, has_onednn
from rest_repro.features._limits import allows_channels_last

# Relative to the output's norm; ten times tighter than the promise on stable ranks.
_TOLERANCE = 1e-5
# A transformer's patch embedding is a convolution, but gains nothing.
_FEWEST_CONVOLUTIONS = 2
_SMALL_NETWORK_PARAMETERS = 15_000_000


@dataclass(frozen=True)
class _PlainPass:
    """What one pass of the untouched model showed. Layers go by name."""

    outputs: tuple[Tensor | None, ...]
    pairs: list[tuple[str, str]]  # a convolution, and the batch norm that reads its output directly
    shapes: dict[str, tuple[int, ...]]  # of one image's input to each convolution


def cpu_batch_size(module: nn.Module) -> int:
    """Few images, so that maps stay in the processor's cache. More where the calls themselves cost most."""
    return 8 if sum(weight.numel() for weight in module.parameters()) < _SMALL_NETWORK_PARAMETERS else 4


@torch.no_grad()
def tuned(
    module: nn.Module, size: tuple[int, int], *, cpu_batch: int | None, device_type: str = "cpu"
) -> tuple[nn.Module, torch.memory_format]:
    """A copy with its batch norms folded, or `module` itself if the copy's output differs on the CPU.

    The copy is channels-last where the device allows it.
    With `cpu_batch`, the copy runs only in float32 on a CPU, and is fastest on batches of that size.
    """
    if sum(isinstance(layer, nn.Conv2d) for layer in module.modules()) < _FEWEST_CONVOLUTIONS:
        return module, torch.contiguous_format
    probe = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    layout = torch.channels_last if allows_channels_last(device_type) else torch.contiguous_format
    # A model that reads its convolutions' attributes may still be folded.
    for batch in (cpu_batch, None) if cpu_batch and has_onednn() else (None,):
        try:
            return _checked_copy(module, probe, batch, layout), layout
        except Exception as error:  # any code may run in a forward pass, and plain is always right
            log.debug("The tuned model is not used: %s", error)
    return module, torch.contiguous_format


def _checked_copy(
    module: nn.Module, probe: Tensor, cpu_batch: int | None, layout: torch.memory_format
) -> nn.Module:
    candidate = copy.deepcopy(module)
    plain = _watch(candidate, probe)
    for convolution, norm in plain.pairs:
        _fold(candidate, convolution, norm)
    if cpu_batch:
        _swap_kernels(candidate, plain.shapes, cpu_batch)
    for layer in candidate.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=layout)  # type: ignore[call-overload]
    found = candidate(probe.contiguous(memory_format=layout))
    if not all(_close(*outputs) for outputs in zip(found, plain.outputs, strict=True)):
        raise ValueError("its output differs")
    return candidate


def _swap_kernels(module: nn.Module, shapes: dict[str, tuple[int, ...]], batch: int) -> None:
    for name, shape in shapes.items():
        if (faster := faster_on_cpu(module.get_submodule(name), (batch, *shape))) is not None:
            module.set_submodule(name, faster)
    for name, block in list(module.named_modules()):
        if (faster := fused(block)) is not None:
            module.set_submodule(name, faster)


def _close(found: Tensor | None, expected: Tensor | None) -> bool:
    if found is None or expected is None:
        return found is expected
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())


def _watch(module: nn.Module, probe: Tensor) -> _PlainPass:
    names = {layer: name for name, layer in module.named_modules()}
    calls: Counter[str] = Counter()
    made_by: dict[int, tuple[str, Tensor]] = {}  # holding the tensor keeps its id from being reused
    pairs: list[tuple[str, str]] = []
    shapes: dict[str, tuple[int, ...]] = {}

    def note(layer: nn.Module, inputs: tuple, output: Tensor) -> None:
        name = names[layer]
        calls[name] += 1
        if isinstance(layer, nn.Conv2d):
            made_by[id(output)] = (name, output)
            shapes[name] = tuple(inputs[0].shape[1:])
        elif id(inputs[0]) in made_by:
            pairs.append((made_by.pop(id(inputs[0]))[0], name))

    hooks = [layer.register_forward_hook(note) for layer in names if _foldable(layer)]
    outputs = module(probe)
    for hook in hooks:
        hook.remove()
    return _PlainPass(outputs, [pair for pair in pairs if all(calls[name] == 1 for name in pair)], shapes)


def _foldable(layer: nn.Module) -> bool:
    if type(layer) is nn.BatchNorm2d or _includes_activation(layer):
        return layer.running_mean is not None
    return isinstance(layer, nn.Conv2d)


def _includes_activation(layer: nn.Module) -> bool:
    # By name, because importing timm for a torchvision model would cost a second.
    return type(layer).__name__ == "BatchNormAct2d"


def _fold(module: nn.Module, convolution_name: str, norm_name: str) -> None:
    convolution, norm = module.get_submodule(convolution_name), module.get_submodule(norm_name)
    assert isinstance(convolution, nn.Conv2d)
    assert isinstance(norm, nn.BatchNorm2d)
    assert norm.running_mean is not None
    assert norm.running_var is not None
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        convolution.weight,
        convolution.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    module.set_submodule(
        norm_name, norm.get_submodule("act") if _includes_activation(norm) else nn.Identity()
    )
