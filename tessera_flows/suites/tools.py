"""What evaluation tools write, turned into a table with a row for each attempt at a case."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import polars as pl

from tessera_core.tables.cells import spells_null
from tessera_core.tables.columns import column_key
from tessera_core.tables.csv_file import read_head
from tessera_core.tables.csv_text import detect_encoding
from tessera_core.tables.jsonl_file import parse_json, standard_json
from tessera_core.tables.layout import Limits
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.violations import UnusableFile
from tessera_flows.suites import promptfoo
from tessera_flows.suites.case_file import CaseFile, field_of
from tessera_flows.suites.identifying import ID_NAMES, QUESTION_NAMES
from tessera_flows.suites.metrics import CASE_ID, CONTENT
from tessera_flows.suites.naming import words

_LINES = re.compile(rb"[^\n{\[]*+\{[^\n]*\}[ \t\r]*+\n\s*+\{")
_LINES_UNDER_TEXT = re.compile(rb'(?:[^\n"]*+\n){1,20}+\{"')
# Inspect's correct, partly correct, incorrect and no answer.
_GRADES = {"C": "1", "P": "0.5", "I": "0", "N": "0"}
_MAY_BE_GRADED = re.compile(r"\b(scores?|grades?|value|correct|verdict|result|match|acc(uracy)?)\b")
_HOLD_CASES = ("results", "samples", "cases", "test_cases", "testCases", "rows", "records")
_SAMPLE_FIELDS = ("id", "epoch", "total_time", "working_time", "error")

_Object = dict[str, msgspec.Raw]


def open_run(data: bytes, *, file_format: str, limits: Limits, id_column: str = "") -> CaseFile:
    check_signature(data, file_format)
    if file_format == "csv" and _LINES_UNDER_TEXT.match(data):
        file_format = "jsonl"  # so that it is refused for that text, and not for its columns
    if file_format == "csv":
        file = promptfoo.open_csv(data, limits) or _open_csv(data, limits, id_column)
    else:
        lines = _as_lines(data) if file_format == "jsonl" else data
        file = CaseFile(lines, file_format=file_format, limits=limits)
    if file.has("promptIdx", "testIdx", "success"):
        promptfoo.adapt(file)
    elif file.has("doc_id", CONTENT):
        _adapt_harness(file)
    file.unpack_results()
    is_inspect = file.has("epoch") and _adapt_inspect(file)
    for key, name in list(file.names.items()):
        if key not in file.not_results and _MAY_BE_GRADED.search(words(name)):
            _read_grades(file, name, are_expected=is_inspect)
    return file


def _open_csv(data: bytes, limits: Limits, id_column: str) -> CaseFile:
    """Title rows may stand above the header, which is found by the name of its ids."""
    try:
        return CaseFile(data, file_format="csv", limits=limits, required=[id_column or CASE_ID])
    except UnusableFile as error:
        if error.reason != "missing_column":
            raise
    likely = [*ID_NAMES, *QUESTION_NAMES]
    _, header = read_head(data, likely, limits, None)
    found = [name for name in header.cells if column_key(name) in likely]
    return CaseFile(data, file_format="csv", limits=limits, required=found)


def _as_lines(data: bytes) -> bytes:
    """One JSON document becomes a line for each of its cases. Anything else stays as it is."""
    if _LINES.match(data):
        return data
    text = data.decode(detect_encoding(data), errors="replace").removeprefix("\ufeff").encode()
    document = parse_json(text, _Object | list[msgspec.Raw])
    if document is None:
        document = parse_json(standard_json(text), _Object | list[msgspec.Raw])
    if isinstance(document, dict) and {"eval", "version"} <= document.keys():
        return b"\n".join(map(msgspec.json.encode, _inspect_samples(document)))
    if isinstance(document, dict) and {"results", "configs"} <= document.keys():
        raise UnusableFile(
            "no_rows",
            "This is lm-evaluation-harness's summary, which has no cases. Run it with "
            "`--log_samples`, and use a task's `samples_….jsonl`.",
        )
    # promptfoo's are in `results.results`.
    while isinstance(document, dict) and CASE_ID not in document:
        if not (holder := next((key for key in _HOLD_CASES if key in document), None)):
            break
        document = parse_json(document[holder], _Object | list[msgspec.Raw])
    if isinstance(document, dict) and (rows := _rows_of_columns(document)):
        document = rows
    if not isinstance(document, list):
        return data
    # JSON has no line break inside a value, so these are only layout.
    return b"\n".join(bytes(row).translate(None, b"\r\n") for row in document)


def _rows_of_columns(document: _Object) -> list[msgspec.Raw]:
    """pandas' `to_json()` keys each column's cells by row, and `to_dict("list")` lists them."""
    columns = {}
    for name, raw in document.items():
        cells = parse_json(raw, _Object | list[msgspec.Raw])
        columns[name] = dict(enumerate(cells)) if isinstance(cells, list) else cells
    first = next(iter(columns.values()), None)
    if not first or any(each is None or each.keys() != first.keys() for each in columns.values()):
        return []
    rows = ({name: cells[row] for name, cells in columns.items()} for row in first)
    return [msgspec.Raw(msgspec.json.encode(row)) for row in rows]


def _inspect_samples(log: _Object) -> Iterable[dict[str, Any]]:
    """Under the names that Inspect's `samples_df` gives them, and without their transcripts."""
    samples = parse_json(log.get("samples", b"null"), list[_Object])
    if not samples:
        raise UnusableFile("no_rows", "This Inspect log has no samples. Run it with them logged.")
    wanted = {*_SAMPLE_FIELDS, "scores", "metadata", "model_usage", "limit"}
    for raw in samples:
        sample = {key: parse_json(value) for key, value in raw.items() if key in wanted}
        scores, metadata, usage = (
            each if isinstance(each := sample.get(key), dict) else {}
            for key in ("scores", "metadata", "model_usage")
        )
        tokens = [field_of(each, "total_tokens") for each in usage.values()]
        yield {
            **{key: sample.get(key) for key in _SAMPLE_FIELDS},
            **{f"metadata_{key}": value for key, value in metadata.items()},
            **{f"score_{name}": field_of(score, "value") for name, score in scores.items()},
            "total_tokens": sum(each for each in tokens if isinstance(each, int)),
            "limit": field_of(sample, "limit", "type"),
        }


def _adapt_inspect(file: CaseFile) -> bool:
    """Whether it is Inspect's. Elsewhere an `epoch` may be a checkpoint, not to be averaged."""
    has_scores = any(key.startswith(("score_", "scores.")) for key in file.names)
    is_inspects = file.has("eval_id") or file.has("sample_id") or file.has("limit")
    ids = [name for name in ("id", "sample_id") if file.has(name)]
    if not (ids and (is_inspects or _has_grades(file)) and (has_scores or _has_grades(file))):
        return False
    # Where there are both, `sample_id` is new in every run.
    file.id_column, file.attempt_column = ids[0], "epoch"
    file.not_results |= {"sample_id", "eval_id", "log", "epoch", "input", "choices", "target"}
    file.not_results |= {key for key in file.names if key.startswith("metadata_")}
    return True


def _adapt_harness(file: CaseFile) -> None:
    file.not_results |= {"target", "prompt_hash", "target_hash"}
    # The harness logs a case's log-likelihood under this name, so its direction would be reversed.
    if file.has("perplexity"):
        file.put("log_likelihood", file.table.stored("perplexity"))
        file.not_results.add("perplexity")


def _has_grades(file: CaseFile) -> bool:
    return any(
        _letters(file, name) & {"C", "I"}
        for name in file.names.values()
        if _MAY_BE_GRADED.search(words(name))
    )


def _letters(file: CaseFile, column: str) -> set[str]:
    """The grades in a column that holds nothing else."""
    cells = file.table.stored(column)
    if cells.dtype != pl.String or not cells.str.contains(r"^\s*[CPIN]\s*$").any():
        return set()
    text = file.table.text(column).unique()
    # A scorer that gives letters may give 0 to a case that it could not judge.
    found = set(text.filter(~spells_null(text))) - {"0", "0.0", "1", "1.0"}
    return found if found <= _GRADES.keys() else set()


def _read_grades(file: CaseFile, column: str, *, are_expected: bool) -> None:
    """Elsewhere, P and N alone could be pass, positive or negative."""
    letters = _letters(file, column)
    if letters & {"C", "I"} or (letters and are_expected):
        file.put(column, file.table.text(column).replace(_GRADES))
        file.grades.add(column)
