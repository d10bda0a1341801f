"""A large file's head has the profiles that the whole file gives."""

from io import BytesIO

import polars as pl
import pytest

from tessera_core.tables import heads
from tessera_core.tables.preview import preview, profile_columns
from tessera_core.tables.reader import DataFile
from tessera_core.tables.violations import UnusableFile
from tests.tables.support import LIMITS

PLAIN = "id,score\n" + "".join(f"c{n},0.{n}\n" for n in range(300))
ACCENTED = PLAIN.replace("c", "ç")
FILES = {
    "plain": PLAIN.encode(),
    "carriage returns": PLAIN.replace("\n", "\r").encode(),
    "a title": f"Export\n\n{PLAIN}".encode(),
    "UTF-8": ACCENTED.encode(),
    "a mark": ACCENTED.encode("utf-8-sig"),
    "UTF-16": ACCENTED.encode("utf-16"),
    "big-endian": f"\ufeff{ACCENTED}".encode("utf-16-be"),
    "Windows": ACCENTED.encode("cp1252"),
    "Windows, as only the end shows": ACCENTED.encode() + b"\xe9,1\n",
    "line breaks in cells": b"id;note\n" + b'c;"a\nb\nc\nd"\n' * 300,
    "escaped quotes": b"id,note\n" + b'c,"a \\"b\\",\nc"\n' * 300,
}


class Watched(BytesIO):
    taken = 0

    def read(self, size=-1):
        self.taken += len(block := super().read(size))
        return block


def of_whole(data, file_format):
    file = DataFile(data, file_format, LIMITS)
    return profile_columns(file, preview(file))


@pytest.mark.parametrize("step", [50, 53])
@pytest.mark.parametrize("name", FILES)
def test_a_head_reads_as_the_whole_file_does(name, step, monkeypatch):
    monkeypatch.setattr(heads, "STEP_BYTES", step)
    monkeypatch.setattr(heads, "_MOST_BYTES", 600)
    source = Watched(FILES[name])
    found = heads.profile_head(source, "csv", LIMITS)
    for ours, theirs in zip(found, of_whole(FILES[name], "csv"), strict=True):
        assert (ours.name, ours.kind, ours.is_whole) == (theirs.name, theirs.kind, False)
        assert len(ours.cells) > 5
        assert ours.cells.to_list() == theirs.cells.head(len(ours.cells)).to_list()
    assert source.taken < 700 or name in ("UTF-8", "Windows, as only the end shows")


def test_a_file_that_ends_within_its_head_is_whole():
    assert all(each.is_whole for each in heads.profile_head(BytesIO(FILES["plain"]), "csv", LIMITS))


def test_only_the_first_pages_of_a_parquet_file_are_read():
    numbers = pl.int_range(300_000, eager=True).hash()
    table = pl.DataFrame({"id": numbers.cast(pl.String), "score": numbers / 2.0**64})
    table.with_columns(nested=pl.lit([1])).write_parquet(source := Watched(), data_page_size=50_000)
    found = heads.profile_head(source := Watched(source.getvalue()), "parquet", LIMITS)
    whole = of_whole(source.getvalue(), "parquet")
    assert found == whole
    assert [e.cells.to_list() for e in found] == [e.cells.to_list() for e in whole]
    assert source.taken < len(source.getvalue()) / 4


def test_an_outage_does_not_pass_for_a_damaged_file():
    class Lost(BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError("No answer.") from ConnectionError()
            return super().read(size)

    data = b"PAR1" + bytes(100_000)
    with pytest.raises(UnusableFile):
        heads.profile_head(BytesIO(data), "parquet", LIMITS)
    with pytest.raises(OSError, match="No answer"):
        heads.profile_head(Lost(data), "parquet", LIMITS)
