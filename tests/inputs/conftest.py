from dataclasses import replace

import pytest
from loopback import Loopback
from tiny_sets import use_endpoint

from rest_repro._presets import preset_names, read_preset
from rest_repro.inputs import DataSpec


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each pause, none of which is taken."""
    asked = []
    monkeypatch.setattr("time.sleep", asked.append)
    return asked


@pytest.fixture
def server(monkeypatch, pauses, tmp_path_factory):
    """A loopback server that also stands in for Hugging Face."""
    # Each client would read the machine's certificates, which takes far longer than its request.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("no_certificates")))
    with Loopback() as loopback:
        use_endpoint(monkeypatch, loopback.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield loopback


@pytest.fixture
def preset(server):
    """A shipped spec with every URL moved to the loopback server."""

    def load(name, **changes):
        spec = DataSpec(**read_preset("target" if name in preset_names("target") else "source", name))
        archives = [
            {key: value for key, value in entry.items() if key != "md5"}
            | {"url": f"{server.url}/{entry['url'].rpartition('/')[2]}"}
            for entry in spec.archives
        ]
        return replace(spec, archives=archives, **changes)

    return load
