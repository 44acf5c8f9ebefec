"""Vision models of transformers."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from rest_repro._errors import InputError
from rest_repro._records import Geometry
from rest_repro.models._built import Built, Head, Inputs, brief
from rest_repro.models._checkpoint import State, find_prefix, refuse_mismatch, under
from rest_repro.models._processor import processor_inputs
from rest_repro.models._repository import ADAPTER, CONFIG, PROCESSORS
from rest_repro.models._spec import MERGE_ADAPTER, ModelSpec, Weights
from rest_repro.models._tensors import read_tensors

CLASSIFICATION = "ForImageClassification"
_STRETCH = "interpolate_pos_encoding"
ADAPTER_NOTE = f"The adapter beside its weights is not applied. {MERGE_ADAPTER}"


@dataclass(frozen=True)
class Forward:
    """Calls a model, and picks its logits or else its pooled output."""

    class_token: bool
    blue_first: bool
    any_size: bool = False  # stretch a ViT's position embeddings to the size that the user chose

    def options(self, model: nn.Module) -> dict[str, bool]:
        stretches = self.any_size and _STRETCH in inspect.signature(model.forward).parameters
        return {_STRETCH: True} if stretches else {}

    def __call__(self, model: nn.Module, images: Tensor) -> Tensor:
        output = model(
            pixel_values=images.flip(1) if self.blue_first else images,
            return_dict=True,
            **self.options(model),
        )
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
        config = _config(spec, settings)
        model = _load(spec, config, read_tensors(weights.files))
        has_processor = weights.configs.keys() & PROCESSORS
        inputs = processor_inputs(spec, weights.configs[CONFIG].parent, config) if has_processor else None
    built = describe(model, inputs, any_size=spec.size is not None)
    return replace(built, notes=(*built.notes, ADAPTER_NOTE)) if ADAPTER in weights.configs else built


def describe(model: Any, inputs: Inputs | None = None, *, any_size: bool = False) -> Built:
    """A loaded model, with its processor's preprocessing or else the usual one."""
    if hasattr(model, "vision_model") and CLASSIFICATION not in type(model).__name__:
        model = model.vision_model  # without CLIP's projection and text tower
    if getattr(model.config, "mask_ratio", 0):
        model.config.mask_ratio = 0.0  # MAE would hide most patches at random
    if inputs is None:
        side = getattr(model.config, "image_size", 224)
        side = side if isinstance(side, int) and model.config.model_type != "dinov2" else 224
        inputs = Inputs(native=Geometry((side, side), (side, side), "bilinear"), assumed=True)
    # A model with windows runs at any size, but by padding, not as it was trained.
    inputs = replace(inputs, fixed=hasattr(model.config, "window_size"))
    class_token = any("cls_token" in name for name, _ in model.named_parameters())
    run = Forward(class_token, inputs.blue_first, any_size)
    if CLASSIFICATION in type(model).__name__ and model.config.num_labels:
        return Built(model, inputs, Head.TRAINED, (), run)
    return Built(model, inputs, Head.ABSENT, (), run)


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
    # Unexpected keys among the numbered blocks mean that the file holds a deeper network.
    stacks = tuple({key.partition(".0.")[0] + "." for key in own if ".0." in key})
    base = f"{model.base_model_prefix}."
    refuse_mismatch(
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
