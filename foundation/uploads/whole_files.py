from typing import Any

from foundation.uploads.local_files import LocalFiles


class WholeFiles(LocalFiles):
    """Django leaves the part that it had written, which on a full disk keeps the disk full."""

    def _save(self, name: str, content: Any) -> str:
        try:
            return super()._save(name, content)
        except BaseException:
            self.delete(name)
            raise
