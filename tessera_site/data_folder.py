"""The folder that holds the database, the files and the secrets."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.core.exceptions import ImproperlyConfigured


def prepare(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} for data: {error.strerror}. Set TESSERA_DATA_DIR to a folder "
            "that can be written."
        ) from None
    return folder


def secret(path: Path) -> str:
    """Generated once, readable by its owner alone, and the same for processes that race here."""
    if not path.exists():
        with NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
