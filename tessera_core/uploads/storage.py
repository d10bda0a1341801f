"""Stored files. Each is written once under a new key, and checked whenever it is read."""

import hashlib
import io
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any, cast

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import InterfaceError, OperationalError, connection

from tessera_core.jobs.failures import JobFailure
from tessera_core.projects.ids import new_id
from tessera_core.projects.models import ScopedRecord
from tessera_core.uploads.references import NamedFile, named_files, unreferenced

BLOCK_BYTES = 1 << 20
_REMEDY = "Restore it from a backup, or upload it anew."


@dataclass(frozen=True)
class StoredFile:
    key: str
    fingerprint: str


def spool() -> IO[bytes]:
    """A nameless file in the data folder, since the system's own may be small or shared."""
    return TemporaryFile(dir=settings.TESSERA_DATA_DIR)


def folder_of(owner: ScopedRecord) -> str:
    return f"{owner.environment_id}/{owner._meta.model_name}/{owner.id}"


def keys_under(prefix: str) -> set[str]:
    keys: set[str] = default_storage.keys_under(prefix)  # type: ignore[attr-defined]
    return keys


def store(owner: ScopedRecord, content: IO[bytes], *, prefix: str = "") -> StoredFile:
    """All of a file that can seek. It is hashed on its way into the store."""
    content.seek(0)
    hashed = _Hashed(content)
    key = f"{folder_of(owner)}/{prefix}{new_id('file')}"
    key = default_storage.save(key, _InBlocks(cast(IO[bytes], hashed)))
    return StoredFile(key, hashed.digest.hexdigest())


class _InBlocks(File):  # type: ignore[type-arg]
    DEFAULT_CHUNK_SIZE = BLOCK_BYTES


class _Hashed(io.RawIOBase):
    """Hashes each byte the first time that it is read. A bucket's client may read twice."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._hashed = file, 0
        self.digest = hashlib.sha256()

    def read(self, size: int = -1) -> bytes:
        seen = self._hashed - self._file.tell()
        block = self._file.read(size)
        if 0 <= seen < len(block):
            self.digest.update(block[seen:])
            self._hashed += len(block) - seen
        return block

    def seek(self, *place: Any) -> int:
        return self._file.seek(*place)

    def seekable(self) -> bool:
        return True

    readable = seekable


class Drafts:
    """The files that one job has stored for a record."""

    def __init__(self, owner: ScopedRecord) -> None:
        self.owner = owner
        self.keys: list[str] = []

    def store(self, content: IO[bytes], *, prefix: str = "") -> StoredFile:
        stored = store(self.owner, content, prefix=prefix)
        self.keys.append(stored.key)
        return stored


@contextmanager
def drafts(owner: ScopedRecord) -> Iterator[Drafts]:
    """Files stored inside are thrown away unless the block ends well."""
    files = Drafts(owner)
    try:
        yield files
    except BaseException as error:
        # A server that was cut off may yet commit, so then a later sweep has to decide.
        is_cut_off = isinstance(error, OperationalError | InterfaceError)
        if connection.vendor == "sqlite" or not is_cut_off:
            # An interrupt can come just after the commit that made one of them the only copy.
            for key in unreferenced(files.keys):
                discard(key)
        raise


def open_verified(file: StoredFile, *, owner_id: str) -> IO[bytes]:
    with ExitStack() as unless_it_passes:
        stored = unless_it_passes.enter_context(_open(file, owner_id, default_storage.open))
        _check(file, owner_id, hashlib.file_digest(stored, "sha256"))  # type: ignore[call-overload]
        unless_it_passes.pop_all()
    stored.seek(0)
    return stored


def read_verified(file: StoredFile, *, owner_id: str) -> bytes:
    with _open(file, owner_id, default_storage.open) as stored:
        data = stored.read()
    _check(file, owner_id, hashlib.sha256(data))
    return data


def open_unverified(file: StoredFile, *, owner_id: str) -> IO[bytes]:
    """For a glance that decides nothing. Only the bytes that are read are fetched."""
    return _open(file, owner_id, default_storage.open_in_place)  # type: ignore[attr-defined]


def _open(file: StoredFile, owner_id: str, opener: Callable[[str], Any]) -> IO[bytes]:
    if not file.key:
        message = f"The stored files of {owner_id} were purged. Upload the original files again."
        raise JobFailure("files_purged", message, details={"id": owner_id})
    try:
        return cast(IO[bytes], opener(file.key))
    except FileNotFoundError:
        message = f"The stored file of {owner_id} is gone. {_REMEDY}"
        raise JobFailure("file_missing", message, details={"id": owner_id}) from None


def _check(file: StoredFile, owner_id: str, digest: "hashlib._Hash") -> None:
    if digest.hexdigest() != file.fingerprint:
        message = f"The stored file of {owner_id} no longer has its recorded fingerprint. {_REMEDY}"
        raise JobFailure("file_fingerprint_mismatch", message, details={"id": owner_id})


def discard(key: str) -> None:
    """Call it only once the transaction that freed the file has committed."""
    default_storage.delete(key)


def sweep(garbage: Collection[str]) -> None:
    """Discards files of one environment that no record names, unless one may be a last copy.

    A record whose file is missing shows that the database may be behind the store. Then only the
    leftovers of records that are whole can go, and it raises a JobFailure if there are others.
    """
    if not garbage:
        return
    prefix = f"{min(garbage).partition('/')[0]}/"
    named = list(named_files(prefix))
    folders = {_folder(key) for key in garbage}
    lost = _lost(named, keys_under(prefix), folders)
    harmed = {each.record_id for each in lost}
    whole = {_folder(each.key) for each in named}
    whole -= {_folder(each.key) for each in named if each.record_id in harmed}
    held = sorted(key for key in garbage if lost and _folder(key) not in whole)
    for key in set(garbage).difference(held):
        discard(key)
    if held:
        raise JobFailure(
            "file_missing",
            f"The stored file of {lost[0].record_id} is gone, so files that no record names were "
            f"kept, in case one is its last copy: {len(held):,}, such as {held[0]}. Restore the "
            "missing file from a backup, or move those out of the store.",
            details={"id": lost[0].record_id},
        )


def records_missing_a_file(environment_id: str, listed: set[str]) -> set[str]:
    """`listed` are the keys that the store has for the environment."""
    named = list(named_files(f"{environment_id}/"))
    return {each.record_id for each in _lost(named, listed, set())}


def _lost(named: list[NamedFile], listed: set[str], folders: set[str]) -> list[NamedFile]:
    # A bucket also lists what is behind a delete marker, so beside the garbage it is asked again.
    doubtful = (each for each in named if each.key not in listed or _folder(each.key) in folders)
    gone = [each for each in doubtful if not default_storage.exists(each.key)]
    freed_meanwhile = unreferenced([each.key for each in gone])
    return [each for each in gone if each.key not in freed_meanwhile]


def _folder(key: str) -> str:
    return key.rpartition("/")[0]
