"""The folder that holds the database, the files and the secrets."""

import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from tessera_core import disk


def prepare(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            folder.chmod(0o700)
            (folder / ".gitignore").write_bytes(b"*\n")
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} for data: {error.strerror}. Set TESSERA_DATA_DIR to a folder "
            "that can be written."
        ) from None
    return folder


def secret(path: Path) -> str:
    """Generated once, readable by its owner alone, and the same for processes that race here."""
    if not path.exists():
        write_once(path, secrets.token_urlsafe(48).encode())
    return path.read_text("utf-8").strip()


def write_once(path: Path, content: bytes) -> None:
    with FileLock(path.with_name("keys.lock")):
        if not path.exists():
            draft = path.with_suffix(".partial")
            draft.touch(mode=0o600)
            draft.write_bytes(content)
            disk.put_in_place(draft, path)
