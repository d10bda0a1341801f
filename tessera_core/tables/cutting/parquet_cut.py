"""Decides whether a Parquet file is left alone, rewritten, or kept for review."""

from collections.abc import Sequence
from contextlib import suppress

from tessera_core.tables.cutting import outcome
from tessera_core.tables.cutting.failures import FAILURES
from tessera_core.tables.cutting.id_columns import IdColumn
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.parquet_metadata import metadata_names_id
from tessera_core.tables.cutting.parquet_rewrite import rewrite_parquet
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.cutting.parquet_survey import (
    count_naming_rows,
    find_owners,
    has_unused_mention,
)
from tessera_core.tables.layout import Limits


def cut_parquet(
    data: bytes, id_columns: Sequence[IdColumn], mentions: Mentions, limits: Limits
) -> outcome.Cut | None:
    """None when no mapping can read the file."""
    source = ParquetSource(data, limits)
    if (owners := find_owners(source, id_columns, mentions)) is None:
        return None
    rows = int(owners.is_own.sum())
    try:
        other_rows = count_naming_rows(source, owners, mentions)
        if metadata_names_id(source, mentions):
            return outcome.kept(outcome.ID_IN_METADATA, rows, other_rows)
        if not rows and not has_unused_mention(source, mentions):
            return outcome.finished(None, 0, other_rows)
    except FAILURES:
        # Validation reads only the mapped columns, so the others can still be damaged or vast.
        return outcome.kept(outcome.UNFAITHFUL_REWRITE if rows else outcome.UNSEARCHABLE_FILE, rows)
    with suppress(*FAILURES):
        written = rewrite_parquet(source, ~owners.is_own)
        if written and not has_unused_mention(written, mentions):
            return outcome.finished(written.data, rows, other_rows)
    return outcome.kept(outcome.UNFAITHFUL_REWRITE, rows, other_rows)
