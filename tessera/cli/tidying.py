"""Commands that archive records and purge their stored files, locally or on a server."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import click

from tessera.cli.bakeoff_request import flag_name
from tessera.cli.connecting import connected, has_server
from tessera.cli.local import BadInput, exit_codes
from tessera_core.errors import FailedPrecondition
from tessera_core.wording import plural

if TYPE_CHECKING:
    from tessera_site.client.base import BaseClient

_DAYS = click.IntRange(min=0)


def _tidying(command: Callable[..., None]) -> click.Command:
    for option in (
        click.argument("record_ids", metavar="[ID]...", nargs=-1),
        click.option("--with-inputs", is_flag=True, help="Also what they were made from."),
        click.option("--project", help="Of the data folder, if it has several and no ID is given."),
        click.option("--environment", type=click.Choice(["live", "test"]), help="Default: live."),
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    ):
        command = option(command)
    return click.command()(command)


@_tidying
@click.option("--older-than", metavar="DAYS", type=_DAYS, help="All that no newer record needs.")
@exit_codes
def archive(older_than: int | None, with_inputs: bool, as_json: bool, **place: Any) -> None:
    """Take records out of lists and choices. They still open by their ids."""
    ids = _ids_or_days(place["record_ids"], older_than, "--older-than DAYS")
    with _client("Archiving", **place) as client:
        changed = client.archive(*ids, older_than_days=older_than, with_inputs=with_inputs)
    _print_changed("Archived", changed, as_json)


@_tidying
@exit_codes
def unarchive(with_inputs: bool, as_json: bool, **place: Any) -> None:
    """Bring archived records back. Purged files do not come back."""
    if not place["record_ids"]:
        raise BadInput("Give the ids of the records to bring back.")
    with _client("Bringing back", **place) as client:
        changed = client.unarchive(*place["record_ids"], with_inputs=with_inputs)
    _print_changed("Brought back", changed, as_json)


@_tidying
@click.option("--archived-days", metavar="DAYS", type=_DAYS, help="All archived this long, or 0.")
@click.option("--include-reported", is_flag=True, help="Also inputs of reports not archived.")
@click.option("--yes", is_flag=True, help="Purge. Without it, only show what would go.")
@exit_codes
def purge(
    archived_days: int | None,
    with_inputs: bool,
    include_reported: bool,
    yes: bool,
    as_json: bool,
    **place: Any,
) -> None:
    """Remove the stored files of archived records. The ID of a preview purges what it showed."""
    from tessera.cli.printing import print_json, print_remedies

    ids = _ids_or_days(place["record_ids"], archived_days, "--archived-days DAYS")
    is_preview = any(each.startswith("prg_") for each in ids)
    if is_preview and (len(ids) > 1 or with_inputs or include_reported or not yes):
        raise BadInput("To purge what a preview showed, give only its id and --yes.")
    try:
        with _client("Purging", **place) as client:
            if is_preview:
                done = client.confirm_purge(ids[0])
            else:
                done = client.purge(
                    *ids,
                    archived_days=archived_days,
                    with_inputs=with_inputs,
                    include_reported=include_reported,
                    validate_only=not yes,
                )
    except FailedPrecondition as refusal:
        BadInput(refusal.message).show()
        print_remedies(refusal.remedies, lambda remedy: " ".join(map(flag_name, remedy.settings)))
        raise SystemExit(BadInput.exit_code) from None
    if as_json:
        print_json(done)
    else:
        _print_purge(done)


def _ids_or_days(record_ids: Sequence[str], days: int | None, flag: str) -> Sequence[str]:
    if bool(record_ids) == (days is not None):
        raise BadInput(f"Give either the ids of records or {flag}, and not both.")
    return record_ids


def _client(
    doing: str, record_ids: Sequence[str], project: str | None, environment: str | None
) -> AbstractContextManager["BaseClient"]:
    if (record_ids or has_server()) and (project or environment):
        raise BadInput("An id or an API key gives the project and the environment. Leave them out.")
    return connected(doing, place=None if record_ids else (project, environment))


def _print_changed(done: str, record_ids: list[str], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"record_ids": record_ids}, indent=2))
    else:
        click.echo("\n".join([*record_ids, f"{done} {plural(len(record_ids), 'record')}."]))


def _print_purge(done: dict[str, Any]) -> None:
    from tessera.cli.printing import say

    def named(record: dict[str, Any]) -> str:
        return f"{record['kind']} {record['record_id']} {record.get('name', '')}".strip()

    is_preview = done["status"] == "preview"
    for each in done["records"]:
        shared = each["shared_with"] and f" A file stays for {', '.join(each['shared_with'])}."
        size = plural(each["size_bytes"], "byte")
        say(f"{'Would go' if is_preview else 'Purged'}: {named(each)}, {size}.{shared or ''}")
    for each in done["kept"]:
        say(f"Stays: {named(each)}. {each['message']}")
    for each in done["report_ids"]:
        say(f"Loses an input, and so cannot be computed again: {each}")
    total = f"{plural(done['file_count'], 'file')}, {plural(done['size_bytes'], 'byte')}"
    if not done["records"]:
        say("There is nothing to purge.")
    elif is_preview:
        say(f"This would purge {total}, and cannot be undone. To go ahead:")
        say(f"  tessera purge {done['purge_id']} --yes", wraps=False)
    else:
        say(f"Purged {total}.")
