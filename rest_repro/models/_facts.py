"""What the libraries say of a model without its weights: its size, and its accuracy on ImageNet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rest_repro._errors import InputError
from rest_repro._store import remembered
from rest_repro.models._catalog import library_version
from rest_repro.models._spec import NO_CLASSIFIER, ModelSpec

if TYPE_CHECKING:
    from torch import nn

_VERSION = 2
_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")  # which torchvision may count, and we do not load
# A transformers architecture is in its repository's config.json, which may not be on this machine. These
# differ from PvtConfig's defaults in depth alone (github.com/whai362/PVT).
_PVT_DEPTHS = {
    "Zetatech/pvt-tiny-224": (2, 2, 2, 2),
    "Zetatech/pvt-small-224": (3, 4, 6, 3),
    "Zetatech/pvt-medium-224": (3, 4, 18, 3),
}


def parameter_count(spec: ModelSpec) -> int | None:
    """The size that the model's card would give, or None where only its files could tell."""
    as_listed = not (spec.arguments or spec.size or spec.model.startswith(_WITH_AUXILIARY_HEADS))
    if as_listed and (stated := _stated(spec).get("parameters")):
        return stated
    # Another's checkpoint may have a head of any size, unless the entry says that it has none.
    headless = not spec.published and spec.classifier_layer == NO_CLASSIFIER
    if spec.backend in ("timm", "torchvision") and (spec.published or headless):
        library = str(spec.backend)
    elif spec.published and spec.model in _PVT_DEPTHS:
        library = "transformers"
    else:
        return None
    key = (library, library_version(library), spec.model, dict(spec.arguments), spec.size, headless)
    return remembered(("parameters", _VERSION, *key), lambda: _count(spec, headless))


def torchvision_accuracy(spec: ModelSpec) -> float | None:
    """The ImageNet top-1 accuracy, in percent, that torchvision states for these very weights."""
    return _stated(spec).get("accuracy")


def _stated(spec: ModelSpec) -> dict[str, Any]:
    if spec.backend != "torchvision" or not spec.published:
        return {}
    return remembered(("stated", _VERSION, library_version("torchvision")), _read_metadata)[spec.model]


def _read_metadata() -> dict[str, dict[str, Any]]:
    from torchvision import models

    return {
        f"{architecture}.{weights.name}": {
            "parameters": weights.meta.get("num_params"),
            "accuracy": weights.meta.get("_metrics", {}).get("ImageNet-1K", {}).get("acc@1"),
        }
        for architecture in models.list_models(models)
        for weights in models.get_model_weights(architecture)
    }


def _count(spec: ModelSpec, headless: bool) -> int | None:
    import torch

    build = {"timm": _timm, "torchvision": _torchvision, "hf": _pvt}[spec.backend]
    try:
        with torch.device("meta"):
            model = build(spec, headless)
    except (InputError, RuntimeError, NotImplementedError):  # some constructors read their tensors' values
        return None
    return sum(parameter.numel() for parameter in model.parameters())


def _timm(spec: ModelSpec, headless: bool) -> nn.Module:
    from rest_repro.models._timm import _create

    return _create(spec, **({"num_classes": 0} if headless else {}))


def _torchvision(spec: ModelSpec, headless: bool) -> nn.Module:
    from torchvision import models

    from rest_repro.models._built import construct
    from rest_repro.models._torchvision import HEAD_MODULES

    name, _, tag = spec.model.partition(".")
    options: dict[str, Any] = {}
    if name in _WITH_AUXILIARY_HEADS:
        options = {"aux_logits": False, "init_weights": False}
    elif name.startswith("vit_"):
        side = models.get_model_weights(name)[tag or "DEFAULT"].transforms().crop_size[0]
        options = {"image_size": spec.size or side}
    model = construct(spec, models.get_model, name, **(options | dict(spec.arguments)))
    if headless:
        delattr(model, next(part for part in HEAD_MODULES if hasattr(model, part)))
    return model


def _pvt(spec: ModelSpec, headless: bool) -> nn.Module:
    from transformers import PvtConfig, PvtForImageClassification

    return PvtForImageClassification(PvtConfig(depths=_PVT_DEPTHS[spec.model], num_labels=1000))
