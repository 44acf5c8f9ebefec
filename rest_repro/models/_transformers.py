"""Vision models of transformers."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
import transformers
from PIL.Image import Resampling
from torch import Tensor, nn

from rest_repro._errors import InputError
from rest_repro._records import Geometry
from rest_repro.models._built import HEADLESS_NOTE, IMAGENET_MEAN, IMAGENET_STD, Built, Head, Inputs, brief
from rest_repro.models._checkpoint import State, find_prefix, refuse_misfit, under
from rest_repro.models._repository import PREPROCESSOR, read_json
from rest_repro.models._spec import ModelSpec, Weights
from rest_repro.models._tensors import read_tensors

CLASSIFICATION = "ForImageClassification"
# Processors that read a single number as the shorter side. The others read it as a square.
BY_SHORTER_SIDE = ("CLIP", "Bit", "ConvNext", "Levit", "MobileNet", "MobileViT", "PoolFormer")


@dataclass(frozen=True)
class Run:
    """Calls a model, and picks its logits or else its pooled output."""

    class_token: bool
    blue_first: bool = False

    def __call__(self, model: nn.Module, images: Tensor) -> Tensor:
        output = model(pixel_values=images.flip(1) if self.blue_first else images, return_dict=True)
        if "logits" in output:
            return output["logits"]
        # ViT's pooler is a layer that pretraining leaves untouched, not a pooling.
        if "pooler_output" in output and not hasattr(getattr(model, "pooler", None), "dense"):
            return output["pooler_output"]
        states = output["last_hidden_state"]
        if states.ndim == 3:
            return states[:, 0] if self.class_token else states.mean(1)
        return states


def build(spec: ModelSpec, weights: Weights, settings: Mapping[str, Any]) -> Built:
    """The model that a config.json describes."""
    with _quiet():
        model = _load(spec, _config(spec, settings), read_tensors(weights.files))
    processor = read_json(weights.configs[PREPROCESSOR]) if PREPROCESSOR in weights.configs else {}
    return describe(model, processor)


def describe(model: Any, processor: Mapping[str, Any]) -> Built:
    """A loaded model, with the preprocessing that its processor's settings give."""
    if hasattr(model, "vision_model") and CLASSIFICATION not in type(model).__name__:
        model = model.vision_model  # without CLIP's projection and text tower
    if getattr(model.config, "mask_ratio", 0):
        model.config.mask_ratio = 0.0  # MAE would hide most patches at random
    names = [name for name, _ in model.named_parameters()]
    run = Run(any("cls_token" in name for name in names), bool(processor.get("do_flip_channel_order")))
    # A model with windows runs at any size, but by padding, not as it was trained.
    inputs = replace(_inputs(processor, model.config), fixed=hasattr(model.config, "window_size"))
    if CLASSIFICATION in type(model).__name__ and model.config.num_labels:
        return Built(model, inputs, Head.TRAINED, (), run)
    return Built(model, inputs, Head.ABSENT, (HEADLESS_NOTE,), run)


@contextmanager
def _quiet() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _config(spec: ModelSpec, settings: Mapping[str, Any]) -> Any:
    kind = settings.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{spec.name}: transformers has no model type '{kind}', and a repository's own code is never "
            "run. Load the model yourself and pass the module."
        )
    if settings.keys() & {"backbone", "backbone_config"} and kind != "vit_hybrid":
        raise InputError(
            f"{spec.name} is a {kind} model around a backbone. Score the backbone by its architecture, as in "
            f"timm:resnet50@hf:{spec.model or 'REPOSITORY'}."
        )
    try:
        return transformers.CONFIG_MAPPING[kind].from_dict({**settings, **spec.arguments})
    except Exception as error:  # each config class validates in its own way
        raise InputError(f"{spec.name}: its config.json is not valid ({brief(error)}).") from error


def _load(spec: ModelSpec, config: Any, tensors: State) -> nn.Module:
    named = [name for name in config.architectures or () if CLASSIFICATION in name]
    classifying = getattr(transformers, named[0], None) if named else None
    if classifying is None and type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        classifying = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
        classifying = classifying[0] if isinstance(classifying, tuple) else classifying
    if classifying:
        head = [key for key, tensor in _skeleton(classifying, config).items() if tensor.ndim == 2][-1]
        if found := [tensor for key, tensor in tensors.items() if f".{key}".endswith(f".{head}")]:
            config.num_labels = len(found[0])
            return _fill(spec, classifying, config, tensors)

    config = getattr(config, "vision_config", None) or config
    bare = transformers.MODEL_MAPPING.get(type(config), None)
    bare = bare[0] if isinstance(bare, tuple) else bare
    if bare is None or "pixel_values" not in inspect.signature(bare.forward).parameters:
        raise InputError(f"{spec.name} is a {config.model_type} model, which does not take images.")
    return _fill(spec, bare, config, tensors)


def _fill(spec: ModelSpec, kind: Any, config: Any, tensors: State) -> nn.Module:
    if not spec.published and spec.model:  # a trainer's file, not one that transformers wrote
        tensors = under(find_prefix(spec, _skeleton(kind, config), tensors)[0], tensors)
    model, report = kind.from_pretrained(
        None,
        config=config,
        state_dict={key: tensor.clone() for key, tensor in tensors.items()},  # not views of a mapped file
        dtype=torch.float32,
        ignore_mismatched_sizes=True,  # so that they are reported, and refused below by name
        output_loading_info=True,
    )
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    own = model.state_dict().keys()
    # Surplus counts where it lies among numbered blocks: the file is of a deeper network.
    stacks = tuple({key.partition(".0.")[0] + "." for key in own if ".0." in key})
    base = f"{model.base_model_prefix}."
    refuse_misfit(
        spec,
        missing=[key for key in own if key in report["missing_keys"] and "num_batches_tracked" not in key],
        surplus=sorted(
            key
            for key in report["unexpected_keys"]
            if key.endswith(".weight")
            and (key.startswith(stacks) or key.removeprefix(base).startswith(stacks))
        ),
        reshaped=sorted(mismatch[0] for mismatch in report["mismatched_keys"]),
    )
    return model


def _skeleton(kind: Any, config: Any) -> State:
    """A model's keys and shapes, without its values."""
    with torch.device("meta"):
        return kind(config).state_dict()


def _inputs(processor: Mapping[str, Any], config: Any) -> Inputs:
    if not processor:
        side = getattr(config, "image_size", 224)
        side = side if isinstance(side, int) and config.model_type != "dinov2" else 224
        return Inputs(native=Geometry((side, side), (side, side), "bilinear"), assumed=True)

    mean, std = [0.0] * 3, [1.0] * 3
    if processor.get("do_normalize", "image_mean" in processor):
        mean, std = (
            [value] * 3 if isinstance(value, int | float) else value
            for value in (
                processor.get("image_mean", IMAGENET_MEAN),
                processor.get("image_std", IMAGENET_STD),
            )
        )
    # Restate every other scaling as a mean and a deviation of pixels in 0..1.
    scale = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    offset = 1 if processor.get("rescale_offset") else 0
    power = 2 if processor.get("include_top") else 1  # EfficientNet divides by the deviation twice
    red, green, blue = ((value + offset) / scale for value in mean)
    deviations = [value**power / scale for value in std]
    return Inputs((red, green, blue), (deviations[0], deviations[1], deviations[2]), _geometry(processor))


def _geometry(processor: Mapping[str, Any]) -> Geometry:
    kind = processor.get("image_processor_type") or processor.get("feature_extractor_type") or ""
    interpolation = Resampling(processor.get("resample", Resampling.BILINEAR)).name.lower()
    resize = _size(processor.get("size", 224))
    if isinstance(processor.get("size"), int) and not kind.startswith(BY_SHORTER_SIDE):
        resize = _square(resize)
    size = _square(resize)
    if processor.get("do_center_crop", "crop_size" in processor) and processor.get("crop_size"):
        size = _square(_size(processor["crop_size"]))
    if isinstance(resize, int):
        if kind.startswith("ConvNext") and resize >= 384:
            resize = size
        elif kind.startswith(("ConvNext", "PoolFormer", "Levit")):
            resize = int(resize / (processor.get("crop_pct") or 0.875))
    return Geometry(size, resize, interpolation)


def _size(value: Any) -> int | tuple[int, int]:
    if isinstance(value, Mapping):
        return value.get("shortest_edge") or (value["height"], value["width"])
    return value if isinstance(value, int) else (value[0], value[1])


def _square(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size
