"""promptfoo's output, which has a result for each test under each prompt and provider."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from tessera_core.tables.columns import column_key
from tessera_core.tables.csv_file import read_head
from tessera_core.tables.csv_text import Utf8Text
from tessera_core.tables.layout import Limits
from tessera_core.tables.reader import DataFile
from tessera_core.tables.table import Table
from tessera_flows.suites.case_file import DIGEST, CaseFile, as_cell, digests, field_of
from tessera_flows.suites.metrics import ERROR, LATENCY

_FAILED_AN_ASSERTION = 1  # as a `failureReason`
_SEARCHED_BYTES = 1 << 16
_SIGNS = re.compile(rb"Named Scores|Grader Reason|\[(PASS|FAIL|ERROR)\] \(")
_HEADING = re.compile(r"\[(.+?)\] (.*)", re.DOTALL)
# Earlier versions have no `Status` or `Score`, and start each output with them.
_VERDICT = r"^\[(PASS|FAIL|ERROR)\] \((-?[0-9.]+)?"
_LABELS = ("provider", "prompt", "promptIdx", "testIdx")


def adapt(file: CaseFile) -> None:
    """For the rows of its JSON and JSON Lines."""
    parts = ("testCase", "vars", "provider", "prompt", "response", "gradingResult")
    tests, given, providers, prompts, responses, gradings = map(file.values, parts)
    inputs = [
        _inputs(field_of(test, "vars") or used, field_of(test, "description"))
        for test, used in zip(tests, given, strict=True)
    ]
    file.put("provider", (_named(each, "label", "id") for each in providers))
    file.put("prompt", (_named(each, "label", "raw") for each in prompts))
    # Its `error` also explains a failed assertion, which is a result.
    outcomes = map(file.values, ("success", "failureReason", "error"))
    file.put(ERROR, map(_is_error, *outcomes, gradings))
    if file.has("latencyMs"):
        file.put(LATENCY, map(_latency, file.values("latencyMs"), responses))
    file.not_results |= {"id", "promptid", "failurereason", "latencyms", "response", "metadata"}
    _identify(file, digests(inputs))


def open_csv(data: bytes, limits: Limits) -> CaseFile | None:
    """None for another CSV file. In this one, each prompt and provider repeats the columns."""
    if not _SIGNS.search(data[:_SEARCHED_BYTES].replace(b"\0", b"")):
        return None
    encoding, header = read_head(data, ["Status", "Score", "Grader Reason"], limits, None)
    names = [name.strip() for name in header.cells]
    starts = [
        place
        for place, name in enumerate(names)
        if _HEADING.fullmatch(name) or names[place + 1 : place + 3] == ["Status", "Score"]
    ]
    if not starts:
        return None
    text = Utf8Text(data, encoding)
    text.skip(header.end)
    places = [f"column {place}" for place in range(len(names))]
    renamed = f"{header.delimiter.join(places)}\n".encode() + text.peek(3 * len(data))
    table = DataFile(renamed, "csv", limits).read(places)
    table.raise_violations()
    limits.check_rows(table.row_count * len(starts))

    given = {names[place]: table.text(places[place]) for place in range(starts[0]) if names[place]}
    blocks = [
        _block(table, dict(zip(names[start:end], places[start:end], strict=True)), number)
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(names)], strict=True))
    ]
    rows = pl.concat(blocks, how="diagonal")
    taken = {ERROR, *map(column_key, rows.columns)}
    shared = pl.DataFrame(
        {f"vars.{n}" if column_key(n) in taken else n: cells for n, cells in given.items()}
    )
    rows = rows.hstack(pl.concat([shared] * len(blocks)))
    file = CaseFile(rows.write_ndjson().encode(), file_format="jsonl", limits=limits)
    file.not_results |= set(map(column_key, shared.columns))
    tests = pl.DataFrame(given).rows(named=True) or [{}] * table.row_count
    inputs = [_inputs(test, test.pop("Description", None)) for test in tests]
    _identify(file, digests(inputs * len(blocks)))
    return file


def _block(table: Table, places: Mapping[str, str], number: int) -> pl.DataFrame:
    heading, *names = places
    output = table.text(places[heading])
    if "Status" in names:
        metrics = [name for name in names if name.startswith("Metric: ")] or ["Named Scores"]
        kept = [name for name in ("Status", "Score", *metrics) if name in names]
        results = {name: table.text(places[name]) for name in kept}
    else:
        results = {
            "Status": output.str.extract(_VERDICT, 1),
            "Score": output.str.extract(_VERDICT, 2),
        }
    parts = _HEADING.fullmatch(heading)
    provider, prompt = parts.groups() if parts else ("", heading)
    return pl.DataFrame(results).with_columns(
        provider=pl.lit(provider),
        prompt=pl.lit(prompt),
        promptIdx=pl.lit(number),
        testIdx=pl.int_range(pl.len()),
    )


def _identify(file: CaseFile, by_inputs: pl.Series) -> None:
    """By a test's inputs, since its number shifts as tests are added, and changes as it repeats."""
    file.put(DIGEST, by_inputs.fill_null(file.table.text("testIdx")))
    file.id_column, file.attempt_column = DIGEST, "testIdx"
    file.not_results |= set(map(column_key, (*_LABELS, DIGEST)))


def _inputs(variables: Any, description: Any) -> str:
    named = variables.items() if isinstance(variables, dict) else ()
    # promptfoo adds these itself as it runs.
    own = {n: v for n, v in named if not n.startswith("_") and n != "sessionId" and v != ""}
    parts = [description or "", *(f"{name}={as_cell(own[name])}" for name in sorted(own))]
    return " ".join(map(str, parts))


def _named(given: Any, *keys: str) -> Any:
    names: Iterable[Any] = (field_of(given, key) for key in keys)
    return next(filter(None, names), None) if isinstance(given, dict) else given


def _is_error(success: Any, reason: Any, error: Any, grading: Any) -> bool:
    parts = field_of(grading, "componentResults")
    judged = [grading, *(parts if isinstance(parts, list) else ())]
    if any(field_of(each, "metadata", "graderError") for each in judged):
        return True
    if success or reason == _FAILED_AN_ASSERTION:
        return False
    return bool(reason or (error and not grading))


def _latency(milliseconds: Any, response: Any) -> Any:
    """A cached answer's time is the cache's, unless the first call's was kept with it."""
    return field_of(response, "latencyMs") if field_of(response, "cached") else milliseconds
