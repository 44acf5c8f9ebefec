"""A server on loopback for plain files, and for Hugging Face's models and data sets."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

COMMIT = "c0" * 20


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files` by path. A repository's files are `NAME/FILE`, and its one branch is `tested`."""

    def do_HEAD(self):
        path = unquote(urlsplit(self.path).path).lstrip("/")
        self.server.asked.append(path)
        body = self._content(path)
        if body is None:
            return self._answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"', "Accept-Ranges": "bytes"}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            first, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
            return self._answer(206, body[first : last + 1], headers)
        return self._answer(200, body, headers)

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def _content(self, path):
        revision = f"(?:tested|{COMMIT})"
        listing = re.fullmatch(rf"api/(?:models/)?(.+)/(revision|tree)/{revision}", path)
        if not listing:
            return self.server.files.get(re.sub(f"/resolve/{revision}/", "/", path))
        files = []
        for name, content in self.server.files.items():
            if name.startswith(f"{listing[1]}/"):
                name, digest = name.removeprefix(f"{listing[1]}/"), hashlib.sha256(content).hexdigest()
                lfs = {"sha256": digest, "oid": digest, "size": len(content), "pointerSize": 130}
                facts = {"type": "file", "oid": digest[:40], "size": len(content), "lfs": lfs}
                files.append({"rfilename": name, "path": name, **facts})
        info = {"id": listing[1].removeprefix("datasets/"), "sha": COMMIT, "siblings": files}
        return json.dumps(files if listing[2] == "tree" else info).encode()

    def _answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "X-Repo-Commit": COMMIT, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass
