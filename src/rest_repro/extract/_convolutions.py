"""Convolutions as large matrix products, which a CPU runs faster than torch's own kernels."""

import torch
from torch import Tensor, nn

# F(4x4, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (CVPR 2016).
_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER_TIMES_24 = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# Below this, the transforms cost more than they save. Above it, the fourfold weights take too much memory.
_CHANNELS = range(128, 513)


def faster_on_cpu(layer: nn.Module) -> nn.Module | None:
    """A layer that computes the same on channels-last maps, or None."""
    if type(layer) is not nn.Conv2d or layer.groups != 1 or layer._forward_hooks or layer._forward_pre_hooks:
        return None
    if (layer.kernel_size, layer.padding) == ((1, 1), (0, 0)):
        return _Pointwise(layer)
    dense = layer.stride == layer.padding == layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    wide = layer.in_channels in _CHANNELS and layer.out_channels in _CHANNELS
    return _Winograd(layer) if layer.kernel_size == (3, 3) and dense and wide else None


class _Pointwise(nn.Module):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias, self.stride = layer.weight, layer.bias, layer.stride

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1)[:, :: self.stride[0], :: self.stride[1]].contiguous()
        return nn.functional.linear(pixels, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


def _both_axes(matrix: list[list[int]]) -> Tensor:
    one_axis = torch.tensor(matrix, dtype=torch.float64)
    return torch.kron(one_axis, one_axis)


class _Winograd(nn.Module):
    """A 3x3 convolution on tiles of 4x4 outputs, with a quarter of the multiplications."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        taps = layer.weight.double().permute(2, 3, 1, 0).reshape(9, -1)
        filters = (_both_axes(_FILTER_TIMES_24) / 24**2 @ taps).float()
        self.filters = nn.Parameter(filters.view(36, layer.in_channels, -1), requires_grad=False)
        self.bias = layer.bias
        self.spread, self.gather = _both_axes(_INPUT).float(), _both_axes(_OUTPUT).float()

    def forward(self, maps: Tensor) -> Tensor:
        images, channels, height, width = maps.shape
        down, across = -(-height // 4), -(-width // 4)
        margins = (0, 0, 1, 4 * across - width + 1, 1, 4 * down - height + 1)
        padded = nn.functional.pad(maps.permute(0, 2, 3, 1), margins)
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
        products = torch.bmm((self.spread @ tiles).view(36, -1, channels), self.filters)
        if self.bias is not None:
            products[7] += self.bias  # this one of the 36 enters every output with weight 1
        blocks = (self.gather @ products.view(36, -1)).view(4, 4, images, down, across, -1)
        output = blocks.permute(2, 3, 0, 4, 1, 5).reshape(images, 4 * down, 4 * across, -1)
        return output[:, :height, :width].contiguous().permute(0, 3, 1, 2)
