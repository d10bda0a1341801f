"""One table that holds the scores too. Its rows need no join, so they may lack what joins need.

A copy of it gets an id for each row if it has none, or else a turn for each of an id's rows if
nothing tells them apart. From there on it is read like any other file.
"""

from datetime import datetime
from io import BytesIO

import polars as pl

from tessera_core.datasets.models import NO_TIME, ROW_COLUMN, TURN_COLUMN
from tessera_core.entities.rewriting import drop_deleted
from tessera_core.entities.services import Reading
from tessera_core.entities.versions import inherit_as_a_conversion, types_of
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.tables.columns import column_key
from tessera_core.tables.table import Table
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import laid_out, read_upload
from tessera_core.uploads.services import open_upload, receive_bytes
from tessera_flows.bakeoffs.files import InputFile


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
    # No record will hold the original, so none would cut from it those who were deleted before.
    if id_column and upload.is_open and types_of(upload) == {entity_type}:
        drop_deleted(upload, Reading(id_column, required, None), entity_type, attempt)
    table, names = laid_out(upload, required, None).read_every_column(required)
    names = [each for each in names if column_key(each) not in (ROW_COLUMN, TURN_COLUMN)]
    if id_column:
        added = _turns(table, id_column, outcomes, names)
        mapping["observed_at"] = TURN_COLUMN
        del file.options["observed_at_value"]
    else:
        added = _row_ids(table, names)
        mapping["entity_id"] = ROW_COLUMN
    table.raise_violations()
    content = _written([*(table.stored(e).alias(e) for e in names), added], table, upload.format)
    copy = open_upload(actor, file_name=upload.file_name, format=upload.format, is_for_source=True)
    copy = receive_bytes(copy, stream=BytesIO(content), size=len(content))
    inherit_as_a_conversion(copy, upload)
    return copy


def _required(file: InputFile) -> list[str]:
    return [*filter(None, [file.mapping["entity_id"]]), *file.mapping["labels"]]


def _row_ids(table: Table, names: list[str]) -> pl.Series:
    """No bare numbers, which a deletion could take for a customer's."""
    for name in names:
        if table.stored(name).dtype == pl.String:
            table.flag_totals(name)
    numbers = pl.int_range(1, table.row_count + 1, eager=True).cast(pl.String)
    return ("row-" + numbers.str.zfill(len(str(table.row_count)))).alias(ROW_COLUMN)


def _turns(table: Table, id_column: str, outcomes: list[str], names: list[str]) -> pl.Series:
    """A second for each row. An entity's last one stands for it on a list, so they are shuffled.

    Neither the file's order, which may follow a score, nor the other columns decide which outcome
    comes last: the same outcomes must give the same targets, or attempts would go uncounted.
    """

    def hashed(columns: list[str]) -> pl.Series:
        cells = (table.stored(name).alias(str(place)) for place, name in enumerate(columns))
        return pl.DataFrame(list(cells)).hash_rows()

    rows = pl.DataFrame(
        {"id": table.entity_ids(id_column), "outcome": hashed(outcomes), "row": hashed(names)}
    )
    rows = rows.with_columns(row=pl.col("row").rank("ordinal").over("id", "outcome"))
    turn = pl.col("drawn").rank("ordinal").over("id") - 1
    moment = pl.lit(datetime.fromisoformat(NO_TIME)) + pl.duration(seconds=turn)
    return rows.with_columns(drawn=rows.hash_rows()).select(moment.alias(TURN_COLUMN)).to_series()


def _written(columns: list[pl.Series], table: Table, file_format: str) -> bytes:
    """Cell for cell, and with the same delimiter, so that its numbers and times read alike."""
    frame, file = pl.DataFrame(columns), BytesIO()
    if file_format == Upload.Format.PARQUET:
        frame.write_parquet(file, compression="lz4")
    else:
        delimiter = table.layout_so_far.delimiter or ","
        frame.write_csv(file, separator=delimiter, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return file.getvalue()
