"""Convolutions whose weights are put in oneDNN's own order once. torch does that again for every batch."""

import torch
from torch import Tensor, nn


def prepacked(layer: nn.Module, input_shape: tuple[int, ...]) -> nn.Module | None:
    """A layer that computes the same on a CPU, fastest for channels-last maps of this shape; or None."""
    if type(layer) is not nn.Conv2d or layer._forward_hooks or layer._forward_pre_hooks:
        return None
    if isinstance(layer.padding, str) or layer.padding_mode != "zeros":
        return None
    return _Prepacked(layer, input_shape)


def can_prepack() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


class _Prepacked(nn.Module):
    """Uses the two operators that torch.compile emits. They are private, so the caller checks the result."""

    packed: Tensor

    def __init__(self, layer: nn.Conv2d, input_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.bias = layer.bias
        self.options = (layer.padding, layer.stride, layer.dilation, layer.groups)
        packed = torch.ops.mkldnn._reorder_convolution_weight(layer.weight, *self.options, input_shape)
        self.register_buffer("packed", packed)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(
            maps, self.packed, self.bias, *self.options, "none", [], ""
        )
