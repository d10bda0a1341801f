"""A receiver of our own, and a worker's round."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tessera_core.notifications import scheduling
from tessera_core.notifications.services import notify
from tessera_core.projects.models import Environment
from tests.conftest import run_jobs

HOST, PUBLIC = "hooks.example.com", "93.184.216.34"
URL = f"http://{HOST}/services/hunter2?token=hunter2"
REPORT = f"rpt_{'0' * 26}"
ANSWER = b"the receiver's own words"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, json=json.loads(body))
        )
        with suppress(OSError):
            if callable(self.server.answer):
                return self.server.answer(self.wfile)
            self.send_response(self.server.answer, ANSWER.decode())
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(ANSWER)
        return None

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """It stands for every host. `answer` is a status, or a function that writes the answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.dialled = 200, [], []
        self.hosts = {HOST: [PUBLIC], "hooks.slack.com": [PUBLIC]}

    def server_bind(self):
        self.socket.bind(self.server_address)  # Its parent would look its own name up.
        self.server_address = self.socket.getsockname()

    def resolve(self, host, port, **_):
        if host not in self.hosts:
            raise socket.gaierror(socket.EAI_NONAME, "Unknown")
        return [(0, 0, 0, "", (each, 0)) for each in self.hosts[host]]

    def dial(self, address, timeout):
        """Notes the address, and connects to this receiver whatever it was."""
        self.dialled.append(address)
        connection = socket.socket()
        connection.connect(self.server_address)
        return connection

    @contextmanager
    def listening(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()


def add(api, address=URL, **fields):
    return api.create("webhooks", {"address": address, **fields})


def happen(event="promotion", text="It happened.", **data):
    notify(Environment.objects.get(project__name="shop", name="live"), event, REPORT, text, **data)


def work():
    scheduling.start_due()
    run_jobs()


def log(api):
    return api.get("notifications")["items"]


def sent(api):
    """The log's entry for an event, after one attempt."""
    happen()
    work()
    return log(api)[0]
