"""Forms in two steps: drop a file, then look at it and say what its columns are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from django import forms

from tessera_core.entities.crypto import tombstone_digests
from tessera_core.entities.models import Tombstone
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.forms import FirstStep, FormPage, Section
from tessera_core.tables.violations import UnusableFile, storable
from tessera_core.uploads.models import Upload
from tessera_core.uploads.pages import FilesField, store_file
from tessera_core.uploads.services import abandon_upload, require_usable

if TYPE_CHECKING:
    from tessera_core.tables.preview import Profile

SAMPLE_TEMPLATE = "datasets/sample.html"
SHOWN_ROWS = 5
SHOWN_COLUMNS = 30
_LONGEST_CELL = 60


@dataclass(frozen=True)
class Preview:
    upload: Upload
    columns: list["Profile"] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    fault: str = ""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def shown(self) -> list["Profile"]:
        return self.columns[:SHOWN_COLUMNS]

    def proposals(self, *roles: str) -> dict[str, str]:
        """For each role, the column that a bake-off would choose from this file alone."""
        from tessera_core.roles.proposals import propose  # Loads polars.

        return propose(self.columns, roles)

    def column(self, label: str, about: str = "", **options: Any) -> forms.Field:
        blank = "Choose a column" if options.get("required") else "None"
        return fields.one_of(label, self.names, about, **{"blank": blank} | options)


def sample_of(upload: Upload) -> Preview:
    from tessera_core.uploads.reading import quick_profiles_of  # Loads polars.

    try:
        columns = quick_profiles_of(upload)
    except UnusableFile as error:
        return Preview(upload, fault=error.message)
    cells = [each.part.text(each.name).head(SHOWN_ROWS) for each in columns if each.part]
    if len(cells) < len(columns):  # One that cannot be read may be the column of ids.
        return Preview(upload, columns)
    ids = zip(*(each.first_ids(SHOWN_ROWS) for each in columns), strict=True)
    rows = [
        [storable(cell[:_LONGEST_CELL]) for cell in row[:SHOWN_COLUMNS]]
        for row, as_ids in zip(zip(*cells, strict=True), ids, strict=True)
        if not _any_deleted(upload.environment_id, [*row, *filter(None, as_ids)])
    ]
    return Preview(upload, columns, rows)


def _any_deleted(environment_id: str, ids: list[str]) -> bool:
    """Nobody has yet said which column holds ids, or of what type, so any may."""
    addresses = {each.lower() for each in ids if "@" in each}  # These match without case.
    digests = tombstone_digests(environment_id, {*ids, *addresses})
    return Tombstone.objects.filter(environment_id=environment_id, digest__in=digests).exists()


def time_options(prefix: str = "") -> dict[str, forms.Field]:
    return {
        f"{prefix}options.timezone": fields.text(
            "Time zone", "For dates and times that name none.", example="Europe/Berlin"
        ),
        f"{prefix}options.time_format": fields.text(
            "Time format", "If the dates could be read two ways.", example="%d/%m/%Y"
        ),
        f"{prefix}options.repeated_hour": fields.one_of(
            "A time that clocks show twice",
            {"earlier": "Is the earlier", "later": "Is the later"},
            blank="Not declared",
        ),
        f"{prefix}options.decimal_mark": fields.one_of(
            "Decimal mark",
            {".": "A point: 1,234.5", ",": "A comma: 1.234,5"},
            blank="As the file shows",
        ),
    }


def entity_type_field(about: str = "Who or what a row is about.", **options: Any) -> forms.Field:
    return fields.text("Entity type", about, example="customer", **options)


class DropPage(FirstStep):
    button = "Upload and preview"
    file_about: ClassVar[str]
    for_source: ClassVar[bool] = False

    def sections(self) -> Sequence[Section]:
        drop = FilesField("CSV, Parquet or Excel file", for_source=self.for_source, required=True)
        return [Section("File", {"file": drop}, self.file_about)]

    def chosen(self, **values: Any) -> str:
        upload = store_file(self.actor, values["file"][0], is_for_source=self.for_source)
        if fault := sample_of(upload).fault:
            abandon_upload(self.actor, upload.id)
            raise InvalidArgument("unusable_file", fault, field="file")
        return upload.id


class MappingPage(FormPage):
    queryset = Upload.objects.all()

    @cached_property
    def sample(self) -> Preview:
        require_usable(self.record)
        return sample_of(self.record)
