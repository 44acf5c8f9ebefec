"""Do the paper's checkpoints give the stable ranks that its authors recorded? See experiments/checkpoints.md.

python experiments/checkpoint_study.py IMAGES RESULT_FOLDER
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import rest_repro
from rest_repro import models, published
from rest_repro._records import Features
from rest_repro.agreement import weighted_tau
from rest_repro.metrics import rest, stable_rank

# Those at hand of which the authors scored the same weights.
MODELS = ("resnet34", "densenet121", "densenet201")
IMAGES, SAMPLES = 200, 5
CALTECH_CLASSES = 10
# ImageNet's synsets are numbered by kind.
DOGS = [("n02085620", "n02113978")]
BIRDS = [("n01514668", "n01622779"), ("n01795545", "n01860187"), ("n02002556", "n02058221")]
ZERO_SHOT_ALPHA = 0.43


def features_of(images: Sequence[Any], options: str = "") -> dict[str, Features]:
    names = [f"torchvision:{name}.IMAGENET1K_V1#name={name}{options}" for name in MODELS]
    embeddings = rest_repro.embed(images, names, preprocess="squash", source="none")
    assert embeddings.models == list(MODELS), embeddings
    return {model.name: model.load() for model in embeddings.entries}


def samples_of(count: int, size: int) -> list[list[int]]:
    generator = np.random.default_rng(0)
    return [generator.permutation(count)[:size].tolist() for _ in range(SAMPLES if size < count else 1)]


def rows(
    record: str, images: str, features: dict[str, Features], samples: Sequence[Sequence[int]]
) -> Iterator[dict[str, Any]]:
    """Each model's two stable ranks over these samples, beside the authors' column `record`."""
    records = published.authors_stable_ranks()
    for model, own in features.items():
        for layer, matrix in (("penultimate", own.penultimate), ("classifier", own.logits)):
            assert matrix is not None
            ranks = [stable_rank(matrix[list(sample)]) for sample in samples]
            yield {
                "record": record,
                "images": images,
                "sample_size": len(samples[0]),
                "samples": len(samples),
                "model": model,
                "layer": layer,
                "measured": np.mean(ranks),
                "lowest": min(ranks),
                "highest": max(ranks),
                "recorded": records.loc[model, f"{record}_{layer}"],
            }


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def some_of(paths: Sequence[Path]) -> list[Path]:
    return [paths[row] for row in sorted(samples_of(len(paths), IMAGES)[0])]


def target_rows(root: Path) -> Iterator[dict[str, Any]]:
    for target in ("cifar10", "cifar100"):
        paths = files_in(root / target / "train")
        yield from rows(target, target, features_of(paths), samples_of(len(paths), IMAGES))


def source_rows(root: Path) -> Iterator[dict[str, Any]]:
    """The source as the authors describe it, then under each explanation. All were fixed before any ran."""
    paths, whole = files_in(root / "imagenet"), [range(IMAGES)]
    varied = features_of(paths)
    yield from rows("source", "varied", varied, samples_of(len(paths), IMAGES))
    for side in (84, 32):
        small = [Image.open(path).convert("RGB").resize((side, side)) for path in some_of(paths)]
        yield from rows("source", f"varied, at {side} pixels", features_of(small), whole)
    yield from rows("source", "varied, not normalised", features_of(some_of(paths), ",mean=0,std=1"), whole)

    yield from rows("source", "flowers", features_of(some_of(files_in(root / "flowers102"))), whole)
    # Stable rank grows with the sample, so each smaller set has a varied one of its size beside it.
    for kind, spans in (("dogs", DOGS), ("birds", BIRDS)):
        own = [row for row, path in enumerate(paths) if any(a <= path.name[:9] <= b for a, b in spans)]
        yield from rows("source", kind, varied, [own])
        yield from rows("source", "varied", varied, samples_of(len(paths), len(own)))
    classes = sorted(path.name for path in (root / "caltech101" / "train").iterdir())[:CALTECH_CLASSES]
    each = [sorted(root.glob(f"caltech101/*/{name}/*")) for name in classes]
    photographs = [path for own in each for path in own]
    samples = [[photographs.index(path) for path in own] for own in each]
    yield from rows("source", "one Caltech class", features_of(photographs), samples)
    yield from rows("source", "varied", varied, samples_of(len(paths), len(samples[0])))


def resnet50_rows() -> Iterator[dict[str, Any]]:
    """Zero-shot ReST from the authors' records, and again with ResNet-50's V1 weights measured."""
    (spec,) = models.parse_models(["torchvision:resnet50.IMAGENET1K_V1"])
    card = models.load(spec, models.locate(spec, download=True)).card
    recorded = published.authors_stable_ranks().filter(like="weight_")
    with_v1 = recorded.copy()
    for layer in ("penultimate", "classifier"):
        with_v1.loc["resnet50", f"weight_{layer}"] = getattr(card, layer).stable_rank
    accuracy = published.hub_accuracy("cnn_released")
    for weights, ranks in (("V2, recorded", recorded), ("V1, measured", with_v1)):
        scores = rest(ranks, alpha=ZERO_SHOT_ALPHA, gamma=0)
        taus = {target: float(weighted_tau(scores, accuracy[target])) for target in accuracy}
        yield {"resnet50": weights, **taus, "mean": np.mean(list(taus.values()))}


def main(root: Path, folder: Path) -> None:
    ranks = pd.DataFrame([*target_rows(root), *source_rows(root)])
    ranks.round(4).to_csv(folder / "activations.csv", index=False)
    ranks["off_percent"] = 100 * (ranks["measured"] / ranks["recorded"] - 1).abs()
    print(ranks.groupby(["record", "images", "sample_size"], sort=False)["off_percent"].mean().round(1))
    swapped = pd.DataFrame(resnet50_rows()).round(4)
    swapped.to_csv(folder / "resnet50_v1.csv", index=False)
    print(swapped.to_string(index=False))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
