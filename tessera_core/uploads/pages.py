"""Files that come from a form."""

from typing import IO, Any, cast

from django import forms
from django.core.files.uploadedfile import UploadedFile

from tessera_core.projects.access import Actor
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import byte_limit, open_upload, receive_bytes

_FORMATS_BY_ENDING = {"pq": "parquet", "ndjson": "jsonl", "json": "jsonl"}


class _DropZone(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    """A drop zone. Its value is a list, of one file unless `most` allows more."""

    def __init__(
        self,
        label: str,
        about: str = "",
        *,
        for_source: bool = False,
        most: int = 1,
        **options: Any,
    ) -> None:
        self._most = most
        self._limit = byte_limit(for_source)
        widget = _DropZone({"multiple": most > 1, "data-limit": self._limit})
        options = {"required": False, "max_length": 255} | options
        super().__init__(label=label, help_text=about, widget=widget, **options)

    def clean(self, data: Any, initial: Any = None) -> list["UploadedFile[bytes]"]:
        files = [file for each in data or [None] if (file := forms.FileField.clean(self, each))]
        if len(files) > self._most:
            raise forms.ValidationError(f"Choose at most {self._most}.")
        for file in files:
            if file.size > self._limit:
                raise forms.ValidationError(
                    f"{file.name} is over the limit of {self._limit:,} bytes. Leave out the "
                    "columns that are not needed, or save it as Parquet."
                )
        return files


def store_file(actor: Actor, file: "UploadedFile[bytes]", **fields: Any) -> Upload:
    """`fields` are those of `open_upload`. The file's ending gives its format."""
    name = file.name or "file"
    ending = name.rpartition(".")[2].lower()
    named = _FORMATS_BY_ENDING.get(ending, ending)
    file_format = named if named in Upload.Format.values else Upload.Format.CSV
    upload = open_upload(actor, file_name=name, format=file_format, **fields)
    return receive_bytes(upload, stream=cast(IO[bytes], file), size=file.size or 0)
