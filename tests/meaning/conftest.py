import pytest


@pytest.fixture(autouse=True)
def folder(db, tmp_path, monkeypatch):
    """The command works in it, on a Django that is already running."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tessera.cli.connecting.start_locally", lambda: None)
