"""Which column names a file's cases, and what to do when it names one twice."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile, Violation, quoted
from tessera_flows.suites.case_file import DIGEST, CaseFile, digests
from tessera_flows.suites.metrics import CASE_ID, GROUP_ID
from tessera_flows.suites.naming import words

# The likelier first. A plain `id` may number the rows, where another repeats with its case.
ID_NAMES = (
    *(CASE_ID, "doc_id", "test_case_id", "test_id", "question_id", "example_id", "instance_id"),
    *("problem_id", "item_id", "task_id", "query_id", "qid", "sample_id", "id"),
)
QUESTION_NAMES = ("user_input", "question", "query", "input")  # Ragas has only the first.
UNKNOWN_VALUE = "VALUE"
MOST_RUNS_OFFERED = 8

_AN_ID = re.compile(r"(.* )?(id|uuid|key|email|doc hash)")
_MAY_NAME_A_CASE = re.compile(
    rf"{_AN_ID.pattern}|(.* )?(name|case|test|index|idx|description|prompt)"
)
# Numbers under these names say how a case was run, and not how it went.
_A_SETTING = re.compile(
    r"(.* )?(epoch|seed|run|trial|repeat|repetition|rep|attempt|sample|shots?|fewshot|temperature"
    r"|idx|index|id|version|variant|model|prompt|step|checkpoint|fold|k)"
)
# Values under these names are no one's id, so a stored remedy may hold them.
_A_KNOWN_SETTING = re.compile(
    r"filter|provider|prompt idx|model( name)?|epoch|seed|trial|repeat|temperature|variant"
)
_A_RESULT = re.compile(
    r"(.* )?(status|state|error|outcome|result|verdict|grade|answer|output|response|reason)"
)
_NOT_A_LABEL = r"^[{\[]|\n|.{200}"
_MOST_VARIANTS = 50
_MOST_OFFERED = 4


def choose_id(file: CaseFile, asked: str) -> str:
    if asked:
        if file.reach(asked):
            return file.names[column_key(asked)]
        raise _no_id(file, f"The file has no column {quoted(asked)}.")
    if file.id_column and not file.has(CASE_ID):
        return file.id_column
    by_words = {words(name).replace(" ", "_"): name for name in file.names.values()}
    for known in ID_NAMES:
        if found := file.names.get(known) or by_words.get(known):
            return found
    for known in QUESTION_NAMES:
        if known in by_words:
            file.put(DIGEST, digests(file.table.text(by_words[known])))
            return DIGEST
    raise _no_id(file, "No column is known to name the cases, and each must be paired by name.")


def check_repeats(file: CaseFile, ids: pl.Series, column: str) -> None:
    """Only attempts at one case may share its id. Anything else is refused, or flagged."""
    keys = ids.to_frame("id")
    if file.attempt_column:
        keys = keys.with_columns(attempt=file.table.text(file.attempt_column))
    counted = file.rows & ids.is_not_null()
    is_repeated = keys.filter(counted).is_duplicated()
    if not is_repeated.any():
        return
    are_most = 2 * is_repeated.sum() >= len(is_repeated)
    if are_most and (variants := _variants(file, keys, counted, column)):
        raise _several_runs(file, column, variants)
    if column == DIGEST and not file.attempt_column:
        return  # The same question was asked twice.

    def message(row: int) -> str:
        first = ((ids == ids[row - 1]) & counted).arg_true()[0] + 1
        return f"Row {first:,} has this case id too. Give each case one row."

    is_later = (
        ~keys.with_columns(counted=counted)
        .select(pl.struct(pl.all()).is_first_distinct())
        .to_series()
    )
    file.table.flag(is_later & counted, column=column, reason="duplicate_case_id", message=message)
    try:
        file.table.raise_violations()
    except UnusableFile as error:
        error.remedies += _other_ids(file, "one row for each case")
        raise


def runs_in(file: CaseFile, columns: list[str]) -> list[list[dict[str, Any]]]:
    """The conditions that select each of the runs that these columns tell apart."""
    cells = (file.table.text(column).filter(file.rows) for column in columns)
    return [
        [
            {"column": column, "comparison": "=", "value": value}
            if value
            else {"column": column, "comparison": "is_empty"}
            for column, value in zip(columns, values, strict=True)
        ]
        for values in dict.fromkeys(zip(*cells, strict=True))
    ]


def keep_rows(need: str, where: list[dict[str, Any]], setting: str = "where") -> Remedy:
    named = (f"{quoted(each['column'])} is {quoted(each.get('value', ''))}" for each in where)
    return Remedy(need, f"Keep the rows where {' and '.join(named)}", {setting: where})


def holds_ids(table: Table, column: str) -> bool:
    """Whole numbers under a name like `customer_id`. No deletion would find them among results."""
    values = table.measurements(column) if words(column).endswith(" id") else None
    return isinstance(values, pl.Series) and (values > 1).any() and (values % 1 == 0).all()


def without_ids(condition: Mapping[str, Any], id_column: str) -> dict[str, Any]:
    """A condition as a run keeps it. No deletion would find an id there."""
    column = condition["column"]
    is_of_ids = column_key(column) in (column_key(id_column), GROUP_ID) or _AN_ID.fullmatch(
        words(column)
    )
    if is_of_ids and condition["comparison"] in ("=", "!=", "in", "not_in"):
        return {**condition, "value": ["…"] if isinstance(condition["value"], list) else "…"}
    return dict(condition)


def _variants(file: CaseFile, keys: pl.DataFrame, counted: pl.Series, id_column: str) -> list[str]:
    """The few columns that tell the repeats apart, if any do. A result is never one of them."""
    settings = {name: cells.filter(counted) for name, cells in _settings(file) if name != id_column}
    keys = keys.filter(counted)
    chosen: list[str] = []
    while (distinct := keys.n_unique()) < keys.height:
        counts = {
            name: keys.with_columns(next=cells).n_unique() for name, cells in settings.items()
        }
        best = max(counts, key=counts.__getitem__, default=None)
        # A setting repeats most cases. An answer that differs now and then does not.
        if best is None or counts[best] < 1.25 * distinct:
            return []
        chosen.append(best)
        keys = keys.with_columns(settings.pop(best).alias(f"setting {len(chosen)}"))
    return chosen


def _settings(file: CaseFile) -> Iterator[tuple[str, pl.Series]]:
    """Columns of few values. The fewest come first, then the most readable."""
    found, most = [], min(_MOST_VARIANTS, max(2, int(file.rows.sum()) // 2))
    for name in file.names.values():
        if _A_RESULT.fullmatch(words(name)):
            continue
        cells = file.table.text(name)
        count = cells.filter(file.rows).n_unique()
        is_named = _A_SETTING.fullmatch(words(name)) or name in ("filter", "provider")
        # One that can be typed: not a list, an object or a whole prompt.
        is_plain = 1 < count <= most and not cells.str.contains(_NOT_A_LABEL).any()
        if is_plain and (is_named or isinstance(file.table.measurements(name), Violation)):
            found.append((count, not is_named, name.endswith(("Id", "Idx")), name, cells))
    return ((name, cells) for *_, name, cells in sorted(found, key=lambda each: each[:3]))


def _several_runs(file: CaseFile, column: str, variants: list[str]) -> UnusableFile:
    counts = (file.table.text(name).filter(file.rows).n_unique() for name in variants)
    each = " and ".join(
        f"{quoted(name)} ({count} values)" for name, count in zip(variants, counts, strict=True)
    )
    cases = "each case" if column == DIGEST else f"each {quoted(column)}"
    message = f"The file repeats {cases} for every {each}, so it holds more than one run."
    need, runs = "one row for each case", runs_in(file, variants)
    if all(_A_KNOWN_SETTING.fullmatch(words(name)) for name in variants):
        keep = [keep_rows(need, where) for where in runs[:MOST_RUNS_OFFERED]]
    else:
        where = [each | {"comparison": "=", "value": UNKNOWN_VALUE} for each in runs[0]]
        keep = [Remedy(need, "Keep one run", {"where": where}, is_example=True)]
    # A tool's own id is not in doubt, and its others are new in every run.
    others = [] if file.id_column else _other_ids(file, need)
    return UnusableFile("repeated_cases", message, remedies=keep + others)


def _no_id(file: CaseFile, message: str) -> UnusableFile:
    remedies = _other_ids(file, "id", _MAY_NAME_A_CASE) or [
        Remedy("id", "Name the column that identifies a case", {"id_column": "COLUMN"}, True)
    ]
    violation = Violation(None, None, "missing_column", message)
    return UnusableFile("missing_column", message, [violation], remedies=remedies)


def _other_ids(file: CaseFile, need: str, named: re.Pattern[str] = _AN_ID) -> list[Remedy]:
    """Only by names like an id's, since the first row of a file with no header is data."""
    found = []
    for name in file.names.values():
        if re.fullmatch(r"[A-Za-z_ .-]+", name) and named.fullmatch(words(name)):
            cells = file.table.text(name).filter(file.rows)
            if cells.n_unique() == len(cells) and (cells != "").all():
                found.append(Remedy(need, f"Pair the cases by {quoted(name)}", {"id_column": name}))
    return found[:_MOST_OFFERED]
