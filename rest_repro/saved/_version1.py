"""Folders of version 1, whose manifest leaves most facts to the library's files and the README."""

import json
import math
from pathlib import Path
from typing import Any

import msgspec
from PIL.Image import Resampling

from rest_repro.saved._manifest import CONFIG, HEAD, PROCESSOR, README, FeatureSource, Manifest

# As the README's code spells them. It is searched as text, and never run.
_FEATURES = {
    ".pooler_output.flatten(1)": FeatureSource("flatten", output="pooler_output"),
    ".last_hidden_state[:, 0]": FeatureSource("first_token", output="last_hidden_state"),
    ".last_hidden_state.mean(1)": FeatureSource("mean_channels_last", output="last_hidden_state"),
}


def migrated(folder: Path, stored: dict[str, Any]) -> Manifest:
    config = json.loads((folder / CONFIG).read_bytes())
    facts = {"calibrated": False, "licence": None, "separate_head": None, "interpolate_pos_encoding": False}
    if stored["library"] == "timm":
        facts |= _timm(config)
    elif stored["library"] == "torchvision":
        facts |= _torchvision(config)
    else:
        facts |= _transformers(config, folder, separate_head=HEAD in stored["files"])
    return msgspec.convert(stored | msgspec.to_builtins(facts), Manifest)


def _timm(config: dict[str, Any]) -> dict[str, Any]:
    settings = config["pretrained_cfg"]
    size = settings["input_size"][1:]
    scaled = [math.floor(side / settings["crop_pct"]) for side in size]
    resize = scaled if settings["crop_mode"] == "squash" else max(scaled)
    geometry = {"size": size, "resize": resize, "interpolation": settings["interpolation"]}
    return _facts(config["label_names"], geometry, settings["mean"], settings["std"])


def _torchvision(config: dict[str, Any]) -> dict[str, Any]:
    geometry = {"size": config["crop"], "resize": config["resize"], "interpolation": config["interpolation"]}
    return _facts(config["label_names"], geometry, config["mean"], config["std"])


def _transformers(config: dict[str, Any], folder: Path, *, separate_head: bool) -> dict[str, Any]:
    settings = json.loads((folder / PROCESSOR).read_bytes())
    crop, resize = settings["crop_size"], settings["size"]
    geometry = {
        "size": (crop["height"], crop["width"]),
        "resize": resize.get("shortest_edge") or (resize["height"], resize["width"]),
        "interpolation": Resampling(settings["resample"]).name.lower(),
    }
    names = [config["id2label"][str(number)] for number in range(len(config["id2label"]))]
    facts = _facts(names, geometry, settings["image_mean"], settings["image_std"])
    code = (folder / README).read_text(encoding="utf-8").rpartition("def predict")[2]
    facts["interpolate_pos_encoding"] = "interpolate_pos_encoding=True" in code
    if separate_head:
        facts["separate_head"] = next((source for text, source in _FEATURES.items() if text in code), None)
        if facts["separate_head"] is None:
            raise ValueError(f"{README} no longer says which features {HEAD} takes")
    return facts


def _facts(names: Any, geometry: dict[str, Any], mean: Any, std: Any) -> dict[str, Any]:
    return {"output_names": names, "preprocessing": {"geometry": geometry, "mean": mean, "std": std}}
