"""`tessera serve` in embedded mode."""

import os
import signal
import socket
import sqlite3
import stat
from contextlib import closing, suppress
from http.client import HTTPConnection

import httpx
import psutil
import pytest

from tests.installation import eventually


def worker_of(server):
    return eventually(psutil.Process(server.pid).children)[0]


def job_of(installation, report_id):
    with closing(sqlite3.connect(installation.folder / "tessera.sqlite3")) as database:
        query = "select state, attempts from jobs_job where subject_id = ?"
        return database.execute(query, [report_id]).fetchone()


@pytest.mark.slow
def test_a_job_outlives_its_worker_and_its_server(installation, shop):
    with installation.api() as (server, api):
        body = shop.prepare(api, shop.scores(1), model=shop.scores(3))
        # A pipe that nobody writes to, in place of the targets, holds each attempt mid-run.
        [targets] = installation.folder.glob("files/*/dataset/*/*")
        original = targets.rename(installation.folder / "original")
        os.mkfifo(targets)
        report_id = api.create("evaluations", body)["report_id"]
        eventually(lambda: job_of(installation, report_id) == ("running", 1))
        worker_of(server).kill()
        eventually(lambda: api.http.get("/healthz").status_code == 503)
        assert api.get(f"evaluations/{report_id}")["status"] == "running"

        eventually(lambda: job_of(installation, report_id) == ("running", 2))
        worker = worker_of(server)
        server.kill()
        eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

    original.replace(targets)
    with installation.api() as (_, api):
        assert api.wait(f"evaluations/{report_id}")["overall"] == "pass"
    assert job_of(installation, report_id) == ("succeeded", 3)


def test_one_server_holds_a_private_folder_and_stops_cleanly(installation):
    with installation.api() as (server, api):
        assert api.http.base_url.host == "127.0.0.1"
        second = installation.run("serve", "--port", "0")
        assert second.returncode == 2
        assert "Another server" in second.stderr
        worker = worker_of(server)
        os.kill(server.pid, signal.SIGTERM)
        assert server.wait(timeout=30) == 0
        assert server.stderr.read() == ""
        assert not worker.is_running()

    modes = {
        name: stat.S_IMODE((installation.folder / name).stat().st_mode)
        for name in (".", "secret.key", "pseudonym.key")
    }
    assert modes == {".": 0o700, "secret.key": 0o600, "pseudonym.key": 0o600}
    assert (installation.folder / ".gitignore").read_text() == "*\n"


def test_a_taken_port_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = installation.run("serve", "--port", str(taken.getsockname()[1]))
    assert result.returncode == 2
    assert "--port" in result.stderr


def test_a_body_past_every_limit_is_refused_before_it_is_sent(served):
    url = served.http.base_url
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(
            b"PUT /v1/x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n"
        )
        answer = connection.makefile("rb").read().decode()
    assert answer.startswith("HTTP/1.1 413")
    assert '"reason": "file_too_large"' in answer


def test_a_form_may_bring_several_of_the_largest_files(served):
    def answer(gib, seconds):
        url = served.http.base_url
        with socket.create_connection((url.host, url.port), timeout=seconds) as connection:
            connection.sendall(
                b"POST /x HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n" % (gib << 30)
                + b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
            )
            return connection.makefile("rb").read()

    assert b"A form's files may have 8,589,934,592 bytes" in answer(9, 30)
    with pytest.raises(TimeoutError):  # It waits for the body.
        answer(7, 0.2)


def test_swagger_ui_and_its_assets_are_served_locally(served):
    page = served.http.get("/docs")
    assert page.status_code == 200
    assert "https://" not in page.text
    script = "/static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js"
    assert script in page.text
    assert served.http.get(script).status_code == 200


def test_sigterm_lets_a_request_finish_and_takes_no_more(installation):
    with installation.api() as (server, api):
        url = httpx.URL(api.create("uploads", {"file_name": "a", "format": "csv"})["upload_url"])
        address = url.host, url.port
        with closing(HTTPConnection(*address, timeout=30)) as upload:
            upload.request("GET", "/livez")
            upload.getresponse().read()
            upload.request("PUT", url.raw_path.decode(), b"a,", {"Content-Length": "4"})
            server.terminate()
            eventually(lambda: not is_listening(address))
            upload.send(b"b\n")
            answer = upload.getresponse()
            assert (answer.status, answer.headers["Connection"]) == (200, "close")
        assert server.wait(timeout=30) == 0


def test_a_client_that_keeps_asking_does_not_hold_up_a_stop(installation):
    with installation.api(TESSERA_SHUTDOWN_SECONDS="600") as (server, api):
        server.terminate()

        def is_turned_away():
            with suppress(httpx.TransportError):
                return not api.http.get("/livez").is_success
            return True

        eventually(is_turned_away)
        assert server.wait(timeout=30) == 0


def is_listening(address):
    with socket.socket() as caller:
        return caller.connect_ex(address) == 0
