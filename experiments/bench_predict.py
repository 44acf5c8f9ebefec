"""`rest-predict` beside a plain batched timm loop, and its memory for 2,000 and 20,000 files.

python experiments/bench_predict.py [speed] [memory]

Both sides are whole processes, from their imports to a CSV file. Use an idle Linux machine.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from bench_extraction import empty_cache, in_turns, photographs, show, show_speed_up, timed
from PIL import Image
from safetensors.torch import save_file

import rest_repro

# One network whose own work outweighs all else, and one for which decoding and writing count too.
FILES = {"resnet50.a1_in1k": 400, "mobilenetv3_small_100.lamb_in1k": 2000}
MOST_GROWTH = 1.02  # of the peak memory: room for the names of the files, and for noise

PLAIN_LOOP = """
import csv, sys, timm, torch
from pathlib import Path
from PIL import Image

model = timm.create_model(f"local-dir:{sys.argv[1]}", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
names, paths = model.pretrained_cfg["label_names"], sorted(Path(sys.argv[2]).iterdir())
with open(sys.argv[3], "w", newline="") as file, torch.inference_mode():
    writer = csv.writer(file)
    writer.writerow(["path", "predicted", "confidence", *names])
    for start in range(0, len(paths), 32):
        batch = paths[start : start + 32]
        pixels = torch.stack([transform(Image.open(path).convert("RGB")) for path in batch])
        for path, row in zip(batch, model(pixels).softmax(1).tolist()):
            writer.writerow([path.name, names[row.index(max(row))], max(row), *row])
"""
OURS = "from rest_repro.predict.cli import main; main()"
# Not getrusage, whose peak starts at that of the parent process.
OURS_WITH_PEAK = f"{OURS}; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def python(*arguments: object) -> tuple[float, str]:
    return timed(lambda: subprocess.check_output([sys.executable, "-c", *map(str, arguments)], text=True))


def saved_model(scratch: Path, name: str) -> Path:
    """With a head that tells red, green and blue blotches apart."""
    folder, labels = Path(tempfile.mkdtemp(dir=scratch)), np.arange(60) % 3
    blotches = np.random.default_rng(0).integers(0, 128, (60, 5, 5, 3)) + 127 * np.eye(3)[labels, None, None]
    images = [Image.fromarray(one).resize((64, 64)) for one in blotches.astype(np.uint8)]
    names = np.array(["red", "green", "blue"])[labels]
    rest_repro.rank(images, name, labels=names, metrics="ridge", preprocess="native", save_model=folder)
    return folder


def speed(scratch: Path) -> None:
    for name, count in FILES.items():
        model, images = saved_model(scratch, f"timm:{name}"), photographs(scratch, count, 0)
        outs = scratch / "plain.csv", scratch / "ours.csv"
        (plain, ours), _ = in_turns(
            partial(python, PLAIN_LOOP, model, images, outs[0]),
            partial(python, OURS, model, images, "--out", outs[1], "--device", "cpu"),
        )
        work = f"rest-predict, {name}, {count:,} files"
        show_speed_up(work, plain, ours, 1, count)
        first, second = (pd.read_csv(out, index_col="path").drop(columns="predicted") for out in outs)
        print(f"{work}: probabilities differ by {(first - second).abs().max(axis=None, skipna=False):.1e}")


def memory(scratch: Path) -> None:
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), weights := scratch / "tiny.safetensors")
    model = saved_model(scratch, f"timm:test_resnet@{weights}#size=64")
    small = sorted(photographs(scratch, 100, 0).iterdir())
    for path in small:
        Image.open(path).reduce(4).save(path)
    peaks = []
    for count in (2000, 20_000):
        images, out = Path(tempfile.mkdtemp(dir=scratch)), scratch / "memory.csv"
        for index in range(count):
            shutil.copy(small[index % len(small)], images / f"{index}.jpg")
        _, peak = python(OURS_WITH_PEAK, model, images, "--out", out, "--device", "cpu")
        assert pd.read_csv(out)["predicted"].count() == count
        peaks.append(int(peak) * 1024 / 1e6)
    few, many = peaks
    sizes = f"{few:.0f} MB for 2,000 files", f"{many:.0f} MB for 20,000"
    show("rest-predict, memory", *sizes, f"{many / few:.3f}x", f"{MOST_GROWTH}x", many <= MOST_GROWTH * few)


def main() -> None:
    parts = {part.__name__: part for part in (speed, memory)}
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        empty_cache(Path(scratch))
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
