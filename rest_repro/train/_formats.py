"""Rebuild a backbone and its new head as an ordinary model of timm, torchvision or transformers."""

import copy
import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Resampling
from safetensors.torch import save_file, save_model
from torch import Tensor, nn

from rest_repro._records import Preprocessing
from rest_repro.features import ModelError
from rest_repro.saved import TrainedModel

_TOLERANCE = 1e-4  # relative to the sum of an output's absolute terms
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_PROBLEM_TYPES = {
    "classification": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regression": "regression",
}
# The ways to pool a transformers base model's output: as code for the README, and as a function.
_POOLINGS: dict[str, Callable[[Any], Tensor]] = {
    "pooler_output.flatten(1)": lambda output: output.pooler_output.flatten(1),
    "last_hidden_state[:, 0]": lambda output: output.last_hidden_state[:, 0],
    "last_hidden_state.mean(1)": lambda output: output.last_hidden_state.mean(1),
}


@dataclass(frozen=True)
class ExportFormat:
    """One way to save a model, with the code that its README shows."""

    library: str
    run: Callable[[Tensor], Tensor]  # the saved model's outputs for a batch
    write: Callable[[Path], None]
    imports: str
    loading: str  # lines that define `names`, from `folder`
    scores: str  # an expression in `image`


@torch.no_grad()
def verified_format(trained: TrainedModel) -> ExportFormat:
    """The first format that reproduces the outputs of the backbone and its head."""
    weight, bias = _head_tensors(trained)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        images = torch.randn(2, 3, *trained.preprocessing.geometry.size)
        features = trained.backbone(images)[0]
        expected = features @ weight.T + bias
        margin = _TOLERANCE * (features.abs() @ weight.abs().T + bias.abs())
        for export in _formats(trained):
            with suppress(AttributeError, RuntimeError):  # it has no such output, or one of another width
                found = export.run(images)
                if found.shape == expected.shape and ((found - expected).abs() <= margin).all():
                    return export
    raise ModelError(
        f"{trained.spec.name} cannot be saved: its library has no classifier that is one linear layer on the "
        "features that were ranked. Name another model."
    )


def _formats(trained: TrainedModel) -> Iterator[ExportFormat]:
    """The most usual format first."""
    if trained.spec.backend == "torchvision":
        yield _torchvision(trained)
    elif hasattr(trained.backbone.model, "pretrained_cfg"):
        yield _timm(trained)
    else:
        yield from _transformers(trained)


def _head_tensors(trained: TrainedModel) -> tuple[Tensor, Tensor]:
    weight = torch.tensor(trained.head.weight, dtype=torch.float32).contiguous()
    return weight, torch.tensor(trained.head.bias, dtype=torch.float32)


def _timm(trained: TrainedModel) -> ExportFormat:
    import timm

    original, geometry = trained.backbone.model.pretrained_cfg, trained.preprocessing.geometry
    published = json.loads(path.read_bytes()) if (path := trained.weights.configs.get(_CONFIG)) else {}
    arguments = {
        **published.get("model_args", {}),
        **trained.spec.arguments,
        "num_classes": len(trained.output_names),
    }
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
        "mean": trained.preprocessing.mean,
        "std": trained.preprocessing.std,
    }
    model = _with_backbone_and_head(
        timm.create_model(original["architecture"], pretrained_cfg=settings, **arguments), trained
    )
    config = {
        "architecture": original["architecture"],
        "num_classes": len(trained.output_names),
        "label_names": list(trained.output_names),
        "model_args": arguments,
        "pretrained_cfg": settings,
    }
    loading = (
        'model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()\n'
        "transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))\n"
        'names = model.pretrained_cfg["label_names"]'
    )
    scores = "model(transform(image)[None])[0]"
    return ExportFormat("timm", model, _writer(model, config), "import timm\nimport torch", loading, scores)


def _torchvision(trained: TrainedModel) -> ExportFormat:
    from torchvision.models import get_model

    original, name = trained.backbone.model, trained.spec.model.partition(".")[0]
    geometry = trained.preprocessing.geometry
    arguments = {
        **{key: vars(original)[key] for key in ("transform_input", "image_size") if key in vars(original)},
        **trained.spec.arguments,
        **({"aux_logits": False, "init_weights": False} if hasattr(original, "aux_logits") else {}),
        "num_classes": len(trained.output_names),
    }
    model = _with_backbone_and_head(get_model(name, **arguments), trained)
    config = {
        "torchvision_model": name,
        "arguments": arguments,
        "label_names": list(trained.output_names),
        "resize": geometry.resize,
        "crop": geometry.size,
        "interpolation": geometry.interpolation,
        "mean": trained.preprocessing.mean,
        "std": trained.preprocessing.std,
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
    return ExportFormat("torchvision", model, _writer(model, config), imports, loading, scores)


def _transformers(trained: TrainedModel) -> Iterator[ExportFormat]:
    """The image-classification class first. It may pool differently: then the base model and a head file."""
    import transformers

    original = trained.backbone.model
    weight, bias = _head_tensors(trained)
    config = copy.deepcopy(original.config)
    config.id2label = dict(enumerate(trained.output_names))
    config.label2id = {name: number for number, name in config.id2label.items()}
    config.problem_type = _PROBLEM_TYPES[trained.task]
    options = trained.backbone.run.options(original)
    call = f'model(**processor(image, return_tensors="pt"){"".join(f", {key}=True" for key in options)})'

    def export_format(
        model: Any, run: Callable[[Any], Tensor], scores: str, *, separate_head: bool
    ) -> ExportFormat:
        def write(folder: Path) -> None:
            model.save_pretrained(folder, max_shard_size="1000GB")
            _write_json(folder / "preprocessor_config.json", _processor_settings(trained.preprocessing))
            if separate_head:
                save_file({"weight": weight, "bias": bias}, folder / "head.safetensors")

        loader = type(model).__name__ if separate_head else "AutoModelForImageClassification"
        imports = f"import torch\nfrom transformers import AutoImageProcessor, {loader}"
        loading = (
            f"model = {loader}.from_pretrained(folder)\n"
            "processor = AutoImageProcessor.from_pretrained(folder)\n"
            "names = [model.config.id2label[number] for number in range(model.config.num_labels)]"
        )
        if separate_head:
            imports += "\nfrom safetensors.torch import load_file"
            loading += '\nhead = load_file(f"{folder}/head.safetensors")'
        return ExportFormat(
            "transformers", lambda x: run(model(pixel_values=x, **options)), write, imports, loading, scores
        )

    if type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        model = _with_backbone_and_head(
            transformers.AutoModelForImageClassification.from_config(config), trained
        )
        yield export_format(model, lambda output: output.logits, f"{call}.logits[0]", separate_head=False)
    base = _with_backbone(transformers.AutoModel.from_config(config), trained)
    for code, pooled in _POOLINGS.items():

        def scores(output: Any, pooled: Callable[[Any], Tensor] = pooled) -> Tensor:
            return pooled(output) @ weight.T + bias

        yield export_format(
            base, scores, f'head["weight"] @ {call}.{code}[0] + head["bias"]', separate_head=True
        )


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
    """Load the backbone's tensors into `model`, or into the child module that matches most of them."""
    state = trained.backbone.model.state_dict()

    def matching(part: nn.Module) -> dict[str, Tensor]:
        own = part.state_dict()
        return {key: tensor for key, tensor in state.items() if key in own and own[key].shape == tensor.shape}

    part = max([model, *model.children()], key=lambda part: len(matching(part)))
    part.load_state_dict(matching(part), strict=False)
    # A BGR network is saved to take RGB, as all others do.
    if getattr(trained.backbone.run, "blue_first", False):
        first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
        first.weight.data = first.weight.data.flip(1)
    return model.eval()


def _with_backbone_and_head(model: nn.Module, trained: TrainedModel) -> nn.Module:
    """Load the backbone into `model`, and the head into its last layer with as many outputs."""
    weight, bias = _head_tensors(trained)
    outputs, width = weight.shape
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    _with_backbone(model, trained)
    for layer in [layer for layer in layers if len(layer.weight) == outputs][-1:]:
        if layer.bias is not None and layer.weight[0].numel() >= width:
            # DINOv2's classifier reads the mean patch after the class token, and so gets zeros for it.
            layer.weight.data.zero_().view(outputs, -1)[:, :width] = weight
            layer.bias.data.copy_(bias)
    return model


def _writer(model: nn.Module, config: dict[str, Any]) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        save_model(model, str(folder / _WEIGHTS))
        _write_json(folder / _CONFIG, config)

    return write


def _write_json(path: Path, settings: dict[str, Any]) -> None:
    path.write_text(json.dumps(settings, indent=2) + "\n")
