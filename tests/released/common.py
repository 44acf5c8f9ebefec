"""Seeded inputs, and the checks that several of these tests share."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from released.surface import COLUMNS, MANIFEST_KEYS

MODELS = [f"timm:test_resnet@{name}.safetensors" for name in "abc"]
# What release 0.1.0 gave on these inputs. Never write this file again from a later version.
SCORES = json.loads(Path(__file__).with_name("scores.json").read_text(encoding="utf-8"))


def assert_released(name, found, relative=1e-3, absolute=2e-4):
    """The default tolerance allows for float32 convolutions on another CPU."""
    assert found == pytest.approx(SCORES[name], rel=relative, abs=absolute, nan_ok=True)


def scores_of(results):
    return {
        f"{row.metric} {row.model} {row.seed}": row.score
        for row in results.scores.itertuples()
        if row.origin == "measured"
    }


def assert_whole(results, *manifest_keys):
    for table, columns in COLUMNS.items():
        assert set(columns.split()) <= set(getattr(results, table))
    assert isinstance(results.manifest, dict)
    assert {*MANIFEST_KEYS.split(), *manifest_keys} <= set(json.loads(json.dumps(results.manifest)))


def only(column):
    """The one value that a column holds, where it holds any."""
    (value,) = set(column.dropna())
    return value


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def image(seed, label=0):
    # RandomState, because its numbers are the same in every version of NumPy.
    pixels = np.random.RandomState(seed).randint(0, 200, (4, 4, 3))
    pixels[..., label] += 25
    return Image.fromarray(pixels.astype(np.uint8)).resize((32, 32), Image.Resampling.NEAREST)


def write_images(folder, seeds, label=0):
    folder.mkdir(parents=True)
    for seed in seeds:
        image(seed, label).save(folder / f"{seed}.png")


def seeded(model, seed):
    import torch

    random = np.random.RandomState(seed)
    for name, tensor in sorted(model.state_dict().items()):
        if tensor.ndim > 1:
            values = random.normal(0, (2 / tensor[0].numel()) ** 0.5, tensor.shape)
        elif name.endswith(("weight", "running_var")):
            values = random.uniform(0.5, 1, tensor.shape)
        else:
            values = random.uniform(-0.2, 0.2, tensor.shape)
        tensor.copy_(torch.from_numpy(values))
    return model.eval()


def module(width):
    """Narrow enough that no metric saturates on a few dozen images."""
    from torch import nn

    layers = nn.Conv2d(3, 8, 28, stride=28), nn.Tanh(), nn.Conv2d(8, width, 3), nn.Tanh()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 5)
    return seeded(nn.Sequential(*layers, *head), width)


def write_workspace(root):
    """Two targets of three classes, a source, three checkpoints and their accuracies."""
    import timm
    from safetensors.torch import save_file

    for start, target, each in ((0, "first", 6), (100, "second", 5)):
        for label in range(3):
            first = start + 10 * label
            write_images(root / "targets" / target / f"class{label}", range(first, first + each), label)
    write_images(root / "pile", range(200, 216))

    for seed, name in enumerate("abc"):
        tensors = seeded(timm.create_model("test_resnet", num_classes=10), seed).state_dict()
        save_file(tensors, root / f"{name}.safetensors")
    both = {
        f"{prefix}.{key}": tensor
        for seed, prefix in enumerate(("student", "teacher"))
        for key, tensor in seeded(timm.create_model("test_resnet", num_classes=10), seed).state_dict().items()
    }
    save_file(both, root / "a_and_b.safetensors")

    rows = [
        f"{model},{target},{60 + 7 * ((index + turn) % 3)}"
        for turn, target in enumerate(("first", "second"))
        for index, model in enumerate(MODELS)
    ]
    (root / "truth.csv").write_text("\n".join(["model,target,accuracy", *rows]))
    (root / "mine.py").write_text("def width(features):\n    return features.shape[1]\n")
