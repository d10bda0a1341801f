import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.manual import PAGES, blocks, example, unpack_demo_files


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
@pytest.mark.parametrize("page", ["api.md", "events.md", "bakeoff.md"])
def test_a_guide_prints_what_it_says(served, tmp_path, page):
    unpack_demo_files(tmp_path)
    functions = example("api.md")[0].partition("# 1.")[0]
    script, output = example(page)
    variables = f"export PATH={Path(sys.executable).parent}:$PATH"
    variables += f" TESSERA_URL={served.http.base_url} TESSERA_API_KEY={served.key}"
    command = ["sh", "-ec", f"{variables}\n{functions}{script}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert " ".join(output.split()) in " ".join(result.stdout.split())


def test_the_python_example_runs(served, tmp_path, monkeypatch, capsys):
    unpack_demo_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TESSERA_URL", str(served.http.base_url))
    monkeypatch.setenv("TESSERA_API_KEY", served.key)
    exec(blocks("bakeoff.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("pass new beats today on auc")


def test_the_python_comparison_runs(served, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TESSERA_URL", str(served.http.base_url))
    monkeypatch.setenv("TESSERA_API_KEY", served.key)
    making_files = example("comparisons.md")[0].partition("tessera compare")[0]
    subprocess.run(["sh", "-ec", making_files], check=True)
    exec(blocks("comparisons.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("inconclusive -0.07")


def test_every_link_in_the_manual_leads_somewhere():
    pages = list(PAGES.values())
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
    assert set(pages[1:]) <= {link.resolve() for link in links}
    for page in pages:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
            headings = re.findall("^#+ (.*)", (page.parent / (target or page)).read_text(), re.M)
            slugs = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
            assert anchor in slugs, f"{page.name}: {target}#{anchor}"


def test_the_architecture_names_what_is_there():
    root = Path(__file__).parents[2]
    text = (root / "docs/architecture.md").read_text("utf-8")
    steps = re.findall(r"`([\w.]+)` in `([\w/]+\.py)`", text)
    assert len(steps) > 10
    for name, path in steps:
        source = (root / path).read_text("utf-8")
        assert re.search(rf"(def|class) {name.rpartition('.')[2]}\(", source), name
    for module in re.findall(r"`(\w+(?:\.\w+)+)`(?! in `)", text):
        assert module.endswith(".py") or find_spec(module), module
