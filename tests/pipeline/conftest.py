import logging
import shutil
import sys

import pytest
from toys import ARCHITECTURES, class_folders, flat_folder, save_checkpoint

from rest_repro.models import parse_models


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return [save_checkpoint(name, folder / f"{name}.safetensors") for name in ARCHITECTURES]


@pytest.fixture(scope="session")
def toy_models(tmp_path_factory):
    """Like `checkpoints`, for images so small that they cost next to nothing."""
    folder = tmp_path_factory.mktemp("toy_models")
    return [save_checkpoint(name, folder / f"{name}.safetensors", size=32) for name in ARCHITECTURES]


@pytest.fixture(scope="session")
def timm_names(tmp_path_factory):
    """A cache that holds only timm's list of names, which takes longer to make than a toy ranking."""
    cache = tmp_path_factory.mktemp("timm_names")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(cache))
        parse_models(["timm:test_resnet"])
    return cache


@pytest.fixture(autouse=True)
def known_names(request, private_cache):
    if {"checkpoints", "toy_models"} & set(request.fixturenames):
        shutil.copytree(request.getfixturevalue("timm_names"), private_cache, dirs_exist_ok=True)


@pytest.fixture
def cold_cache(private_cache):
    """The test's own cache, even where its module asks for `shared_cache`."""
    return private_cache


@pytest.fixture
def shared_cache(request, private_cache, tmp_path_factory, monkeypatch):
    """One cache for all tests whose outcome does not depend on what it holds."""
    if "cold_cache" not in request.fixturenames:
        monkeypatch.setenv("REST_REPRO_CACHE", str(tmp_path_factory.getbasetemp() / "shared_cache"))


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """Source images that are much quicker to decode than the built-in photographs."""
    return flat_folder(tmp_path_factory.mktemp("source") / "reference", 24, seed=7)


@pytest.fixture
def labelled(tmp_path):
    return class_folders(tmp_path / "shapes")


@pytest.fixture
def flat(tmp_path):
    return flat_folder(tmp_path / "pile")


@pytest.fixture
def on_input(request, cold_cache):
    """Have a function called with whatever enters the first convolution of any network."""
    import torch

    from rest_repro.features._kernels import Prepacked

    def register(function):
        def hook(layer, inputs):
            if isinstance(layer, torch.nn.Conv2d | Prepacked) and inputs[0].shape[1] == 3:
                function(inputs[0])

        request.addfinalizer(torch.nn.modules.module.register_module_forward_pre_hook(hook).remove)

    return register


@pytest.fixture
def on_batch(on_input):
    """Likewise, for images alone. Networks are also probed with zeros, and with noise of over 256 levels."""

    def are_images(batch):
        values = batch[0, 0].flatten()[:512]
        return values.any() and len(values.unique()) <= 256

    return lambda function: on_input(lambda batch: are_images(batch) and function(batch))


@pytest.fixture
def forwarded(on_batch):
    """The size of every batch of images that reaches a network."""
    sizes = []
    on_batch(lambda batch: sizes.append(len(batch)))
    return sizes


@pytest.fixture
def on_log(request):
    """Have a function called with each record that the package logs."""
    logger = logging.getLogger("rest_repro")

    def register(function):
        def passing(record):
            function(record)
            return True

        logger.addFilter(passing)
        request.addfinalizer(lambda: logger.removeFilter(passing))

    return register


@pytest.fixture
def warned(on_log, forwarded):
    """Each logged warning, with the number of images that had reached a network by then."""
    found = []
    on_log(lambda one: one.levelno == logging.WARNING and found.append((one.getMessage(), sum(forwarded))))
    return found


@pytest.fixture
def toy_hub(toy_models):
    """Hydra overrides that put the toy checkpoints in place of any hub."""
    return ["hub=small", "hub.models=[" + ",".join(f"'{name}'" for name in toy_models) + "]"]


@pytest.fixture
def hydra_main(monkeypatch, capsys):
    """Run `python -m rest_repro` in this process, and return what it printed."""
    from rest_repro.__main__ import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rest_repro", *map(str, arguments)])
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def plan_of(hydra_main):
    """The plan that a command prints, on one line. The command stops there."""

    class Planned(BaseException):
        pass

    def stop_at_plan(record):
        if record.getMessage().startswith("Plan"):
            raise Planned(record.getMessage())
        return True

    def plan(*arguments):
        logger = logging.getLogger("rest_repro")
        logger.addFilter(stop_at_plan)
        try:
            with pytest.raises(Planned) as stopped:
                hydra_main(*arguments)
        finally:
            logger.removeFilter(stop_at_plan)
        return " ".join(str(stopped.value).split())

    return plan
