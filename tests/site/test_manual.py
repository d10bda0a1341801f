import lzma
import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_api_guide_prints_what_it_says(served, tmp_path):
    for name in ("labels", "gbdt", "recency"):
        packed = files("tessera_site.demo") / "cdnow" / f"{name}.csv.xz"
        (tmp_path / f"{name}.csv").write_bytes(lzma.decompress(packed.read_bytes()))
    guide = (ROOT / "docs" / "api.md").read_text()
    script, output = re.search(r"```sh\n(.*?)```\s+```text\n(.*?)```", guide, re.DOTALL).groups()
    variables = f"TESSERA_URL={served.http.base_url} TESSERA_API_KEY={served.key}"
    result = subprocess.run(
        ["sh", "-ec", f"{variables}\n{script}"], cwd=tmp_path, capture_output=True, text=True
    )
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
