from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from django.core.files.storage import FileSystemStorage

from tessera_core import disk


class LocalFiles(FileSystemStorage):
    """A folder, in which a power cut undoes no `save` or `delete` that has returned."""

    def keys_under(self, prefix: str) -> set[str]:
        found = Path(self.path(prefix)).rglob("*")
        return {path.relative_to(self.location).as_posix() for path in found if path.is_file()}

    def open_in_place(self, name: str) -> IO[bytes]:
        return Path(self.path(name)).open("rb")

    def delete(self, name: str) -> None:
        disk.remove(Path(self.path(name)))

    def _save(self, name: str, content: Any) -> str:
        draft, path = f"{name}.{token_hex(4)}.partial", Path(self.path(name))
        try:
            super()._save(draft, content)  # type: ignore[misc]
            disk.put_in_place(Path(self.path(draft)), path)
        except BaseException:
            # Django leaves the part that it had written, which keeps a full disk full.
            self.delete(draft)
            raise
        # Any folder on the way may be new as well, the store's own included.
        for folder in path.parent.parents:
            if folder.is_relative_to(Path(self.location).parent):
                disk.flush(folder)
        return name
