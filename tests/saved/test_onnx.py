"""model.onnx, and the README's code for it in a process that cannot import torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from saved_models import NAMES, measured, readme_code, with_random_head
from toys import picture

from rest_repro import models
from rest_repro._errors import InputError
from rest_repro.saved import OnnxError, _onnx, open_model, require_onnx, write_model

USER = """
import json, sys
sys.modules.update(dict.fromkeys(["rest_repro", "torch", "timm", "onnx"]))
from saved_models import readme_code
code, image = readme_code(sys.argv[1], block=1), sys.argv[2]
probabilities = code["probabilities"](image) if "probabilities" in code else None
print(json.dumps([*code["predict"](image), probabilities]))
"""


def run_as_user(folder, image):
    command = [sys.executable, "-c", USER, folder, image]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("classification", ""),
        pytest.param("multilabel", ",classifier=layer2.0.conv1", marks=pytest.mark.slow),
        pytest.param("regression", ",mean=0.3,std=0.1", marks=pytest.mark.slow),
    ],
)
def test_onnxruntime_alone_gives_the_outputs_that_were_measured(task, options, tiny, tmp_path, capfd):
    trained, folder, image = tiny(task, options), tmp_path / "model", picture(0).resize((91, 60))
    image.save(path := tmp_path / "image.png")
    (sentence,) = write_model(trained, folder, [], onnx=True)
    assert capfd.readouterr() == ("", "")
    assert "ms in onnxruntime" in sentence

    scores, answer, probabilities = run_as_user(folder, path)
    np.testing.assert_allclose(scores, measured(trained, image), atol=1e-4)
    by_torch = readme_code(folder)
    if task == "regression":
        assert answer == scores[0]
    else:
        assert answer == by_torch["predict"](path)[1]
        assert probabilities == pytest.approx(by_torch["probabilities"](path), abs=1e-5)

    content = (folder / "model.onnx").read_bytes()
    assert not [place for place in (sys.prefix, tmp_path.parent) if f"{place}/".encode() in content]
    assert b'.py", line' not in content
    session = onnxruntime.InferenceSession(content)  # so it needs no other file
    assert len(session.run(None, {"pixels": np.zeros((5, 3, 32, 32), np.float32)})[0]) == 5
    metadata = session.get_modelmeta().custom_metadata_map
    stated = [json.loads(metadata[key]) for key in ("label_names", "resize", "crop")]
    assert (stated, metadata["task"]) == (
        [NAMES[task], trained.preprocessing.geometry.resize, [32, 32]],
        task,
    )

    write_model(trained, folder, [])
    assert not (folder / "model.onnx").exists()


@pytest.mark.parametrize("fault", ["an unknown operator", "differ from torch's"])
def test_a_failed_export_saves_the_rest_and_leaves_no_stale_file(fault, tiny, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "formats/model/v2/timm", tmp_path, dirs_exist_ok=True)
    stale = (tmp_path / "model.onnx").read_bytes()

    def export(*arguments, **options):
        raise RuntimeError("a page of advice") from ValueError(fault)

    if fault == "an unknown operator":
        monkeypatch.setattr(torch.onnx, "export", export)
    else:
        monkeypatch.setattr(_onnx, "_exported", lambda opened: stale)
    with pytest.raises(OnnxError, match=f"saved without model.onnx.*{fault}"):
        write_model(tiny("multilabel", ",mean=0.1"), tmp_path, [], onnx=True)
    assert open_model(tmp_path).task == "multilabel"
    assert not (tmp_path / "model.onnx").exists()
    assert "onnx" not in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_a_missing_package_is_named_with_its_remedy(monkeypatch):
    require_onnx()
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r"onnxscript.*pip install 'rest-repro\[onnx\]'"):
        require_onnx()


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["timm:efficientnet_b0.ra_in1k", "facebook/dinov2-small"])
def test_published_weights_export(entry, tmp_path):
    image = picture(0, size=300)
    image.save(tmp_path / "image.png")
    models.locate(*models.parse_models([entry]), download=True)
    write_model(trained := with_random_head(entry), tmp_path / "model", [], onnx=True)
    scores, *_ = run_as_user(tmp_path / "model", tmp_path / "image.png")
    np.testing.assert_allclose(scores, measured(trained, image), atol=1e-4)
