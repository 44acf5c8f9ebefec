"""ReST the obvious way, as the benchmark's baseline: python plain_script.py TARGET SOURCE MODEL..."""

import json
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from timm.data import create_transform, resolve_model_data_config

BATCH = 32


def stable_rank(matrix: torch.Tensor) -> float:
    values = torch.linalg.svdvals(matrix.detach().flatten(1).double())
    return float((values**2).sum() / values[0] ** 2)


def forward(model: torch.nn.Module, folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """Pooled features and logits of a timm model for every image in the folder."""
    transform = create_transform(**resolve_model_data_config(model))
    paths = sorted(folder.iterdir())
    features = []
    with torch.inference_mode():
        for start in range(0, len(paths), BATCH):
            batch = torch.stack(
                [transform(Image.open(path).convert("RGB")) for path in paths[start : start + BATCH]]
            )
            features.append(model.forward_head(model.forward_features(batch), pre_logits=True))
        pooled = torch.cat(features)
        return pooled, model.get_classifier()(pooled)


def main(target: str, source: str, *names: str) -> None:
    ranks: dict[str, dict[str, float]] = {}
    for name in names:
        model = timm.create_model(name, pretrained=True).eval()
        convolution = [layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
        matrices = {"weight": (convolution.weight, model.get_classifier().weight)}
        matrices |= {"target": forward(model, Path(target)), "source": forward(model, Path(source))}
        ranks[f"timm:{name}"] = {
            f"{kind}_{layer}": stable_rank(matrix)
            for kind, pair in matrices.items()
            for layer, matrix in zip(("penultimate", "classifier"), pair, strict=True)
        }
    print(json.dumps(ranks))


if __name__ == "__main__":
    main(*sys.argv[1:])
