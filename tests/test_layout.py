"""Imports run one way, and Hydra stays at the edge."""

import ast
import graphlib
from functools import cache
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "rest_repro"
# A part imports only from those before it.
ORDER = (
    *("agreement", "metrics", "inputs", "results", "published", "models", "features", "catalogue", "scoring"),
    *("analysis", "report", "saved", "predict", "train", "search", "recording", "api", "cli", "grid"),
    *("__main__", "__init__"),
)
CONFINED = {
    "hydra": {"__main__"},
    "omegaconf": {"__main__"},
    "argparse": {"cli", "predict", "models"},  # checkpoints hold argparse.Namespace objects
    "torch": {"models", "inputs", "features", "saved", "predict", "train"},
}


@cache
def imported_by(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}".split(".") for alias in node.names]
    return names


PARTS = sorted(
    path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()
)


def level(part):
    """The underscored helpers at the top of the package come before every part."""
    return -1 if part.startswith("_") and part not in ORDER else ORDER.index(part)


def files_of(part):
    return [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")]


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_what_earlier_parts_export(part):
    for path in files_of(part):
        for top, *rest in imported_by(path):
            assert part in CONFINED.get(top, {part}), f"{path.name} imports {top}"
            if top == "rest_repro" and rest and rest[0] != part and level(rest[0]) >= 0:
                assert level(rest[0]) < level(part), f"{path.name} imports {rest[0]}"
                assert not any(name.startswith("_") for name in rest), f"{path.name} imports {'.'.join(rest)}"


def test_only_hydra_imports_the_grid():
    importers = {
        part
        for part in PARTS
        for path in files_of(part)
        for name in imported_by(path)
        if name[:2] == ["rest_repro", "grid"]
    }
    assert importers == {"grid", "__main__"}


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for parts in imported_by(path):
            if parts[0] == PACKAGE.name:
                name = ".".join(parts)
                graph[module].add(name if name in paths else name.rpartition(".")[0])
    assert graph["rest_repro.__main__"]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
