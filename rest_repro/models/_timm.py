"""Models of timm."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import timm
from torch import nn

from rest_repro._errors import InputError
from rest_repro._records import Geometry
from rest_repro.models._built import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Built,
    Head,
    Inputs,
    construct,
    unfilled,
)
from rest_repro.models._checkpoint import Architecture, fit
from rest_repro.models._spec import ModelSpec, Weights
from rest_repro.models._tensors import read_checkpoint, read_tensors

# timm keeps an image-text model's projection where a classifier would be.
IMAGE_TEXT = re.compile(r"clip|_pe_core_")
FINE_TUNED = re.compile(r"\..*in\d+k")
PREPROCESSING = ("input_size", "fixed_input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std")
PROJECTION_NOTE = (
    "Its last layer is an image-text projection, not a classifier, so it is scored without a head."
)


def build(spec: ModelSpec, weights: Weights) -> Built:
    """A model by its name in timm."""
    if spec.published:
        # timm's own loader knows each release's key names. If it fails, ours says which tensors do not fit.
        with suppress(Exception):
            return _as_published(spec, weights)
    return _from_checkpoint(spec, weights)


def build_from_config(spec: ModelSpec, weights: Weights, config: Mapping[str, Any]) -> Built:
    """A model that timm saved to a folder or a repository."""
    if not timm.is_model(config["architecture"]):
        raise InputError(f"{spec.name} is a {config['architecture']}, which this version of timm lacks.")
    stated = config.get("pretrained_cfg", config)
    overlay = {key: stated[key] for key in PREPROCESSING if key in stated}
    arguments = {**config.get("model_args", {}), **spec.arguments, "pretrained_cfg_overlay": overlay}
    return _from_checkpoint(replace(spec, model=config["architecture"], arguments=arguments), weights)


def build_untrained(spec: ModelSpec) -> Built:
    """As `build` does, but with an untrained network in the checkpoint's place."""
    config = timm.get_pretrained_cfg(spec.model)
    if spec.published and spec.size and config.fixed_input_size:
        # timm resamples some families' position tables to another size, and not others'.
        state = create(replace(spec, size=None)).state_dict()
        overlay = {"state_dict": state, "custom_load": False}
        model = create(spec, pretrained=True, num_classes=config.num_classes, pretrained_cfg_overlay=overlay)
    else:
        model = create(spec)
    return Built(model, inputs_of(model), *head_of(model))


def config_of(model: nn.Module) -> Mapping[str, Any]:
    """What timm records of a model's weights."""
    return getattr(model, "pretrained_cfg", None) or {}


def inputs_of(model: nn.Module) -> Inputs:
    """The preprocessing that timm's own evaluation transform applies."""
    config = config_of(model)
    fixed = bool(config.get("fixed_input_size"))
    built_for = getattr(getattr(model, "patch_embed", None), "img_size", None)
    height, width = built_for if fixed and built_for else config.get("input_size", (3, 224, 224))[1:]
    scaled = [math.floor(side / (config.get("crop_pct") or 0.875)) for side in (height, width)]
    resize = (scaled[0], scaled[1]) if config.get("crop_mode") == "squash" else max(scaled)
    native = Geometry((height, width), resize, config.get("interpolation", "bicubic"))
    mean, std = config.get("mean", IMAGENET_MEAN), config.get("std", IMAGENET_STD)
    return Inputs(tuple(mean), tuple(std), native, fixed=fixed)


def head_of(model: nn.Module) -> tuple[Head, tuple[str, ...]]:
    """What the last layer of a model with timm's published weights is."""
    config = config_of(model)
    name = f"{config.get('architecture')}.{config.get('tag')}"
    classes = getattr(model, "num_classes", None)
    if classes == 0:
        return Head.ABSENT, ()
    if IMAGE_TEXT.search(name) and not FINE_TUNED.search(name) and classes == config.get("num_classes"):
        return Head.IGNORED, (PROJECTION_NOTE,)
    return Head.TRAINED, ()


def head_layers(model: Any) -> list[nn.Linear | nn.Conv2d]:
    """The layers of what timm calls the classifier, the last first; none if the model is headless."""
    found = model.get_classifier() if hasattr(model, "get_classifier") else ()
    heads = [head for head in (found if isinstance(found, tuple) else (found,)) if head is not None]
    layers = [layer for head in heads for layer in head.modules()]
    return [layer for layer in reversed(layers) if isinstance(layer, nn.Linear | nn.Conv2d)]


def create(spec: ModelSpec, **options: Any) -> nn.Module:
    """The architecture, without weights unless the options bring them."""
    config = timm.get_pretrained_cfg(spec.model)
    if spec.size and config and config.fixed_input_size:
        options["img_size"] = spec.size
    return construct(spec, timm.create_model, spec.model, **options)


def _as_published(spec: ModelSpec, weights: Weights) -> Built:
    (file,) = weights.files
    # Any other head size would make timm reset the head silently.
    classes = timm.get_pretrained_cfg(spec.model).num_classes
    # Older versions of timm would unpickle freely, so it is given only safetensors to read.
    source = {"file": str(file)} if file.suffix == ".safetensors" else {"state_dict": read_checkpoint(file)}
    overlay = {**source, "custom_load": False}
    model: Any = create(spec, pretrained=True, num_classes=classes, pretrained_cfg_overlay=overlay)
    model.pretrained_cfg.pop("state_dict", None)
    if unfilled(model):
        raise ValueError("timm did not load strictly")
    return Built(model, inputs_of(model), *head_of(model))


def _from_checkpoint(spec: ModelSpec, weights: Weights) -> Built:
    model = create(spec, num_classes=1000)
    layers = [layer for layer in head_layers(model) if len(layer.weight) == 1000]
    heads = [name for name, layer in model.named_modules() if layer in layers]
    if not heads:
        raise InputError(
            f"{spec.name}: timm builds no classifier for it. Load it yourself and pass the module."
        )
    architecture = Architecture(
        model,
        heads,
        with_classes=lambda classes: create(spec, num_classes=classes),
        without_head=lambda state: create(spec, num_classes=0),
    )
    model, head, notes = fit(spec, architecture, read_tensors(weights.files))
    if head is Head.TRAINED and head_of(model)[0] is Head.IGNORED:
        head, notes = Head.IGNORED, (*notes, PROJECTION_NOTE)
    return Built(model, inputs_of(model), head, notes)
