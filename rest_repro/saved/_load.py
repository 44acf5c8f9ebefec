"""Build a folder's network with its library, from JSON and safetensors alone."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, load_model
from torch import nn

from rest_repro.saved._manifest import CONFIG, HEAD, WEIGHTS, Manifest
from rest_repro.saved._module import LibraryModel, SeparateHead
from rest_repro.saved._quiet import quietly

# Settings that would make a library fetch something, or read another file. We write none of them.
_FETCHING = frozenset(
    {"weights", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path", "custom_load"}
    | {"backbone", "backbone_config", "quantization_config"}
)


def load_module(folder: Path, manifest: Manifest) -> nn.Module:
    config = json.loads((folder / CONFIG).read_bytes())
    load = {"timm": _timm, "torchvision": _torchvision, "transformers": _transformers}[manifest.library]
    with quietly(transformers=manifest.library == "transformers"):
        model = LibraryModel(
            load(folder, config, manifest), manifest.library, manifest.interpolate_pos_encoding
        )
        module: nn.Module = model
        if manifest.separate_head:
            head = _tensors(folder / HEAD)
            module = SeparateHead(model, manifest.separate_head, head["weight"], head["bias"])
        module.float().eval().requires_grad_(False)
        outputs = module(torch.zeros(1, 3, *manifest.preprocessing.geometry.size))
    if outputs.shape != (1, len(manifest.output_names)):
        raise ValueError(f"it has {outputs.shape[-1]} outputs and {len(manifest.output_names)} names")
    if not outputs.isfinite().all():
        raise ValueError("its outputs are not finite")
    return module


def _timm(folder: Path, config: dict[str, Any], manifest: Manifest) -> nn.Module:
    import timm

    _refuse_fetching(config["model_args"] | config["pretrained_cfg"])
    if not timm.is_model(config["architecture"]):
        raise ValueError(f"this version of timm has no {config['architecture']}")
    # Version 1 stored a shared tensor once, which timm's loader refuses.
    by_timm = manifest.format_version > 1 and not manifest.separate_head
    model = timm.create_model(f"local-dir:{folder}", pretrained=by_timm)
    if by_timm:
        # Some of timm's loaders let a tensor be missing.
        if missing := model.state_dict().keys() - load_file(folder / WEIGHTS).keys():
            raise ValueError(f"{WEIGHTS} lacks {min(missing)}")
    elif manifest.format_version > 1:
        model.load_state_dict(load_file(folder / WEIGHTS))
    else:
        load_model(model, folder / WEIGHTS)
    return model


def _torchvision(folder: Path, config: dict[str, Any], manifest: Manifest) -> nn.Module:
    from torchvision import models

    _refuse_fetching(config["arguments"])
    if config["torchvision_model"] not in models.list_models(models):
        raise ValueError(f"this version of torchvision has no classifier {config['torchvision_model']}")
    model = models.get_model(config["torchvision_model"], **config["arguments"])
    model.load_state_dict(load_file(folder / WEIGHTS))
    return model


def _transformers(folder: Path, config: dict[str, Any], manifest: Manifest) -> nn.Module:
    import transformers

    _refuse_fetching(config)
    name = config["architectures"][0]
    kind: Any = getattr(transformers, name, None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        raise ValueError(f"this version of transformers has no {name}")
    # An `attn_implementation` may name a kernel to download. Given no folder, it reads no other file either.
    settings = {key: value for key, value in config.items() if "_implementation" not in key}
    loader: Any = kind
    model, report = loader.from_pretrained(
        None,
        config=loader.config_class.from_dict(settings),
        state_dict=_tensors(folder / WEIGHTS),
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(f"{WEIGHTS} lacks {min(report['missing_keys'])}")
    return model


def _tensors(path: Path) -> dict[str, torch.Tensor]:
    return {key: tensor.clone() for key, tensor in load_file(path).items()}  # not views of a mapped file


def _refuse_fetching(settings: dict[str, Any]) -> None:
    if found := sorted(key for key in _FETCHING if settings.get(key)):
        raise ValueError(f"{CONFIG} sets {found[0]}, which could load something from outside the folder")
