import pytest


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(db, tmp_path, monkeypatch):
    monkeypatch.setattr("tessera_site.startup.set_up_django", lambda: None)
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "")
    monkeypatch.chdir(tmp_path)
