"""Commands that give a verdict, locally or with TESSERA_URL and TESSERA_API_KEY on a server."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tessera.cli.bakeoff_request import TERM_FLAGS, bakeoff_request, flag_name, spell_remedy
from tessera.cli.local import (
    BadInput,
    exit_code_of_failure,
    exit_codes,
    start_locally,
)
from tessera_core.remedies import Remedy

if TYPE_CHECKING:
    from evaluations.report.schema import ComparatorBlock, Criterion
    from tessera_site.client.base import BaseClient

EXIT_CODES = {"pass": 0, "bar_only": 0, "fail": 1, "inconclusive": 3}
VERIFY_EXIT_CODES = {
    "verified": 0,
    "reproduced": 0,
    "mismatch": 1,
    "engine_changed": 3,
    "changed_by_erasure": 4,
    "inputs_purged": 4,
}
_COUNT = click.IntRange(min=1)

_BAKEOFF_OPTIONS = (
    click.option("--labels", metavar="FILE", help="The outcomes."),
    click.option("--label", metavar="COLUMN", multiple=True, help="The outcome to predict."),
    click.option(
        "--model", metavar="[NAME=]FILE", help="The new scores. Without them, only the bar."
    ),
    click.option(
        "--against", metavar="[NAME=]FILE", multiple=True, help="Today's scores; up to four."
    ),
    click.option(
        "--metric", multiple=True, help="A criterion. Default: the label's primary metric."
    ),
    click.option("--margin", metavar="METRIC=X", multiple=True, help="What a win must exceed."),
    click.option(
        "--no-worse-than", metavar="METRIC=X", multiple=True, help="Pass if at most X worse."
    ),
    click.option("--slice", metavar="COLUMN", multiple=True, help="Break the results down by it."),
    *(
        click.option(
            flag_name(name), type=_COUNT if each.type is int else each.type, help=each.field.about
        )
        for name, (_, each) in TERM_FLAGS.items()
    ),
    click.option(
        "--protocol", type=click.Path(exists=True, dir_okay=False), help="The test, as YAML."
    ),
    click.option(
        "--test-ids", metavar="FILE", help="Test only these entities: the model's hold-out."
    ),
    click.option("--test-from", metavar="TIME", help="Test only the targets from then on."),
    click.option("--events", metavar="FILE", multiple=True, help="Orders or other events."),
    click.option(
        "--churn-days", type=_COUNT, help="In place of --labels: no event in so many days."
    ),
    click.option(
        "--return-days", type=_COUNT, help="In place of --labels: an event in so many days."
    ),
    click.option("--at", metavar="TIME", multiple=True, help="A prediction date for those two."),
    click.option(
        "--active-days",
        metavar="N|all",
        help="Only entities with an event in so many days before. Default: --churn-days, or all.",
    ),
    click.option(
        "--where",
        metavar="COLUMN=VALUE",
        multiple=True,
        help="Which rows are events. Also !=, < and >.",
    ),
    click.option(
        "--all-events", is_flag=True, help="Count failed, refunded and negative rows too."
    ),
    click.option(
        "--exported",
        metavar="FILE=TIME",
        multiple=True,
        help="When an events file was exported. A later one corrects an earlier one.",
    ),
    click.option("--id", metavar="COLUMN", help="The id column of every file."),
    click.option("--entity-type", metavar="TYPE", help="Such as customer. It narrows deletions."),
    click.option("--timezone", metavar="ZONE", help="The zone of every time that names none."),
    click.option("--ignore-times", is_flag=True, help="Grade all files as one moment."),
    click.option(
        "--set", metavar="FILE.KEY=VALUE", multiple=True, help="One file's column or option."
    ),
    click.option("--seed", type=click.IntRange(min=0), default=0),
)


def _require_writable(context: click.Context, option: click.Parameter, path: Path | None) -> Any:
    """Before the work, so that a mistyped folder costs none."""
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise click.BadParameter(f"Cannot write the file {str(path)!r}.")
    return path


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    callback=_require_writable,
    help="Also write the report as one HTML file.",
)


def write_html(client: "BaseClient", record_id: str, path: Path) -> None:
    page = client.export(record_id, "html")
    try:
        path.write_bytes(page)
    except OSError as error:
        raise BadInput(
            f"Cannot write {path}: {error.strerror}. The report is {record_id}."
        ) from None


def bakeoff_options(command: Callable[..., None]) -> Callable[..., None]:
    """The files and the test, as `bakeoff_request` reads them."""
    for option in reversed(_BAKEOFF_OPTIONS):
        command = option(command)
    return command


@click.command()
@bakeoff_options
@click.option("--check", is_flag=True, help="Look for problems, and reveal no result.")
@click.option("--details", is_flag=True, help="Also print curves, deciles, slices and power.")
@html_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@exit_codes
def bakeoff(check: bool, details: bool, html: Path | None, as_json: bool, **flags: Any) -> None:
    """Files in, verdict out.

    Exits with 0 for a pass, 1 for a fail, 2 for bad input, and 3 when the data cannot tell.
    """
    import msgspec

    from tessera.cli import printing

    request = bakeoff_request(flags)
    if check and (html or details):
        flag = "--html" if html else "--details"
        raise BadInput(f"--check makes no report, so {flag} would have nothing to write.")
    if check:
        with connected("Checking", flags) as client:
            preflight = client.check(**request)
        printing.print_choices(preflight.choices)
        if as_json:
            click.echo(json.dumps(msgspec.to_builtins(preflight), indent=2))
        else:
            printing.print_findings(preflight)
        offer([remedy for each in preflight.findings for remedy in each.remedies], flags)
        sys.exit(0 if preflight.ok else BadInput.exit_code)

    with connected("Grading", flags) as client:
        outcome = client.bakeoff(**request)
        if html:
            write_html(client, outcome.report.report_id, html)
    printing.print_choices(outcome.choices)
    if as_json:
        click.echo(json.dumps(outcome.evaluation, indent=2))
    else:
        printing.print_verdict(outcome.report, details=details)
    verdict = outcome.report.verdict
    assert verdict
    code = exit_code_of(verdict.overall, verdict.criteria, outcome.report.comparators or ())
    offer(outcome.report.remedies, flags)
    sys.exit(code)


def offer(remedies: Sequence[Remedy], flags: dict[str, Any]) -> None:
    """Prints them as additions to a bake-off's flags."""
    from tessera.cli.printing import print_remedies

    print_remedies(remedies, partial(spell_remedy, flags))


def exit_code_of(
    overall: str, criteria: Sequence["Criterion"], comparators: Sequence["ComparatorBlock"]
) -> int:
    """A comparator that could not be graded comes before any verdict, and its fault is printed."""
    import msgspec

    from tessera.cli import printing

    if failed := [block for block in comparators if block.status == "failed"]:
        for block in failed:
            printing.print_failure(msgspec.to_builtins(block))
        return exit_code_of_failure(failed[0].reason)
    is_measured = any(each.arm_value is not None for each in criteria)
    return EXIT_CODES[overall if is_measured else "inconclusive"]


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


@contextmanager
def connected(doing: str, flags: dict[str, Any] | None = None) -> Iterator["BaseClient"]:
    """With a bake-off's `flags`, a failure's remedies are printed in their terms."""
    from tessera.cli import printing
    from tessera_site.client import Client, JobFailed

    try:
        with ExitStack() as stack:
            show_progress = stack.enter_context(printing.progress_bar(doing))
            client: BaseClient
            if os.environ.get("TESSERA_URL"):
                client = stack.enter_context(Client())
            else:
                start_locally()
                from tessera.cli.local_client import LocalClient

                client = LocalClient()
                stack.enter_context(client)
            client.on_progress = show_progress
            yield client
    except JobFailed as failure:
        printing.print_choices(printing.choices_of(failure.record))
        printing.print_failure(failure.record)
        if flags:
            offer(failure.remedies, flags)
        sys.exit(exit_code_of_failure(failure.reason))
