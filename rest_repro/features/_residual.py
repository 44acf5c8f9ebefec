"""ResNet's blocks, with each ReLU and the sum done by the convolution before it."""

from torch import Tensor, nn

from rest_repro.features._convolutions import Prepacked, Winograd, has_hooks

# By name, because importing a library that the model does not use would cost a second.
_BLOCKS = {
    f"{library}.models.resnet.{block}"
    for library in ("timm", "torchvision")
    for block in ("BasicBlock", "Bottleneck")
}


def fused(block: nn.Module) -> nn.Module | None:
    """A faster block, once its norms are folded and its convolutions swapped; or None.

    It overwrites its input, which only the caller's check can show to be safe.
    """
    kind = f"{type(block).__module__}.{type(block).__name__}"
    if kind not in _BLOCKS or any(map(has_hooks, block.modules())):
        return None
    layers = [layer for name, layer in block.named_children() if name != "downsample"]
    convolutions = [layer for layer in layers if isinstance(layer, Prepacked | Winograd)]
    if any(type(layer) not in (nn.ReLU, nn.Identity) for layer in layers if layer not in convolutions):
        return None
    return _FusedBlock(convolutions, dict(block.named_children()).get("downsample", nn.Identity()))


class _FusedBlock(nn.Module):
    def __init__(self, convolutions: list[Prepacked | Winograd], downsample: nn.Module) -> None:
        super().__init__()
        self.inner = nn.ModuleList(convolutions[:-1])
        self.last = convolutions[-1]
        self.downsample = downsample

    def forward(self, maps: Tensor) -> Tensor:
        inner = maps
        for convolution in self.inner:
            inner = convolution(inner, relu=True)
        return self.last.onto(self.downsample(maps), inner)
