import sys
from types import SimpleNamespace

import pytest
from toys import ARCHITECTURES, class_folders, flat_folder, save_checkpoint


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return [save_checkpoint(name, folder / f"{name}.safetensors") for name in ARCHITECTURES]


@pytest.fixture
def labelled(tmp_path):
    return class_folders(tmp_path / "shapes")


@pytest.fixture
def flat(tmp_path):
    return flat_folder(tmp_path / "pile")


@pytest.fixture
def forwarded(monkeypatch):
    """The size of every batch that reaches a network."""
    from rest_repro.features._engine import Engine

    sizes, forward = [], Engine._forward

    def counting(self, module, pixels):
        sizes.append(len(pixels))
        return forward(self, module, pixels)

    monkeypatch.setattr(Engine, "_forward", counting)
    return sizes


@pytest.fixture
def toy_hub(checkpoints):
    """Hydra overrides that put the toy checkpoints in place of any hub."""
    return ["hub=small", "hub.models=[" + ",".join(f"'{name}'" for name in checkpoints) + "]"]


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
def plan_of(hydra_main, monkeypatch):
    """The plan of a command, which stops there."""
    from rest_repro.grid import _jobs

    class Planned(BaseException):
        pass

    def plan(*arguments, **options):
        def stop(study, **_):
            disk = disk_use(study, **options)
            raise Planned(disk, " ".join(_jobs.describe_plan(study, disk, **options).split()))

        disk_use = _jobs.disk_use
        with monkeypatch.context() as patch:
            patch.setattr(_jobs, "disk_use", stop)
            with pytest.raises(Planned) as stopped:
                hydra_main(*arguments)
        disk, words = stopped.value.args
        return SimpleNamespace(words=words, peak_bytes=disk.peak_bytes, download_bytes=disk.download_bytes)

    return plan
