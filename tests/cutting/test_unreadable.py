import bz2
import gzip
import io
import lzma
import random
import zipfile
from datetime import date

import pyarrow as pa
import pytest

from tessera_core.tables.cutting import search
from tests.cutting.support import cut, verdict
from tests.tables.support import parquet_bytes

TEXT = b"who,n\n12345;678,1\n"


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


UNSEARCHABLE = {
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "xz": lzma.compress(TEXT),
    "zstd": pa.compress(TEXT, "zstd", asbytes=True),
    "zip": zipped({"a.csv.gz": gzip.compress(TEXT)}),
    "workbook": zipped({"xl/workbook.xml": "", "xl/worksheets/a.xml": "<?xml?><v>12345</v>"}),
    "7-Zip": b"7z\xbc\xaf\x27\x1c",
    "RAR": b"Rar!\x1a\x07\x01\x00",
    "LZ4": pa.compress(TEXT, "lz4", asbytes=True),
    "old workbook": b"\xd0\xcf\x11\xe0",
    "damaged gzip": b"\x1f\x8b.",
    "Parquet cut short": parquet_bytes({"id": ["a"]}, compression="gzip")[:-20],
}
FILES = {
    "no id column": TEXT,
    "a float": b"who\n12345.0\n",
    "two id columns": b"id,ID\n12345,1\n",
    "an open quote": b'id,n\n12345,1\n"b,2\n',
    "UTF-16 without a mark": TEXT.decode().encode("utf_16_be"),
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


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize("name", UNSEARCHABLE)
def test_a_file_that_cannot_be_searched_is_listed_whoever_is_deleted(name, file_format):
    for entity in ("12345", "someone else"):
        result = cut(UNSEARCHABLE[name], entity, file_format=file_format)
        assert verdict(result) == ("kept", "unsearchable_file")


def test_damage_never_raises():
    generator = random.Random(0)
    whole = parquet_bytes({"id": ["a", "b"], "n": [1, 2], "x": [["a"], []]}, store_schema=False)
    for _ in range(150):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        cut(bytes(data), "a", file_format="parquet")
