"""What the trained model gives for a few made-up images, and so what a saved one must give."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from rest_repro.saved._model import TrainedModel

_TOLERANCE = 1e-4  # relative to the sum of an output's absolute terms


@dataclass(frozen=True)
class Reference:
    pixels: Tensor  # NCHW, from 0 to 1
    images: Tensor  # the same, normalised
    features: Tensor
    weight: Tensor
    bias: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, trained: TrainedModel, count: int = 2) -> Self:
        preprocessing, generator = trained.preprocessing, torch.Generator().manual_seed(count)
        # Noise alone looks the same to a network every time, so each image also has blobs of its own.
        size, blobs = preprocessing.geometry.size, torch.rand(count, 3, 4, 4, generator=generator)
        pixels = 0.8 * torch.nn.functional.interpolate(blobs, size, mode="bilinear")
        pixels += 0.2 * torch.rand(count, 3, *size, generator=generator)
        mean, std = (torch.tensor(three).view(3, 1, 1) for three in (preprocessing.mean, preprocessing.std))
        images = (pixels - mean) / std
        weight = torch.tensor(trained.head.weight, dtype=torch.float32).contiguous()
        bias = torch.tensor(trained.head.bias, dtype=torch.float32)
        return cls(pixels, images, trained.backbone(images)[0], weight, bias)

    @property
    def outputs(self) -> Tensor:
        return self.features @ self.weight.T + self.bias

    def matches(self, outputs: Tensor) -> bool:
        expected = self.outputs
        margin = _TOLERANCE * (self.features.abs() @ self.weight.abs().T + self.bias.abs())
        return outputs.shape == expected.shape and bool(((outputs - expected).abs() <= margin).all())

    def matches_features(self, features: Tensor) -> bool:
        if features.shape != self.features.shape:
            return False
        return bool((features - self.features).norm() <= _TOLERANCE * self.features.norm())
