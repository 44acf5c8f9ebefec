"""These raise the events that Python's sockets raise, so no socket is opened and no name looked up."""

import os
import sys

import no_network
import pytest


@pytest.mark.parametrize(
    "event",
    [
        ("socket.getaddrinfo", "host.invalid", 443, 0, 0, 0),
        ("socket.gethostbyname", "host.invalid"),
        ("socket.connect", None, ("192.0.2.1", 443)),
        ("socket.sendto", None, ("2001:db8::1", 53, 0, 0)),
    ],
)
def test_another_host_is_refused_and_remembered(event):
    with pytest.raises(pytest.fail.Exception, match="reached for"):
        sys.audit(*event)
    assert len(no_network.refused) == 1
    no_network.refused.clear()


@pytest.mark.parametrize("address", [("127.0.0.1", 80), ("::1", 80, 0, 0), ("localhost", 80), "a/socket"])
def test_this_machine_is_allowed(address):
    sys.audit("socket.connect", None, address)
    assert not no_network.refused


def test_no_proxy_is_set():
    assert [name for name in os.environ if name.lower().endswith("_proxy")] == []
