from collections.abc import Iterator
from contextlib import suppress
from os import SEEK_END
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage

LARGEST_PUT_BYTES = 5_000_000_000


class BucketFiles(S3Storage):  # type: ignore[misc]
    """An S3-compatible bucket, in which a deleted file is gone with all its versions and parts."""

    def keys_under(self, prefix: str) -> set[str]:
        """Those with anything left: a version behind a delete marker, or an unfinished upload."""
        root = self._normalize_name("")
        traces = [*self._versions(prefix), *self._unfinished(prefix)]
        return {each["Key"].removeprefix(root) for each in traces}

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
        size = content.seek(0, SEEK_END)
        if size > LARGEST_PUT_BYTES:
            return str(super()._save(name, content))
        content.seek(0)
        self.bucket.Object(self._normalize_name(name)).put(Body=content.file, ContentLength=size)
        return name

    def _open(self, name: str, mode: str = "rb") -> Any:
        # As an OSError, an outage fails a run and is never written into a report as a failed block.
        try:
            return super()._open(name, mode).open()
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"The bucket could not be read: {error}") from error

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
