"""The manual's pages, their examples, and the files that those use."""

import lzma
import re
from importlib.resources import files
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = {each.name: each for each in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def example(page):
    """Its first script that is followed by what it prints, and that output."""
    pattern = r"```sh\n(.*?)```\s+```text\n(.*?)```"
    return re.search(pattern, PAGES[page].read_text(), re.DOTALL).groups()


def unpack_demo_files(folder):
    for packed in (files("tessera_site.demo") / "cdnow").glob("*.xz"):
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
