"""Comparing two runs of a test suite, locally or on the server at TESSERA_URL."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tessera.cli.bakeoff_request import flag_name
from tessera.cli.conditions import parse_conditions, spell_conditions
from tessera.cli.connecting import has_server
from tessera.cli.local import BadInput, exit_code_of_failure, exit_codes, spell_part, start_locally
from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.remedies import Remedy

if TYPE_CHECKING:
    from tessera_site.client.suites import SuiteClient

_WHERE = "COLUMN=VALUE"
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_Conditions = list[dict[str, Any]]


class RunFile(NamedTuple):
    path: str
    where: _Conditions


@click.command()
@click.argument("candidate")
@click.argument("baseline")
@click.option("--policy", metavar="FILE", required=True, help="The rules, as YAML.")
@click.option("--id", "id_column", metavar="COLUMN", help="What names a case. Default: found.")
@click.option("--where", metavar=_WHERE, multiple=True, help="Keep such rows. Also !=, < and >.")
@click.option("--candidate-where", metavar=_WHERE, multiple=True, help="For that side alone.")
@click.option("--baseline-where", metavar=_WHERE, multiple=True, help="For that side alone.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "junit"]),
    help="What to print. Default: text.",
)
@click.option("--markdown", type=_OUTPUT, help="Also write a summary for a pull request.")
@click.option("--junit", type=_OUTPUT, help="Also write JUnit XML, with a test for each rule.")
@click.option("--entity-type", metavar="TYPE", help="What the ids name. It narrows deletions.")
@exit_codes
def compare(
    candidate: str,
    baseline: str,
    policy: str,
    id_column: str | None,
    where: tuple[str, ...],
    candidate_where: tuple[str, ...],
    baseline_where: tuple[str, ...],
    as_json: bool,
    form: str | None,
    entity_type: str | None,
    **files: Path | None,
) -> None:
    """Compare two runs of a test suite, case by case.

    CANDIDATE and BASELINE are each a file of cases or a case run's id. Exits with 0 when every
    rule passes, 1 when one fails, 2 for bad input, and 3 when the cases cannot tell.
    """
    if as_json and form not in (None, "json"):
        raise click.UsageError("Give either --json or --format.")
    if id_column is not None and not 0 < len(id_column.strip()) <= 255:
        raise click.UsageError("Give --id the name of a column.")
    shared, *own = map(parse_conditions, (where, candidate_where, baseline_where))
    files_given = {
        "candidate": RunFile(candidate, shared + own[0]),
        "baseline": RunFile(baseline, shared + own[1]),
    }
    with _client(files_given) as client:
        compared = client.compare(
            candidate,
            baseline,
            policy=policy,
            entity_type=entity_type,
            id=id_column,
            where=shared,
            candidate_where=own[0],
            baseline_where=own[1],
        )
    from tessera_flows.suites.formats import FORMATS

    for warning in compared.warnings:
        click.echo(f"Warning: {warning.message}", err=True)
    click.echo(FORMATS["json" if as_json else form or "text"](compared))
    for name, path in files.items():
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(FORMATS[name](compared) + "\n", encoding="utf-8")
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
    sys.exit(compared.exit_code)


@click.command()
@click.argument("comparison_id")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@exit_codes
def plan(comparison_id: str, as_json: bool) -> None:
    """How many more cases would decide a comparison's rules, and how long they would take."""
    from tessera_flows.suites import formats

    with _client({}) as client:
        compared = client.comparison(comparison_id)
    click.echo(formats.as_json(compared) if as_json else formats.as_plan(compared))


@contextmanager
def _client(files: Mapping[str, RunFile]) -> Iterator["SuiteClient"]:
    from tessera_site.client.failures import JobFailed

    try:
        if has_server():
            from tessera_site.client.http import Client

            with Client() as server:
                yield server
        else:
            # No product of matrices here is worth a thread, and idle ones spin as NumPy loads.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            start_locally()
            from tessera.local_suites import LocalSuites

            with LocalSuites() as here:
                yield here
    except InvalidArgument as refusal:
        click.echo(f"Error: {refusal.message}", err=True)
        _print_remedies(refusal.remedies, files)
        sys.exit(BadInput.exit_code)
    except JobFailed as failure:
        from tessera.cli.printing import print_failure  # Loads rich.

        print_failure(failure.record, of_cases=True)
        _print_remedies(failure.remedies, files, failure.record.get("side"))
        sys.exit(exit_code_of_failure(failure.reason))


def _print_remedies(
    remedies: Sequence[Remedy], files: Mapping[str, RunFile], side: str | None = None
) -> None:
    """`side` is the one whose file was refused."""
    from tessera.cli.printing import print_remedies  # Loads rich.

    exact = list(remedies)
    if side and (of_rows := [each for each in remedies if "where" in each.settings]):
        others = [each for each in remedies if each not in of_rows]
        exact = (_for_both(of_rows[0], files, side) or of_rows) + others
    print_remedies(exact, _spell)


def _spell(remedy: Remedy) -> str:
    from tessera_flows.suites.policy import spell_change

    if "part" in remedy.settings:
        return spell_part(remedy)
    if "policy" in remedy.settings:
        return spell_change(remedy.settings["policy"])
    if "id_column" in remedy.settings:
        return shlex.join(["--id", remedy.settings["id_column"]])
    return " ".join(spell_conditions(each, flag_name(key)) for key, each in remedy.settings.items())


def _for_both(remedy: Remedy, files: Mapping[str, RunFile], side: str) -> list[Remedy]:
    """A stored remedy knows one file, and may lack its values. Here both files are at hand."""
    from tessera_flows.suites.identifying import MOST_RUNS_OFFERED, keep_rows

    columns = [each["column"] for each in remedy.settings["where"]]
    runs = {name: _runs_in(file, columns) for name, file in files.items()}
    candidates, baselines = runs.values()
    shared = [each for each in candidates if each in baselines]
    if len(candidates) < 2 or len(baselines) < 2:
        return [
            keep_rows(remedy.need, each, f"{side}_where") for each in runs[side][:MOST_RUNS_OFFERED]
        ]
    if files["candidate"] == files["baseline"] or not shared:
        choice = {"candidate_where": candidates[1], "baseline_where": baselines[0]}
        return [Remedy(remedy.need, "Say which run is which", choice, is_example=True)]
    return [keep_rows(remedy.need, each) for each in shared[:MOST_RUNS_OFFERED]]


def _runs_in(given: RunFile, columns: list[str]) -> list[_Conditions]:
    from tessera_core.tables.layout import Limits
    from tessera_core.tables.violations import UnusableFile
    from tessera_flows.suites.identifying import runs_in
    from tessera_flows.suites.tools import open_run
    from tessera_site.client.files import locate, unpacked

    if not locate(given.path)[0].is_file():  # A pipe cannot be read again.
        return []
    with suppress(Refusal, UnusableFile), unpacked(given.path) as content:
        no_limits = Limits(*[1 << 40] * 3)
        file = open_run(content.stream.read(), file_format=content.format, limits=no_limits)
        file.select(given.where)
        return runs_in(file, columns) if file.has(*columns) else []
    return []
