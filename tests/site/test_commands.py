import subprocess
import sys

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import User

from tessera.cli.local import exit_code_of_failure
from tessera_core.projects.models import ApiKey, Project

PASSWORD = "correct horse battery"


def test_a_key_is_printed_alone_works_and_can_be_revoked(tessera, api):
    result = tessera("keys create --project shop --environment test --role viewer --name nightly")
    [api.key] = result.stdout.splitlines()
    prefix, _, secret = api.key.partition(".")
    assert api.request("GET", "uploads").status_code == 200
    assert secret not in str(ApiKey.objects.values())
    assert f"{prefix}\ttest\tviewer\tactive\tnightly" in tessera("keys list --project shop").stdout

    assert tessera(f"keys revoke {prefix}").exit_code == 0
    assert api.request("GET", "uploads").status_code == 401
    log = [line.split("\t")[1:] for line in tessera("audit --project shop").stdout.splitlines()]
    assert log[:2] == [
        ["test", "command line", f"key.{did}", prefix] for did in ("revoked", "created")
    ]


def test_a_user_is_created_given_roles_and_removed(tessera, rf):
    tessera("users create ana --project shop", env={"TESSERA_PASSWORD": PASSWORD})
    tessera("users create root --project shop --superuser", input=f"{PASSWORD}\n{PASSWORD}\n")
    assert authenticate(rf.get("/"), username="root", password=PASSWORD).is_superuser
    tessera("users grant ana --project shop --role admin")
    assert tessera("users list --project shop").stdout == "ana\tadmin\nroot\tanalyst\n"
    tessera("users remove ana --project shop")
    assert tessera("users list --project shop").stdout == "root\tanalyst\n"
    assert tessera("projects").stdout.endswith("\tshop\n")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("users create ana --project shop", "too short"),
        ("keys create --project ''", "printable characters"),
        ("keys create --project shop --name ''", "printable characters"),
        ("keys list --project nowhere", "no project named"),
        ("keys revoke nothing", "No key"),
        ("users grant nobody --project shop --role admin", "no user named"),
        ("worker", "CELERY_BROKER_URL"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_changes_nothing(tessera, line, complaint):
    result = tessera(line, env={"TESSERA_PASSWORD": "short"})
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert Project.objects.count() == User.objects.count() == 0


@pytest.mark.parametrize("setting", ["TESSERA_MAX_COLUMNS", "TESSERA_STORAGE_URL"])
def test_a_bad_setting_is_named(installation, setting):
    result = installation.run("projects", **{setting: "ftp://x"})
    assert result.returncode == 2
    assert setting in result.stderr


def test_another_pseudonym_key_is_refused(tessera, settings):
    assert tessera("projects").exit_code == 0
    settings.TESSERA_PSEUDONYM_KEY = "another"
    assert "another pseudonym key" in tessera("projects").stderr


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import tessera.cli", {"django", "numpy", "rich"}),
        ("import tessera_site.client, tessera.cli.printing", {"django", "numpy", "polars"}),
        (
            "from tessera_site.startup import *; set_up_django(); import tessera_site.urls",
            {"celery", "numba", "numpy", "polars", "pyarrow"},
        ),
    ],
)
def test_commands_and_the_web_process_start_without_heavy_libraries(code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.split())


@pytest.mark.parametrize(
    ("reason", "code"), [("disk_full", 6), ("worker_lost", 5), ("invalid_rows", 2)]
)
def test_an_outage_is_not_blamed_on_the_input(reason, code):
    assert exit_code_of_failure(reason) == code
