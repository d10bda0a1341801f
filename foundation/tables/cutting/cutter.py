"""Chooses how to treat a file: cut it by its format, or search it when it cannot be read."""

from collections.abc import Sequence
from contextlib import suppress

from foundation.tables.cutting import outcome
from foundation.tables.cutting.csv_cut import cut_csv
from foundation.tables.cutting.failures import FAILURES
from foundation.tables.cutting.id_columns import IdColumn
from foundation.tables.cutting.mentions import Mentions
from foundation.tables.cutting.parquet_cut import cut_parquet
from foundation.tables.cutting.search import search_file
from foundation.tables.layout import Limits
from foundation.tables.signatures import check_signature


def cut_rows(
    data: bytes,
    *,
    file_format: str,
    id_columns: Sequence[IdColumn],
    ids: Sequence[str],
    limits: Limits,
) -> outcome.Cut:
    """Cuts the rows that any mapping attributes to one of the ids. No file makes it raise."""
    # An id that is not valid text is in no cell.
    mentions = Mentions(text for text in ids if text.encode(errors="replace").decode() == text)
    with suppress(*FAILURES):
        check_signature(data, file_format)
        cut_format = cut_parquet if file_format == "parquet" else cut_csv
        if cut := cut_format(data, id_columns, mentions, limits):
            return cut
    try:
        holds_id = search_file(data, mentions, limits)
    except FAILURES:
        return outcome.kept(outcome.UNSEARCHABLE_FILE)
    return outcome.kept(outcome.UNREADABLE_FILE) if holds_id else outcome.finished()
