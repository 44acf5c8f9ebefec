import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import toys

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which the wheel is installed, and the files that it should hold."""
    project, site = (tmp_path_factory.mktemp(name) for name in ("project", "site"))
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
    return site, expected


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_replays_table1_outside_the_checkout(installed, tmp_path):
    site, expected = installed
    assert {path for path in expected if not (site / path).is_file()} == set()

    code = "from rest_repro._presets import CONF; print(CONF); from rest_repro.__main__ import main; main()"
    command = [sys.executable, "-c", code, "+experiment=table1", "download=false"]
    environment = os.environ | {"PYTHONPATH": str(site), "TORCH_HOME": str(tmp_path / "torch")}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.startswith(str(site))
    assert "0.9214" in output


@pytest.mark.slow
def test_the_wheels_two_commands_lead_from_a_folder_to_a_csv_of_predictions(installed, tmp_path):
    site, _ = installed
    toys.class_folders(tmp_path / "photos", each=12)
    toys.class_folders(tmp_path / "new", each=2, seed=1)
    model = toys.save_checkpoint("test_resnet", tmp_path / "toy.safetensors", size=32)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert run(sys.executable, "-c", "import rest_repro; print(rest_repro.__file__)").startswith(str(site))
    run(site / "bin" / "rest-rank", "photos", "--models", model, "--save-model", "model")
    assert run(site / "bin" / "rest-predict", "model", "new", "--out", "predictions.csv") == ""
    headings, *rows = csv.reader((tmp_path / "predictions.csv").read_text().splitlines())
    assert headings == ["path", "predicted", "confidence", "class0", "class1", "class2"]
    assert [row[:2] for row in rows] == [
        [f"class{c}/{n}.png", f"class{c}"] for c in range(3) for n in range(2)
    ]
