"""Imports run one way, and Hydra stays at the edge."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "rest_repro"
LEVELS = {
    **dict.fromkeys(["metrics", "agreement", "results"], 0.5),
    **dict.fromkeys(["published", "models", "inputs"], 1),
    "analysis": 1.5,
    **dict.fromkeys(["features", "report"], 2),
    **dict.fromkeys(["ranking", "train"], 3),
    "runner": 4,
    **dict.fromkeys(["cli", "__main__", "__init__"], 5),
}
# A weight's stable rank is taken where the layer is found.
SIDEWAYS = {("models", "metrics")}
CONFINED = {
    "hydra": {"__main__"},
    "omegaconf": {"__main__"},
    "argparse": {"cli", "models"},  # checkpoints hold argparse.Namespace objects
    "torch": {"models", "inputs", "features", "train"},
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted(path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or path.name in LEVELS)
)
def test_a_module_imports_only_from_lower_levels(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")]:
        for top, *rest in imported_by(path):
            assert part in CONFINED.get(top, {part}), f"{path.name} imports {top}"
            if top == "rest_repro" and rest and rest[0] != part and (part, rest[0]) not in SIDEWAYS:
                assert LEVELS.get(rest[0], -1) < LEVELS.get(part, 0), f"{path.name} imports {rest[0]}"
