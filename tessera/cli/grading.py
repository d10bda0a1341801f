"""Commands that give a verdict, locally or with TESSERA_URL and TESSERA_API_KEY on a server."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
import msgspec
from click.core import ParameterSource

from tessera.cli.bakeoff_request import (
    bakeoff_options,
    bakeoff_request,
    flag_name,
    instants,
    spell_remedy,
)
from tessera.cli.connecting import connected, json_option
from tessera.cli.local import BadInput, exit_code_of_failure, exit_codes
from tessera_core.remedies import Remedy

if TYPE_CHECKING:
    from evaluations.backtests.schema import BacktestReport
    from evaluations.report.schema import Report
    from tessera_site.client.base import BaseClient, Format

EXIT_CODES = {"pass": 0, "bar_only": 0, "fail": 1, "inconclusive": 3}
VERIFY_EXIT_CODES = {
    "verified": 0,
    "reproduced": 0,
    "mismatch": 1,
    "engine_changed": 3,
    "changed_by_erasure": 4,
    "inputs_purged": 4,
}


def require_writable(context: click.Context, option: click.Parameter, path: Path | None) -> Any:
    """Before the work, so that a mistyped folder costs none."""
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise click.BadParameter(f"Cannot write the file {str(path)!r}.")
    return path


_OUTPUTS: dict["Format", str] = {
    "html": "Also write the report as one HTML file.",
    "markdown": "Also write a summary for a pull request.",
    "junit": "Also write JUnit XML, with a test for each criterion.",
}


def _output_options(command: Callable[..., None]) -> Callable[..., None]:
    file = click.Path(dir_okay=False, readable=False, path_type=Path)
    for name, about in reversed(_OUTPUTS.items()):
        option = click.option(f"--{name}", type=file, callback=require_writable, help=about)
        command = option(command)
    return command


def _take_outputs(flags: dict[str, Any]) -> dict["Format", Path]:
    outputs = {name: path for name in _OUTPUTS if (path := flags.pop(name))}
    if len(set(outputs.values())) < len(outputs):
        raise BadInput("Two outputs would go to one file. Give each its own.")
    return outputs


@click.command()
@bakeoff_options
@click.option("--check", is_flag=True, help="Look for problems, and reveal no result.")
@click.option("--details", is_flag=True, help="Also print curves, deciles, slices and power.")
@_output_options
@json_option
@exit_codes
def bakeoff(check: bool, details: bool, as_json: bool, **flags: Any) -> None:
    """Files in, verdict out.

    Exits with 0 for a pass, 1 for a fail, 2 for bad input, and 3 when the data cannot tell.
    """
    from tessera.cli import printing

    outputs = _take_outputs(flags)
    request, spell = bakeoff_request(flags), partial(spell_remedy, flags)
    if check and (outputs or details):
        flag = flag_name(next(iter(outputs), "details"))
        raise BadInput(f"--check makes no report, so {flag} would have nothing to write.")
    if check:
        with connected("Checking", spell) as client:
            preflight = client.check(**request)
        printing.print_choices(preflight.choices)
        if as_json:
            printing.print_json(preflight)
        else:
            printing.print_findings(preflight)
        printing.print_remedies(
            (way for each in preflight.findings for way in each.remedies), spell
        )
        sys.exit(0 if preflight.ok else BadInput.exit_code)

    with connected("Grading", spell, grades=True) as client:
        outcome = client.bakeoff(**request)
        _write(client, outcome.report_id, outputs)
    printing.print_choices(outcome.choices)
    if as_json:
        printing.print_json(outcome.evaluation)
    else:
        printing.print_verdict(
            outcome.report,
            details=details,
            n_tries=outcome.evaluation["attempts"]["model_evaluations"],
        )
    _conclude(outcome.report, spell)


@click.command()
@click.argument("report_id", required=False)
@click.option(
    "--origin",
    metavar="TIME",
    multiple=True,
    help="Where a period begins. Default: at each prediction time.",
)
@bakeoff_options
@_output_options
@json_option
@exit_codes
def backtest(report_id: str | None, origin: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Does the verdict last? Grades each period on its own, then pools them.

    Give a report's id, or the files as for a bake-off. The exit codes are a bake-off's.
    """
    from evaluations.backtests.schema import BacktestReport
    from evaluations.backtests.sections import backtest_sections
    from tessera.cli import printing
    from tessera_core.sections import Shown

    outputs = _take_outputs(flags)
    origins, spell = instants(origin, flags["timezone"]), partial(spell_remedy, flags)
    if report_id is None:
        request = bakeoff_request(flags)
    else:
        _refuse_bakeoff_flags(flags)
    choices = []
    with connected("Backtesting", spell, grades=True) as client:
        if report_id is None:
            outcome = client.bakeoff(**request)
            report_id, choices = outcome.report_id, outcome.choices
        record = client.backtest(report_id, origins=origins)
        standings = client.evaluation(report_id).get("leaderboard")
        _write(client, record["backtest_id"], outputs)
    printing.print_choices(choices)
    fields = {name: record[name] for name in BacktestReport.__struct_fields__ if name in record}
    report = msgspec.convert(fields, BacktestReport)
    if standings:
        winner = report.model_name if report.verdict.overall == "pass" else None
        record |= {"winner": winner, "leaderboard": standings}
    if as_json:
        printing.print_json(record)
    else:
        printing.print_sections(backtest_sections(report, Shown.TERMINAL))
    _conclude(report, spell)


@click.command()
@click.argument("report_id")
@exit_codes
def verify(report_id: str) -> None:
    """Compute a report again. Exits with 0 if it holds, 1 if not, 3 or 4 if none can tell."""
    with connected("Verifying") as client:
        result = client.verify(report_id)
    click.echo(f"{result.outcome}: {result.explanation}\nstored      {result.fingerprint}")
    if result.recomputed_fingerprint:
        click.echo(f"recomputed  {result.recomputed_fingerprint}")
    sys.exit(VERIFY_EXIT_CODES[result.outcome])


def _refuse_bakeoff_flags(flags: dict[str, Any]) -> None:
    source_of = click.get_current_context().get_parameter_source
    for flag in flags:
        if flag != "timezone" and source_of(flag) != ParameterSource.DEFAULT:
            raise BadInput(
                f"The report has its own files and protocol, so {flag_name(flag)} would "
                "do nothing. Give one or the other."
            )


def _write(client: "BaseClient", record_id: str, outputs: dict["Format", Path]) -> None:
    for form, path in outputs.items():
        content = client.export(record_id, form)
        try:
            path.write_bytes(content)
        except OSError as error:
            raise BadInput(
                f"Cannot write {path}: {error.strerror}. The report is {record_id}."
            ) from None


def _conclude(report: "Report | BacktestReport", spell: Callable[[Remedy], str]) -> NoReturn:
    """A comparator that could not be graded comes before any verdict, and its fault is printed."""
    from tessera.cli import printing

    failed = [block for block in report.comparators or () if block.status == "failed"]
    for block in failed:
        printing.print_failure(msgspec.to_builtins(block))
    printing.print_remedies(report.remedies, spell)
    if failed:
        sys.exit(exit_code_of_failure(failed[0].reason))
    assert report.verdict
    is_measured = any(each.arm_value is not None for each in report.verdict.criteria)
    sys.exit(EXIT_CODES[report.verdict.overall if is_measured else "inconclusive"])
