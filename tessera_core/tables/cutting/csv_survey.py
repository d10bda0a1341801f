"""Finds the records of a CSV file that belong to the entities, and those that name them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from tessera_core.tables.columns import column_key
from tessera_core.tables.csv_file import parse_records, record_blocks, unclosed_quote
from tessera_core.tables.csv_header import Row
from tessera_core.tables.csv_records import count_cells, record_bounds
from tessera_core.tables.csv_text import Utf8Text
from tessera_core.tables.cutting.csv_bytes import StoredText
from tessera_core.tables.cutting.csv_suspects import Needles
from tessera_core.tables.cutting.id_columns import IdRule
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.spans import Offsets, joined, pieces

_NO_SPANS: Offsets = np.empty((0, 2), np.int64)


@dataclass
class CsvView:
    """One way to split the file into cells, and the columns of the mappings that share it."""

    encoding: str
    header: Row
    id_rules: dict[int, IdRule] = field(default_factory=dict)  # by position
    mapped_keys: set[str] = field(default_factory=set)

    def is_mapped(self, position: int) -> bool:
        return column_key(self.header.cells[position]) in self.mapped_keys


@dataclass(frozen=True)
class CsvFindings:
    """Records as (start, end) offsets into the stored file, without their line ends."""

    own: Offsets
    naming: Offsets
    ragged: Offsets
    is_in_header: bool


def survey_csv(data: bytes, view: CsvView, mentions: Mentions) -> CsvFindings:
    """Raises UnusableFile where a record never ends."""
    text, stored = Utf8Text(data, view.encoding), StoredText(data, view.encoding)
    head = text.peek(view.header.end)
    titles = head[: view.header.start].decode()
    is_in_header = mentions.in_names(view.header.cells) or mentions.in_any([titles])
    stored.advance(head, _NO_SPANS)
    needles = Needles(mentions.ids)
    found = [[_NO_SPANS] * 3]
    for block in record_blocks(text, view.header):
        if not block:
            raise unclosed_quote(1)
        kinds = _survey_block(block, view, mentions, needles)
        spans = stored.advance(block, np.concatenate(kinds))
        found.append(np.split(spans, np.cumsum([len(kind) for kind in kinds[:-1]])))
    own, naming, ragged = map(np.concatenate, zip(*found, strict=True))
    return CsvFindings(own, naming, ragged, is_in_header)


def suspect_ids(data: bytes, view: CsvView, needles: Needles) -> Iterator[pl.Series]:
    """The ids of the records that have a needle, and perhaps of others."""
    for block in record_blocks(Utf8Text(data, view.encoding), view.header):
        if not block:
            raise unclosed_quote(1)
        places = needles.places(block)
        if places is None or places.size:
            bounds = record_bounds(block, view.header.delimiter)
            records = pieces(block, bounds)
            if places is not None:
                records = records.take(_records_at(places, bounds))
            rows, _ = _whole_rows(records, view.header)
            yield from (read(rows.to_series(place)) for place, read in view.id_rules.items())


def _records_at(places: Offsets, bounds: Offsets) -> Offsets:
    return np.unique(np.searchsorted(bounds, places, side="right") - 1)


def _survey_block(
    block: bytes, view: CsvView, mentions: Mentions, needles: Needles
) -> list[Offsets]:
    places = needles.places(block)
    if places is not None and not places.size:
        return [_NO_SPANS] * 3
    bounds = record_bounds(block, view.header.delimiter)
    records, starts = pieces(block, bounds), bounds[:-1]
    # Whether a short number counts depends on what the rest of its column holds.
    needs_whole_columns = mentions.has_short_numbers and not all(
        map(view.is_mapped, range(len(view.header.cells)))
    )
    if places is not None and not needs_whole_columns:
        suspects = _records_at(places, bounds)
        records, starts = records.take(suspects), starts[suspects]
    rows, whole = _whole_rows(records, view.header)
    own, naming = _classify(rows, view, mentions)
    ragged = np.delete(np.arange(len(records)), whole) if len(whole) < len(records) else whole[:0]
    ragged = ragged[mentions.in_text(_text(records.take(ragged))).to_numpy()]
    return [
        _spans(records.take(kind), starts[kind]) for kind in (whole[own], whole[naming], ragged)
    ]


def _whole_rows(records: pa.Array, header: Row) -> tuple[pl.DataFrame, Offsets]:
    """The cells of the records that are as wide as the header, and which records those are."""
    positions = list(range(len(header.cells)))
    whole = np.arange(len(records))
    with suppress(pa.ArrowInvalid):
        rows = parse_records(joined(records), header, positions)
        if rows.height == len(whole):
            return rows, whole
    whole = whole[(count_cells(_text(records), header.delimiter) == len(positions)).to_numpy()]
    rows = parse_records(joined(records.take(whole)), header, positions)
    if rows.height != len(whole):
        raise ValueError("The parser and the grammar disagree about the records.")
    return rows, whole


def _classify(rows: pl.DataFrame, view: CsvView, mentions: Mentions) -> tuple[Offsets, Offsets]:
    """The entities' own rows, and the other rows that name them."""
    ids = {position: rule(rows.to_series(position)) for position, rule in view.id_rules.items()}
    is_own = np.logical_or.reduce([mentions.among(read).to_numpy() for read in ids.values()])
    names = np.zeros(rows.height, bool)
    for position, cells in enumerate(rows):
        has_id = ids[position].is_not_null().to_numpy() if position in ids else None
        names |= mentions.in_other_rows(cells, is_own, has_id, is_mapped=view.is_mapped(position))
    return np.flatnonzero(is_own), np.flatnonzero(names)


def _spans(records: pa.Array, starts: Offsets) -> Offsets:
    lengths = _text(records).str.strip_chars_end("\r\n").str.len_bytes().to_numpy()
    return np.column_stack([starts, starts + lengths])


def _text(records: pa.Array) -> pl.Series:
    return pl.Series(records).cast(pl.String)
