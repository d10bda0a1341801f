"""Files of cases, as tools and people write them."""

from datetime import date
from io import BytesIO

import polars as pl
import pytest

from tessera_core.tables.violations import UnusableFile
from tests.suites.support import cases

CLEAN = (
    b"case_id,ok,latency_ms,error,excluded\n1,true,1.5,,\n2,false,20,,\n3,,,timeout,\n4,,,,true\n"
)


def parquet(frame):
    frame.write_parquet(file := BytesIO())
    return file.getvalue()


def refusal(data, file_format="csv"):
    with pytest.raises(UnusableFile) as caught:
        cases(data, file_format)
    return [(each.row, each.reason) for each in caught.value.violations] or caught.value.reason


LINES = (
    '{"case_id": 4, "excluded": true, "ok": true, "trace": {"steps": [1]}}\r\n\r\n'
    '{"case_id": "2", "ok": 0, "latency_ms": 2e1, "error": false, "prompt": "NaN: \\"NaN é"}\n'
    '{"case_id": 3.0, "ok": "n/a?", "latency_ms": NaN, "error": {"code": 504}}\n'
    '{"latency_ms": "1.5", "case_id": "1", "ok": true, "error": null}'
)
FORMS = {
    "spreadsheet": (
        "Nightly run;;;;\r\nError;Case_ID ;OK;Latency_ms;Excluded\r\n;2;FAIL;20;no\r\n"
        ";1;Pass;1,5;no\r\n#N/A!;3;#VALUE!;;no\r\n;4;;;YES\r\n;;;;\r\n".encode("utf-16"),
        "csv",
    ),
    "pandas": (
        b",case_id,ok,latency_ms,error,excluded\n0,1.0,1.0,1.5,False,0\n1,2.0,0.0,20.0,False,0\n"
        b"2,3.0,0.0,30000.0,True,0\n3,4.0,,,False,1\n",
        "csv",
    ),
    "lines": (LINES.encode(), "jsonl"),
    "lines_from_powershell": (LINES.encode("utf-16"), "jsonl"),
    "parquet": (
        parquet(pl.read_csv(CLEAN).with_columns(steps=pl.lit([1]), day=date(2026, 3, 1))),
        "parquet",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_same_content(form):
    clean, other = cases(CLEAN), cases(*FORMS[form])
    assert clean.values("ok").to_list() == [1, 0, None, None]
    assert other.frame.select(clean.frame.columns).equals(clean.frame)
    assert other.fingerprint == clean.fingerprint


def test_any_change_of_content_changes_the_fingerprint():
    edits = [
        (b"1.5", b"1.6"),
        (b"false", b""),
        (b"\n1,", b"\n0,"),
        (b"timeout", b""),
        (b"ok", b"fine"),
    ]
    found = {cases(CLEAN.replace(*edit)).fingerprint for edit in [(b"", b""), *edits]}
    assert len(found) == 1 + len(edits)


def test_a_column_that_is_not_all_results_is_set_aside_and_not_kept():
    run = cases(b"case_id,answer,^ok.*$,f1,long\na,42,1,0.5,1\nb,secret,0,1," + b"x" * 999)
    assert [each["kind"] for each in run.columns] == ["other", "rate", "score", "other"]
    assert run.columns[0]["fault"].startswith("Row 2: ")
    assert "secret" not in f"{run.columns}{run.frame.rows()}"


@pytest.mark.parametrize(
    ("data", "file_format", "expected"),
    [
        (
            b"case_id,ok\n7,1\n007,1\n7.0,0\n,1\n",
            "csv",
            [(3, "duplicate_case_id"), (4, "empty_entity_id")],
        ),
        (b"case_id,ok\ntotal,1\nb,1\nTotal:,2\n", "csv", [(3, "totals_row")]),
        (b"case_id;ok\na;1\nb;1\nSumme;2\n", "csv", [(3, "totals_row")]),
        (b"who,ok\na,1\n", "csv", [(None, "missing_column")]),
        (b"case_id,ok,OK\na,1,0\n", "csv", [(None, "duplicate_column")]),
        (b"case_id,ok\na,1\nb\n", "csv", [(2, "ragged_row")]),
        (b"case_id,latency_ms\na,-1\n", "csv", [(1, "negative_latency")]),
        (b"case_id,excluded\na,flaky\n", "csv", [(None, "invalid_outcome")]),
        (b'{"case_id": 1}\n\n{"case_id": 2', "jsonl", [(2, "invalid_json")]),
        (b'Running 1 case\n{"case_id": 1}', "csv", [(1, "invalid_json")]),
        (b'{"case_id": 1} {"case_id": 2}', "jsonl", [(1, "invalid_json")]),
        (b'[{"case_id": 1}', "jsonl", [(1, "invalid_json")]),
        (b'{"case_id": 1}\n{"ok": true}', "jsonl", [(2, "empty_entity_id")]),
        (
            b'{"case_id": 1, "ok": 1}\n{"case_id": 2, "OK": 1}',
            "jsonl",
            [(None, "duplicate_column")],
        ),
        pytest.param(
            b'{"case_id": 1, "a":' + b"[" * 50_000 + b"]" * 50_000 + b"}",
            "jsonl",
            [(1, "invalid_json")],
            id="deep",
        ),
        pytest.param(
            b"".join(b'{"k%d": 1}\n' % n for n in range(51)), "jsonl", "too_many_columns", id="wide"
        ),
        (b" \n", "jsonl", "empty_file"),
        pytest.param(
            parquet(pl.DataFrame({"case_id": [1], "error": [{"code": 1}]})),
            "parquet",
            [(None, "unsupported_column_type")],
            id="nested_error",
        ),
    ],
)
def test_refusals(data, file_format, expected):
    assert refusal(data, file_format) == expected


@pytest.mark.parametrize("row", [1, 100, 101, 300])
def test_the_first_cell_that_is_no_result_is_named_wherever_it_is(row):
    rows = "".join(f"{n},{'odd' if n in (row, 300) else n}\n" for n in range(1, 301))
    [column] = cases(f"case_id,f1\n{rows}".encode()).columns
    assert column["fault"].startswith(f"Row {row}: ")


def test_lines_read_alike_across_blocks(monkeypatch):
    whole = cases(LINES.encode(), "jsonl")
    monkeypatch.setattr("tessera_core.tables.jsonl_file.BLOCK_BYTES", 100)
    assert cases(LINES.encode(), "jsonl").frame.equals(whole.frame)
    assert refusal(b'{"case_id": 1}\n{"case_id": "' + b"x" * 100 + b'"}', "jsonl") == [
        (2, "invalid_json")
    ]


@pytest.mark.parametrize("error", ["fail", "FAILED", "true", "504", "timeout"])
@pytest.mark.parametrize("no_error", ["", "no", "False", "0.0"])
def test_an_error_is_read_whatever_the_other_rows_hold(error, no_error):
    run = cases(f"case_id,ok,error\na,1,{error}\nb,1,{no_error}\n".encode())
    assert run.values("ok").to_list() == [None, 1]
