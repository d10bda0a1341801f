"""`tessera backtest`, locally or with TESSERA_URL and TESSERA_API_KEY on a server."""

import json
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tessera.cli.bakeoff_request import bakeoff_request, flag_name, instants
from tessera.cli.grading import (
    bakeoff_options,
    connected,
    exit_code_of,
    html_option,
    offer,
    write_html,
)
from tessera.cli.local import BadInput, exit_codes


@click.command()
@click.argument("report_id", required=False)
@click.option(
    "--origin",
    metavar="TIME",
    multiple=True,
    help="Where a period begins. Default: at each prediction time.",
)
@bakeoff_options
@html_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@exit_codes
def backtest(
    report_id: str | None, origin: tuple[str, ...], html: Path | None, as_json: bool, **flags: Any
) -> None:
    """Does the verdict last? Grades each period on its own, then pools them.

    Give a report's id, or the files as for a bake-off. The exit codes are a bake-off's.
    """
    import msgspec

    from evaluations.backtests.schema import BacktestReport
    from evaluations.backtests.sections import backtest_sections
    from tessera.cli import printing
    from tessera.cli.terminal import print_sections
    from tessera_core.sections import Shown

    origins = instants(origin, flags["timezone"])
    if report_id is None:
        request = bakeoff_request(flags)
    else:
        _refuse_bakeoff_flags(flags)
    choices = []
    with connected("Backtesting", flags) as client:
        if report_id is None:
            outcome = client.bakeoff(**request)
            report_id, choices = outcome.report.report_id, outcome.choices
        record = client.backtest(report_id, origins=origins)
        if html:
            write_html(client, record["backtest_id"], html)
    printing.print_choices(choices)
    fields = {name: record[name] for name in BacktestReport.__struct_fields__ if name in record}
    report = msgspec.convert(fields, BacktestReport)
    if as_json:
        click.echo(json.dumps(record, indent=2))
    else:
        print_sections(backtest_sections(report, Shown.TERMINAL))
    code = exit_code_of(report.verdict.overall, report.verdict.criteria, report.comparators)
    offer(report.remedies, flags)
    sys.exit(code)


def _refuse_bakeoff_flags(flags: dict[str, Any]) -> None:

    source_of = click.get_current_context().get_parameter_source
    for flag in flags:
        if flag != "timezone" and source_of(flag) != ParameterSource.DEFAULT:
            raise BadInput(
                f"The report has its own files and protocol, so {flag_name(flag)} would "
                "do nothing. Give one or the other."
            )
