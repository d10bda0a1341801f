"""Cuts records out of a CSV file and leaves every other byte as it was."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from tessera_core.tables.columns import locate_columns
from tessera_core.tables.csv_file import read_head
from tessera_core.tables.csv_header import Row
from tessera_core.tables.cutting import outcome
from tessera_core.tables.cutting.csv_survey import (
    CsvFindings,
    CsvView,
    Needles,
    StoredText,
    survey_csv,
    suspect_ids,
)
from tessera_core.tables.cutting.id_columns import IdColumn, csv_id_rule
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.cutting.spans import Offsets, without_spans
from tessera_core.tables.layout import EDITION, Limits
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.violations import UnusableFile

_Heads = dict[IdColumn, tuple[str, Row]]


def cut_csv(
    data: bytes, id_columns: Sequence[IdColumn], mentions: Mentions, limits: Limits
) -> outcome.CutResult | None:
    """None when no mapping can read the file."""
    if _plainly_lacks(data, mentions):
        return outcome.finished()
    heads, views = _views(data, id_columns, limits)
    findings: list[CsvFindings] = []
    for view in views:
        with suppress(UnusableFile):
            findings.append(survey_csv(data, view, mentions))
    if not findings:
        return None
    own = _union([found.own for found in findings])
    other_rows = _count_without([found.naming for found in findings], own)
    reason = None
    if _count_without([found.ragged for found in findings], own):
        reason = outcome.ID_IN_RAGGED_ROW
    elif any(found.is_in_header for found in findings):
        reason = outcome.ID_IN_HEADER
    if not own.size:
        return outcome.finished(None, 0, other_rows, reason)
    new_data = _without_records(data, own, views)
    if new_data is None or not _reads_alike(new_data, heads, limits):
        return outcome.kept(outcome.UNFAITHFUL_REWRITE, len(own), other_rows)
    return outcome.finished(new_data, len(own), other_rows, reason)


def ids_near(
    data: bytes, column: IdColumn, pieces: Sequence[Sequence[str]], limits: Limits
) -> list[pl.Series] | None:
    """At least the rows' ids that have all the pieces of some id, in any case.

    None where a byte search cannot narrow the file down, and every id has to be read.
    """
    if needles := Needles.rarest(pieces, data):
        with suppress(*FAILURES):
            check_signature(data, "csv")
            for view in _views(data, [column], limits)[1]:
                return list(suspect_ids(data, view, needles))
    return None


def _plainly_lacks(data: bytes, mentions: Mentions) -> bool:
    # Without NULs the file is not UTF-16, and the other encodings spell ASCII alike.
    if b"\0" in data or not (all(map(str.isascii, mentions.ids)) or data.isascii()):
        return False
    return not Needles(mentions.ids).may_be_in(data)


def _views(
    data: bytes, id_columns: Sequence[IdColumn], limits: Limits
) -> tuple[_Heads, list[CsvView]]:
    heads: _Heads = {}
    views: dict[tuple[object, ...], CsvView] = {}
    for column in dict.fromkeys(id_columns):
        with suppress(UnusableFile):
            encoding, header = read_head(data, column.columns, limits, column.layout)
            (position,) = locate_columns(header.cells, [column.name]).values()
            heads[column] = encoding, header
            edition = column.layout.edition if column.layout else EDITION
            key = encoding, header.delimiter, header.line, header.escapes_quotes, edition
            view = views.setdefault(key, CsvView(encoding, header))
            view.id_rules[position] = csv_id_rule(data, column, limits)
            view.mapped_keys.update(column.keys)
    return heads, list(views.values())


def _union(spans: list[Offsets]) -> Offsets:
    return spans[0] if len(spans) == 1 else np.unique(np.concatenate(spans), axis=0)


def _count_without(spans: list[Offsets], own: Offsets) -> int:
    return int(np.isin(_union(spans)[:, 0], own[:, 0], invert=True).sum())


def _without_records(data: bytes, records: Offsets, views: Sequence[CsvView]) -> bytes | None:
    # With quotes, one delimiter's record can be a part of another's.
    dialects = {(view.header.delimiter, view.header.escapes_quotes) for view in views}
    if len(dialects) > 1 and b'"' in data:
        return None
    spans = StoredText(data, views[0].encoding).with_line_ends(records)
    if spans is None or (np.diff(spans.ravel()) < 0).any():
        return None
    return without_spans(data, spans)


def _place(header: Row) -> tuple[str, int, int]:
    return header.delimiter, header.start, header.end


def _reads_alike(new_data: bytes, heads: _Heads, limits: Limits) -> bool:
    for column, (encoding, header) in heads.items():
        try:
            new_encoding, new_header = read_head(new_data, column.columns, limits, column.layout)
        except UnusableFile:
            return False
        # Row names and escapes go with the last row that has them.
        is_in_place = _place(new_header) == _place(header)
        if not is_in_place or (new_encoding != encoding and not new_data.isascii()):
            return False
    return True
