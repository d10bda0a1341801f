"""A data folder that an earlier commit wrote. `write_folder.py` makes these."""

import json
import tarfile
from pathlib import Path

FOLDERS = Path(__file__).parent / "folders"


def unpack(commit, folder):
    """Fills the data folder, and returns what that commit said about it."""
    with tarfile.open(FOLDERS / f"{commit}.tar.xz") as archive:
        archive.extractall(folder.parent, filter="data")
    (folder.parent / "data").rename(folder)
    return json.loads((folder.parent / "facts.json").read_text())
