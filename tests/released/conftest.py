"""These tests describe the release, so they use only public names, and pass on the release's own code."""

import sys
import threading
from http.server import ThreadingHTTPServer

import pytest
from huggingface_hub import constants

pytest.register_assert_rewrite("released.common")

from released.common import write_colours, write_workspace  # noqa: E402
from released.server import Handler  # noqa: E402


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    write_workspace(root)
    write_colours(root)
    return root


@pytest.fixture(autouse=True)
def private_cache(workspace, tmp_path, monkeypatch):
    """Work in the workspace, on one cache for speed, and without the weights that this machine may have."""
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("REST_REPRO_CACHE", str(workspace / "cache"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "huggingface"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REST_REPRO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("SERVER", server.url)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        # huggingface_hub read the environment when it was imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def rest_rank(capsys):
    """`rest-rank`, in this process. Returns its standard output."""
    from rest_repro.cli import main

    def run(command, *paths):
        capsys.readouterr()
        main([*command.split(), *map(str, paths)])
        return capsys.readouterr().out

    return run


@pytest.fixture
def hydra_main(monkeypatch):
    """`python -m rest_repro`, in this process."""
    from rest_repro.__main__ import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rest_repro", *arguments])
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        main()

    return run
