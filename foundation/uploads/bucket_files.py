from collections.abc import Iterator
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage


class BucketFiles(S3Storage):  # type: ignore[misc]
    """An S3-compatible bucket, in which a deleted file is gone with all its versions."""

    def keys_under(self, prefix: str) -> set[str]:
        """Those with any version left, even one behind a delete marker."""
        root = self._normalize_name("")
        return {each["Key"].removeprefix(root) for each in self._versions(prefix)}

    def delete(self, name: str) -> None:
        key = self._normalize_name(name)
        for version in list(self._versions(name)):
            if version["Key"] == key:  # The listing also has longer keys that start alike.
                self.connection.meta.client.delete_object(
                    Bucket=self.bucket_name, Key=key, VersionId=version["VersionId"]
                )

    def _open(self, name: str, mode: str = "rb") -> Any:
        # As an OSError, an outage fails a run and is never written into a report as a failed block.
        try:
            return super()._open(name, mode).open()
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"The bucket could not be read: {error}") from error

    def _versions(self, prefix: str) -> Iterator[dict[str, Any]]:
        pages = self.connection.meta.client.get_paginator("list_object_versions")
        for page in pages.paginate(Bucket=self.bucket_name, Prefix=self._normalize_name(prefix)):
            yield from page.get("Versions", ())
            yield from page.get("DeleteMarkers", ())
