"""Files that come from a form."""

from typing import IO, Any, cast

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from tessera_core.errors import InvalidArgument, ResourceExhausted
from tessera_core.projects.access import Actor
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import (
    byte_limit,
    open_upload,
    receive_bytes,
    unpack_within_limits,
)
from tessera_core.uploads.unpacking import is_packed, name_of_part

_FORMATS_BY_ENDING = {"pq": "parquet", "ndjson": "jsonl", "json": "jsonl"}


class _Unpacked(UploadedFile):  # type: ignore[type-arg]
    format: str


class _DropZone(forms.FileInput):
    """Below it, it asks which sheets or members to read, and keeps the answers."""

    allow_multiple_selected = True

    def __init__(self, attrs: dict[str, Any]) -> None:
        super().__init__(attrs)
        self.answers: list[tuple[str, str]] = []  # each a file's name, and a part of it
        self.offered: list[tuple[str, str]] = []
        self.open_files: list[Any] = []

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        # No file's name has a slash, so the first one parts it from the answer.
        answers = (each.partition("/") for each in data.getlist(_answer_name(name)))
        self.answers = list(dict.fromkeys((file, part) for file, _, part in answers))
        self.open_files = files.setlistdefault("") if files else []  # The request closes these.
        return super().value_from_datadict(data, files, name)

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        zone = super().render(name, value, attrs, renderer)
        choices = [(*each, each in self.answers) for each in self.offered]
        if not choices:
            return zone
        facts = {"name": _answer_name(name), "choices": choices, "several": self.attrs["multiple"]}
        return zone + SafeString(render_to_string("kit/parts.html", facts))


def _answer_name(name: str) -> str:
    return f"{name.replace('.', '-')}-part"


class FilesField(forms.FileField):
    """A drop zone. Its value is a list of plain files, of one unless `most` allows more."""

    widget: _DropZone

    def __init__(
        self,
        label: str,
        about: str = "",
        *,
        for_source: bool = False,
        most: int = 1,
        **options: Any,
    ) -> None:
        self._most, self._for_source = most, for_source
        self._limit = byte_limit(for_source)
        widget = _DropZone({"multiple": most > 1, "data-limit": self._limit})
        options = {"required": False, "max_length": 255} | options
        super().__init__(label=label, help_text=about, widget=widget, **options)

    def clean(self, data: Any, initial: Any = None) -> list["UploadedFile[bytes]"]:
        files = [file for each in data or [None] if (file := forms.FileField.clean(self, each))]
        self.widget.offered = list(self.widget.answers)
        wanted = [(file, part) for file in files for part in self._parts_of(file)]
        if len(wanted) > self._most:
            raise forms.ValidationError(f"Choose at most {self._most}.")
        for file in files:
            if file.size > self._limit:
                raise forms.ValidationError(
                    f"{file.name} is over the limit of {self._limit:,} bytes. Leave out the "
                    "columns that are not needed, or save it as Parquet."
                )
        plain, faults = [], []
        for file, part in wanted:
            try:
                plain.append(self._plain(file, part))
            except (InvalidArgument, ResourceExhausted) as refusal:
                faults.append(refusal.message)
                if refusal.reason == "part_not_found":
                    self.widget.offered.remove((file.name, part or ""))
                choices = [(file.name, each.settings["part"]) for each in refusal.remedies]
                self.widget.offered += [e for e in choices if e not in self.widget.offered]
        if faults:
            raise forms.ValidationError(faults)
        return plain

    def _parts_of(self, file: "UploadedFile[bytes]") -> list[str | None]:
        return [part for name, part in self.widget.answers if name == file.name] or [None]

    def _plain(self, file: "UploadedFile[bytes]", part: str | None) -> "UploadedFile[bytes]":
        name, stream = file.name or "file", cast(IO[bytes], file)
        if not is_packed(stream, name=name, part=part):
            return file
        spool = storage.spool()
        plain = _Unpacked(spool, name_of_part(name, part))
        self.widget.open_files.append(plain)
        table = unpack_within_limits(
            stream, spool, name=name, part=part, is_for_source=self._for_source
        )
        plain.format, plain.size = table.format, table.size
        return plain


def store_file(actor: Actor, file: "UploadedFile[bytes]", **fields: Any) -> Upload:
    """`fields` are those of `open_upload`. The file's ending gives its format."""
    name = file.name or "file"
    ending = file.format if isinstance(file, _Unpacked) else name.rpartition(".")[2].lower()
    named = _FORMATS_BY_ENDING.get(ending, ending)
    file_format = named if named in Upload.Format.values else Upload.Format.CSV
    upload = open_upload(actor, file_name=name, format=file_format, **fields)
    return receive_bytes(upload, stream=cast(IO[bytes], file), size=file.size or 0)
