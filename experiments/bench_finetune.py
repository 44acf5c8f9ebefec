"""What do fine-tuning and a time budget buy? See docs/training.md and docs/search.md.

python experiments/bench_finetune.py IMAGES [finetune] [search] [memory] [--fastai FOLDER]

Each of our models is saved by a whole `rest-rank` process, and judged by the balanced accuracy of its
predictions on the whole test split. Use an idle Linux machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from answer_study import images_in
from sklearn.metrics import balanced_accuracy_score

import rest_repro
from rest_repro._options import ReadOptions
from rest_repro.inputs import read_images

UNLIKE_IMAGENET = (
    "aerial-scenes",
    "breast-ultrasound",
    "coffee-symptoms",
    "neu-surface-defects",
    "pacs-sketch",
    "white-blood-cells",
)
UNEVEN = "solar-cells"  # look-alike grey surfaces, with its four levels of damage as classes
EVERYDAY = ("dtd", "flowers102")
SMALL_NETWORK = "timm:mobilenetv3_small_100.lamb_in1k"
FASTAI_TIMES = 4  # of our CPU time
MEMORY_IMAGES = 2000


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float


def run(*command: object, **environment: str) -> Cost:
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, command)], env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def saved(folder: Path, scratch: Path, *options: object, cold: bool = False) -> tuple[Path, Cost]:
    """A run against the clock is `cold`: it finds the weights on disk, and no features."""
    work = Path(tempfile.mkdtemp(dir=scratch))
    command = ["-c", "from rest_repro.cli import main; main()", images_in(folder)[0], *options]
    command += ["--task", "classification", "--save-model", work / "model", "--out", work / "out"]
    return work / "model", run(*command, **{"REST_REPRO_CACHE": str(work / "cache")} if cold else {})


def reached(model: Path, folder: Path) -> float:
    return points(rest_repro.load_model(model).predict(images_in(folder)[0], split="test"), folder)


def points(predictions: pd.DataFrame, folder: Path) -> float:
    test = read_images(images_in(folder)[0], ReadOptions(split="test", task="classification"))
    known = test.annotations
    truth = [known.target_names[label] for label in known.targets(range(len(test)))]
    return 100 * balanced_accuracy_score(truth, predictions.set_index("path")["predicted"][list(test.names)])


def show(rows: list[dict[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).set_index("set")
    print(table.round(1).to_string(), flush=True)
    return table


def show_goal(what: str, value: float, least: float) -> None:
    print(f"{what}: {value:+.1f} points; at least {least:+g} is {'met' if value >= least else 'NOT MET'}")


def finetune(folders: list[Path], scratch: Path, network: str) -> None:
    rows, options = [], ("--models", network, "--metrics", "ridge")
    for folder in folders:
        linear, _ = saved(folder, scratch, *options)
        chosen, _ = saved(folder, scratch, *options, "--finetune", 1)
        rows.append({"set": folder.name, "linear": reached(linear, folder), "saved": reached(chosen, folder)})
        table = show(rows)
    gains = table["saved"] - table["linear"]
    show_goal("--finetune over the linear head", gains.drop(UNEVEN, errors="ignore").mean(), 5)
    show_goal("On the worst set", gains.min(), -2)


def search(folders: list[Path], scratch: Path, budget: str, fastai: Path | None) -> None:
    rows = []
    for folder in folders:
        frozen, _ = saved(
            folder, scratch, "--models", "benchmark", "--source", "none", "--test-split", "none"
        )
        found, cost = saved(
            folder, scratch, "--models", "benchmark", "--search", "--budget", budget, cold=True
        )
        row = {"set": folder.name, "frozen": reached(frozen, folder), "search": reached(found, folder)}
        if fastai and folder.name in UNLIKE_IMAGENET:
            peer, out = Path(__file__).with_name("fastai_peer.py"), scratch / "fastai.csv"
            run(peer, folder, FASTAI_TIMES * cost.cpu_seconds, out, PYTHONPATH=str(fastai))
            row["fastai"] = points(pd.read_csv(out, dtype=str), folder)
        rows.append(row | vars(cost))
        table = show(rows)
    gains, unlike = table["search"] - table["frozen"], table.index.isin(UNLIKE_IMAGENET)
    show_goal("The search over the frozen pick, unlike ImageNet", gains[unlike].mean(), 3)
    show_goal("On everyday photographs", gains[~unlike].mean(), 0)
    if "fastai" in table:
        show_goal("The search over fastai", (table["search"] - table["fastai"]).mean(), 0)


def memory(images: Path, scratch: Path, budget: str) -> None:
    """The sets' images together, with each set's classes."""
    files = sorted(file.resolve() for name in UNLIKE_IMAGENET for file in (images / name).glob("*/*/*"))
    table = pd.DataFrame({"path": files, "label": [f"{one.parts[-4]} {one.parts[-2]}" for one in files]})
    folder = Path(tempfile.mkdtemp(dir=scratch))
    table.sample(MEMORY_IMAGES, random_state=0).to_csv(folder / "labels.csv", index=False)
    _, cost = saved(folder, scratch, "--models", "benchmark", "--search", "--budget", budget, cold=True)
    verdict = "met" if cost.gigabytes < 4 else "NOT MET"
    print(f"{MEMORY_IMAGES:,} images: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB; under 4 GB is {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("parts", nargs="*", default=["finetune", "search", "memory"])
    parser.add_argument("--sets", nargs="+", help="Only these.")
    parser.add_argument("--network", default=SMALL_NETWORK, help="The one that `finetune` trains.")
    parser.add_argument("--budget", default="5m")
    parser.add_argument("--fastai", type=Path, help="The folder that it is installed in.")
    given = parser.parse_args()

    def folders(*others: str) -> list[Path]:
        return [given.images / name for name in given.sets or (*UNLIKE_IMAGENET, *others)]

    with tempfile.TemporaryDirectory() as scratch:
        if "finetune" in given.parts:
            finetune(folders(UNEVEN), Path(scratch), given.network)
        if "search" in given.parts:
            search(folders(*EVERYDAY), Path(scratch), given.budget, given.fastai)
        if "memory" in given.parts:
            memory(given.images, Path(scratch), given.budget)


if __name__ == "__main__":
    main()
