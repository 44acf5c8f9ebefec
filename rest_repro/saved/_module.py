"""One interface to a library's model: a batch in, and a row of outputs for each image."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rest_repro.saved._manifest import FeatureSource, Library, Pooling
from rest_repro.saved._model import SavedModel


class PoolingRule(NamedTuple):
    apply: Callable[[Tensor], Tensor]
    code: str  # the same, for the README


POOLINGS: dict[Pooling, PoolingRule] = {
    "flatten": PoolingRule(lambda values: values.flatten(1), ".flatten(1)"),
    "first_token": PoolingRule(lambda values: values[:, 0], "[:, 0]"),
    "mean_channels_last": PoolingRule(
        lambda values: values.flatten(1, -2).mean(1), ".flatten(1, -2).mean(1)"
    ),
    "mean_channels_first": PoolingRule(lambda values: values.flatten(2).mean(2), ".flatten(2).mean(2)"),
}
# The inputs of the tapped layer in this thread's pass. No module keeps them, so threads may share one.
_pass = threading.local()


def _record(layer: nn.Module, args: Any) -> None:
    _pass.inputs.append(args[0].clone())  # the layer may change it in place


class LibraryModel(nn.Module):
    """Calls a model as its library wants."""

    def __init__(self, model: nn.Module, library: Library, interpolate_pos_encoding: bool = False) -> None:
        super().__init__()
        self.model, self.library = model, library
        self.options = {"interpolate_pos_encoding": True} if interpolate_pos_encoding else {}

    def output(self, images: Tensor) -> Any:
        if self.library == "transformers":
            return self.model(pixel_values=images, return_dict=True, **self.options)
        return self.model(images)

    def forward(self, images: Tensor) -> Tensor:
        output = self.output(images)
        return output.logits if self.library == "transformers" else output


class SeparateHead(nn.Module):
    """A linear head on features that the library's own classifier does not read."""

    def __init__(self, backbone: LibraryModel, source: FeatureSource, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.backbone, self.source = backbone, source
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)
        if source.layer is not None:
            backbone.model.get_submodule(source.layer).register_forward_pre_hook(_record)

    def forward(self, images: Tensor) -> Tensor:
        inputs: list[Tensor] = []
        _pass.inputs = inputs
        values = self.backbone.output(images)
        if self.source.layer is not None:
            values = inputs[self.source.call]
        elif self.source.output:
            values = values[self.source.output]
        inputs.clear()
        return nn.functional.linear(POOLINGS[self.source.pooling].apply(values), self.weight, self.bias)


class PixelsToOutputs(nn.Module):
    """The graph of model.onnx: from pixels between 0 and 1 to scores, and any probabilities."""

    mean: Tensor
    std: Tensor

    def __init__(self, saved: SavedModel) -> None:
        super().__init__()
        self.module, self.task = saved.module, saved.task
        self.register_buffer("mean", torch.tensor(saved.preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(saved.preprocessing.std).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        scores = self.module((pixels - self.mean) / self.std)
        if self.task == "regression":
            return (scores,)
        return scores, scores.sigmoid() if self.task == "multilabel" else scores.softmax(1)
