"""A network and a new head, rebuilt as a plain model of the network's own library."""

import copy
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL.Image import Resampling
from safetensors.torch import save_file, save_model
from torch import Tensor, nn

from rest_repro._options import Task
from rest_repro._records import Preprocessing
from rest_repro.models import ModelSpec, Weights

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_PROBLEM_TYPES = {
    "classification": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regression": "regression",
}
# Where a bare model of transformers may give its features: as a line of code, and as the same in a function.
_POOLINGS: dict[str, Callable[[Any], Tensor]] = {
    "pooler_output.flatten(1)": lambda output: output.pooler_output.flatten(1),
    "last_hidden_state[:, 0]": lambda output: output.last_hidden_state[:, 0],
    "last_hidden_state.mean(1)": lambda output: output.last_hidden_state.mean(1),
}


@dataclass(frozen=True)
class Headed:
    """What is to be saved."""

    spec: ModelSpec
    weights: Weights
    backbone: Any  # a `Network.module`
    weight: Tensor
    bias: Tensor
    preprocessing: Preprocessing
    names: Sequence[str]  # of the head's outputs
    task: Task


@dataclass(frozen=True)
class Plain:
    """One way to save it. It counts only if `run` gives the outputs of the backbone under its head."""

    library: str
    run: Callable[[Tensor], Tensor]
    write: Callable[[Path], None]
    imports: str
    loading: str  # lines that define `names`, from `folder`
    scores: str  # an expression in `image`


def plain_forms(headed: Headed) -> Iterator[Plain]:
    """The most usual form first."""
    if headed.spec.backend == "torchvision":
        yield _torchvision(headed)
    elif hasattr(headed.backbone.model, "pretrained_cfg"):
        yield _timm(headed)
    else:
        yield from _transformers(headed)


def _timm(headed: Headed) -> Plain:
    import timm

    original, geometry = headed.backbone.model.pretrained_cfg, headed.preprocessing.geometry
    stated = json.loads(path.read_bytes()) if (path := headed.weights.configs.get(_CONFIG)) else {}
    arguments = {**stated.get("model_args", {}), **headed.spec.arguments, "num_classes": len(headed.names)}
    squashed = not isinstance(geometry.resize, int)
    resize = geometry.resize if isinstance(geometry.resize, int) else max(geometry.resize)
    share = max(geometry.size) / resize
    settings = {
        **{key: original[key] for key in ("fixed_input_size", "first_conv", "classifier") if key in original},
        "input_size": (3, *geometry.size),
        "interpolation": geometry.interpolation,
        # timm divides by this and rounds down, so round-off could cost a pixel.
        "crop_pct": share if max(geometry.size) / share >= resize else math.nextafter(share, 0),
        "crop_mode": "squash" if squashed else "center",
        "mean": headed.preprocessing.mean,
        "std": headed.preprocessing.std,
    }
    model = _filled(timm.create_model(original["architecture"], pretrained_cfg=settings, **arguments), headed)
    config = {
        "architecture": original["architecture"],
        "num_classes": len(headed.names),
        "label_names": list(headed.names),
        "model_args": arguments,
        "pretrained_cfg": settings,
    }
    loading = (
        'model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()\n'
        "transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))\n"
        'names = model.pretrained_cfg["label_names"]'
    )
    scores = "model(transform(image)[None])[0]"
    return Plain("timm", model, _writer(model, config), "import timm\nimport torch", loading, scores)


def _torchvision(headed: Headed) -> Plain:
    from torchvision.models import get_model

    original, name = headed.backbone.model, headed.spec.model.partition(".")[0]
    geometry = headed.preprocessing.geometry
    arguments = {
        **{key: vars(original)[key] for key in ("transform_input", "image_size") if key in vars(original)},
        **headed.spec.arguments,
        **({"aux_logits": False, "init_weights": False} if hasattr(original, "aux_logits") else {}),
        "num_classes": len(headed.names),
    }
    model = _filled(get_model(name, **arguments), headed)
    config = {
        "torchvision_model": name,
        "arguments": arguments,
        "label_names": list(headed.names),
        "resize": geometry.resize,
        "crop": geometry.size,
        "interpolation": geometry.interpolation,
        "mean": headed.preprocessing.mean,
        "std": headed.preprocessing.std,
    }
    imports = (
        "import json\nfrom pathlib import Path\n\nimport torch\nfrom safetensors.torch import load_file\n"
        "from torchvision import models, transforms"
    )
    loading = f"""config = json.loads(Path(folder, "{_CONFIG}").read_text())
model = models.get_model(config["torchvision_model"], **config["arguments"]).eval()
model.load_state_dict(load_file(Path(folder, "{_WEIGHTS}")))
transform = transforms.Compose([
    transforms.Resize(config["resize"], transforms.InterpolationMode(config["interpolation"])),
    transforms.CenterCrop(config["crop"]),
    transforms.ToTensor(),
    transforms.Normalize(config["mean"], config["std"]),
])
names = config["label_names"]"""
    scores = "model(transform(image)[None])[0]"
    return Plain("torchvision", model, _writer(model, config), imports, loading, scores)


def _transformers(headed: Headed) -> Iterator[Plain]:
    """Its class for image classification; or, where that pools otherwise, the bare model and a head apart."""
    import transformers

    original = headed.backbone.model
    config = copy.deepcopy(original.config)
    config.id2label = dict(enumerate(headed.names))
    config.label2id = {name: number for number, name in config.id2label.items()}
    config.problem_type = _PROBLEM_TYPES[headed.task]
    options = headed.backbone.run.options(original)
    call = f'model(**processor(image, return_tensors="pt"){"".join(f", {key}=True" for key in options)})'

    def form(model: Any, run: Callable[[Any], Tensor], scores: str, *, head_apart: bool) -> Plain:
        def write(folder: Path) -> None:
            model.save_pretrained(folder, max_shard_size="1000GB")
            _write_json(folder / "preprocessor_config.json", _processor_settings(headed.preprocessing))
            if head_apart:
                save_file({"weight": headed.weight, "bias": headed.bias}, folder / "head.safetensors")

        loader = type(model).__name__ if head_apart else "AutoModelForImageClassification"
        imports = f"import torch\nfrom transformers import AutoImageProcessor, {loader}"
        loading = (
            f"model = {loader}.from_pretrained(folder)\n"
            "processor = AutoImageProcessor.from_pretrained(folder)\n"
            "names = [model.config.id2label[number] for number in range(model.config.num_labels)]"
        )
        if head_apart:
            imports += "\nfrom safetensors.torch import load_file"
            loading += '\nhead = load_file(f"{folder}/head.safetensors")'
        return Plain(
            "transformers", lambda x: run(model(pixel_values=x, **options)), write, imports, loading, scores
        )

    if type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        model = _filled(transformers.AutoModelForImageClassification.from_config(config), headed)
        yield form(model, lambda output: output.logits, f"{call}.logits[0]", head_apart=False)
    bare = _with_backbone(transformers.AutoModel.from_config(config), headed)
    for code, pooled in _POOLINGS.items():

        def scores(output: Any, pooled: Callable[[Any], Tensor] = pooled) -> Tensor:
            return pooled(output) @ headed.weight.T + headed.bias

        yield form(bare, scores, f'head["weight"] @ {call}.{code}[0] + head["bias"]', head_apart=True)


def _processor_settings(preprocessing: Preprocessing) -> dict[str, Any]:
    """For BiT's processor, which can state any resize and crop. A model's own often cannot."""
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


def _with_backbone(model: nn.Module, headed: Headed) -> nn.Module:
    """`model`, with the backbone's tensors wherever they fit: in itself, or in the child that wraps them."""
    state = headed.backbone.model.state_dict()

    def fitting(part: nn.Module) -> dict[str, Tensor]:
        own = part.state_dict()
        return {key: tensor for key, tensor in state.items() if key in own and own[key].shape == tensor.shape}

    part = max([model, *model.children()], key=lambda part: len(fitting(part)))
    part.load_state_dict(fitting(part), strict=False)
    if getattr(
        headed.backbone.run, "blue_first", False
    ):  # so that the saved model takes RGB, as all others do
        first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
        first.weight.data = first.weight.data.flip(1)
    return model.eval()


def _filled(model: nn.Module, headed: Headed) -> nn.Module:
    """`model`, with the backbone and with the head as its last layer of that many outputs."""
    outputs, width = headed.weight.shape
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    _with_backbone(model, headed)
    for layer in [layer for layer in layers if len(layer.weight) == outputs][-1:]:
        if layer.bias is not None and layer.weight[0].numel() >= width:
            # DINOv2's classifier reads the mean patch after the class token, and so gets zeros for it.
            layer.weight.data.zero_().view(outputs, -1)[:, :width] = headed.weight
            layer.bias.data.copy_(headed.bias)
    return model


def _writer(model: nn.Module, config: dict[str, Any]) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        save_model(model, str(folder / _WEIGHTS))
        _write_json(folder / _CONFIG, config)

    return write


def _write_json(path: Path, settings: dict[str, Any]) -> None:
    path.write_text(json.dumps(settings, indent=2) + "\n")
