"""The commands of docs/backups.md, to be run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).resolve().parents[2] / "docs/backups.md").read_text()
BACK_UP, RESTORE, RESTORE_SCALED_OUT, COPY_LEDGER, REAPPLY = re.findall(
    r"```sh\n(.*?)```", PAGE, re.DOTALL
)


def shell(script, folder, variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=variables | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
