"""A built-in metric's version follows every file that it can import. The edits are made to a copy."""

import inspect
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rest_repro
from rest_repro.metrics import METRICS, code_version

VERSIONS = {name: code_version(metric) for name, metric in METRICS.items()}
# Imports the version's module again after each edit, which is much quicker than a new process.
AFTER_EACH_EDIT = """
import importlib, json, pathlib, sys
from rest_repro.metrics import METRICS, _version

found = {}
for file in map(pathlib.Path, sys.argv[1:]):
    before = file.read_bytes()
    file.write_bytes(before + b"EDITED = 1\\n")
    code_version = importlib.reload(_version).code_version
    found[file.as_posix()] = {name: code_version(metric) for name, metric in METRICS.items()}
    file.write_bytes(before)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    root = tmp_path_factory.mktemp("copy")
    ignored = shutil.ignore_patterns("__pycache__", "*.csv")
    shutil.copytree(Path(rest_repro.__file__).parent, root / "rest_repro", ignore=ignored)
    return root


def versions_after_editing(root, files):
    command = [sys.executable, "-c", AFTER_EACH_EDIT, *files]
    return json.loads(subprocess.check_output(command, cwd=root))


def test_every_metric_has_a_version_of_its_own():
    assert len(set(VERSIONS.values())) == len(METRICS)


def test_an_edit_changes_the_versions_only_if_a_metric_can_import_the_file(copy):
    importable = [path.relative_to(copy).as_posix() for path in copy.glob("rest_repro/metrics/*.py")]
    importable += [f"rest_repro/{name}.py" for name in ("_records", "_errors", "_files", "agreement")]
    others = ["rest_repro/cli.py", "rest_repro/inputs/__init__.py"]
    found = versions_after_editing(copy, [*importable, *others])
    assert [file for file in importable if found[file].items() & VERSIONS.items()] == []
    assert [found[file] for file in others] == [VERSIONS, VERSIONS]


def test_a_new_scikit_learn_changes_the_versions(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "0.1")
    upgraded = runpy.run_path(inspect.getfile(code_version))["code_version"]
    assert not {upgraded(metric) for metric in METRICS.values()} & set(VERSIONS.values())
