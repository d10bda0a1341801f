import bz2
import gzip
import io
import lzma
import random
import zipfile
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pytest

from tessera_core.tables.cutting import search
from tests.cutting.support import cut, verdict
from tests.tables.support import LIMITS, parquet_bytes

TEXT = b"who,n\n12345;678,1\n"


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


FILES = {
    "no id column": TEXT,
    "a float": b"who\n12345.0\n",
    "two id columns": b"id,ID\n12345,1\n",
    "an open quote": b'id,n\n12345,1\n"b,2\n',
    "UTF-16 without a mark": TEXT.decode().encode("utf_16_be"),
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "xz": lzma.compress(TEXT),
    "zstd": pa.compress(TEXT, "zstd", asbytes=True),
    "zip": zipped({"a.csv.gz": gzip.compress(TEXT)}),
    "workbook": zipped({"xl/workbook.xml": "", "xl/worksheets/a.xml": "<?xml?><v>12345</v>"}),
    "Parquet floats": parquet_bytes({"who": [12345.0]}),
    "Parquet lists": parquet_bytes({"id": [[1], [12345]]}),
    "Parquet dates": parquet_bytes({"id": [date(2026, 1, 1)], "x": [{"a": "12345;678"}]}),
    "Parquet bytes": parquet_bytes({"id": [b"\xff 12345"]}, compression="gzip"),
}


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize("name", FILES)
def test_an_unreadable_file_is_searched(name, file_format):
    data = FILES[name]
    assert verdict(cut(data, "12345", file_format=file_format)) == ("kept", "unreadable_file")
    assert verdict(cut(data, "2345", file_format=file_format)) == ("untouched", None)


@pytest.mark.parametrize("encoding", ["utf_8", "cp1252", "utf_16"])
def test_the_search_reads_each_encoding(encoding):
    assert cut("who\nZoë\n".encode(encoding), "Zoë").outcome == "kept"


def test_the_search_is_the_same_wherever_its_chunks_end(monkeypatch):
    monkeypatch.setattr(search, "_CHUNK_BYTES", 128)
    for padding in range(112, 128):
        data = b"who\n" + b" " * padding + b"9123459 54321" + b" " * 200
        assert (cut(data, "12345").outcome, cut(data, "54321").outcome) == ("untouched", "kept")


@pytest.mark.parametrize(
    "data",
    [gzip.compress(b" " * 5000), b"7z\xbc\xaf\x27\x1c", b"\xd0\xcf\x11\xe0", b"\x1f\x8b."],
    ids=["oversized_gzip", "7z", "old_office", "damaged_gzip"],
)
def test_a_file_that_cannot_be_searched_is_reported(data):
    limits = replace(LIMITS, max_decoded_bytes=1000)
    assert verdict(cut(data, "12345", limits=limits)) == ("kept", "unsearchable_file")


def test_damage_never_raises():
    generator = random.Random(0)
    whole = parquet_bytes({"id": ["a", "b"], "n": [1, 2], "x": [["a"], []]}, store_schema=False)
    for _ in range(150):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        cut(bytes(data), "a", file_format="parquet")
