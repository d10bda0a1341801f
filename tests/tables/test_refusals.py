import bz2
import gzip
import io
import lzma
import random
import zipfile
from dataclasses import replace

import pytest

from tessera_core.tables.reader import DataFile
from tests.tables.support import LIMITS, column_of, parquet_bytes, read, refusal

CSV = b"id,score\na,1\nb,2\n"
PARQUET = parquet_bytes({"id": ["a", "b"], "score": [1, 2]})


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, CSV)
    return file.getvalue()


REFUSED = {
    "nothing": (b"", "csv", "empty_file"),
    "nothing as Parquet": (b"", "parquet", "empty_file"),
    "white space": (b"\xef\xbb\xbf \r\n\n", "csv", "empty_file"),
    "a lone header": (b"id,score", "csv", "no_rows"),
    "blank rows": (b"id,score\n\n,\n", "csv", "no_rows"),
    "Parquet without rows": (parquet_bytes({"id": [], "score": []}), "parquet", "no_rows"),
    "gzip": (gzip.compress(CSV), "csv", "compressed_file"),
    "gzipped Parquet": (gzip.compress(PARQUET), "parquet", "compressed_file"),
    "bzip2": (bz2.compress(CSV), "csv", "compressed_file"),
    "xz": (lzma.compress(CSV), "csv", "compressed_file"),
    "zip": (zipped("scores.csv"), "csv", "compressed_file"),
    "xlsx": (zipped("xl/workbook.xml"), "csv", "compressed_file"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(64), "csv", "compressed_file"),
    "Parquet as CSV": (PARQUET, "csv", "format_mismatch"),
    "CSV as Parquet": (CSV, "parquet", "format_mismatch"),
    "half a Parquet file": (PARQUET[: len(PARQUET) // 2], "parquet", "unparseable_file"),
    "noise": (random.Random(0).randbytes(4096), "csv", "unparseable_file"),
    "unmarked UTF-16": (CSV.decode().encode("utf-16-le"), "csv", "unparseable_file"),
    "half a UTF-16 unit": (CSV.decode().encode("utf-16")[:-1], "csv", "unparseable_file"),
    "damaged UTF-8": (b"\xef\xbb\xbfn,id,score\n1,\xe9,1\n", "csv", "unparseable_file"),
    "JSON": (b'[{"id": "a", "score": 1}]', "csv", "missing_column"),
    "a column twice": (b"id,score,Score\na,1,2\n", "csv", "duplicate_column"),
}


@pytest.mark.parametrize(("data", "file_format", "reason"), REFUSED.values(), ids=REFUSED)
def test_an_unusable_file_is_refused_by_name(data, file_format, reason):
    assert refusal(read, data, "id", "score", file_format=file_format).reason == reason


def test_a_header_may_begin_like_a_parquet_file():
    assert read(b"PAR1,id\n1,a\n", "id").row_count == 1


@pytest.mark.parametrize(("data", "file_format"), [(CSV, "csv"), (PARQUET, "parquet")])
@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ("max_rows", "too_many_rows"),
        ("max_columns", "too_many_columns"),
        ("max_decoded_bytes", "too_large_decoded"),
    ],
)
def test_a_refusal_names_the_limit(data, file_format, limit, reason):
    limits = replace(LIMITS, **{limit: 1})
    error = refusal(read, data, "id", "score", file_format=file_format, limits=limits)
    assert error.reason == reason
    assert "limit of 1 " in error.message


def test_a_file_at_the_limits_is_read():
    assert read(CSV, "id", limits=replace(LIMITS, max_rows=2, max_columns=2)).row_count == 2


def test_a_missing_column_lists_those_of_a_sure_header():
    error = refusal(read, "Report\nid;clv\na;1\n", "id", "score")
    assert error.message == 'The file has no column "score". Map one of its columns: "id", "clv".'
    assert [(v.row, v.column) for v in error.violations] == [(None, "score")]


@pytest.mark.parametrize("text", ["alice,high\nbob,low\n", "alice,score,0.5\n"])
def test_a_missing_column_never_quotes_what_may_be_data(text):
    error = refusal(read, text, "id", "score")
    assert "header row" in error.message
    assert "alice" not in repr((error, error.violations))


def test_messages_can_be_stored_whatever_the_names():
    error = refusal(read, CSV, "id", "a\0\ud800")
    assert error.violations[0].column == "a??"
    assert '"a??"' in error.message


@pytest.mark.parametrize("rows_per_part", [70, 1000])
def test_each_kind_of_fault_is_among_those_listed(rows_per_part):
    def consume(part):
        part.entity_ids("id")
        part.numbers("score")

    data = b"id,score\n" + b"a,\n" * 300 + b",1\na,x\na,1,2\n"
    file = DataFile(data, "csv", LIMITS)
    error = refusal(file.read_in_parts, ["id", "score"], consume, rows_per_part)
    assert [each.row for each in error.violations] == [*range(1, 98), 301, 302, 303]
    assert error.violation_count == 303


def test_the_remedies_for_a_score_map_and_a_zone_work():
    data, words = "score,at\nHigh,2026-03-01\n", {"High": 0.9, "high": 0.8}
    (remedy,) = refusal(read(data, "score").scores, "score", words=words).remedies
    assert read(data, "score").scores("score", words=remedy.settings["score_map"]).item() == 0.9
    (remedy,) = refusal(read(data, "at").times, "at", timezone="Mars/Olympus").remedies
    assert read(data, "at").times("at", **remedy.settings).item().day == 1


@pytest.mark.parametrize(
    ("rule", "cells"), [("scores", ["0.5", "about 0.4"]), ("binary_outcomes", ["1", "118"])]
)
def test_no_option_is_offered_for_a_slip(rule, cells):
    table = column_of(cells)
    getattr(table, rule)("x")
    assert refusal(table.raise_violations).remedies == []
