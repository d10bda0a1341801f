"""Finds the records of a CSV file that belong to the entities, and those that name them."""

import codecs
from collections.abc import Iterator, Sequence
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
from tessera_core.tables.cutting.id_columns import IdRule
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.spans import Offsets, joined, pieces

# Past this, parsing every record costs less than searching for each id.
_MOST_NEEDLES = 4
_CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 16
_RARE = 10  # Records for each that has a needle.

_NO_SPANS: Offsets = np.empty((0, 2), np.int64)

_CR, _LF = b"\r\n"


class Needles:
    """Quotes are left out of the search, since "ab"c spells abc."""

    def __init__(self, ids: Sequence[str], *, in_any_case: bool = False) -> None:
        needles = [text.encode() for text in ids[: _MOST_NEEDLES + 1]]
        is_simple = all(each.splitlines() == [each] and b'"' not in each for each in needles)
        # An email address is named in any case, and only ASCII's can be ignored in bytes.
        caseless = [each for each in needles if in_any_case or b"@" in each]
        self._ignores_case = any(each.lower() != each.upper() for each in caseless)
        if self._ignores_case:
            needles = [each.lower() for each in needles]
        is_simple &= all(map(bytes.isascii, caseless))
        exponents = [b"e+", b"E+"] if any(map(bytes.isdigit, needles)) else []  # 100000 as 1e+05
        self._needles = needles + exponents if is_simple and len(needles) <= _MOST_NEEDLES else None

    @classmethod
    def rarest(cls, choices: Sequence[Sequence[str]], data: bytes) -> "Needles | None":
        """One piece of each id, in any case, if the start of the file shows that to be of use."""
        if len(choices) > _MOST_NEEDLES:
            return None
        sample = data[:_SAMPLE_BYTES].lower()
        counted = [min((sample.count(each.encode()), each) for each in own) for own in choices]
        needles = cls([piece for _, piece in counted], in_any_case=True)
        is_rare = _RARE * sum(count for count, _ in counted) <= sample.count(b"\n")
        return needles if is_rare and needles._needles is not None else None

    def may_be_in(self, text: bytes) -> bool:
        if self._needles is None:
            return True
        if b'"' not in text and not self._ignores_case:
            return any(needle in text for needle in self._needles)
        overlap = max(map(len, self._needles), default=0)
        chunk = b""
        for start in range(0, len(text), _CHUNK_BYTES):
            chunk = chunk[-overlap:] + text[start : start + _CHUNK_BYTES].translate(None, b'"')
            if self._ignores_case:
                chunk = chunk.lower()
            if any(needle in chunk for needle in self._needles):
                return True
        return False

    def places(self, block: bytes) -> Offsets | None:
        """The offsets at which an id starts, or None if any record could hold one."""
        if self._needles is None:
            return None
        if self._ignores_case:
            block = block.lower()
        unquoted = block.translate(None, b'"') if b'"' in block else None
        places = [np.empty(0, np.int64)]
        for needle in self._needles:
            gaps = np.fromiter(map(len, block.split(needle)), np.int64)[:-1]
            if unquoted and unquoted.count(needle) != len(gaps):
                return None
            places.append(np.cumsum(gaps + len(needle)) - len(needle))
        return np.concatenate(places)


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


class StoredText:
    """Follows the text from its start, a block at a time. Offsets count the stored bytes."""

    def __init__(self, data: bytes, encoding: str) -> None:
        self._is_utf8 = encoding == "utf_8"
        if encoding == "utf_16":
            is_big_endian = data.startswith(codecs.BOM_UTF16_BE)
            self._units = np.frombuffer(data, ">u2" if is_big_endian else "<u2")
            # The codec drops one mark, and the reader another.
            self._position = 2 + 2 * (data[2:4] == data[:2])
        else:
            self._units = np.frombuffer(data, np.uint8)
            self._position = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
        self._stored_bytes_of = np.full(256, self._units.itemsize, np.uint8)
        self._stored_bytes_of[0x80:0xC0] = 0  # The rest of a character.
        self._stored_bytes_of[0xF0:] = 4  # A surrogate pair.

    def advance(self, block: bytes, offsets: Offsets) -> Offsets:
        """Moves past the block, and says where these offsets into it are stored."""
        start = self._position
        if self._is_utf8:
            self._position += len(block)
            return start + offsets
        widths = self._stored_bytes_of[np.frombuffer(block, np.uint8)]
        self._position += int(widths.sum(dtype=np.int64))
        if not offsets.size:
            return offsets
        before = np.cumsum(widths, dtype=np.int32) - widths
        return start + before[offsets].astype(np.int64)

    def with_line_ends(self, spans: Offsets) -> Offsets | None:
        """Each span and the one line end after it, or None unless all are whole lines."""
        starts, ends = spans.T // self._units.itemsize
        is_last = ends == len(self._units)
        ends_line = np.isin(self._at(ends), (_CR, _LF))
        if not (np.isin(self._at(starts - 1), (_CR, _LF)) & (ends_line | is_last)).all():
            return None
        is_crlf = (self._at(ends) == _CR) & (self._at(ends + 1) == _LF)
        lines: Offsets = np.column_stack([starts, ends + ends_line + is_crlf])
        return lines * self._units.itemsize

    def _at(self, places: Offsets) -> Offsets:
        units = self._units.take(places, mode="clip").astype(np.int64)
        return np.where(places < len(self._units), units, 0)
