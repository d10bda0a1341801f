"""Real processes: the `tessera` command, and a server with its worker."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.client import Api


class Installation:
    """A data folder, and the command pointed at it."""

    def __init__(self, folder, **variables):
        self.folder = folder
        self.command = [Path(sys.executable).with_name("tessera")]
        self.environment = {
            **os.environ,
            "TESSERA_DATA_DIR": str(folder),
            "DATABASE_URL": "",
            "TESSERA_URL": "",
            "POLARS_MAX_THREADS": "2",  # Even under a test worker that keeps to one core.
        } | variables

    def start(self, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [*self.command, *arguments],
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            text=True,
        )

    def run(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        out, err = process.communicate(timeout=180)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    @contextmanager
    def serving(self, command="serve", **options):
        """The process, and the lines that it printed up to the one with its address."""
        with self.start(command, "--port", "0", **options) as process:
            try:
                lines = []
                while not lines or "http://" not in lines[-1]:
                    lines.append(process.stdout.readline())
                    assert lines[-1], process.communicate()
                yield process, lines
            finally:
                process.send_signal(signal.SIGINT)

    @contextmanager
    def api(self, **options):
        key = self.run("keys", "create", "--project", "shop").stdout.strip()
        with (
            self.serving(**options) as (process, lines),
            httpx.Client(timeout=60, trust_env=False) as http,
        ):
            http.base_url = lines[-1].split()[-1]
            eventually(lambda: http.get("/healthz").status_code == 200)
            yield process, Api(http, key)


def eventually(condition, seconds=60, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"It did not happen in {seconds} s."
        time.sleep(pause)
    return outcome
