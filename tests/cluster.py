"""A scaled-out installation: real servers and workers that share nothing but their services."""

import json
import time
from itertools import count, cycle

import httpx

from tests.client import Api
from tests.installation import Installation, eventually
from tests.services import LOOPBACK, free_port, kill_with_descendants

METRICS_TOKEN = "a token for the metrics"


class Member:
    """One `tessera serve` or `tessera worker`, with a data folder and a log of its own."""

    def __init__(self, installation, *arguments, port=None):
        self.installation, self.arguments, self.port = installation, arguments, port
        self.log = installation.folder.with_suffix(".log")
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = self.installation.start(*self.arguments, stdout=log, stderr=log)

    def kill(self):
        kill_with_descendants(self.process)

    @property
    def is_running(self):
        return self.process.poll() is None

    def lines(self):
        text = self.log.read_text().rpartition("\n")[0]
        return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


class Cluster:
    """`name` is that of its database, which must exist, and of its folder in the bucket."""

    def __init__(self, folder, name, postgres, broker, store, **variables):
        self.folder, self.name, self.postgres = folder, name, postgres
        self.variables = {
            "DATABASE_URL": postgres.url(name),
            "CELERY_BROKER_URL": broker.url,
            "TESSERA_STORAGE_URL": store.url(name),
            "TESSERA_PSEUDONYM_KEY": "one pseudonym key for every process",
            "TESSERA_METRICS_TOKEN": METRICS_TOKEN,
            "TESSERA_WEB_PROCESSES": "1",
            **store.CREDENTIALS,
            **variables,
        }
        self.servers, self.workers = [], []
        self._numbers = count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in (*self.servers, *self.workers):
            if member.is_running:
                member.kill()

    def machine(self, **variables):
        folder = self.folder / f"{self.name}-{next(self._numbers)}"
        return Installation(folder, **self.variables | variables)

    def add_server(self, **variables):
        port = free_port()
        server = Member(self.machine(**variables), "serve", "--port", str(port), port=port)
        self.servers.append(server)
        return server

    def add_worker(self, **variables):
        self.workers.append(worker := Member(self.machine(**variables), "worker"))
        return worker

    def wait_until_ready(self):
        def is_ready():
            for member in (*self.servers, *self.workers):
                assert member.is_running, member.log.read_text()
            answering = all(probe(server, "readyz") == "ok" for server in self.servers)
            if not answering:
                return False
            on_duty = {
                name.rpartition(":")[2] for (name,) in self.query("select name from jobs_worker")
            }
            return on_duty >= {str(worker.process.pid) for worker in self.workers}

        eventually(is_ready, seconds=180, pause=0.1)

    def key(self, project):
        result = self.machine().run("keys", "create", "--project", project)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def api(self, key, **options):
        transport = Balancer([server.port for server in self.servers], **options)
        http = httpx.Client(transport=transport, base_url=f"http://{LOOPBACK}", timeout=120)
        return Api(http, key)

    def query(self, statement, *parameters):
        return self.postgres.query(self.name, statement, *parameters)

    def lines(self):
        return [line for member in (*self.servers, *self.workers) for line in member.lines()]


def probe(server, path):
    try:
        url = f"http://{LOOPBACK}:{server.port}/{path}"
        return httpx.get(url, timeout=60, trust_env=False).json()["status"]
    except httpx.TransportError:
        return "no_answer"


class Balancer(httpx.HTTPTransport):
    """Sends each request to the next server. With patience, it repeats one that met an outage."""

    def __init__(self, ports, patience_seconds=0):
        super().__init__()
        self._ports, self._patience = cycle(ports), patience_seconds

    def handle_request(self, request):
        give_up = time.monotonic() + self._patience
        while True:
            request.url = request.url.copy_with(port=next(self._ports))
            is_last = time.monotonic() >= give_up
            try:
                response = super().handle_request(request)
                response.read()
                if response.status_code != 503 or is_last:
                    return response
            except httpx.TransportError:
                if is_last:
                    raise
            time.sleep(0.2)
