import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_replays_table1_outside_the_checkout(tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    for folder in ("rest_repro", "conf"):
        shutil.copytree(
            ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    expected = {path.relative_to(project) for path in (project / "rest_repro").rglob("*") if path.is_file()}
    expected |= {"rest_repro" / path.relative_to(project) for path in (project / "conf").rglob("*.yaml")}
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, project],
        check=True,
    )
    assert {path for path in expected if not (site / path).is_file()} == set()

    code = "from rest_repro._presets import CONF; print(CONF); from rest_repro.__main__ import main; main()"
    command = [sys.executable, "-c", code, "+experiment=table1", "download=false"]
    environment = os.environ | {"PYTHONPATH": str(site), "TORCH_HOME": str(tmp_path / "torch")}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.startswith(str(site))
    assert "0.9214" in output
