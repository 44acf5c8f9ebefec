"""What does the race save, and what does it lose? See docs/search.md.

python experiments/bench_search.py [IMAGES [SIZE ...]]

Each SIZE adds the ten models at that input size to the candidates.
"""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from answer_study import images_in
from bench_finetune import UNLIKE_IMAGENET

import rest_repro
from rest_repro._options import ReadOptions
from rest_repro.inputs import read_images
from rest_repro.metrics import check_supervised, cross_validate, fit_head, measure_for
from rest_repro.models import ModelSpec, parse_models
from rest_repro.search import with_sizes
from rest_repro.search._race import Race, Trial, round_sizes

SIMULATED, SIMULATED_IMAGES = 1000, 2000


def reached(spec: ModelSpec, folder: Path) -> float:
    """What the model's head gets on the test split, in points."""
    images, reading = images_in(folder)
    sides = []
    for split in ("train", "test"):
        known = read_images(images, ReadOptions(split=split, **reading)).annotations
        features = rest_repro.embed(
            images, [spec], source="none", preprocess="native", split=split, **reading
        )[spec.name]
        sides.append((features, known.targets(range(len(features)))))
    (features, targets), (unseen, truth) = sides
    measure = measure_for(targets, known.task)
    value = measure.value(fit_head(features, targets, known.task).head.outputs(unseen), truth)
    return value if measure.percent else 100 * value


def race_on(folder: Path, sizes: list[int]) -> dict[str, object]:
    hub = parse_models(["benchmark"])
    specs = {spec.name: spec for spec in (*hub, *with_sizes(hub, sizes))}
    images, reading = images_in(folder)
    options = {"source": "none", "preprocess": "native", "test_split": "none", **reading}
    every = rest_repro.rank(images, specs.values(), **options).to_dataframe().set_index("model")
    raced = rest_repro.rank(images, specs.values(), search=True, **options).to_dict()["models"]
    seconds = 1 / every["images_per_second"]
    seen = pd.Series({model["name"]: model["images_seen"] for model in raced})
    pick, full_pick = raced[0]["name"], every.index[0]
    lost = 0 if pick == full_pick else reached(specs[full_pick], folder) - reached(specs[pick], folder)
    return {
        "target": folder.name,
        "pick": pick,
        "pick_of_all": full_pick,
        "share_of_time": (seen * seconds).sum() / (seen.max() * seconds.sum()),
        "points_lost": lost,
    }


class SimulatedRunner:
    def __init__(self) -> None:
        self._names = map(str, range(SIMULATED))

    def next_candidate(self, until: float) -> str | None:
        return next(self._names, None)

    def trial(self, name: str, images: int, until: float) -> Trial:
        generator, labels = np.random.default_rng(int(name)), np.arange(images) % 2
        features = generator.random() * labels[:, None] + generator.normal(size=(images, 4))
        data = check_supervised(features, labels, None, "classification", "A candidate")
        return Trial(cross_validate(data, measure_for(labels, data.task), np.ones(images)))


def simulate() -> None:
    tracemalloc.start()
    start, race = time.process_time(), Race(round_sizes(SIMULATED_IMAGES, 10), SimulatedRunner())
    race.run()
    race.selection_bias()
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"SIMULATION with made-up features, {SIMULATED:,} candidates: {seconds:.1f} s, {peak / 1e6:.0f} MB")


def main(images: str | None = None, *sizes: str) -> None:
    simulate()
    if images is None:
        print("The race was not run on real images: give IMAGES, as docs/benchmark.md describes them.")
        return
    rows = []
    for name in UNLIKE_IMAGENET:
        rows.append(race_on(Path(images) / name, list(map(int, sizes))))
        print(*rows[-1].values(), flush=True)
    share, lost = pd.DataFrame(rows)[["share_of_time", "points_lost"]].mean()
    print(f"Network time: {share:.0%} of scoring all; at most 25% is {'met' if share <= 0.25 else 'NOT MET'}")
    print(f"Points lost: {lost:.2f}; at most 0.3 is {'met' if lost <= 0.3 else 'NOT MET'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
