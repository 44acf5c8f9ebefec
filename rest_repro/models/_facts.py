"""What the libraries say of a model without its weights: its size, and its accuracy on ImageNet."""

from typing import Any

from rest_repro._errors import InputError
from rest_repro._store import remembered
from rest_repro.models._catalog import WITH_AUXILIARY_HEADS, library_version, release_of
from rest_repro.models._spec import NO_CLASSIFIER, ModelSpec

_VERSION = 2
# A transformers architecture is in its repository's config.json, which may not be on this machine. These
# differ from PvtConfig's defaults in depth alone (github.com/whai362/PVT).
_PVT_DEPTHS = {
    "Zetatech/pvt-tiny-224": (2, 2, 2, 2),
    "Zetatech/pvt-small-224": (3, 4, 6, 3),
    "Zetatech/pvt-medium-224": (3, 4, 18, 3),
}


def parameter_count(spec: ModelSpec) -> int | None:
    """The size that the model's card would give, or None where only its files could tell."""
    as_listed = not (spec.arguments or spec.size or spec.model.startswith(WITH_AUXILIARY_HEADS))
    if spec.backend == "torchvision" and spec.published and as_listed:
        return release_of(spec.backend, spec.model).parameters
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
    listed = spec.backend == "torchvision" and spec.published
    return release_of(spec.backend, spec.model).accuracy if listed else None


def _count(spec: ModelSpec, headless: bool) -> int | None:
    import torch

    try:
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in _architecture(spec, headless).parameters())
    except (InputError, RuntimeError, NotImplementedError):  # some constructors read their tensors' values
        return None


def _architecture(spec: ModelSpec, headless: bool) -> Any:
    if spec.backend == "timm":
        from rest_repro.models import _timm

        return _timm.create(spec, num_classes=0) if headless else _timm.create(spec)
    if spec.backend == "torchvision":
        from rest_repro.models import _torchvision

        model = _torchvision.create(spec)
        if headless:
            delattr(model, _torchvision.head_module(model))
        return model
    from transformers import PvtConfig, PvtForImageClassification

    return PvtForImageClassification(PvtConfig(depths=_PVT_DEPTHS[spec.model], num_labels=1000))
