"""Files as R, pandas and Spark write them, through the preview, the reader and the cutter."""

import csv

import pytest

from tessera_core.tables.layout import Layout
from tessera_core.tables.preview import preview
from tessera_core.tables.reader import DataFile
from tests.cutting.support import cut
from tests.tables.support import LIMITS, csv_text, read, refusal, violations_of

ROWS = [("100000", 0.25), ("99001", 0.5), ("99002", 0.75)]
FILES = {
    "write.table": '"id" "score"\n"1" 1e+05 0.25\n"2" 99001 0.5\n"3" 99002 0.75\n',
    "tabs": '"id"\t"score"\r\n"7"\t1e+05\t0.25\r\n"2"\t99001\t0.5\r\n"3"\t99002\t0.75\r\n',
    "commas": '"id","score"\n"1",1e+05,0.25\n"2",99001,0.5\n"3",99002,0.75\n',
    "named rows": '"id";"score"\n"b";1e+05;0,25\n"a";99001;0,5\n"c";99002;0,75\n',
    "no quotes": "id\tscore\n0\t100000\t0.25\n1\t99001\t0.5\n2\t99002\t0.75\n",
    "Spark": 'id,note,score\n100000,"a \\"b\\", c",0.25\n99001,"d\\\\",0.5\n99002,\\N,0.75\n',
    "every row": 'id,note,score\n100000,"\\",",0.25\n99001,"\\",",0.5\n99002,"\\",\n",0.75\n',
    "R escapes": '"id" "n" "score"\n"1" 1e+05 "5\\" x" 0.25\n"2" 99001 "" 0.5\n"3" 99002 "" 0.75\n',
    "a folder": 'id,note,score\n100000,"C:\\",0.25\n99001,"D:\\",0.5\n99002,x,0.75\n',
}


def rows_of(data, layout=None):
    table = read(data, "id", "score", layout=layout)
    rows = list(zip(table.entity_ids("id"), table.numbers("score"), strict=True))
    assert violations_of(table) == []
    return rows, table.layout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_a_dialect_is_previewed_read_and_cut(name, encoding):
    data = FILES[name].encode(encoding)
    kinds = {each.name: each.kind for each in preview(DataFile(data, "csv", LIMITS))}
    assert (kinds["id"], kinds["score"]) == ("number", "number")
    rows, layout = rows_of(data)
    assert rows == ROWS
    lines = FILES[name].splitlines(keepends=True)
    for recorded in (layout, None):
        for place, (entity, _) in enumerate(ROWS[:2]):
            rest = cut(data, entity, mapped=("id", "score"), layout=recorded).data
            assert rest == "".join(lines[: place + 1] + lines[place + 2 :]).encode(encoding)
            assert rows_of(rest, layout)[0] == ROWS[:place] + ROWS[place + 1 :]


@pytest.mark.parametrize(
    "rows",
    [
        "id,score\n1,0,5\n2,0,7\n",  # decimal commas
        '"id","score"\n"a",0,5\n"b",0,7\n',
        "id,score\na,0.5,x\nb,0.7,y\n",  # a name is lost
        "id,score\n1,0.5,\n2,0.7,\n",
    ],
)
def test_other_long_rows_are_not_read_askew(rows):
    assert {each.reason for each in violations_of(read(rows, "id", "score"))} == {"ragged_row"}


@pytest.mark.parametrize("escape", [None, "\\"])
def test_quotes_in_ids_survive_either_spelling(escape):
    ids = ['a"b', '"', '", "', 'line\n"two"', "plain"]
    dialect = {"escapechar": escape, "doublequote": not escape, "quoting": csv.QUOTE_ALL}
    data = csv_text([("id", "n"), *((each, 1) for each in ids)], **dialect)
    assert read(data, "id").entity_ids("id").to_list() == ids
    assert read(cut(data, 'a"b').data, "id").entity_ids("id").to_list() == ids[1:]


def test_a_file_of_the_first_edition_reads_as_it_did():
    data = 'id,spend\n"a \\"b\\" c",$3\n\'-d,$4\n'
    table = read(data, "id", "spend", layout=Layout("utf_8", ",", 1))
    assert table.entity_ids("id").to_list() == ['a \\b\\" c"', "'-d"]
    assert table.feature("spend").to_list() == ["$3", "$4"]
    table = read(data, "id", "spend")
    assert table.entity_ids("id").to_list() == ['a "b" c', "-d"]
    assert table.feature("spend").to_list() == [3, 4]


def test_classes_may_name_columns_but_a_row_of_data_may_not():
    columns = preview(DataFile(b"id,0,1\na,0.8,0.2\nb,0.1,0.9\n", "csv", LIMITS))
    assert [each.name for each in columns] == ["id", "0", "1"]
    assert refusal(preview, DataFile(b"a,0,1\nb,1,1\n", "csv", LIMITS)).reason == "unparseable_file"
