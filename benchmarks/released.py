"""The `tessera` command of any commit, for benchmarks that run beside the first release."""

import subprocess
import sys
import tarfile
import tomllib
from io import BytesIO
from pathlib import Path

from tests.installation import Installation

RELEASED = "28ee803"


def installed(commit: str, folder: Path) -> Installation:
    """With no kernel compiled yet, as after installing."""
    code = folder / "code"
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parent.parent)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(code)
    subprocess.run([sys.executable, "-m", "compileall", "-qx", "tests", code], check=True)
    project = tomllib.loads((code / "pyproject.toml").read_text())["project"]
    module = project["scripts"]["tessera"].partition(":")[0]
    installation = Installation(folder / "data", PYTHONPATH=str(code))
    installation.command = [sys.executable, "-P", "-c", f"from {module} import main; main()"]
    return installation
