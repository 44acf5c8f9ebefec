"""Classification models of torchvision."""

import re
from dataclasses import replace
from typing import Any

from torch import nn
from torchvision import models

from rest_repro._records import Geometry
from rest_repro.models._built import Built, Head, Inputs, construct
from rest_repro.models._catalog import WITH_AUXILIARY_HEADS
from rest_repro.models._checkpoint import Architecture, State, fit
from rest_repro.models._spec import ModelSpec, Weights
from rest_repro.models._tensors import read_tensors

# The published DenseNet and ViT files predate the layers' present names.
OLD_KEYS = {
    r"(denselayer\d+\.(?:norm|conv))\.([12])\.": r"\1\2.",
    r"(encoder_layer_\d+\.mlp)\.linear_1\.": r"\1.0.",
    r"(encoder_layer_\d+\.mlp)\.linear_2\.": r"\1.3.",
}


def build(spec: ModelSpec, weights: Weights) -> Built:
    """A model by its name in torchvision."""
    model = create(spec)
    container = head_module(model)
    layers = model.get_submodule(container).named_modules(prefix=container)
    head = [path for path, layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)][-1]

    def without_head(state: State) -> nn.Module:
        kept = any(key.startswith(f"{container}.") and not key.startswith(f"{head}.") for key in state)
        model.set_submodule(head if kept or spec.model.startswith("squeezenet") else container, nn.Identity())
        return model

    architecture = Architecture(model, [head], lambda classes: create(spec, classes), without_head)
    tensors = {_renamed(key): tensor for key, tensor in read_tensors(weights.files).items()}
    filled, kind, notes = fit(spec, architecture, tensors)
    return Built(filled, _inputs(spec), kind, notes)


def build_untrained(spec: ModelSpec) -> Built:
    """As `build` does, but with an untrained network in the checkpoint's place."""
    model = create(spec)
    if spec.published and spec.size:  # a ViT's position table has one size
        model.load_state_dict(create(replace(spec, size=None)).state_dict())
    return Built(model, _inputs(spec), Head.TRAINED)


def create(spec: ModelSpec, classes: int = 1000) -> nn.Module:
    """The architecture, without weights."""
    name = spec.model.partition(".")[0]
    defaults: dict[str, Any] = {}
    if name in WITH_AUXILIARY_HEADS:
        # torchvision turns the input transform on only when it loads the weights itself.
        defaults = {"transform_input": True, "aux_logits": False, "init_weights": False}
    elif name.startswith("vit_"):
        defaults = {"image_size": spec.size or _inputs(spec).native.size[0]}
    options = {key: value for key, value in defaults.items() if key not in spec.arguments}
    return construct(spec, models.get_model, name, **options, num_classes=classes)


def head_module(model: nn.Module) -> str:
    """The name of the child that holds the classifier."""
    return next(part for part in ("fc", "classifier", "head", "heads") if hasattr(model, part))


def _inputs(spec: ModelSpec) -> Inputs:
    name, _, tag = spec.model.partition(".")
    transform = models.get_model_weights(name)[tag or "DEFAULT"].transforms()
    side = transform.crop_size[0]
    native = Geometry((side, side), transform.resize_size[0], transform.interpolation.value)
    return Inputs(tuple(transform.mean), tuple(transform.std), native)


def _renamed(key: str) -> str:
    for old, new in OLD_KEYS.items():
        key = re.sub(old, new, key)
    return key
