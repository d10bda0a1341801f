"""One table that holds the scores too. Its rows need no join, so they may lack what joins need.

A copy of it gets an id for each row if it has none, or else a turn for each of an id's rows if
nothing tells them apart. From there on it is read like any other file.
"""

from collections.abc import Iterable
from datetime import datetime
from io import BytesIO

import polars as pl

from tessera_core.datasets.models import NO_TIME, ROW_COLUMN, TURN_COLUMN
from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities.rewriting import drop_deleted
from tessera_core.entities.services import Reading
from tessera_core.entities.versions import inherit_as_a_conversion, types_of
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.remedies import Remedy
from tessera_core.roles.own_key import id_like
from tessera_core.tables.columns import column_key
from tessera_core.tables.options import TIME_OPTIONS
from tessera_core.tables.table import Table
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import laid_out, read_upload
from tessera_core.uploads.services import open_upload, receive_bytes
from tessera_flows.bakeoffs.files import InputFile


def require_no_hindsight(file: InputFile) -> None:
    if not (columns := file.mapping.get("scored_at")):
        return
    own = list(filter(None, [file.mapping.get("observed_at")]))
    table = read_upload(file.uploads[0], [*own, *columns])
    rule = {name: file.options.get(name) for name in TIME_OPTIONS}
    moment = file.options.get("observed_at_value")
    limit = table.times(own[0], **rule) if own else datetime.fromisoformat(str(moment))
    words = "If the scores use only what was known at each row's time, go by that alone"
    for column in columns:
        table.flag(
            table.times(column, **rule) > limit,
            column=column,
            reason="point_in_time_violation",
            message="It was scored after the row's own time, when the outcome may have been known.",
            remedies=[Remedy("score_times", words, {"scored_at": []})],
        )
    table.raise_violations()


def needs_keys(file: InputFile) -> bool:
    if not (id_column := file.mapping["entity_id"]):
        return True
    if file.options.get("observed_at_value") != NO_TIME:
        return False
    ids = read_upload(file.uploads[0], _required(file)).entity_ids(id_column)
    return bool(ids.drop_nulls().is_duplicated().any())


def keyed_copy(actor: Actor, file: InputFile, entity_type: str, attempt: Attempt) -> Upload:
    """Also maps the file to the column that was added."""
    [upload], mapping, required = file.uploads, file.mapping, _required(file)
    id_column, outcomes = mapping["entity_id"], mapping["labels"]
    # A column that is not the id here may still be that of someone who was deleted.
    others = [] if id_column else [each.name for each in id_like(file.columns)]
    readings = [(id_column, entity_type)] if id_column else [(e, UNKNOWN_TYPE) for e in others]

    def drop_the_deleted(holder: Upload) -> None:
        for column, kind in readings:
            drop_deleted(holder, Reading(column, [column, *outcomes], None), kind, attempt)

    if upload.is_open and types_of(upload) == {entity_type}:  # No record will do it for this one.
        drop_the_deleted(upload)
    table, names = laid_out(upload, required, None).read_every_column(required)
    names = [each for each in names if column_key(each) not in (ROW_COLUMN, TURN_COLUMN)]
    if id_column:
        added = _turns(table, id_column, outcomes, names)
        mapping["observed_at"] = TURN_COLUMN
        del file.options["observed_at_value"]
    else:
        added = _row_ids(table, outcomes, names)
        mapping["entity_id"] = ROW_COLUMN
    table.raise_violations()
    content = _written([*(table.stored(e).alias(e) for e in names), added], table, upload.format)
    copy = open_upload(actor, file_name=upload.file_name, format=upload.format, is_for_source=True)
    copy = receive_bytes(copy, stream=BytesIO(content), size=len(content))
    inherit_as_a_conversion(copy, upload)
    if others:
        drop_the_deleted(copy)
    return copy


def _required(file: InputFile) -> list[str]:
    return [*filter(None, [file.mapping["entity_id"]]), *file.mapping["labels"]]


def _row_ids(table: Table, outcomes: list[str], names: list[str]) -> pl.Series:
    """No bare numbers, which a deletion could take for a customer's."""
    for name in names:
        if table.stored(name).dtype == pl.String:
            table.flag_totals(name)
    numbers = _shuffled(table, None, outcomes, names).cast(pl.String)
    return ("row-" + numbers.str.zfill(len(str(table.row_count)))).alias(ROW_COLUMN)


def _turns(table: Table, id_column: str, outcomes: list[str], names: list[str]) -> pl.Series:
    """A second for each row. An entity's last one stands for it on a list."""
    turn = pl.lit(_shuffled(table, id_column, outcomes, names) - 1)
    moment = pl.lit(datetime.fromisoformat(NO_TIME)) + pl.duration(seconds=turn)
    return pl.select(moment.alias(TURN_COLUMN)).to_series()


def _shuffled(
    table: Table, id_column: str | None, outcomes: list[str], names: list[str]
) -> pl.Series:
    """Each row's place among those of its id, or among all, from 1.

    Neither the file's order, which may follow a score, nor its other columns decide which outcome
    has which place: the same outcomes must give the same targets, or attempts would go uncounted.
    """

    def hashed(columns: Iterable[pl.Series]) -> pl.Series:
        return pl.DataFrame([e.alias(str(at)) for at, e in enumerate(columns)]).hash_rows()

    rows = pl.DataFrame(
        {
            "id": table.entity_ids(id_column) if id_column else 0,
            "outcome": hashed(map(table.classes, outcomes)),
            "row": hashed(map(table.stored, names)),
        }
    )
    rows = rows.with_columns(pl.col("row").rank("ordinal").over("id", "outcome"))
    rows = rows.with_columns(drawn=rows.hash_rows())
    return rows.select(pl.col("drawn").rank("ordinal").over("id")).to_series()


def _written(columns: list[pl.Series], table: Table, file_format: str) -> bytes:
    """Cell for cell, and with the same delimiter, so that its numbers and times read alike."""
    frame, file = pl.DataFrame(columns), BytesIO()
    if file_format == Upload.Format.PARQUET:
        frame.write_parquet(file, compression="lz4")
    else:
        delimiter = table.layout_so_far.delimiter or ","
        frame.write_csv(file, separator=delimiter, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return file.getvalue()
