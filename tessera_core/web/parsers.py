"""Reading a request's JSON, query string and form files."""

import json
from collections import Counter
from collections.abc import Mapping
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler, MemoryFileUploadHandler
from django.http import QueryDict
from rest_framework.parsers import BaseParser

from tessera_core.errors import InvalidArgument, ResourceExhausted

# A form is parsed in the smallest of its handlers' chunks, and Django's own are slow.
_CHUNK_BYTES = 1 << 20


class BoundedJson(BaseParser):
    media_type = "application/json"

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        limit = settings.TESSERA_MAX_JSON_BYTES
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise ResourceExhausted(
                "body_too_large", f"A JSON body may be {limit:,} bytes at most.", limit_bytes=limit
            )
        try:
            fields = msgspec.json.decode(body, type=dict)
            # msgspec, which is the stricter otherwise, lets a repeated key replace the first.
            json.loads(body, object_pairs_hook=_refuse_repeats, parse_int=str)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidArgument(
                "invalid_json", f"The body must be one JSON object in UTF-8. {error}"
            ) from None
        return fields


def _refuse_repeats(entries: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in entries).items():
        if count > 1:
            message = f"The key {key[:80]!a} is in one object more than once. Give it once."
            raise InvalidArgument("repeated_key", message)


class Unambiguous(QueryDict):
    """Where Django takes a name's last value, this refuses. `getlist` still gives them all."""

    @classmethod
    def of(cls, given: QueryDict) -> Any:
        copy = cls(mutable=True)
        for name, values in given.lists():
            copy.setlist(name, values)
        return copy

    def __getitem__(self, name: str) -> Any:
        if len(set(self.getlist(name))) > 1:
            message = f"`{name[:80]}` is given more than once, and takes one value."
            raise InvalidArgument("repeated_parameter", message, field=name[:80])
        return super().__getitem__(name)


class SmallFiles(MemoryFileUploadHandler):
    chunk_size = _CHUNK_BYTES


class NamelessFiles(FileUploadHandler):
    """Spools a form's large files. Django's have names, so a crash would hide them from erasure."""

    chunk_size = _CHUNK_BYTES

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        spool = TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR)  # noqa: SIM115
        self.file: UploadedFile[bytes] = UploadedFile(
            spool, self.file_name, self.content_type, 0, self.charset, self.content_type_extra
        )

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.file.write(raw_data)

    def file_complete(self, file_size: int) -> "UploadedFile[bytes]":
        self.file.seek(0)
        self.file.size = file_size
        return self.file
