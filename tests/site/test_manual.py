import lzma
import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def example(page):
    text = (ROOT / "docs" / page).read_text()
    return re.search(r"```sh\n(.*?)```\s+```text\n(.*?)```", text, re.DOTALL).groups()


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
@pytest.mark.parametrize("page", ["api.md", "events.md"])
def test_a_guide_prints_what_it_says(served, tmp_path, page):
    for packed in (files("tessera_site.demo") / "cdnow").glob("*.xz"):
        (tmp_path / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    functions = example("api.md")[0].partition("# 1.")[0]
    script, output = example(page)
    variables = f"TESSERA_URL={served.http.base_url} TESSERA_API_KEY={served.key}"
    command = ["sh", "-ec", f"{variables}\n{functions}{script}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == (output, "")


def test_every_link_in_the_manual_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
