"""Opening the folders of every version, and refusing what is no such folder."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file, save_model
from saved_models import batch_of, predictor, readme_code
from toys import picture

from rest_repro._errors import InputError
from rest_repro.saved import open_model

FORMATS = Path(__file__).parents[1] / "formats" / "model"
VERSION_1 = ["v1/timm", "v1/torchvision", "v1/transformers", "v1/transformers_head"]
VERSION_2 = ["v2/timm", "v2/timm_head", "v2/transformers_head"]


def copy_of(name, tmp_path):
    return shutil.copytree(FORMATS / name, tmp_path / "model")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", VERSION_1 + VERSION_2)
def test_a_released_folder_gives_what_its_readme_gives(name, tmp_path):
    image, opened = picture(0).resize((90, 60)), open_model(FORMATS / name)
    image.save(tmp_path / "image.png")
    scores, _ = predictor(FORMATS / name)(tmp_path / "image.png")
    # Version 1 used the processors of transformers, which resize by code of their own.
    tolerance = 0.02 if name.startswith("v1/transformers") else 1e-4
    np.testing.assert_allclose(
        opened.module(batch_of(image, opened.preprocessing))[0], scores, atol=tolerance
    )
    assert opened.output_names == ("blue", "green", "red")
    assert (opened.calibrated, opened.licence) == ((False, None) if name in VERSION_1 else (True, "mit"))
    assert not any(module.training for module in opened.module.modules())


def test_the_onnx_file_of_version_2_gives_the_same(tmp_path):
    picture(0).save(path := tmp_path / "image.png")
    by_torch, by_onnx = (readme_code(FORMATS / "v2/timm", block)["probabilities"](path) for block in (0, 1))
    assert by_onnx == pytest.approx(by_torch, abs=1e-5)


def test_version_1_stored_a_shared_tensor_once(tmp_path):
    import timm

    folder, model = copy_of("v1/timm", tmp_path), timm.create_model("coat_lite_tiny", num_classes=3).eval()
    save_model(model, folder / "model.safetensors")
    edit(folder / "config.json", architecture="coat_lite_tiny", model_args={"num_classes": 3, "img_size": 32})
    smaller = timm.create_model("coat_lite_tiny", num_classes=3, img_size=32).eval()
    smaller.load_state_dict(model.state_dict())
    batch = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(open_model(folder).module(batch), smaller(batch))


def test_threads_may_share_a_model_with_a_separate_head():
    module, batches = open_model(FORMATS / "v2/timm_head").module, list(torch.rand(40, 1, 3, 32, 32))
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(module, batches)), list(map(module, batches)))


def without_a_tensor(folder):
    state = {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}
    del state[max(key for key in state if key.endswith("weight"))]
    save_file(state, folder / "model.safetensors")


def as_pickle(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize("name", VERSION_1 + VERSION_2)
@pytest.mark.parametrize(
    "damage",
    [
        without_a_tensor,
        as_pickle,
        lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"),
        lambda folder: (folder / "config.json").write_text("{}"),
        lambda folder: (folder / "config.json").write_text("{"),
    ],
)
def test_a_damaged_folder_is_refused(name, damage, tmp_path):
    damage(folder := copy_of(name, tmp_path))
    with pytest.raises(InputError, match="cannot be opened"):
        open_model(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3}, "Upgrade rest_repro"),
        ({"task": "detection"}, "damaged"),
        ({"output_names": ["one"]}, "3 outputs and 1 names"),
        ({"preprocessing": None}, "damaged"),
    ],
)
def test_a_manifest_that_is_newer_or_wrong_is_refused(changes, cause, tmp_path):
    edit((folder := copy_of("v2/timm", tmp_path)) / "manifest.json", **changes)
    with pytest.raises(InputError, match=cause):
        open_model(folder)


def test_what_is_no_model_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path / "absent", tmp_path / "file", tmp_path, FORMATS.parent / "v1/ranking"):
        with pytest.raises(InputError, match=r"is not a (model )?folder"):
            open_model(place)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("v1/timm", {"model_args": {"checkpoint_path": "other.pth"}}),
        ("v1/torchvision", {"arguments": {"weights": "DEFAULT"}}),
        ("v1/torchvision", {"torchvision_model": "fcn_resnet50"}),
        ("v1/transformers", {"architectures": ["pipeline"]}),
    ],
)
def test_a_config_cannot_load_anything_else(name, changes, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "torchvision.models._api.load_state_dict_from_url", lambda *_, **__: pytest.fail("it would download")
    )
    edit((folder := copy_of(name, tmp_path)) / "config.json", **changes)
    with pytest.raises(InputError, match=r"outside the folder|has no"):
        open_model(folder)


def test_no_code_of_the_folder_runs(tmp_path):
    folder, code = copy_of("v1/transformers_head", tmp_path), f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    (folder / "own.py").write_text(code)
    edit(folder / "config.json", auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    readme = folder / "README.md"
    readme.write_text(readme.read_text().replace("import torch", code))
    open_model(folder)
    assert not (tmp_path / "ran").exists()


def test_importing_and_asking_for_onnx_imports_nothing_heavy():
    code = "import sys, rest_repro.saved as saved; saved.require_onnx(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnx", "onnxruntime"} & set(imported)
