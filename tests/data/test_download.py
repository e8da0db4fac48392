"""Downloading, against a server that the test starts."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fairlib.data.sets.download import RemoteFile
from fairlib.errors import MissingDataError

CONTENT = b"a,b\n1,2\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("FAIRLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FAIRLIB_DATA", str(tmp_path))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.requests = CONTENT, 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def remote(server):
    return RemoteFile(f"http://127.0.0.1:{server.server_port}/table.csv", SHA256)


def test_downloads_once(server, remote, tmp_path):
    assert remote.find_local_copy() is None
    assert server.requests == 0
    assert remote.fetch_file() == remote.fetch_file() == tmp_path / "cache" / "data" / "table.csv"
    assert remote.find_local_copy().read_bytes() == CONTENT
    assert server.requests == 1


def test_data_directory_takes_precedence_over_cache(server, remote, tmp_path):
    remote.fetch_file()
    (tmp_path / "table.csv").write_bytes(CONTENT)
    assert remote.fetch_file() == tmp_path / "table.csv"
    assert server.requests == 1


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [(None, "HTTPError"), (CONTENT[:100], "failed"), (CONTENT[::-1], "expected SHA-256")],
    ids=["missing", "truncated", "wrong checksum"],
)
def test_failed_download_names_url_and_leaves_no_file(
    server, remote, tmp_path, body, expected_message
):
    server.body = body
    downloads = tmp_path / "cache" / "data"
    with pytest.raises(MissingDataError, match=expected_message) as error:
        remote.fetch_file()
    assert remote.url in str(error.value)
    assert str(downloads) in str(error.value)
    assert not list(downloads.iterdir())

    server.body = CONTENT
    assert remote.fetch_file().read_bytes() == CONTENT


def test_corrupt_download_is_replaced(remote):
    remote.fetch_file().write_bytes(b"damaged")
    assert remote.fetch_file().read_bytes() == CONTENT


def test_checksum_mismatch_in_data_directory_raises_and_keeps_file(server, remote, tmp_path):
    (tmp_path / "table.csv").write_bytes(b"other")
    with pytest.raises(MissingDataError, match="not the expected file"):
        remote.fetch_file()
    assert (tmp_path / "table.csv").read_bytes() == b"other"
    assert server.requests == 0
