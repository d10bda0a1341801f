"""The grammar of CSV records, for what the parser does not tell: where a record ends.

A quote opens only at the start of a cell, so counting quotes would not find the ends. Text after a
closing quote is tolerated within one line. After a line break it shows that a stray quote has
swallowed rows, and the record is not well formed.
"""

import polars as pl


def well_formed_length(lines: bytes, delimiter: str) -> int:
    """The length of the whole, well-formed records with which some UTF-8 lines begin."""
    if b'"' not in lines:
        return len(lines)
    rest = _as_series(lines).str.replace(rf"\A(?:{_record(delimiter)})*", "")
    return len(lines) - int(rest.str.len_bytes().item())


def split_records(block: bytes, delimiter: str) -> pl.Series:
    """The records of a well-formed block, without those whose cells are all blank."""
    records = _as_series(block).str.extract_all(_record(delimiter)).explode()
    blank_cell = r'(?:"\s*")?\s*'
    return records.filter(~records.str.contains(rf"\A{blank_cell}(?:[{delimiter}]{blank_cell})*\z"))


def count_cells(records: pl.Series, delimiter: str) -> pl.Series:
    return records.str.count_matches(rf"{_cell(delimiter)}(?:[{delimiter}]|[\r\n]+)")


def _record(delimiter: str) -> str:
    return rf"{_cell(delimiter)}(?:[{delimiter}]{_cell(delimiter)})*[\r\n]+"


def _cell(delimiter: str) -> str:
    bare = rf'[^"{delimiter}\r\n][^{delimiter}\r\n]*'
    return rf'(?:"(?:[^"]|"")*"|(?:"(?:[^"\r\n]|"")*")?{bare})?'


def _as_series(lines: bytes) -> pl.Series:
    return pl.Series([lines]).cast(pl.String)
