"""Table 1 at its real numbers of images, classes and features, which are made up in place of the networks.

The plan, the cache, the metrics and the tables are the real ones. The run has a process of its own, so that
its memory is its own.
"""

import hashlib
import json
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from loopback import Loopback
from PIL import Image

from rehearsal import hosts
from rest_repro._presets import read_preset
from rest_repro._progress import human_size, human_time

DISK_LIMIT, MEMORY_LIMIT, SCORING_LIMIT = 35e9, 4e9, 5 * 3600
# Unless every cell is asked for, one model of the hub `cnn` is scored on each target. The widest takes the
# two targets that need most memory.
SAMPLE = {
    **{"aircraft": "densenet169", "caltech101": "resnet50", "cars": "googlenet", "cifar10": "mobilenet_v2"},
    **{"cifar100": "resnet34", "dtd": "densenet201", "flowers": "mnasnet1_0", "food": "resnet50"},
    **{"pets": "resnet34", "sun397": "resnet50", "voc2007": "densenet121"},
}
MODELS = sum(len(read_preset("hub", hub)["models"]) for hub in hosts.HUBS)
CAUSES = 512
BLANK = Image.new("RGB", (8, 8))


def rehearse(scratch, *, every_cell):
    with Loopback() as server:
        program = hosts.copy_program(scratch / "program")
        hosts.serve_weights(server, program, scratch / "cache")
        command = [sys.executable, "-m", __name__, scratch, str(int(every_cell))]
        run = subprocess.run(command, cwd=program, env=hosts.environment(server, scratch), check=False)
    found = json.loads((scratch / "measured.json").read_text())
    disk, planned = found["disk"], found["planned_disk"]
    print(f"Scoring {found['cells']} cells took {human_time(found['scoring'])} of CPU.")
    cells = len(SAMPLE) * (MODELS if every_cell else 1)
    checks = {
        "the run ended with its tables": run.returncode == 0,
        f"every metric scored each of {cells} cells ({found['cells']})": found["cells"] == cells,
        f"peak disk {human_size(disk)}, with the images' downloads as the plan has them, is within 2% of the "
        f"plan's {human_size(planned)}": abs(disk - planned) <= 0.02 * planned,
        f"and within {human_size(DISK_LIMIT)}": disk <= DISK_LIMIT,
        f"peak memory {human_size(found['memory'])} is within {human_size(MEMORY_LIMIT)}": (
            found["memory"] <= MEMORY_LIMIT
        ),
    }
    if every_cell:
        checks[f"all scoring is within {human_time(SCORING_LIMIT)} of CPU"] = (
            found["scoring"] <= SCORING_LIMIT
        )
    return checks


def made_up_set(spec, *, download):
    from rest_repro._records import LazyImage
    from rest_repro.inputs import Annotations, ImageSet

    classes = spec.classes or 100
    names = [f"{spec.name}/{row % classes}/{row}" for row in range(spec.train_images)]
    images = [LazyImage(name, hashlib.sha256(name.encode()).hexdigest(), lambda: BLANK) for name in names]
    labels = Annotations.of_classes([name.split("/")[1] for name in names])
    return ImageSet(spec.name, names, images.__getitem__, names, "made up", "train", labels)


@cache
def _shape(width):
    generator = np.random.default_rng(width)
    spread = np.arange(1, CAUSES + 1) ** -0.6
    mixing = (spread / np.linalg.norm(spread))[:, None] * generator.standard_normal((CAUSES, width))
    return 0.5 * generator.standard_normal((400, CAUSES), np.float32), mixing.astype(np.float32)


def made_up_features(images, width):
    """Not negative, with overlapping classes and a decaying spectrum: the work of a fit depends on those."""
    centres, mixing = _shape(width)
    generator = np.random.default_rng(int(images[0].digest[:8], 16))
    causes = generator.standard_normal((len(images), CAUSES), np.float32)
    causes += centres[[int(image.name.split("/")[1]) for image in images]]
    return np.maximum(causes @ mixing, 0)


class Run:
    """Takes the place of the images and of the networks' passes, and watches the disk and the clock."""

    def __init__(self, every_cell):
        self.every_cell, self.images = every_cell, {}
        self.found = {"disk": 0, "cells": 0, "scoring": 0.0}

    def is_scored(self, model):
        return self.every_cell or (self.hub, model) == ("cnn", SAMPLE[self.target])

    def open_set(self, spec, *, download):
        from rest_repro import inputs

        self.images[spec.name] = inputs.access_to(spec, 794, download=True).size or 0
        return made_up_set(spec, download=download)

    def extract(self, extractor, images):
        from rest_repro._records import Features
        from rest_repro.features import _extractor

        pixels = extractor._pixels
        if pixels.keeping and not pixels._end:
            blank = np.zeros((*extractor.geometry.size, 3), np.uint8)
            with patch("rest_repro.features._pixels.fit", lambda *_: blank):
                for image in images:
                    pixels.get(image, extractor.geometry)
        width = extractor.card.classifier.columns
        scored = self.is_scored(extractor.spec.name)
        for start in range(0, len(images), _extractor._SHARD_IMAGES):
            part = images[start : start + _extractor._SHARD_IMAGES]
            # The source's rows serve later targets too.
            read = scored or any(not image.name.startswith(f"{self.target}/") for image in part)
            rows = made_up_features(part, width) if read else np.zeros((len(part), width), np.float32)
            extractor._shards.add([image.digest for image in part], Features(rows, None), 0.0, "made up")

    def main(self, scratch):

        from rest_repro import __main__ as program
        from rest_repro._store import cache_usage
        from rest_repro.features import Extractor, PixelStore
        from rest_repro.grid import _image_sets, _jobs
        from rest_repro.scoring import _measure, _score

        disk_use, close, measure = _jobs.disk_use, PixelStore.__exit__, _score.measure_model
        samples_of = _image_sets.ImageSets.samples

        def planned(study, **options):
            disk = disk_use(study, **options)
            self.found["planned_disk"] = disk.peak_bytes
            return disk

        def sampled(sets, hub, target, settings):
            self.hub, self.target = hub.name, target.name
            return samples_of(sets, hub, target, settings)

        def closing(pixels, *exception):
            held = sum(cache_usage().values()) + sum(self.images.values()) + pixels._end
            self.found["disk"] = max(self.found["disk"], held)
            close(pixels, *exception)

        def measured(model, samples, metrics, *more):
            if not self.is_scored(model.name):
                # A hub with no score at all would count as unfinished, and keep its features.
                left_out = {metric.name: _measure.Measurement(refusal="not rehearsed") for metric in metrics}
                return left_out | {"rankme": _measure.Measurement(({"score": 1.0},))}
            start, spent, each = time.process_time(), {}, _measure._measure

            def clocked(metric, *rest):
                before, result = time.process_time(), each(metric, *rest)
                spent[metric.name] = round(time.process_time() - before, 1)
                return result

            with patch.object(_measure, "_measure", clocked):
                result = measure(model, samples, metrics, *more)
            seconds, width = time.process_time() - start, model.card.classifier.columns
            rows, classes = len(samples.rows["data"]), samples.annotations.class_count
            self.found["cells"] += not any(one.refusal for one in result.values())
            self.found["scoring"] += seconds
            shape = f"{rows} x {width}, {classes} classes"
            print(
                f"{self.target}, {shape}: {seconds:.1f} s {spent}; {human_size(_memory())}", file=sys.stderr
            )
            return result

        with (
            patch.object(_jobs, "disk_use", planned),
            patch.object(_image_sets, "open_set", self.open_set),
            patch.object(_image_sets.ImageSets, "samples", sampled),
            patch.object(Extractor, "_run", lambda extractor, images: self.extract(extractor, images)),
            patch.object(PixelStore, "__exit__", closing),
            patch.object(_score, "measure_model", measured),
            patch.object(_jobs, "describe_results", lambda *_: "The tables were written."),
            patch.object(sys, "argv", ["rest_repro", *hosts.overrides(scratch), "check_disk=false"]),
        ):
            try:
                program.main()
            finally:
                (scratch / "measured.json").write_text(json.dumps(self.found | {"memory": _memory()}))


def _memory():
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    Run(every_cell=sys.argv[2] == "1").main(Path(sys.argv[1]))
