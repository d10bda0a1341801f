"""From the rows of an uploaded file to event rows."""

from collections import Counter
from typing import Any

import polars as pl

from tessera_core.datasets.declarations import LARGEST_VALUE, values_in
from tessera_core.datasets.doubts import Kind
from tessera_core.datasets.events.archive import ArchiveWriter
from tessera_core.datasets.events.conditions import Read, RowFilter, holds
from tessera_core.datasets.events.survey import TALLY_KEYS, Survey
from tessera_core.datasets.models import Source
from tessera_core.entities.tombstones import living_ids
from tessera_core.tables.columns import column_key, factors
from tessera_core.tables.table import Table
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import laid_out

_FIRST_ROWS = 200


class EventReader:
    """Reads one file's `columns`, a part at a time. `read` gives other columns of it, if needed."""

    def __init__(self, source: Source, upload: Upload, read: Read) -> None:
        self._source = source
        self._upload = upload
        reading = source.reading_of(upload)
        first, names = laid_out(upload, reading.mapped, reading.layout, of_events=True).peek(
            reading.mapped, _FIRST_ROWS
        )
        self._values = [factors(each, names) for each in source.column_mapping.get("values", ())]
        self._amounts = {column_key(name): name for value in self._values for name in value}
        self.survey = Survey(source.column_mapping, list(self._amounts), first, names)
        self.columns = [*reading.mapped, *self._amounts.values(), *self.survey.kinds]
        statuses = [name for name, kind in self.survey.kinds.items() if kind == Kind.STATUS]
        earlier = (upload.synced.survey or {}) if hasattr(upload, "synced") else None
        self._where = RowFilter(
            source, read, statuses, None if earlier is None else earlier.get("order_columns", [])
        )
        self.skipped = Counter(rows_without_entity=0, rows_left_out=0)
        # Each value that `where` rules out and no row has had, by its place there.
        self._unmet = {
            (place, number): {"column": each["column"], "comparison": "=", "value": value}
            for place, each in enumerate(source.options.get("where", ()))
            if each["comparison"] in ("!=", "not_in")
            for number, value in enumerate(values_in(each["value"]))
        }

    @property
    def findings(self) -> dict[str, Any]:
        """What a `SourceFile` keeps as its `survey`, once every part has been read."""
        tally = self.survey.tally.group_by(TALLY_KEYS).agg(pl.sum("count")).sort(TALLY_KEYS)
        return {
            "tally": list(map(list, tally.rows())),
            "order_columns": self._where.order_columns,
            "unmet": list(map(list, self._unmet)),
        }

    def read(self, table: Table, archive: ArchiveWriter) -> None:
        """Archives `entity`, `time`, `type` and `event_id` where mapped, and `value0`, `value1`…

        Rows with no entity, and rows that `where` leaves out, are counted in `skipped`. Their other
        cells may hold anything, as those of a cancelled order often do.
        """
        source, mapping = self._source, self._source.column_mapping
        entities = living_ids(
            table, mapping["entity_id"], self._upload, source.entity_type, allow_empty=True
        )
        kept = entities.is_not_null()
        self.skipped["rows_without_entity"] += entities.null_count()
        table.ignore(~kept)
        self._unmet = {k: each for k, each in self._unmet.items() if not holds(table, **each).any()}
        for place in range(len(source.options.get("where", ()))):
            left_out = kept & ~self._where.holds(table, place)
            self.skipped["rows_left_out"] += int(left_out.sum())
            table.ignore(left_out)
            kept &= ~left_out

        times = table.times(mapping["occurred_at"], **source.time_options).to_physical()
        columns = {"entity": entities, "time": times}
        if "event_type" in mapping:
            columns["type"] = table.classes(mapping["event_type"])
        if "event_id" in mapping:
            columns["event_id"] = table.entity_ids(mapping["event_id"], allow_empty=True)
        numbers = {k: table.numbers(name, allow_empty=True) for k, name in self._amounts.items()}
        for position, names in enumerate(self._values):
            columns[f"value{position}"] = _values(table, names, numbers, kept)
        self.survey.add(table, kept, columns.get("type"), numbers)
        rows = pl.DataFrame(columns)
        # A row with no time is a violation, which fails the upload once all of them are known.
        archive.add(rows.filter(kept & times.is_not_null()))
        if "event_id" in mapping:
            left = rows.select("entity", "time", "event_id").filter(~kept)
            archive.add_left_out(left.drop_nulls(["entity", "event_id"]))


def _values(
    table: Table, names: list[str], numbers: dict[str, pl.Series], kept: pl.Series
) -> pl.Series:
    """An empty value adds nothing: a page view has no amount."""
    values, *others = (numbers[column_key(name)].fill_null(0.0) for name in names)
    for factor in others:
        # 3 * 0.1 must be the 0.3 that a column of totals would hold, and never -0.0.
        values = (values * factor).round_sig_figs(15) + 0.0
    table.flag(
        kept & ~(values.abs() <= LARGEST_VALUE),
        column=names[0],
        reason="value_too_large",
        message=f"An event's value may be {LARGEST_VALUE:.0e} at most. Use a larger unit.",
    )
    return values
