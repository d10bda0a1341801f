"""Connections that do nothing keep nobody out of a real server for long."""

import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx
import pytest

from tests.installation import Installation

CROWD = 600  # More than a process holds, and fewer than the files that a test may open.


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("crowded"), TESSERA_IDLE_SECONDS="1")
    with installation.api() as (_, api):
        yield api


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /livez HTTP/1.1\r\nHos",
        b"PUT /v1/x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\na",
    ],
    ids=["silent", "kept alive", "half a header", "half a body"],
)
def test_the_probe_is_answered(api, sent):
    url = api.http.base_url
    with ExitStack() as crowd:
        for _ in range(CROWD):
            crowd.enter_context(socket.create_connection((url.host, url.port))).sendall(sent)
        assert httpx.get(url.join("/livez"), timeout=30, trust_env=False).status_code == 200


def test_an_upload_under_way_is_not_closed_with_the_idle(api):
    url = httpx.URL(api.create("uploads", {"file_name": "a", "format": "csv"})["upload_url"])
    left = 2 * CROWD
    with closing(HTTPConnection(url.host, url.port, timeout=30)) as upload, ExitStack() as crowd:
        upload.request("PUT", url.raw_path.decode(), b"", {"Content-Length": str(left)})
        for _ in range(CROWD):
            crowd.enter_context(socket.create_connection((url.host, url.port)))
            left -= upload.sock.send(b"a")
        with ThreadPoolExecutor() as pool:
            probe = pool.submit(httpx.get, url.join("/livez"), timeout=30, trust_env=False)
            while not wait([probe], timeout=0.1).done:
                left -= upload.sock.send(b"a")
        assert probe.result().status_code == 200
        upload.send(b"\n" * left)
        assert upload.getresponse().status == 200
