import socket

import pytest

from tessera_core.notifications import network
from tests.notifications.support import Receiver


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    """No test looks a name up or connects anywhere else, even if the guard is broken."""
    with Receiver().listening() as receiver:
        monkeypatch.setattr(network, "getaddrinfo", receiver.resolve)
        monkeypatch.setattr(network, "create_connection", receiver.dial)
        # The way that `http.client` and `smtplib` would take by themselves.
        monkeypatch.setattr(socket, "create_connection", lambda *_, **__: pytest.fail("Unchecked"))
        yield receiver
