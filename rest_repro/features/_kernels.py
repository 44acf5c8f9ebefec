"""Convolutions, on channels-last maps, that a CPU runs faster than torch's own.

They call the oneDNN operators that torch.compile emits. Those are private, so callers check the result.
"""

import torch
from torch import Tensor, nn

# By name, because importing a library that the model does not use would cost a second.
_BLOCKS = {
    f"{library}.models.resnet.{block}"
    for library in ("timm", "torchvision")
    for block in ("BasicBlock", "Bottleneck")
}


def has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks)


def faster_on_cpu(layer: nn.Module, input_shape: tuple[int, ...]) -> nn.Module | None:
    """A layer that computes the same at any shape, and fastest at this one; or None."""
    if type(layer) is not nn.Conv2d or has_hooks(layer):
        return None
    if isinstance(layer.padding, str) or layer.padding_mode != "zeros":
        return None
    options = layer.padding, layer.stride, layer.dilation, layer.groups
    return Prepacked(layer.weight, layer.bias, options, input_shape)


class Prepacked(nn.Module):
    """Puts its weights in oneDNN's order once, where torch does that again for every batch."""

    packed: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None, options: tuple, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.bias, self.options = bias, options  # padding, stride, dilation and groups
        self.register_buffer("packed", torch.ops.mkldnn._reorder_convolution_weight(weight, *options, shape))

    def forward(self, maps: Tensor, *, relu: bool = False) -> Tensor:
        operands = maps, self.packed, self.bias, *self.options
        return torch.ops.mkldnn._convolution_pointwise(*operands, "relu" if relu else "none", [], "")

    def onto(self, shortcut: Tensor, maps: Tensor) -> Tensor:
        """relu(shortcut + self(maps)), which may overwrite `shortcut`."""
        operands = shortcut, maps, self.packed, self.bias, *self.options
        return torch.ops.mkldnn._convolution_pointwise_.binary(*operands, "add", 1.0, "relu", [], "")


def fused(block: nn.Module) -> nn.Module | None:
    """A ResNet block whose ReLUs and sum are done by the convolution before each; or None.

    Its norms must be folded and its convolutions swapped already. It overwrites its input, which
    only the caller's check can show to be safe.
    """
    kind = f"{type(block).__module__}.{type(block).__name__}"
    if kind not in _BLOCKS or any(map(has_hooks, block.modules())):
        return None
    layers = [layer for name, layer in block.named_children() if name != "downsample"]
    convolutions = [layer for layer in layers if isinstance(layer, Prepacked)]
    if any(type(layer) not in (nn.ReLU, nn.Identity) for layer in layers if layer not in convolutions):
        return None
    return _FusedBlock(convolutions, dict(block.named_children()).get("downsample", nn.Identity()))


class _FusedBlock(nn.Module):
    def __init__(self, convolutions: list[Prepacked], downsample: nn.Module) -> None:
        super().__init__()
        self.inner = nn.ModuleList(convolutions[:-1])
        self.last = convolutions[-1]
        self.downsample = downsample

    def forward(self, maps: Tensor) -> Tensor:
        inner = maps
        for convolution in self.inner:
            inner = convolution(inner, relu=True)
        return self.last.onto(self.downsample(maps), inner)
