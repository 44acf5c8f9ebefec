"""Refuse every connection and look-up but loopback's, and remember what was refused."""

import ipaddress
import os
import sys
from contextlib import contextmanager

import pytest

refused = []
_watching = False


@contextmanager
def loopback_only():
    global _watching
    with pytest.MonkeyPatch.context() as patch:
        # A proxy on loopback would carry a request past the check.
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        _watching = True
        try:
            yield
        finally:
            _watching = False


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost")


def _check(event, arguments):
    if not _watching:
        return
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not _is_loopback(host):
        refused.append(host)
        pytest.fail(f"A quick test reached for {host}. Serve it on loopback, or mark the test slow.")


sys.addaudithook(_check)
