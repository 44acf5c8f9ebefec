"""Extraction and whole-process speed, each beside its baseline from the same run. Use an idle machine.

python experiments/bench_extraction.py [resnet] [vit] [process] [half]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import plain_script
import skimage.data
import timm
import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode
from transformers import ViTForImageClassification

import rest_repro
from rest_repro.metrics import stable_rank

RESNETS = ("resnet18.a1_in1k", "resnet50.a1_in1k")
VIT = "google/vit-base-patch16-224"
REPORT_TORCH = "import sys; from rest_repro.cli import main; main(); print('torch' in sys.modules)"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def show(work: str, baseline: str, ours: str, outcome: str, goal: str, met: bool) -> None:
    print(
        f"{work}: baseline {baseline}, ours {ours}: {outcome} (goal {goal}: {'met' if met else 'MISSED'})",
        flush=True,
    )


def photographs(scratch: Path, count: int, seed: int) -> Path:
    """JPEG files of ImageNet's usual size, cut from photographs that scikit-image ships."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    generator = np.random.default_rng(seed)
    photos = [
        Image.fromarray(photo())
        for photo in (skimage.data.astronaut, skimage.data.coffee, skimage.data.chelsea)
    ]
    for index in range(count):
        photo = photos[index % len(photos)]
        left, top = generator.uniform(0, 0.5, 2) * photo.size
        box = (left, top, left + photo.width / 2, top + photo.height / 2)
        photo.resize((500, 375), box=box).save(folder / f"{index}.jpg", quality=90)
    return folder


def empty_cache(scratch: Path) -> None:
    os.environ["REST_REPRO_CACHE"] = tempfile.mkdtemp(dir=scratch)


def extract(scratch: Path, folder: Path, model: str, preprocess: str) -> tuple[float, float]:
    """Seconds for a whole cold call (load, decode, run, cache), and the features' stable rank."""

    def rank_of(features: np.ndarray) -> float:
        return stable_rank(features)

    empty_cache(scratch)
    options = {
        "samples": len(list(folder.iterdir())),
        "resamples": 0,
        "preprocess": preprocess,
        "device": "cpu",
    }
    seconds, ranking = timed(lambda: rest_repro.rank(folder, model, metrics=rank_of, **options))
    return seconds, ranking.to_dataframe()["rank_of"].iloc[0]


def show_gap(work: str, gap: float) -> None:
    print(f"{work}: stable ranks differ by {gap:.1e} (goal 1e-4: {'met' if gap <= 1e-4 else 'MISSED'})")


def resnet(scratch: Path, count: int = 400) -> None:
    folder, name = photographs(scratch, count, 0), RESNETS[1]
    with FlopCounterMode(display=False) as counter:
        timm.create_model(name, pretrained=True).eval()(torch.zeros(1, 3, 224, 224))
    square = torch.randn(4096, 4096)
    peak = 2 * len(square) ** 3 / min(timed(lambda: square @ square)[0] for _ in range(5))
    plain, (features, _) = timed(
        lambda: plain_script.forward(timm.create_model(name, pretrained=True).eval(), folder)
    )
    ours, rank = extract(scratch, folder, f"timm:{name}", "native")
    rate = counter.get_total_flops() * count / ours
    show(
        "ResNet-50",
        f"{count / plain:.1f} images/s",
        f"{count / ours:.1f}",
        f"{plain / ours:.2f}x",
        "2x",
        plain / ours >= 2,
    )
    show(
        "ResNet-50",
        f"{peak / 1e9:.0f} GFLOP/s (matrix product)",
        f"{rate / 1e9:.0f}",
        f"{rate / peak:.0%}",
        "75%",
        rate >= 0.75 * peak,
    )
    show_gap("ResNet-50", abs(rank / plain_script.stable_rank(features) - 1))


def vit(scratch: Path, count: int = 128) -> None:
    folder = photographs(scratch, count, 0)

    def plain_loop() -> torch.Tensor:
        model = ViTForImageClassification.from_pretrained(VIT).eval()
        images = [Image.open(path).resize((224, 224), Image.Resampling.BILINEAR) for path in folder.iterdir()]
        pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        with torch.inference_mode():
            return torch.cat(
                [model.vit(batch).last_hidden_state[:, 0] for batch in pixels.split(plain_script.BATCH)]
            )

    plain, features = timed(plain_loop)
    ours, rank = extract(scratch, folder, f"hf:{VIT}", "squash")
    show(
        "ViT-B",
        f"{count / plain:.1f} images/s",
        f"{count / ours:.1f}",
        f"{plain / ours:.2f}x",
        "1x",
        ours <= plain,
    )
    show_gap("ViT-B", abs(rank / plain_script.stable_rank(features) - 1))


def process(scratch: Path) -> None:
    target, source, out = photographs(scratch, 200, 1), photographs(scratch, 200, 2), scratch / "out"

    def python(*arguments: object) -> tuple[float, str]:
        return timed(lambda: subprocess.check_output([sys.executable, *map(str, arguments)], text=True))

    plain, printed = python(plain_script.__file__, target, source, *RESNETS)
    empty_cache(scratch)
    command = (
        "-c",
        REPORT_TORCH,
        target,
        "--source",
        source,
        "--models",
        *RESNETS,
        "--device",
        "cpu",
        "--out",
        out,
    )
    (cold, _), (warm, output) = python(*command), python(*command)
    without_torch = output.split()[-1] == "False"
    show(
        "rest-rank, cold",
        f"{plain:.1f} s",
        f"{cold:.1f} s",
        f"{plain / cold:.2f}x",
        "1.5x",
        plain / cold >= 1.5,
    )
    outcome = f"{warm / cold:.1%}, torch {'not ' * without_torch}imported"
    show(
        "rest-rank, warm",
        f"{cold:.1f} s",
        f"{warm:.1f} s",
        outcome,
        "12%",
        warm <= 0.12 * cold and without_torch,
    )
    ours = rest_repro.read_results(out).components.set_index("model")
    gaps = [
        ours.loc[model, key] / value - 1
        for model, ranks in json.loads(printed).items()
        for key, value in ranks.items()
    ]
    show_gap("rest-rank", np.abs(gaps).max())


def half(scratch: Path, count: int = 20) -> None:
    """What half precision does to the scores: float16 on an accelerator, bfloat16 on a CPU."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = [Image.fromarray((image * 255 / 16).astype(np.uint8)) for image in digits.images[:count]]
    empty_cache(scratch)
    full, halved = (
        rest_repro.rank(
            images,
            labels=digits.target[:count],
            metrics=["rest", "leep", "logme"],
            precision=precision,
            resamples=0,
        )
        for precision in ("float32", "half")
    )
    ranks = [one.results.components.filter(regex="^(source|target)_") for one in (full, halved)]
    print(f"Half precision on {', '.join(halved.results.manifest['devices'])}, hub small, {count} digits:")
    print(f"  stable ranks move by up to {(ranks[1] / ranks[0] - 1).abs().max().max():.2%}")
    before, after = (one.to_dataframe().set_index("model").sort_index() for one in (full, halved))
    for metric in ("rest", "leep", "logme"):
        order = "same" if before[metric].rank().equals(after[metric].rank()) else "another"
        print(f"  {metric} moves by up to {(after[metric] - before[metric]).abs().max():.1e}; {order} order")
    speed = after["images_per_second"] / before["images_per_second"]
    print(f"  speed {speed.min():.2f}x to {speed.max():.2f}x")


def main() -> None:
    parts = {part.__name__: part for part in (resnet, vit, process, half)}
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        # Download the weights before anything is timed.
        empty_cache(Path(scratch))
        rest_repro.rank(photographs(Path(scratch), 2, 0), metrics="rest", gamma=0)
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
