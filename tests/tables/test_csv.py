import csv
import dataclasses
import io
import itertools
import json
import random

import pytest

from tessera_core.tables import csv_file
from tessera_core.tables.columns import column_key
from tessera_core.tables.layout import Layout
from tessera_core.tables.violations import UnusableFile
from tests.reference_data import reference_file
from tests.tables.support import LIMITS, csv_text, read, refusal, utc, violations_of

SPECTRUM = [
    *("comma_in_quotes", "empty", "empty_crlf", "escaped_quotes", "json", "newlines"),
    *("newlines_crlf", "quotes_and_newlines", "simple", "simple_crlf", "utf8"),
]


def raw_rows(data, columns):
    parts = csv_file.CsvFile(data, columns, LIMITS, None).parts([*map(column_key, columns)], 7)
    return [list(row) for part in parts for row in zip(*part.cells.values(), strict=True)]


@pytest.mark.parametrize("name", SPECTRUM)
def test_csv_spectrum_reads_as_its_answers_say(name):
    answer = json.loads(reference_file(f"csv-spectrum/json/{name}.json").read_bytes())
    data = reference_file(f"csv-spectrum/csvs/{name}.csv").read_bytes()
    assert raw_rows(data, list(answer[0])) == [list(row.values()) for row in answer]


def test_quotes_inside_an_unquoted_cell_are_text():
    data = reference_file("csv-spectrum/csvs/location_coordinates.csv").read_bytes()
    header, *rows = csv.reader(io.StringIO(data.decode(), newline=""))
    assert raw_rows(data, header) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_every_dialect_gives_one_result(encoding, delimiter):
    ids = ["007", "José", "a,b;c|d\te", '5" disk', "two\r\nlines", "Zoë €"]
    scores = [0.5, 1.234, -2.0, 1e-05, 1234.5, 0.0]
    for ending, quoting, mark in itertools.product(
        ["\n", "\r\n", "\r"], [csv.QUOTE_MINIMAL, csv.QUOTE_ALL], ".,"
    ):
        rows = [["Scores, by customer"], [], ["Exported", "today", "", ""]]
        rows.append([" ID ", "note", "As_Of", "score"])
        for entity, score in zip(ids, scores, strict=True):
            rows.append([entity, "", "2026-03-01T00:00:00Z", repr(score).replace(".", mark)])
            rows += [[], ["", "", "", ""], ["  "], ["", ""]]
        text = csv_text(rows, delimiter=delimiter, lineterminator=ending, quoting=quoting)
        table = read(text.encode(encoding), "id", "as_of", "SCORE")
        assert table.entity_ids("id").to_list() == ids
        assert table.times("as_of").to_list() == [utc(2026, 3, 1)] * len(ids)
        assert table.numbers("SCORE").to_list() == scores
        assert table.column_names == ["ID", "note", "As_Of", "score"]
        assert (table.layout.delimiter, table.layout.header_row) == (delimiter, 4)
        assert violations_of(table) == []


def test_random_files_read_as_pythons_csv_module_reads_them(monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 96)
    generator = random.Random(0)
    cells = ["", "a", "é", " ", '""', '"a,b"', '"a\r\nb"', '"\n"', 'a"b', '"a""b"', '"a"b', '""""']
    for _ in range(150):
        lines = [
            ",".join(generator.choices(cells, k=generator.choice([3] * 9 + [1, 2, 4])))
            + generator.choice(["\n", "\r\n", "\r", "\n\n"])
            for _ in range(generator.randint(1, 25))
        ]
        body = "".join(lines) + generator.choice(["", "a,b,c"])
        expected = [
            [row[0], row[2]] if len(row) == 3 else [None, None]
            for row in csv.reader(io.StringIO(body, newline=""))
            if "".join(row).strip()
        ]
        assert raw_rows(f"x,y,z\n{body}".encode(), ["x", "z"]) == expected, body


def test_random_bytes_are_read_or_refused():
    generator = random.Random(1)
    pieces = [b'"', b",", b";", b"\n", b"\r", b"x", b"y", b"1", b" ", b"\xe9", b"\xef\xbb\xbf"]
    outcomes = set()
    for _ in range(400):
        data = generator.choice([b"", b"x,y\n"]) + b"".join(generator.choices(pieces, k=12))
        try:
            table = read(data, "x", "y")
            assert len(table.entity_ids("x")) == len(table.numbers("y")) == table.row_count
            outcomes.add("read")
        except UnusableFile as error:
            outcomes.add(error.reason)
    assert {"read", "missing_column", "unparseable_file"} <= outcomes


@pytest.mark.parametrize("name", ["Ã©Ã±", "§¶•☃☃", "İı", "名前", "Ñ", "😀", "charset=cp1252 é"])
def test_valid_utf8_is_never_read_as_another_encoding(name):
    assert read(f"id\n{name}\n", "id").entity_ids("id").to_list() == [name]


def test_one_late_accent_decides_the_encoding():
    table = read(b"id\n" + b"abc\n" * 50_000 + b"Jos\xe9\n", "id")
    assert (table.layout.encoding, table.entity_ids("id")[-1]) == ("cp1252", "José")


def test_a_ragged_row_keeps_its_number_and_gets_one_violation():
    table = read("id,score\na,1\n\nb,0,5\nc\nd,x\n", "id", "score")
    assert table.entity_ids("id").to_list() == ["a", None, None, "d"]
    assert table.numbers("score").to_list() == [1, None, None, None]
    assert [(v.row, v.column, v.reason) for v in violations_of(table)] == [
        (2, None, "ragged_row"),
        (3, None, "ragged_row"),
        (4, "score", "invalid_number"),
    ]


def test_a_row_filled_only_in_unmapped_columns_is_not_blank():
    table = read("id,note\na,\n,lost?\n,\n", "id")
    assert table.entity_ids("id").to_list() == ["a", None]
    assert [v.reason for v in violations_of(table)] == ["empty_entity_id"]


@pytest.mark.parametrize(
    "rest",
    ['b,"open\nc,x\nd,y\n', 'b,"Big\nc,x\nd,5" disk\n', '"b","x\n"c","y"\n'],
    ids=["never closed", "closed by a stray quote", "closed by the next row"],
)
def test_a_quote_that_would_swallow_rows_is_refused(rest):
    error = refusal(read, "id,note\na,x\n" + rest, "id")
    assert error.reason == "unparseable_file"
    assert [(v.row, v.reason) for v in error.violations] == [(2, "unclosed_quote")]


def test_a_quote_left_open_in_the_header_is_refused():
    assert refusal(read, 'id,"note\na,x\nb,"y"\nc,z\n', "id").reason == "unparseable_file"


@pytest.mark.parametrize(
    "text",
    [
        "ann,0.1\nid,score\nzoe,0.2\n",
        "ann,pro\nid,plan\nzoe,free\n",
        "ann\nid\nzoe\n",
        "a,b,c\n" * 21 + "id,score\nzoe,0.2\n",
    ],
)
def test_data_above_the_header_is_not_taken_for_a_title(text):
    assert refusal(read, text, "id").reason == "rows_above_header"


def test_a_padded_title_is_passed_over():
    assert read("Plans,\nid,plan\nzoe,free\n", "id").row_count == 1


def test_among_semicolons_a_point_may_group_thousands():
    table = read("id;spend\na;950\nb;1.234\n", "spend")
    assert table.numbers("spend").to_list() == [950, None]
    assert [v.reason for v in violations_of(table)] == ["ambiguous_number"]
    assert read("id;spend\na;0.950\nb;1.234\n", "spend").numbers("spend").to_list() == [0.95, 1.234]


def test_the_header_of_a_second_joined_file_is_not_an_entity():
    table = read("id\na\nid\nb\n", "id")
    assert table.entity_ids("id").to_list() == ["a", None, "b"]
    assert [v.reason for v in violations_of(table)] == ["repeated_header"]


def test_one_mapped_column_finds_the_delimiter():
    table = read("sep=;\nid;score\na;0,5\n", "id")
    assert (table.entity_ids("id").to_list(), violations_of(table)) == (["a"], [])


def test_a_recorded_layout_outlives_the_rows_that_decided_it():
    head, deciding_row, kept_row = b"Title\nid;score\n", b"Jos\xe9;0,5\n", b"\xc3\xa9;1,234\n"
    recorded = read(head + deciding_row + kept_row, "id", "score").layout
    layout = Layout(**json.loads(json.dumps(dataclasses.asdict(recorded))))
    table = read(head + kept_row, "id", "score", layout=layout)
    assert table.layout == recorded
    assert (table.entity_ids("id").item(), table.numbers("score").item()) == ("Ã©", 1.234)


def test_a_recorded_layout_serves_columns_mapped_later():
    text = "id;spend\na;0,5\nb;1,234\n"
    table = read(text, "spend", layout=read(text, "id").layout)
    assert table.numbers("spend").to_list() == [0.5, 1.234]


@pytest.mark.parametrize("data", [b"a", b"id", b"id\n", b"\xe9"])
def test_a_file_of_a_few_bytes_is_refused_for_what_it_lacks(data):
    with pytest.raises(UnusableFile):
        read(data, "id")


def test_a_nul_far_down_is_refused():
    with pytest.raises(UnusableFile, match="not text"):
        read(b"id\n" + b"abcdefg\n" * 150_000 + b"a\0b\n", "id")
