"""Which columns a newer file has, given the one that was graded."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from comparators.models import ScoreFile
from comparators.services import lasting_options, register_score_file
from tessera_core.datasets.models import NO_TIME, ROW_COLUMN, TURN_COLUMN
from tessera_core.errors import InvalidArgument
from tessera_core.projects.access import Actor
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import require_usable
from tessera_flows.deliveries.declarations import FreshFile
from tessera_flows.deliveries.models import FreshScores

if TYPE_CHECKING:
    from tessera_core.tables.preview import FileColumn


class NewerFile:
    """`name` is what remedies call it."""

    def __init__(self, actor: Actor, upload_id: str, name: str) -> None:
        from tessera_core.uploads.reading import quick_profiles_of  # Loads polars.

        self.upload = actor.get(Upload.objects.all(), upload_id)
        require_usable(self.upload)
        self._name = name
        self._columns: Sequence[FileColumn] = []
        with suppress(UnusableFile):
            self._columns = quick_profiles_of(self.upload)

    def lacks(self, column: str) -> bool:
        """False of a file that cannot be previewed, so that reading it says what is wrong."""
        return bool(self._columns) and column_key(column) not in (e.key for e in self._columns)

    def id_column(self, graded: str) -> str:
        from tessera_core.tables.column_names import AN_ID, named  # Loads polars.

        if graded != ROW_COLUMN and not self.lacks(graded):
            return graded
        if len(ids := named(self._columns, AN_ID)) == 1 and len(self._columns) == 1:
            return ids[0].name
        # Its first line is not quoted back: in a file with no header, that is someone's id.
        wanted = "of ids" if graded == ROW_COLUMN else repr(graded)
        names = [each.name for each in ids] or ["customer_id"]
        raise InvalidArgument(
            "id_column_required",
            f"{self._name} has no column {wanted}. Name its column of ids, or add a header line.",
            remedies=[
                Remedy("entity_id", "Read its ids from this", {"entity_id": n}, not ids, self._name)
                for n in names
            ],
        )

    def time_column(self, graded: str | None, *, is_timeless: bool) -> str | None:
        """None if it has no times, and so takes the one that the request gives."""
        from tessera_core.tables import column_names as names  # Loads polars.

        if graded and graded != TURN_COLUMN:
            has_some = any(
                each.kind == "time" or names.is_named(each, names.ANY_TIME)
                for each in self._columns
            )
            return None if self.lacks(graded) and not has_some else graded
        found = names.named(self._columns, names.WHEN_SCORED, names.WHEN_OBSERVED)
        return found[0].name if is_timeless and len(found) == 1 else None

    def require_time(self, as_of: str | None) -> str:
        if as_of:
            return as_of
        raise InvalidArgument(
            "as_of_required",
            f"{self._name} has no column of times. Say which moment it is about, as `as_of`.",
            remedies=[Remedy("as_of", "Give that moment", {"as_of": "2026-03-01"}, True)],
            field="as_of",
        )


def register_fresh_scores(
    actor: Actor, graded: ScoreFile, given: FreshFile, *, name: str, as_of: str | None
) -> FreshScores:
    """`name` is the file's in remedies, and `as_of` the time of one that has none."""
    file, own = NewerFile(actor, given["upload_id"], name), given.get("column_mapping", {})
    mapping: dict[str, Any] = graded.column_mapping | own
    options = lasting_options(graded.options) | given.get("options", {})
    if "score" in own:
        mapping.pop("scores", None)
    if "entity_id" not in own:
        mapping["entity_id"] = file.id_column(mapping["entity_id"])
    if "as_of" not in own:
        column = mapping.pop("as_of", None)
        is_timeless = column == TURN_COLUMN or graded.options.get("as_of_value") == NO_TIME
        if "as_of_value" not in options:
            if column := file.time_column(column, is_timeless=is_timeless):
                mapping["as_of"] = column
            else:
                options["as_of_value"] = file.require_time(as_of)
    return register_score_file(
        actor,
        FreshScores,
        name=graded.name,
        upload_id=file.upload.id,
        column_mapping=mapping,
        options=options,
        entity_type=graded.known_entity_type or "",
    )
