import codecs
import random

import pytest

from tessera_core.tables import csv_file
from tessera_core.tables.cutting.id_columns import IdColumn, distinct_ids
from tessera_core.tables.layout import Layout
from tessera_core.tables.reader import DataFile
from tests.cutting.support import ID, cut, verdict
from tests.tables.support import LIMITS, read

# Spellings of a cell, by the id that each is read as.
SPELLINGS = {
    "7": ["7", " 7 ", "7.0", '"7"', '="7"', '"=""7"""'],
    "007": ["007", '"00"7'],
    "77": ["77"],
    "Zoë": ["Zoë", '"Zoë"', '"Z"oë'],
    'a"b': ['a"b', '"a""b"'],
    "x\ny": ['"x\ny"'],
    "7.5": ["7.5"],
    None: ["", "NULL"],
}
NOTES = ["", "é€", '5" disk', '"a\r\nb"', '"c\n7,d;e\rf"', '"say ""hi"""', "7", '""']
ENCODINGS = [
    ("utf_8", "utf_8", b""),
    ("utf_8", "utf_8", codecs.BOM_UTF8),
    ("cp1252", "cp1252", b""),
    ("utf_16", "utf_16_le", codecs.BOM_UTF16_LE),
    ("utf_16", "utf_16_be", codecs.BOM_UTF16_BE),
]


def generated_lines(generator, delimiter, notes):
    """Each record with its line end, and the id that it belongs to."""
    ends = generator.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    place = generator.randrange(3)

    def record(cell, *others):
        return delimiter.join([*others[:place], cell, *others[place:]])

    lines = [("Scores", None)] * generator.randrange(2) + [(record(" ID", "note", "n"), None)]
    header_row = len(lines)
    for _ in range(generator.randrange(30)):
        entity = generator.choice(list(SPELLINGS))
        cell = generator.choice(SPELLINGS[entity])
        lines.append((record(cell, generator.choice(notes), "x"), entity))
        if generator.random() < 0.15:
            lines.append((generator.choice(["", " ", delimiter * 2, "total"]), None))
    last = len(lines) - 1 if generator.random() < 0.5 else None
    return header_row, [
        (text + ("" if number == last else generator.choice(ends)), entity)
        for number, (text, entity) in enumerate(lines)
    ]


@pytest.mark.parametrize("seed", range(150))
def test_the_output_is_the_input_less_exactly_those_records(seed, monkeypatch):
    generator = random.Random(seed)
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", generator.choice([60, 97, 200, 1 << 20]))
    encoding, codec, mark = generator.choice(ENCODINGS)
    delimiter = generator.choice(",;\t|")
    notes = generator.choice([NOTES, NOTES[:2]]) + ["😀"] * (encoding != "cp1252")
    header_row, lines = generated_lines(generator, delimiter, notes)
    ids = generator.sample([entity for entity in SPELLINGS if entity], generator.choice([1, 2, 5]))
    layout = Layout(encoding, delimiter, header_row)
    data = mark + "".join(text for text, _ in lines).encode(codec)
    remaining = [text for text, entity in lines if entity not in ids]

    result = cut(data, *ids, mapped=("id", "n"), layout=layout)

    assert result.outcome != "kept"
    assert result.rows_removed == len(lines) - len(remaining)
    assert (result.data or data) == mark + "".join(remaining).encode(codec)
    column = IdColumn("id", ("id", "n"), layout)
    found = distinct_ids(DataFile(data, "csv", LIMITS), column)
    assert sorted(found) == sorted({entity for _, entity in lines if entity})


def test_ids_never_pass_through_a_number():
    others = "id\n007\n07\n1234567890.1700000002\n"
    assert cut(others + "7\n1234567890.1700000001", "7", "1234567890.1700000001").data == (
        others.encode()
    )


def test_a_file_may_end_with_no_rows():
    assert cut("id,score\na,1\na,2", "a").data == b"id,score\n"


def test_the_rows_of_every_mapping_go_at_once():
    columns = [IdColumn(name, (name, "gone"), None) for name in ("buyer", "seller", "missing")]
    result = cut("buyer,seller\na,b\nb,a\nb,c\na,a\n", "a", columns=columns)
    assert (result.data, result.rows_removed, result.reason) == (b"buyer,seller\nb,c\n", 3, None)


def test_a_file_is_kept_if_the_rest_would_be_decoded_differently():
    data = "id\nZoë\nÃ©\n".encode("cp1252")
    result = cut(data, "Zoë")
    assert (*verdict(result), result.rows_kept) == ("kept", "unfaithful_rewrite", 1)
    assert cut(data, "Zoë", layout=read(data, "id").layout).outcome == "rewritten"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"id,score\na,1\n{ID},1,extra\n", "id_in_ragged_row"),
        (f"Exported for {ID}\nid,score\na,1\n", "id_in_header"),
        (f"id,score,{ID}\na,1,2\n", "id_in_header"),
    ],
)
def test_an_id_outside_the_rows_is_reported(text, reason):
    assert verdict(cut(text, ID, mapped=("id", "score"))) == ("untouched", reason)


def test_no_mapping_means_no_distinct_ids():
    column = IdColumn("id", ("id",), None)
    for data in (b"", b"other\na\n", b'id\na\n"b\n', b"\x1f\x8b"):
        assert distinct_ids(DataFile(data, "csv", LIMITS), column).is_empty()
