"""Which cases ended in an error, however a file says so. Their zeros are not wrong answers."""

import re

import polars as pl

from tessera_core.tables.cells import spells_null
from tessera_core.tables.features import read_measurements
from tessera_core.tables.number_formats import PLAIN_STYLE
from tessera_core.tables.table import Table
from tessera_flows.suites.case_file import CaseFile
from tessera_flows.suites.metrics import ERROR
from tessera_flows.suites.naming import (
    CALL_SUCCESS_NAME,
    ERROR_NAME,
    EXIT_CODE_NAME,
    OF_THE_CASE,
    RUN_STATUS_NAME,
    STATUS_NAME,
    words,
)

_OUTCOME_NAME = re.compile(
    r"(.* )?(outcome|result|verdict|(finish|stop|end|exit|failure|termination) reason"
    r"|failure mode)"
)
# Under any other first words, such as `openai_error`, a message is of the run too.
_ANY_ERROR_NAME = re.compile(rf".* {ERROR_NAME.pattern}")
_OF_THE_ANSWER = re.compile(r"compil|syntax|assert|test|valid|pars|lint|format|gramm|spell|fact")
_NOTE_NAME = re.compile(r"(.* )?(notes?|comments?|remarks?|reason|message|details?|failure|stderr)")
_ANSWER_NAME = re.compile(r"(.* )?(output|response|answer|prediction|completion|generation)")

_NO_ERROR = (
    *("false", "f", "no", "n", "0", "0.0", "0.00", "0,0", "0,00", "{}", "[]"),
    *("ok", "success", "no error"),
)
_ERROR_WORD = (
    r"(?i)^[\[<#]?(([a-z_.]*|[a-z]+ )(error(ed)?|exception)|err|([a-z]+[ _])?time[d]?[ _-]?out"
    r"|crash(ed)?|abort(ed)?|cancell?ed|killed|interrupted|oom|rate[ _-]?limit(ed)?|skip(ped)?"
    r"|(deadline|time[ _]limit)[ _]exceeded|not[ _]run|pending|running)"
    r"[\]>!]?($|\s*[:(\[]|[ _-]+[0-9])"
)
# A status is about the run, so these count wherever they stand in one.
_IN_A_STATUS = (
    r"error|exception|time[d]?[ _-]?out|connection|unavailable|unauthori[sz]ed|exceeded|exhausted"
    r"|throttl|overload|too many requests|bad (gateway|request)|^broken$|^incomplete$|^expired$"
    r"|^err[ _-]|^econn|^queued$|^terminated$|^in[ _-]progress$|quota|no[ _-]response"
    r"|failed[ _]to[ _]run|^not[ _-]?(started|scored|graded)$|^un(scored|graded)$"
    r"|(api|http|infra|network|provider|server|system|request|setup|judge|grader)[a-z]*[ _-]fail"
)
# Among verdicts, these are none.
_NO_VERDICT = (
    r"^(inconclusive|undetermined|indeterminate|blocked|faulted|hung|lost|no[ _-]result|e)$"
)
_A_WRONG_ANSWER = r"^(fail|wrong|incorrect)[a-z]*\s*[:(]"  # HumanEval: `failed: NameError`
# A note may explain a wrong answer with `AssertionError` or "Error: expected 3", so fewer count.
_IN_A_NOTE = (
    r"(?i)^(error: *)?((api|http|server|network|connection|provider|request|call)[ _]?"
    r"(error|fail(ed|ure)|reset|refused|timed? ?out)|time[d]?[ _-]?out(error)?"
    r"|rate[ _-]?limit(ed|error)?)($|\s*[:(]| after | [0-9])"
)
_HTTP_ERROR = r"^(http )?[45][0-9][0-9](\.0)?($| )"
# What a script writes in place of the answer when it catches an exception.
_CAUGHT = (
    r"^\s*((API[ _])?(ERROR|[Ee]rror|EXCEPTION|Exception|TIMEOUT)(:| code: )"
    r"|[\[<$](ERROR|TIMEOUT)[\]>:$]|Traceback \(most recent|Request timed out"
    r"|([a-z_]+\.)*(API|RateLimit|Timeout|Connection|InternalServer|HTTP)\w*Error[:(])"
)
_NO_ERROR_WORD = r"(?i)(\b|_)(no|without)[ _]?(error|exception|time[ _]?out)"
_RAN = ("ok", "success", "successful", "succeeded", "complete", "completed", "done", "finished")
# Beside those, any status but these says that the case did not run.
_RAN_ALL_THE_SAME = (
    r"^$|^(ok|success|succeed|complete|done|finish|2[0-9][0-9])|correct|wrong|match|partial|refus"
    r"|assert|warn|cache|retried|recover|truncat|solved"
)
_FAILED = ("fail", "failed", "failure")
_TIMED_OUT, _FIRST_SIGNAL = 124, 128  # as exit codes
_TIME_LIMITS = ("time", "working", "operator")  # Inspect's others are part of the task.


def marked_errors(file: CaseFile, measured: list[str], counted: pl.Series) -> dict[str, pl.Series]:
    """For each column that is named for errors or statuses and shows some, those rows."""
    table, found = file.table, {}
    expected = [
        table.text(column)
        for column in measured
        if OF_THE_CASE.search(name := words(column)) and STATUS_NAME.fullmatch(name)
    ]
    if file.has(ERROR):
        found[ERROR] = _is_filled(table, ERROR)
    for column in measured:
        name = words(column.rpartition(".")[2])
        if OF_THE_CASE.search(words(column)):
            continue
        if ERROR_NAME.fullmatch(name) or _holds_messages(table, column, name):
            found[column] = _errors(table, column, name)
        elif STATUS_NAME.fullmatch(name):
            text = table.text(column)
            found[column] = _bad_statuses(text, counted, name)
            for wanted in expected:  # A case may test that a request is turned away.
                found[column] &= text != wanted
        elif _OUTCOME_NAME.fullmatch(name) and table.stored(column).dtype == pl.String:
            found[column] = _are_error_words(table.text(column))
        elif _ANSWER_NAME.fullmatch(name) and table.stored(column).dtype == pl.String:
            found[column] = table.stored(column).str.contains(_CAUGHT).fill_null(False)
        elif _NOTE_NAME.fullmatch(name) and table.stored(column).dtype == pl.String:
            found[column] = table.text(column).str.contains(_IN_A_NOTE)
        elif CALL_SUCCESS_NAME.fullmatch(name):
            found[column] = table.cells_among(column, ("0", "false", "no"))
        elif EXIT_CODE_NAME.fullmatch(name):  # Any other code is the answer's own failure.
            codes = table.text(column).cast(pl.Float64, strict=False).fill_null(0)
            found[column] = (codes < 0) | (codes == _TIMED_OUT) | (codes > _FIRST_SIGNAL)
        elif name == "limit" and file.attempt_column:
            found[column] = table.cells_among(column, _TIME_LIMITS)
    return {column: rows & counted for column, rows in found.items() if (rows & counted).any()}


def error_words(table: Table, column: str, row: int, counted: pl.Series) -> pl.Series | None:
    """The rows where a word such as `timeout` stands among results. `row` first spoils them."""
    cells = table.stored(column)
    if cells.dtype != pl.String or OF_THE_CASE.search(words(column)):
        return None
    if not _are_no_results(cells.slice(row - 1, 1).str.strip_chars()).any():
        return None
    text = table.text(column)
    rows = _are_no_results(text) & counted
    rest = read_measurements(text.filter(counted & ~rows), PLAIN_STYLE)
    are_results = rest.values.count() and not any(each.any() for each in rest.faults.values())
    return rows if are_results else None


def _is_filled(table: Table, column: str) -> pl.Series:
    """Cell by cell, and not as a verdict, which would take `failed` for false."""
    return ~table.empty_cells(column) & ~table.cells_among(column, _NO_ERROR)


def _holds_messages(table: Table, column: str, name: str) -> bool:
    if not _ANY_ERROR_NAME.fullmatch(name) or _OF_THE_ANSWER.search(name):
        return False
    # Numbers or verdicts under `relative_error` are results, even with a word among them.
    text = table.text(column)
    messages = text.filter(_is_filled(table, column))
    return bool(len(messages)) and not read_measurements(messages, PLAIN_STYLE).values.count()


def _errors(table: Table, column: str, name: str) -> pl.Series:
    """Numbers under such a name are counts, sizes or settings, unless they are flags or codes."""
    values = table.measurements(column)
    if isinstance(values, pl.Series):
        are_flags = values.is_in([0.0, 1.0]).all() and not name.endswith("errors")
        is_error = values > 0 if are_flags else (values != 0) & name.endswith("code")
        return is_error.fill_null(False)
    is_number = table.text(column).str.contains(r"^-?[0-9.,]+$") & name.endswith(("errors", "out"))
    return _is_filled(table, column) & ~is_number


def _bad_statuses(text: pl.Series, counted: pl.Series, name: str) -> pl.Series:
    """Beside `completed`, `failed` means a case did not run. Beside `passed`, it is a result."""
    statuses = text.filter(counted).unique()
    lower = statuses.str.to_lowercase()
    has_passes = lower.is_in(("pass", "passed")).any()
    is_of_running = lower.is_in(_RAN).any() and not has_passes
    has_failed = lower.is_in(_FAILED) & is_of_running
    is_bad = lower.str.contains(f"{_IN_A_STATUS}|{_HTTP_ERROR}")
    if has_passes and RUN_STATUS_NAME.fullmatch(name):
        is_bad |= ~lower.str.contains(f"{_RAN_ALL_THE_SAME}|pass|fail|flak")
    if is_of_running and RUN_STATUS_NAME.fullmatch(name):
        is_bad |= ~lower.str.contains(_RAN_ALL_THE_SAME) & ~spells_null(lower)
    is_bad &= ~lower.str.contains(_NO_ERROR_WORD)
    return text.is_in(statuses.filter(_are_error_words(lower) | has_failed | is_bad).implode())


def _are_no_results(text: pl.Series) -> pl.Series:
    """Where all the other cells are results, whatever marks an error in a status does here."""
    lower = text.str.to_lowercase()
    says_so = lower.str.contains(f"{_IN_A_STATUS}|{_NO_VERDICT}")
    says_so &= ~lower.str.contains(f"{_NO_ERROR_WORD}|{_A_WRONG_ANSWER}")
    return _are_error_words(text) | says_so


def _are_error_words(text: pl.Series) -> pl.Series:
    return text.str.contains(_ERROR_WORD) & ~text.str.contains(_NO_ERROR_WORD)
