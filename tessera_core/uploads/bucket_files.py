import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage

LARGEST_PUT_BYTES = 5_000_000_000
_FETCHED_BYTES = 1 << 16  # at the least


class BucketFiles(S3Storage):  # type: ignore[misc]
    """An S3-compatible bucket, in which a deleted file is gone with all its versions and parts."""

    def keys_under(self, prefix: str) -> set[str]:
        """Those with anything left: a version behind a delete marker, or an unfinished upload."""
        root = self._normalize_name("")
        traces = [*self._versions(prefix), *self._unfinished(prefix)]
        return {each["Key"].removeprefix(root) for each in traces}

    def open_in_place(self, name: str) -> IO[bytes]:
        with _as_os_error():
            if not self.exists(name):
                raise FileNotFoundError(name)
            ranges = _Ranges(self.bucket.Object(self._normalize_name(name)))
        return io.BufferedReader(ranges, _FETCHED_BYTES)

    def delete(self, name: str) -> None:
        client = self.connection.meta.client
        place = {"Bucket": self.bucket_name, "Key": self._normalize_name(name)}
        # The listings also have longer keys that start alike.
        for upload in list(self._unfinished(name)):
            if upload["Key"] == place["Key"]:
                with suppress(client.exceptions.NoSuchUpload):  # It has just ended.
                    client.abort_multipart_upload(**place, UploadId=upload["UploadId"])
        for version in list(self._versions(name)):
            if version["Key"] == place["Key"]:
                client.delete_object(**place, VersionId=version["VersionId"])

    def _save(self, name: str, content: Any) -> str:
        """In one request if it fits, since some stores cannot list the parts that a crash left."""
        size = content.seek(0, io.SEEK_END)
        if size > LARGEST_PUT_BYTES:
            return str(super()._save(name, content))
        content.seek(0)
        self.bucket.Object(self._normalize_name(name)).put(Body=content.file, ContentLength=size)
        return name

    def _open(self, name: str, mode: str = "rb") -> Any:
        with _as_os_error():
            return super()._open(name, mode).open()

    def _versions(self, prefix: str) -> Iterator[dict[str, Any]]:
        for page in self._pages("list_object_versions", prefix):
            yield from page.get("Versions", ())
            yield from page.get("DeleteMarkers", ())

    def _unfinished(self, prefix: str) -> Iterator[dict[str, Any]]:
        for page in self._pages("list_multipart_uploads", prefix):
            yield from page.get("Uploads", ())

    def _pages(self, listing: str, prefix: str) -> Any:
        pages = self.connection.meta.client.get_paginator(listing)
        return pages.paginate(Bucket=self.bucket_name, Prefix=self._normalize_name(prefix))


class _Ranges(io.RawIOBase):
    """An object of which each read is one request."""

    def __init__(self, stored: Any) -> None:
        self._stored, self._size, self._place = stored, int(stored.content_length), 0

    def readinto(self, buffer: Any) -> int:
        end = min(self._place + len(buffer), self._size)
        if end <= self._place:
            return 0
        with _as_os_error():
            block = self._stored.get(Range=f"bytes={self._place}-{end - 1}")["Body"].read()
        buffer[: len(block)] = block
        self._place += len(block)
        return len(block)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def seekable(self) -> bool:
        return True

    readable = seekable


@contextmanager
def _as_os_error() -> Iterator[None]:
    """So that an outage fails a run, and is never written into a report as a failed block."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"The bucket could not be read: {error}") from error
