import hashlib
import json
import lzma
from importlib.resources import files

import httpx

from tests.reference_data import reference_file


def test_the_demo_prints_the_verdict_and_serves_the_report_behind_a_link(installation):
    with installation.serving("demo") as (_, lines):
        printed = " ".join("".join(lines).split())
        assert "Fader and Hardie" in printed
        assert "gbdt beats recency" in printed
        assert "the linear check" in printed
        assert "G1 passed" in printed
        assert "against bgnbd is undecided (+0.0021" in printed
        assert "but better (+0.0098" in printed

        page = httpx.get(lines[-1].strip(), follow_redirects=True, trust_env=False)
        assert page.url.path.startswith("/reports/rpt_")
        assert "gbdt beats recency" in page.text
        assert httpx.get(lines[-1].strip(), trust_env=False).status_code == 403


def test_the_shipped_files_are_the_reference_files():
    digests = json.loads(reference_file("cdnow/expected.json").read_text())["sha256"]
    shipped = {
        file.name.removesuffix(".xz"): hashlib.sha256(
            lzma.decompress(file.read_bytes())
        ).hexdigest()
        for file in (files("tessera_site.demo") / "cdnow").iterdir()
        if file.name.endswith(".xz")
    }
    assert shipped
    assert shipped.items() <= digests.items()
