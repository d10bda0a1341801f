"""A worker says nothing to a broker, its password least of all, until the certificate checks."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.services import LOOPBACK, program


def greet(listener, context, heard):
    """Keeps the first words of each caller, and hangs up."""
    with suppress(OSError):
        while True:
            caller, _ = listener.accept()
            with suppress(OSError), context.wrap_socket(caller, server_side=True) as secured:
                heard.append(secured.recv(1024))


@pytest.mark.parametrize("scheme", ["rediss", "amqps"])
@pytest.mark.parametrize(
    ("name", "is_trusted", "is_spoken_to"),
    [(f"IP:{LOOPBACK}", True, True), (f"IP:{LOOPBACK}", False, False), ("DNS:other", True, False)],
)
def test_a_brokers_certificate_is_checked(
    installation, tmp_path, scheme, name, is_trusted, is_spoken_to
):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=broker"
    command = [program("openssl"), *request.split(), "-addext", f"subjectAltName={name}"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    trust = {"SSL_CERT_FILE": str(tmp_path / "certificate")} if is_trusted else {}
    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=greet, args=(listener, context, heard), daemon=True).start()
        url = f"{scheme}://user:hunter2@{LOOPBACK}:{listener.getsockname()[1]}"
        result = installation.run("worker", CELERY_BROKER_URL=url, **trust)
        listener.shutdown(socket.SHUT_RDWR)
    assert result.returncode == 2, result.stderr
    assert (any(heard), "certificate verify" not in result.stderr) == (is_spoken_to, is_spoken_to)
