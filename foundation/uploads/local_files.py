import os
from pathlib import Path
from typing import Any

from django.core.files.storage import FileSystemStorage


class LocalFiles(FileSystemStorage):
    def keys_under(self, prefix: str) -> set[str]:
        found = Path(self.path(prefix)).rglob("*")
        return {path.relative_to(self.location).as_posix() for path in found if path.is_file()}

    def _save(self, name: str, content: Any) -> str:
        try:
            key: str = super()._save(name, content)  # type: ignore[misc]
            # A rewrite deletes the only other copy next, so this one must survive a power cut.
            flush(Path(self.path(key)))
            flush(Path(self.path(key)).parent)
        except BaseException:
            # Django leaves the part that it had written, which keeps a full disk full.
            self.delete(name)
            raise
        return key


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
