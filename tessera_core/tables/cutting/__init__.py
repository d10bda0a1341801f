"""Cuts the rows of deleted entities out of a CSV or Parquet file, and changes nothing else."""

from collections.abc import Sequence
from contextlib import suppress

from tessera_core.tables.cutting.csv_cut import cut_csv
from tessera_core.tables.cutting.id_columns import IdColumn
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.outcome import (
    FAILURES,
    UNREADABLE_FILE,
    UNSEARCHABLE_FILE,
    CutResult,
    finished,
    kept,
)
from tessera_core.tables.cutting.parquet_cut import cut_parquet
from tessera_core.tables.cutting.search import search_file
from tessera_core.tables.reader import DataFile
from tessera_core.tables.signatures import check_signature


def cut_rows(file: DataFile, id_columns: Sequence[IdColumn], ids: Sequence[str]) -> CutResult:
    """Cuts the rows that any mapping attributes to one of the ids. No file makes it raise."""
    # An id that is not valid text is in no cell.
    mentions = Mentions(text for text in ids if text.encode(errors="replace").decode() == text)
    with suppress(*FAILURES):
        check_signature(file.data, file.format)
        cut_format = cut_parquet if file.format == "parquet" else cut_csv
        if cut := cut_format(file.data, id_columns, mentions, file.limits):
            return cut
    try:
        holds_id = search_file(file.data, mentions, file.limits)
    except FAILURES:
        return kept(UNSEARCHABLE_FILE)
    return kept(UNREADABLE_FILE) if holds_id else finished()
