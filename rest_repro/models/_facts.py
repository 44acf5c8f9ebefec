"""What the libraries say of a model without its weights: its size, shape and accuracy on ImageNet."""

from dataclasses import replace
from typing import Any

from rest_repro._errors import InputError
from rest_repro._store import remembered
from rest_repro.models._catalog import WITH_AUXILIARY_HEADS, library_version, release_of
from rest_repro.models._entries import entry_of
from rest_repro.models._load import load
from rest_repro.models._locate import locate
from rest_repro.models._network import Network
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
    # A user's checkpoint may have a head of any size, unless the entry says that it has none.
    headless = not spec.published and spec.classifier_layer == NO_CLASSIFIER
    if spec.backend in ("timm", "torchvision") and (spec.published or headless):
        library = str(spec.backend)
    elif spec.published and spec.model in _PVT_DEPTHS:
        library = "transformers"
    else:
        return None
    key = (library, library_version(library), spec.model, dict(spec.arguments), spec.size, headless)
    return remembered(("parameters", _VERSION, *key), lambda: _count(spec, headless))


def imagenet_accuracy(spec: ModelSpec, side: int | None = None) -> float | None:
    """The top-1 accuracy, in percent, that the library publishes for exactly these weights and this input.

    `side` is that of the images, where a run has fixed it.
    """
    if not spec.published or spec.backend == "hf":
        return None
    if spec.backend == "torchvision":
        # One figure, which also stands for InceptionV3 at the benchmark's 224 pixels.
        return None if spec.size else release_of(spec.backend, spec.model).accuracy
    entry = entry_of(f"timm:{spec.model}")
    return entry.accuracy if entry and (side or spec.size) in (None, entry.size) else None


def architecture_key(spec: ModelSpec) -> object:
    """Equal for models that take the same time. A transformers model's files must be on this machine."""
    if not _is_named_architecture(spec):
        return locate(spec, download=False).fingerprint
    # torchvision's tags are other weights for one architecture. timm's may have another input size.
    name = spec.model.partition(".")[0] if spec.backend == "torchvision" else spec.model
    return library_version("torch"), spec.backend, name, dict(spec.arguments), spec.size


def load_for_timing(spec: ModelSpec) -> Network:
    """The model's architecture, with random weights where that spares a download."""
    if _is_named_architecture(spec):
        import torch

        with torch.random.fork_rng(devices=[]):
            module = _architecture(spec, headless=False)
            for tensor in module.parameters():
                if tensor.isnan().any():  # left for a checkpoint to fill
                    tensor.data.normal_(std=(len(tensor) / tensor.numel()) ** 0.5)
        spec = replace(spec, backend="module", module=module)
    return load(spec, locate(spec, download=False))


def _is_named_architecture(spec: ModelSpec) -> bool:
    return spec.backend in ("timm", "torchvision") or (spec.published and spec.model in _PVT_DEPTHS)


def _count(spec: ModelSpec, headless: bool) -> int | None:
    import torch

    try:
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in _architecture(spec, headless).parameters())
    except (InputError, RuntimeError, AssertionError):  # constructors may read values, or refuse the size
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
