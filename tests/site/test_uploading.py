"""Large files go side by side, and the client says how far it has come."""

import threading
import time
from concurrent.futures import CancelledError

import pytest

from tessera_core.errors import InvalidArgument
from tessera_flows.bakeoffs.declarations import Stage
from tessera_site.client import uploading
from tessera_site.client.uploading import Uploader


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(uploading, "LARGE_BYTES", 10)
    for name in "ab":
        (tmp_path / name).write_text(name * 20)
    return tmp_path / "a", tmp_path / "b"


def test_large_files_go_at_once_and_share_one_bar(files):
    both, shown = threading.Barrier(2, timeout=30), []

    def send(content, for_source):
        start = content.stream.read(10)
        both.wait()
        return (start + content.stream.read()).decode()

    with Uploader(send, lambda *told: shown.append(told), lambda: None) as uploader:
        uploads = list(map(uploader.start, files))
    assert [each.result() for each in uploads] == ["a" * 20, "b" * 20]
    assert {("Uploading", 0.5), ("Uploading", 1.0)} <= set(shown)


def test_a_refusal_of_one_file_stops_the_others(files):
    def send(content, for_source):
        while content.file_name == "a":
            content.stream.read(1)
            time.sleep(0.001)
        raise InvalidArgument("refused", "No.")

    with pytest.raises(InvalidArgument), Uploader(send, None, lambda: None) as uploader:
        endless, _ = map(uploader.start, files)
    assert isinstance(endless.exception(0), CancelledError)


def test_a_bakeoffs_progress_names_its_stage():
    assert [Stage.at(each) for each in (0, 0.25, 0.66)] == [
        "Choosing the columns",
        "Reading the scores",
        "Grading",
    ]
