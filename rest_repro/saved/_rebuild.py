"""Rebuild a backbone as an ordinary model of timm, torchvision or transformers, sized for the new outputs."""

import copy
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PIL.Image import Resampling
from safetensors.torch import save_file
from torch import Tensor, nn

from rest_repro._records import Preprocessing
from rest_repro.saved._manifest import CONFIG, PROCESSOR, WEIGHTS, Library
from rest_repro.saved._model import TrainedModel
from rest_repro.saved._module import LibraryModel

_PROBLEM_TYPES = {
    "classification": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regression": "regression",
}


@dataclass(frozen=True)
class Rebuilt:
    """A library's model that holds the backbone's tensors."""

    module: LibraryModel
    write: Callable[[Path], None]  # the library's own files


def classifiers(trained: TrainedModel) -> Iterator[Callable[[], Rebuilt]]:
    """The way to build a model whose own classifier might take the head, if its library has one."""
    library, outputs = _library(trained), len(trained.output_names)
    if library == "timm":
        yield partial(_timm, trained, outputs, named=True)
    elif library == "torchvision":
        yield partial(_torchvision, trained, named=True)
    else:
        import transformers

        if type(trained.backbone.model.config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
            yield partial(_transformers, trained, transformers.AutoModelForImageClassification.from_config)


def backbones(trained: TrainedModel) -> Iterator[Callable[[], Rebuilt]]:
    """The ways to build a model for a separate head: without a classifier, or else with an unused one."""
    library = _library(trained)
    if library == "timm":
        for classes in (0, 1):
            yield partial(_timm, trained, classes, named=False)
    elif library == "torchvision":
        yield partial(_torchvision, trained, named=False)
    else:
        import transformers

        yield partial(_transformers, trained, transformers.AutoModel.from_config)
        yield partial(_transformers, trained, type(trained.backbone.model))


def _library(trained: TrainedModel) -> Library:
    if trained.spec.backend == "torchvision":
        return "torchvision"
    return "timm" if hasattr(trained.backbone.model, "pretrained_cfg") else "transformers"


def _timm(trained: TrainedModel, classes: int, *, named: bool) -> Rebuilt:
    import timm

    original, geometry = trained.backbone.model.pretrained_cfg, trained.preprocessing.geometry
    architecture = original["architecture"]
    published = json.loads(path.read_bytes()) if (path := trained.weights.configs.get(CONFIG)) else {}
    arguments = {**published.get("model_args", {}), **trained.spec.arguments}
    arguments.pop("num_classes", None)  # transformers passes its own, and refuses a second
    # transformers builds the architecture from these arguments alone, without `pretrained_cfg`.
    usual_size = getattr(timm.get_pretrained_cfg(architecture), "input_size", ())[1:]
    if original.get("fixed_input_size") and (geometry.size != usual_size or "img_size" in arguments):
        arguments["img_size"] = geometry.size[0] if len(set(geometry.size)) == 1 else geometry.size
    resize = geometry.resize if isinstance(geometry.resize, int) else max(geometry.resize)
    share = max(geometry.size) / resize
    settings = {
        **{key: original[key] for key in ("fixed_input_size", "first_conv", "classifier") if key in original},
        "input_size": (3, *geometry.size),
        "interpolation": geometry.interpolation,
        # timm divides by this and rounds down, so round-off could cost a pixel.
        "crop_pct": share if max(geometry.size) / share >= resize else math.nextafter(share, 0),
        "crop_mode": "center" if isinstance(geometry.resize, int) else "squash",
        "mean": trained.preprocessing.mean,
        "std": trained.preprocessing.std,
    }
    model = timm.create_model(architecture, pretrained_cfg=settings | {"num_classes": classes}, **arguments)
    config = {
        "architecture": architecture,
        "num_classes": classes,
        "model_args": arguments,
        "pretrained_cfg": settings,
    }
    if named:  # The problem type tells the pipeline of transformers which activation to apply.
        config |= {"label_names": list(trained.output_names), "problem_type": _PROBLEM_TYPES[trained.task]}
    return Rebuilt(LibraryModel(_with_backbone(model, trained), "timm"), partial(_write, model, config))


def _torchvision(trained: TrainedModel, *, named: bool) -> Rebuilt:
    from torchvision.models import get_model

    original, name = trained.backbone.model, trained.spec.model.partition(".")[0]
    geometry = trained.preprocessing.geometry
    arguments = {
        **{key: vars(original)[key] for key in ("transform_input", "image_size") if key in vars(original)},
        **trained.spec.arguments,
        **({"aux_logits": False, "init_weights": False} if hasattr(original, "aux_logits") else {}),
        "num_classes": len(trained.output_names) if named else 1,
    }
    model = _with_backbone(get_model(name, **arguments), trained)
    config = {
        "torchvision_model": name,
        "arguments": arguments,
        **({"label_names": list(trained.output_names)} if named else {}),
        "resize": geometry.resize,
        "crop": geometry.size,
        "interpolation": geometry.interpolation,
        "mean": trained.preprocessing.mean,
        "std": trained.preprocessing.std,
    }
    return Rebuilt(LibraryModel(model, "torchvision"), partial(_write, model, config))


def _transformers(trained: TrainedModel, build: Callable[[Any], Any]) -> Rebuilt:
    original = trained.backbone.model
    config = copy.deepcopy(original.config)
    config.num_labels = len(trained.output_names)  # PVT's does not follow from the names
    config.id2label = dict(enumerate(trained.output_names))
    config.label2id = {name: number for number, name in config.id2label.items()}
    config.problem_type = _PROBLEM_TYPES[trained.task]
    model: Any = _with_backbone(build(config).float(), trained)

    def write(folder: Path) -> None:
        model.save_pretrained(folder, max_shard_size="1000GB")
        write_json(folder / PROCESSOR, _processor_settings(trained.preprocessing))

    return Rebuilt(LibraryModel(model, "transformers", bool(trained.backbone.run.options(original))), write)


def _processor_settings(preprocessing: Preprocessing) -> dict[str, Any]:
    """Settings for BiT's processor, which can express any resize and crop, unlike many models' own."""
    geometry, sides = preprocessing.geometry, ("height", "width")
    resize = geometry.resize
    return {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": resize}
        if isinstance(resize, int)
        else dict(zip(sides, resize, strict=True)),
        "crop_size": dict(zip(sides, geometry.size, strict=True)),
        "resample": int(Resampling[geometry.interpolation.upper()]),
        "image_mean": preprocessing.mean,
        "image_std": preprocessing.std,
    }


def _with_backbone(model: nn.Module, trained: TrainedModel) -> nn.Module:
    """Load the backbone's tensors into `model`. Either may hold the other's layers as a child module."""
    original = trained.backbone.model

    def matching(source: nn.Module, part: nn.Module) -> dict[str, Tensor]:
        own, state = part.state_dict(), source.state_dict()
        return {key: tensor for key, tensor in state.items() if key in own and own[key].shape == tensor.shape}

    pairs = [(original, part) for part in (model, *model.children())]
    pairs += [(source, model) for source in original.children()]
    source, part = max(pairs, key=lambda pair: len(matching(*pair)))
    part.load_state_dict(matching(source, part), strict=False)
    # A BGR network is saved to take RGB, as all others do.
    if getattr(trained.backbone.run, "blue_first", False):
        first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
        first.weight.data = first.weight.data.flip(1)
    return model.eval()


def _write(model: nn.Module, config: dict[str, Any], folder: Path) -> None:
    # The libraries expect a shared tensor under each of its names, and safetensors stores only distinct ones.
    state, seen = {}, set()
    for key, tensor in model.state_dict().items():
        storage = tensor.untyped_storage().data_ptr()
        state[key] = (tensor.clone() if storage in seen else tensor).contiguous()
        seen.add(storage)
    save_file(state, folder / WEIGHTS, metadata={"format": "pt"})
    write_json(folder / CONFIG, config)


def write_json(path: Path, settings: dict[str, Any]) -> None:
    path.write_text(json.dumps(settings, indent=2) + "\n")
