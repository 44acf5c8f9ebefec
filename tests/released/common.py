"""Seeded inputs, and the checks that several of these tests share."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from released.surface import COLUMNS, MANIFEST_KEYS

MODELS = [f"timm:test_resnet@{name}.safetensors" for name in "abc"]
# What release 0.1.0 gave on these inputs. Never write this file again from a later version.
SCORES = json.loads(Path(__file__).with_name("scores.json").read_text(encoding="utf-8"))
# What commit 134075a gave. Never write this one again either.
ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text(encoding="utf-8"))
SMALL = [f"{model}#size=32" for model in MODELS]
COLOURS = ("red", "green", "blue")


def assert_released(name, found, relative=1e-3, absolute=2e-4):
    """The default tolerance allows for float32 convolutions on another CPU."""
    assert found == pytest.approx(SCORES[name], rel=relative, abs=absolute, nan_ok=True)


def assert_answer(name, found):
    assert_holds(what_holds(json.loads(json.dumps(found))), what_holds(ANSWERS[name]), name)


def what_holds(answer):
    """An answer without what CHANGELOG.md's "One answer" corrects. tests/pipeline checks those parts."""
    if isinstance(answer, list):
        return list(map(what_holds, answer))
    if not isinstance(answer, dict):
        return answer
    answer = {key: what_holds(value) for key, value in answer.items()}
    if "pretrained_model" in answer:  # a model folder, which is written in the newest version
        answer["format_version"] = type(answer["format_version"])
    if "low" in answer:  # an estimate, whose interval may be wider
        answer |= {key: type(answer[key]) for key in ("low", "high")}
    models = answer.get("models", [])
    if len(models) > 1 and models[0].get("estimate"):
        for model in models:  # lowered for selection bias
            model["estimate"]["value"] = type(model["estimate"]["value"])
        if len(models[0]["scores"]) > 1:  # the default metrics, whose table is in the order of the estimate
            answer["models"] = {model["name"]: model | {"rank": type(model["rank"])} for model in models}
            answer |= {"metric": type(answer["metric"]), "shortlist": sorted(answer["shortlist"])}
    return answer


def assert_holds(found, released, place):
    """The same types and values. A later release may add keys."""
    assert type(found) is type(released), place
    if isinstance(released, dict):
        assert set(released) <= set(found), place
        for key, value in released.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), place
        for index, value in enumerate(released):
            assert_holds(found[index], value, f"{place}[{index}]")
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=1e-3, abs=1e-3), place
    else:
        assert found == released, place


def facts(answer):
    """A ranking's JSON without its sentences and what depends on the clock, whose types are checked here."""
    answer = copy.deepcopy(answer)
    sentences = [answer["data"].pop("notes"), *map(answer.pop, ("verdict", "notes", "not_measured"))]
    sentences += [answer["trained"].pop("sentences")] if answer["trained"] else []
    for some in sentences:
        assert isinstance(some, list)
        assert all(isinstance(sentence, str) for sentence in some)
    for model in answer["models"]:
        latency = model.pop("latency_ms")
        assert latency > 0 if model["parameters"] else latency is None
    if len(answer["shortlist"]) > 1 and answer["recommended"]:  # the release took the fastest of them
        assert answer.pop("recommended") in answer["shortlist"]
    answer.pop("result_folder", None)
    return answer


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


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


def tinted(seed, label, share):
    colour = Image.new("RGB", (32, 32), tuple(255 * (channel == label) for channel in range(3)))
    return Image.blend(image(seed, label), colour, share)


def write_colours(root):
    """Class folders with a test split, and tables of their train images. A head learns them, but not all."""
    rows = []
    for split, seeds in (("train", range(96)), ("test", range(100, 118))):
        for seed in seeds:
            label, share = seed % 3, (0.0, 0.125, 0.25, 0.375)[seed % 4]
            path = Path("colours", split, COLOURS[label], f"{seed}.png")
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            tinted(seed, label, share).save(root / path)
            redness = 50 + 100 * share * (1 if label == 0 else -1) + seed / 100
            rows.append(f"{path.as_posix()},{redness},{label == 0:d},{label != 1:d},p{seed // 2}")
    (root / "colours.csv").write_text("\n".join(["file,redness,red,purple,patient", *rows[:48]]))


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
