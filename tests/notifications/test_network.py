"""Where a notification may go, and how long a receiver can hold it."""

import ssl
import threading
import time
from datetime import UTC, datetime
from ipaddress import ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tessera_core.notifications import network
from tests.client import invalid, refusal
from tests.notifications.support import HOST, PUBLIC, URL, add, sent

NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.9 192.168.1.1 169.254.7.7 100.64.0.1 192.0.0.99
    198.18.0.1 203.0.113.5 224.0.0.99 240.0.0.1 255.255.255.255 :: ::1 fe80::7 fe80::7%1 fec0::7
    fd12::7 ff0e::7 2001:db8::7 2001::7 ::10.1.2.3 ::ffff:10.1.2.3 ::ffff:127.0.0.1
    ::ffff:0:10.1.2.3 64:ff9b::10.1.2.3 64:ff9b::169.254.7.7 64:ff9b:1::7 2002:a01:203::
"""


def test_an_address_that_is_not_public_is_refused_when_saved_and_when_sent(api, receiver):
    add(api)
    for address in NOT_PUBLIC.split():
        receiver.hosts[HOST] = [PUBLIC, address]
        response = api.post("webhooks", {"address": URL})
        assert refusal(response) == invalid("address_not_allowed"), address
        assert sent(api)["reason"] == "address_not_allowed", address
    assert receiver.dialled == []


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::7", f"64:ff9b::{PUBLIC}"])
def test_it_connects_to_the_address_that_it_checked_and_by_no_proxy(
    api, receiver, monkeypatch, address
):
    add(api)
    answers = iter([address, "10.1.2.3"])
    monkeypatch.setattr(network, "getaddrinfo", lambda *_, **__: [(0, (next(answers), 0))])
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, "http://{}:{}".format(*receiver.server_address))
    assert sent(api)["status"] == "succeeded"
    [request] = receiver.requests
    assert receiver.dialled == [(address, 80)]
    assert (request.headers["Host"], request.path) == (HOST, "/services/hunter2?token=hunter2")


def test_the_next_address_is_tried_when_one_is_unreachable(api, receiver, monkeypatch):
    def dial(address, timeout):
        if ":" in address[0]:
            raise OSError
        return receiver.dial(address, timeout)

    add(api, f"http://{HOST}:8080")
    receiver.hosts[HOST] = ["2606:2800:220:1::7", PUBLIC]
    monkeypatch.setattr(network, "create_connection", dial)
    assert (sent(api)["status"], receiver.dialled) == ("succeeded", [(PUBLIC, 8080)])
    receiver.hosts[HOST].pop()
    assert sent(api)["reason"] == "connection_failed"


def test_the_operator_allows_a_network_and_no_more(api, receiver, settings):
    settings.TESSERA_WEBHOOK_NETWORKS = [ip_network("10.1.0.0/16")]
    receiver.hosts[HOST] = ["10.1.2.3"]
    add(api)
    assert sent(api)["status"] == "succeeded"
    receiver.hosts[HOST] = ["10.2.2.3"]
    assert sent(api)["reason"] == "address_not_allowed"


@pytest.mark.parametrize(
    "address",
    [
        *("hunter2", "file:///hunter2", f"ftp://{HOST}/hunter2", "https:///hunter2"),
        *(f"https://ann:hunter2@{HOST}/", f"https://{HOST}:99999/hunter2", "http://[hunter2"),
        *(f"https://{HOST}/hunter2\r\nX: 1", f"https://{HOST}/hunter2 é", f"http://{HOST}:0/"),
        f"https://{HOST}\\.example.org/hunter2",
    ],
)
def test_what_is_no_plain_url_is_refused_and_not_quoted(api, address):
    response = api.post("webhooks", {"address": address})
    assert refusal(response) == invalid("invalid_value")
    assert "hunter2" not in response.text


def test_an_unknown_host_is_refused(api):
    response = api.post("webhooks", {"address": "https://nowhere.invalid/"})
    assert refusal(response) == invalid("host_not_found")


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(api, receiver, status):
    add(api)
    receiver.answer = status
    entry = sent(api)
    assert (entry["status"], entry["http_status"], len(receiver.dialled)) == ("failed", status, 1)


def test_a_dripping_receiver_is_cut_off(api, receiver, monkeypatch):
    hung_up = threading.Event()

    def drip(answer):
        answer.write(b"HTTP/1.1 200 OK\r\nX: ")
        try:
            for _ in range(3000):
                answer.write(b"x")
                time.sleep(0.01)
        except OSError:
            hung_up.set()

    add(api)
    receiver.answer = drip
    monkeypatch.setattr(network, "TIMEOUT_SECONDS", 0.5)
    assert sent(api)["reason"] == "no_answer"
    assert hung_up.wait(10)


@pytest.mark.parametrize(
    ("start", "reason"),
    [(b"HTTP/1.1 200 OK\r\n\r\n", None), (b"HTTP/1.1 200 OK\r\nX: ", "connection_failed")],
)
def test_an_endless_answer_is_not_read(api, receiver, start, reason):
    def flood(answer):
        answer.write(start)
        while True:
            answer.write(b"x" * 65536)

    add(api)
    receiver.answer = flood
    assert sent(api).get("reason") == reason


def certificate_for(host, path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    years = (datetime(year, 1, 1, tzinfo=UTC) for year in (2000, 2200))
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


@pytest.mark.parametrize(
    ("host", "is_trusted", "reason"),
    [(HOST, True, None), (HOST, False, "tls_failed"), ("other.example.com", True, "tls_failed")],
)
def test_tls_is_verified_for_the_hosts_name(
    api, receiver, monkeypatch, tmp_path, host, is_trusted, reason
):
    own, other = (certificate_for(host, tmp_path / name) for name in "ab")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own)
    receiver.get_request = lambda: (context.wrap_socket(receiver.socket.accept()[0], True), None)
    monkeypatch.setenv("SSL_CERT_FILE", str(own if is_trusted else other))
    add(api, f"https://{HOST}/hook")
    assert (sent(api).get("reason"), receiver.dialled) == (reason, [(PUBLIC, 443)])
    assert [each.headers["Host"] for each in receiver.requests] == ([] if reason else [HOST])
