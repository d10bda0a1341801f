"""Workbooks and archives through the command, Python, the API and the pages."""

import gzip
import re
import sys
from pathlib import Path

import polars as pl
import pytest
from django.core.files.storage import default_storage

from comparators.models import Comparator
from tessera_core.errors import InvalidArgument
from tessera_core.uploads.models import Upload
from tessera_core.uploads.storage import keys_under
from tessera_site.client import File
from tests.command import tessera as run
from tests.packed import workbook, zipped, zstd
from tests.pages.member import Member, file, words
from tests.shop import csv

OLD, NEW = b"id,score\na,1\n", b"id,score\na,2\n"
BOTH = zipped({"old.csv": OLD, "a & b/new.csv": NEW})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, tessera):
    monkeypatch.chdir(tmp_path)


def stored():
    """Every file in the store that an upload's environment has."""
    keys = {key for e in Upload.objects.all() for key in keys_under(f"{e.environment_id}/upload/")}
    return sorted(Path(default_storage.path(key)).read_bytes() for key in keys)


def test_packed_files_give_the_verdict_of_plain_ones_and_can_be_cut(shop):
    tables = {"labels": shop.outcomes(), "new": shop.scores(3), "old one": shop.scores(0.5)}
    for name, table in tables.items():
        tables[name] = table = table.with_columns(pl.col(pl.Float64).round(13))
        table.write_csv(f"{name}.csv")
    Path("labels.csv.zst").write_bytes(zstd(csv(tables.pop("labels"))))
    Path("book.xlsx").write_bytes(workbook(tables))
    command = "bakeoff --json --labels labels.csv.zst --model book.xlsx#new --against"
    asked = run(f"{command} book.xlsx")
    assert (asked.code, asked.remedies) == (2, [["'book.xlsx#new'", "'book.xlsx#old one'"]])
    packed = run(f"{command} {asked.remedies[0][1]}")
    plain = run("bakeoff --json --labels labels.csv --model new.csv --against 'old one.csv'")
    assert (packed.code, packed.json["report"]["verdict"]) == (0, plain.json["report"]["verdict"])
    assert Comparator.objects.filter(name="old one").count() == 1

    Path("ids.txt.gz").write_bytes(gzip.compress(b"c-1001\r\nc-1002\r\n"))
    assert run("delete customer --include-untyped --ids-from ids.txt.gz").code == 0
    assert [(b"c-1001" in each, b"c-1003" in each) for each in stored()] == [(False, True)] * 3


def test_members_of_one_zip_are_compared():
    runs = {f"{n}.jsonl": "".join(f'{{"id": {i}, "ok": {n}}}\n' for i in range(40)) for n in (0, 1)}
    Path("runs.zip").write_bytes(zipped(runs))
    Path("policy.yaml").write_text("version: 1\nrules:\n- {id: r, kind: superiority, metric: ok}\n")
    [[worse, better]] = run("compare runs.zip runs.zip --policy policy.yaml").remedies
    done = run(f"compare {better} {worse} --policy policy.yaml")
    assert done.code == 0, done


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([[1001], ["a,b"]], "of 2 ids"),
        ([["a", "b"]], "several columns"),
        ([[1234567890123456789]], "rounded"),
    ],
)
def test_ids_to_delete_may_be_a_sheet_of_one_column(rows, said):
    Path("ids.xlsx").write_bytes(workbook({"s": rows}))
    done = run("delete customer --validate-only --ids-from ids.xlsx")
    assert said in done.out + done.err


def test_python_names_a_member_by_the_remedy_or_by_part(python):
    Path("both.zip").write_bytes(BOTH)
    with pytest.raises(InvalidArgument, match="2 files") as asked:
        python.upload("both.zip")
    assert stored() == []
    python.upload(re.findall("'(.*)'  # in place", str(asked.value))[1])
    python.upload(File(Path("both.zip"), part="old.csv").table)
    assert stored() == [OLD, NEW]


def test_a_files_own_name_may_have_the_sign_of_a_part(python):
    Path("run#3.csv").write_bytes(OLD)
    assert Upload.objects.get(id=python.upload("run#3.csv")).file_name == "run#3.csv"
    with pytest.raises(InvalidArgument, match="no sheets or members"):
        python.upload("run#3.csv#old")


def test_the_api_finds_the_format_and_limits_the_unpacked_size(api, shop, settings):
    shop.scores(1).write_parquet("scores")
    data = Path("scores").read_bytes()
    assert api.register("comparator", gzip.compress(data))["status"] == "ready"
    settings.TESSERA_MAX_SCORE_FILE_BYTES = 1000
    url = api.create("uploads", {"file_name": "f", "format": "csv"})["upload_url"]
    assert api.http.put(url, content=gzip.compress(b"a" * 1001)).status_code == 413
    assert stored() == [data]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit on memory.")
def test_a_stray_cell_is_refused_and_the_server_lives(api):
    url = api.create("uploads", {"file_name": "f", "format": "csv"})["upload_url"]
    response = api.http.put(url, content=workbook({"s": {0: [1], 1_000_000: {200: 1}}}))
    assert (response.status_code, "stray cell" in response.text) == (413, True)


def test_a_page_asks_about_every_file_at_once_and_stores_none_meanwhile():
    def drop(**answers):
        files = {"model": file(BOTH, "b.zip"), "comparator": file(BOTH, "b.zip")}
        return ana.send("bakeoffs/new", labels=file(OLD), **files, **answers)

    ana = Member("ana")
    page = drop()
    assert words(page).count("Which to read old.csv in b.zip a & b/new.csv in b.zip") == 2
    assert 'type="checkbox" name="comparator-part" value="b.zip/old.csv">' in page.text
    answers = {"model-part": "b.zip/a & b/new.csv"}
    assert 'value="b.zip/a &amp; b/new.csv" checked>' in drop(**answers).text
    assert stored() == []
    drop(**answers, **{"comparator-part": ["b.zip/old.csv", "b.zip/a & b/new.csv"]})
    assert "/columns" in ana.address
    assert stored() == [OLD, OLD, NEW, NEW]


def test_scores_are_named_without_their_packing(python, shop):
    Path("old.csv.gz").write_bytes(gzip.compress(csv(shop.scores(1))))
    python.bakeoff(labels=shop.outcomes(), against="old.csv.gz")
    assert Comparator.objects.get().name == "old"
