"""Time the metrics, each beside a baseline from the same run.

    python experiments/bench_metrics.py [--only NAME ...] [--repeats N] [--cpu-time]

The features are synthetic: they set the sizes, and no score computed here is a result.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import weightedtau

from rest_repro import agreement, metrics
from rest_repro._options import DEFAULT_LABELLED_SAMPLES

ROWS, MANY_ROWS, COLUMNS, CLASSES = 10_000, 100_000, 2048, 100
GRID_STEPS, TARGETS, MODELS = 101, 11, 11
RELEASE, RELEASE_ROWS, RELEASE_TURNS = "74e96b1", 2500, 2
LAST_RELEASE = "134075a"
REPOSITORY = Path(__file__).resolve().parents[1]
# Prints a metric's time and its score. The first call takes the late imports out of the timing.
TIMED_SCORE = """
import sys, time
import numpy as np
from rest_repro import metrics

metric, clock, problem = getattr(metrics, sys.argv[2]), getattr(time, sys.argv[1]), np.load(sys.argv[3])
features, labels = problem["features"], problem["labels"]
metric(features[:60, :8], np.arange(60) % 2)
start = clock()
score = metric(features, labels)
print(clock() - start, score)
"""
# Prints the time of a default `rank` of one model's features, and the process's peak memory in GB.
TIMED_ANSWER = """
import os, resource, sys, tempfile, time
import numpy as np
from rest_repro import Embeddings, rank

clock, (rows, width, classes) = getattr(time, sys.argv[1]), map(int, sys.argv[2:])
generator, labels = np.random.default_rng(0), np.arange(rows) % classes
features = generator.standard_normal((rows, width), dtype=np.float32)
features += 0.15 * generator.standard_normal((classes, width), dtype=np.float32)[labels]
with tempfile.TemporaryDirectory() as os.environ["REST_REPRO_CACHE"]:
    rank(Embeddings.from_arrays({"a": features[:60, :32]}, np.arange(60) % 2))
    start = clock()
    rank(Embeddings.from_arrays({"a": features}, labels), labelled_samples=None)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(clock() - start, peak / 1e9)
"""


@dataclass(frozen=True)
class Timer:
    repeats: int
    clock: Callable[[], float]

    def once(self, work: Callable[[], object]) -> tuple[float, object]:
        start = self.clock()
        result = work()
        return self.clock() - start, result

    def mean(self, *works: Callable[[], object]) -> list[float]:
        """The mean time of each. They take turns, so that a busy spell costs them all alike.

        The shortest time would favour short work, which more often fits into a quiet spell.
        """
        return np.mean([[self.once(work)[0] for work in works] for _ in range(self.repeats)], axis=0).tolist()


def show(work: str, ours: str, baseline: str, ratio: str, goal: str, met: bool | None = None) -> None:
    verdict = {True: "met", False: "NOT MET", None: ""}[met]
    print(f"{work:<34}{ours:>9}  {baseline:<38}{ratio:>7}  {goal:<16}{verdict}".rstrip(), flush=True)


def synthetic(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative float32 features with overlapping classes, as pooled activations are."""
    generator = np.random.default_rng(0)
    labels = generator.permutation(np.arange(rows) % CLASSES)
    features = generator.standard_normal((rows, COLUMNS), dtype=np.float32)
    for label in range(CLASSES):
        features[labels == label] += 0.1 * generator.standard_normal(COLUMNS, dtype=np.float32)
    return np.maximum(features, 0, out=features), labels


def decaying(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `synthetic`, with a decaying spectrum: the work of an iterative fit depends on it."""
    generator = np.random.default_rng(0)
    labels = generator.permutation(np.arange(rows) % CLASSES)
    causes = generator.standard_normal((rows, COLUMNS))
    causes += 0.5 * generator.standard_normal((CLASSES, COLUMNS))[labels]
    spread = np.arange(1, COLUMNS + 1) ** -0.6
    mixed = (causes * spread / np.linalg.norm(spread)) @ generator.standard_normal((COLUMNS, COLUMNS))
    return np.maximum(mixed, 0).astype(np.float32), labels


def speed(timer: Timer) -> None:
    features, labels = synthetic(ROWS)
    x = features.astype(np.float64)
    metrics.sfda(features[:3000], labels[:3000])  # late imports are not what is timed
    # These two goals lie close to the hardware's limit, so they get more turns.
    gram, sfda, gram_and_eigh, logme = replace(timer, repeats=4 * timer.repeats).mean(
        lambda: x.T @ x,
        lambda: metrics.sfda(features, labels),
        lambda: np.linalg.eigh(x.T @ x),
        lambda: metrics.logme(features, labels),
    )
    for name, ours, baseline, seconds, goal in (
        ("SFDA", sfda, "float64 Gram product", gram, 3.5),
        ("LogME", logme, "Gram product + eigh", gram_and_eigh, 1.2),
    ):
        work, ratio = f"{name}, {ROWS:,} x {COLUMNS:,}", ours / seconds
        show(
            work,
            f"{ours:.2f} s",
            f"{baseline}: {seconds:.2f} s",
            f"{ratio:.2f}",
            f"at most {goal}",
            ratio <= goal,
        )


def scale(timer: Timer) -> None:
    features, labels = synthetic(MANY_ROWS)
    part = MANY_ROWS // 4
    for name, metric in (("SFDA", metrics.sfda), ("LogME", metrics.logme)):
        small, _ = timer.once(partial(metric, features[:part], labels[:part]))
        large, _ = timer.once(partial(metric, features, labels))
        growth = large / small
        # Linear time gives 4 or less, and quadratic time 16; a tenth more is allowed for noise.
        baseline = f"{part:,} rows: {small:.2f} s"
        show(
            f"{name}, {MANY_ROWS:,} rows",
            f"{large:.2f} s",
            baseline,
            f"{growth:.2f}",
            "at most 4.4",
            growth <= 4.4,
        )
        extra, held = peak_memory(partial(metric, features, labels)) / 1e9, features.nbytes / 1e9
        baseline = f"the float32 features: {held:.2f} GB"
        show(
            f"{name}, peak of extra memory",
            f"{extra:.2f} GB",
            baseline,
            f"{extra / held:.2f}",
            "at most 1.5 GB",
            extra <= 1.5,
        )


def peak_memory(work: Callable[[], object]) -> int:
    """The most bytes that `work` adds: in arrays, or on Linux to the process, which counts LAPACK's too."""
    process = Path("/proc/self")

    def resident_peak() -> int:
        return 1024 * int((process / "status").read_text().partition("VmHWM:")[2].split()[0])

    if on_linux := sys.platform == "linux":
        (process / "clear_refs").write_text("5")  # lowers this process's recorded peak to its present size
    before = resident_peak() if on_linux else 0
    tracemalloc.start()
    work()
    arrays = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(arrays, resident_peak() - before if on_linux else 0)


def grid(timer: Timer) -> None:
    generator = np.random.default_rng(0)
    # Rounded, so that both scores and accuracies have ties.
    g_p, g_c, l_p, l_c = generator.normal(size=(4, TARGETS, MODELS)).round(1)
    accuracies = generator.uniform(80, 90, size=(TARGETS, MODELS)).round()
    gamma = np.linspace(0, 1, GRID_STEPS)[:, None, None]
    alpha = gamma[..., None]
    scores = (1 - gamma) * (alpha * g_p + (1 - alpha) * g_c) + gamma * (alpha * l_p + (1 - alpha) * l_c)

    def loop() -> list[float]:
        cells = scores.reshape(-1, TARGETS, MODELS)
        return [weightedtau(*pair).statistic for cell in cells for pair in zip(cell, accuracies, strict=True)]

    (ours,), (theirs, taus) = (
        timer.mean(partial(agreement.weighted_tau, scores, accuracies)),
        timer.once(loop),
    )
    gap = np.abs(agreement.weighted_tau(scores, accuracies).ravel() - taus).max()
    work, ratio = f"{GRID_STEPS} x {GRID_STEPS} grid, {TARGETS} targets", theirs / ours
    show(
        work,
        f"{ours:.2f} s",
        f"loop over SciPy: {theirs:.2f} s",
        f"{ratio:.0f}x",
        "at least 30x",
        ratio >= 30,
    )
    show("  largest difference in tau", f"{gap:.0e}", "loop over SciPy", "", "below 1e-12", bool(gap < 1e-12))


@contextmanager
def released_code(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.zip")
        if subprocess.run(["git", "archive", "--output", archive, commit], cwd=REPOSITORY).returncode:
            sys.exit(f"These rows need commit {commit}, and so a clone with its history.")
        shutil.unpack_archive(archive, folder)
        yield next(Path(folder).rglob("rest_repro")).parent


def printed_by(timer: Timer, code: Path, program: str, *arguments: object) -> list[float]:
    # `python -c` imports from its working folder before any installed package.
    command = [sys.executable, "-c", program, timer.clock.__name__, *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, cwd=code).split()]


def beside_release(timer: Timer, released: Path, program: str, *arguments: object) -> list[list[float]]:
    """The means of what a program prints, with our code and then the released. Each turn is a process."""
    turns = [
        [printed_by(timer, code, program, *arguments) for code in (REPOSITORY, released)]
        for _ in range(min(timer.repeats, RELEASE_TURNS))
    ]
    return np.mean(turns, axis=0).tolist()


def show_speed_up(work: str, ours: float, theirs: float, goal: int, commit: str = RELEASE) -> None:
    baseline, ratio = f"commit {commit}: {theirs:.2f} s", theirs / ours
    show(work, f"{ours:.2f} s", baseline, f"{ratio:.1f}x", f"at least {goal}x", ratio >= goal)


def release(timer: Timer) -> None:
    """The iterative metrics beside the released code."""
    with released_code(RELEASE) as code:
        features, labels = decaying(RELEASE_ROWS)
        np.savez(problem := code / "problem.npz", features=features, labels=labels)
        for label, goal in (("NLEEP", 8), ("LEAD", 4), ("PACTran", 2)):
            ours, theirs = beside_release(timer, code, TIMED_SCORE, label.lower(), problem)
            show_speed_up(f"{label}, {RELEASE_ROWS:,} x {COLUMNS:,}", ours[0], theirs[0], goal)
            gap = abs(ours[1] / theirs[1] - 1)
            show("  relative difference in score", f"{gap:.0e}", "", "", "below 1e-6", gap < 1e-6)


def answer(timer: Timer) -> None:
    """All that a default `rank` does once it has the features: the scores, the estimate and the verdict."""
    rows = DEFAULT_LABELLED_SAMPLES
    with released_code(LAST_RELEASE) as code:
        for classes in (10, 1000):
            (ours, _), (theirs, _) = beside_release(timer, code, TIMED_ANSWER, rows, COLUMNS, classes)
            show_speed_up(f"Answer, {rows:,} rows, {classes:,} classes", ours, theirs, 1, LAST_RELEASE)
            large, peak = printed_by(timer, REPOSITORY, TIMED_ANSWER, 10 * rows, COLUMNS, classes)
            baseline, growth = f"{rows:,} rows: {ours:.2f} s", large / ours
            show(
                f"  {10 * rows:,} rows",
                f"{large:.2f} s",
                baseline,
                f"{growth:.1f}",
                "at most 12",
                growth <= 12,
            )
            show("  peak memory of the process", f"{peak:.2f} GB", "", "", "at most 2 GB", peak <= 2)


def peer(timer: Timer) -> None:
    package = importlib.util.find_spec("transformer_ranker")
    if package is None:
        print("transformer-ranker is not installed, so it was not timed.")
        return
    import torch

    features, labels = synthetic(ROWS)
    tensors = {"embeddings": torch.from_numpy(features), "labels": torch.from_numpy(labels)}
    # Registered without being run: the __init__ files import much that the estimators do not need.
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    estimators = importlib.util.find_spec("transformer_ranker.estimators")
    sys.modules[estimators.name] = importlib.util.module_from_spec(estimators)
    for name, metric, module, estimator, options in (
        ("LogME", metrics.logme, "logme", "LogME", {}),
        ("Shrinkage H-score", metrics.hscore_shrinkage, "hscore", "HScore", {}),
        ("k-NN", metrics.knn, "nearestneighbors", "NearestNeighbors", {"k": 1}),
    ):
        try:
            other = getattr(importlib.import_module(f"{estimators.name}.{module}"), estimator)(**options)
        except ImportError as error:
            print(f"transformer-ranker's {name} was not timed: {error}.")
            continue
        ours, theirs = timer.mean(partial(metric, features, labels), partial(other.fit, **tensors))
        baseline = f"transformer-ranker: {theirs:.2f} s"
        show(f"{name}, {ROWS:,} rows", f"{ours:.2f} s", baseline, f"{theirs / ours:.1f}x", "")


def main() -> None:
    parts = {part.__name__: part for part in (speed, scale, grid, release, answer, peer)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    parser.add_argument("--repeats", type=int, default=3, help="the runs in a mean; beside a release, 2")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    options = parser.parse_args()
    timer = Timer(max(options.repeats, 1), time.process_time if options.cpu_time else time.perf_counter)
    clock = "processor" if options.cpu_time else "wall-clock"
    print(f"{platform.machine()}, {os.cpu_count()} cores, NumPy {np.__version__}, {clock} time")
    print("A ratio ending in x is a speed-up; the others are ours over the baseline.\n")
    show("Work", "Ours", "Baseline", "Ratio", "Goal")
    for name in options.only:
        parts[name](timer)


if __name__ == "__main__":
    main()
