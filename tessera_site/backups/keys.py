"""Putting back the generated keys, which must be there before the settings generate others."""

import os
from pathlib import Path

from tessera_core.errors import FailedPrecondition
from tessera_site import data_folder
from tessera_site.backups.manifest import KEYS


def restore_keys(backup: Path) -> None:
    home = data_folder.prepare(Path(os.environ.get("TESSERA_DATA_DIR") or "tessera-data"))
    keys = {home / name: (backup / name).read_bytes() for name in KEYS if (backup / name).exists()}
    if any(path.exists() and path.read_bytes() != key for path, key in keys.items()):
        raise FailedPrecondition(
            "data_folder_not_empty",
            f"A restore overwrites nothing, and {home} holds another installation's keys. Point "
            "TESSERA_DATA_DIR at a new folder.",
        )
    for path, key in keys.items():
        data_folder.write_once(path, key)
