"""One training pass before any training: does the network train on this device, how, and in what memory?"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rest_repro._records import Features
from rest_repro.features import ModelError, allows_channels_last, mismatch
from rest_repro.models import Network
from rest_repro.train._classifier import Classifier

_IMAGES = 2
# A CPU gives no error before the system swaps or kills, so its memory is rationed.
_CPU_BYTES = 2_400_000_000
_COPIES = 5  # of the weights: pretrained, trained, their gradients and Adam's two moments


@dataclass(frozen=True)
class Rehearsal:
    width: int  # of the features
    layout: torch.memory_format  # the quickest that the network can train in
    at_once: int | None  # the images whose activations a CPU has room for


def rehearse(name: str, network: Network, size: tuple[int, int], device: torch.device) -> Rehearsal:
    pixels = torch.randint(256, (_IMAGES, *size, 3), generator=torch.Generator().manual_seed(0)).byte()
    # A transformer's patch embedding is a convolution, but gains nothing.
    convolutions = sum(isinstance(layer, nn.Conv2d) for layer in network.module.modules())
    if convolutions > 1 and allows_channels_last(device.type):
        with suppress(RuntimeError, ModelError):  # such as a `view` of the feature maps
            return _rehearse(name, network, pixels, device, torch.channels_last)
    return _rehearse(name, network, pixels, device, torch.contiguous_format)


def _rehearse(
    name: str, network: Network, pixels: Tensor, device: torch.device, layout: torch.memory_format
) -> Rehearsal:
    model = Classifier(network, 1, 1, layout).eval()
    if device.type != "cpu":
        with torch.no_grad():
            expected = Features(model.features(pixels).numpy(), None)
            found = Features(model.to(device).features(pixels.to(device)).cpu().numpy(), None)
        if mismatch(found, expected, "float32") is not None:
            raise ModelError(f"{name} gives other features on {device} than on the CPU. Set device to cpu.")
    features, activations = _with_saved_bytes(model.train().features, pixels.to(device), model)
    if not features.requires_grad:
        raise ModelError(f"No gradient reaches the layers of {name}, so it cannot be fine-tuned.")
    features.sum().backward()
    room = _CPU_BYTES - _COPIES * sum(tensor.nbytes for tensor in model.parameters())
    at_once = max(1, _IMAGES * room // max(activations, 1)) if device.type == "cpu" else None
    return Rehearsal(features.shape[1], layout, at_once)


def _with_saved_bytes(
    function: Callable[[Tensor], Tensor], pixels: Tensor, model: nn.Module
) -> tuple[Tensor, int]:
    """Its output, and the size of the activations that it keeps for the backward pass."""
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        output = function(pixels)
    weights = {tensor.untyped_storage().data_ptr() for tensor in model.parameters()}
    return output, sum(size for address, size in sizes.items() if address not in weights)
