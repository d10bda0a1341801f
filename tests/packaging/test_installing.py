"""The package, installed with its dependencies in a new environment, runs outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[2]
# Nothing may lead an import, or the command, back to the checkout.
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "TESSERA_", "DJANGO_", "DATABASE_", "CELERY_", "NUMBA_"))
}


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


def assets_of(page):
    return set(re.findall(r'(?:href|src)="(/static/[^"]+)"', page.raise_for_status().text))


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_and_its_pages_have_their_static_files(tmp_path, package):
    run(sys.executable, "-m", "venv", "environment", cwd=tmp_path)
    programs = tmp_path / "environment/bin"
    # The pins only choose versions. What is installed is what the package itself asks for.
    pins = ("--constraint", ROOT / "requirements.txt")
    run(programs / "pip", "install", "--no-compile", *pins, package(tmp_path), cwd=tmp_path)

    command = [programs / "tessera", "demo", "--port", "0"]
    with (
        subprocess.Popen(
            command, cwd=tmp_path, env=CLEAN, stdout=subprocess.PIPE, text=True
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
