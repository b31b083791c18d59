"""A model hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from whoknows.adapting.encoders import fetch_encoder
from whoknows.routing import download


class Hub(BaseHTTPRequestHandler):
    """Serves the cached model, and the folders in `models`, as the hub does once the test lets it answer."""

    def do_HEAD(self):
        self.server.asked += 1
        self.server.answers.wait()
        revision, body = self.find(self.path.partition("?")[0].strip("/"))
        self.send_response(self.server.status if body else 404)
        self.send_header("X-Repo-Commit", revision)
        self.send_header("ETag", f'"{len(body):040}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def find(self, path):
        """The revision and the content."""
        if folder := self.server.models.get(name := path.removeprefix("api/models/")):
            files = [{"rfilename": each.relative_to(folder).as_posix()} for each in folder.rglob("*.*")]
            revision = hashlib.sha1(name.encode()).hexdigest()
            return revision, json.dumps({"id": name, "sha": revision, "siblings": files}).encode()
        name, _, rest = path.partition("/resolve/")
        revision, _, wanted = rest.partition("/")
        file = self.server.models.get(name, self.server.folder) / wanted
        return revision, file.read_bytes() if file.is_file() else b""

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub on loopback, and an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.models = fetch_encoder(), {}
        server.answers, server.status, server.asked = threading.Event(), 200, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "100")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(download, "PATIENCE", 0.1)
        monkeypatch.setattr(download, "FIRST_PAUSE", 0.1)
        yield server
        server.answers.set()
        server.shutdown()
