"""compose.yaml, as Compose itself reads it. No Docker engine is needed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import blocks

ROOT = Path(__file__).resolve().parents[2]
MAKE_SECRETS = blocks("docker.md", "sh")[0]


@pytest.fixture
def configure(tmp_path):
    def works(command):
        probe = [*command, "version"]
        return (
            shutil.which(command[0]) and not subprocess.run(probe, capture_output=True).returncode
        )

    compose = next(filter(works, (["docker", "compose"], ["docker-compose"])), None)
    if compose is None:
        pytest.skip("needs Docker Compose")
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    subprocess.run(["sh", "-ec", MAKE_SECRETS], cwd=tmp_path, check=True)
    return lambda: subprocess.run(
        [*compose, "config", "--format", "json"],
        cwd=tmp_path,
        env={name: os.environ[name] for name in ("PATH", "HOME")},
        capture_output=True,
        text=True,
    )


def test_nothing_starts_without_each_secret_and_none_is_overwritten(configure, tmp_path):
    secrets = (tmp_path / ".env").read_text().splitlines()
    subprocess.run(["sh", "-c", MAKE_SECRETS], cwd=tmp_path, capture_output=True)
    assert (tmp_path / ".env").read_text().splitlines() == secrets
    assert (len(secrets), (tmp_path / ".env").stat().st_mode & 0o77) == (4, 0)
    for missing in secrets:
        (tmp_path / ".env").write_text("\n".join(line for line in secrets if line != missing))
        result = configure()
        assert (result.returncode > 0, missing.partition("=")[0] in result.stderr) == (True, True)


def test_only_the_server_has_a_port_and_tessera_accepts_the_settings(configure, tmp_path):
    services = json.loads(configure().stdout)["services"]
    ports = {name: each["ports"] for name, each in services.items() if "ports" in each}
    assert {name: [port["host_ip"] for port in each] for name, each in ports.items()} == {
        "web": ["127.0.0.1"]
    }
    variables = services["web"]["environment"]
    assert services["worker"]["environment"] == variables
    # Reading the settings connects to nothing.
    script = "from tessera_site.settings import *; print(TESSERA_EMBEDDED, DATABASES['default'])"
    variables |= {"TESSERA_DATA_DIR": str(tmp_path / "data")}
    said = subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, env=variables, text=True
    )
    assert said.startswith("False ")
    assert services["database"]["environment"]["POSTGRES_PASSWORD"] in said
