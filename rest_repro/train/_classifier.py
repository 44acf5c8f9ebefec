"""A pretrained network, made trainable, with a new linear head."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from rest_repro._records import LinearHead
from rest_repro.models import Network


class Classifier(nn.Module):
    """Maps (images, height, width, 3) bytes to logits. `network` is left as it is."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, width: int, classes: int, layout: torch.memory_format) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(network.module).to(memory_format=layout)  # type: ignore[call-overload]
        for parameter in self.backbone.parameters():
            parameter.requires_grad_(parameter.is_floating_point())
        self.head = nn.Linear(width, classes)
        self.layout = layout
        self.head_is_fitted = False
        self.losses: list[float] = []  # of each step taken
        self.offset, self.scale = 0.0, 1.0  # by which regression targets are standardised
        self.register_buffer("mean", torch.tensor(network.mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(network.std).view(1, 3, 1, 1))

    def features(self, pixels: Tensor) -> Tensor:
        images = (pixels.permute(0, 3, 1, 2).float() / 255 - self.mean) / self.std
        return self.backbone(images.contiguous(memory_format=self.layout))[0]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))

    def set_head(self, head: LinearHead) -> None:
        self.head_is_fitted = True
        self.head.weight.data.copy_(torch.tensor(head.weight / self.scale))
        self.head.bias.data.copy_(torch.tensor((head.bias - self.offset) / self.scale))

    def get_head(self) -> LinearHead:
        weight, bias = (tensor.detach().cpu().double().numpy() for tensor in self.head.parameters())
        return LinearHead(weight * self.scale, bias * self.scale + self.offset)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            # Inception runs its auxiliary head when its own flag is set, and that head fails at 224 pixels.
            if getattr(module, "aux_logits", False) is True:
                module.training = False
            # A fitted head is only valid with the batch statistics that it was fitted with.
            if self.head_is_fitted and getattr(module, "running_mean", None) is not None:
                module.training = False
        return self
