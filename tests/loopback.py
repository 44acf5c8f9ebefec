"""A file server on loopback that can misbehave as real hosts do.

with Loopback() as server:
    url = server.add("weights.pth", b"...", cuts=[100])   # the first answer stops after 100 bytes
"""

import hashlib
import re
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Served:
    content: bytes
    content_type: str = "application/octet-stream"
    ranges: bool = True
    cuts: list[int] = field(default_factory=list)  # bytes sent before each of the next answers is cut
    statuses: list[int] = field(default_factory=list)  # errors given to the next requests
    delays: list[float] = field(default_factory=list)  # seconds before each of the next answers
    error_headers: dict[str, str] = field(default_factory=dict)  # sent with those errors
    redirect: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


class Loopback:
    """Serves what `add` was given, and 404 for all else. It counts requests and bytes sent."""

    def __init__(self, socks=False, certificate=None):
        self.files = {}
        self.requests = []  # (path, Range header)
        self.tokens = []  # each request's Authorization header
        self.bytes_sent = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _SocksHandler if socks else _Handler)
        self._server.loopback = self
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}"
        if certificate:  # a PEM file that holds its key too
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def add(self, path, content=b"", **behaviour):
        self.files[path] = Served(content, **behaviour)
        return f"{self.url}/{path}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def unreachable_url():
    """The address of a port that we hold but do not listen on, which acts like having no network."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        loopback = self.server.loopback
        path = unquote(urlsplit(self.path).path).lstrip("/")
        loopback.requests.append((path, self.headers["Range"]))
        served = loopback.files.get(path)
        loopback.tokens.append(self.headers["Authorization"])
        if served is None:
            return self.send_error(404)
        if served.delays:
            threading.Event().wait(served.delays.pop(0))  # tests replace time.sleep
        if served.statuses:
            return self._answer(served.statuses.pop(0), served.error_headers)
        if served.redirect:
            return self._answer(302, {"Location": served.redirect})

        status, body, size = 200, served.content, len(served.content)
        headers = {"Content-Type": served.content_type, "ETag": f'"{hashlib.sha256(body).hexdigest()[:16]}"'}
        headers |= served.headers
        if served.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            first, last = int(wanted[1]), min(int(wanted[2] or size), size - 1)
            if first >= size:
                return self._answer(416, {"Content-Range": f"bytes */{size}"})
            status, body = 206, body[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        if self.command == "HEAD":
            return self._answer(status, headers, body, cut=0)
        return self._answer(status, headers, body, served.cuts.pop(0) if served.cuts else None)

    do_HEAD = do_GET

    def _answer(self, status, headers, body=b"", cut=None):
        self.server.loopback.bytes_sent += len(body[:cut])
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body[:cut])

    def log_message(self, *arguments):
        pass


class _SocksHandler(_Handler):
    """Greets as a SOCKS5 proxy, then answers by itself in place of the IPv4 address asked for."""

    def handle(self):
        _, methods = self.rfile.read(2)
        self.rfile.read(methods)
        self.wfile.write(b"\x05\x00")
        self.wfile.write(b"\x05\x00" + self.rfile.read(10)[2:])
        super().handle()
