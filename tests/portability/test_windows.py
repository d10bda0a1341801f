"""What can be simulated of Windows: see windows/sitecustomize.py. None of this ran on Windows."""

import os
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from tessera_core import disk
from tessera_site import server
from tests.erasure.world import PLANTED, delete, files_holding
from tests.installation import Installation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation needs Linux")

SIMULATION = Path(__file__).parent / "windows"
RULE = "naïve → 模型"


def windows(folder):
    return Installation(
        folder,
        PYTHONPATH=os.pathsep.join(filter(None, [str(SIMULATION), os.environ.get("PYTHONPATH")])),
        PYTHONIOENCODING="cp1252",
        PYTHONWARNDEFAULTENCODING="1",
        TESSERA_WEB_PROCESSES="2",
    )


@pytest.mark.slow
def test_serving_deleting_stopping_and_restoring(tmp_path):
    first, second = windows(tmp_path / "first"), windows(tmp_path / "second")
    rows = "".join(f"{each},2026-01-01T00:00:00Z,1\n" for each in (PLANTED, "b"))
    with first.api(TESSERA_LOG_LEVEL="info") as (server, api):
        api.comparator(f"customer_id,scored_at,score\n{rows}".encode(), entity_type="customer")
        assert first.run("backup", tmp_path / "backup").returncode == 0
        assert delete(api)["status"] == "completed"
        assert len(psutil.Process(server.pid).children()) == 1
        server.send_signal(signal.SIGUSR1)  # Ctrl-Break
        log = server.communicate(timeout=60)[1]
    assert (server.returncode, "ERROR" in log, "The worker is stopping" in log) == (0, False, True)
    restored = second.run("restore", tmp_path / "backup", "--deletions", first.folder)
    assert restored.returncode == 0, restored.stderr
    assert files_holding(first.folder, PLANTED) == files_holding(second.folder, PLANTED) == []


def test_junit_on_standard_output_is_in_the_encoding_that_it_declares(tmp_path):
    cases, policy, output = (tmp_path / name for name in ("a.csv", "policy.yaml", "junit.xml"))
    cases.write_text(f"case_id,{RULE}\na,1\nb,0\n", "utf-8")
    rule = f"{{id: r, kind: superiority, metric: {RULE}}}"
    policy.write_text(f"version: 1\nrules: [{rule}]", "utf-8")
    arguments = "compare", cases, cases, "--policy", policy, "--format", "junit"
    with (
        output.open("wb") as file,
        windows(tmp_path / "data").start(*arguments, stdout=file) as run,
    ):
        said = run.stderr.read()
    assert run.returncode in (1, 3), said
    assert RULE in ElementTree.tostring(ElementTree.parse(output).getroot(), "unicode")


@pytest.mark.parametrize("is_ever_closed", [True, False])
def test_a_file_is_removed_once_its_reader_has_closed_it(tmp_path, monkeypatch, is_ever_closed):
    closed, unlink, path = threading.Event(), os.unlink, tmp_path / "file"

    def unlink_unless_open(path):
        if not closed.is_set():
            if is_ever_closed:
                closed.set()
            raise PermissionError
        unlink(path)

    path.touch()
    with monkeypatch.context() as patch:
        patch.setattr(disk, "SECONDS_IN_USE", 30 if is_ever_closed else 0)
        patch.setattr(disk, "sys", type("System", (), {"platform": "win32"}))
        patch.setattr(os, "unlink", unlink_unless_open)
        with nullcontext() if is_ever_closed else pytest.raises(PermissionError):
            disk.remove(path)
    assert path.exists() != is_ever_closed


def test_a_process_holds_no_more_connections_than_its_system_allows(monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 256)  # The default of macOS.
    assert server.most_connections() == 128
    monkeypatch.delattr(os, "sysconf")
    assert server.most_connections() < 510
