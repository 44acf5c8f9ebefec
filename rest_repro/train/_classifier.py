"""A pretrained network, made trainable, with a new linear head."""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rest_repro.models import Network
from rest_repro.train._start import StartingHead


class Classifier(nn.Module):
    """Maps (images, height, width, 3) bytes to logits. `network` is left as it is.

    With a starting head, the logits are those of a training batch: the head sees how its images differ from
    their mean. A drift of all images' features would otherwise swing every logit at once.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: Network,
        width: int,
        classes: int,
        layout: torch.memory_format,
        start: StartingHead | None = None,
    ) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(network.module).to(memory_format=layout)  # type: ignore[call-overload]
        for parameter in self.backbone.parameters():
            parameter.requires_grad_(parameter.is_floating_point())
        self.head = nn.Linear(width, classes)
        if start:
            self.head.weight.data.copy_(torch.tensor(start.head.weight))
            self.head.bias.data.copy_(torch.tensor(start.head.bias))
        self.layout, self.start = layout, start
        self.losses: list[float] = []  # of each step taken
        self.slowed = False  # whether its training was begun again with a lower learning rate
        self.offset, self.scale = 0.0, 1.0  # by which regression targets are standardised
        self.register_buffer("mean", torch.tensor(network.mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(network.std).view(1, 3, 1, 1))

    def features(self, pixels: Tensor) -> Tensor:
        images = (pixels.permute(0, 3, 1, 2).float() / 255 - self.mean) / self.std
        return self.backbone(images.contiguous(memory_format=self.layout))[0]

    def forward(self, pixels: Tensor, at_once: int | None = None) -> Tensor:
        """With `at_once`, only so many images' activations are held: the backward pass makes them again."""
        if at_once and at_once < len(pixels):
            parts = [checkpoint(self.features, part, use_reentrant=False) for part in pixels.split(at_once)]
            features = torch.cat(parts)
        else:
            features = self.features(pixels)
        return self.head(features.float() - features.float().mean(0) if self.start else features)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            # Inception runs its auxiliary head when its own flag is set, and that head fails at 224 pixels.
            if getattr(module, "aux_logits", False) is True:
                module.training = False
            # The statistics of a small batch would undo what the starting head has fitted.
            if self.start and getattr(module, "running_mean", None) is not None:
                module.training = False
        return self
