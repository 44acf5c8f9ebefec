"""A metric's version follows its own code and nothing else. The edits are made to a copy of the sources."""

import ast
import shutil
from pathlib import Path

import pytest

from rest_repro.metrics import METRICS, _version, code_version


def forget_sources():
    _version._definition.cache_clear()
    _version._statements.cache_clear()


def versions():
    forget_sources()
    return {name: code_version(metric) for name, metric in METRICS.items()}


@pytest.fixture
def sources(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(_version.__file__).parent, tmp_path / "metrics")
    monkeypatch.setattr(_version, "__file__", str(copy / "_version.py"))
    yield copy
    forget_sources()


def changed_since(before):
    return {name for name, version in versions().items() if version != before[name]}


def test_every_metric_has_a_version_of_its_own():
    assert len(set(versions().values())) == len(METRICS)


def test_comments_docstrings_and_formatting_change_nothing(sources):
    before = versions()
    for path in sources.glob("*.py"):
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body[: bool(ast.get_docstring(node))] = ast.parse("'Other words.'").body
        path.write_text(f"# A remark.\n{ast.unparse(tree)}", encoding="utf-8")
    assert changed_since(before) == set()


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("_logme.py", "ROUNDS = 11", "ROUNDS = 12", {"logme"}),
        ("_hscore.py", "cutoff=1e-10", "cutoff=1e-9", {"hscore"}),
        ("_leep.py", "logarithm: bool = True", "logarithm: bool = False", {"leep"}),
        ("_leep.py", "mass > 0", "mass > 1", {"leep", "nleep"}),
        ("_etran.py", "KEPT_ENERGY = 200", "KEPT_ENERGY = 100", {"etran", "etran_energy"}),
        ("_svm.py", "step *= 0.7", "step *= 0.5", {"lead"}),  # imported inside a function
        ("_rest.py", "+ 1e-8", "+ 1e-9", {"rest"}),
        ("_blas.py", "dgemm(1.0", "dgemm(2.0", {"sfda", "sfda_com", "ncti"}),
        ("_checks.py", "matrix.ndim != 2", "matrix.ndim != 3", set(METRICS)),
        ("_plugin.py", "must return one number", "must give one number", set()),
        ("_linalg.py", "def row_slices", "def unused(): ...\ndef row_slices", set()),
    ],
)
def test_an_edit_changes_the_metrics_that_use_the_code(sources, file, old, new, changed):
    before, text = versions(), (sources / file).read_text(encoding="utf-8")
    assert old in text
    (sources / file).write_text(text.replace(old, new), encoding="utf-8")
    assert changed_since(before) == changed


def test_a_new_scikit_learn_changes_the_metrics_that_use_it(sources, monkeypatch):
    before = versions()
    monkeypatch.setattr(_version, "version", lambda package: "0.1")
    assert changed_since(before) == {"nleep", "lead", "closed_triangles"}
