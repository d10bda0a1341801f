"""The package, installed with its dependencies in a new environment, runs outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from tests.manual import blocks
from tests.one_table.support import table
from tests.services import Store

ROOT = Path(__file__).resolve().parents[2]
# Nothing may lead an import, or the command, back to the checkout.
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "TESSERA_", "DJANGO_", "DATABASE_", "CELERY_", "NUMBA_"))
}
# Much is imported only when it is needed, so the demo alone would miss a name that a library lacks.
IMPORT_EVERYTHING = """
from importlib import import_module, metadata
from tessera_site.startup import set_up_django
set_up_django()
for file in metadata.files("tessera-proof"):
    if file.suffix == ".py":
        import_module(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
"""
USE_THE_PACKAGE = """
from importlib.util import find_spec
from tessera import Client, File, grade
assert all(map(callable, (Client, File, grade)))
assert not find_spec("foundation") and not find_spec("suites")
"""


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    """Built from only what an image's build is given, so that this checks `.dockerignore` too."""
    context = folder / "context"
    context.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copy(ROOT / name, context)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, context, cwd=folder)
    shutil.rmtree(context)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"


def pinned(folder):
    return ROOT / "requirements.txt"


def lowest(folder):
    """The oldest version of each dependency that `pyproject.toml` allows."""
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = re.findall(r"^([\w-]+).*>=([\d.]+)", "\n".join(wanted), re.MULTILINE)
    assert {name for name, _ in floors} | {"tzdata"} == {re.match(r"[\w-]+", x)[0] for x in wanted}
    (folder / "lowest.txt").write_text("\n".join(map("==".join, floors)))
    return folder / "lowest.txt"


def assets_of(page):
    return set(re.findall(r'(?:href|src)="(/static/[^"]+)"', page.raise_for_status().text))


@pytest.fixture(scope="module")
def store():
    with Store() as store:
        yield store


@pytest.mark.parametrize(("package", "versions"), [(wheel, pinned), (git_url, lowest)])
def test_the_demo_runs_and_its_pages_have_their_static_files(tmp_path, store, package, versions):
    run(sys.executable, "-m", "venv", "environment", cwd=tmp_path)
    programs = tmp_path / "environment/bin"
    # The pins only choose versions. What is installed is what the package itself asks for.
    pins = ("--constraint", versions(tmp_path))
    run(programs / "pip", "install", "--no-compile", *pins, package(tmp_path), cwd=tmp_path)
    run(programs / "python", "-c", IMPORT_EVERYTHING, cwd=tmp_path)
    run(programs / "python", "-c", USE_THE_PACKAGE, cwd=tmp_path)
    table().write_csv(tmp_path / "scores.csv")
    [first_lines, *_] = blocks("README.md", "python")
    assert run(programs / "python", "-c", first_lines, cwd=tmp_path).startswith("Proven better.")

    command = [programs / "tessera", "demo", "--port", "0"]
    bucket = Store.CREDENTIALS | {"TESSERA_STORAGE_URL": store.url("demo")}
    variables = CLEAN | (bucket if versions is lowest else {})
    with (
        subprocess.Popen(
            command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True
        ) as demo,
        httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as http,
    ):
        try:
            printed = ""
            while "http://" not in printed:
                line = demo.stdout.readline()
                assert line, printed
                printed += line
            assert "gbdt beats recency" in " ".join(printed.split())
            report = http.get(printed.split()[-1])
            assert "gbdt beats recency" in report.text

            http.base_url = report.url.join("/")
            pages = [report, http.get("/"), http.get("/docs")]
            assets = set().union(*map(assets_of, pages), ["/static/admin/css/base.css"])
            assert any(name.endswith(".css") for name in assets_of(report))
            assets |= {f"/{name}" for name in run("git", "ls-files", "static", cwd=ROOT).split()}
            assert {name: http.get(name).status_code for name in assets} == dict.fromkeys(
                assets, 200
            )
        finally:
            demo.terminate()
    shutil.rmtree(programs.parent)  # Most of a gigabyte, and pytest keeps its last few runs.
