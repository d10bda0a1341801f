"""The client outlasts an outage, does nothing twice, and tells an outage from bad input."""

import errno
import socket
import ssl

import click
import httpx
import pytest
from click.testing import CliRunner

from tessera.cli import main
from tessera.cli.local import exit_codes
from tessera_core.errors import Internal, Refusal, Unavailable
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import bytes_of
from tessera_site.client import Client, Unreachable, http


class Clock:
    now = 1.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.delenv("TESSERA_RETRY_SECONDS")
    monkeypatch.setattr(http, "time", Clock())
    return http.time


def client_of(answer, key="key", **options):
    client = Client("http://localhost", key, **options)
    client._http = httpx.Client(transport=Transport(answer), headers=client._http.headers)
    return client


class Transport(httpx.BaseTransport):
    def __init__(self, answer):
        self.handle_request = answer


def refusing(status, code, reason, **facts):
    error = {"code": code, "message": "No.", "details": [{"reason": reason, **facts}]}
    return lambda request: httpx.Response(status, json={"error": error})


def raising(error, cause=None):
    def answer(request):
        raise error from cause

    return answer


OUTAGES = {
    "refused": raising(httpx.ConnectError("Connection refused")),
    "dropped": raising(httpx.RemoteProtocolError("Server disconnected")),
    "timed out": raising(httpx.ReadTimeout("Timed out")),
    "handshake cut": raising(httpx.ConnectError("EOF"), ssl.SSLEOFError()),
    "503": refusing(503, "unavailable", "database_unavailable", retry_after_seconds=5),
    "429": refusing(429, "resource_exhausted", "rate_limited", retry_after_seconds=45),
    "proxy": lambda request: httpx.Response(502, text="Bad Gateway"),
}
MISTAKES = {
    "400": refusing(400, "invalid_argument", "invalid_value"),
    "wrong key": refusing(429, "resource_exhausted", "too_many_wrong_keys", retry_after_seconds=9),
    "another site": lambda request: httpx.Response(404, text="Not Found"),
    "no scheme": raising(httpx.UnsupportedProtocol("No protocol")),
    "certificate": raising(httpx.ConnectError("Bad"), ssl.SSLCertVerificationError()),
}


def exit_code(action):
    return CliRunner().invoke(click.command()(exit_codes(action))).exit_code


@pytest.mark.parametrize("outage", OUTAGES)
def test_a_request_whose_answer_was_lost_takes_effect_once(api, application, tmp_path, outage):
    server, sent = httpx.WSGITransport(application), []

    def lose_every_first_answer(request):
        sent.append(request.method)
        answer = server.handle_request(request)
        return OUTAGES[outage](request) if len(sent) % 2 else answer

    (tmp_path / "a.csv").write_bytes(b"id\n1\n")
    upload_id = client_of(lose_every_first_answer, api.key).upload(tmp_path / "a.csv")
    assert sent == ["POST", "POST", "PUT", "PUT"]
    assert [(each.id, bytes_of(each)) for each in Upload.objects.all()] == [(upload_id, b"id\n1\n")]


def test_two_requests_alike_are_still_two(api, application):
    client = client_of(httpx.WSGITransport(application).handle_request, api.key)
    made = [client.post("uploads", {"file_name": "a", "format": "csv"}) for _ in range(2)]
    assert made[0]["upload_id"] != made[1]["upload_id"]


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_that_lasts_has_its_own_exit_code(clock, outage):
    assert exit_code(lambda: client_of(OUTAGES[outage]).get("usage")) == 6
    assert 75 < clock.now <= 121


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_not_tried_again(clock, mistake):
    assert (exit_code(lambda: client_of(MISTAKES[mistake]).get("usage")), clock.now) == (2, 1.0)


@pytest.mark.parametrize(
    "answer", [OUTAGES["429"], lambda request: httpx.Response(429, headers={"Retry-After": "45"})]
)
def test_it_waits_as_long_as_it_is_asked_to_and_says_so_once(clock, caplog, answer):
    times = []
    with pytest.raises((Refusal, Unreachable)):
        client_of(lambda request: times.append(clock.now) or answer(request)).get("usage")
    assert times == pytest.approx([1, 46, 91], abs=1)
    assert [each.endswith("for up to 120 s.") for each in caplog.messages] == [True]


def test_its_patience_can_be_set(clock, monkeypatch):
    monkeypatch.setenv("TESSERA_RETRY_SECONDS", "7")
    for options, ends_at in (({}, 8), ({"retry_seconds": 0}, 8), ({"retry_seconds": 2}, 10)):
        with pytest.raises(Unreachable):
            client_of(OUTAGES["refused"], **options).get("usage")
        assert clock.now == pytest.approx(ends_at)
    monkeypatch.setenv("TESSERA_RETRY_SECONDS", "soon")
    assert exit_code(lambda: client_of(None)) == 2


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 6),
        (Unavailable("storage_unavailable", "Out."), 6),
        (Internal(), 5),
        (KeyError(), 5),
    ],
)
def test_a_local_command_tells_an_outage_from_a_bug(error, code):
    assert exit_code(lambda: raising(error)(None)) == code


@pytest.mark.parametrize(
    "arguments",
    [
        "bakeoff --labels a.csv --model a.csv",
        "backtest --labels a.csv --model a.csv",
        "verify rpt_1",
        "compare a.csv a.csv --policy policy.yaml",
        f"plan cpn_{'0' * 26}",
    ],
)
def test_every_command_for_a_server_has_that_exit_code(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("case_id,x\na,1\n")
    (tmp_path / "policy.yaml").write_text(
        "version: 1\nrules: [{id: r, kind: superiority, metric: x}]"
    )
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        server = {"TESSERA_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        env = server | {"TESSERA_API_KEY": "key", "TESSERA_RETRY_SECONDS": "1"}
        result = CliRunner().invoke(main, arguments, env=env)
    assert (result.exit_code, "Cannot reach" in result.stderr) == (6, True), result.stderr
