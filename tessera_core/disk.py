"""Changes to the local disk that survive a power cut, on any system."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

SECONDS_IN_USE = 30.0


def flush(path: Path) -> None:
    """Puts a file's bytes, or a folder's list of names, on the disk itself."""
    is_windows = sys.platform == "win32"
    if is_windows and path.is_dir():
        return  # It cannot be opened there. NTFS logs the names, and any flush writes that log.
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        _empty_the_drives_cache(descriptor)
    finally:
        os.close(descriptor)


def put_in_place(draft: Path, path: Path) -> None:
    """Renames a finished file. After a power cut, the new name has all of it or is not there."""
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def remove(path: Path) -> None:
    """For good, if it is there. Windows has to wait until its last reader has closed it."""
    give_up = time.monotonic() + SECONDS_IN_USE
    while True:
        try:
            path.unlink(missing_ok=True)
            break
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > give_up:
                raise
            time.sleep(0.05)
    if path.parent.is_dir():
        flush(path.parent)


def _empty_the_drives_cache(descriptor: int) -> None:
    """The fsync of macOS stops short of that."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # A network drive has no such call.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
