"""What an archive or a workbook becomes."""

import bz2
import gzip
import random
import tarfile
from datetime import date, datetime, time
from io import BytesIO

import openpyxl
import pytest

from tessera_core.tables.unpacking import Request
from tessera_core.tables.unpacking.archives import write_plain
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads.unpacking import name_of_part, stem_of
from tests.packed import ods, workbook, zipped, zstd
from tests.tables.support import refusal

CSV = b"id,score\n" + b"".join(b"c%d,0.%d\n" % (n, n) for n in range(300))
LIMIT = 100_000
SKIPPED_FRAME = b"\x50\x2a\x4d\x18\x04\0\0\0size"
OF_A_MAC = {"a/": "", "__MACOSX/a/._b.csv": "x", "a/.DS_Store": "x", "a/_SUCCESS": ""}


def plain(data, part=None):
    write_plain(BytesIO(data), out := BytesIO(), Request(part, LIMIT, 16 * LIMIT), lambda _: None)
    return out.getvalue()


def lines(rows, **options):
    return plain(workbook({"s": rows}, **options)).decode().splitlines()


def encrypted():
    data = bytearray(zipped({"a.csv": CSV}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def tarred():
    with tarfile.open(fileobj=(file := BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return file.getvalue()


def without_results():
    book = openpyxl.Workbook()
    book.active.append(["a", 1, "=B1*2"])
    book.save(file := BytesIO())
    return file.getvalue()


WHOLE = {
    "gzip": gzip.compress(CSV),
    "zstd": zstd(CSV),
    "zip": zipped({"a.csv": CSV}),
    "gzip members": gzip.compress(CSV[:99]) + gzip.compress(b"") + gzip.compress(CSV[99:]),
    "zstd frames": SKIPPED_FRAME + zstd(CSV[:99]) + SKIPPED_FRAME + zstd(CSV[99:]),
    "a Mac's zip": zipped(OF_A_MAC | {"a/b.csv": CSV}),
}
REFUSED = {
    "gzip bomb": (gzip.compress(b"a" * (LIMIT + 1)), "file_too_large"),
    "zstd bomb": (zstd(b"a" * (LIMIT + 1)), "file_too_large"),
    "zip bomb": (zipped({"a": b"a" * (LIMIT + 1)}), "file_too_large"),
    "a repeated string": (workbook({"s": [["a" * 30_000] * 4]}), "file_too_large"),
    "shared strings": (zipped({"xl/workbook.xml": " " * 17 * LIMIT}), "file_too_large"),
    "twice packed": (gzip.compress(gzip.compress(CSV)), "compressed_file"),
    "a zipped workbook": (zipped({"a.xlsx": workbook({"s": [[1]]})}), "compressed_file"),
    "tar.gz": (tarred(), "compressed_file"),
    "bzip2": (bz2.compress(CSV), "compressed_file"),
    "text after gzip": (gzip.compress(CSV) + CSV, "unparseable_file"),
    "text after zstd": (zstd(CSV) + CSV, "unparseable_file"),
    "no workbook": (zipped({"xl/workbook.xml": "x"}), "unparseable_file"),
    "no old workbook": (b"\xd0\xcf\x11\xe0" + bytes(600), "unparseable_file"),
    "a password": (encrypted(), "encrypted_file"),
    "empty gzip": (gzip.compress(b""), "empty_file"),
    "empty zip": (zipped(OF_A_MAC), "empty_file"),
    "empty workbook": (workbook({"s": []}), "empty_file"),
    "no results": (without_results(), "uncalculated_formula"),
    "zeros for results": (workbook({"s": [[1, "=A1*2"]]}), "uncalculated_formula"),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_an_archive_gives_all_its_bytes(kind):
    assert plain(WHOLE[kind]) == CSV


@pytest.mark.parametrize("kind", REFUSED)
def test_what_cannot_be_unpacked_is_refused_by_name(kind):
    data, reason = REFUSED[kind]
    assert refusal(plain, data).reason == reason


def test_an_inspect_log_says_how_to_get_its_cases():
    with pytest.raises(UnusableFile, match="inspect log convert"):
        plain(zipped({"_journal/start.json": "{}", "samples/1.json": "{}"}))


@pytest.mark.parametrize("kind", ["gzip", "zstd", "zip"])
def test_a_file_that_was_cut_short_never_gives_fewer_rows(kind):
    for end in range(len(WHOLE[kind]) - 1, 4, -23):
        assert refusal(plain, WHOLE[kind][:end]).reason == "unparseable_file"


def test_a_damaged_workbook_is_refused_or_read_whole():
    data, chance = (
        workbook({"s": [["id", "n"], *[[f"c{n}", n] for n in range(50)]]}),
        random.Random(0),
    )
    for _ in range(100):
        damaged = bytearray(data)
        damaged[chance.randrange(4, len(data))] ^= 1 << chance.randrange(8)
        try:
            result = plain(bytes(damaged))
        except UnusableFile:
            continue
        assert result == plain(data)


@pytest.mark.parametrize(
    "data",
    [
        zipped({"old": "a\n", "new": "b\n"}),
        workbook({"old": [["a"]], "none": [], "new": [["b"]], "aid": [[1]]}, hidden=["aid"]),
    ],
    ids=["zip", "workbook"],
)
def test_several_parts_get_a_question_whose_answers_work(data):
    for part, reason in ((None, "part_required"), ("other", "part_not_found")):
        question = refusal(plain, data, part)
        assert question.reason == reason
        assert [plain(data, **each.settings) for each in question.remedies] == [b"a\n", b"b\n"]


def test_a_hidden_sheet_is_read_only_by_name():
    data = workbook({"shown": [["a"]], "aid": [["b"]]}, hidden=["aid"])
    assert (plain(data), plain(data, "aid")) == (b"a\n", b"b\n")


CELLS = [
    (1001, "1001"),
    ("007", "007"),
    ((42, "00000"), "00042"),
    (999_999_999_999_999, "999999999999999"),
    (1_234_567_890_123_450_000, "1.23456789012345E+18"),
    ("1234567890123456", "1234567890123456"),
    ("583920174.1772373900", "583920174.1772373900"),
    (0.1234567890123456, "0.1234567890123456"),
    (1.5e-12, "1.5e-12"),
    ((0.125, "0%"), "0.125"),
    ((1200.5, "$#,##0"), "1200.5"),
    (True, "true"),
    ("NA", "NA"),
    ('5" disk, boxed', '"5"" disk, boxed"'),
    ((date(2026, 3, 1), "d/m/yy"), "2026-03-01 00:00:00"),
    ((datetime(2026, 3, 1, 14, 5, 9, 120_000), "d/m/yy h:mm"), "2026-03-01 14:05:09.120"),  # noqa: DTZ001
    ((time(14, 5), "h:mm"), "14:05:00"),
    (("=1+2", None, 3), "3"),
    *((("=X", None, e), e) for e in ("#N/A", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#VALUE!")),
]


@pytest.mark.parametrize("date_1904", [False, True])
def test_each_cell_keeps_its_value_wherever_it_is(date_1904):
    """Below many numbers, and away from the sheet's corner."""
    cells = [(7, "7")] * 1100 + CELLS
    rows = {2 + n: {27: "x", 29: cell} for n, (cell, _) in enumerate(cells)}
    assert lines(rows, date_1904=date_1904) == [",", ",", *(f"x,{text}" for _, text in cells)]


def test_an_error_in_an_open_document_never_passes_for_its_zero():
    cell = '<table:table-cell office:value-type="float" office:value="0">{}</table:table-cell>'
    assert plain(ods(cell.format("<text:p>0</text:p>"))) == b"0\n"
    assert "errors" in refusal(plain, ods(cell.format("<text:p>#DIV/0!</text:p>"))).message


def test_titles_and_repeated_names_are_left_to_the_reader():
    rows = [["Report"], [], ["id", "day", "id"], [1, (date(2026, 3, 1), "d/m/yy"), 2]]
    assert lines(rows) == ["Report,,", ",,", "id,day,id", "1,2026-03-01,2"]


@pytest.mark.parametrize(
    ("name", "part", "stem"),
    [
        ("new.csv.gz", None, "new"),
        ("new.v2.parquet.ZST", None, "new.v2"),
        ("new.v2.zip", None, "new.v2"),
        ("run#3.csv", None, "run#3"),
        ("book.xlsx", "v1.2", "v1.2"),
        ("book.xlsx#old", "new", "new"),
        ("all.zip", "new.csv", "new"),
        ("all.zip", "scores/new.csv", "new"),
    ],
)
def test_a_record_is_named_for_the_table(name, part, stem):
    assert stem_of(name_of_part(name, part)) == stem
