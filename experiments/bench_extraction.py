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
import pandas as pd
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
DEFAULT_PARTS = ("resnet", "vit", "process")
TURNS = 3
REPORT_TORCH = "import sys; from rest_repro.cli import main; main(); print('torch' in sys.modules)"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def in_turns(*works: Callable[[], tuple[float, Any]], turns: int = TURNS) -> tuple[np.ndarray, list[Any]]:
    """Seconds by work and turn, and each work's last result. Turns spread a busy spell over them all."""
    done = [[work() for work in works] for _ in range(turns)]
    return np.array([[seconds for seconds, _ in turn] for turn in done]).T, [one for _, one in done[-1]]


class Metered:
    """Adds up the processor time of some work. The system's part is mostly spent handing out fresh memory."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work
        self._seconds: list[np.ndarray] = []

    def __call__(self) -> Any:
        before = os.times()
        result = self._work()
        self._seconds.append(np.subtract(os.times()[:2], before[:2]))
        return result

    def per_image(self, images: int) -> str:
        user, system = 1000 * np.mean(self._seconds, axis=0) / images
        return f"{user:.0f} ms an image computing and {system:.0f} in the system"


def show_speed_up(work: str, plain: np.ndarray, ours: np.ndarray, goal: float, images: int = 0) -> None:
    """The ratio is of the total times, so no turn is left out."""
    ratio, each = plain.sum() / ours.sum(), ", ".join(f"{one:.2f}" for one in plain / ours)
    before, after = (
        f"{images / seconds.mean():.1f} images/s" if images else f"{seconds.mean():.1f} s"
        for seconds in (plain, ours)
    )
    show(work, before, after, f"{ratio:.2f}x; by turn {each}", f"{goal:g}x", ratio >= goal)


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
    empty_cache(scratch)
    options = {"source": "none", "preprocess": preprocess, "device": "cpu"}
    return timed(lambda: stable_rank(rest_repro.embed(folder, model, **options)[model]))


def show_gap(work: str, gap: float) -> None:
    print(f"{work}: stable ranks differ by {gap:.1e} (goal 1e-4: {'met' if gap <= 1e-4 else 'MISSED'})")


def resnet(scratch: Path, count: int = 400) -> None:
    folder, name = photographs(scratch, count, 0), RESNETS[1]
    with FlopCounterMode(display=False) as counter:
        timm.create_model(name, pretrained=True).eval()(torch.zeros(1, 3, 224, 224))
    by_plain = Metered(
        lambda: timed(lambda: plain_script.forward(timm.create_model(name, pretrained=True).eval(), folder))
    )
    by_us = Metered(lambda: extract(scratch, folder, f"timm:{name}", "native"))
    square, products = torch.randn(4096, 4096), 5
    (matrix, plain, ours), (_, (features, _), rank) = in_turns(
        lambda: timed(lambda: [(square @ square).shape for _ in range(products)]),
        by_plain,
        by_us,
    )
    show_speed_up("ResNet-50", plain, ours, 1.8, count)
    machine = products * 2 * len(square) ** 3 / matrix.mean() / 1e9
    rate = counter.get_total_flops() * count / ours.mean() / 1e9
    baseline = f"{machine:.0f} GFLOP/s (matrix product)"
    show("ResNet-50", baseline, f"{rate:.0f}", f"{rate / machine:.0%}", "75%", rate >= 0.75 * machine)
    print(f"ResNet-50: baseline {by_plain.per_image(count)}; ours {by_us.per_image(count)}")
    show_gap("ResNet-50", abs(rank / plain_script.stable_rank(features) - 1))


def vit(scratch: Path, count: int = 64) -> None:
    folder = photographs(scratch, count, 0)

    def plain_loop() -> torch.Tensor:
        model = ViTForImageClassification.from_pretrained(VIT).eval()
        images = [Image.open(path).resize((224, 224), Image.Resampling.BILINEAR) for path in folder.iterdir()]
        pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        with torch.inference_mode():
            return torch.cat(
                [model.vit(batch).last_hidden_state[:, 0] for batch in pixels.split(plain_script.BATCH)]
            )

    (plain, ours), (features, rank) = in_turns(
        lambda: timed(plain_loop), lambda: extract(scratch, folder, f"hf:{VIT}", "squash")
    )
    show_speed_up("ViT-B", plain, ours, 1, count)
    show_gap("ViT-B", abs(rank / plain_script.stable_rank(features) - 1))


def process(scratch: Path) -> None:
    target, source, out = photographs(scratch, 200, 1), photographs(scratch, 200, 2), scratch / "out"

    def python(*arguments: object) -> tuple[float, str]:
        return timed(lambda: subprocess.check_output([sys.executable, *map(str, arguments)], text=True))

    def command(*, cold: bool) -> tuple[float, str]:
        if cold:
            empty_cache(scratch)
        options = "--source", source, "--models", *RESNETS, "--device", "cpu", "--out", out
        return python("-c", REPORT_TORCH, target, *options)

    (plain, cold, warm), (printed, _, output) = in_turns(
        lambda: python(plain_script.__file__, target, source, *RESNETS),
        lambda: command(cold=True),
        lambda: command(cold=False),
    )
    show_speed_up("rest-rank, cold", plain, cold, 1.5)
    share, without_torch = warm.sum() / cold.sum(), output.split()[-1] == "False"
    outcome = f"{share:.1%}, torch {'not imported' if without_torch else 'imported'}"
    met = share <= 0.12 and without_torch
    show("rest-rank, warm", f"{cold.mean():.1f} s", f"{warm.mean():.1f} s", outcome, "12%", met)
    ours = rest_repro.read_results(out).components.set_index("model")
    gaps = [
        ours.loc[model, key] / value - 1
        for model, ranks in json.loads(printed).items()
        for key, value in ranks.items()
    ]
    show_gap("rest-rank", np.abs(gaps).max())


def half(scratch: Path, count: int = 50) -> None:
    """What each 16-bit type does to the scores. Slow on a processor that emulates them."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = [Image.fromarray((image * 255 / 16).astype(np.uint8)) for image in digits.images[:count]]
    metrics = ["rest", "knn", "leep", "logme"]
    options = {"labels": digits.target[:count], "metrics": metrics, "samples": count, "resamples": 0}

    def measure(precision: str) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
        ranking = rest_repro.rank(images, precision=precision, **options)
        ranks = ranking.results.components.set_index("model").filter(regex="^(source|target)_")
        table = ranking.to_dataframe().set_index("model").sort_index()
        return ranks, table, ranking.results.manifest["devices"]

    empty_cache(scratch)
    ranks_before, before, devices = measure("float32")
    for precision in ("float16", "bfloat16"):
        ranks, after, _ = measure(precision)
        print(f"{precision} against float32 on {', '.join(devices)}, hub small, {count} digits:")
        print(f"  stable ranks move by up to {(ranks / ranks_before - 1).abs().max().max():.2%}")
        for metric in metrics:
            move, spread = (after[metric] - before[metric]).abs().max(), np.ptp(before[metric].dropna())
            order = "same" if before[metric].rank().equals(after[metric].rank()) else "another"
            print(f"  {metric} moves by up to {move:.1e}, in a hub that spans {spread:.3g}; {order} order")
        speed = after["images_per_second"] / before["images_per_second"]
        print(f"  speed {speed.min():.2f}x to {speed.max():.2f}x", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (resnet, vit, process, half)}
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        # Download the weights before anything is timed.
        empty_cache(Path(scratch))
        rest_repro.rank(photographs(Path(scratch), 2, 0), metrics="rest", gamma=0)
        for name in sys.argv[1:] or DEFAULT_PARTS:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
