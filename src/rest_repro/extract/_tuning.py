"""Make a convolutional network faster without changing what it computes."""

import copy
from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from rest_repro._progress import log
from rest_repro.extract._convolutions import faster_on_cpu

# Relative to the output's norm; ten times tighter than the promise on stable ranks.
_TOLERANCE = 1e-5
# A transformer's patch embedding is a convolution, but gains nothing.
_FEWEST_CONVOLUTIONS = 2


def tuned(
    module: nn.Module, size: tuple[int, int], *, cpu_kernels: bool
) -> tuple[nn.Module, torch.memory_format]:
    """A channels-last copy with its batch norms folded, or `module` itself if the copy's output differs."""
    if sum(isinstance(layer, nn.Conv2d) for layer in module.modules()) >= _FEWEST_CONVOLUTIONS:
        probe = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
        # A model that reads its convolutions' attributes may still be folded.
        for swap_kernels in (True, False) if cpu_kernels else (False,):
            try:
                return _checked_copy(module, probe, swap_kernels), torch.channels_last
            except Exception as error:  # any code may run in a forward pass, and plain is always right
                log.debug("The tuned model is not used: %s", error)
    return module, torch.contiguous_format


@torch.no_grad()
def _checked_copy(module: nn.Module, probe: Tensor, swap_kernels: bool) -> nn.Module:
    candidate = copy.deepcopy(module)
    expected, pairs = _run_and_pair(candidate, probe)
    for convolution, norm_name in pairs:
        _fold(candidate, convolution, norm_name)
    candidate.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for name, layer in list(candidate.named_modules()) if swap_kernels else ():
        if (faster := faster_on_cpu(layer)) is not None:
            candidate.set_submodule(name, faster)
    found = candidate(probe.contiguous(memory_format=torch.channels_last))
    if not all(_close(*outputs) for outputs in zip(found, expected, strict=True)):
        raise ValueError("its output differs")
    return candidate


def _close(found: Tensor | None, expected: Tensor | None) -> bool:
    if found is None or expected is None:
        return found is expected
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())


def _run_and_pair(module: nn.Module, probe: Tensor) -> tuple[tuple, list[tuple[nn.Conv2d, str]]]:
    """Run once, and find each batch norm that reads a convolution's output directly."""
    names = {layer: name for name, layer in module.named_modules()}
    calls: Counter[nn.Module] = Counter()
    outputs: dict[int, tuple[nn.Conv2d, Tensor]] = {}  # holding the tensor keeps its id from being reused
    pairs: list[tuple[nn.Conv2d, nn.Module]] = []

    def watch(layer: nn.Module, inputs: tuple, output: Tensor) -> None:
        calls[layer] += 1
        if isinstance(layer, nn.Conv2d):
            outputs[id(output)] = (layer, output)
        elif id(inputs[0]) in outputs:
            pairs.append((outputs.pop(id(inputs[0]))[0], layer))

    hooks = [layer.register_forward_hook(watch) for layer in names if _foldable(layer)]
    expected = module(probe)
    for hook in hooks:
        hook.remove()
    return expected, [(conv, names[norm]) for conv, norm in pairs if calls[conv] == calls[norm] == 1]


def _foldable(layer: nn.Module) -> bool:
    if type(layer) is nn.BatchNorm2d or _includes_activation(layer):
        return layer.running_mean is not None
    return isinstance(layer, nn.Conv2d)


def _includes_activation(layer: nn.Module) -> bool:
    # By name, because importing timm for a torchvision model would cost a second.
    return type(layer).__name__ == "BatchNormAct2d"


def _fold(module: nn.Module, convolution: nn.Conv2d, norm_name: str) -> None:
    norm = module.get_submodule(norm_name)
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
